"""The table and the heap of a tile-compressed image: where each tile's bytes lie, and the bytes themselves."""

import mmap
import re
import zlib
from pathlib import Path

import numpy as np

from faintmorph.images.headers import Hdu
from faintmorph.runtime.errors import InputError

_ITEM_TYPES = {"B": "u1", "I": ">i2", "J": ">i4", "K": ">i8", "E": ">f4", "D": ">f8"}
_RESIDENT_BYTES = 16 * 2**20  # mapped pages count as a worker's memory, so they are handed back after this many
_GZIP = 16 + zlib.MAX_WBITS


def array_columns(hdu: Hdu) -> dict[str, np.dtype]:
    """The type of the items in each column of the table that points into the heap."""
    forms = {str(hdu.own(f"TTYPE{n}")): str(hdu.own(f"TFORM{n}")) for n in range(1, hdu.own("TFIELDS") + 1)}
    matches = {name: re.match(r"1?[PQ]([BIJKED])", form) for name, form in forms.items()}
    return {name: np.dtype(_ITEM_TYPES[match[1]]) for name, match in matches.items() if match}


class Heap:
    """The tiles that these rows of an HDU's table point to, the first being its row `first_tile`.

    `bytes` runs from the start of the heap to the end of the file. `extents` gives, for each column, every tile's first
    byte and the one after its last. They are all known to lie in the heap.
    """

    def __init__(self, path: str, hdu: Hdu, table: np.ndarray, first_tile: int) -> None:
        self._path, self._hdu, self._first_tile = path, hdu, first_tile
        self._types = array_columns(hdu)
        table_bytes = hdu.own("NAXIS1") * hdu.own("NAXIS2")
        start = hdu.own("THEAP", table_bytes)
        with Path(path).open("rb") as file:
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self.bytes = np.frombuffer(self._map, np.uint8)[hdu.offset + start :]
        self._size = min(table_bytes + hdu.own("PCOUNT") - start, len(self.bytes))
        self.extents = {name: self._extents(table[name], kind.itemsize) for name, kind in self._types.items()}
        self._lowest_read, self._highest_read = self._size, 0

    def _extents(self, descriptors: np.ndarray, item_bytes: int) -> np.ndarray:
        unsigned = descriptors.astype(f"u{descriptors.itemsize}").astype(float)  # so that no sum overflows
        lengths, starts = unsigned[:, 0] * item_bytes, np.where(unsigned[:, 0] > 0, unsigned[:, 1], 0)
        if (outside := starts + lengths > self._size).any():
            raise self.damaged(int(outside.argmax()), "lies outside the HDU")
        return np.column_stack([starts, starts + lengths]).astype(np.int64)

    def damaged(self, tile: int, cause: str = "cannot be decoded") -> InputError:
        """The error for a damaged tile."""
        where = f"compressed block {self._first_tile + tile + 1:,} of HDU {self._hdu.index}"
        return InputError(self._path, f"is damaged: {where} {cause}; fetch the file again")

    def note_reading(self, *offsets: int) -> None:
        """Say which part of the heap is about to be read, so that only a small part of it stays in memory."""
        lowest, highest = min(self._lowest_read, *offsets), max(self._highest_read, *offsets)
        if highest - lowest > _RESIDENT_BYTES and hasattr(mmap, "MADV_DONTNEED"):
            self._map.madvise(mmap.MADV_DONTNEED)
            lowest, highest = min(offsets), max(offsets)
        self._lowest_read, self._highest_read = lowest, highest

    def plain_tile(self, tile: int, pixels: int, dtype: np.dtype) -> np.ndarray:
        """A tile that could not be quantised, such as a constant one. It is gzipped, or in old files left as it was."""
        for column in ("GZIP_COMPRESSED_DATA", "UNCOMPRESSED_DATA"):
            stored = self.bytes[slice(*self.extents[column][tile])] if column in self.extents else self.bytes[:0]
            if not stored.size:
                continue
            if column == "UNCOMPRESSED_DATA":
                values = stored.view(self._types[column])
            else:
                values = self._gunzipped(tile, stored, pixels, dtype)
            if len(values) != pixels:
                raise self.damaged(tile)
            return values
        raise self.damaged(tile, "is empty")

    def _gunzipped(self, tile: int, stored: np.ndarray, pixels: int, dtype: np.dtype) -> np.ndarray:
        unpacker = zlib.decompressobj(_GZIP)
        try:
            unpacked = unpacker.decompress(stored.data, 8 * pixels + 1)
        except zlib.error as error:
            raise self.damaged(tile) from error
        item_bytes = len(unpacked) / pixels  # CFITSIO may store the pixels in the type that it was handed
        if (
            not unpacker.eof
            or unpacker.unused_data
            or item_bytes not in ((4, 8) if dtype.kind == "f" else (dtype.itemsize,))
        ):
            raise self.damaged(tile)
        return np.frombuffer(unpacked, f">{dtype.kind}{item_bytes:.0f}")
