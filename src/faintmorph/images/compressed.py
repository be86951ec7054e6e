"""Reading boxes from tile-compressed FITS images, decoding only the tiles that they touch.

Rice and PLIO, which surveys use, have decoders of our own: they are several times as fast as astropy's, and notice
damage. Astropy reads the other kinds.
"""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from astropy.io import fits

from faintmorph.images import quantisation
from faintmorph.images.headers import Hdu
from faintmorph.images.heap import Heap, misfit, table_types
from faintmorph.images.open_file import OpenFile
from faintmorph.images.regions import checked_starts, slice_by_regions, slices_of_regions
from faintmorph.images.rice import MOST_BYTES
from faintmorph.images.row_cache import RowCache
from faintmorph.images.tile_groups import CodedGroup, PlainGroup, RiceGroups, plio_group
from faintmorph.images.tiling import Tiling
from faintmorph.runtime.errors import InputError

_PIXEL_TYPES = {8: "u1", 16: "i2", 32: "i4", -32: "f4", -64: "f8"}
_FEWEST_ROWS = 16  # astropy takes long over each call
_HELD_PIXELS = 12 * 2**20  # the tiles of this many stay in memory, which is 10 MB of a DES image's codes
_LARGEST_TILE, _LARGEST_BLOCK = 2**28, 2**16  # pixels; the standard's blocks have 16 or 32


class SectionRows:
    """Any compressed image, or the plane of a cube that has the indices `leading`, through astropy."""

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


def _count(value: Any) -> int:
    """A card's value as a whole number, or 0 if it is none."""
    try:
        return int(value)
    except (TypeError, ValueError, OverflowError):
        return 0


def _option(hdu: Hdu, name: str, default: int) -> int:
    """A setting of the compression algorithm."""
    numbers = [key.removeprefix("ZNAME") for key in hdu.cards if key.startswith("ZNAME")]
    values = {str(hdu.own(f"ZNAME{number}")).upper(): hdu.own(f"ZVAL{number}") for number in numbers}
    return _count(values.get(name, default))


def _tile_shape(hdu: Hdu) -> list[int]:
    """The shape of a whole tile, slowest axis first. It is one row unless the header says otherwise."""
    stated = [hdu.own(f"ZTILE{axis}", hdu.shape[-1] if axis == 1 else 1) for axis in range(len(hdu.shape), 0, -1)]
    return [min(_count(side), whole) for side, whole in zip(stated, hdu.shape, strict=True)]


def _plane_among_tiles(hdu: Hdu, leading: tuple[int, ...]) -> tuple[int, int, int]:
    """Which layer of a cube's tiles holds a plane, how many planes deep that layer is, and which of them it is."""
    layer, depth, plane = 0, 1, 0
    for index, whole, side in zip(leading, hdu.shape[:-2], _tile_shape(hdu)[:-2], strict=True):
        own_side = min(side, whole - index // side * side)
        layer = layer * math.ceil(whole / side) + index // side
        depth, plane = depth * own_side, plane * own_side + index % side
    return layer, depth, plane


def _require_decodable(file: OpenFile, hdu: Hdu, block: int) -> None:
    """Refuse a header whose tiles do not make up its image, or are over the limits of size."""
    tile_shape = _tile_shape(hdu)
    counts = [-(-whole // side) if side > 0 else 0 for whole, side in zip(hdu.shape, tile_shape, strict=True)]
    if not (0 < math.prod(counts) == hdu.own("NAXIS2") <= file.size and block > 0):
        raise misfit(file, hdu)
    if (pixels := math.prod(tile_shape)) > _LARGEST_TILE:
        raise _over_the_limit(file, hdu, f"blocks of {pixels:,} pixels", _LARGEST_TILE)
    if min(block, pixels) > _LARGEST_BLOCK:
        raise _over_the_limit(file, hdu, f"a BLOCKSIZE of {block:,}", _LARGEST_BLOCK)


def _over_the_limit(file: OpenFile, hdu: Hdu, what: str, limit: int) -> InputError:
    return InputError(file.path, f"has HDU {hdu.index} compressed with {what}, and the limit is {limit:,}; unpack it")


class DecodedImage:
    """An image compressed by Rice or PLIO, or the plane of such a cube that has the indices `leading`.

    Every read gives a new array, with astropy's values bit for bit. One that needs a damaged tile raises `InputError`.
    No decoded pixels are kept, so neither time nor memory depends on how regions overlap, or on their order.
    """

    def __init__(self, file: OpenFile, hdu: Hdu, leading: tuple[Any, ...]) -> None:
        self.shape, self._dtype = (hdu.shape[-2], hdu.shape[-1]), np.dtype(_PIXEL_TYPES[hdu.bitpix])
        tile_shape, block = _tile_shape(hdu), _option(hdu, "BLOCKSIZE", 32)
        _require_decodable(file, hdu, block)
        layer, depth, plane = _plane_among_tiles(hdu, leading)
        self._tiling = tiling = Tiling(self.shape, (tile_shape[-2], tile_shape[-1]), depth, plane)
        first_tile = layer * len(tiling.sizes)
        self._heap = heap = Heap(file, hdu, first_tile, tiling.sizes)
        if (longest := int(heap.lengths.max())) > MOST_BYTES:
            raise _over_the_limit(file, hdu, f"blocks of {longest:,} bytes", MOST_BYTES)
        self._coded, self._all_coded = heap.lengths > 0, bool(heap.lengths.all())

        self._quantisation, self._blank = None, hdu.own("BLANK", hdu.own("ZBLANK"))
        if hdu.bitpix < 0:
            self._quantisation, self._blank = quantisation.Quantisation(hdu, heap.table, first_tile, self._coded), None
        self._scale, self._zero = hdu.own("BSCALE", 1), hdu.own("BZERO", 0)
        self._out_type = self._dtype if self._quantisation else np.dtype(np.int32)

        self._is_rice = hdu.own("ZCMPTYPE") != "PLIO_1"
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
            raise self._heap.damaged(self._tiling.tiles_of(group).start + needed.item(0))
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


def direct_reader(hdu: Hdu) -> type[DecodedImage] | None:
    """The class that reads this HDU's heap directly, if our decoders cover its layout."""
    if not (types := table_types(hdu)):
        return None
    stated = set(types[0].names or ())
    if hdu.bitpix < 0:
        quantised = "ZSCALE" in stated or hdu.own("ZSCALE") is not None
        known = quantised and quantisation.method_of(hdu) in quantisation.METHODS
    else:
        known = not stated & {"ZSCALE", "ZBLANK"}
    item = types[1].get("COMPRESSED_DATA", np.dtype(object)).str
    rice = hdu.own("ZCMPTYPE") in ("RICE_1", "RICE_ONE") and item == "|u1" and _option(hdu, "BYTEPIX", 4) in (1, 2, 4)
    plio = hdu.own("ZCMPTYPE") == "PLIO_1" and item == ">i2" and hdu.bitpix > 0
    return DecodedImage if (rice or plio) and known and hdu.bitpix in _PIXEL_TYPES else None
