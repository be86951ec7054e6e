"""Colour images of postage stamps, for people to look at."""

import numpy as np

from faintmorph.measure.background import measure_background

_WHITE_BALANCE = np.array([1.9, 1.0, 0.72])  # blue, green, red: makes a galaxy of middling g, r, i colours white

# The asinh stretch turns from linear to logarithmic at its softening, which is the larger of these two.
_SOFTENING_SIGMAS = 2.5
_PEAK_OVER_SOFTENING = 60
_FAINTEST_WHITE = 5  # softenings: blank sky is not stretched until its noise is white
_FULL_COLOUR = 3  # softenings: fainter pixels fade to grey, since their colour would only be noise
_SKY_LEVEL = 0.06  # just above black, so that the noise shows
_TINY = 1e-30


def _central_peak(intensity: np.ndarray) -> float:
    """The brightest pixel within the middle quarter of each side."""
    height, width = intensity.shape
    y_margin, x_margin = height * 3 // 8, width * 3 // 8
    return float(intensity[y_margin : height - y_margin, x_margin : width - x_margin].max())


def to_rgb(bands: np.ndarray, *, in_flux: bool = True) -> np.ndarray:
    """Bands (band, y, x), from blue to red and on one zero point, as asinh-stretched uint8 (y, x, 3), top row first.

    The stretch follows the galaxy at the centre, so a bright neighbour burns out rather than darkening it.
    Without `in_flux`, the bands are taken to be balanced for the eye already, as those of a JPEG image are.
    """
    shape = bands.shape[1:]
    usable = np.asarray([band for band in bands if np.isfinite(band).any()], np.float32)
    if not len(usable):
        return np.zeros((*shape, 3), np.uint8)
    blue_green_red = usable[[0, len(usable) // 2, -1]]
    balance = _WHITE_BALANCE if in_flux and len(usable) >= 3 else np.ones(3)
    sky, noise, _ = np.array([measure_background(band) for band in blue_green_red]).T

    balanced = np.ma.masked_invalid((blue_green_red - sky[:, None, None]) * balance[:, None, None])
    intensity = balanced.mean(axis=0).filled(0)
    channels = np.where(np.ma.getmaskarray(balanced), intensity, balanced.data)  # a band's gap takes the others' light

    peak = _central_peak(intensity)
    softening = max(_SOFTENING_SIGMAS * float(np.mean(noise * balance)), peak / _PEAK_OVER_SOFTENING, _TINY)
    grey = np.arcsinh(intensity / softening) / np.arcsinh(max(peak / softening, _FAINTEST_WHITE))
    coloured = channels * np.where(intensity > 0, grey / np.maximum(intensity, _TINY), 0)
    saturation = np.clip(intensity / (_FULL_COLOUR * softening), 0, 1)
    levels = _SKY_LEVEL + (1 - _SKY_LEVEL) * (grey + (coloured - grey) * saturation)
    red_first_top_first = (255 * np.clip(levels, 0, 1)).astype(np.uint8)[::-1, ::-1]
    return red_first_top_first.transpose(1, 2, 0)
