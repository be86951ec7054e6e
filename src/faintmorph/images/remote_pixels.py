"""The pixels of a file that is on a server: from a copy of all of it if there must be one, or else row by row."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.io import fits

from faintmorph.images.headers import Hdu, is_npy
from faintmorph.images.heap import Heap
from faintmorph.images.regions import Pixels
from faintmorph.images.tiles import Layer
from faintmorph.runtime.copies import PartialCopy, is_read_in_parts, partial_copy, whole_copy
from faintmorph.runtime.urls import Url
from faintmorph.runtime.zipped import is_zipped

if TYPE_CHECKING:
    from faintmorph.images.planes import LayerReader

_FITS_BLOCK = 2880
_FROM_THE_TABLE = ("surely_positive", "largest_zero")  # what a compressed image can tell without any of its pixels


class _FetchedRows:
    """An image in a partial copy, whose rows are fetched just before they are read."""

    def __init__(self, shape: tuple[int, int], pixels: Any, fetch: Callable[[int, int], None]) -> None:
        self.shape, self._pixels, self._fetch = shape, pixels, fetch
        for name in _FROM_THE_TABLE:
            setattr(self, name, getattr(pixels, name, None))

    def __getitem__(self, box: tuple[slice, slice]) -> np.ndarray:
        top, bottom, _ = box[0].indices(self.shape[0])
        if bottom > top:
            self._fetch(top, bottom)
        return self._pixels[box]


class _Section:
    """One plane of an HDU, through astropy, which then reads only the rows that are asked for."""

    def __init__(self, hdu: Any, leading: tuple[Any, ...]) -> None:
        self._hdu, self._leading = hdu, leading

    def __getitem__(self, box: tuple[slice, slice]) -> np.ndarray:
        top, bottom, _ = box[0].indices(self._hdu.shape[-2])
        rows = self._hdu.section[(*self._leading, slice(top, bottom))] if bottom > top else None
        return (np.empty((0, self._hdu.shape[-1]), np.float32) if rows is None else rows)[:, box[1]]


def _stored_bytes(hdu: Hdu) -> int:
    lengths = [hdu.own(f"NAXIS{axis + 1}") for axis in range(hdu.own("NAXIS"))]
    return abs(hdu.own("BITPIX")) // 8 * (int(np.prod(lengths)) + hdu.own("PCOUNT", 0)) if lengths else 0


def _fill_headers(copy: PartialCopy, hdus: list[Hdu]) -> None:
    """Fetch all but the HDUs' data, and the last of those too, by which a reader checks that they are whole."""
    end = 0
    for hdu in hdus:
        copy.fill(end - _FITS_BLOCK, hdu.offset)
        end = hdu.offset + _stored_bytes(hdu)
    copy.fill(end - _FITS_BLOCK, end + _FITS_BLOCK)


def _block_fetcher(copy: PartialCopy, hdu: Hdu, layer: Layer, reader: "LayerReader") -> Callable[[int, int], None]:
    """A function that fetches the compressed blocks in which these rows lie. The table of blocks is fetched now."""
    table_bytes = hdu.own("NAXIS1") * hdu.own("NAXIS2")
    copy.fill(hdu.offset, hdu.offset + table_bytes)
    heap = Heap(layer.path, hdu, reader.hdu(layer, raw=True).data.view(np.ndarray), 0)
    sides = [int(side) for side in reader.hdu(layer).tile_shape]
    counts = [-(-length // side) for length, side in zip(hdu.shape, sides, strict=True)]
    plane = tuple((at or 0) // side for at, side in zip(layer.section[:-2], sides, strict=False))
    columns = [each.reshape(*counts, 2)[plane] for each in heap.extents.values()]
    start = hdu.offset + hdu.own("THEAP", table_bytes)

    def fetch(top: int, bottom: int) -> None:
        for column in columns:
            starts, stops = column[top // sides[-2] : (bottom - 1) // sides[-2] + 1].reshape(-1, 2).T
            if (stored := stops > starts).any():
                copy.fill(start + int(starts[stored].min()), start + int(stops[stored].max()))

    return fetch


def remote_pixels(layer: Layer, shape: tuple[int, int], reader: "LayerReader", stack: ExitStack) -> Pixels:
    """A layer whose path is a `Url`, as `reader` would give it from a local file. `stack` deletes the copies."""
    from faintmorph.images.compressed import direct_reader

    url = layer.path
    assert isinstance(url, Url)
    if is_zipped(url) or is_npy(url) or layer.section[-2:] != (None, None) or not is_read_in_parts(url):
        return reader.pixels(replace(layer, path=str(stack.enter_context(whole_copy(url)))), shape)
    copy = stack.enter_context(partial_copy(url))
    hdus = reader.headers(url)
    _fill_headers(copy, hdus)
    hdu, layer = hdus[layer.hdu], replace(layer, path=str(copy.path))
    row_bytes = shape[1] * abs(hdu.bitpix) // 8
    first = hdu.offset + (layer.plane or 0) * shape[0] * row_bytes

    def fetch_plain(top: int, bottom: int) -> None:
        copy.fill(first + top * row_bytes, first + bottom * row_bytes)

    fetch = _block_fetcher(copy, hdu, layer, reader) if hdu.compressed else fetch_plain
    if hdu.compressed and direct_reader(hdu):
        return _FetchedRows(shape, reader.pixels(layer, shape), fetch)
    file = stack.enter_context(Path(layer.path).open("rb", buffering=0))  # a buffer would keep the zeros
    opened = stack.enter_context(fits.open(file, memmap=False, ignore_missing_end=True))
    return _FetchedRows(shape, _Section(opened[layer.hdu], layer.section[:-2]), fetch)
