"""The table and the heap of a tile-compressed image: where each tile's bytes lie, and the bytes themselves."""

import re
import zlib
from itertools import pairwise

import numpy as np

from faintmorph.images.headers import Hdu
from faintmorph.images.open_file import OpenFile
from faintmorph.runtime.errors import InputError

_ITEM_TYPES = {"B": "u1", "I": ">i2", "J": ">i4", "K": ">i8", "E": ">f4", "D": ">f8"}
_DESCRIPTOR_TYPES = {"P": (">u4", 2), "Q": (">u8", 2)}  # a number of items, and their offset in the heap
_FORM = re.compile(r"1?([PQ]?)([BIJKED])(\(\d*\))?")
_MOST_BYTES_A_PIXEL, _MOST_HEADER_BYTES = 16, 128  # no coding comes near these, so a longer tile is damaged
_GZIP = 16 + zlib.MAX_WBITS


def table_types(hdu: Hdu) -> tuple[np.dtype, dict[str, np.dtype]] | None:
    """The type of a row of the table, and that of the items of each column that points into the heap.

    None if a column is neither one number nor such a pointer.
    """
    fields, items = [], {}
    for number in range(1, hdu.own("TFIELDS") + 1):
        if not (form := _FORM.fullmatch(str(hdu.own(f"TFORM{number}")).strip())):
            return None
        name = str(hdu.own(f"TTYPE{number}"))
        fields.append((name, _DESCRIPTOR_TYPES.get(form[1], _ITEM_TYPES[form[2]])))
        if form[1]:
            items[name] = np.dtype(_ITEM_TYPES[form[2]])
    return np.dtype(fields), items


def misfit(file: OpenFile, hdu: Hdu) -> InputError:
    """The error for a header that contradicts itself or its table."""
    return InputError(file.path, f"is damaged: the header of HDU {hdu.index} does not fit its compressed blocks")


class Heap:
    """The tiles, with `sizes` pixels each, that an HDU's table points to from its row `first_tile` on.

    `table` holds those rows. `lengths` gives each tile's bytes of codes, of which a tile of plain numbers has none.
    Bytes are read and not mapped, so a file that is cut short meanwhile is only an error.
    """

    def __init__(self, file: OpenFile, hdu: Hdu, first_tile: int, sizes: np.ndarray) -> None:
        self._file, self._hdu, self._first_tile = file, hdu, first_tile
        types = table_types(hdu)
        assert types is not None
        row, self._types = types
        table_bytes = row.itemsize * hdu.own("NAXIS2")
        start, stop = hdu.own("THEAP", table_bytes), table_bytes + hdu.own("PCOUNT")
        if row.itemsize != hdu.own("NAXIS1") or not (isinstance(start, int) and table_bytes <= start <= stop):
            raise misfit(file, hdu)
        file.require_bytes(hdu.offset + stop)
        self._offset, self._size = hdu.offset + start, stop - start
        self.table = np.empty(len(sizes), row)
        file.read_into(self.table.view(np.uint8), hdu.offset + first_tile * row.itemsize)
        self._extents = {name: self._extents_of(name, sizes) for name in self._types}
        self._starts, self.lengths = self._extents["COMPRESSED_DATA"]
        self._edges = np.append(0, self.lengths.cumsum())  # as if the tiles lay one after another, as most do
        coded = np.flatnonzero(self.lengths)
        self._jumps = coded[np.diff((self._starts - self._edges[:-1])[coded], prepend=-1) != 0]

    def _extents_of(self, column: str, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each tile's first byte in the heap, and its number of bytes."""
        items, offsets = self.table[column].astype(float).T  # so that no sum overflows
        starts, lengths = np.where(items > 0, offsets, 0), items * self._types[column].itemsize
        if (outside := starts + lengths > self._size).any():
            raise self.damaged(int(outside.argmax()), "lies outside the HDU")
        if (too_long := lengths > _MOST_BYTES_A_PIXEL * sizes + _MOST_HEADER_BYTES).any():
            raise self.damaged(int(too_long.argmax()))
        return starts.astype(np.int64), lengths.astype(np.int64)

    def damaged(self, tile: int, cause: str = "cannot be decoded") -> InputError:
        """The error for a damaged tile."""
        where = f"compressed block {self._first_tile + tile + 1:,} of HDU {self._hdu.index}"
        return InputError(self._file.path, f"is damaged: {where} {cause}; fetch the file again")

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
            self._file.read_into(part, self._offset + self._starts.item(start))
        return codes, edges

    def plain_tile(self, tile: int, pixels: int, dtype: np.dtype) -> np.ndarray:
        """A tile that could not be quantised, such as a constant one. It is gzipped, or in old files left as it was."""
        for column in ("GZIP_COMPRESSED_DATA", "UNCOMPRESSED_DATA"):
            if column not in self._extents or not (length := self._extents[column][1].item(tile)):
                continue
            stored = np.empty(length, np.uint8)
            self._file.read_into(stored, self._offset + self._extents[column][0].item(tile))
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
