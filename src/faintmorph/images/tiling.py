"""How a compressed image is cut into tiles, and which parts of them a batch of regions needs.

Here a tile is FITS's unit of compression, often one row. Its pixels are numbered row by row. Tiles are read from the
file in groups of successive ones.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from faintmorph.images.rice_lanes import LANES
from faintmorph.runtime.compiled import kernel

_USUAL_GROUP_PIXELS = 2**20  # enough to outweigh Python's work on a group, and few enough to stay in the cache
_MOST_GROUP_PIXELS = 2**24  # very large tiles leave lanes idle, which is slower but saves memory

Layout = tuple[int, int, int, int, int]  #: the image's height and width, a tile's, and the plane within a cube's tiles


@kernel
def _tile_range(layout: Layout, bounds: np.ndarray) -> tuple[int, int]:
    """The first and the last tile that any region touches; the last is -1 if none does."""
    _, width, tile_height, tile_width, _ = layout
    across, first, last = -(-width // tile_width), 0, -1
    for region in range(len(bounds)):
        top, bottom, left, right = bounds[region, 0], bounds[region, 1], bounds[region, 2], bounds[region, 3]
        if top < bottom and left < right:
            corner = top // tile_height * across + left // tile_width
            first = corner if last < 0 else min(first, corner)
            last = max(last, (bottom - 1) // tile_height * across + (right - 1) // tile_width)
    return first, last


@kernel
def _pieces(
    layout: Layout, bounds: np.ndarray, starts: np.ndarray, first: int, stop: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the regions, cut at the edges of tiles, as far as they lie in the tiles from `first` up to `stop`."""
    height, width, tile_height, tile_width, plane = layout
    across, most, count = -(-width // tile_width), 0, 0
    lowest, highest = first // across * tile_height, ((stop - 1) // across + 1) * tile_height
    for region in range(len(bounds)):
        rows = min(bounds[region, 1], highest) - max(bounds[region, 0], lowest)
        if rows > 0:
            most += rows * min((bounds[region, 3] - bounds[region, 2]) // tile_width + 2, across, stop - first)
    pieces, places = np.empty((most, 3), np.int64), np.empty(most, np.int64)
    for region in range(len(bounds)):
        top, bottom = max(bounds[region, 0], lowest), min(bounds[region, 1], highest)
        left, right = bounds[region, 2], bounds[region, 3]
        if top >= bottom or left == right:
            continue
        for column in range(left // tile_width, (right - 1) // tile_width + 1):
            edge, down = column * tile_width, top // tile_height
            own_width, start = min(tile_width, width - edge), max(left - edge, 0)
            for row in range(top, bottom):
                down += row == (down + 1) * tile_height
                if first <= down * across + column < stop:
                    own_height = min(tile_height, height - down * tile_height)
                    pieces[count, 0] = down * across + column - first
                    pieces[count, 1] = (plane * own_height + row - down * tile_height) * own_width + start
                    pieces[count, 2] = min(right - edge, own_width) - start
                    places[count] = starts[region] + (row - bounds[region, 0]) * (right - left) + edge + start - left
                    count += 1
    return pieces[:count], places[:count]


def tile_sizes(shape: tuple[int, ...], tile_shape: tuple[int, ...]) -> np.ndarray:
    """The pixels in each tile of an image or a cube, in the order of its table. Those at the far edges have fewer."""
    sides = [np.minimum(np.arange(whole, 0, -part), part) for whole, part in zip(shape, tile_shape, strict=True)]
    return reduce(np.outer, sides).ravel()


class Tiling:
    """The tiles of a plane. Those of a cube may be `depth` planes deep, and the image is their plane number `plane`."""

    def __init__(self, shape: tuple[int, int], tile_shape: tuple[int, int], depth: int, plane: int) -> None:
        self._layout = (*shape, *tile_shape, plane)
        self.sizes, self.across = depth * tile_sizes(shape, tile_shape), -(-shape[1] // tile_shape[1])
        self.largest = int(self.sizes[0])
        usual = LANES * max(round(_USUAL_GROUP_PIXELS / (LANES * self.largest)), 1)
        self.group_tiles = min(usual, max(_MOST_GROUP_PIXELS // self.largest, 1), len(self.sizes))
        self.groups = -(-len(self.sizes) // self.group_tiles)

    def tiles_of(self, group: int) -> slice:
        return slice(group * self.group_tiles, min((group + 1) * self.group_tiles, len(self.sizes)))

    def pieces(self, bounds: np.ndarray, starts: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each group that the regions touch, with their pieces in it and the place of each in the regions' pixels.

        A piece is a tile's number within the group, a pixel of that tile, and a number of pixels.
        """
        first, last = _tile_range(self._layout, bounds)
        for group in range(first // self.group_tiles, last // self.group_tiles + 1):
            tiles = self.tiles_of(group)
            pieces, places = _pieces(self._layout, bounds, starts, tiles.start, tiles.stop)
            if len(pieces):
                yield group, pieces, places

    def by_row(self, of_tiles: np.ndarray, combine: np.ufunc) -> np.ndarray:
        """Combine a value for each tile into one for each row of pixels."""
        height, _, tile_height, _, _ = self._layout
        return combine.reduce(of_tiles.reshape(-1, self.across), axis=1).repeat(tile_height)[:height]
