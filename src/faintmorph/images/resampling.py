"""Cutting a galaxy out of an image, onto a square grid of fixed size.

Positions are 0-based, with (0, 0) the centre of the first pixel. Arrays are indexed (y, x). NaN means unknown.
"""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np

from faintmorph.images.regions import Pixels
from faintmorph.runtime.compiled import kernel

_STRIP_PIXELS = 2**22  # a giant is read in strips, so that memory does not grow with its area


class Stamp(NamedTuple):
    """A stamp, and whether it runs off the image or holds unknown pixels."""

    pixels: np.ndarray
    clipped: bool
    masked: bool


class Box(NamedTuple):
    """Whole pixels of an image, and the position on it of the first of them."""

    pixels: np.ndarray
    left: int
    bottom: int


def middle_of(shape: tuple[int, ...]) -> tuple[float, float]:
    """The (x, y) of the middle of an image (y, x)."""
    return (shape[1] - 1) / 2, (shape[0] - 1) / 2


def read_box(image: Pixels, x: float, y: float, side: int) -> Box:
    """The square of whole pixels about (x, y), as a new array with NaN off the image."""
    left, bottom = math.floor(x - side / 2 + 1), math.floor(y - side / 2 + 1)
    part = image[max(bottom, 0) : max(bottom + side, 0), max(left, 0) : max(left + side, 0)]
    row, column = max(-bottom, 0), max(-left, 0)
    box = np.full((side, side), np.nan, np.float32)
    box[row : row + part.shape[0], column : column + part.shape[1]] = part
    return Box(box, left, bottom)


@kernel
def _bin(pixels: np.ndarray, step: int, out: np.ndarray) -> None:
    """Fill `out` with the means of blocks of `step` pixels a side, or with NaN where under half of a block is known."""
    width = out.shape[1] * step
    total, count = np.empty(width, np.float32), np.empty(width, np.float32)
    for row in range(out.shape[0]):
        for column in range(width):
            total[column] = count[column] = 0
        for down in range(row * step, (row + 1) * step):
            for column in range(width):
                known = abs(pixels[down, column]) < np.float32(math.inf)
                total[column] += pixels[down, column] if known else np.float32(0)
                count[column] += np.float32(known)
        for column in range(out.shape[1]):
            light = area = 0.0
            for across in range(column * step, (column + 1) * step):
                light, area = light + total[across], area + count[across]
            out[row, column] = light / area if 2 * area > step * step else math.nan


def read_binned(image: Pixels, rows: slice, columns: slice, step: int) -> np.ndarray:
    """A part of an image as a new array, binned by `step`. Pixels left over at its far edges are dropped."""
    if step == 1:
        return np.array(image[rows, columns], np.float32, order="C")
    height, width = (max(part.stop - part.start, 0) // step for part in (rows, columns))
    binned = np.empty((height, width), np.float32)
    strip = max(_STRIP_PIXELS // (step * step * max(width, 1)), 1)
    for row in range(0, height, strip):
        pixels = image[rows.start + row * step : rows.start + min(row + strip, height) * step, columns]
        _bin(np.require(pixels, np.float32, ["C", "W"]), step, binned[row : row + strip])
    return binned


def _kernel_table(steps: int) -> np.ndarray:
    """The Catmull-Rom cubic from 0 to 2, where it ends."""
    d = np.arange(2 * steps + 1) / steps
    return np.where(d < 1, (1.5 * d - 2.5) * d * d + 1, ((-0.5 * d + 2.5) * d - 4) * d + 2).astype(np.float32)


_KERNEL_STEPS = 2048
_KERNEL = _kernel_table(_KERNEL_STEPS)


def _axis_weights(centre: float, width: float, size: int, length: int) -> tuple[np.ndarray, int, np.ndarray]:
    """Weights (size, n) for the n pixels of one axis from index `start`, and how much of each is on the image.

    When shrinking, the kernel widens with the step, which is what prevents aliasing.
    """
    step = width / size
    scale = max(step, 1.0)
    reach = (width - step) / 2 + 2 * scale
    first, last = math.ceil(centre - reach), math.floor(centre + reach) + 1
    unit = _KERNEL_STEPS / scale
    targets = ((np.arange(size) - (size - 1) / 2) * (step * unit)).astype(np.float32)
    sources = ((np.arange(first, last) - centre) * unit).astype(np.float32)
    weights = _KERNEL.take((np.abs(targets[:, None] - sources) + 0.5).astype(np.int32), mode="clip")
    weights /= weights.sum(axis=1, keepdims=True)
    start, stop = max(first, 0), max(min(last, length), 0)
    inside = weights[:, start - first : max(stop, start) - first]
    return inside, start, inside.sum(axis=1)


class Resampler:
    """Resamples the square of side `width` pixels about (x, y) to `size` x `size`, keeping surface brightness.

    One resampler serves every band on the same pixel grid. Output pixels that are mostly off the image, or mostly made
    of NaN pixels, are NaN. The result is a new array.
    """

    def __init__(self, shape: tuple[int, ...], x: float, y: float, width: float, size: int) -> None:
        self._rows, self._top, self._row_coverage = _axis_weights(y, width, size, shape[0])
        self._columns, self._left, self._column_coverage = _axis_weights(x, width, size, shape[1])
        self._on_image = min(self._row_coverage.min(), self._column_coverage.min()) > 0.9999
        half = width / 2 - 0.5
        self._clipped = min(x, y, shape[1] - 1 - x, shape[0] - 1 - y) < half - 1e-6

    def __call__(self, image: Pixels) -> Stamp:
        size, height = self._rows.shape
        across = slice(self._left, self._left + self._columns.shape[1])
        total = np.zeros((size, size), np.float32)
        unknown = None
        strip_rows = max(_STRIP_PIXELS // max(self._columns.shape[1], 1), 1)
        for row in range(0, height if self._columns.size else 0, strip_rows):
            weights = self._rows[:, row : row + strip_rows]
            down = slice(self._top + row, self._top + row + weights.shape[1])
            strip = np.asarray(image[down, across], np.float32)
            finite = np.isfinite(strip)
            if not finite.all():
                strip = np.where(finite, strip, np.float32(0))
                lost = weights @ (~finite).astype(np.float32) @ self._columns.T
                unknown = lost if unknown is None else unknown + lost
            total += weights @ strip @ self._columns.T
        if unknown is not None or not self._on_image:
            known = np.outer(self._row_coverage, self._column_coverage) - (0 if unknown is None else unknown)
            total /= np.where(known > 0.5, known, np.float32("nan"))
        return Stamp(total, bool(self._clipped), unknown is not None)


def cut_stamp(image: Pixels, x: float, y: float, width: float, size: int) -> Stamp:
    """Cut one stamp from one image; see `Resampler`."""
    return Resampler(image.shape, x, y, width, size)(image)


def cut_rotated(image: Pixels, x: float, y: float, steps: np.ndarray, width: float, size: int) -> Stamp:
    """Cut a band on another pixel grid. The matrix `steps` takes a step in the reference band to one in this band."""
    scale = math.sqrt(abs(np.linalg.det(steps)))
    if np.allclose(steps / scale, np.eye(2), atol=2e-3):
        return cut_stamp(image, x, y, width * scale, size)
    roomy = size + size // 2
    stamp = cut_stamp(image, x, y, width * scale * roomy / size, roomy)
    pixels = warp(stamp.pixels, steps / scale, size, fill=math.nan)
    gaps = bool(np.isnan(pixels).any())
    return Stamp(pixels, stamp.clipped and gaps, stamp.masked and gaps)


def warp(
    image: np.ndarray, matrix: np.ndarray, size: int, *, shift: Any = (0.0, 0.0), fill: float = 0.0, cubic: bool = True
) -> np.ndarray:
    """Resample so that an offset (x, y) from the output's centre reads `matrix @ offset + shift` from the input's."""
    origin = (np.array(image.shape[::-1]) - 1) / 2 + shift - matrix.sum(axis=1) * (size - 1) / 2
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_CUBIC if cubic else cv2.INTER_LINEAR)
    return cv2.warpAffine(image, np.column_stack([matrix, origin]), (size, size), flags=flags, borderValue=fill)
