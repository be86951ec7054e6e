"""A plane's pixels, as float32, with NaN wherever they are masked, weightless or uncovered."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from faintmorph.images.gaps import blank_patches, mark_fill_values
from faintmorph.images.headers import fits_errors, read_headers
from faintmorph.images.resampling import Pixels
from faintmorph.images.tiles import Layer, Plane
from faintmorph.runtime.zipped import is_zipped

_STRIP_ROWS = 512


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
        if plane.asinh:
            values = plane.asinh[1] + plane.asinh[0] * 2 * np.sinh(values * np.float32(0.4 * np.log(10)))
        if self._mask is not None:
            flags = self._mask[box]
            if flags.any():
                bad = flags if plane.mask_bits == -1 else np.nan_to_num(flags).astype(np.int64) & plane.mask_bits
                values[bad != 0] = np.nan
        if self._weight is not None and not _surely_positive(self._weight, box[0]):
            weight = self._weight[box]
            values[~(np.isfinite(weight) & (weight > _largest_zero(self._weight, box[0])))] = np.nan
        return values


def _surely_positive(weight: Pixels, rows: slice) -> bool:
    """Whether these rows of a compressed weight map are known to be above 0 without being decoded."""
    quick = getattr(weight, "surely_positive", None)
    return bool(quick and quick(rows))


def _largest_zero(weight: Pixels, rows: slice) -> np.ndarray | float:
    """The most that a weight of 0 can read as in these rows, since lossy compression may have moved it."""
    of_rows = getattr(weight, "largest_zero", None)
    return of_rows(rows) if of_rows else 0.0


class _Files:
    """Opens each file once."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._headers = stack, cache(read_headers)
        self._open: dict[tuple[str, bool], Any] = {}

    def hdu(self, layer: Layer, *, raw: bool = False) -> Any:
        if (layer.path, raw) not in self._open:
            opened = fits.open(layer.path, disable_image_compression=raw, ignore_missing_end=True)
            self._open[layer.path, raw] = self._stack.enter_context(opened)
        return self._open[layer.path, raw][layer.hdu]

    def pixels(self, layer: Layer, shape: tuple[int, int]) -> Pixels:
        if layer.stored:  # astropy would parse every header again, which takes longer than classifying a stamp
            return np.asarray(np.memmap(layer.path, layer.stored[1], "r", layer.stored[0], shape))
        if not layer.compressed:
            data = self.hdu(layer, raw=True).data
            return data if layer.plane is None else data.reshape(-1, *data.shape[-2:])[layer.plane]
        from faintmorph.images.compressed import SectionRows, direct_reader

        def general() -> SectionRows:
            with fits_errors(layer.path):
                return SectionRows(self.hdu(layer), layer.plane)

        if is_zipped(Path(layer.path)):
            return general()
        header = self._headers(Path(layer.path))[layer.hdu]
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
        files, opened = _Files(stack), []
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
        return read_whole(_Files(stack).pixels(layer, layer.shape))
