"""What each survey's headers say: bands, zero points, masks and scalings."""

import dataclasses

import numpy as np
import pytest
from astropy.io import fits
from helpers import sersic, tan, tile_of, write

import faintmorph
from faintmorph import InputError
from faintmorph.images.filters import band_name
from faintmorph.images.planes import read_planes
from faintmorph.images.profile_checks import RULES
from faintmorph.images.surveys import Survey, load_survey


@pytest.mark.parametrize(
    ("text", "band"),
    [
        ("r DECam SDSS c0002", "r"),
        ("HSC-I2", "i"),
        ("g.MP9401", "g"),
        ("R", "r"),
        ("z.00000", "z"),
        ("sdss_u", "u"),
        ("F814W", "F814W"),
        ("Ks", "Ks"),
    ],
)
def test_band_names(text, band):
    assert band_name(text) == band


@pytest.mark.parametrize(
    ("cards", "survey", "zero_point"),
    [
        ({"TILENAME": "DES0215-0458"}, "des", 30),
        ({"SURVEY": "DECaLS"}, "legacy", 22.5),
        ({"FILTER": "HSC-R", "FLUXMAG0": 63095734448.0194}, "hsc", 27),
        ({"ORIGIN": "SDSS", "BUNIT": "nanomaggy"}, "sdss", 22.5),
        ({"PSCAMERA": "GPC1", "EXPTIME": 100.0}, "panstarrs", 30),
        ({"BUNIT": "nJy"}, "rubin", 31.4),
        ({}, "generic", None),
    ],
)
def test_surveys_are_recognised(tmp_path, cards, survey, zero_point):
    plane = tile_of(write(tmp_path / "a.fits", np.ones((9, 9)), **cards)).reference
    assert (plane.survey, plane.zero_point) == (survey, zero_point and pytest.approx(zero_point))


def test_named_mask_planes_and_variance(tmp_path):
    mask, variance = np.full((9, 9), 32, np.int32), np.ones((9, 9), np.float32)
    mask[1, 1], variance[2, 2] = 32 | 256, np.inf
    bits = fits.Header({"MP_DETEC": 5, "MP_BAD": 0, "HIERARCH MP_NO_DATA": 8})
    layers = [
        fits.ImageHDU(np.ones((9, 9)), name="IMAGE"),
        fits.ImageHDU(mask, bits, "MASK"),
        fits.ImageHDU(variance, name="VARIANCE"),
    ]
    fits.HDUList([fits.PrimaryHDU(), *layers]).writeto(tmp_path / "calexp.fits")
    assert np.argwhere(np.isnan(read_planes(tile_of(tmp_path / "calexp.fits").planes)[0])).tolist() == [[1, 1], [2, 2]]


def test_panstarrs_asinh_scaling_is_undone(tmp_path):
    flux = sersic()
    packed = np.arcsinh((flux - 2) / (2 * 30)) / (0.4 * np.log(10))
    path = write(tmp_path / "skycell.fits", packed, PSCAMERA="GPC1", BSOFTEN=30.0, BOFFSET=2.0)
    np.testing.assert_allclose(read_planes(tile_of(path).planes)[0], flux, rtol=1e-4, atol=1e-3)


def test_a_users_profile(tmp_path):
    (tmp_path / "mine.toml").write_text('band_cards = ["WHEEL"]\nzero_point = 25\ncolumns = { id = "TAG" }')
    path = write(tmp_path / "a.fits", sersic(flux=1e5), WHEEL="r", **tan((101, 101)))
    result = faintmorph.classify(
        path, catalog={"TAG": ["x"], "ra": [150.0], "dec": [2.0]}, survey=tmp_path / "mine.toml", bands="r"
    )
    assert (result["TAG"][0], result["MAG_AUTO_R"][0]) == ("x", pytest.approx(12.5, abs=0.1))
    (tmp_path / "bad.toml").write_text("zero_pint = 25")
    with pytest.raises(InputError, match=r"bad\.toml.*zero_pint"):
        faintmorph.classify(path, stamps=True, survey=tmp_path / "bad.toml")


@pytest.mark.parametrize(
    "line",
    [
        "seeing_arcsec = 0",
        "seeing_arcsec = true",
        "zero_point = nan",
        'zero_point = "30"',
        "pixel_scale_arcsec = -0.2",
        "band_cards = [1]",
        'band_cards = "BAND"',
        "bad_mask_bits = 1.5",
        "zeros_mark_gaps = 2",
        "moffat_beta = 1",
        "noise_correlation = 0.9",
        'band_seeing_arcsec = { r = "good" }',
        "band_depth = { r = inf }",
        'seeing_cards = { FWHM = "miles" }',
        "columns = { id = 3 }",
        'columns = { radious = "R" }',
        'columns = { radius_unit = "kpc" }',
        "file_names = '('",
        'side_files = { _x = "thing" }',
        'recognise = ["DES"]',
    ],
)
def test_a_bad_field_of_a_profile_is_named_before_any_image_is_opened(tmp_path, line):
    (tmp_path / "mine.toml").write_text(line)
    (tmp_path / "a.fits").write_text("not an image")
    with pytest.raises(InputError, match=rf"mine\.toml: has {line.split()[0]} = .*, which must be "):
        faintmorph.classify(tmp_path / "a.fits", stamps=True, survey=tmp_path / "mine.toml")


@pytest.mark.parametrize(
    "content", [b"", b"name = 'cut", bytes(99), b"\xff\xfe", b"a = " + b"[" * 9999, b"#" * 2**21], ids=len
)
def test_a_file_that_is_no_profile_is_named(tmp_path, content):
    (tmp_path / "mine.toml").write_bytes(content)
    with pytest.raises(InputError, match=r"mine\.toml: is not a survey profile"):
        load_survey(tmp_path / "mine.toml")


def test_every_field_of_a_profile_has_a_rule():
    assert RULES.keys() == {field.name for field in dataclasses.fields(Survey)}
