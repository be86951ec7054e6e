"""The default priors, and changing them with no pixels."""

from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from helpers import run, same_answers

import faintmorph
from faintmorph import InputError, SettingError
from faintmorph.catalogs.formats import read_table

STORED = Path(__file__).parents[1] / "stored" / "catalogue-1.fits"
SHARES = {"etg_share": 0.5, "edge_on_share": 0.5}


def odds(probability):
    return np.asarray(probability / (1 - probability), float)


@pytest.fixture(scope="module")
def equal(survey):
    return faintmorph.classify(survey / "tiles", catalog=survey / "catalog.fits", workers=1, **SHARES)


def test_the_default_priors_fall_with_magnitude_and_are_applied_by_bayes_rule(classified, equal):
    prior = np.asarray(classified["ETG_PRIOR"])
    by_magnitude = prior[np.argsort(classified["MAG_AUTO_R"])]
    assert (np.diff(by_magnitude) <= 0).all()
    assert by_magnitude[0] > 0.3 > 0.2 > by_magnitude[-1]
    assert set(equal["ETG_PRIOR"]) == set(equal["EDGE_ON_PRIOR"]) == {0.5}
    for name, prior_odds in (("P2_LTG", 1 / odds(prior)), ("P2_EdgeOn", np.full(len(prior), 1 / 9))):
        rows = np.abs(equal[name] - 0.5) < 0.49
        assert rows.sum() > 20
        np.testing.assert_allclose(odds(classified[name][rows]), odds(equal[name][rows]) * prior_odds[rows], rtol=1e-3)


def test_the_class_is_the_flag_in_words(classified):
    words = np.array(["ETG", "LTG"] * 3 + [""])[classified["FLAG_LTG"]]
    assert set(words) == {"ETG", "LTG", ""}
    assert classified["CLASS"].tolist() == words.tolist()


def test_an_answer_does_not_depend_on_the_other_rows(survey, truth, classified):
    rows = np.flatnonzero(truth["TRUE_LTG"] == 0)[::-7]
    alone = faintmorph.classify(survey / "tiles", catalog=truth[rows], workers=1)
    same_answers(alone, classified[rows], atol=1e-5)
    np.testing.assert_allclose(alone["SERSIC_N"], classified["SERSIC_N"][rows], rtol=1e-4)


@pytest.mark.parametrize("ending", ["fits", "parquet", "csv", "ecsv", "vot"])
def test_reweighting_gives_what_classify_would_have(ending, classified, equal, tmp_path):
    faintmorph.reweight(classified, tmp_path / f"equal.{ending}", **SHARES)
    back = faintmorph.reweight(tmp_path / f"equal.{ending}")
    for result, expected in ((read_table(tmp_path / f"equal.{ending}"), equal), (back, classified)):
        same_answers(result, expected, atol=1e-5)
        assert result.colnames == expected.colnames
        assert np.ma.filled(result["CLASS"].astype(str), "").tolist() == expected["CLASS"].tolist()
        assert result["SERSIC_RE"].unit == "arcsec"
        for name in ("COADD_OBJECT_ID", "ETG_PRIOR", "SERSIC_N"):
            np.testing.assert_allclose(
                np.ma.filled(result[name], np.nan if "ID" not in name else 0), expected[name], 1e-6
            )
    assert back.meta == classified.meta


def test_the_priors_survive_the_loss_of_the_header(classified, equal):
    same_answers(faintmorph.reweight(Table(classified.columns), **SHARES), equal, atol=1e-5)


def test_a_catalogue_that_has_lost_its_priors_is_refused(classified):
    without = classified[[name for name in classified.colnames if name != "ETG_PRIOR"]]
    with pytest.raises(InputError, match="lost its column ETG_PRIOR"):
        faintmorph.reweight(without)


def test_a_catalogue_of_format_1_is_upgraded_whole():
    old = read_table(STORED)
    old["class"] = np.arange(len(old))
    same = faintmorph.reweight(old, **SHARES)
    same_answers(same, old)
    assert same.colnames == [*old.colnames[:-1], "class_IN", "CLASS", "ETG_PRIOR", "EDGE_ON_PRIOR"]
    assert same["class_IN"].tolist() == old["class"].tolist()
    assert (old.meta["FMFORMAT"], same.meta["FMFORMAT"]) == (1, 2)
    rare = faintmorph.reweight(STORED, etg_share=0.1)
    rows = np.abs(old["P1_LTG"] - 0.5) < 0.49
    np.testing.assert_allclose(odds(rare["P1_LTG"][rows]), 9 * odds(old["P1_LTG"][rows]), rtol=1e-3)


@pytest.mark.parametrize("share", [0, 1, -0.1, float("nan"), 1 - 1e-9])
def test_an_impossible_share_is_refused(share):
    with pytest.raises(SettingError, match="edge-on galaxies must lie between 0 and 1"):
        faintmorph.reweight(STORED, edge_on_share=share)


def test_the_command(tmp_path):
    done = run("reweight", STORED, "--etg-share", 0.2, "-o", tmp_path / "new.csv")
    assert done.returncode == 0
    assert "early type" in done.stdout + done.stderr
    np.testing.assert_allclose(read_table(tmp_path / "new.csv")["ETG_PRIOR"], 0.2)
