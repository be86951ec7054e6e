"""Opening a model folder."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import measured

import faintmorph
from faintmorph import InputError
from faintmorph.analysis.demo import FIELD
from faintmorph.inference.model import FORMAT_VERSION, SHIPPED, load_model
from faintmorph.inference.outputs import head_slices, reported
from faintmorph.inference.prediction import answer_columns, empty_predictions


def test_a_newer_or_damaged_model_is_refused(tmp_path):
    shutil.copytree(SHIPPED, tmp_path / "m")
    (tmp_path / "m" / "ensemble.onnx").write_bytes(b"junk")
    with pytest.raises(InputError, match=r"ensemble\.onnx: is damaged"):
        faintmorph.classify(np.ones((30, 30)), model=tmp_path / "m")
    settings = json.loads((SHIPPED / "model.json").read_text())
    (tmp_path / "m" / "model.json").write_text(json.dumps(settings | {"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match=f"model format {FORMAT_VERSION + 1}"):
        load_model(tmp_path / "m")


#: What the stored model of format 2 answers for two synthetic images, at S/N 25 and 500.
RECORDED = {
    "P1_LTG": [0.5146, 0.8136],
    "P2_LTG": [0.6944, 0.8159],
    "P3_LTG": [0.6814, 0.947],
    "P4_LTG": [np.nan, np.nan],
    "P5_LTG": [np.nan, np.nan],
    "MP_LTG": [0.6814, 0.8159],
    "P1_EdgeOn": [0.5515, 0.6969],
    "P2_EdgeOn": [0.1231, 0.1228],
    "P3_EdgeOn": [0.9293, 0.9392],
    "P4_EdgeOn": [np.nan, np.nan],
    "P5_EdgeOn": [np.nan, np.nan],
    "MP_EdgeOn": [0.5515, 0.6969],
    "P1_bar": [0.6958, 0.3967],
    "P2_bar": [0.3564, 0.0025],
    "P3_bar": [0.621, 0.1321],
    "P4_bar": [np.nan, np.nan],
    "P5_bar": [np.nan, np.nan],
    "MP_bar": [0.621, 0.1321],
    "ARMS": ["two", "many"],
    "MP_ARMS_none": [0.1059, 0.3003],
    "MP_ARMS_two": [0.5241, 0.03],
    "MP_ARMS_many": [0.3701, 0.6697],
    "size": [3.3929, 6.1481],
    "size_LO": [-1.2482, 5.4995],
    "size_HI": [8.0339, 6.7967],
    "FLAG_LTG": [3, 5],
    "FLAG_EdgeOn": [1, 1],
    "FLAG_bar": [1, 0],
}


def test_a_model_of_format_2_still_opens():
    """This folder stands for what users have stored. Never regenerate it."""
    folder = Path(__file__).parents[1] / "stored" / "model-2"
    model = load_model(folder)
    outputs = model.settings.outputs
    logits = model.logits(np.sin(np.arange(2 * 5 * 32 * 32) / 700).reshape(2, 5, 32, 32).astype(np.float32))
    predictions = empty_predictions(model.settings, 2)
    for output in reported(outputs):
        own = logits[..., head_slices(outputs)[output.name]]
        predictions["answers"][output.name] = output.decode(own, measured([25.0, 500.0]))
    columns = answer_columns(predictions, model.settings)
    assert set(columns) == set(RECORDED)
    for name, expected in RECORDED.items():
        assert columns[name].values.tolist() == pytest.approx(expected, abs=2e-4, nan_ok=True), name

    catalogue = faintmorph.classify(FIELD, catalog=FIELD / "truth.fits", model=folder)
    assert set(RECORDED) < set(catalogue.colnames)
    assert (catalogue["size"].unit, catalogue.meta["THR_LTG"]) == ("kpc", 0.45)
    assert np.isfinite(catalogue["size"]).sum() == np.sum(catalogue["FLAG_LTG"] >= 0) > 20
