"""Headers of every convention are placed where astropy places them."""

import json

import numpy as np
import pytest
from astropy.io import fits
from astropy.nddata import Cutout2D
from astropy.wcs import WCS
from helpers import CARDS, ROW, sersic, tan, write

import faintmorph
from faintmorph.images.headers import has_parent_wcs, read_headers, wcs_cards
from faintmorph.images.wcs import Grid, pixel_scale

pytestmark = pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")

SHAPE = (60, 80)
TOLERANCE = 0.02  # pixels: a plate's FK5 of J2000 is taken for ICRS, which it is to 30 mas
TAN = tan(SHAPE, angle=20) | {"CRPIX1": -900.0, "CRPIX2": -700.0}
FITTED = TAN | {"CD1_1": TAN["CD1_1"] * 1.001}
SIP = {"A_ORDER": 2, "B_ORDER": 2, "A_2_0": 8e-6, "B_1_1": -6e-6}
WITH_SUFFIX = {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP"}
NO_MATRIX = {key: value for key, value in TAN.items() if not key.startswith("CD")}
PLATE = {
    **{"PLTRAH": 5, "PLTRAM": 46, "PLTRAS": 51.7, "PLTDECSN": "-", "PLTDECD": 24, "PLTDECM": 3, "PLTDECS": 42.5},
    **{"XPIXELSZ": 25.3, "YPIXELSZ": 25.3, "CNPIX1": 12000, "CNPIX2": 2600, "EQUINOX": 2000.0, "EPOCH": 1951.85},
    **{f"PPO{term}": 175000.0 if term in (3, 6) else 0.0 for term in range(1, 7)},
    **{
        f"AMD{axis}{term}": {1: 67.25, 2: skew, 3: -240.0, 8: 2e-6}.get(term, 0.0)
        for axis, skew in (("X", 0.76), ("Y", -0.76))
        for term in range(1, 21)
    },
}
HEADERS = {
    "plain": TAN,
    "degree": TAN | {"CUNIT1": "degree", "CUNIT2": "degree"},
    "DEGREES": TAN | {"CUNIT1": "DEGREES", "CUNIT2": "DEGREES"},
    "arcsec": NO_MATRIX | {"CUNIT1": "arcsec", "CUNIT2": "arcsec", "CDELT1": -0.3, "CDELT2": 0.3},
    "epoch": TAN | {"EPOCH": 1950.0},
    "epoch of observation": TAN | {"EPOCH": 1987.3, "EQUINOX": 1975.0},
    "FK4 of 2000": TAN | {"RADESYS": "FK4", "EQUINOX": 2000.0},
    "rotation": NO_MATRIX | {"CDELT1": -1e-4, "CDELT2": 1e-4, "CROTA2": 30.0},
    "draft matrix": NO_MATRIX | {"CD001001": -1e-4, "CD002002": 1e-4},
    "plate": PLATE,
    "plate with a rough TAN": PLATE | TAN,
    "SIP": TAN | SIP | WITH_SUFFIX,
    "SIP and epoch": TAN | SIP | WITH_SUFFIX | {"EPOCH": 1950.0},
    "SIP that lost its suffix": FITTED | SIP,
    "TPV": TAN | {"CTYPE1": "RA---TPV", "CTYPE2": "DEC--TPV", "PV1_1": 1.0, "PV2_1": 1.0, "PV1_7": 0.3},
    "ZPN": TAN | {"CTYPE1": "RA---ZPN", "CTYPE2": "DEC--ZPN", "PV2_1": 1.0, "PV2_3": 42.0},
    "Galactic": TAN | {"CTYPE1": "GLON-TAN", "CTYPE2": "GLAT-TAN"},
}


def written(path, cards, shape=SHAPE):
    pixels = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    pixels[..., 20, 30] = 99
    fits.writeto(path, pixels, fits.Header(list(cards.items())))
    return path


def assert_placed(path, expected):
    cards = json.loads(json.dumps(wcs_cards(read_headers(path)[0])))
    x, y = np.array([0.0, 30, 79]), np.array([0.0, 20, 59])
    place = expected.pixel_to_world(x, y).icrs
    np.testing.assert_allclose(Grid(cards, path).to_pixels(place.ra.deg, place.dec.deg), [x, y], atol=TOLERANCE)
    return cards


@pytest.mark.parametrize("name", HEADERS)
def test_an_image_and_its_cutout_lie_where_astropy_puts_them(tmp_path, name):
    path = written(tmp_path / "a.fits", HEADERS[name])
    expected = WCS(fits.getheader(path))
    cards = assert_placed(path, expected)
    step = expected.pixel_to_world(30, 20).separation(expected.pixel_to_world(31, 20)).arcsec
    assert pixel_scale(cards) == pytest.approx(step, rel=0.02)

    place = expected.pixel_to_world(30, 20).icrs
    row = {"ra": [place.ra.deg], "dec": [place.dec.deg]}
    stamp = tmp_path / "out" / faintmorph.cutouts(path, tmp_path / "out", catalog=row, size=9)["file"][0]
    assert fits.getdata(stamp)[4, 4] == 99
    np.testing.assert_allclose(WCS(fits.getheader(stamp)).world_to_pixel(place), [4, 4], atol=TOLERANCE)


@pytest.mark.parametrize("further", [{}, {"EPOCH": 2000.0}])
def test_sip_left_in_a_resampled_image_is_not_applied(tmp_path, capfd, further):
    assert_placed(written(tmp_path / "a.fits", TAN | SIP | further), WCS(TAN))
    assert capfd.readouterr() == ("", "")


def test_a_cube_with_a_third_axis_and_look_up_tables_keeps_its_sip(tmp_path):
    cards = TAN | SIP | WITH_SUFFIX
    further = {"WCSAXES": 3, "CTYPE3": "BAND", "CD3_3": 1.0, "CPDIS1": "Lookup", "DP1.EXTVER": 1.0, "DP1.NAXES": 2.0}
    assert_placed(written(tmp_path / "a.fits", cards | further, (3, *SHAPE)), WCS(cards))


def test_numbers_written_as_text_are_read(tmp_path):
    path = written(tmp_path / "a.fits", TAN | {"CRVAL1": "150.0", "EQUINOX": "B1950"})
    assert_placed(path, WCS(TAN | {"EQUINOX": 1950.0}))


def test_bands_taken_on_other_nights_share_one_grid(tmp_path):
    paths = [written(tmp_path / f"{day}.fits", PLATE | {"DATE-OBS": f"1990-01-{day}"}) for day in (10, 20)]
    first, second = (wcs_cards(read_headers(path)[0]) for path in paths)
    assert first == second != {}


def test_a_cutout_whose_reference_pixel_is_its_corner_has_its_own_wcs(tmp_path):
    cutout = Cutout2D(np.zeros((100, 100)), (59.5, 59.5), 20, wcs=WCS(tan((100, 100))))
    (hdu,) = read_headers(written(tmp_path / "a.fits", dict(cutout.wcs.to_header())))
    assert (hdu.own("CRPIX1"), hdu.own("CRPIX2"), has_parent_wcs(hdu)) == (0.5, 0.5, False)


def test_a_frame_that_astropy_does_not_know_is_named(tmp_path):
    with pytest.raises(faintmorph.InputError, match=r"a\.fits.*GAPPT"):
        faintmorph.classify(write(tmp_path / "a.fits", sersic(), **CARDS, RADESYS="GAPPT"), catalog=ROW)
