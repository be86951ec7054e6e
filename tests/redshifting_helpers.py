"""The bright, well-resolved galaxies that the tests of redshifting start from."""

import numpy as np
from helpers import sersic, tan, write

from faintmorph.redshifting import Camera, Moffat

DES = Camera(Moffat(0.96, 2), 0.263)


def galaxy(n=1.0, **options):
    return sersic(n, **{"radius": 14, "side": 201, "fwhm": 0.96 / 0.263, "beta": 2, "noise": 0, "flux": 4e5, **options})


def write_gri_stamp(path):
    """A calibrated cube in DES's seeing, with a rotated and mirrored WCS."""
    cube = np.stack([galaxy(fwhm=fwhm / 0.263, noise=3, seed=seed) for seed, fwhm in enumerate((1.12, 0.96, 0.88))])
    return write(path, cube, BANDS="gri", MAGZERO=30.0, **tan((201, 201), angle=25, mirror=True))
