"""Petrosian (1976) photometry in circles, as SDSS defines it (Blanton et al. 2001)."""

import math

import numpy as np

from faintmorph.runtime.compiled import kernel, zeros

#: The Petrosian radius is where the brightness in an annulus falls to this fraction of the mean within it.
_RATIO = 0.2
_ANNULUS = (0.8, 1.25)  # in units of that radius
_ANNULUS_AREA = _ANNULUS[1] ** 2 - _ANNULUS[0] ** 2
_APERTURE = 2.0  # Petrosian radii: it holds 99% of an exponential disc's light, and 82% of a de Vaucouleurs profile's
_PEDESTAL_DIP, _PEDESTAL_RISE = 0.45, 0.1  # a ratio that falls below the first, and then rises by the second
_SMALLEST = 1.5  # pixels
_STEP = 1.04  # between the radii that are tried


@kernel
def curve_of_growth(image: np.ndarray, x: float, y: float, reach: float) -> np.ndarray:
    """The flux within circles about (x, y): element n is for a radius of n - 0.5 pixels, and the first is 0.

    Each pixel is shared between the two rings nearest to it, which keeps the curve smooth. A ring's unknown pixels
    count as its mean, up to as many again as are known. Beyond a radius of about `reach` the curve is NaN.
    """
    height, width = image.shape
    rings = int(math.hypot(max(x, width - 1 - x), max(y, height - 1 - y))) + 2
    summed = int(min(reach + 2, rings))
    # Four numbers for the pixels between each radius and the next: their light, the part of it that goes to the outer
    # ring, their number, and that part of it.
    sums, distances = zeros(4 * (rings + 1)), np.empty(width, np.float32)
    for row in range(max(math.ceil(y - summed), 0), min(math.floor(y + summed) + 1, height)):
        squared = (row - y) * (row - y)
        half = math.sqrt(max(summed * summed - squared, 0.0))
        first = max(math.ceil(x - half), 0)
        count = min(math.floor(x + half) + 1, width) - first
        for index in range(count):
            dx = np.float32(first - x) + np.float32(index)
            distances[index] = math.sqrt(dx * dx + np.float32(squared))
        for index in range(count):
            value = np.float64(image[row, np.uint64(first + index)])
            if math.isfinite(value):
                inner = np.int32(distances[index])
                at, outer = 4 * np.int64(np.uint32(inner)), np.float64(distances[index]) - inner
                sums[at] += value
                sums[at + 1] += value * outer
                sums[at + 2] += 1
                sums[at + 3] += outer
    growth, inner_light, inner_count = zeros(rings + 1), 0.0, 0.0
    for ring in range(rings):
        light = inner_light + sums[4 * ring] - sums[4 * ring + 1]
        known = inner_count + sums[4 * ring + 2] - sums[4 * ring + 3]
        area = 2 * math.pi * ring if ring else math.pi / 4
        growth[ring + 1] = growth[ring] + light * min(area / max(known, 1e-6), 2.0) if ring < summed else math.nan
        inner_light, inner_count = sums[4 * ring + 1], sums[4 * ring + 3]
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
        area = math.pi * radius * radius
        annulus = flux_within(growth, _ANNULUS[1] * radius) - flux_within(growth, _ANNULUS[0] * radius)
        if math.isnan(annulus):
            return math.nan, 0.0
        level = annulus / (area * _ANNULUS_AREA)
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


@kernel
def half_light(growth: np.ndarray, noise: float, largest: float) -> tuple[float, float]:
    """The flux within two Petrosian radii, which are at most `largest` each, and the radius that holds half of it.

    A bright nucleus makes the ratio dip early, so its last crossing is taken, for as long as the annulus stays brighter
    than `noise`. Fainter light that makes the ratio rise again is a local sky, and is subtracted. Both are NaN if
    the curve does not reach far enough.
    """
    radius, pedestal = _petrosian_radius(growth, noise, largest)
    if pedestal:
        measured, growth = growth, zeros(len(growth))
        for index in range(1, len(growth)):
            growth[index] = measured[index] - pedestal * math.pi * (index - 0.5) * (index - 0.5)
        radius, _ = _petrosian_radius(growth, math.inf, radius)
    flux = flux_within(growth, _APERTURE * radius) if radius > 0 else math.nan
    return flux, radius_holding(growth, flux / 2)
