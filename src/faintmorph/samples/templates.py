"""Labelled galaxies brought to one size and brightness, from which faint copies are quick to make."""

import math
from pathlib import Path

import numpy as np

from faintmorph.images.multiband import load_file
from faintmorph.inference.preprocessing import merge_bands
from faintmorph.measure.sources import measure_source

SIDE = 112
RADIUS = 7.5  #: the half-light radius of every source, in its own pixels
FLUX = 2 * math.pi * RADIUS**2  #: the mean within that radius is 1


def load_template(file: str, stretch: str) -> np.ndarray:
    """One labelled galaxy, centred, merged and without sky, shaped (SIDE, SIDE).

    It is NaN off its image, and all NaN if the file shows no galaxy.
    """
    galaxy = load_file(Path(file), stretch=stretch)
    found = measure_source(galaxy)
    if found.radius > 0:
        stamps = np.stack([cut.pixels for cut in galaxy.cut(found.x, found.y, SIDE * found.radius / RADIUS, SIDE)])
        merged = merge_bands(stamps[None], SIDE / RADIUS)
        if merged.snr[0] > 5:
            return np.where(np.isnan(stamps).all(axis=0), np.float32("nan"), merged.image[0].clip(-1e4, 1e4))
    return np.full((SIDE, SIDE), np.nan, np.float32)
