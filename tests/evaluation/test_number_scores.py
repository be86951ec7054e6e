"""The scores of numbers, sizes and angles, and those under the default priors, against known answers."""

import numpy as np
import pytest
from astropy.table import Table
from report_inputs import ROBUST_NO, ROBUST_YES, SECURE_NO, catalogue

import faintmorph
from faintmorph import InputError
from faintmorph.evaluation import number_scores, scores
from faintmorph.evaluation.answers import LabelledAnswers
from faintmorph.evaluation.versions import OBSERVED
from faintmorph.inference.outputs import LATE_TYPE, POSITION_ANGLE, SERSIC_INDEX


def observed(table):
    table.update({"sample": ["s"] * len(table), "survey": [""] * len(table), "view": [OBSERVED] * len(table)})
    return table


def test_a_logarithmic_number_is_scored_in_dex():
    answers = np.array([1, 10, 100, np.nan], np.float32)
    table = observed(Table({"SERSIC_N": answers, "SERSIC_N_LO": answers / 20, "SERSIC_N_HI": answers * 20}))
    (row,) = number_scores.score_table(SERSIC_INDEX, table, np.ones(4))
    assert (row["Galaxies"], row["No answer"]) == (4, 1)
    expected = [1, 1.4826, (5 / 3) ** 0.5, 2 / 3]
    np.testing.assert_allclose([row[name] for name in ("Bias", "Scatter", "RMS", "In the interval")], expected, 1e-5)


def test_an_angle_is_scored_the_shorter_way_round():
    np.testing.assert_allclose(number_scores.errors_of(POSITION_ANGLE, np.array([179, 2]), np.array([1, -3])), [-2, 5])


def test_accuracy_and_purity_under_a_prior():
    table = observed(
        catalogue([ROBUST_NO, ROBUST_NO, SECURE_NO, ROBUST_YES, ROBUST_YES], status=np.array([0, 0, 0, 0, 1]))
    )
    answers = LabelledAnswers.of(table, np.array([0.0, 1, 1, 1, 0]), LATE_TYPE, 5, priors=np.full(5, 0.75))
    (row,) = scores.accuracy_table(answers)
    # The prior moves 0.1 to 0.25, and 0.4 to 0.67.
    assert [row[name] for name in ("Classified", "AUC", "Right")] == pytest.approx([0.8, 2.5 / 3, 0.75])
    by_flag = scores.flag_table(answers)
    assert by_flag["Flag"].tolist() == [3, 4, 5]
    np.testing.assert_allclose([by_flag["Purity"], by_flag["Completeness"]], [[1, 0.5, 1], [1 / 3, 0.5, 1 / 3]])


def test_a_table_of_positions_is_scored_on_the_tiles_that_classify_would_use(survey, truth, classified, tmp_path):
    rows = truth[(truth["MAG_AUTO_R"] > 20) & (classified["FLAG_LTG"] >= 0)][::-3]
    Table({"ra": rows["RA"], "dec": rows["DEC"], "ltg": rows["TRUE_LTG"], "re_arcsec": np.ones(len(rows))}).write(
        tmp_path / "labels.csv"
    )
    with pytest.raises(InputError, match="pass --images"):
        faintmorph.evaluate(tmp_path)
    page = faintmorph.evaluate(tmp_path, tmp_path / "out", images=survey / "tiles", workers=1)
    scored = Table.read(tmp_path / "out" / "predictions.fits", mask_invalid=False)
    assert scored["view"].tolist() == [OBSERVED] * len(rows)  # they are faint already
    expected = faintmorph.classify(survey / "tiles", catalog=rows["RA", "DEC"], workers=1)
    assert len(set(expected["TILE"])) == 3
    np.testing.assert_allclose(scored["SERSIC_RE"], expected["SERSIC_RE"], rtol=1e-4)
    right = np.mean(expected["FLAG_LTG"] % 2 == rows["TRUE_LTG"])
    assert page.items["ltg_default_accuracy"]["Right"][0] == pytest.approx(right)
    bias = np.nanmedian(np.log10(np.asarray(expected["SERSIC_RE"])))
    assert page.items["re_arcsec_scores"]["Bias"][0] == pytest.approx(bias, abs=1e-4)


def test_a_bright_galaxy_on_a_tile_gets_faint_copies(survey, truth, tmp_path):
    rows = truth[np.argsort(truth["MAG_AUTO_R"])[:2]]
    Table({"ra": rows["RA"], "dec": rows["DEC"], "ltg": rows["TRUE_LTG"]}).write(tmp_path / "labels.csv")
    (tmp_path / "images").symlink_to(survey / "tiles")
    faintmorph.evaluate(tmp_path, tmp_path / "out")
    scored = Table.read(tmp_path / "out" / "predictions.fits")
    np.testing.assert_allclose(scored["radius"][scored["view"] == "at r = 21"], [4, 4], rtol=0.1)
