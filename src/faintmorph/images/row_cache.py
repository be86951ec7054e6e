"""A ring of decoded rows, for an image that can only be decoded a whole row at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

_USUAL_RING_BYTES, _FEWEST_RING_ROWS = 24 * 2**20, 640
_LARGEST_RING_BYTES = 72 * 2**20  # a tile may have nine such layers, and a worker should stay under 1 GB
_HEADROOM = 1.25  # a ring that a box outgrows becomes this many times as tall as the box


class RowCache:
    """An image whose rows are decoded on demand into a ring. Boxes taken in order of y decode no row twice.

    `decode` gives whole rows, `block` at a time. A slice may be a view of the ring, so copy it before taking another.
    """

    def __init__(
        self, decode: Callable[[slice], np.ndarray], shape: tuple[int, ...], dtype: Any, block: int = 1
    ) -> None:
        self.shape, self._decode, self._block = shape, decode, block
        self._ring, self._held = np.empty((0, shape[1]), dtype), list[int]()
        self._run = (0, 0)  # rows known to be in the ring, which saves looking at each
        self._grow(max(_FEWEST_RING_ROWS, _USUAL_RING_BYTES // (4 * shape[1])))

    def _grow(self, rows: int) -> None:
        """Make room for about this many rows, and keep those that are held."""
        block, old, held = self._block, self._ring, self._held
        blocks = min(-(-self.shape[0] // block), max(3, rows // block))
        if blocks <= len(held):
            return
        self._ring, self._held, self._run = np.empty((blocks * block, self.shape[1]), old.dtype), [-1] * blocks, (0, 0)
        for slot, row in enumerate(held):
            if row >= 0:
                self._ring[row % len(self._ring) :][:block] = old[slot * block :][:block]
                self._held[row // block % blocks] = row

    def make_room(self, rows: int) -> None:
        """Grow to hold this many rows, within the limit."""
        if rows > len(self._ring):
            self._grow(min(int(_HEADROOM * rows), _LARGEST_RING_BYTES // (4 * self.shape[1])))

    def _rows(self, top: int, bottom: int) -> np.ndarray:
        """Decoded rows that do not pass the end of the ring."""
        block, held = self._block, self._held
        start = top - top % len(self._ring)
        low, high = self._run if start <= self._run[0] <= top <= self._run[1] else (top, top)
        for row in range(high - high % block, bottom, block):
            slot = row - start
            if held[slot // block] != row:
                count = min(block, self.shape[0] - row)
                self._ring[slot : slot + count] = self._decode(slice(row, row + count))
                held[slot // block] = row
        self._run = (low, max(high, bottom))
        return self._ring[top - start : max(bottom, top) - start]

    def __getitem__(self, box: tuple[slice, slice]) -> np.ndarray:
        top, bottom, _ = box[0].indices(self.shape[0])
        left, right, _ = box[1].indices(self.shape[1])
        self.make_room(bottom - top)
        wrap = (top // len(self._ring) + 1) * len(self._ring)
        if bottom > wrap:
            return np.concatenate([self[top:wrap, box[1]].copy(), self[wrap:bottom, box[1]]])
        return self._rows(top, bottom)[:, left:right]
