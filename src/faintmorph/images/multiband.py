"""A file, a set of files or an array that shows one centred galaxy: loading it, measuring it and cutting it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from faintmorph.images.files import ImageFile, find_groups
from faintmorph.images.limits import require_stamp_size
from faintmorph.images.planes import read_planes
from faintmorph.images.resampling import Resampler, Stamp, cut_rotated, cut_stamp
from faintmorph.images.stretches import STRETCHES, read_picture
from faintmorph.images.surveys import Survey
from faintmorph.images.tiles import Plane, Tile, default_bands, describe
from faintmorph.images.wcs import Grid
from faintmorph.measure.petrosian import Measurement, measure_galaxy
from faintmorph.runtime.errors import InputError


@dataclass(frozen=True)
class MultibandImage:
    """One galaxy's bands in linear flux, with NaN where nothing is known. `tile` describes them, if they were FITS."""

    bands: tuple[np.ndarray, ...]
    tile: Tile | None = None
    from_picture: bool = False

    @property
    def reference(self) -> int:
        """The band that is measured: the tile's reference or the middle one, unless it is unknown at the centre."""
        first = self.tile.planes.index(self.tile.reference) if self.tile else len(self.bands) // 2
        return next((at for at in (first, *range(len(self.bands))) if _centre_known(self.bands[at])), first)

    @property
    def plane(self) -> Plane | None:
        """The description of the reference band."""
        return self.tile.planes[self.reference] if self.tile else None

    def measure(self) -> Measurement:
        """The galaxy's centre, radius and flux in the reference band."""
        return measure_galaxy(self.bands[self.reference])

    def magnitude(self, found: Measurement) -> float:
        """The measured magnitude; NaN with no zero point."""
        plane = self.plane
        if plane is None or plane.zero_point is None or not found.flux > 0:
            return math.nan
        return plane.zero_point - 2.5 * math.log10(found.flux)

    def cut(self, x: float, y: float, width: float, size: int) -> list[Stamp]:
        """Every band about (x, y) of the reference band, on that band's axes."""
        reference, shape = self.plane, self.bands[self.reference].shape
        cutter = Resampler(shape, x, y, width, size)
        cuts = []
        for at, image in enumerate(self.bands):
            plane = self.tile.planes[at] if self.tile else None
            if plane and reference and plane.wcs and reference.wcs and not plane.same_grid(reference):
                here, there = (Grid(each.wcs, each.science.path) for each in (reference, plane))
                u, v, steps = here.carry(there, np.array([x]), np.array([y]))
                # Cutouts with stale WCS disagree on the sky, but are still centred on their galaxy.
                if math.hypot(u[0] - image.shape[1] / 2, v[0] - image.shape[0] / 2) < _offset(shape, x, y) + 3:
                    cuts.append(cut_rotated(image, u[0], v[0], steps[0], width, size))
                    continue
            if image.shape == shape:
                cuts.append(cutter(image))
            else:
                u, v = x + (image.shape[1] - shape[1]) / 2, y + (image.shape[0] - shape[0]) / 2
                cuts.append(cut_stamp(image, u, v, width, size))
        return cuts


def _offset(shape: tuple[int, ...], x: float, y: float) -> float:
    return 3 * math.hypot(x - shape[1] / 2, y - shape[0] / 2)


def _centre_known(image: np.ndarray) -> bool:
    row, column = image.shape[0] // 2, image.shape[1] // 2
    return bool(np.isfinite(image[max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3]).mean() > 0.7)


def require_stretch(path: object, stretch: str | None) -> str:
    """Refuse a picture whose stretch was not given: it must never be taken for linear flux."""
    if not stretch:
        raise InputError(
            path, f"is a picture, stretched for display; name its stretch (--stretch {'|'.join(STRETCHES)})"
        )
    return stretch


def load_tile(tile: Tile, bands: Sequence[str] | None = None) -> MultibandImage:
    """Read a described stamp, in the bands asked for or else the default ones."""
    present = [plane.band for plane in tile.planes]
    chosen = tile.with_bands(bands or default_bands(present))
    if not chosen.planes:
        wanted = f"none of the bands {', '.join(bands)}" if bands else "no optical band"
        raise InputError(tile.paths[0], f"has {wanted}, only {', '.join(present)}")
    for plane in chosen.planes:
        require_stamp_size(plane.science.path, plane.shape)
    return MultibandImage(tuple(read_planes(chosen.planes)), chosen)


def load_file(
    path: Path,
    *,
    stretch: str | None = None,
    colour: bool = False,
    survey: Survey | None = None,
    verbatim: bool = False,
) -> MultibandImage:
    """Read one picture or FITS file. `verbatim` keeps every band, and takes zeros for data.

    See `read_picture` for `colour`.
    """
    file = ImageFile(path, named=True)
    if file.is_picture:
        return MultibandImage(
            tuple(read_picture(path, require_stretch(path, stretch), colour=colour)), from_picture=True
        )
    tiles = describe(find_groups([path])[0], survey)
    if not tiles:
        raise InputError(path, "holds only a weight map or a mask")
    if not verbatim:
        return load_tile(tiles[0])
    planes = tuple(replace(plane, zeros_are_data=True) for plane in tiles[0].planes)
    return load_tile(Tile(tiles[0].name, planes), [plane.band for plane in planes])
