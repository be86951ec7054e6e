"""Labelled galaxies brought to one size and brightness, from which faint copies are quick to make."""

import math

import numpy as np

from faintmorph.inference.preprocessing import merge_bands
from faintmorph.measure.sources import measure_source
from faintmorph.samples.labelled_images import load_labelled_image
from faintmorph.samples.labels import Labels

SIDE = 112  #: pixels
RADIUS = 7.5  #: the half-light radius of every template, in its own pixels
FLUX = 2 * math.pi * RADIUS**2  #: the mean within that radius is 1

_MIN_SNR = 5  # below this a file is taken to show no galaxy
_MAX_PIXEL = 1e4  # a bright neighbour is clipped here, well within the range of float16


def load_template(labels: Labels, row: int) -> np.ndarray:
    """One labelled galaxy, centred, merged and without sky, shaped (SIDE, SIDE).

    It is NaN off its image, and all NaN if the file shows no galaxy.
    """
    image, position = load_labelled_image(labels, row)
    template = np.full((SIDE, SIDE), np.nan, np.float32)
    galaxy = measure_source(image, position)
    if not galaxy.found:
        return template
    bands = np.stack([stamp.pixels for stamp in image.cut(galaxy.x, galaxy.y, SIDE * galaxy.radius / RADIUS, SIDE)])
    merged = merge_bands(bands[None], SIDE / RADIUS)
    if merged.snr[0] > _MIN_SNR:
        covered = ~np.isnan(bands).all(axis=0)
        template[covered] = merged.image[0][covered].clip(-_MAX_PIXEL, _MAX_PIXEL)
    return template
