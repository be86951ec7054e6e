"""A plane's pixels, as float32, with NaN wherever they are masked, weightless or uncovered."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from faintmorph.images.gaps import blank_patches
from faintmorph.images.headers import fits_errors, read_headers
from faintmorph.images.resampling import Pixels
from faintmorph.images.tiles import Layer, Plane
from faintmorph.runtime.zipped import is_zipped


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
        zeros = not values.all()
        if zeros and not plane.zeros_are_data:
            values[blank_patches(values)] = np.nan
        if plane.asinh:
            values = plane.asinh[1] + plane.asinh[0] * 2 * np.sinh(values * np.float32(0.4 * np.log(10)))
        if self._mask is not None:
            flags = self._mask[box]
            if flags.any():
                bad = flags if plane.mask_bits == -1 else np.nan_to_num(flags).astype(np.int64) & plane.mask_bits
                values[bad != 0] = np.nan
        if self._weight is not None and (zeros or not self._weights_add_nothing(box, self._weight)):
            weight = self._weight[box]
            values[~(np.isfinite(weight) & (weight > 0))] = np.nan
        return values

    def _weights_add_nothing(self, box: tuple[slice, slice], weight: Pixels) -> bool:
        """Where a survey's zeros mark its gaps, a box with none has its weights checked only along one middle row.

        That row is a multiple of eight, so that the galaxies of a tile share the few that are decoded.
        """
        top, bottom, _ = box[0].indices(self.shape[0])
        if not (self._plane.zeros_mark_gaps and 8 < bottom - top < 500):
            return False
        row = ((top + bottom) // 2 + 4) // 8 * 8
        quick = getattr(weight, "surely_positive", None)
        return bool((quick and quick(row, box[1])) or weight[row : row + 1, box[1]].min() > 0)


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


def read_planes(planes: Sequence[Plane]) -> list[np.ndarray]:
    """Whole planes."""
    images = [np.empty(plane.shape, np.float32) for plane in planes]
    with open_planes(planes) as opened:
        for image, pixels in zip(images, opened, strict=True):
            for top in range(0, len(image), 512):
                image[top : top + 512] = pixels[top : top + 512, :]
    return images
