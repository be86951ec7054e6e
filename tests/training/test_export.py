"""Reading a model folder's weights back."""

import pytest
import torch
from safetensors.torch import save

from faintmorph import InputError
from faintmorph.training.export import read_weights

WEIGHTS = save({"layer": torch.ones(50)})


@pytest.mark.parametrize(
    "content",
    [None, b"", WEIGHTS[:-9], b"\xff" * 99, WEIGHTS[:-4] + b"\xff" * 4],
    ids=["absent", "empty", "cut short", "junk", "NaN"],
)
def test_damaged_weights_are_named(content, tmp_path):
    if content is not None:
        (tmp_path / "weights.safetensors").write_bytes(content)
    with pytest.raises(InputError, match=r"weights\.safetensors: (cannot be read|is damaged)"):
        read_weights(tmp_path)
