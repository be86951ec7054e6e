"""Reading boxes from tile-compressed FITS images, decoding only the tiles that they touch.

Rice and PLIO, which surveys use, have decoders of our own: they are several times as fast as astropy's, and notice
damage. Astropy reads the other kinds.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from astropy.io import fits

from faintmorph.images import quantisation
from faintmorph.images.headers import Hdu
from faintmorph.images.heap import Heap, array_columns
from faintmorph.images.plio import decode_plio
from faintmorph.images.rice import decode_rice
from faintmorph.images.row_cache import RowCache
from faintmorph.images.tile_ring import TileRing, gather
from faintmorph.runtime.errors import InputError

_PIXEL_TYPES = {8: "u1", 16: "i2", 32: "i4", -32: "f4", -64: "f8"}
_FEWEST_ROWS = 16  # astropy takes long over each call
_SHORT_LIST_BYTES = 256  # a PLIO list no longer than this is quicker to go through again than its tile is to fill
_LARGEST_BLOCK = 2**31 - 1


class SectionRows:
    """Any compressed image, or the plane of a cube that has the indices `leading`, through astropy."""

    def __init__(self, hdu: fits.CompImageHDU, leading: tuple[Any, ...]) -> None:
        self.shape, self.leading, self._hdu = hdu.shape[-2:], leading, hdu

    @cached_property
    def _rows(self) -> RowCache:
        section, leading, tile_rows = self._hdu.section, self.leading, int(self._hdu.tile_shape[-2])
        dtype, block = section[(*leading, slice(0, 1))].dtype, math.ceil(_FEWEST_ROWS / tile_rows) * tile_rows
        return RowCache(lambda rows: section[(*leading, rows)], self.shape, dtype, block)

    def __getitem__(self, box: tuple[slice, slice]) -> np.ndarray:
        return self._rows[box]


def _option(hdu: Hdu, name: str, default: int) -> int:
    """A setting of the compression algorithm."""
    numbers = [key.removeprefix("ZNAME") for key in hdu.cards if key.startswith("ZNAME")]
    values = {str(hdu.own(f"ZNAME{number}")).upper(): hdu.own(f"ZVAL{number}") for number in numbers}
    return int(values.get(name, default))


def _tile_shape(hdu: Hdu) -> list[int]:
    """The shape of a whole tile, slowest axis first. It is one row unless the header says otherwise."""
    stated = [hdu.own(f"ZTILE{axis}", hdu.shape[-1] if axis == 1 else 1) for axis in range(len(hdu.shape), 0, -1)]
    return [min(int(side), whole) for side, whole in zip(stated, hdu.shape, strict=True)]


def _plane_among_tiles(hdu: Hdu, leading: tuple[int, ...]) -> tuple[int, int, int]:
    """Which layer of a cube's tiles holds a plane, how many planes deep that layer is, and which of them it is."""
    layer, depth, plane = 0, 1, 0
    for index, whole, side in zip(leading, hdu.shape[:-2], _tile_shape(hdu)[:-2], strict=True):
        own_side = min(side, whole - index // side * side)
        layer = layer * math.ceil(whole / side) + index // side
        depth, plane = depth * own_side, plane * own_side + index % side
    return layer, depth, plane


class DecodedImage:
    """An image compressed by Rice or PLIO. Every slice is a new array, with astropy's values bit for bit.

    `table` is the HDU's, as it is stored. For a cube, `general` opens the plane that is meant. A damaged tile raises
    `InputError`.
    """

    def __init__(self, path: str, hdu: Hdu, table: np.ndarray, general: Callable[[], SectionRows]) -> None:
        self.shape, self._dtype = (hdu.shape[-2], hdu.shape[-1]), np.dtype(_PIXEL_TYPES[hdu.bitpix])
        tile_shape, self._is_rice = _tile_shape(hdu), hdu.own("ZCMPTYPE") != "PLIO_1"
        self._block, self._pixel_bytes = _option(hdu, "BLOCKSIZE", 32), _option(hdu, "BYTEPIX", 4)
        counts = [math.ceil(whole / side) if side > 0 else 0 for whole, side in zip(hdu.shape, tile_shape, strict=True)]
        if not (0 < math.prod(counts) == len(table) and 0 < self._block <= _LARGEST_BLOCK):
            raise InputError(path, f"is damaged: the header of HDU {hdu.index} does not fit its compressed blocks")
        layer, depth, plane = _plane_among_tiles(hdu, general().leading if len(hdu.shape) > 2 else ())
        self._tile_rows = tile_shape[-2]
        self._ring = ring = TileRing(self.shape, (tile_shape[-2], tile_shape[-1]), self._block, depth, plane)
        first_tile = layer * len(ring.sizes)
        table = table[first_tile : first_tile + len(ring.sizes)]
        self._heap = Heap(path, hdu, table, first_tile)
        starts, stops = self._heap.extents["COMPRESSED_DATA"].T
        self._tiles, self._coded = np.column_stack([starts, stops, ring.sizes]), stops > starts
        if not self._is_rice:
            ring.resumable[:] = self._coded & (stops - starts <= _SHORT_LIST_BYTES)

        self._integers = np.empty((ring.slots, ring.stride), np.int32)
        self._bookmarks = np.empty((len(table) if self._is_rice else 0, ring.spans, 2), np.int64)
        self._quantisation, self._plain, self._blank = None, self._integers, hdu.own("BLANK", hdu.own("ZBLANK"))
        if hdu.bitpix < 0:
            self._quantisation, self._blank = quantisation.Quantisation(hdu, table, first_tile, self._coded), None
            self._plain = np.empty((0 if self._coded.all() else ring.slots, ring.stride), self._dtype)
        self._scale, self._zero = hdu.own("BSCALE", 1), hdu.own("BZERO", 0)

    def __getitem__(self, box: tuple[slice, slice]) -> np.ndarray:
        top, bottom, _ = box[0].indices(self.shape[0])
        left, right, _ = box[1].indices(self.shape[1])
        values = np.empty((max(bottom - top, 0), max(right - left, 0)), self._plain.dtype)
        for start, stop in self._ring.strips(top, bottom) if values.size else ():
            pieces, runs = self._ring.claim(start, stop, left, right)
            if len(runs):
                try:
                    self._decode(runs)
                except BaseException:
                    self._ring.forget()
                    raise
            out = values[start - top : stop - top].ravel()
            if self._quantisation:
                self._quantisation.undo(pieces, self._integers, self._plain, out)
            else:
                gather(pieces, self._integers, out)
        return self._scaled(values.astype(self._dtype, copy=False))

    def _decode(self, runs: np.ndarray) -> None:
        """Fill the ring with these runs; see `decode_rice`."""
        heap, tiles, out = self._heap, self._tiles, self._integers.ravel()
        if not (coded := self._coded[runs[:, 0]]).all():
            for tile, _, pixels, at in runs[~coded].tolist():
                self._plain.ravel()[at : at + pixels] = heap.plain_tile(tile, pixels, self._dtype)
            if not len(runs := runs[coded]):
                return
        heap.note_reading(tiles.item(runs[0, 0], 0), tiles.item(runs[-1, 0], 1))
        if self._is_rice:
            span = self._ring.span
            damaged = decode_rice(heap.bytes, tiles, runs, out, self._pixel_bytes, self._block, span, self._bookmarks)
        else:
            damaged = decode_plio(heap.bytes, tiles, runs, out)
        if damaged >= 0:
            raise heap.damaged(damaged)
        self._ring.resumable[runs[:, 0]] = True

    def _scaled(self, stored: np.ndarray) -> np.ndarray:
        """Apply BSCALE, BZERO and BLANK, in the precision that astropy does."""
        if (self._scale, self._zero, self._blank) == (1, 0, None):
            return stored
        unsigned = (1, 2 ** (8 * stored.itemsize - 1), None)  # how FITS stores unsigned integers
        if stored.dtype.kind == "i" and (self._scale, self._zero, self._blank) == unsigned:
            return stored.view(f"u{stored.itemsize}") + int(self._zero)
        values = stored.astype(np.promote_types(stored.dtype, np.float32))
        values *= self._scale
        values += self._zero
        if self._blank is not None:
            values[stored == self._blank] = np.nan
        return values

    def _by_row(self, of_tiles: np.ndarray, combine: Callable[..., np.ndarray]) -> np.ndarray:
        """Combine a value for each tile into one for each row of pixels."""
        return combine(of_tiles.reshape(-1, self._ring.across), axis=1).repeat(self._tile_rows)[: self.shape[0]]

    @cached_property
    def _positive_rows(self) -> np.ndarray:
        if self._quantisation and self._scale > 0 and self._zero >= 0:
            return self._by_row(self._quantisation.surely_positive(), np.all)
        return np.zeros(self.shape[0], bool)

    @cached_property
    def _largest_zeros(self) -> np.ndarray | None:
        if self._quantisation and (of_tiles := self._quantisation.largest_zero()).any():
            return self._by_row(of_tiles * abs(self._scale), np.max)[:, None]
        return None

    def surely_positive(self, rows: slice) -> bool:
        """Whether every pixel of these rows is above 0, as far as the table tells without decoding them."""
        return bool(self._positive_rows[rows].all())

    def largest_zero(self, rows: slice) -> np.ndarray | float:
        """The most that a pixel of 0 can read as, in each of these rows. Only the second dither keeps zeros exact."""
        return 0.0 if self._largest_zeros is None else self._largest_zeros[rows]


def direct_reader(hdu: Hdu) -> type[DecodedImage] | None:
    """The class that reads this HDU's heap directly, if our decoders cover its layout."""
    stated = {hdu.own(f"TTYPE{index + 1}") for index in range(hdu.own("TFIELDS"))}
    if hdu.bitpix < 0:
        quantised = "ZSCALE" in stated or hdu.own("ZSCALE") is not None
        known = quantised and quantisation.method_of(hdu) in quantisation.METHODS
    else:
        known = not stated & {"ZSCALE", "ZBLANK"}
    item = array_columns(hdu).get("COMPRESSED_DATA", np.dtype(object)).str
    rice = hdu.own("ZCMPTYPE") in ("RICE_1", "RICE_ONE") and item == "|u1" and _option(hdu, "BYTEPIX", 4) in (1, 2, 4)
    plio = hdu.own("ZCMPTYPE") == "PLIO_1" and item == ">i2"
    return DecodedImage if (rice or plio) and known and hdu.bitpix in _PIXEL_TYPES else None
