"""Cutting galaxies out of images, onto a square grid of fixed size.

Positions are 0-based, with (0, 0) the centre of the first pixel. Arrays are indexed (y, x). NaN means unknown.
"""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np

from faintmorph.images.places import Places, clipped_bounds, read_strips
from faintmorph.images.regions import Pixels
from faintmorph.runtime.compiled import INFINITY, NAN, kernel, vector_kernel

_CUBIC_REACH = 2  # pixels; when shrinking, the cubic widens with the step, which is what prevents aliasing


class Stamp(NamedTuple):
    """A stamp, and whether it runs off the image or holds unknown pixels."""

    pixels: np.ndarray
    clipped: bool
    masked: bool


class Stamps(NamedTuple):
    """The same for many, as arrays with the same leading axes."""

    pixels: np.ndarray
    clipped: np.ndarray
    masked: np.ndarray


def middle_of(shape: tuple[int, ...]) -> tuple[float, float]:
    """The (x, y) of the middle of an image (y, x)."""
    return (shape[1] - 1) / 2, (shape[0] - 1) / 2


@kernel
def _axis_weights(centre: float, width: float, size: int, start: int, stop: int) -> tuple:
    """Catmull-Rom weights along one axis, for the pixels from `start` to `stop`.

    Returns the weights (tap, output pixel); the pixel of each output's first tap, counted from `start`; and the sum
    of each output's weights, which is 1 if all of its pixels are in that range.
    """
    step = width / size
    scale = max(step, 1.0)
    weights = np.empty((math.ceil(2 * _CUBIC_REACH * scale), size), np.float32)
    firsts, offsets = np.empty(size, np.int64), np.empty(size, np.float32)
    total, covered = np.empty(size, np.float32), np.empty(size, np.float32)
    for index in range(size):
        target = centre + (index - (size - 1) / 2) * step
        first = math.floor(target - _CUBIC_REACH * scale) + 1
        firsts[index], offsets[index], total[index], covered[index] = first - start, first - target, 0, 0
    for tap in range(len(weights)):
        for index in range(size):
            d = np.float64(abs(offsets[index] + np.float32(tap))) * (1 / scale)
            weight = (1.5 * d - 2.5) * d * d + 1 if d < 1 else ((-0.5 * d + 2.5) * d - 4) * d + 2
            weights[tap, index] = weight if d < _CUBIC_REACH else 0.0
            total[index] += weights[tap, index]
    for tap in range(len(weights)):
        for index in range(size):
            inside = (firsts[index] + tap >= 0) & (firsts[index] + tap < stop - start)
            weights[tap, index] = weights[tap, index] / total[index] if inside else np.float32(0)
            covered[index] += weights[tap, index]
    return weights, firsts, covered


@vector_kernel
def _resampled_and_turned(image: np.ndarray, weights: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """Resample along y, and transpose. Doing so twice resamples both axes, and always adds up whole rows."""
    (height, width), size = image.shape, len(firsts)
    turned, line, last = np.empty((width, size), np.float32), np.empty(width, np.float32), height - 1
    for index in range(size):
        for column in range(width):
            line[column] = 0
        stop = min(len(weights), height - firsts[index])
        for tap in range(max(-firsts[index], 0), stop, 4):
            row = firsts[index] + tap
            a, b = weights[tap, index], weights[tap + 1, index] if tap + 1 < stop else np.float32(0)
            c = weights[tap + 2, index] if tap + 2 < stop else np.float32(0)
            d = weights[tap + 3, index] if tap + 3 < stop else np.float32(0)
            second, third, fourth = min(row + 1, last), min(row + 2, last), min(row + 3, last)
            for column in range(width):
                line[column] += (
                    a * image[row, column]
                    + b * image[second, column]
                    + c * image[third, column]
                    + d * image[fourth, column]
                )
        for column in range(width):
            turned[column, index] = line[column]
    return turned


@kernel
def _add_strips(strips: tuple, squares: np.ndarray, light: np.ndarray, known: np.ndarray, masked: np.ndarray) -> None:
    """Add each strip's light to its stamp, and to `known` the weight of the pixels that gave it.

    A row of `squares` holds the x, the y and the width of a stamp.
    """
    places, bounds, starts, pixels = strips
    size = light.shape[-1]
    for strip in range(len(places)):
        place, height, width = places[strip], bounds[strip, 1] - bounds[strip, 0], bounds[strip, 3] - bounds[strip, 2]
        x, y, side = squares[place, 0], squares[place, 1], squares[place, 2]
        down, first_rows, rows_covered = _axis_weights(y, side, size, bounds[strip, 0], bounds[strip, 1])
        across, first_columns, columns_covered = _axis_weights(x, side, size, bounds[strip, 2], bounds[strip, 3])
        values, has_gaps = pixels[starts[strip] : starts[strip] + height * width], False
        for index in range(len(values)):
            has_gaps |= not abs(values[index]) < INFINITY
        masked[place] |= has_gaps
        gaps = np.empty(len(values) if has_gaps else 0, np.float32)
        for index in range(len(gaps)):
            is_known = abs(values[index]) < INFINITY
            gaps[index], values[index] = (0, values[index]) if is_known else (-1, np.float32(0))
        for part in range(2 if has_gaps else 1):
            source, total = (gaps, known[place]) if part else (values, light[place])
            columns = _resampled_and_turned(source.reshape(height, width), down, first_rows)
            stamp = _resampled_and_turned(columns, across, first_columns)
            for row in range(size):
                for column in range(size):
                    total[row, column] += stamp[row, column]
        for row in range(size):
            for column in range(size):
                known[place, row, column] += rows_covered[row] * columns_covered[column]


@kernel
def _normalise(light: np.ndarray, known: np.ndarray) -> None:
    for index in range(len(light)):
        light[index] /= known[index] if known[index] > np.float32(0.5) else NAN


def cut_stamps(places: Places[Pixels], widths: np.ndarray, size: int) -> Stamps:
    """Resample the square of each width about each place to `size` x `size`, keeping surface brightness.

    Output pixels that are mostly off the image, or mostly made of NaN pixels, are NaN.
    """
    x, y, shapes, steps = places.x, places.y, places.each(lambda image: image.shape), widths / size
    reach = (widths - steps) / 2 + _CUBIC_REACH * np.maximum(steps, 1)
    left, bottom = np.ceil(x - reach), np.ceil(y - reach)
    bounds = clipped_bounds(shapes, left, bottom, np.floor(x + reach) + 1 - left, np.floor(y + reach) + 1 - bottom)
    light, known = (np.zeros((len(places), size, size), np.float32) for _ in range(2))
    squares, masked = np.column_stack([x, y, widths]), np.zeros(len(places), bool)
    for strips in read_strips(places, bounds):
        _add_strips(tuple(strips), squares, light, known, masked)
    _normalise(light.ravel(), known.ravel())
    to_edge = np.min([x, y, shapes[:, 1] - 1 - x, shapes[:, 0] - 1 - y], axis=0)
    return Stamps(light, to_edge < (widths - 1) / 2 - 1e-6, masked)


def cut_stamp(image: Pixels, x: float, y: float, width: float, size: int) -> Stamp:
    """Cut one stamp from one image; see `cut_stamps`."""
    pixels, clipped, masked = cut_stamps(Places.on(image, x, y), np.array([width], float), size)
    return Stamp(pixels[0], bool(clipped[0]), bool(masked[0]))


def cut_turned(image: Pixels, x: float, y: float, turn: np.ndarray, width: float, size: int) -> Stamp:
    """Cut a stamp whose axes are not the image's. The matrix `turn` takes a unit step on it to one on the image."""
    roomy = size + size // 2
    stamp = cut_stamp(image, x, y, width * roomy / size, roomy)
    pixels = warp(stamp.pixels, turn, size, fill=math.nan)
    gaps = bool(np.isnan(pixels).any())
    return Stamp(pixels, stamp.clipped and gaps, stamp.masked and gaps)


def warp(
    image: np.ndarray, matrix: np.ndarray, size: int, *, shift: Any = (0.0, 0.0), fill: float = 0.0, cubic: bool = True
) -> np.ndarray:
    """Resample so that an offset (x, y) from the output's centre reads `matrix @ offset + shift` from the input's."""
    origin = (np.array(image.shape[::-1]) - 1) / 2 + shift - matrix.sum(axis=1) * (size - 1) / 2
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_CUBIC if cubic else cv2.INTER_LINEAR)
    return cv2.warpAffine(image, np.column_stack([matrix, origin]), (size, size), flags=flags, borderValue=fill)
