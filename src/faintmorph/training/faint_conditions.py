"""The sizes, seeing, S/N and noise that the default recipe draws for its mocks and its faint copies.

No draw depends on a galaxy's class. Lengths are in pixels. A pair named _RANGE holds the limits of a uniform draw, and
one named _LIMITS those that a draw is clipped to.
"""

import math
from typing import NamedTuple

import numpy as np

# The S/N within the half-light radius. It is about 50 at r = 21.5 in DES, and 300 in HSC's deep fields.
_FAINT_FRACTION = 0.72
_FAINT_LOG_SNR_RANGE, _BRIGHT_LOG_SNR_RANGE = np.log([14, 260]), np.log([200, 2500])
_SNR_AT_21_5 = 50.0
#: A galaxy's magnitude sets only how bright its neighbours are. Most surveys are as deep as DES, or deeper.
_DEPTH_MEAN, _DEPTH_SCATTER = 0.7, 0.9

# The radius before seeing, over the FWHM. Brighter galaxies are larger.
_SIZE_AT_21_5, _SIZE_PER_LOG_SNR, _LOG_SIZE_SCATTER = 0.68, 0.13, 0.62
_RESOLVED_FRACTION, _RESOLVED_LOG_SIZE_RANGE = 0.12, np.log([2, 9])  # bright galaxies, and space telescopes
_SMALLEST_SIZE = 0.13  # anything smaller cannot be told from a star

# Most surveys sample their seeing with 3 or 4 pixels. Euclid and Hubble have under 2, and drizzled images many.
_FWHM_RANGES = ((2.8, 4.2), (2.2, 5.5), (1.5, 2.3), (5.5, 9.0))
_FWHM_FRACTIONS = (0.5, 0.36, 0.09, 0.05)
_SHARPEST_FWHM = 1.5

_WHITE_NOISE_FRACTION = 0.3
_USUAL_CORRELATION, _LARGEST_CORRELATION, _DRIZZLED_FRACTION = 0.45, 0.7, 0.1  # between adjacent pixels


class FaintConditions(NamedTuple):
    """How one galaxy is to be seen."""

    snr: float
    magnitude: float
    radius: float  #: the half-light radius before seeing
    fwhm: float
    correlation: float  #: of the noise in adjacent pixels


def draw_conditions(largest_radius: float, rng: np.random.Generator) -> FaintConditions:
    """Conditions for one galaxy. One that would be over `largest_radius` gets larger pixels, as if it were binned."""
    log_snr = rng.uniform(*(_FAINT_LOG_SNR_RANGE if rng.random() < _FAINT_FRACTION else _BRIGHT_LOG_SNR_RANGE))
    brightness = log_snr - math.log(_SNR_AT_21_5)
    magnitude = 21.5 - 2.5 * brightness / math.log(10) + rng.normal(_DEPTH_MEAN, _DEPTH_SCATTER)

    if rng.random() < _RESOLVED_FRACTION:
        size = math.exp(rng.uniform(*_RESOLVED_LOG_SIZE_RANGE))
    else:
        size = _SIZE_AT_21_5 * math.exp(rng.normal(_SIZE_PER_LOG_SNR * brightness, _LOG_SIZE_SCATTER))
    size = min(max(size, _SMALLEST_SIZE), largest_radius / _SHARPEST_FWHM)
    fwhm = rng.uniform(*_FWHM_RANGES[np.searchsorted(np.cumsum(_FWHM_FRACTIONS), rng.random())])
    if size * fwhm > largest_radius:
        fwhm = rng.uniform(max(_SHARPEST_FWHM, 0.6 * largest_radius / size), largest_radius / size)

    correlation = 0.0
    if rng.random() > _WHITE_NOISE_FRACTION:
        correlation = (_LARGEST_CORRELATION if rng.random() < _DRIZZLED_FRACTION else _USUAL_CORRELATION) * rng.random()
    return FaintConditions(math.exp(log_snr), magnitude, size * fwhm, fwhm, correlation)
