"""What the shipped model answers, as the start of adapting and as `evaluate` scores it."""

import numpy as np
from astropy.table import Table

import faintmorph
from faintmorph.inference.model import load_model
from faintmorph.samples.labels import read_labels


def test_adapting_learns_new_labels_and_keeps_the_rest(labelled, tmp_path):
    labels = read_labels([labelled])
    Table({"file": labels.file.astype(str), "id": labels.id.astype(str), "ltg": 1 - labels.targets["ltg"]}).write(
        tmp_path / "flipped.csv"
    )
    adapted = faintmorph.train(tmp_path / "flipped.csv", tmp_path / "m", from_model="shipped", steps=14, workers=1)
    before, after = (faintmorph.classify(list(labels.file), stamps=True, model=model) for model in (None, adapted))
    assert (
        np.mean(np.abs(after["MP_LTG"] - labels.targets["ltg"]))
        > np.mean(np.abs(before["MP_LTG"] - labels.targets["ltg"])) + 0.1
    )
    assert np.mean((after["FLAG_EdgeOn"] > 0) == (before["FLAG_EdgeOn"] > 0)) > 0.85
    assert np.isin(load_model().trained_on(), load_model(adapted).trained_on()).all()


def test_evaluate_scores_the_shipped_model_highly_on_bright_mocks(labelled, tmp_path):
    faintmorph.evaluate(labelled, tmp_path, faint=False)
    headline = Table.read(tmp_path / "ltg_headline.ecsv")
    assert headline["View"][0] == "as observed"
    assert headline["Balanced accuracy"][0] > 0.9
