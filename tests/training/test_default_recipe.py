"""The default recipe, with the default outputs."""

from pathlib import Path

import numpy as np
import pytest
import torch
from astropy.table import Table
from safetensors.numpy import load_file

import faintmorph
from faintmorph import InputError
from faintmorph.inference.model import SHIPPED, Model, load_model
from faintmorph.samples.folds import TEST, fingerprint
from faintmorph.samples.labels import read_labels
from faintmorph.training import default_recipe
from faintmorph.training.networks import Ensemble, Member

QUICK = {"steps": 6, "folds": 1, "workers": 1, "seed": 3}


@pytest.fixture(scope="module")
def small_model(labelled, tmp_path_factory):
    return faintmorph.train(labelled, tmp_path_factory.mktemp("model"), **QUICK)


def test_the_shipped_onnx_is_the_shipped_weights():
    model, ensemble = load_model(), Ensemble([[Member(13)] for _ in range(5)], 13).eval()
    ensemble.load_state_dict(
        {key: torch.tensor(value) for key, value in load_file(SHIPPED / "weights.safetensors").items()}
    )
    images = np.random.default_rng(0).normal(0, 0.3, (11, *model.settings.input.shape)).astype(np.float32)
    np.testing.assert_allclose(model.logits(images), ensemble(torch.from_numpy(images)).detach(), atol=2e-3)
    assert sum(file.stat().st_size for file in SHIPPED.iterdir()) < 8e6


def test_a_killed_training_goes_on_to_the_same_weights(labelled, small_model, tmp_path, monkeypatch):
    steps, original = [], default_recipe.StepBatches.__getitem__

    def counted(self, step):
        steps.append(step)
        if steps == [0, 1, 2, 3]:
            raise KeyboardInterrupt
        return original(self, step)

    monkeypatch.setattr(default_recipe, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(default_recipe.StepBatches, "__getitem__", counted)
    with pytest.raises(KeyboardInterrupt):
        faintmorph.train(labelled, tmp_path / "m", **QUICK)
    with pytest.raises(InputError, match="seed"):
        faintmorph.train(labelled, tmp_path / "m", **QUICK | {"seed": 4})
    faintmorph.train(labelled, tmp_path / "m", **QUICK)
    assert steps == [0, 1, 2, 3, 3, 4, 5]
    assert (tmp_path / "m" / "weights.safetensors").read_bytes() == (small_model / "weights.safetensors").read_bytes()
    assert [file.name for file in tmp_path.iterdir()] == ["m"]
    assert b"faintmorph/" not in (tmp_path / "m" / "ensemble.onnx").read_bytes()


def test_only_the_test_fifth_is_scored(labelled, small_model, tmp_path):
    labels = read_labels([labelled])
    faintmorph.evaluate(labelled, tmp_path / "e", model=small_model, faint=False)
    assert Table.read(tmp_path / "e" / "predictions.fits")["id"].tolist() == labels.id[labels.fold == TEST].tolist()
    # New ids do not hide files that were trained on.
    seen = labels[labels.fold != TEST]
    Table(
        {"file": seen.file.astype(str), "id": [f"new{at}" for at in range(len(seen))], "ltg": seen.targets["ltg"]}
    ).write(tmp_path / "t.csv")
    with pytest.raises(InputError, match="trained on"):
        faintmorph.evaluate(tmp_path / "t.csv", model=small_model)


def test_a_row_number_is_not_taken_for_the_id_of_a_training_galaxy(labelled, tmp_path, monkeypatch):
    ids = ["7", "PGC0000007", "8"]
    monkeypatch.setattr(Model, "trained_on", lambda _: np.array([fingerprint(name.encode()) for name in ids[:2]], "u8"))
    Table({"file": read_labels([labelled]).file[:3].astype(str), "id": ids, "ltg": [0, 1, 0]}).write(tmp_path / "t.csv")
    faintmorph.evaluate(tmp_path / "t.csv", tmp_path / "e", faint=False)
    assert Table.read(tmp_path / "e" / "predictions.fits")["id"].tolist() == ["7", "8"]


@pytest.mark.parametrize("heads", [1, 4, 30, 60])
def test_muon_takes_every_hidden_matrix_and_no_output_layer(heads):
    ensemble = Ensemble([[Member(heads)] for _ in range(2)], heads)
    muon, adam = (optimiser.param_groups[0]["params"] for optimiser in default_recipe.make_optimisers(ensemble))
    assert [len(weight) for weight in muon] == [16, 16, 32, 32, 64, 64, *[128] * 5] * 2
    assert [weight.shape for weight in adam if weight.ndim > 1] == [(heads, 128)] * 2


def test_a_model_of_format_1_can_be_adapted(labelled, tmp_path):
    stored = Path(__file__).parents[1] / "stored" / "model-1"
    adapted = faintmorph.train(labelled, tmp_path / "m", from_model=stored, steps=1, faint=False, workers=1)
    assert [output.name for output in load_model(adapted).settings.outputs] == ["ltg", "edge_on", "impostor"]
    before, after = (load_file(folder / "weights.safetensors") for folder in (stored, adapted))
    for name, weight in before.items():
        np.testing.assert_allclose(after[name], weight, atol=1e-3)
