"""Reading many rectangles of an image in one call."""

from typing import Any, Protocol

import numpy as np


class Pixels(Protocol):
    """An image that can be sliced. A NumPy array is one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, box: Any, /) -> np.ndarray: ...


def region_starts(bounds: np.ndarray) -> np.ndarray:
    """Where each of n regions begins in the result of `read_regions`, and where the last one ends: (n + 1,)."""
    starts = np.zeros(len(bounds) + 1, np.int64)
    np.cumsum((bounds[:, 1] - bounds[:, 0]) * (bounds[:, 3] - bounds[:, 2]), out=starts[1:])
    return starts


def read_regions(image: Pixels, bounds: np.ndarray) -> np.ndarray:
    """The pixels of n rectangles, each row by row and one after another, as a new, flat float32 array.

    A row of `bounds` (int64) holds the first row, the row after the last, the first column and the column after the
    last. Regions lie within the image, and may be empty. An image with a method `regions` reads them itself.
    """
    if own := getattr(image, "regions", None):
        return np.asarray(own(bounds))
    starts = region_starts(bounds).tolist()
    pixels = np.empty(starts[-1], np.float32)
    for (first, stop, left, right), start, end in zip(bounds.tolist(), starts, starts[1:], strict=False):
        pixels[start:end].reshape(stop - first, right - left)[:] = image[first:stop, left:right]
    return pixels
