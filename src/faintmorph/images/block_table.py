"""The table of a tile-compressed image, which says where in the heap each tile's bytes lie."""

import re

import numpy as np
from astropy.io import fits

from faintmorph.images import limits
from faintmorph.images.headers import Hdu
from faintmorph.images.open_file import StoredBytes
from faintmorph.images.structure import MISFIT, damaged
from faintmorph.runtime.errors import InputError

CODES = "COMPRESSED_DATA"  #: the column that every such table has
TOO_LONG = "cannot be decoded, as it unpacks to more than its pixels"

_ITEM_TYPES = {"B": "u1", "I": ">i2", "J": ">i4", "K": ">i8", "E": ">f4", "D": ">f8"}
_DESCRIPTOR_TYPES = {"P": (">u4", 2), "Q": (">u8", 2)}  # a number of items, and their offset in the heap
_FORM = re.compile(r"1?([PQ]?)([BIJKED])(\(\d*\))?")
_MOST_BYTES_A_PIXEL, _MOST_HEADER_BYTES = 16, 128  # no coding comes near these, so a longer tile is damaged


def table_types(hdu: Hdu) -> tuple[np.dtype, dict[str, np.dtype]]:
    """The type of a row of the table, and that of the items of each column that points into the heap."""
    fields, items = [], {}
    for number in range(1, hdu.own("TFIELDS") + 1):
        name, stated = str(hdu.own(f"TTYPE{number}")), str(hdu.own(f"TFORM{number}")).strip()
        if form := _FORM.fullmatch(stated):
            fields.append((name, _DESCRIPTOR_TYPES.get(form[1], _ITEM_TYPES[form[2]])))
            if form[1]:
                items[name] = np.dtype(_ITEM_TYPES[form[2]])
        else:  # the standard has no such column, so only its width matters
            fields.append((name, f"V{fits.Column('any', stated).dtype.itemsize}"))
    return np.dtype(fields), items


def misfit(file: StoredBytes, hdu: Hdu) -> InputError:
    """The error for a header that contradicts its table."""
    return damaged(file.path, f"the header of HDU {hdu.index} {MISFIT}")


class BlockTable:
    """The `rows` of an HDU's table from `first_tile` on, for tiles of `sizes` pixels. They all lie within its heap.

    For each column that points into the heap, `extents` gives each tile's first byte in the file and its number of
    bytes, and `item_types` the type of its items.
    """

    def __init__(self, file: StoredBytes, hdu: Hdu, first_tile: int, sizes: np.ndarray) -> None:
        self.file, self._hdu, self.first_tile, self.sizes = file, hdu, first_tile, sizes
        row, self.item_types = table_types(hdu)
        table_bytes = row.itemsize * hdu.own("NAXIS2")
        start, stop = hdu.own("THEAP", table_bytes), table_bytes + hdu.own("PCOUNT", 0)
        has_heap = CODES in self.item_types and isinstance(start, int) and table_bytes <= start <= stop
        if row.itemsize != hdu.own("NAXIS1") or not has_heap:
            raise misfit(file, hdu)
        limits.require_block_table_size(file.path, row.itemsize * len(sizes))
        file.require_bytes(hdu.offset + stop)
        self.rows = np.empty(len(sizes), row)
        file.read_into(self.rows.view(np.uint8), hdu.offset + first_tile * row.itemsize)
        self.extents = {name: self._extents_of(name, hdu.offset + start, stop - start) for name in self.item_types}

    def _extents_of(self, column: str, heap_start: int, heap_bytes: int) -> tuple[np.ndarray, np.ndarray]:
        items, offsets = self.rows[column].astype(float).T  # so that no sum overflows
        starts, lengths = np.where(items > 0, offsets, 0), items * self.item_types[column].itemsize
        if (outside := starts + lengths > heap_bytes).any():
            raise self.damaged(int(outside.argmax()), "lies outside the HDU")
        if (too_long := lengths > _MOST_BYTES_A_PIXEL * self.sizes + _MOST_HEADER_BYTES).any():
            raise self.damaged(int(too_long.argmax()), TOO_LONG)
        return heap_start + starts.astype(np.int64), lengths.astype(np.int64)

    def damaged(self, tile: int, cause: str = "cannot be decoded") -> InputError:
        """The error for a damaged tile."""
        where = f"compressed block {self.first_tile + tile + 1:,} of HDU {self._hdu.index}"
        return damaged(self.file.path, f"{where} {cause}")
