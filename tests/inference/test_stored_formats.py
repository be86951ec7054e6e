"""What earlier releases stored still opens, and gives the same answers."""

from pathlib import Path

import numpy as np
from helpers import same_answers

import faintmorph
from faintmorph.analysis.demo import FIELD
from faintmorph.catalogs.formats import read_table

STORED = Path(__file__).parents[1] / "stored"


def test_a_model_and_a_catalogue_of_format_1_still_open():
    """These files stand for what users have stored. Never regenerate them."""
    stored = read_table(STORED / "catalogue-1.fits")
    again = faintmorph.classify(FIELD, catalog=stored, model=STORED / "model-1")
    assert again.meta["MODEL"] == stored.meta["MODEL"]
    same_answers(again, stored, atol=2e-3)
    page = faintmorph.report(STORED / "catalogue-1.fits", model=STORED / "model-1")
    assert page.items["table5"]["Galaxies"][0] == np.sum(stored["FLAG_LTG"] >= 0) > 20
