"""Reading rectangles of whole pixels, binned if asked. NaN means unknown."""

from typing import NamedTuple

import numpy as np

from faintmorph.images.places import Places, clipped_bounds, read_strips
from faintmorph.images.regions import Pixels
from faintmorph.runtime.compiled import INFINITY, NAN, kernel


class Box(NamedTuple):
    """Whole pixels of an image, and the position on it of the first of them."""

    pixels: np.ndarray
    left: int
    bottom: int


@kernel
def _bin_row(pixels: np.ndarray, step: int, sums: np.ndarray, out: np.ndarray) -> None:
    """Bin `step` rows into one. `sums` is scratch space: two pairs of rows, for the light and the known area."""
    width = pixels.shape[1]
    for column in range(width):
        sums[0, column] = sums[1, column] = 0
    for row in range(step):
        for column in range(width):
            known = abs(pixels[row, column]) < INFINITY
            sums[0, column] += pixels[row, column] if known else np.float32(0)
            sums[1, column] += np.float32(1) if known else np.float32(0)
    full, spare = 0, 2
    while width > len(out):  # neighbours are added in pairs, which the processor can do many at a time
        width //= 2
        for part in range(2):
            wide, narrow = sums[full + part], sums[spare + part]
            for column in range(width):
                narrow[column] = wide[2 * column] + wide[2 * column + 1]
        full, spare = spare, full
    light, area = sums[full], sums[full + 1]
    for column in range(width):
        out[column] = light[column] / area[column] if area[column] > np.float32(step * step / 2) else NAN


@kernel
def _paste(strips: tuple, step: int, frames: np.ndarray, out: np.ndarray) -> None:
    """Bin strips into the rows of `out`. A row of `frames` holds the bottom, the left and the binned width of one."""
    places, bounds, starts, pixels = strips
    for strip in range(len(places)):
        place, height, width = places[strip], bounds[strip, 1] - bounds[strip, 0], bounds[strip, 3] - bounds[strip, 2]
        sums = np.empty((4, width), np.float32)
        for row in range(0, height, step):
            at = (bounds[strip, 0] + row - frames[place, 0]) // step * frames[place, 2]
            at, first = at + (bounds[strip, 2] - frames[place, 1]) // step, starts[strip] + row * width
            if step == 1:
                for column in range(width):
                    out[place, np.uint64(at + column)] = pixels[np.uint64(first + column)]
            else:
                rows = pixels[first : first + step * width].reshape(step, width)
                _bin_row(rows, step, sums, out[place][at : at + width // step])


def read_binned(places: Places[Pixels], bounds: np.ndarray, step: int, out: np.ndarray) -> np.ndarray:
    """Fill the start of each row of `out` with a rectangle, binned by a power of 2. Returns their shapes (n, 2).

    A binned pixel is the mean of those that are known, or NaN if they are not most. Pixels left over at a rectangle's
    far edges are dropped.
    """
    shapes = (bounds[:, 1::2] - bounds[:, ::2]) // step
    whole = bounds.copy()
    whole[:, 1::2] = bounds[:, ::2] + step * shapes
    frames = np.column_stack([bounds[:, ::2], shapes[:, 1]])
    for strips in read_strips(places, whole, step):
        _paste(tuple(strips), step, frames, out)
    return shapes


def read_boxes(places: Places[Pixels], side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The squares (n, side, side) about these places, with NaN off the image; and the x and y of their first pixels."""
    left, bottom = (np.floor(at - side / 2 + 1).astype(np.int64) for at in (places.x, places.y))
    boxes = np.full((len(places), side * side), np.nan, np.float32)
    frames = np.column_stack([bottom, left, np.full(len(places), side)])
    bounds = clipped_bounds(places.each(lambda image: image.shape), left, bottom, side, side)
    for strips in read_strips(places, bounds):
        _paste(tuple(strips), 1, frames, boxes)
    return boxes.reshape(-1, side, side), left, bottom


def read_box(image: Pixels, x: float, y: float, side: int) -> Box:
    """The square of whole pixels about (x, y), as a new array with NaN off the image."""
    boxes, left, bottom = read_boxes(Places.on(image, x, y), side)
    return Box(boxes[0], int(left[0]), int(bottom[0]))
