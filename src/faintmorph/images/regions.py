"""Reading many rectangles of an image in one call."""

from typing import Any, Protocol

import numpy as np

from faintmorph.runtime.compiled import kernel


class Pixels(Protocol):
    """An image that can be sliced. A NumPy array is one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, box: Any, /) -> np.ndarray: ...


@kernel
def region_starts(bounds: np.ndarray) -> np.ndarray:
    """Where each of n regions begins in the result of `read_regions`, and where the last one ends: (n + 1,)."""
    starts = np.empty(len(bounds) + 1, np.int64)
    starts[0] = 0
    for region in range(len(bounds)):
        area = (bounds[region, 1] - bounds[region, 0]) * (bounds[region, 3] - bounds[region, 2])
        starts[region + 1] = starts[region] + area
    return starts


@kernel
def checked_starts(bounds: np.ndarray, height: int, width: int) -> np.ndarray:
    """`region_starts`, or an IndexError unless the regions lie within an image of this shape. Kernels rely on that."""
    for region in range(len(bounds)):
        rows_fit = 0 <= bounds[region, 0] <= bounds[region, 1] <= height
        if not (rows_fit and 0 <= bounds[region, 2] <= bounds[region, 3] <= width):
            raise IndexError("a region does not lie within the image")
    return region_starts(bounds)


@kernel
def _copy_words(image: np.ndarray, bounds: np.ndarray, starts: np.ndarray, words: int, out: np.ndarray) -> None:
    for region in range(len(bounds)):
        left, width = words * bounds[region, 2], words * (bounds[region, 3] - bounds[region, 2])
        at = words * starts[region]
        for row in range(bounds[region, 0], bounds[region, 1]):
            for column in range(width):
                out[np.uint64(at + column)] = image[np.uint64(row), np.uint64(left + column)]
            at += width


def copy_regions(image: np.ndarray, bounds: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    """Copy regions of a C-contiguous array into a flat one of the same type, each from its index in `starts` on."""
    word, words = (np.uint8, image.itemsize) if image.itemsize % 4 else (np.uint32, image.itemsize // 4)
    source = image.view(word)
    source.setflags(write=False)  # so that one kernel serves every type, in either byte order, and mapped files too
    _copy_words(source, bounds, starts, words, out.view(word))


def slices_of_regions(image: Pixels, bounds: np.ndarray) -> np.ndarray:
    """`stored_regions`, by a slice for each. They are taken in order of y, which suits an image that keeps its rows."""
    starts, values = checked_starts(bounds, *image.shape), np.empty(0, np.float32)
    for region in bounds[:, 0].argsort(kind="stable").tolist():
        if starts[region] < starts[region + 1]:
            top, bottom, left, right = bounds[region].tolist()
            part = image[top:bottom, left:right]
            values = values if len(values) else np.empty(starts[-1], part.dtype)
            values[starts[region] : starts[region + 1]].reshape(part.shape)[:] = part
    return values


def stored_regions(image: Pixels, bounds: np.ndarray) -> np.ndarray:
    """As `read_regions`, in the image's own type. `bounds` must be C-contiguous."""
    if isinstance(image, np.ndarray) and image.flags.c_contiguous:
        starts = checked_starts(bounds, *image.shape)
        values = np.empty(starts.item(-1), image.dtype)
        copy_regions(np.asarray(image), bounds, starts, values)
        return values
    own = getattr(image, "regions", None)
    return own(bounds) if own else slices_of_regions(image, bounds)


def read_regions(image: Pixels, bounds: np.ndarray) -> np.ndarray:
    """The pixels of n rectangles, each row by row and one after another, as a new, flat float32 array.

    A row of `bounds` (int64) holds the first row, the row after the last, the first column and the column after the
    last. Regions lie within the image, and may be empty. An image with a method `regions` reads them itself.
    """
    return stored_regions(image, np.ascontiguousarray(bounds, np.int64)).astype(np.float32, copy=False)


def slice_by_regions(image: Pixels, box: tuple[slice, slice]) -> np.ndarray:
    """A box, whose slices have no steps, of an image that has a method `regions`."""
    (top, bottom, _), (left, right, _) = box[0].indices(image.shape[0]), box[1].indices(image.shape[1])
    bottom, right = max(bottom, top), max(right, left)
    return stored_regions(image, np.array([[top, bottom, left, right]], np.int64)).reshape(bottom - top, right - left)
