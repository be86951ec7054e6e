"""Other galaxies around a faint copy. Real faint galaxies have bright neighbours, which redshifting would dim."""

import math
from typing import NamedTuple

import numpy as np

from faintmorph.images.resampling import warp
from faintmorph.redshifting.des_galaxies import counts, draw_magnitudes

# Unrelated galaxies in the field.
_BRIGHTEST, _FAINTEST, _COUNTS_SLOPE = 17, 24.3, 0.3
_SIDE_PER_GALAXY = 64  # a square of this many pixels a side holds one, on average
_CROWDED_FRACTION, _CROWDING = 0.25, 3.0  # this fraction of the fields is this many times as dense
_MAX_OFFSET = 0.55  # of the image's side, so that some lie just off its edge
# A catalogue takes two galaxies for one within this many of the central one's radii, and farther out for each
# magnitude by which the neighbour is brighter than a faint one.
_BLEND_RADII, _BLEND_RADII_PER_MAGNITUDE, _FAINT_NEIGHBOUR = 1.3, 0.35, 22.5

# Fainter companions, close to the central galaxy.
_FRACTION_WITH_COMPANIONS, _MAX_COMPANIONS = 0.12, 3
_COMPANION_RADII = (1, 3)  # the range of their distances
_COMPANION_FAINTER_BY = (1.5, 4)  # magnitudes


class _Neighbour(NamedTuple):
    magnitude: float
    offset: np.ndarray  #: pixels from the centre


def _field_galaxies(side: int, radius: float, rng: np.random.Generator) -> list[_Neighbour]:
    crowding = _CROWDING if rng.random() < _CROWDED_FRACTION else 1.0
    count = rng.poisson(crowding * (side / _SIDE_PER_GALAXY) ** 2)
    galaxies = []
    for magnitude in draw_magnitudes(count, _BRIGHTEST, _FAINTEST, rng, slope=_COUNTS_SLOPE):
        offset = rng.uniform(-_MAX_OFFSET, _MAX_OFFSET, 2) * side
        blended_within = radius * (_BLEND_RADII + _BLEND_RADII_PER_MAGNITUDE * max(_FAINT_NEIGHBOUR - magnitude, 0))
        if math.hypot(*offset) > blended_within:
            galaxies.append(_Neighbour(magnitude, offset))
    return galaxies


def _companions(radius: float, magnitude: float, rng: np.random.Generator) -> list[_Neighbour]:
    if rng.random() >= _FRACTION_WITH_COMPANIONS:
        return []
    companions = []
    for _ in range(rng.integers(1, _MAX_COMPANIONS + 1)):
        angle, distance = rng.uniform(0, 2 * math.pi), radius * rng.uniform(*_COMPANION_RADII)
        offset = distance * np.array([math.cos(angle), math.sin(angle)])
        companions.append(_Neighbour(magnitude + rng.uniform(*_COMPANION_FAINTER_BY), offset))
    return companions


def draw_neighbours(
    side: int, pool: np.ndarray, radius: float, magnitude: float, rng: np.random.Generator
) -> np.ndarray:
    """An image (side, side), in DES's r counts, of the field galaxies and companions around a central galaxy.

    That galaxy has this half-light `radius` in pixels and this r `magnitude`, and is not drawn. Each neighbour is a
    random stamp from `pool`, whose stamps have unit flux.
    """
    scene = np.zeros((side, side), np.float32)
    for neighbour in _field_galaxies(side, radius, rng) + _companions(radius, magnitude, rng):
        stamp = warp(pool[rng.integers(len(pool))], np.eye(2), side, shift=neighbour.offset, cubic=False)
        scene += np.float32(counts(neighbour.magnitude)) * stamp
    return scene
