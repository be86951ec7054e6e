"""The pixels of a file that is on a server: from a copy of all of it if there must be one, or else row by row."""

from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.io import fits

from faintmorph.images.headers import is_npy
from faintmorph.images.regions import Pixels
from faintmorph.images.tiles import Layer
from faintmorph.runtime.copies import is_read_in_parts, open_ranges, partial_copy, whole_copy
from faintmorph.runtime.urls import Url
from faintmorph.runtime.zipped import is_zipped

if TYPE_CHECKING:
    from faintmorph.images.planes import LayerReader


class _PlainRows:
    """One plane of an HDU that is not compressed. Whole rows are read, since they lie together in the file."""

    def __init__(self, hdu: fits.ImageHDU, leading: tuple[Any, ...]) -> None:
        self.shape, self._hdu, self._leading = hdu.shape[-2:], hdu, leading

    def __getitem__(self, box: tuple[slice, slice]) -> np.ndarray:
        top, bottom, _ = box[0].indices(self.shape[0])
        if bottom <= top:
            return self[:1, box[1]][:0]
        return self._hdu.section[(*self._leading, slice(top, bottom))][:, box[1]]


def remote_pixels(layer: Layer, shape: tuple[int, int], reader: "LayerReader", stack: ExitStack) -> Pixels:
    """A layer whose path is a `Url`, as `reader` would give it from a local file. `stack` deletes the copies."""
    from faintmorph.images.compressed import SectionRows

    url, leading = layer.path, layer.section[:-2]
    assert isinstance(url, Url)
    if is_zipped(url) or is_npy(url) or None in leading or not is_read_in_parts(url):
        return reader.pixels(replace(layer, path=str(stack.enter_context(whole_copy(url)))), shape)
    stack.enter_context(partial_copy(url))
    stream = stack.enter_context(open_ranges(url))
    hdu = stack.enter_context(fits.open(stream, memmap=False, ignore_missing_end=True))[layer.hdu]
    return (SectionRows if layer.compressed else _PlainRows)(hdu, leading)
