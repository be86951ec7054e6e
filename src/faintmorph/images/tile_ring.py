"""Which parts of a compressed image's tiles a box needs, and a ring that holds those decoded lately.

Here a tile is FITS's unit of compression, often one row. Its pixels are numbered row by row, and the ring keeps track
of them in spans of a fixed length.
"""

import math
from collections.abc import Iterator

import numpy as np

from faintmorph.runtime.compiled import kernel

RING_BYTES, MIN_RING_ROWS = 24 * 2**20, 640
#: Tiles that are new are decoded in groups, to keep the Rice decoder's lanes full. Single rows go in larger ones.
_TILES_IN_A_GROUP, _ROWS_IN_A_GROUP = 4, 16
_MOST_PIXELS_IN_A_GROUP = 2**22  # very large tiles go singly, which is slower but saves memory
_SHORTEST_SPAN, _MOST_SPANS = 128, 2**20  # a span's bookmark takes 16 bytes


@kernel
def _pieces(
    shape: tuple[int, int], tile_shape: tuple[int, int], plane: int, top: int, bottom: int, left: int, right: int
) -> np.ndarray:
    """A box in reading order, cut at the edges of tiles. Each row is a tile, a pixel of it, and a number of pixels."""
    (height, width), (tile_height, tile_width) = shape, tile_shape
    across, first, last = -(-width // tile_width), left // tile_width, (right - 1) // tile_width
    pieces, count = np.empty(((bottom - top) * (last + 1 - first), 3), np.int64), 0
    down, row = top // tile_height, top % tile_height
    for _ in range(top, bottom):
        own_height = min(tile_height, height - down * tile_height)
        for column in range(first, last + 1):
            edge = column * tile_width
            own_width, start = min(tile_width, width - edge), max(left - edge, 0)
            pieces[count, 0] = down * across + column
            pieces[count, 1] = (plane * own_height + row) * own_width + start
            pieces[count, 2] = min(right - edge, own_width) - start
            count += 1
        down, row = (down + 1, 0) if row + 1 == tile_height else (down, row + 1)
    return pieces


@kernel
def _claim(
    pieces: np.ndarray, sizes: np.ndarray, resumable: np.ndarray, held: np.ndarray, span: int, group: int, stride: int
) -> np.ndarray:
    """Give the ring's room to these pieces, and return the runs that must be decoded to fill it."""
    tiles_touched = pieces[-1, 0] - pieces[0, 0] + 2 * group
    runs, count = np.empty((len(pieces) + tiles_touched, 4), np.int64), 0
    for piece in range(len(pieces)):
        tile, pixel = pieces[piece, 0], pieces[piece, 1]
        slot, first, stop = tile % len(held), pixel // span, (pixel + pieces[piece, 2] - 1) // span + 1
        while first < stop and held[slot, first] == tile:
            first += 1
        while first < stop and held[slot, stop - 1] == tile:
            stop -= 1
        if first == stop:
            continue
        if resumable[tile]:
            lowest, highest = tile, tile + 1
        else:
            lowest = tile - tile % group
            highest, first, stop = min(lowest + group, len(sizes)), 0, held.shape[1]
        for member in range(lowest, highest):
            slot = member % len(held)
            if member == tile or not (resumable[member] or held[slot, 0] == member):
                for index in range(first, stop):
                    held[slot, index] = member
                runs[count, 0], runs[count, 1] = member, first * span
                runs[count, 2], runs[count, 3] = min(stop * span, sizes[member]), slot * stride + first * span
                count += 1
    return runs[:count]


class TileRing:
    """The bookkeeping of a ring of `slots` tiles of `stride` pixels. Tile n goes in slot n modulo their number.

    A tile is decoded whole when it is first needed. Once its owner marks it `resumable`, only those of its spans that
    a box covers are asked for again, if they have left the ring. So neither time nor memory depends on how boxes
    overlap. The tiles of a cube may be `depth` planes deep, and the image is their plane number `plane`.
    """

    def __init__(self, shape: tuple[int, int], tile_shape: tuple[int, int], block: int, depth: int, plane: int) -> None:
        self._shape, self._tile_shape, self._plane = shape, tile_shape, plane
        heights, widths = (
            np.diff([*range(0, whole, part), whole]) for whole, part in zip(shape, tile_shape, strict=True)
        )
        self.sizes, self.across = depth * np.outer(heights, widths).ravel(), len(widths)
        self.stride = int(self.sizes[0])
        self.span = block * math.ceil(max(_SHORTEST_SPAN, self.sizes.sum() / _MOST_SPANS) / block)
        self.spans = math.ceil(self.stride / self.span)
        self.resumable = np.zeros(len(self.sizes), bool)
        usual_group = _ROWS_IN_A_GROUP if tile_shape[0] == 1 else _TILES_IN_A_GROUP
        self._group = max(min(usual_group, _MOST_PIXELS_IN_A_GROUP // self.stride), 1)
        rows = max(MIN_RING_ROWS, RING_BYTES // (4 * shape[1])) // depth
        tiles_down = max(rows // tile_shape[0], 1)
        self._strip_rows = tiles_down * tile_shape[0]
        overhang = 2 * (self._group - 1)  # of the groups at a strip's two ends
        self.slots = min(tiles_down * self.across + overhang, len(self.sizes))
        self._held = np.full((self.slots, self.spans), -1, np.int32)

    def strips(self, top: int, bottom: int) -> Iterator[tuple[int, int]]:
        """Cut a range of rows into ranges that fit in the ring."""
        while top < bottom:
            stop = min(top - top % self._tile_shape[0] + self._strip_rows, bottom)
            yield top, stop
            top = stop

    def claim(self, top: int, bottom: int, left: int, right: int) -> tuple[np.ndarray, np.ndarray]:
        """The pieces of a box that lies in one strip, and the runs to decode before they are read.

        A piece is a tile's number, a pixel of it, and a number of pixels; in turn they make up the box. For a run, see
        `decode_rice`.
        """
        pieces = _pieces(self._shape, self._tile_shape, self._plane, top, bottom, left, right)
        return pieces, _claim(pieces, self.sizes, self.resumable, self._held, self.span, self._group, self.stride)

    def forget(self) -> None:
        """Empty the ring, because what was claimed could not be decoded."""
        self._held[:] = -1


@kernel
def gather(pieces: np.ndarray, ring: np.ndarray, out: np.ndarray) -> None:
    """Copy pieces, one after another, from a ring (slot, pixel)."""
    done = 0
    for piece in range(len(pieces)):
        slot, first, count = pieces[piece, 0] % len(ring), pieces[piece, 1], pieces[piece, 2]
        for pixel in range(count):
            out[np.uint64(done + pixel)] = ring[slot, np.uint64(first + pixel)]
        done += count
