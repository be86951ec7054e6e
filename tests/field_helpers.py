"""Small fields with known sources on them, for the tests of what is measured and what is refused."""

import numpy as np
from helpers import sersic
from scipy.spatial import KDTree

NOISE = 3.0
SCALE = 0.263  #: arcsec a pixel
FWHM = 3.6 * SCALE  #: of `sersic`, in arcsec


def sky(height, width, seed=0):
    return np.random.default_rng(seed).normal(0, NOISE, (height, width)).astype(np.float32)


def paint(image, x, y, n=1.0, radius=6.0, q=0.7, *, side=101, **shape):
    """Add `sersic`'s galaxy or star, without its noise, at a whole pixel. Returns the image."""
    source, half = sersic(n, radius, q, side=side, noise=0, **shape), side // 2
    bottom, left = max(y - half, 0), max(x - half, 0)
    box = image[bottom : y + half + 1, left : x + half + 1]
    box += source[bottom - y + half :, left - x + half :][: box.shape[0], : box.shape[1]]
    return image


def galaxy_field(columns=4, rows=3, seed=0):
    """Bright galaxies of several shapes on a grid 80 pixels apart, and a table of their x and y."""
    image, rng = sky(80 * rows, 80 * columns, seed), np.random.default_rng(seed)
    y, x = 40 + 80 * np.indices((rows, columns)).reshape(2, -1)
    for number, at in enumerate(zip(x, y, strict=True)):
        shape = {"radius": rng.uniform(3, 6), "q": rng.uniform(0.4, 1), "angle": rng.uniform(0, 180)}
        paint(image, *at, (1, 2)[number % 2], flux=10 ** rng.uniform(4, 5), side=79, **shape)
    return image, {"x": x.astype(float), "y": y.astype(float)}


def nearest(result, x, y):
    """The rows of a result that lie nearest to some positions, and how far from them."""
    distance, rows = KDTree(np.column_stack([result["X"], result["Y"]])).query(np.stack([x, y], axis=-1))
    return result[rows], distance


def has_class(result):
    return np.asarray(result["FLAG_LTG"]) >= 0
