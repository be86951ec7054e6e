"""Many positions on a few images, and reading a rectangle about each. This is how a batch of galaxies travels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from faintmorph.images.regions import Pixels, read_regions, region_starts

_STRIP_PIXELS = 2**19  # read at a time, so that they stay in the processor's cache, however large a galaxy is


@dataclass(frozen=True)
class Places[Image]:
    """n positions, in 0-based pixels, each on one of `images`. Indexing takes some of them."""

    images: Sequence[Image]
    image_of: np.ndarray  #: (n,): an index into `images`
    x: np.ndarray
    y: np.ndarray

    @staticmethod
    def on[Other](image: Other, x: Any, y: Any) -> Places[Other]:
        """One position, or many, on one image."""
        x, y = np.array(x, float, ndmin=1), np.array(y, float, ndmin=1)
        return Places([image], np.zeros(len(x), np.int64), x, y)

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Any) -> Places[Image]:
        return Places(self.images, self.image_of[rows], self.x[rows], self.y[rows])

    def moved_to(self, x: np.ndarray, y: np.ndarray) -> Places[Image]:
        return Places(self.images, self.image_of, np.array(x), np.array(y))

    def each(self, describe: Callable[[Any], Any]) -> np.ndarray:
        """What `describe` says of each place's image. It is asked once for an image."""
        return np.array([describe(image) for image in self.images])[self.image_of]

    def by_image(self) -> Iterator[tuple[Image, np.ndarray]]:
        """Each image that has any places, with their indices."""
        order = np.argsort(self.image_of, kind="stable")
        for part in _runs(self.image_of[order]):
            yield self.images[self.image_of[order[part.start]]], order[part]


def _runs(keys: np.ndarray) -> list[slice]:
    """The stretches of equal values."""
    changes = (np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist()
    return [slice(start, stop) for start, stop in pairwise([0, *changes, len(keys)]) if stop > start]


def clipped_bounds(shapes: np.ndarray, left: np.ndarray, bottom: np.ndarray, width: Any, height: Any) -> np.ndarray:
    """The bounds, as `read_regions` takes them, of the parts of rectangles that lie on images of these shapes."""
    bounds = np.array([bottom, bottom + height, left, left + width]).T
    return np.minimum(np.fmax(bounds, 0), shapes.repeat(2, axis=1)).astype(np.int64, order="C")


class Strips(NamedTuple):
    """Some strips of whole rows of the rectangles that were asked for. Most rectangles are one strip."""

    place: np.ndarray  #: the index of the place that each is for
    bounds: np.ndarray  #: as `read_regions` takes them
    starts: np.ndarray  #: where each begins in `pixels`
    pixels: np.ndarray


def read_strips(places: Places[Pixels], bounds: np.ndarray, rows_in_steps_of: int = 1) -> Iterator[Strips]:
    """The rectangle with these `bounds` of each place's image, a bounded number of pixels at a time."""
    heights, widths = bounds[:, 1] - bounds[:, 0], np.maximum(bounds[:, 3] - bounds[:, 2], 1)
    strip_rows = np.maximum(_STRIP_PIXELS // rows_in_steps_of // widths, 1) * rows_in_steps_of
    order = np.argsort(places.image_of, kind="stable")
    counts = -(-heights // strip_rows)[order]
    place = order.repeat(counts)
    strips, strip_rows = bounds[place], strip_rows[place]
    strips[:, 0] += strip_rows * (np.arange(len(place)) - (counts.cumsum() - counts).repeat(counts))
    strips[:, 1] = np.minimum(strips[:, 1], strips[:, 0] + strip_rows)
    starts, image_of = region_starts(strips), places.image_of[place]
    for part in _runs(starts[:-1] // _STRIP_PIXELS + image_of):
        pixels = read_regions(places.images[image_of[part.start]], strips[part])
        yield Strips(place[part], strips[part], starts[part] - starts[part.start], pixels)
