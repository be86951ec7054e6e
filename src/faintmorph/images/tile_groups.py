"""The groups of tiles of a Rice or PLIO image: reading each from the file, checking it, and decoding pieces of it."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from faintmorph.images.heap import Heap
from faintmorph.images.plio import fill_from_runs, parse_plio
from faintmorph.images.quantisation import Quantisation
from faintmorph.images.regions import copy_regions
from faintmorph.images.rice import PADDING, decode_rice, new_lanes, walk_rice
from faintmorph.images.tiling import Tiling

_SHORTEST_SPAN, _MOST_SPANS = 64, 2**21  # pixels from one bookmark to the next; a bookmark takes 8 bytes
_NARROW_TYPES = {1: np.uint8, 2: np.int16}  # by their bytes; only single bytes are unsigned in FITS


class CodedGroup(NamedTuple):
    """A group that has been read."""

    damaged: np.ndarray  #: the numbers of the tiles that cannot be decoded
    decode: Callable[[np.ndarray, np.ndarray, np.ndarray], None]  #: takes pieces, their places, and the array to fill


def _copy_pieces(
    source: np.ndarray, rows: Any, firsts: np.ndarray, counts: np.ndarray, places: np.ndarray, out: np.ndarray
) -> None:
    """Copy parts of rows of an array to their places in `out`."""
    bounds = np.empty((len(firsts), 4), np.int64)
    bounds[:, 0], bounds[:, 1], bounds[:, 2], bounds[:, 3] = rows, rows + 1, firsts, firsts + counts
    copy_regions(source, bounds, places, out)


class RiceGroups:
    """Reads groups of Rice tiles. Each is walked through once only, however often it is read."""

    def __init__(
        self, heap: Heap, tiling: Tiling, pixel_bytes: int, block: int, quantisation: Quantisation | None
    ) -> None:
        self._heap, self._tiling, self._quantisation, self._lanes = heap, tiling, quantisation, new_lanes(block)
        span = block * math.ceil(max(_SHORTEST_SPAN, tiling.sizes.sum() / _MOST_SPANS) / block)
        self._coding, self._narrow_type = (pixel_bytes, block, span), _NARROW_TYPES.get(pixel_bytes)
        self._bookmarks = np.empty((tiling.groups, math.ceil(tiling.largest / span), tiling.group_tiles, 2), np.uint32)
        self._damaged: dict[int, np.ndarray] = {}

    def __call__(self, group: int) -> CodedGroup:
        tiles = self._tiling.tiles_of(group)
        sizes = self._tiling.sizes[tiles]
        arguments = *self._heap.read(tiles, PADDING), sizes, self._coding, self._lanes, self._bookmarks[group]
        if group not in self._damaged:
            self._damaged[group] = np.flatnonzero(~walk_rice(*arguments))
        return CodedGroup(self._damaged[group], partial(self._decode, tiles.start, arguments))

    def _decode(self, first_tile: int, arguments: Any, pieces: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
        integers, firsts = decode_rice(pieces, *arguments)
        if self._narrow_type:
            integers = integers.astype(self._narrow_type).astype(np.int32)
        if self._quantisation:
            self._quantisation.undo(first_tile, pieces, places, integers, firsts, out)
        else:
            _copy_pieces(integers[None], 0, firsts, pieces[:, 2], places, out)


def plio_group(heap: Heap, tiling: Tiling, group: int) -> CodedGroup:
    """Read a group of PLIO tiles."""
    tiles = tiling.tiles_of(group)
    runs, first_runs, sound = parse_plio(*heap.read(tiles), tiling.sizes[tiles])
    return CodedGroup(np.flatnonzero(~sound), partial(fill_from_runs, runs, first_runs))


class PlainGroup:
    """The tiles of a group that are stored as plain numbers. Each is unpacked when it is first needed."""

    def __init__(self, heap: Heap, tiling: Tiling, stored_type: np.dtype, out_type: np.dtype, group: int) -> None:
        self._heap, self._sizes, self._stored_type = heap, tiling.sizes, stored_type
        self._first = tiling.tiles_of(group).start
        self._pixels = np.empty((tiling.group_tiles, tiling.largest), out_type)
        self._unpacked = np.zeros(tiling.group_tiles, bool)

    def copy(self, pieces: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
        """Copy pieces to their places in `out`."""
        tiles, pixels, counts = pieces.T
        for tile in np.unique(tiles[~self._unpacked[tiles]]).tolist():
            size = self._sizes.item(self._first + tile)
            self._pixels[tile, :size] = self._heap.plain_tile(self._first + tile, size, self._stored_type)
            self._unpacked[tile] = True
        _copy_pieces(self._pixels, tiles, pixels, counts, places, out)
