"""Units of angle, as tables and headers spell them."""

import math

PIXELS = "pix"
ARCSEC_IN = {"mas": 1e-3, "arcsec": 1.0, "arcmin": 60.0, "deg": 3600.0, "hourangle": 54000.0, "rad": 648000 / math.pi}

_SPELLINGS = {
    PIXELS: ("pixel", "pixels", "px"),
    "arcsec": ('"',),
    "arcmin": ("'",),
    "deg": ("d", "degree", "degrees"),
    "hourangle": ("h", "hr", "hour", "hours"),
    "rad": ("radian", "radians"),
}


def unit_name(text: str) -> str:
    """`PIXELS` or a key of `ARCSEC_IN`; any other unit comes back in lower case."""
    return next((name for name, others in _SPELLINGS.items() if text.lower() in others), text.lower())


def pixels_in(unit: str, pixel_scale_arcsec: float | None) -> float:
    """The pixels in one of a radius's units."""
    return ARCSEC_IN[unit] / (pixel_scale_arcsec or 1) if unit in ARCSEC_IN else 1.0
