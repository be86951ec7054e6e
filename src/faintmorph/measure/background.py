"""The sky level and the noise of an image, from means of blocks of pixels.

The noise of coadded images is correlated between neighbouring pixels, but blocks are nearly independent. Their means
are also unbiased where the noise is skewed, as it is in a JPEG image once its stretch is undone.
"""

import math
from typing import NamedTuple

import numpy as np

from faintmorph.images.resampling import middle_of
from faintmorph.measure.ranks import count_known, median, ranked
from faintmorph.runtime.compiled import INFINITY, NAN, kernel

BLOCK = 4  #: pixels along a block's side
NOISE_FLOOR = 1e-4  #: of the brightest pixel, for images that have no noise

_MAD_TO_SIGMA = 1.4826
_SKYLESS = 0.25  # with less than this fraction of the outskirts known, the noise is taken from single pixels
OUTER_QUARTER = 0.25
_NOISE_STRIDE = 4  # a sample of the pixels is enough for their scatter


class Background(NamedTuple):
    """In the image's own units. All are 0 where too few pixels are known."""

    sky: float
    noise: float  #: the scatter of a pixel in white noise whose blocks would scatter as much as these do
    unevenness: float  #: the scatter of the blocks that gave the sky: noise, gradients and other sources' haloes


@kernel
def _block_means(image: np.ndarray) -> np.ndarray:
    blocks = np.empty((image.shape[0] // BLOCK, image.shape[1] // BLOCK), np.float32)
    sums = np.empty(BLOCK * blocks.shape[1], np.float32)
    for row in range(blocks.shape[0]):
        for column in range(len(sums)):
            total = np.float32(0)
            for down in range(BLOCK):
                total += image[BLOCK * row + down, column]
            sums[column] = total
        for column in range(blocks.shape[1]):
            total = np.float32(0)
            for across in range(BLOCK):
                total += sums[BLOCK * column + across]
            blocks[row, column] = total / np.float32(BLOCK**2) if abs(total) < INFINITY else NAN
    return blocks


@kernel
def _roughness(image: np.ndarray, x: float, y: float, inner: float, stride: int) -> tuple[float, float]:
    """The scatter beyond `inner` of (x, y), and the fraction of that region that is known.

    It comes from double differences of pixels two apart, which cancel smooth light.
    """
    rows, columns = (image.shape[0] + stride - 3) // stride, (image.shape[1] + stride - 3) // stride
    differences, count, nearest = np.empty(max(rows, 0) * max(columns, 0), np.float32), 0, inner * abs(inner)
    for row in range(rows):
        lower, upper, dy = np.uint64(row * stride), np.uint64(row * stride + 2), row * stride + 1 - y
        for column in range(columns):
            left, right, dx = np.uint64(column * stride), np.uint64(column * stride + 2), column * stride + 1 - x
            twist = abs((image[upper, right] - image[upper, left]) - (image[lower, right] - image[lower, left]))
            differences[np.uint64(count)] = twist if twist < INFINITY else NAN
            count += dx * dx + dy * dy > nearest
    return _MAD_TO_SIGMA * median(differences[:count]) / 2, count_known(differences[:count]) / max(count, 1)


@kernel
def background_of(image: np.ndarray, x: float, y: float, fraction: float, inner: float) -> tuple[float, float, float]:
    """`measure_background`, for kernels."""
    blocks = _block_means(image)
    x, y = (x + 0.5) / BLOCK - 0.5, (y + 0.5) / BLOCK - 0.5
    distances, means = np.empty(blocks.size, np.float32), blocks.reshape(blocks.size)
    for row in range(blocks.shape[0]):
        for column in range(blocks.shape[1]):
            squared = np.float32((column - x) * (column - x) + (row - y) * (row - y))
            distances[np.uint64(row * blocks.shape[1] + column)] = squared + np.float32(0) * blocks[row, column]
    known = count_known(distances)  # an unknown block has made its distance NaN
    nearest = ranked(distances, known - math.ceil(fraction * known))[0] if known else 0.0
    outskirts, count = np.empty(blocks.size, np.float32), 0
    for index in range(len(means)):
        outskirts[np.uint64(count)] = means[index]
        count += distances[index] >= nearest
    sky = median(outskirts[:count])
    for index in range(count):
        outskirts[index] = abs(outskirts[index] - sky)

    noise, covered = _roughness(blocks, x, y, inner / BLOCK, 1)
    if (
        covered < _SKYLESS
    ):  # the galaxy fills what is known, so only the finest scales are left for the noise to show in
        noise = _roughness(image, x, y, -1.0, 1)[0] / 2
    return sky, BLOCK * noise, _MAD_TO_SIGMA * median(outskirts[:count])


def measure_background(
    image: np.ndarray,
    centre: tuple[float, float] | None = None,
    *,
    sky_fraction: float = OUTER_QUARTER,
    source_radius: float = 0.0,
) -> Background:
    """The background of an image (y, x) in which NaN is unknown, around a source at `centre`, by default the middle.

    The sky is the median of the `sky_fraction` of the known blocks that lie farthest from the source. The noise comes
    from the blocks beyond `source_radius` pixels.
    """
    x, y = centre or middle_of(image.shape)
    pixels = np.require(image, np.float32, ["C", "W"])
    return Background(*background_of(pixels, float(x), float(y), float(sky_fraction), float(source_radius)))


@kernel
def pixel_noise(image: np.ndarray) -> float:
    """The scatter of single pixels. Crowding, which swells the scatter of blocks, hardly changes it."""
    return _roughness(image, 0.0, 0.0, -1.0, _NOISE_STRIDE)[0]
