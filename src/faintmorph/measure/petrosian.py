"""Petrosian (1976) photometry in circles, as SDSS defines it (Blanton et al. 2001)."""

import math

import numpy as np

from faintmorph.runtime.compiled import kernel

#: The Petrosian radius is where the brightness in an annulus falls to this fraction of the mean within it.
_RATIO = 0.2
_ANNULUS = (0.8, 1.25)  # in units of that radius
_APERTURE = 2.0  # Petrosian radii: it holds 99% of an exponential disc's light, and 82% of a de Vaucouleurs profile's
_PEDESTAL_DIP, _PEDESTAL_RISE = 0.45, 0.1  # a ratio that falls below the first, and then rises by the second
_SMALLEST = 1.5  # pixels
_STEP = 1.04  # between the radii that are tried


@kernel
def curve_of_growth(image: np.ndarray, x: float, y: float) -> np.ndarray:
    """The flux within circles about (x, y): element n is for a radius of n - 0.5 pixels, and the first is 0.

    Each pixel is shared between the two rings nearest to it, which keeps the curve smooth. A ring's unknown pixels
    count as its mean, up to as many again as are known.
    """
    height, width = image.shape
    rings = int(math.hypot(max(x, width - 1 - x), max(y, height - 1 - y))) + 2
    light, count = np.zeros(rings), np.zeros(rings)
    for row in range(height):
        for column in range(width):
            value = image[row, column]
            if math.isfinite(value):
                distance = math.sqrt((column - x) ** 2 + (row - y) ** 2)
                ring = int(distance)
                outer = distance - ring
                light[ring] += value * (1 - outer)
                light[ring + 1] += value * outer
                count[ring] += 1 - outer
                count[ring + 1] += outer
    growth = np.zeros(rings + 1)
    for ring in range(rings):
        area = 2 * math.pi * ring if ring else math.pi / 4
        growth[ring + 1] = growth[ring] + light[ring] * min(area / max(count[ring], 1e-6), 2.0)
    return growth


@kernel
def flux_within(growth: np.ndarray, radius: float) -> float:
    """The flux within a radius of 0.5 pixels or more."""
    index = min(radius + 0.5, len(growth) - 1.001)
    return growth[int(index)] + (index - int(index)) * (growth[int(index) + 1] - growth[int(index)])


@kernel
def radius_holding(growth: np.ndarray, flux: float) -> float:
    """The smallest radius that holds this flux; NaN if none does."""
    for index in range(1, len(growth)):
        if growth[index] >= flux > 0:
            inner = max(index - 1.5, 0.0)
            return inner + (index - 0.5 - inner) * (flux - growth[index - 1]) / (growth[index] - growth[index - 1])
    return math.nan


@kernel
def _petrosian_radius(growth: np.ndarray, noise: float, largest: float) -> tuple[float, float]:
    """The radius, and the level of a pedestal if the profile levels off on one before it gets there, or else 0."""
    radius, petrosian, previous, bright = _SMALLEST, math.nan, math.nan, True
    lowest, lowest_at = math.inf, math.nan
    while radius < min(largest, len(growth) - 2) and (bright or math.isnan(petrosian)):
        area = math.pi * radius**2
        annulus = flux_within(growth, _ANNULUS[1] * radius) - flux_within(growth, _ANNULUS[0] * radius)
        level = annulus / (area * (_ANNULUS[1] ** 2 - _ANNULUS[0] ** 2))
        ratio = level * area / flux_within(growth, radius) if flux_within(growth, radius) > 0 else 1.0
        bright = bright and level > noise
        if ratio > _RATIO:
            petrosian = math.nan if bright else petrosian
        elif math.isnan(petrosian):
            petrosian = radius if math.isnan(previous) else radius / _STEP ** ((_RATIO - ratio) / (previous - ratio))
        if bright or ratio < lowest:
            lowest, lowest_at = ratio, radius
        elif math.isnan(petrosian) and lowest < _PEDESTAL_DIP and ratio > lowest + _PEDESTAL_RISE:
            return lowest_at, level
        radius, previous = radius * _STEP, ratio
    return radius if math.isnan(petrosian) else petrosian, 0.0


def half_light(growth: np.ndarray, noise: float, largest: float) -> tuple[float, float]:
    """The flux within two Petrosian radii, which are at most `largest` each, and the radius that holds half of it.

    A bright nucleus makes the ratio dip early, so its last crossing is taken, for as long as the annulus stays brighter
    than `noise`. Fainter light that makes the ratio rise again is a local sky, and is subtracted.
    """
    radius, pedestal = _petrosian_radius(growth, noise, largest)
    if pedestal:
        growth = growth - pedestal * np.pi * np.maximum(np.arange(len(growth)) - 0.5, 0) ** 2
        radius, _ = _petrosian_radius(growth, math.inf, radius)
    flux = flux_within(growth, _APERTURE * radius)
    return flux, radius_holding(growth, flux / 2)
