"""The shipped model on mock tiles, whose truth is known."""

import numpy as np
from astropy.table import Table
from helpers import at_equal_shares, balanced_accuracy

import faintmorph
from faintmorph.inference import flags


def test_accuracy_on_mock_tiles(classified, truth):
    classified = at_equal_shares(classified)
    clean = sum(truth[f"IMAFLAGS_ISO_{band}"] for band in "GRI") == 0
    assert balanced_accuracy(classified["FLAG_LTG"][clean], truth["TRUE_LTG"][clean]) > 0.85
    assert balanced_accuracy(classified["FLAG_EdgeOn"][clean], truth["TRUE_EDGE_ON"][clean], "edge_on") > 0.85


def test_stars_get_no_class(survey):
    stars = Table.read(survey / "stars.fits")
    assert np.mean(faintmorph.classify(survey / "tiles", catalog=stars)["FLAG_LTG"] == -1) > 0.9


def test_accuracy_from_positions_alone(survey, truth):
    result = faintmorph.classify(survey / "tiles", catalog=truth["RA", "DEC"], etg_share=0.5)
    assert balanced_accuracy(result["FLAG_LTG"], truth["TRUE_LTG"]) > 0.82


def test_rarer_early_types_leave_fewer_robust_ones(survey, classified):
    moved = faintmorph.classify(survey / "tiles", catalog=survey / "catalog.fits", etg_share=0.12)
    assert np.sum(moved["FLAG_LTG"] == flags.ROBUST_ETG) < np.sum(classified["FLAG_LTG"] == flags.ROBUST_ETG)


def test_detected_galaxies_are_classified_and_stars_set_aside(survey, truth, detected):
    galaxies, stars = (
        faintmorph.match(table, at_equal_shares(detected), radius_arcsec=1) for table in (truth, survey / "stars.fits")
    )
    assert np.mean(galaxies["FLAG_LTG"] >= 0) > 0.9
    assert balanced_accuracy(galaxies["FLAG_LTG"], galaxies["TRUE_LTG"]) > 0.8
    assert np.mean(stars["FLAG_LTG"] == -1) > 0.97
