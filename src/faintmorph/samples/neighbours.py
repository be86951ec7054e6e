"""Other galaxies around a faint copy. Real faint galaxies have bright neighbours, which redshifting would dim."""

import math

import numpy as np

from faintmorph.images.resampling import warp
from faintmorph.redshifting.des_galaxies import counts, draw_magnitudes

_FAINTEST = 24.3
_WITH_COMPANIONS = 0.12


def draw_neighbours(
    side: int, pool: np.ndarray, radius: float, magnitude: float, rng: np.random.Generator
) -> np.ndarray:
    """An image, in DES's r counts, of the neighbours of a central galaxy. `pool` holds stamps of unit flux.

    The field has a galaxy from r = 17 to 24.3 in each 64 x 64 pixels, or in a quarter of the images three; none is so
    near that a catalogue would have taken the two for one. One galaxy in eight also has up to three companions,
    1.5 to 4 magnitudes fainter, from 1 to 3 radii away.
    """
    crowding = 3.0 if rng.random() < 0.25 else 1.0
    others = []
    for other in draw_magnitudes(rng.poisson(crowding * (side / 64) ** 2), 17, _FAINTEST, rng, slope=0.3):
        shift = rng.uniform(-0.55, 0.55, 2) * side
        if math.hypot(*shift) > radius * (1.3 + 0.35 * max(22.5 - other, 0)):
            others.append((other, shift))
    for _ in range(rng.integers(1, 4) if rng.random() < _WITH_COMPANIONS else 0):
        angle, distance = rng.uniform(0, 2 * math.pi), radius * rng.uniform(1, 3)
        others.append((magnitude + rng.uniform(1.5, 4), distance * np.array([math.cos(angle), math.sin(angle)])))
    scene = np.zeros((side, side), np.float32)
    for other, shift in others:
        stamp = warp(pool[rng.integers(len(pool))], np.eye(2), side, shift=shift, cubic=False)
        scene += np.float32(counts(other)) * stamp
    return scene
