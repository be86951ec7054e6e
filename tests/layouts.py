"""Images, maps and checks for the tests of how files are told apart."""

from pathlib import Path

import numpy as np
from astropy.io import fits
from helpers import BANDS, sersic

from faintmorph.images.planes import read_planes
from faintmorph.pipeline.footprints import build_index

SHAPE = (101, 101)
GALAXY = BANDS["r"]
#: Galaxies that differ in size and in direction.
OTHERS = [sersic(1, 3 + at, 0.3, angle=60 * at, seed=at) for at in range(3)]
SIGMA = np.sqrt(np.abs(GALAXY) + 9)
MODEL = sersic(4, 3, 0.9, noise=0)
SEGMENTS = (sersic(noise=0) > 20).astype(np.int32)
SKY = np.fromfunction(lambda y, x: 100 + 0.01 * x + 1e-4 * y**2, SHAPE, dtype=np.float32)


def marked(usual, odd, at, dtype=np.float32):
    """A map that has one value but for one pixel, at (`at`, `at`)."""
    values = np.full(SHAPE, usual, dtype)
    values[at, at] = odd
    return values


def hdu(data, name=None, *, packed=False, **cards):
    header = fits.Header()
    header.update({f"HIERARCH {key}" if len(key) > 8 else key: value for key, value in cards.items()})
    return (fits.CompImageHDU if packed else fits.ImageHDU)(data, header, name)


def write_hdus(path, *hdus, **primary):
    path.parent.mkdir(parents=True, exist_ok=True)
    first = fits.PrimaryHDU()
    first.header.update({f"HIERARCH {key}" if len(key) > 8 else key: value for key, value in primary.items()})
    fits.HDUList([first, *hdus]).writeto(path)
    return path


def tiles_in(*paths, bands=None):
    return build_index(paths, None, bands, 1).tiles


def gaps(tile):
    """For each band, the rows of its unknown pixels."""
    return [np.nonzero(np.isnan(pixels))[0].tolist() for pixels in read_planes(tile.planes)]


def science_files(tile):
    return [Path(plane.science.path).name for plane in tile.planes]
