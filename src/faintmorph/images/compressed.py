"""Reading boxes from tile-compressed FITS images, decoding only the tiles that they touch.

Rice and PLIO, which surveys use, have decoders of our own: they are several times as fast as astropy's, and notice
damage. Astropy reads the other kinds.
"""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from faintmorph.images import limits, quantisation
from faintmorph.images.astropy_codecs import Opener, SectionRows, checked_image
from faintmorph.images.block_table import CODES, BlockTable, misfit, table_types
from faintmorph.images.headers import Hdu
from faintmorph.images.heap import Heap
from faintmorph.images.open_file import StoredBytes
from faintmorph.images.regions import Pixels, checked_starts, slice_by_regions
from faintmorph.images.tile_groups import CodedGroup, PlainGroup, RiceGroups, plio_group
from faintmorph.images.tiling import Tiling, tile_sizes

_PIXEL_TYPES = {8: "u1", 16: "i2", 32: "i4", -32: "f4", -64: "f8"}
_UNSIGNED_ZERO = 2**15  # the BZERO of unsigned 16-bit integers
_HELD_PIXELS = 12 * 2**20  # the tiles of this many stay in memory, which is 10 MB of a DES image's codes


def _option(hdu: Hdu, name: str, default: int) -> int:
    """A setting of the compression algorithm; 0 if it is not a number."""
    numbers = [key.removeprefix("ZNAME") for key in hdu.cards if key.startswith("ZNAME")]
    values = {str(hdu.own(f"ZNAME{number}")).upper(): hdu.own(f"ZVAL{number}") for number in numbers}
    try:
        return int(values.get(name, default))
    except TypeError, ValueError, OverflowError:
        return 0


def _tiles_of_plane(file: StoredBytes, hdu: Hdu, leading: tuple[int, ...]) -> tuple[Tiling, BlockTable]:
    """The tiles of an image, or the layer of a cube's tiles that holds the plane with the indices `leading`."""
    layer, depth, plane = 0, 1, 0
    for index, whole, side in zip(leading, hdu.shape[:-2], hdu.block_shape[:-2], strict=True):
        own_side = min(side, whole - index // side * side)
        layer = layer * math.ceil(whole / side) + index // side
        depth, plane = depth * own_side, plane * own_side + index % side
    tiling = Tiling((hdu.shape[-2], hdu.shape[-1]), (hdu.block_shape[-2], hdu.block_shape[-1]), depth, plane)
    return tiling, BlockTable(file, hdu, layer * len(tiling.sizes), tiling.sizes)


class DecodedImage:
    """An image compressed by Rice or PLIO, or the plane of such a cube that has the indices `leading`.

    Every read gives a new array, with astropy's values bit for bit, unless they are unsigned and in PLIO. One that
    needs a damaged tile raises `InputError`. No decoded pixels are kept, so neither time nor memory depends on how
    regions overlap, or on their order.
    """

    def __init__(self, file: StoredBytes, hdu: Hdu, leading: tuple[Any, ...]) -> None:
        self.shape, self._dtype = (hdu.shape[-2], hdu.shape[-1]), np.dtype(_PIXEL_TYPES[hdu.bitpix])
        if (block := _option(hdu, "BLOCKSIZE", 32)) <= 0:
            raise misfit(file, hdu)
        self._tiling, self._table = tiling, table = _tiles_of_plane(file, hdu, leading)
        heap = Heap(table)
        limits.require_decodable_size(file.path, int(heap.lengths.max()), block, tiling.largest)
        self._coded, self._all_coded = heap.lengths > 0, bool(heap.lengths.all())

        self._quantisation, self._blank = None, hdu.own("BLANK", hdu.own("ZBLANK"))
        if hdu.bitpix < 0:
            self._quantisation = quantisation.Quantisation(hdu, table.rows, table.first_tile, self._coded)
            self._blank = None
        self._scale, self._zero = hdu.own("BSCALE", 1), hdu.own("BZERO", 0)
        self._out_type = self._dtype if self._quantisation else np.dtype(np.int32)

        self._is_rice = hdu.own("ZCMPTYPE") != "PLIO_1"
        if not self._is_rice and (hdu.bitpix, self._zero) == (16, _UNSIGNED_ZERO):
            # PLIO codes nothing below 0, so CFITSIO stores these with their BZERO in them. Astropy adds it again.
            self._dtype, self._zero = np.dtype(np.uint16), 0
        read_group: Callable[[int], CodedGroup] = partial(plio_group, heap, tiling)
        if self._is_rice:
            pixel_bytes = _option(hdu, "BYTEPIX", 4)
            read_group = RiceGroups(heap, tiling, pixel_bytes, min(block, tiling.largest), self._quantisation)
        held = max(_HELD_PIXELS // (tiling.group_tiles * tiling.largest), 2)
        self._coded_group = lru_cache(held)(read_group)
        self._plain_group = lru_cache(held)(partial(PlainGroup, heap, tiling, self._dtype, self._out_type))

    def __getitem__(self, box: tuple[slice, slice]) -> np.ndarray:
        return slice_by_regions(self, box)

    def regions(self, bounds: np.ndarray) -> np.ndarray:
        """See `stored_regions`."""
        starts = checked_starts(bounds, *self.shape)
        values = (np.empty if self._is_rice else np.zeros)(starts.item(-1), self._out_type)
        for group, pieces, places in self._tiling.pieces(bounds, starts):
            if self._all_coded or (coded := self._coded[self._tiling.tiles_of(group)][pieces[:, 0]]).all():
                self._decode(group, pieces, places, values)
                continue
            self._plain_group(group).copy(pieces[~coded], places[~coded], values)
            if coded.any():
                self._decode(group, pieces[coded], places[coded], values)
        return self._scaled(values.astype(self._dtype, copy=False))

    def _decode(self, group: int, pieces: np.ndarray, places: np.ndarray, values: np.ndarray) -> None:
        """Put pieces of a group's coded tiles in their places."""
        damaged, decode = self._coded_group(group)
        if len(damaged) and len(needed := damaged[np.isin(damaged, pieces[:, 0])]):
            raise self._table.damaged(self._tiling.tiles_of(group).start + needed.item(0))
        decode(pieces, places, values)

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

    @cached_property
    def positive_rows(self) -> np.ndarray:
        """For each row, whether all its pixels are above 0, as far as the table tells without decoding them."""
        if self._quantisation and self._scale > 0 and self._zero >= 0:
            return self._tiling.by_row(self._quantisation.surely_positive(), np.logical_and)
        return np.zeros(self.shape[0], bool)

    @cached_property
    def largest_zeros(self) -> np.ndarray:
        """For each row, the most that a pixel of 0 can read as. Only the second dither keeps zeros exact."""
        if self._quantisation:
            return self._tiling.by_row(self._quantisation.largest_zero() * abs(self._scale), np.maximum)
        return np.zeros(self.shape[0])


def _is_decoded_here(hdu: Hdu) -> bool:
    """Whether our decoders cover an HDU's layout."""
    row, item_types = table_types(hdu)
    stated = set(row.names or ())
    if hdu.bitpix < 0:
        quantised = "ZSCALE" in stated or hdu.own("ZSCALE") is not None
        known = quantised and quantisation.method_of(hdu) in quantisation.METHODS
    else:
        known = not stated & {"ZSCALE", "ZBLANK"}
    item = item_types.get(CODES, np.dtype(object)).str
    rice = hdu.own("ZCMPTYPE") in ("RICE_1", "RICE_ONE") and item == "|u1" and _option(hdu, "BYTEPIX", 4) in (1, 2, 4)
    plio = hdu.own("ZCMPTYPE") == "PLIO_1" and item == ">i2" and hdu.bitpix > 0
    return (rice or plio) and known and hdu.bitpix in _PIXEL_TYPES


def open_compressed(file: StoredBytes, hdu: Hdu, leading: tuple[Any, ...], opener: Opener) -> Pixels:
    """A compressed image, or the plane of a cube that has the indices `leading`."""
    if _is_decoded_here(hdu):
        return DecodedImage(file, hdu, leading)
    return SectionRows(checked_image(_tiles_of_plane(file, hdu, leading)[1], hdu, opener), leading)


def read_compressed(file: StoredBytes, hdu: Hdu, opener: Opener) -> np.ndarray:
    """All of a compressed cube."""
    if not _is_decoded_here(hdu):
        return checked_image(BlockTable(file, hdu, 0, tile_sizes(hdu.shape, hdu.block_shape)), hdu, opener).data
    cube = np.empty(0)
    for leading in np.ndindex(hdu.shape[:-2]):
        plane = DecodedImage(file, hdu, leading)[:, :]
        cube = cube if cube.size else np.empty(hdu.shape, plane.dtype)
        cube[leading] = plane
    return cube
