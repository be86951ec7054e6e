"""Labels, both recipes, adapting, and evaluation."""

import json
import shutil

import numpy as np
import pytest
import torch
from astropy.table import Table
from safetensors.numpy import load_file
from scipy.special import expit

import faintmorph
from faintmorph import InputError
from faintmorph.inference.model import SHIPPED, load_model
from faintmorph.runtime.checkpoints import Checkpoints
from faintmorph.samples.folds import TEST, fold_of
from faintmorph.samples.labels import read_labels
from faintmorph.training import default_recipe, paper_recipe
from faintmorph.training.calibration import fit_calibration
from faintmorph.training.networks import Ensemble, Member, PaperNetwork
from faintmorph.training.workspace import Run


def test_the_split_never_changes():
    assert [fold_of(name) for name in ("100008", "100023", "PGC0000212", "PGC0000243", "7")] == [1, 4, 4, 0, -1]
    shares = np.bincount([fold_of(str(number)) + 1 for number in range(10_000)]) / 10_000
    np.testing.assert_allclose(shares, [0.2] + [0.16] * 5, atol=0.012)


def _table(labelled, tmp_path, **columns):
    count = len(next(iter(columns.values())))
    Table({"file": read_labels([labelled]).file[:count].astype(str), **columns}).write(tmp_path / "t.csv")
    return read_labels([tmp_path / "t.csv"])


def test_mock_stamps_depend_only_on_the_seed_and_their_number(labelled, tmp_path):
    fewer = faintmorph.mock(tmp_path / "fewer", stamps=52, seed=12, workers=2)
    np.testing.assert_array_equal(read_labels([fewer]).fingerprints(), read_labels([labelled]).fingerprints()[:52])


def test_the_papers_cuts_make_labels(labelled, tmp_path):
    labels = _table(labelled, tmp_path, ttype=[-2, -0.5, 0.4, 3], p_edge_on=[0.05, 0.5, 0.85, 0.95])
    for made in (labels.ltg, labels.edge_on, *paper_recipe.paper_labels(labels).values()):
        np.testing.assert_array_equal(made, [0, np.nan, np.nan, 1])


def test_a_type_that_only_repeats_edge_on_is_ignored(labelled, tmp_path):
    labels = _table(labelled, tmp_path, ltg=[1] * 29 + [0], edge_on=[1] * 25 + [0] * 5)
    assert np.isnan(labels.ltg).tolist() == [True] * 25 + [False] * 5


def test_a_wrong_label_is_named(labelled, tmp_path):
    with pytest.raises(InputError, match=r"t\.csv: column ltg must be 0, 1 or blank, but holds 3"):
        _table(labelled, tmp_path, ltg=[1, 3])


def test_the_papers_network_has_its_weights():
    assert sum(weight.numel() for weight in PaperNetwork().parameters()) == 2_332_513


def test_calibration_recovers_a_known_distortion():
    rng = np.random.default_rng(0)
    snr, logits = rng.choice([25.0, 500.0], 40_000), rng.normal(0, 2, 40_000)
    truth = rng.random(40_000) < expit(np.where(snr < 100, 0.5 * logits - 0.3, 1.5 * logits))
    fitted = fit_calibration(logits, snr, truth, np.ones(40_000))
    np.testing.assert_allclose([fitted.slope[::3], fitted.intercept[::3]], [[0.5, 1.5], [-0.3, 0]], atol=0.06)


def test_the_shipped_onnx_is_the_shipped_weights():
    model, ensemble = load_model(), Ensemble([[Member()] for _ in range(5)], 3).eval()
    ensemble.load_state_dict(
        {key: torch.tensor(value) for key, value in load_file(SHIPPED / "weights.safetensors").items()}
    )
    views = np.random.default_rng(0).normal(0, 0.3, (11, *model.settings.input.shape)).astype(np.float32)
    np.testing.assert_allclose(model.logits(views), ensemble(torch.from_numpy(views)).detach(), atol=2e-3)
    assert sum(file.stat().st_size for file in SHIPPED.iterdir()) < 8e6


QUICK = {"steps": 6, "folds": 1, "workers": 1, "seed": 3}


@pytest.fixture(scope="module")
def small_model(labelled, tmp_path_factory):
    return faintmorph.train(labelled, tmp_path_factory.mktemp("model"), **QUICK)


def test_a_killed_training_goes_on_to_the_same_weights(labelled, small_model, tmp_path, monkeypatch):
    steps, original = [], default_recipe.Steps.__getitem__

    def counted(self, step):
        steps.append(step)
        if steps == [0, 1, 2, 3]:
            raise KeyboardInterrupt
        return original(self, step)

    monkeypatch.setattr(default_recipe, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(default_recipe.Steps, "__getitem__", counted)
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
    Table({"file": seen.file.astype(str), "id": [f"new{at}" for at in range(len(seen))], "ltg": seen.ltg}).write(
        tmp_path / "t.csv"
    )
    with pytest.raises(InputError, match="trained on"):
        faintmorph.evaluate(tmp_path / "t.csv", model=small_model)


def test_adapting_learns_new_labels_and_keeps_the_rest(labelled, tmp_path):
    labels = read_labels([labelled])
    Table({"file": labels.file.astype(str), "id": labels.id.astype(str), "ltg": 1 - labels.ltg}).write(
        tmp_path / "flipped.csv"
    )
    adapted = faintmorph.train(tmp_path / "flipped.csv", tmp_path / "m", from_model="shipped", steps=14, workers=1)
    before, after = (faintmorph.classify(list(labels.file), stamps=True, model=model) for model in (None, adapted))
    assert np.mean(np.abs(after["MP_LTG"] - labels.ltg)) > np.mean(np.abs(before["MP_LTG"] - labels.ltg)) + 0.1
    assert np.mean((after["FLAG_EdgeOn"] > 0) == (before["FLAG_EdgeOn"] > 0)) > 0.85
    assert np.isin(load_model().trained_on(), load_model(adapted).trained_on()).all()


def test_the_papers_recipe_makes_a_model_that_classify_loads(labelled, tmp_path):
    model = faintmorph.train(labelled, tmp_path / "m", recipe="paper", **QUICK | {"steps": 1})
    result = faintmorph.classify(list(read_labels([labelled]).file[:3]), stamps=True, model=model)
    assert (result.meta["RECIPE"], result["MP_LTG"].tolist()) == ("paper", result["P1_LTG"].tolist())
    assert np.isnan(result["P2_LTG"]).all()
    assert ((result["MP_LTG"] > 0) & (result["MP_LTG"] < 1)).all()


@pytest.mark.parametrize("dead", [1, 99])
def test_a_paper_network_that_dies_is_started_again(dead, monkeypatch):
    made = []

    def network():
        made.append(torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48, 1), torch.nn.ReLU()))
        torch.nn.init.constant_(made[-1][1].bias, -50 if len(made) <= dead else 5)
        return made[-1]

    monkeypatch.setattr(paper_recipe, "PaperNetwork", network)
    images, rows = np.random.default_rng(0).random((90, 3, 4, 4), np.float32), np.arange(90)
    run = Run(Checkpoints(), 0, 1, torch.device("cpu"), 1, progress=False, steps=55)
    monkeypatch.setattr(paper_recipe, "PATIENCE", 50)
    arguments = (images, rows % 2.0, np.ones(90), rows[:60], rows[60:], run, [0, 1, 0])
    if dead > 3:
        with pytest.raises(faintmorph.SettingError, match="edge_on network dies"):
            paper_recipe._fit(*arguments)
    else:
        fitted, history = paper_recipe._fit(*arguments)
        assert history["restarts"] == 1
        assert fitted(torch.from_numpy(images)).std() > 0.01


def test_evaluate_writes_the_papers_tables_and_figures(labelled, tmp_path):
    page = faintmorph.evaluate(labelled, tmp_path)
    names = {file.name for file in tmp_path.iterdir()}
    assert {f"table{n}.{ending}" for n in range(1, 5) for ending in ("ecsv", "tex")} <= names
    assert {f"figure{n}.pdf" for n in range(3, 11)} | {"report.html"} <= names
    headline = Table.read(tmp_path / "ltg_headline.ecsv")
    assert headline["View"].tolist() == ["as observed", "at r = 21", "at r = 21, crowded"]
    assert headline["Galaxies"].tolist() == [60] * 3
    assert headline["Balanced accuracy"][0] > 0.9
    assert any("mock" in notice for notice in page.notices)


def test_a_newer_or_damaged_model_is_refused(tmp_path):
    shutil.copytree(SHIPPED, tmp_path / "m")
    (tmp_path / "m" / "ensemble.onnx").write_bytes(b"junk")
    with pytest.raises(InputError, match=r"ensemble\.onnx: is damaged"):
        faintmorph.classify(np.ones((30, 30)), model=tmp_path / "m")
    settings = json.loads((SHIPPED / "model.json").read_text())
    (tmp_path / "m" / "model.json").write_text(json.dumps(settings | {"format_version": 2}))
    with pytest.raises(InputError, match="model format 2"):
        load_model(tmp_path / "m")
