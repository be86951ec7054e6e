"""Tile-compressed images that our decoders do not cover, such as those in GZIP or HCOMPRESS, read by astropy.

Astropy trusts the table and the codes, and a flipped bit there can crash the interpreter. So they are checked first.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from astropy.io import fits

from faintmorph.images import limits
from faintmorph.images.block_table import CODES, TOO_LONG, BlockTable
from faintmorph.images.headers import Hdu
from faintmorph.images.regions import slices_of_regions
from faintmorph.images.row_cache import RowCache

Opener = Callable[[], fits.CompImageHDU]  #: opens an HDU in astropy

_FEWEST_ROWS = 16  # astropy takes long over each call
_HELD_PIXELS = 12 * 2**20  # the rows of a batch are all kept if they have no more than this
_HARMLESS_GZIP_BYTES = 2**18  # gzip unpacks to at most 1,032 times its length
_WIDEST_PIXEL = 8


def _number_at(table: BlockTable, offset: int, dtype: str) -> int:
    stored = np.empty(1, dtype)
    table.file.read_into(stored.view(np.uint8), offset)
    return int(stored[0])


def _require_no_gzip_bomb(table: BlockTable, column: str) -> None:
    """A gzipped tile ends with the length of what it holds."""
    starts, lengths = table.extents[column]
    for tile in np.flatnonzero(lengths > _HARMLESS_GZIP_BYTES).tolist():
        if _number_at(table, starts.item(tile) + lengths.item(tile) - 4, "<u4") > _WIDEST_PIXEL * table.sizes[tile]:
            raise table.damaged(tile, TOO_LONG)


def _require_hcompress_sizes(table: BlockTable) -> None:
    """A tile states its own sides, after two bytes that mark its start. Astropy 7 overruns its memory by them."""
    starts, lengths = table.extents[CODES]
    for tile in np.flatnonzero(lengths).tolist():
        if math.prod(_number_at(table, starts.item(tile) + at, ">u4") for at in (2, 6)) != table.sizes.item(tile):
            raise table.damaged(tile, "is of the wrong size")


def checked_image(table: BlockTable, hdu: Hdu, opener: Opener) -> fits.CompImageHDU:
    """Hand an HDU to astropy, which may then decode the tiles of `table`, and no others."""
    limits.require_block_table_size(table.file.path, hdu.own("NAXIS1") * hdu.own("NAXIS2"))  # it reads every row
    method = str(hdu.own("ZCMPTYPE"))
    for column in table.extents:
        if "GZIP" in (method if column == CODES else column):
            _require_no_gzip_bomb(table, column)
    if method == "HCOMPRESS_1":
        _require_hcompress_sizes(table)
    return opener()


class SectionRows:
    """A `checked_image`, or the plane of such a cube that has the indices `leading`."""

    def __init__(self, hdu: fits.CompImageHDU, leading: tuple[Any, ...]) -> None:
        self.shape, self._leading, self._hdu = hdu.shape[-2:], leading, hdu

    @cached_property
    def _rows(self) -> RowCache:
        section, leading, tile_rows = self._hdu.section, self._leading, int(self._hdu.tile_shape[-2])
        dtype, block = section[(*leading, slice(0, 1))].dtype, math.ceil(_FEWEST_ROWS / tile_rows) * tile_rows
        return RowCache(lambda rows: section[(*leading, rows)], self.shape, dtype, block)

    def __getitem__(self, box: tuple[slice, slice]) -> np.ndarray:
        return self._rows[box]

    def regions(self, bounds: np.ndarray) -> np.ndarray:
        """See `stored_regions`. The rows of a compact batch are all kept, since more regions of them tend to follow."""
        if len(bounds) and (rows := int(bounds[:, 1].max() - bounds[:, 0].min())) * self.shape[1] <= _HELD_PIXELS:
            self._rows.make_room(rows)
        return slices_of_regions(self, bounds)
