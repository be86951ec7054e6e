"""A plane's pixels, as float32, with NaN wherever they are masked, weightless or uncovered."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from faintmorph.images.gaps import blank_patches, mark_fill_values, regions_with_extremes
from faintmorph.images.headers import Hdu, fits_errors, is_npy, read_headers
from faintmorph.images.open_file import OpenFile, StoredBytes, unpacked_part
from faintmorph.images.regions import Pixels, checked_starts, read_regions, slice_by_regions, stored_regions
from faintmorph.images.remote_pixels import is_read_by_rows, remote_rows
from faintmorph.images.tiles import Layer, Plane
from faintmorph.runtime.compiled import kernel
from faintmorph.runtime.paths import files_digest
from faintmorph.runtime.remote.copies import whole_copy
from faintmorph.runtime.remote.urls import Url
from faintmorph.runtime.zipped import is_zipped

_STRIP_ROWS = 512
_READ_AT_ONCE = 2**16  # pixels; mapping a file takes longer than reading this many
_RESIDENT_PIXELS = 2**23  # the pages of a mapped layer are handed back when the rows that were read span this many
_NO_DATA_NOISE = 1e15  # SWarp and Euclid give a pixel with no data this RMS or more, or its square as the variance


def _linear(values: np.ndarray, layer: Layer) -> np.ndarray:
    """Undo Pan-STARRS's asinh scaling, if the layer has it."""
    if not layer.asinh:
        return values
    softening, offset = layer.asinh
    with np.errstate(over="ignore"):
        return offset + softening * 2 * np.sinh(values * np.float32(0.4 * np.log(10)))


@kernel
def _note_rows(bounds: np.ndarray, rows_read: np.ndarray, lowest: int, highest: int) -> tuple[int, int]:
    """Mark the rows that the regions cover, and widen a range of rows to hold them."""
    for region in range(len(bounds)):
        for row in range(bounds[region, 0], bounds[region, 1] if bounds[region, 2] < bounds[region, 3] else 0):
            rows_read[row], lowest, highest = True, min(lowest, row), max(highest, row)
    return lowest, highest


@kernel
def _in_doubt(bounds: np.ndarray, positive_rows: np.ndarray) -> tuple[np.ndarray, int]:
    """The same regions, but empty where all their rows are known to be positive; and how many are not."""
    doubtful, count = np.empty((len(bounds), 4), np.int64), 0
    for region in range(len(bounds)):
        known = True
        for row in range(bounds[region, 0], bounds[region, 1]):
            known &= positive_rows[row]
        for side in range(4):
            doubtful[region, side] = 0 if known else bounds[region, side]
        count += not known
    return doubtful, count


@kernel
def _mark_weightless(
    values: np.ndarray,
    starts: np.ndarray,
    bounds: np.ndarray,
    weights: np.ndarray,
    largest_zeros: np.ndarray,
    too_large: float,
) -> None:
    """Set to NaN the pixels whose weight is not between their row's largest zero and `too_large`."""
    done = 0
    for region in range(len(bounds)):
        at, width = starts[region], bounds[region, 3] - bounds[region, 2]
        for row in range(bounds[region, 0], bounds[region, 1]):
            zero = largest_zeros[row]
            for column in range(width):
                weight, value = weights[np.uint64(done + column)], values[np.uint64(at + column)]
                values[np.uint64(at + column)] = value if (weight > zero) & (weight < too_large) else np.float32(np.nan)
            at, done = at + width, done + width


class PlanePixels:
    """Reads batches of regions, and slices like an array. Every result is a new array, so none keeps the tile alive.

    `files` are those that its layers read from, or have mapped into memory.
    """

    def __init__(
        self, plane: Plane, science: Pixels, weight: Pixels | None, mask: Pixels | None, files: Sequence[OpenFile] = ()
    ) -> None:
        self.shape = plane.shape
        self._plane, self._science, self._weight, self._mask, self._files = plane, science, weight, mask, files
        self._rows_read, self._resident_rows = np.zeros(plane.shape[0], bool), (plane.shape[0], 0)

    def fraction_read(self) -> dict[Layer, float]:
        """For the image, its weight map and its mask, the fraction of the rows that any read has depended on."""
        layers = self._plane.science, self._plane.weight, self._plane.mask
        return dict.fromkeys(filter(None, layers), np.count_nonzero(self._rows_read) / len(self._rows_read))

    def __getitem__(self, box: tuple[slice, slice]) -> np.ndarray:
        return slice_by_regions(self, box)

    def regions(self, bounds: np.ndarray) -> np.ndarray:
        """See `read_regions`. Zeros and fill values are judged in each region by itself."""
        bounds = np.ascontiguousarray(bounds, np.int64)
        starts = checked_starts(bounds, *self.shape)
        try:
            for file in self._files:
                file.require_whole()
            values = self._read(bounds, starts)
        except Exception:
            with fits_errors(self._plane.science.path):  # entered only now, because it is slow beside a small read
                raise
        lowest, highest = self._resident_rows = _note_rows(bounds, self._rows_read, *self._resident_rows)
        if (highest - lowest) * self.shape[1] > _RESIDENT_PIXELS:
            self._resident_rows = self.shape[0], 0
            for file in self._files:
                file.release_pages()
        return values

    def _read(self, bounds: np.ndarray, starts: np.ndarray) -> np.ndarray:
        plane, values = self._plane, read_regions(self._science, bounds)
        for region in regions_with_extremes(values, starts, not plane.zeros_are_data).tolist():
            self._mark_gaps(values[starts[region] : starts[region + 1]].reshape(np.diff(bounds[region, :2]).item(), -1))
        values = _linear(values, plane.science)
        if self._mask is not None:
            self._apply_mask(values, stored_regions(self._mask, bounds))
        if plane.weight and self._weight is not None:
            self._apply_weight(values, starts, bounds, self._weight, plane.weight)
        return values

    def _mark_gaps(self, region: np.ndarray) -> None:
        if not (self._plane.zeros_are_data or region.all()):
            # Quantised sky has lone zeros too, so where there are weights, they say which of those are gaps.
            every_zero = self._plane.zeros_mark_gaps and self._weight is None
            region[region == 0 if every_zero else blank_patches(region)] = np.nan
        mark_fill_values(region)

    def _apply_mask(self, values: np.ndarray, flags: np.ndarray) -> None:
        if flags.dtype.kind == "f":
            np.nan_to_num(flags, copy=False)  # Pan-STARRS's masks are blank where the pixel is good
        (marked,) = (flags != 0).nonzero()
        if self._plane.mask_bits != -1:
            marked = marked[flags[marked].astype(np.int64) & self._plane.mask_bits != 0]
        values[marked] = np.nan

    def _apply_weight(
        self, values: np.ndarray, starts: np.ndarray, bounds: np.ndarray, weight: Pixels, layer: Layer
    ) -> None:
        """A compressed weight map may know of rows that they are above 0, and how far from 0 its zeros were moved."""
        if (positive_rows := getattr(weight, "positive_rows", None)) is not None:
            bounds, count = _in_doubt(bounds, positive_rows)
            if not count:
                return
        weights = _linear(stored_regions(weight, bounds), layer)
        weights = weights.astype(np.float32 if np.can_cast(weights.dtype, np.float32) else float, copy=False)
        largest_zeros = getattr(weight, "largest_zeros", None)
        if largest_zeros is None:
            largest_zeros = np.zeros(self.shape[0])
        too_large = np.inf if self._plane.weight_is_inverse else float(np.float32(_NO_DATA_NOISE))
        _mark_weightless(values, starts, bounds, weights, largest_zeros, too_large)


@lru_cache(maxsize=2)
def _unpacked_cube(path: str, hdu: int, compressed: bool, _digest: str) -> np.ndarray:
    """A cube that cannot be read a plane at a time. It is kept, since a stack's galaxies are read one by one."""
    if not compressed:
        return fits.getdata(path, hdu, ignore_missing_end=True)
    from faintmorph.images.compressed import read_compressed

    with ExitStack() as stack:
        return read_compressed(*LayerReader(stack).packed(Layer(path, hdu)))


class LayerReader:
    """Gives the pixels of layers as they are stored, and opens each file once."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack, self.headers = stack, cache(read_headers)
        self._open: dict[tuple[str, bool], Any] = {}
        self._files: dict[str, OpenFile] = {}
        stack.callback(self._files.clear)

    def _file(self, layer: Layer) -> OpenFile:
        """A layer's file. It is opened here too if a library is to map it, so that it can be watched."""
        if layer.path not in self._files:
            self._files[layer.path] = OpenFile(layer.path)
        return self._files[layer.path]

    def open_files(self, plane: Plane) -> list[OpenFile]:
        """Those of a plane's files that are still to be read from."""
        return [file for path, file in self._files.items() if any(layer.path == path for layer in plane.layers)]

    def _in_astropy(self, layer: Layer, *, raw: bool = False) -> Any:
        if (layer.path, raw) not in self._open:
            self._file(layer)
            opened = fits.open(layer.path, disable_image_compression=raw, ignore_missing_end=True)
            self._open[layer.path, raw] = self._stack.enter_context(opened)
        return self._open[layer.path, raw][layer.hdu]

    def packed(self, layer: Layer) -> tuple[StoredBytes, Hdu, Callable[[], Any]]:
        """The bytes of a compressed layer, its header, and a way to open it in astropy."""
        hdu, opener = self.headers(Path(layer.path))[layer.hdu], partial(self._in_astropy, layer)
        if is_zipped(Path(layer.path)):
            return unpacked_part(layer.path, hdu.offset, hdu.data_bytes), hdu, opener
        return self._file(layer), hdu, opener

    def pixels(self, layer: Layer, shape: tuple[int, int]) -> Pixels:
        if isinstance(url := layer.path, Url):
            if is_read_by_rows(url, layer):
                return remote_rows(url, layer, self.headers(url)[layer.hdu], self._stack)
            layer = replace(layer, path=str(self._stack.enter_context(whole_copy(url))))
            self._files[url] = self._file(layer)
        if layer.stored:  # astropy would parse every header again, which takes longer than classifying a stamp
            if (size := shape[0] * shape[1]) <= _READ_AT_ONCE:
                return np.fromfile(layer.path, layer.stored[1], size, offset=layer.stored[0]).reshape(shape)
            return self._file(layer).mapped(*layer.stored, shape)
        index = tuple(slice(None) if at is None else at for at in layer.section)
        if is_npy(layer.path):
            self._file(layer)
            return np.load(layer.path, mmap_mode="r")[index]
        in_order, is_stack = layer.section[-2:] == (None, None), len(layer.section) > 3 or (layer.plane or 0) > 0
        if (layer.compressed and not in_order) or (is_stack and is_zipped(Path(layer.path))):
            return _unpacked_cube(layer.path, layer.hdu, layer.compressed, files_digest([layer.path]))[index]
        if not layer.compressed:
            hdu = self._in_astropy(layer, raw=True)
            return hdu.section[index] if layer.plane is not None and in_order else hdu.data[index]
        from faintmorph.images.compressed import open_compressed

        with fits_errors(layer.path):
            file, header, opener = self.packed(layer)
            return open_compressed(file, header, index[:-2], opener)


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
                science = files.pixels(plane.science, plane.shape)
                opened.append(PlanePixels(plane, science, weight, mask, files.open_files(plane)))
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
