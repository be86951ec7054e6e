"""`classify` as a function: its rows, statuses and options, whatever classes the model gives."""

import numpy as np
import pytest
from astropy.table import Table
from helpers import COLUMNS, awkward_tile, giant, same_answers, sersic

import faintmorph
from faintmorph import InputError, SettingError, Status
from faintmorph.inference import flags
from faintmorph.inference.priors import reweight
from faintmorph.inference.status import FATAL


def test_a_giant_is_measured():
    result = faintmorph.classify(giant())
    assert (result["STATUS"][0] & FATAL, result["FLUX_RADIUS_R"][0] > 150) == (0, True)


def test_each_bad_galaxy_keeps_its_row(tmp_path):
    at = awkward_tile(tmp_path)
    cases = [
        (at[0], 6.5, 0),
        (at[1], 4.0, Status.BLANK_SKY),
        (at[2], 6.5, Status.CENTRE_MASKED),
        (at[4], 3.0, Status.OUT_OF_RANGE | Status.BLANK_SKY),
        (at[5], 6.5, Status.CENTRE_MASKED),
        (330.0, 6.5, Status.OFF_IMAGE),
        (np.nan, 6.5, Status.BAD_POSITION),
        *((at[0], radius, Status.BAD_RADIUS) for radius in (np.nan, -1.0, 0.0, 1e9, np.inf, 60.0)),
    ]
    ra, radius, expected = zip(*cases, strict=True)
    result = faintmorph.classify(
        tmp_path, catalog={"ra": ra, "dec": [2.0] * len(ra), "FLUX_RADIUS": radius, "mag": [20.0] * len(ra)}
    )
    assert result["STATUS"][0] == Status.PSF_ASSUMED
    assert result["FLAG_LTG"][0] != flags.UNCLASSIFIED
    for row, wanted in zip(result[1:], expected[1:], strict=True):
        assert row["STATUS"] & wanted, wanted
        assert row["FLAG_LTG"] == row["FLAG_EdgeOn"] == -1
    assert np.isnan(result["MP_LTG"][[1, 2, 4, 5, 6]]).all()
    assert (result["MP_LTG"][7:] == result["MP_LTG"][0]).all()  # a stated radius is only checked, and never used


def test_results_do_not_depend_on_order_company_or_hints(survey, truth, classified):
    some = np.random.default_rng(0).permutation(len(truth))[:9]
    truth["TILENAME"] = truth["TILENAME"][::-1]
    same_answers(faintmorph.classify(survey / "tiles", catalog=truth[some].to_pandas()), classified[some])


def test_positions_alone_are_enough(survey, truth):
    result = faintmorph.classify(survey / "tiles", catalog=truth["RA", "DEC", "KIND"], keep="all")
    assert result["KIND"].tolist() == truth["KIND"].tolist()
    assert np.nanmedian(np.abs(result["FLUX_RADIUS_R"] / truth["FLUX_RADIUS_R"] - 1)) < 0.12
    assert np.nanmedian(np.abs(result["MAG_AUTO_R"] - truth["MAG_AUTO_R"])) < 0.2


def test_etg_share_moves_probabilities_before_flags(survey, classified):
    moved = faintmorph.classify(survey / "tiles", catalog=survey / "catalog.fits", etg_share=0.12)
    for_equal_classes = reweight(np.array(classified["MP_LTG"]), np.array(classified["ETG_PRIOR"]))
    np.testing.assert_allclose(moved["MP_LTG"], reweight(for_equal_classes, 1 - 0.12), atol=1e-6)
    members = np.column_stack([moved[f"P{number}_LTG"] for number in range(1, 6)])
    _, late, level = flags.grade(members, moved.meta["THR_LTG"])
    np.testing.assert_array_equal(moved["FLAG_LTG"], flags.ltg_flags(late, level, moved["STATUS"] & FATAL == 0))
    np.testing.assert_array_equal(moved["MP_EdgeOn"], classified["MP_EdgeOn"])


def test_detection_finds_each_galaxy_once(detected, truth):
    assert len(faintmorph.match(truth, detected, radius_arcsec=1)) > 0.92 * len(truth)
    assert len(faintmorph.match(detected, detected, radius_arcsec=0.3)) == len(detected)


def test_arrays_are_classified_quietly_and_left_alone(capsys):
    stamps = np.stack([[sersic(n, seed=seed) for seed in range(3)] for n in (4, 1)]).astype(">f8")
    stamps[0, 0, 3, 3] = np.nan
    kept = stamps.copy()
    result = faintmorph.classify(stamps)
    assert not np.any(result["STATUS"] & FATAL)
    assert result["FLUX_RADIUS_R"][1] == pytest.approx(6.8, rel=0.05)
    same_answers(result, faintmorph.classify([cube.astype(np.float32) for cube in stamps]))
    same_answers(faintmorph.classify(stamps[1], bands="gri"), result[1:])
    np.testing.assert_array_equal(stamps, kept)
    assert capsys.readouterr() == ("", "")
    same_answers(faintmorph.classify(stamps.transpose(0, 2, 3, 1)), result)
    with pytest.raises(InputError, match="shaped"):
        faintmorph.classify(stamps[..., :3, :3])


def test_an_empty_catalogue_gives_an_empty_one(survey, truth, tmp_path):
    faintmorph.classify(survey / "tiles", tmp_path / "out.fits", catalog=truth[:0])
    assert (len(Table.read(tmp_path / "out.fits")), Table.read(tmp_path / "out.fits").colnames) == (0, COLUMNS.split())


@pytest.mark.parametrize(
    "options",
    [{}, {"stamps": True, "detect": True}, {"stamps": True, "etg_share": 1}, {"stamps": True, "shard": "3/2"}],
)
def test_bad_settings(survey, options):
    with pytest.raises(SettingError):
        faintmorph.classify(survey / "tiles", **options)
