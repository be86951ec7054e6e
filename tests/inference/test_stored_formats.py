"""What earlier releases stored still opens, and gives the same answers.

The files stand for what users have stored. Never regenerate them.
"""

from pathlib import Path

import numpy as np
import pytest
from helpers import same_answers, tile_of

import faintmorph
from faintmorph import Status
from faintmorph.analysis.demo import FIELD
from faintmorph.catalogs.formats import read_table
from faintmorph.images.opening import open_tile
from faintmorph.inference.batch import StampBatch
from faintmorph.inference.model import load_model
from faintmorph.inference.prediction import answer_columns, predict

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def stored():
    return read_table(STORED / "catalogue-1.fits")


def test_a_model_of_format_1_gives_the_stored_answers_for_the_same_stamps(stored):
    """Release 0.1.0 cut each stamp by the catalogue's own position and radius, without measuring the source."""
    model = load_model(STORED / "model-1")
    radii, settings = np.array(stored["FLUX_RADIUS_R"]), model.settings.input
    with open_tile(tile_of(FIELD)) as image:
        x, y = image.grid.to_pixels(np.array(stored["RA"]), np.array(stored["DEC"]))
        stamps = [image.cut(*each, settings.size) for each in zip(x, y, settings.field * radii, strict=True)]
    predictions = predict(model, StampBatch.of(stamps, radii))
    again = stored.copy()
    again["SNR"], again["STATUS"] = predictions["snr"], predictions["status"]
    for name, column in answer_columns(predictions, model.settings, {}).items():
        again[name] = column.values
    stored["STATUS"][8] |= Status.MASKED_PIXELS  # this stamp holds a lone zero, which 0.1.0 took for a measurement
    same_answers(again, stored, atol=2e-3)


def test_a_catalogue_of_format_1_can_be_classified_again_with_its_model(stored):
    again = faintmorph.classify(FIELD, catalog=stored, model=STORED / "model-1", etg_share=0.5, edge_on_share=0.5)
    assert again.meta["MODEL"] == stored.meta["MODEL"]
    assert again.colnames[: len(stored.colnames)] == stored.colnames
    for name in stored.colnames[:5]:
        np.testing.assert_array_equal(again[name], stored[name])
    both = (again["FLAG_LTG"] >= 0) & (stored["FLAG_LTG"] >= 0)
    assert np.mean(both) > 0.8
    assert np.mean(again["FLAG_LTG"][both] % 2 == stored["FLAG_LTG"][both] % 2) > 0.9


def test_a_model_with_a_psf_and_a_catalogue_of_format_2_give_the_stored_answers():
    stored = read_table(STORED / "catalogue-2.fits")
    again = faintmorph.classify(FIELD, catalog=FIELD / "truth.fits", model=STORED / "model-2-psf")[: len(stored)]
    assert again.colnames[: len(stored.colnames)] == stored.colnames
    both = (again["FLAG_LTG"] >= 0) & (stored["FLAG_LTG"] >= 0)
    assert np.mean(both) > 0.8
    for name in ("MP_LTG", "ETG_PRIOR", "T_TYPE", "SERSIC_N_LO", "SERSIC_RE", "AXIS_RATIO_HI", "POSITION_ANGLE"):
        assert np.median(np.abs(np.asarray(again[name] / stored[name])[both] - 1)) < 0.01, name
    same_answers(faintmorph.reweight(STORED / "catalogue-2.fits"), stored, atol=1e-5)
    page = faintmorph.report(STORED / "catalogue-2.fits", model=STORED / "model-2-psf")
    assert page.items["structure"]["Galaxies"][1] == np.sum(stored["FLAG_LTG"] == 5) > 5


def test_a_catalogue_of_format_1_still_gives_a_report(stored):
    page = faintmorph.report(STORED / "catalogue-1.fits", model=STORED / "model-1")
    assert page.items["table5"]["Galaxies"][0] == np.sum(stored["FLAG_LTG"] >= 0) > 20
