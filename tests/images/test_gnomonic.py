"""The plain TAN projection, against astropy's."""

import numpy as np
import pytest
from astropy.coordinates import angular_separation
from astropy.io import fits
from astropy.wcs import WCS

from faintmorph.images.gnomonic import is_plain_tan, tan_numbers, tan_to_sky
from faintmorph.images.wcs import Grid

REFERENCE = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 10.0, "CRVAL2": 20, "CRPIX1": -900.5, "CRPIX2": 40}
CD = {"CD1_1": -6e-4, "CD1_2": 2e-4, "CD2_1": 3e-4, "CD2_2": 7e-4}
CDELT = {"CDELT1": -5e-4, "CDELT2": 4e-4}
PC = {"PC1_1": 0.8, "PC1_2": -0.6, "PC2_1": 0.6, "PC2_2": 0.8}
STEPS = {
    "CD": CD,
    "diagonal CD": {"CD1_1": -6e-4, "CD2_2": 6e-4},
    "CDELT": CDELT | {"CROTA2": 0.0},
    "PC": PC | CDELT | {"LONPOLE": 180.0, "LATPOLE": 5.0, "CUNIT1": "deg", "RADESYS": "FK5", "EQUINOX": 2000.0},
    "part of PC": CDELT | {"PC1_2": 0.1},
    "CD outranks CDELT": CD | CDELT,
    "PC outranks CD": CD | CDELT | PC,
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::astropy.wcs.FITSFixedWarning")
@pytest.mark.parametrize("steps", STEPS.values(), ids=STEPS)
@pytest.mark.parametrize(("ra", "dec"), [(10, 20), (0, -30), (359.99, 0), (-20, 89.9), (200, -89.999)])
def test_positions_are_astropys(steps, ra, dec):
    cards = REFERENCE | steps | {"CRVAL1": ra, "CRVAL2": dec}
    x, y = np.random.default_rng(0).uniform(-3000, 3000, (2, 50))
    expected = np.radians(WCS(fits.Header(cards)).all_pix2world(x, y, 0))
    assert is_plain_tan(cards)
    ours = tan_to_sky(np.array([tan_numbers(cards)]), x, y)
    assert ((ours[0] >= 0) & (ours[0] < 360)).all()
    for found in (ours, Grid(cards, "a file").to_sky(x, y)):
        assert np.degrees(angular_separation(*np.radians(found), *expected)).max() < 1e-9
    np.testing.assert_allclose(Grid(cards, "a file").to_pixels(*np.degrees(expected)), (x, y), rtol=0, atol=1e-6)
    assert np.isnan(Grid(cards, "a file").to_pixels([ra + 180, np.nan, np.inf], [-dec, dec, dec])).all()


@pytest.mark.parametrize(
    "other",
    [
        {"CTYPE1": "RA---SIN", "CTYPE2": "DEC--SIN"},
        {"CRVAL2": 90},
        {"CRVAL1": "10"},
        {"LONPOLE": 170},
        {"CROTA2": 30},
        {"CUNIT2": "arcsec"},
        {"EQUINOX": 1950},
        {"RADESYS": "FK4"},
        {"PV1_1": 1.0},
        {"A_ORDER": 2},
        {"CDELT1": 0},
    ],
    ids=str,
)
def test_anything_else_is_left_to_astropy(other):
    assert not is_plain_tan(REFERENCE | CDELT | other)
