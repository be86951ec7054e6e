"""A band together with a binned copy, from which wide boxes are read.

The wide boxes about the sources of a crowded field, or the knots of a large galaxy, cover the same pixels many times.
"""

from functools import cached_property
from typing import Any

import numpy as np

from faintmorph.images.binning import read_binned
from faintmorph.images.places import Places, clipped_bounds
from faintmorph.images.regions import Pixels, checked_starts, read_regions, slice_by_regions
from faintmorph.runtime.compiled import kernel

COARSE = 4  #: the binning of the copy
_SIDE = 16  # binned pixels: the copy is made in squares of this side, as they are needed
_MOST_SQUARES = 2**16  # they take 64 MB, and cover two and a half DES tiles


@kernel
def _assemble(squares: np.ndarray, slots: np.ndarray, bounds: np.ndarray, width: int, out: np.ndarray) -> None:
    """Fill `out` with regions of an image of this width, whose square (y, x) is `squares[slots[y, x]]`."""
    at = 0
    for region in range(len(bounds)):
        for row in range(bounds[region, 0], bounds[region, 1]):
            column = bounds[region, 2]
            while column < bounds[region, 3]:
                left = column - column % _SIDE
                slot, first = slots[row // _SIDE, column // _SIDE], row % _SIDE * min(_SIDE, width - left) - left
                for x in range(column, min(left + _SIDE, bounds[region, 3])):
                    out[np.uint64(at)], at = squares[np.uint64(slot), np.uint64(first + x)], at + 1
                column = left + _SIDE


class _Binned:
    """An image binned by `COARSE`. Slices and regions are as for any `Pixels`."""

    def __init__(self, image: Pixels) -> None:
        self._image, self.shape = image, (image.shape[0] // COARSE, image.shape[1] // COARSE)
        self._slots = np.full([-(-length // _SIDE) for length in self.shape], -1, np.int32)
        self._squares, self._count = np.empty((min(self._slots.size, _MOST_SQUARES), _SIDE**2), np.float32), 0

    def _make_squares(self, bounds: np.ndarray) -> None:
        """Those that the regions touch, and that are not at hand. All are forgotten when there is no room."""
        spans = (
            np.column_stack([bounds[:, 0], bounds[:, 1] + _SIDE - 1, bounds[:, 2], bounds[:, 3] + _SIDE - 1]) // _SIDE
        )
        most = int(np.sum((spans[:, 1] - spans[:, 0]) * (spans[:, 3] - spans[:, 2])))
        if min(self._count + most, self._slots.size) > len(self._squares):
            self._slots[:], self._count, self._squares = (
                -1,
                0,
                np.empty((max(most, _MOST_SQUARES), _SIDE**2), np.float32),
            )
        for bottom, top, left, right in spans.tolist():
            rows, columns = np.nonzero(self._slots[bottom:top, left:right] < 0)
            if rows.size:
                rows, columns, side = rows + bottom, columns + left, _SIDE * COARSE
                wanted = clipped_bounds(np.array([self._image.shape]), side * columns, side * rows, side, side)
                read_binned(Places.on(self._image, columns, rows), wanted, COARSE, self._squares[self._count :])
                self._slots[rows, columns], self._count = self._count + np.arange(len(rows)), self._count + len(rows)

    def regions(self, bounds: np.ndarray) -> np.ndarray:
        values = np.empty(checked_starts(bounds, *self.shape)[-1], np.float32)
        self._make_squares(bounds)
        _assemble(self._squares, self._slots, bounds, self.shape[1], values)
        return values

    def __getitem__(self, box: Any) -> np.ndarray:
        return slice_by_regions(self, box)


class Pyramid:
    """Reads as the band does. `coarse` is the band binned by `COARSE`."""

    def __init__(self, band: Pixels) -> None:
        self._band, self.shape = band, band.shape

    def __getitem__(self, box: Any) -> np.ndarray:
        return self._band[box]

    def regions(self, bounds: np.ndarray) -> np.ndarray:
        return read_regions(self._band, bounds)

    @cached_property
    def coarse(self) -> Pixels:
        return _Binned(self._band)


def read_at_scale(places: Places[Pyramid], bounds: np.ndarray, step: int, out: np.ndarray) -> np.ndarray:
    """As `read_binned`, for rectangles that start at multiples of `step`."""
    if step < COARSE:
        return read_binned(places, bounds, step, out)
    coarse = Places([image.coarse for image in places.images], places.image_of, places.x, places.y)
    return read_binned(coarse, bounds // COARSE, step // COARSE, out)
