"""Concentration and ellipticity, as seen: neither is corrected for seeing."""

import math

import numpy as np

from faintmorph.images.resampling import cut_stamp
from faintmorph.measure.background import border_sky
from faintmorph.measure.petrosian import Measurement, light_radii, without_neighbours

_SIDE, _FIELD = 96, 16.0  # pixels, and half-light radii


def _ellipticity(image: np.ndarray, sigma: float) -> float:
    """1 - b/a from second moments under a Gaussian weight that adapts to the galaxy's own shape."""
    axis = np.arange(len(image)) - (len(image) - 1) / 2
    points = np.stack(np.meshgrid(axis, axis)).reshape(2, -1)
    shape, light = np.eye(2) * sigma**2, image.ravel()
    for _ in range(25):
        weighted = light * np.exp(-0.5 * np.sum(points * (np.linalg.inv(shape) @ points), axis=0))
        shape = (points * weighted) @ points.T
        if weighted.sum() <= 0 or np.linalg.det(shape) <= 0 or shape[0, 0] <= 0:
            return math.nan
        shape *= sigma**2 / math.sqrt(np.linalg.det(shape))  # a fixed area keeps the weight off the nucleus
    minor, major = np.linalg.eigvalsh(shape)
    return 1 - math.sqrt(minor / major)


def measure_structure(image: np.ndarray, found: Measurement) -> tuple[float, float]:
    """The concentration 5 log10(r80 / r20) and the ellipticity of a measured galaxy; NaN where they cannot be had."""
    if not found.radius > 0:
        return math.nan, math.nan
    view = cut_stamp(image, found.x, found.y, _FIELD * found.radius, _SIDE).pixels - np.float32(found.sky)
    centre, noise = (_SIDE - 1) / 2, border_sky(view)[1]
    (inner, outer), _ = light_radii(view, centre, centre, noise, [0.2, 0.8])
    clean = np.nan_to_num(without_neighbours(view, centre, centre, noise))
    return 5 * math.log10(outer / inner) if inner > 0 else math.nan, _ellipticity(clean[16:-16, 16:-16], _SIDE / _FIELD)
