"""The heap of a tile-compressed image: the bytes of its tiles."""

import zlib
from itertools import pairwise

import numpy as np

from faintmorph.images.block_table import CODES, BlockTable

_GZIP = 16 + zlib.MAX_WBITS


class Heap:
    """The tiles that a table points to. `lengths` gives each one's bytes of codes; a tile of plain numbers has none.

    Bytes are read and not mapped, so a file that is cut short meanwhile is only an error.
    """

    def __init__(self, table: BlockTable) -> None:
        self._table, self._file = table, table.file
        self._starts, self.lengths = table.extents[CODES]
        self._edges = np.append(0, self.lengths.cumsum())  # as if the tiles lay one after another, as most do
        coded = np.flatnonzero(self.lengths)
        self._jumps = coded[1:][np.diff((self._starts - self._edges[:-1])[coded]) != 0]

    def read(self, tiles: slice, padding: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The codes of these tiles, one after another and followed by `padding` zeros, and the edges between them."""
        edges = self._edges[tiles.start : tiles.stop + 1] - self._edges[tiles.start]
        size = edges.item(-1)
        codes = np.empty(size + padding, np.uint8)
        codes[size:] = 0
        first = tiles.start + int(edges.searchsorted(0, "right")) - 1  # that has any
        jumps = self._jumps[slice(*self._jumps.searchsorted([first + 1, tiles.stop]))].tolist()
        for start, stop in pairwise([first, *jumps, tiles.stop]) if size else ():
            part = codes[edges[start - tiles.start] : edges[stop - tiles.start]]
            self._file.read_into(part, self._starts.item(start))
        return codes, edges

    def plain_tile(self, tile: int, pixels: int, dtype: np.dtype) -> np.ndarray:
        """A tile that could not be quantised, such as a constant one. It is gzipped, or in old files left as it was."""
        for column in ("GZIP_COMPRESSED_DATA", "UNCOMPRESSED_DATA"):
            if column not in self._table.extents or not (length := self._table.extents[column][1].item(tile)):
                continue
            stored = np.empty(length, np.uint8)
            self._file.read_into(stored, self._table.extents[column][0].item(tile))
            if column == "UNCOMPRESSED_DATA":
                values = stored.view(self._table.item_types[column])
            else:
                values = self._gunzipped(tile, stored, pixels, dtype)
            if len(values) != pixels:
                raise self._table.damaged(tile)
            return values
        raise self._table.damaged(tile, "is empty")

    def _gunzipped(self, tile: int, stored: np.ndarray, pixels: int, dtype: np.dtype) -> np.ndarray:
        unpacker = zlib.decompressobj(_GZIP)
        try:
            unpacked = unpacker.decompress(stored.data, 8 * pixels + 1)
        except zlib.error as error:
            raise self._table.damaged(tile) from error
        item_bytes = len(unpacked) / pixels  # CFITSIO may store the pixels in the type that it was handed
        if (
            not unpacker.eof
            or unpacker.unused_data
            or item_bytes not in ((4, 8) if dtype.kind == "f" else (dtype.itemsize,))
        ):
            raise self._table.damaged(tile)
        return np.frombuffer(unpacked, f">{dtype.kind}{item_bytes:.0f}")
