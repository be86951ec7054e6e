"""Centring each stamp on its galaxy, and turning it so that the major axis lies along x."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from faintmorph.inference.merging import TINY, MergedStamps
from faintmorph.runtime.compiled import vector_kernel

# The centre and the axes are from moments in Gaussian windows, of these sigmas in half-light radii.
_CENTROID_WINDOW, _AXES_WINDOW = 0.5, 1.1
_CENTROID_CORRECTION = 2.5  # so narrow a window pulls the centroid about two thirds of the way to the stamp's centre
_MAX_RECENTRING = 0.5  # along x and y, so that a neighbour cannot draw the centre away
_AXES_CLIP = 3  # times the mean within the half-light radius, so that a nucleus or a star does not set the angle
_POWERS = 4  # of x and of y in the moments: 0 to 3

_CUBIC = np.float32(-0.75)  # the parameter of Keys's (1981) cubic, which stored models were trained with
_BORDER = 4  # pixels of sky round an image: a cubic's whole width, so that any position beyond them reads the same
_ONE = np.float32(1)
_STEP, _TWO_STEPS, _THREE_STEPS = np.arange(1, 4, dtype=np.uintp)  # numba checks a signed index for being negative


@cache
def _window(side: int, sigma: float) -> np.ndarray:
    """A Gaussian window of `sigma` pixels times each power of the offset from its centre, shaped (power, side)."""
    offsets = np.arange(side) - (side - 1) / 2
    return (np.exp(-0.5 * (offsets / sigma) ** 2) * offsets ** np.arange(_POWERS)[:, None]).astype(np.float32)


@vector_kernel
def _sum_moments(images: np.ndarray, rows: np.ndarray, window: np.ndarray, clip: float, sums: np.ndarray) -> None:
    """The window is separable, so the sums are taken along y for every column, and then along x."""
    side, limit = window.shape[1], np.float32(clip)
    first, columns = (images.shape[1] - side) // 2, np.empty(window.shape, np.float32)
    for galaxy in range(len(rows)):
        image = images[rows[galaxy]]
        for power in range(_POWERS):
            for x in range(side):
                columns[power, x] = 0
            for y in range(side):
                line, weight = image[first + y], window[power, y]
                for x in range(side):
                    columns[power, x] += weight * min(max(line[np.uintp(first + x)], -limit), limit)
            for other in range(_POWERS):
                total = 0.0
                for x in range(side):
                    total += columns[power, x] * window[other, x]
                sums[galaxy, power, other] = total


def _moments(images: np.ndarray, rows: np.ndarray, sigma: float, clip: float = math.inf) -> np.ndarray:
    """Moments of the inner halves of these stamps, about their centres and in pixels. Values are clipped to ± `clip`.

    [j, i] is each stamp's mean of x^i y^j, weighted by its light and by a Gaussian window of `sigma` pixels.
    """
    sums = np.empty((len(rows), _POWERS, _POWERS))
    _sum_moments(images, rows, _window(images.shape[-1] // 2, sigma), float(clip), sums)
    return np.moveaxis(sums, 0, -1) / np.maximum(sums[:, 0, 0], TINY)


def _centroids(images: np.ndarray, rows: np.ndarray, radius: float) -> np.ndarray:
    """Each galaxy's offset (x, y) from its stamp's centre. That and `radius`, the half-light radius, are in pixels."""
    mean = _moments(images, rows, _CENTROID_WINDOW * radius)
    offsets = _CENTROID_CORRECTION * np.column_stack([mean[0, 1], mean[1, 0]])
    return offsets.clip(-_MAX_RECENTRING * radius, _MAX_RECENTRING * radius)


def _principal_axes(images: np.ndarray, rows: np.ndarray, radius: float) -> np.ndarray:
    """The matrices (n, 2, 2) whose columns are each galaxy's major and minor axes, as unit vectors (x, y).

    The major axis is at an angle t from x, where tan 2t = 2 cov(x, y) / (var x - var y). Both axes point to the
    brighter side, which is that of the third moment <r² (x, y)>, so a turned or mirrored stamp gives the same frame.
    """
    mean = _moments(images, rows, _AXES_WINDOW * radius, _AXES_CLIP)
    x, y = mean[0, 1], mean[1, 0]
    angle = 0.5 * np.arctan2(2 * (mean[1, 1] - x * y), mean[0, 2] - x * x - mean[2, 0] + y * y)
    axes = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    brighter_x, brighter_y = mean[0, 3] + mean[2, 1], mean[3, 0] + mean[1, 2]
    axes *= np.where(axes[0] * brighter_x + axes[1] * brighter_y < 0, -1, 1)
    return np.ascontiguousarray(np.moveaxis(axes, -1, 0))


@vector_kernel
def _cubic(v0: np.float32, v1: np.float32, v2: np.float32, v3: np.float32, t: np.float32) -> np.float32:
    """The value a fraction `t` of the way from `v1` to `v2`, of four that are a pixel apart."""
    s = _ONE - t
    w0, w3 = _CUBIC * t * s * s, _CUBIC * t * t * s
    w2 = t * t * (_ONE + s + s) - w0
    return w0 * v0 + (_ONE - w0 - w2 - w3) * v1 + w2 * v2 + w3 * v3


@vector_kernel
def _cubic_along(pixels: np.ndarray, first: np.uintp, t: np.float32) -> np.float32:
    return _cubic(pixels[first], pixels[first + _STEP], pixels[first + _TWO_STEPS], pixels[first + _THREE_STEPS], t)


@vector_kernel
def _locate(start: float, step: float, pitch: int, whole: np.ndarray, fraction: np.ndarray) -> None:
    """Along one axis of a bordered image, the pixel before each position of a line, and the fraction left over."""
    first, stride, last = np.float32(start), np.float32(step), np.float32(pitch - 3)
    for index in range(len(whole)):
        place = first + stride * np.float32(np.int32(index))
        place = place if place > _ONE else _ONE  # so that NaN is kept on the image too
        place = place if place < last else last
        whole[index] = np.int32(place)
        fraction[index] = place - np.float32(np.int32(place))


@vector_kernel
def _warp(
    images: np.ndarray, rows: np.ndarray, axes: np.ndarray, shifts: np.ndarray, cubic: bool, out: np.ndarray
) -> None:
    """An offset (x, y) from the centre of `out` reads `axes @ offset + shift` from the image's. Beyond that it is 0."""
    size, side = images.shape[1], out.shape[1]
    pitch, middle = size + 2 * _BORDER, (side - 1) / 2
    pixels, up = np.empty(pitch * pitch, np.float32), np.uintp(pitch)
    whole, fraction = np.empty((2, side), np.uint32), np.empty((2, side), np.float32)
    for at in range(len(pixels)):
        pixels[at] = 0
    for galaxy in range(len(rows)):
        image = images[rows[galaxy]]
        for row in range(size):
            for column in range(size):
                pixels[np.uintp((row + _BORDER) * pitch + _BORDER + column)] = image[row, column]
        for row in range(side):
            for axis in range(2):
                along, across = axes[galaxy, axis, 0], axes[galaxy, axis, 1]
                start = (pitch - 1) / 2 + shifts[galaxy, axis] + across * (row - middle) - along * middle
                _locate(start, along, pitch, whole[axis], fraction[axis])
            for column in range(side):
                before, x, y = whole[1, column] * up + whole[0, column], fraction[0, column], fraction[1, column]
                if cubic:
                    first = before - _STEP
                    lower, upper = _cubic_along(pixels, first, x), _cubic_along(pixels, first + up, x)
                    below, above = _cubic_along(pixels, first - up, x), _cubic_along(pixels, first + up + up, x)
                    out[galaxy, row, column] = _cubic(below, lower, upper, above, y)
                else:
                    lower = pixels[before] + x * (pixels[before + _STEP] - pixels[before])
                    upper = pixels[before + up] + x * (pixels[before + up + _STEP] - pixels[before + up])
                    out[galaxy, row, column] = lower + y * (upper - lower)


class AlignedStamps(NamedTuple):
    """Two images (n, y, x) of each galaxy, of half its stamp's side."""

    inner: np.ndarray  #: the inner half of the stamp
    whole: np.ndarray  #: the whole stamp, binned by 2
    axes: np.ndarray  #: (n, 2, 2): its columns are the images' x and y axes, as unit vectors on the stamp


def align(
    merged: MergedStamps, rows: np.ndarray, field: float, mirror: np.random.Generator | None = None
) -> AlignedStamps:
    """Align these rows of stamps that are `field` half-light radii across. With `mirror`, axes point either way."""
    size = merged.image.shape[-1]
    centroids = _centroids(merged.image, rows, size / field)
    axes = _principal_axes(merged.image, rows, size / field)
    if mirror:
        axes *= mirror.choice([-1, 1], (len(rows), 1, 2))
    inner, whole = np.empty((2, len(rows), size // 2, size // 2), np.float32)
    _warp(merged.image, rows, axes, centroids, True, inner)
    _warp(merged.binned, rows, axes, centroids / 2, False, whole)
    return AlignedStamps(inner, whole, axes)
