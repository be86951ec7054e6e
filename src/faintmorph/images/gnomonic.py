"""The undistorted TAN projection, which most tiles and postage stamps have, for many images at once.

Astropy takes longer to build a stamp's WCS than the networks take over its galaxy, and importing it is a sixth of each
worker's start. It is used for every other projection, and is the oracle of this one in the tests.
See Calabretta & Greisen (2002), sections 2 and 5.1.3.
"""

from typing import Any

import numpy as np

from faintmorph.catalogs.units import ARCSEC_IN
from faintmorph.images.wcs_header import STEP_CARDS, sky_steps

_REFERENCE = ("CRVAL1", "CRVAL2", "CRPIX1", "CRPIX2")
_REQUIRED = {"CTYPE1", "CTYPE2", *_REFERENCE}
_NUMBERS = {*_REFERENCE, *STEP_CARDS, "LATPOLE"}  # the last has no effect on a zenithal projection
#: The values with which other cards change nothing. FK5 at J2000 is taken for ICRS, as `Grid` takes it.
_USUAL: dict[str, tuple[Any, ...]] = {
    "CTYPE1": ("RA---TAN",),
    "CTYPE2": ("DEC--TAN",),
    "EQUINOX": (2000,),
    "LONPOLE": (180,),
    **dict.fromkeys(("CUNIT1", "CUNIT2"), ("deg",)),
    **dict.fromkeys(("CROTA1", "CROTA2"), (0,)),
    **dict.fromkeys(("RADESYS", "RADECSYS"), ("ICRS", "FK5")),
}


def is_plain_tan(cards: dict[str, Any]) -> bool:
    """Whether the cards hold only an undistorted TAN projection in ICRS, which does not touch the sky at a pole."""
    are_usual = all(
        value in _USUAL[key] if key in _USUAL else key in _NUMBERS and isinstance(value, int | float)
        for key, value in cards.items()
    )
    return are_usual and cards.keys() >= _REQUIRED and abs(cards["CRVAL2"]) < 90 and sky_steps(cards) is not None


def tan_numbers(cards: dict[str, Any]) -> list[float]:
    """CRVAL, CRPIX and the CD matrix in degrees, of cards that are a plain TAN projection."""
    steps = sky_steps(cards)
    assert steps is not None
    return [*(cards[key] for key in _REFERENCE), *(steps.ravel() / ARCSEC_IN["deg"]).tolist()]


def tan_to_sky(numbers: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """RA and Dec in degrees of 0-based pixels (..., n), each on the projection with those `tan_numbers` ([n,] 8)."""
    ra, dec, x0, y0, cd11, cd12, cd21, cd22 = numbers.T
    dx, dy, dec = x + 1 - x0, y + 1 - y0, np.radians(dec)
    east, north = np.radians(cd11 * dx + cd12 * dy), np.radians(cd21 * dx + cd22 * dy)
    outward, poleward = np.cos(dec) - north * np.sin(dec), np.sin(dec) + north * np.cos(dec)
    ra = (ra + np.degrees(np.arctan2(east, outward))) % 360
    return ra, np.degrees(np.arctan2(poleward, np.hypot(east, outward)))


def tan_to_pixels(numbers: np.ndarray, ra: np.ndarray, dec: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of `tan_to_sky`. The far side of the sky gives NaN."""
    ra0, dec0, x0, y0, cd11, cd12, cd21, cd22 = numbers.T
    turn, dec, dec0 = np.radians(ra - ra0), np.radians(dec), np.radians(dec0)
    with np.errstate(invalid="ignore"):
        along, across, poleward = np.cos(dec) * np.cos(turn), np.cos(dec) * np.sin(turn), np.sin(dec)
    depth = along * np.cos(dec0) + poleward * np.sin(dec0)
    scale = np.degrees(1) / np.where(depth > 0, depth, np.nan) / (cd11 * cd22 - cd12 * cd21)
    east, north = scale * across, scale * (poleward * np.cos(dec0) - along * np.sin(dec0))
    return x0 - 1 + cd22 * east - cd12 * north, y0 - 1 + cd11 * north - cd21 * east
