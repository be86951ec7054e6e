"""One field in one or more bands: a survey tile, a postage stamp or an array. Every stamp is cut from one of these."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from faintmorph.images.binning import read_box
from faintmorph.images.coverage import is_known_at
from faintmorph.images.gaps import mark_fill_values, mark_smears
from faintmorph.images.headers import fits_errors
from faintmorph.images.places import Places
from faintmorph.images.pyramid import Pyramid
from faintmorph.images.regions import Pixels
from faintmorph.images.resampling import Stamp, Stamps, cut_stamps, cut_turned
from faintmorph.images.squaring import SquarePixels, Squaring
from faintmorph.images.tiles import Plane, Tile, reference_band
from faintmorph.images.wcs import Grid
from faintmorph.runtime.errors import InputError

#: A postage stamp's other bands have a stale WCS if it puts the galaxy this many times as far from their centre.
_STALE_WCS_MARGIN = 3
_NO_TURN = 2e-3  # radians between two bands' axes; it moves the corner of a stamp by a tenth of its pixel


class BandPosition(NamedTuple):
    """Where a point of the reference band, or each of many, lies in another band."""

    x: Any
    y: Any
    #: (..., 2, 2): takes a step in the reference band to one in this band; None if they are alike
    steps: np.ndarray | None = None

    @property
    def zoom(self) -> Any:
        """The number of this band's pixels along one of the reference band's."""
        return 1.0 if self.steps is None else np.sqrt(np.abs(np.linalg.det(self.steps)))


class Overrides(NamedTuple):
    """What the user says of the reference band."""

    zero_point: float | None = None
    pixel_scale_arcsec: float | None = None


@dataclass(frozen=True, eq=False)
class MultibandImage:
    """Bands in linear flux, from blue to red, with NaN where nothing is known.

    Positions and lengths are in the pixels of the reference band. `tile` describes the bands, if they came from FITS.
    """

    bands: tuple[Pixels, ...]
    tile: Tile | None = None
    from_picture: bool = False
    centred: bool = True  #: it is a postage stamp, with its galaxy at the centre of every band

    squared: tuple[Squaring | None, ...] = ()  #: for each band, how it was resampled if its own pixels are not square
    overrides: Overrides = field(default_factory=Overrides)

    @classmethod
    def of_tile(cls, bands: Sequence[Pixels], tile: Tile, *, centred: bool, square: bool) -> MultibandImage:
        """The image of a tile's planes. With `square`, any whose pixels are not square on the sky are resampled."""
        squared = tuple(plane.squaring() if square else None for plane in tile.planes)
        pixels = [SquarePixels(band, how) if how else band for band, how in zip(bands, squared, strict=True)]
        return cls(tuple(pixels), tile, centred=centred, squared=squared)

    @classmethod
    def of_array(cls, cube: np.ndarray) -> MultibandImage:
        """The postage stamp in an array (band, y, x), which is copied. Masks, fill values and smears are unknown."""
        bands = np.array(np.ma.filled(np.ma.asarray(cube, np.float32), np.nan), order="C")
        for band in bands:
            mark_fill_values(band)
            mark_smears(band)
        return cls(tuple(bands))

    def with_overrides(self, overrides: Overrides) -> MultibandImage:
        """The same image, with what the user says in place of what its header does."""
        return replace(self, overrides=overrides)

    @cached_property
    def pyramids(self) -> list[Pyramid]:
        """The bands, each of which keeps what has been binned of it."""
        return list(map(Pyramid, self.bands))

    @property
    def band_names(self) -> list[str]:
        """Each band's name, or "" where it has none."""
        return self.tile.bands if self.tile else [""] * len(self.bands)

    @property
    def squarings(self) -> Sequence[Squaring | None]:
        return self.squared or [None] * len(self.bands)

    @cached_property
    def reference(self) -> int:
        """The index of the reference band. A postage stamp passes over a band that is unknown at its centre."""
        first = reference_band(self.band_names)
        if not self.centred:
            return first
        for band in (first, *range(len(self.bands))):
            height, width = self.bands[band].shape
            if is_known_at(self.bands[band], width // 2, height // 2):
                return band
        return first

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the reference band."""
        return self.bands[self.reference].shape

    @property
    def plane(self) -> Plane | None:
        """The description of the reference band."""
        return self.tile.planes[self.reference] if self.tile else None

    @cached_property
    def grid(self) -> Grid:
        """The WCS of the reference band, which must have one."""
        assert self.plane is not None
        return self.plane.grid(self.squarings[self.reference])

    @cached_property
    def other_grids(self) -> dict[int, Grid]:
        """The WCS of each band whose pixels do not coincide with the reference band's, by its index."""
        if not (self.tile and self.plane and self.plane.wcs):
            return {}
        others = [band for band, plane in enumerate(self.tile.planes) if plane.wcs and not plane.same_grid(self.plane)]
        return {band: self.tile.planes[band].grid(self.squarings[band]) for band in others}

    @cached_property
    def same_grid(self) -> list[int]:
        """The indices of the bands whose pixels are the reference band's, that band first."""
        bands = enumerate(self.bands)
        same = [band for band, pixels in bands if band not in self.other_grids and pixels.shape == self.shape]
        return sorted(same, key=lambda band: band != self.reference)

    def band_pixel_scale(self, band: int) -> float | None:
        """A band's pixel scale in arcsec, if it is known."""
        own = self.tile.planes[band].pixel_scale_arcsec if self.tile else None
        given, stated = self.overrides.pixel_scale_arcsec, self.plane and self.plane.pixel_scale_arcsec
        if given is None:
            return own
        return given * own / stated if own and stated else given

    @property
    def pixel_scale_arcsec(self) -> float | None:
        """The reference band's pixel scale, if it is known."""
        return self.band_pixel_scale(self.reference)

    def to_file_pixels(self, x: Any, y: Any) -> tuple[Any, Any]:
        """A position as the reference band's file counts pixels, which differs only if those are not square."""
        squaring = self.squarings[self.reference]
        return squaring.from_square(x, y) if squaring else (x, y)

    def from_file_pixels(self, x: Any, y: Any) -> tuple[Any, Any]:
        """The inverse of `to_file_pixels`."""
        squaring = self.squarings[self.reference]
        return squaring.to_square(x, y) if squaring else (x, y)

    @property
    def has_wcs(self) -> bool:
        """Whether the reference band has a WCS that is not plainly another image's."""
        return bool(self.plane and self.plane.wcs and not self.plane.stale_wcs)

    def sky_position(self, x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """RA and Dec. An image needs no WCS, so one that is absent, stale or broken only makes them NaN."""
        if self.plane and self.has_wcs:
            with suppress(InputError), fits_errors(self.plane.science.path):
                return self.grid.to_sky(x, y)
        return np.full(np.shape(x), np.nan), np.full(np.shape(x), np.nan)

    def lacks_any(self, bands: Sequence[str]) -> bool:
        """Whether one of these bands is absent. That cannot be told of an image whose bands have no names."""
        return bool(self.tile and all(self.tile.bands) and set(bands) - set(self.tile.bands))

    @property
    def zero_point(self) -> float:
        """The magnitude of one count in the reference band, or NaN if it is not known."""
        stated = (self.overrides.zero_point, self.plane.zero_point if self.plane else None, math.nan)
        return next(value for value in stated if value is not None)

    def magnitude(self, flux: float) -> float:
        """The magnitude of a flux in the reference band, or NaN if there is no zero point."""
        return self.zero_point - 2.5 * math.log10(flux) if flux > 0 else math.nan

    def locate(self, band: int, x: Any, y: Any) -> BandPosition:
        """Where (x, y) of the reference band lies in this band. They are numbers, or arrays of one axis."""
        (height, width), (band_height, band_width) = self.shape, self.bands[band].shape
        if band in self.other_grids:
            position = BandPosition(*self.grid.map_to(self.other_grids[band], x, y))
            # Cutouts with a stale WCS disagree on the sky, but are still centred on their galaxy.
            allowed = _STALE_WCS_MARGIN * (np.hypot(x - width / 2, y - height / 2) + 1)
            if not self.centred or np.all(
                np.hypot(position.x - band_width / 2, position.y - band_height / 2) < allowed
            ):
                return position
        return BandPosition(x + (band_width - width) / 2, y + (band_height - height) / 2)

    def cut(self, x: float, y: float, width: float, size: int) -> list[Stamp]:
        """One galaxy's stamp in every band; see `cut_bands`."""
        pixels, clipped, masked = cut_bands(Places.on(self, x, y), np.array([width], float), size)
        return list(map(Stamp, pixels[0], clipped[0].tolist(), masked[0].tolist(), strict=True))

    def crop(self, x: float, y: float, side: int) -> tuple[MultibandImage, float, float]:
        """A postage stamp of whole pixels about (x, y), and that position on it. Bands on other grids are left out."""
        kept = [band for band, pixels in enumerate(self.bands) if band not in self.other_grids]
        boxes = [read_box(self.bands[band], *self.locate(band, x, y)[:2], side) for band in kept]
        tile = self.tile and Tile(self.tile.name, tuple(self.tile.planes[band] for band in kept))
        corner = boxes[kept.index(self.reference)]
        stamp = MultibandImage(tuple(box.pixels for box in boxes), tile, self.from_picture, overrides=self.overrides)
        return stamp, x - corner.left, y - corner.bottom

    def arrays(self) -> list[np.ndarray]:
        """Every band, whole."""
        return [pixels[:, :] for pixels in self.bands]


def in_bands(places: Places[MultibandImage], bands: np.ndarray) -> Places[Pyramid]:
    """The same x and y, each on the pixels of the band with that index."""
    firsts = np.cumsum([0, *(len(image.bands) for image in places.images)])
    pixels = [band for image in places.images for band in image.pyramids]
    return Places(pixels, firsts[places.image_of] + bands, places.x, places.y)


def cut_bands(places: Places[MultibandImage], widths: np.ndarray, size: int) -> Stamps:
    """The square of each width about each place, as `size` x `size` on the reference band's axes: (n, band, ...).

    The images have the same number of bands.
    """
    shape = count, bands = len(places), len(places.images[0].bands)
    x, y, widths = (values.repeat(bands).reshape(shape) for values in (places.x, places.y, widths))
    turned = []
    for image, rows in places.by_image():
        for band in set(range(bands)).difference(image.same_grid):
            position = image.locate(band, places.x[rows], places.y[rows])
            x[rows, band], y[rows, band] = position.x, position.y
            widths[rows, band] *= position.zoom
            if position.steps is not None:
                turns = position.steps / position.zoom[:, None, None]
                is_turned = np.abs(turns - np.eye(2)).max(axis=(1, 2)) > _NO_TURN
                turned += [
                    (image, (row, band), turn) for row, turn in zip(rows[is_turned], turns[is_turned], strict=True)
                ]
    every = places[np.arange(count).repeat(bands)].moved_to(x.ravel(), y.ravel())
    flat = cut_stamps(in_bands(every, np.tile(np.arange(bands), count)), widths.ravel(), size)
    stamps = Stamps(*(part.reshape(*shape, *part.shape[1:]) for part in flat))
    for image, at, turn in turned:
        stamp = cut_turned(image.bands[at[1]], x[at], y[at], turn, widths[at], size)
        stamps.pixels[at], stamps.clipped[at], stamps.masked[at] = stamp
    return stamps
