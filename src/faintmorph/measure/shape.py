"""Concentration and ellipticity, as seen: neither is corrected for seeing."""

import math

import numpy as np

from faintmorph.measure.deblending import pixel_distances
from faintmorph.measure.sources import Source

_ITERATIONS = 25
_WINDOW_RADII = 5.5  # half-light radii; beyond this the weight is nothing, however flat the galaxy


def _ellipticity(image: np.ndarray, x: float, y: float, sigma: float) -> float:
    """1 - b/a from second moments about (x, y), under a Gaussian weight that adapts to the galaxy's own shape."""
    rows, columns = np.nonzero(np.isfinite(image) & (pixel_distances(image.shape, x, y) < _WINDOW_RADII * sigma))
    points = np.stack([columns - x, rows - y])
    shape, light = np.eye(2) * sigma**2, image[rows, columns]
    for _ in range(_ITERATIONS):
        weighted = light * np.exp(-0.5 * np.sum(points * (np.linalg.inv(shape) @ points), axis=0))
        shape = (points * weighted) @ points.T
        if weighted.sum() <= 0 or np.linalg.det(shape) <= 0 or shape[0, 0] <= 0:
            return math.nan
        shape *= sigma**2 / math.sqrt(np.linalg.det(shape))  # a fixed area keeps the weight off the nucleus
    minor, major = np.linalg.eigvalsh(shape)
    return 1 - math.sqrt(minor / major)


def measure_structure(source: Source) -> tuple[float, float]:
    """The concentration 5 log10(r80 / r20) and the ellipticity of a measured galaxy; NaN where they cannot be had."""
    if not source.found:
        return math.nan, math.nan
    concentration = 5 * math.log10(source.radius_holding(0.8) / source.radius_holding(0.2))
    x, y = source.box.from_image(source.x, source.y)
    return concentration, _ellipticity(source.light, x, y, source.radius / source.box.step)
