"""The pixels of a file that is on a server, fetched row by row as they are read."""

import os
from contextlib import ExitStack
from typing import Any

import numpy as np
from astropy.io import fits

from faintmorph.images.headers import Hdu, is_npy
from faintmorph.images.open_file import StoredBytes
from faintmorph.images.regions import Pixels
from faintmorph.images.tiles import Layer
from faintmorph.runtime.remote.copies import is_read_in_parts, open_ranges, partial_copy
from faintmorph.runtime.remote.urls import Url
from faintmorph.runtime.zipped import is_zipped


class _PlainRows:
    """One plane of an HDU that is not compressed. Whole rows are read, since they lie together in the file."""

    def __init__(self, hdu: fits.ImageHDU, leading: tuple[Any, ...]) -> None:
        self.shape, self._hdu, self._leading = hdu.shape[-2:], hdu, leading

    def __getitem__(self, box: tuple[slice, slice]) -> np.ndarray:
        top, bottom, _ = box[0].indices(self.shape[0])
        if bottom <= top:
            return self[:1, box[1]][:0]
        return self._hdu.section[(*self._leading, slice(top, bottom))][:, box[1]]


def is_read_by_rows(url: Url, layer: Layer) -> bool:
    """Whether a layer's rows can be fetched singly, and there is no whole copy of its file to read instead."""
    return not (is_zipped(url) or is_npy(url) or None in layer.section[:-2]) and is_read_in_parts(url)


def remote_rows(url: Url, layer: Layer, header: Hdu, stack: ExitStack) -> Pixels:
    """A layer that `is_read_by_rows`. What is fetched of it is kept until `stack` closes."""
    from faintmorph.images.compressed import open_compressed

    def in_astropy() -> Any:
        stream = stack.enter_context(open_ranges(url))
        return stack.enter_context(fits.open(stream, memmap=False, ignore_missing_end=True))[layer.hdu]

    stack.enter_context(partial_copy(url))
    if not layer.compressed:
        return _PlainRows(in_astropy(), layer.section[:-2])
    stream = stack.enter_context(open_ranges(url))
    return open_compressed(
        StoredBytes(url, stream, stream.seek(0, os.SEEK_END)), header, layer.section[:-2], in_astropy
    )
