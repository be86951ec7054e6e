"""The sky level and the noise of an image, from means of blocks of pixels.

The noise of coadded images is correlated between neighbouring pixels, but blocks are nearly independent. Their means
are also unbiased where the noise is skewed, as it is in a JPEG image once its stretch is undone.
"""

import math
from typing import NamedTuple

import numpy as np

from faintmorph.images.resampling import middle_of
from faintmorph.runtime.compiled import kernel

BLOCK = 4  #: pixels along a block's side
NOISE_FLOOR = 1e-4  #: of the brightest pixel, for images that have no noise

_MAD_TO_SIGMA = 1.4826
_SKYLESS = 0.25  # with less than this fraction of the outskirts known, the noise is taken from single pixels
_OUTER_QUARTER = 0.25
_NOISE_STRIDE = 4  # a sample of the pixels is enough for their scatter


class Background(NamedTuple):
    """In the image's own units. All are 0 where too few pixels are known."""

    sky: float
    noise: float  #: the scatter of a pixel in white noise whose blocks would scatter as much as these do
    unevenness: float  #: the scatter of the blocks that gave the sky: noise, gradients and other sources' haloes


@kernel
def _median(values: np.ndarray, count: int) -> float:
    """The median of the first `count` values, which are reordered; 0 if there are none."""
    if count == 0:
        return 0.0
    return (_select(values, count, (count - 1) // 2) + _select(values, count, count // 2)) / 2


@kernel
def _select(values: np.ndarray, count: int, rank: int) -> float:
    """The value of this rank, by Hoare's selection. numba's own `np.partition` takes seconds to compile."""
    low, high = 0, count - 1
    while low < high:
        pivot, left, right = values[rank], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        if right < rank:
            low = left
        if rank < left:
            high = right
    return values[rank]


@kernel
def _block_means(image: np.ndarray) -> np.ndarray:
    blocks = np.empty((image.shape[0] // BLOCK, image.shape[1] // BLOCK), np.float32)
    for row in range(blocks.shape[0]):
        for column in range(blocks.shape[1]):
            total = 0.0
            for down in range(BLOCK):
                for across in range(BLOCK):
                    total += image[BLOCK * row + down, BLOCK * column + across]
            blocks[row, column] = total / BLOCK**2
    return blocks


@kernel
def _roughness(image: np.ndarray, x: float, y: float, inner: float, stride: int) -> tuple[float, float]:
    """The scatter beyond `inner` of (x, y), and the fraction of that region that is known.

    It comes from double differences of pixels two apart, which cancel smooth light.
    """
    differences, count, possible = np.empty(image.size), 0, 0
    for row in range(1, image.shape[0] - 1, stride):
        for column in range(1, image.shape[1] - 1, stride):
            if math.sqrt((column - x) ** 2 + (row - y) ** 2) > inner:
                possible += 1
                upper = image[row + 1, column + 1] - image[row + 1, column - 1]
                lower = image[row - 1, column + 1] - image[row - 1, column - 1]
                if math.isfinite(upper - lower):
                    differences[count] = abs(upper - lower) / 2
                    count += 1
    return _MAD_TO_SIGMA * _median(differences, count), count / max(possible, 1)


@kernel
def _background(image: np.ndarray, x: float, y: float, fraction: float, inner: float) -> tuple[float, float, float]:
    blocks = _block_means(image)
    x, y = (x + 0.5) / BLOCK - 0.5, (y + 0.5) / BLOCK - 0.5
    values, count = np.empty(blocks.size), 0
    for row in range(blocks.shape[0]):
        for column in range(blocks.shape[1]):
            if math.isfinite(blocks[row, column]):
                values[count] = (column - x) ** 2 + (row - y) ** 2
                count += 1
    nearest = _select(values, count, count - math.ceil(fraction * count)) if count else 0.0
    count = 0
    for row in range(blocks.shape[0]):
        for column in range(blocks.shape[1]):
            if math.isfinite(blocks[row, column]) and (column - x) ** 2 + (row - y) ** 2 >= nearest:
                values[count] = blocks[row, column]
                count += 1
    sky = _median(values, count)
    for index in range(count):
        values[index] = abs(values[index] - sky)

    noise, known = _roughness(blocks, x, y, inner / BLOCK, 1)
    if known < _SKYLESS:  # the galaxy fills what is known, so only the finest scales are left for the noise to show in
        noise = _roughness(image, x, y, -1.0, 1)[0] / 2
    return sky, BLOCK * noise, _MAD_TO_SIGMA * _median(values, count)


def measure_background(
    image: np.ndarray,
    centre: tuple[float, float] | None = None,
    *,
    sky_fraction: float = _OUTER_QUARTER,
    source_radius: float = 0.0,
) -> Background:
    """The background of an image (y, x) in which NaN is unknown, around a source at `centre`, by default the middle.

    The sky is the median of the `sky_fraction` of the known blocks that lie farthest from the source. The noise comes
    from the blocks beyond `source_radius` pixels.
    """
    x, y = centre or middle_of(image.shape)
    pixels = np.require(image, np.float32, ["C", "W"])
    return Background(*_background(pixels, float(x), float(y), float(sky_fraction), float(source_radius)))


def pixel_noise(image: np.ndarray) -> float:
    """The scatter of single pixels. Crowding, which swells the scatter of blocks, hardly changes it."""
    return _roughness(np.require(image, np.float32, ["C", "W"]), 0.0, 0.0, -1.0, _NOISE_STRIDE)[0]
