"""Reading a model folder's weights back."""

import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import save

import faintmorph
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


@pytest.mark.parametrize("file", ["weights.safetensors", "trained_on.npy", "ensemble.onnx"])
def test_a_damaged_parent_is_named_before_any_label_is_read(file, tmp_path):
    parent = shutil.copytree(Path(__file__).parents[1] / "stored" / "model-1", tmp_path / "parent")
    (parent / file).write_bytes(b"junk")
    with pytest.raises(InputError) as raised:
        faintmorph.train(tmp_path / "absent.csv", tmp_path / "child", from_model=parent)
    assert raised.value.source == str(parent / file)
