"""Late types with several peaks, which a deblender is apt to split. They are on tiles only, never in labelled stamps.

Lengths are in half-light radii along the major axis, and each pair of constants is the range of a uniform draw.
"""

import math

import galsim
import numpy as np

from faintmorph.mocksky.galaxies import (
    DISC_TRUNCATION,
    EXPONENTIAL_B,
    Galaxy,
    disc_axis_ratio,
    draw_galaxy,
    gaussian,
    interpolated,
    orient,
    sersic,
    spiral_disc,
)
from faintmorph.mocksky.rendering import GSPARAMS

_CLUMPY_FRACTION, _DUSTY_FRACTION = 0.15, 0.06  # of late types

_KNOT_COUNTS = 2, 3, 4, 5
_KNOT_FLUX, _KNOT_DISTANCE, _KNOT_SIGMA = (0.05, 0.2), (0.5, 1.6), (0.04, 0.12)
_MOST_FLUX_IN_KNOTS = 0.65  # so that a body remains to join them
_IRREGULAR_FRACTION, _IRREGULAR_SERSIC_INDEX = 0.5, 0.6  # an irregular's body is flat-topped
_NUCLEATED_FRACTION, _NUCLEUS_FLUX, _NUCLEUS_RADIUS = 0.4, (0.03, 0.12), 0.12

_GRID_PIXELS = 160  # enough to resolve the lane
_DUSTY_AXIS_RATIO = 0.12, 0.24
_BULGE_FLUX, _BULGE_RADIUS, _BULGE_AXIS_RATIO = (0.45, 0.6), (0.3, 0.45), 0.8  # before absorption
_LANE_OPTICAL_DEPTH, _LANE_SIGMA, _LANE_OFFSET = (3.0, 6.0), (0.1, 0.16), (-0.03, 0.03)
_LANE_HALF_LENGTH = 0.55  # a Gaussian sigma: the outer disc is clear of dust


def _knot_fluxes(rng: np.random.Generator) -> np.ndarray:
    count = rng.choice(_KNOT_COUNTS)
    while True:
        fluxes = rng.uniform(*_KNOT_FLUX, count)
        if fluxes.sum() <= _MOST_FLUX_IN_KNOTS:
            return fluxes


def draw_clumpy_galaxy(rng: np.random.Generator) -> Galaxy:
    """An irregular or a spiral disc with a few bright knots in its plane, and perhaps a nucleus."""
    axis_ratio = disc_axis_ratio(True, rng)
    parts = []
    for flux in _knot_fluxes(rng):
        distance, angle = rng.uniform(*_KNOT_DISTANCE), rng.uniform(0, 2 * math.pi)
        knot = galsim.Gaussian(sigma=rng.uniform(*_KNOT_SIGMA), flux=flux, gsparams=GSPARAMS)
        parts.append(knot.shift(distance * math.cos(angle), distance * math.sin(angle) * axis_ratio))
    if rng.random() < _NUCLEATED_FRACTION:
        parts.append(rng.uniform(*_NUCLEUS_FLUX) * sersic(1.0, _NUCLEUS_RADIUS, 1.0))
    if rng.random() < _IRREGULAR_FRACTION:
        body = sersic(_IRREGULAR_SERSIC_INDEX, 1, axis_ratio)
    else:
        body = spiral_disc(axis_ratio, rng)
    parts.append(body.withFlux(1 - sum(part.flux for part in parts)))
    return Galaxy(orient(galsim.Sum(parts), axis_ratio, rng), "clumpy", 1, math.nan, axis_ratio)


def _exponential(x: np.ndarray, y: np.ndarray, radius: float, axis_ratio: float) -> np.ndarray:
    """An image of an exponential profile of unit flux."""
    distance = np.hypot(x, y / axis_ratio) / radius
    light = np.exp(-EXPONENTIAL_B * distance) * np.clip(DISC_TRUNCATION - distance, 0, 1)
    return light / light.sum()


def draw_dusty_galaxy(rng: np.random.Generator) -> Galaxy:
    """An edge-on disc whose opaque dust lane cuts the bulge in two. Seeing joins the halves of the smallest."""
    axis = np.linspace(-DISC_TRUNCATION, DISC_TRUNCATION, _GRID_PIXELS)
    x, y = np.meshgrid(axis, axis)
    axis_ratio, bulge_flux = rng.uniform(*_DUSTY_AXIS_RATIO), rng.uniform(*_BULGE_FLUX)
    light = bulge_flux * _exponential(x, y, rng.uniform(*_BULGE_RADIUS), _BULGE_AXIS_RATIO)
    light += (1 - bulge_flux) * _exponential(x, y, 1, axis_ratio)
    lane = gaussian(y - rng.uniform(*_LANE_OFFSET), rng.uniform(*_LANE_SIGMA)) * gaussian(x, _LANE_HALF_LENGTH)
    light *= np.exp(-rng.uniform(*_LANE_OPTICAL_DEPTH) * lane)
    return Galaxy(orient(interpolated(light, axis[1] - axis[0]), axis_ratio, rng), "dusty", 1, math.nan, axis_ratio)


def draw_tile_galaxy(ltg: bool, rng: np.random.Generator) -> Galaxy:
    """As `draw_galaxy`, but some late types are clumpy or dusty."""
    chance = rng.random()
    if ltg and chance < _CLUMPY_FRACTION:
        return draw_clumpy_galaxy(rng)
    if ltg and chance < _CLUMPY_FRACTION + _DUSTY_FRACTION:
        return draw_dusty_galaxy(rng)
    return draw_galaxy(ltg, rng)
