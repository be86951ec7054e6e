"""A plane's pixels, as float32, with NaN wherever they are masked, weightless or uncovered."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from faintmorph.images.gaps import blank_patches, mark_fill_values
from faintmorph.images.headers import fits_errors, is_npy, read_headers
from faintmorph.images.regions import Pixels
from faintmorph.images.remote_pixels import is_read_by_rows, remote_rows
from faintmorph.images.tiles import Layer, Plane
from faintmorph.runtime.copies import whole_copy
from faintmorph.runtime.paths import files_digest
from faintmorph.runtime.urls import Url
from faintmorph.runtime.zipped import is_zipped

_STRIP_ROWS = 512
_READ_AT_ONCE = 2**16  # pixels; mapping a file takes longer than reading this many
_NO_DATA_NOISE = 1e15  # SWarp and Euclid give a pixel with no data this RMS or more, or its square as the variance


def _linear(values: np.ndarray, layer: Layer) -> np.ndarray:
    """Undo Pan-STARRS's asinh scaling, if the layer has it."""
    if not layer.asinh:
        return values
    softening, offset = layer.asinh
    with np.errstate(over="ignore"):
        return offset + softening * 2 * np.sinh(values * np.float32(0.4 * np.log(10)))


class PlanePixels:
    """Slices like an array. Every slice is a new array, so that none keeps the tile alive."""

    def __init__(self, plane: Plane, science: Pixels, weight: Pixels | None, mask: Pixels | None) -> None:
        self.shape = plane.shape
        self._plane, self._science, self._weight, self._mask = plane, science, weight, mask

    def __getitem__(self, box: tuple[slice, slice]) -> np.ndarray:
        try:
            return self._read(box)
        except Exception:
            with fits_errors(self._plane.science.path):  # entered only now, because it is slow beside a small read
                raise

    def _read(self, box: tuple[slice, slice]) -> np.ndarray:
        plane = self._plane
        values = np.array(self._science[box], np.float32)
        if not values.size:
            return values
        if not (plane.zeros_are_data or values.all()):
            # Quantised sky has lone zeros too, so where there are weights, they say which of those are gaps.
            every_zero = plane.zeros_mark_gaps and self._weight is None
            values[values == 0 if every_zero else blank_patches(values)] = np.nan
        mark_fill_values(values)
        values = _linear(values, plane.science)
        if self._mask is not None:
            flags = self._mask[box]
            if flags.any():
                flags = np.nan_to_num(flags)  # Pan-STARRS's masks are blank where the pixel is good
                bad = flags if plane.mask_bits == -1 else flags.astype(np.int64) & plane.mask_bits
                values[bad != 0] = np.nan
        if plane.weight and self._weight is not None and not _surely_positive(self._weight, box[0]):
            weight = _linear(self._weight[box], plane.weight)
            largest = np.inf if plane.weight_is_inverse else np.float32(_NO_DATA_NOISE)
            values[~((weight < largest) & (weight > _largest_zero(self._weight, box[0])))] = np.nan
        return values


def _surely_positive(weight: Pixels, rows: slice) -> bool:
    """Whether these rows of a compressed weight map are known to be above 0 without being decoded."""
    quick = getattr(weight, "surely_positive", None)
    return bool(quick and quick(rows))


def _largest_zero(weight: Pixels, rows: slice) -> np.ndarray | float:
    """The most that a weight of 0 can read as in these rows, since lossy compression may have moved it."""
    of_rows = getattr(weight, "largest_zero", None)
    return of_rows(rows) if of_rows else 0.0


@lru_cache(maxsize=2)
def _unpacked_cube(path: str, hdu: int, _digest: str) -> np.ndarray:
    """A cube that cannot be read a plane at a time. It is kept, since a stack's galaxies are read one by one."""
    return fits.getdata(path, hdu, ignore_missing_end=True)


class LayerReader:
    """Gives the pixels of layers as they are stored, and opens each file once."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack, self.headers = stack, cache(read_headers)
        self._open: dict[tuple[str, bool], Any] = {}

    def hdu(self, layer: Layer, *, raw: bool = False) -> Any:
        if (layer.path, raw) not in self._open:
            opened = fits.open(layer.path, disable_image_compression=raw, ignore_missing_end=True)
            self._open[layer.path, raw] = self._stack.enter_context(opened)
        return self._open[layer.path, raw][layer.hdu]

    def pixels(self, layer: Layer, shape: tuple[int, int]) -> Pixels:
        if isinstance(url := layer.path, Url):
            if is_read_by_rows(url, layer):
                return remote_rows(url, layer, self._stack)
            layer = replace(layer, path=str(self._stack.enter_context(whole_copy(url))))
        if layer.stored:  # astropy would parse every header again, which takes longer than classifying a stamp
            if (size := shape[0] * shape[1]) <= _READ_AT_ONCE:
                return np.fromfile(layer.path, layer.stored[1], size, offset=layer.stored[0]).reshape(shape)
            return np.asarray(np.memmap(layer.path, layer.stored[1], "r", layer.stored[0], shape))
        index = tuple(slice(None) if at is None else at for at in layer.section)
        if is_npy(layer.path):
            return np.load(layer.path, mmap_mode="r")[index]
        in_order, is_stack = layer.section[-2:] == (None, None), len(layer.section) > 3 or (layer.plane or 0) > 0
        if (layer.compressed and not in_order) or (is_stack and is_zipped(Path(layer.path))):
            return _unpacked_cube(layer.path, layer.hdu, files_digest([layer.path]))[index]
        if not layer.compressed:
            hdu = self.hdu(layer, raw=True)
            return hdu.section[index] if layer.plane is not None and in_order else hdu.data[index]
        from faintmorph.images.compressed import SectionRows, direct_reader

        def general() -> SectionRows:
            with fits_errors(layer.path):
                return SectionRows(self.hdu(layer), index[:-2])

        if is_zipped(Path(layer.path)):
            return general()
        header = self.headers(Path(layer.path))[layer.hdu]
        reader = direct_reader(header)
        return (
            reader(layer.path, header, self.hdu(layer, raw=True).data.view(np.ndarray), general)
            if reader
            else general()
        )


@contextmanager
def open_planes(planes: Sequence[Plane]) -> Iterator[list[PlanePixels]]:
    """Open planes for slicing. Damage that comes to light while they are open is reported as an `InputError`."""
    with ExitStack() as stack:
        files, opened = LayerReader(stack), []
        for plane in planes:
            with fits_errors(plane.science.path):
                weight, mask = (
                    files.pixels(layer, plane.shape) if layer else None for layer in (plane.weight, plane.mask)
                )
                opened.append(PlanePixels(plane, files.pixels(plane.science, plane.shape), weight, mask))
        yield opened


def read_whole(pixels: Pixels) -> np.ndarray:
    """An image as a new float32 array. It is read in strips, so that decoding needs little more memory."""
    image = np.empty(pixels.shape, np.float32)
    for top in range(0, len(image), _STRIP_ROWS):
        image[top : top + _STRIP_ROWS] = pixels[top : top + _STRIP_ROWS, :]
    return image


def read_planes(planes: Sequence[Plane]) -> list[np.ndarray]:
    """Whole planes."""
    with open_planes(planes) as opened:
        return [read_whole(pixels) for pixels in opened]


def read_layer(layer: Layer) -> np.ndarray:
    """A PSF image or a seeing map, whole and as it is stored."""
    assert layer.shape is not None
    with ExitStack() as stack, fits_errors(layer.path):
        return read_whole(LayerReader(stack).pixels(layer, layer.shape))
