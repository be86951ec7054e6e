"""Units of angle and of pixels, as tables and headers spell them."""

from astropy import units as u

PIXELS = "pix"

_ANGLES = (u.mas, u.arcsec, u.arcmin, u.deg, u.hourangle, u.rad)

#: The arcseconds in each unit of angle. `decompose` makes an hour exactly 15 degrees, which `to` misses by one bit.
ARCSEC_IN: dict[str, float] = {unit.name: float(unit.decompose([u.arcsec]).scale) for unit in _ANGLES}

# Astropy's own names, then the spellings that it does not know or takes for units of time.
_SPELLINGS = {name: unit for unit in (u.pix, *_ANGLES) for name in unit.names} | {
    **dict.fromkeys(("pixels", "px"), u.pix),
    **dict.fromkeys(("d", "degrees"), u.deg),
    **dict.fromkeys(("h", "hr", "hour", "hours"), u.hourangle),
    "radians": u.rad,
    "'": u.arcmin,
    '"': u.arcsec,
}


def unit_name(text: str) -> str:
    """Astropy's name for a unit, which is `PIXELS` or a key of `ARCSEC_IN`. Any other text comes back in lower case."""
    text = text.lower()
    return _SPELLINGS[text].name if text in _SPELLINGS else text


def degrees_in(unit: str) -> float:
    """The degrees in one `unit`, which is a key of `ARCSEC_IN`."""
    return ARCSEC_IN[unit] / ARCSEC_IN["deg"]


def pixels_in(unit: str, pixel_scale_arcsec: float | None) -> float:
    """The pixels in one `unit` of radius. An image with no pixel scale is taken to have pixels of one arcsecond."""
    if unit not in ARCSEC_IN:
        return 1.0
    return ARCSEC_IN[unit] / (pixel_scale_arcsec or 1)
