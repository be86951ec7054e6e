"""The noiseless images of a mock tile, and the truth of each source that is drawn on them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import galsim
import numpy as np

from faintmorph.mocksky.galaxies import Galaxy
from faintmorph.mocksky.psf_field import PsfField
from faintmorph.mocksky.rendering import half_light_radius, hide_edge, paste, render
from faintmorph.mocksky.saturation import SATURATION_IN_SIGMAS, saturate
from faintmorph.mocksky.tile_recipe import BANDS
from faintmorph.redshifting.des_galaxies import TYPICAL_COLOURS, counts

_INVISIBLE_IN_SIGMAS = 0.05  # a step this small at a stamp's edge does not show, even in a smoothed image
_LTG_STAMP_IN_RADII, _ETG_STAMP_IN_RADII = 7, 9  # half-widths; early types have the wider wings
_GALAXY_MARGIN_IN_FWHM = 2.5
_LARGEST_GALAXY_HALF_WIDTH = 500  # pixels, to bound the time of one Fourier transform
_SMALLEST_STAR_HALF_WIDTH_IN_FWHM = 5  # which holds over 98% of the light of every profile
_STAMP_GROWTH = 1.2


@dataclass(frozen=True)
class Source:
    """Where a source lies, in 0-based pixels, and how bright it is."""

    x: float
    y: float
    magnitude: float  #: in r
    redness: float  #: its colours, as a multiple of `TYPICAL_COLOURS`
    patch: str = ""  #: group or cluster, if it is part of one

    @property
    def pixel(self) -> tuple[int, int]:
        return round(self.x), round(self.y)

    @property
    def offset(self) -> tuple[float, float]:
        """From the centre of its pixel."""
        return self.x - round(self.x), self.y - round(self.y)

    def flux(self, band: str) -> float:
        return float(counts(self.magnitude + self.redness * TYPICAL_COLOURS[band]))


class SaturatedCore(NamedTuple):
    """The pixels of one star that are saturated in one band."""

    pixels: tuple[np.ndarray, np.ndarray]  #: rows and columns
    flat: bool  #: they read exactly the saturation level, whatever the noise
    masked: bool


class Scene:
    """A tile's bands, as its sources are added. `sigma` is the noise of one pixel that each band will be given."""

    def __init__(self, side: int, psf_field: PsfField, sigma: dict[str, float]) -> None:
        self.side, self.psf_field, self.sigma = side, psf_field, sigma
        self.saturation_level = {band: SATURATION_IN_SIGMAS * sigma[band] for band in BANDS}
        self.images = {band: np.zeros((side, side), np.float32) for band in BANDS}
        self.saturated_cores: dict[str, list[SaturatedCore]] = {band: [] for band in BANDS}
        self.galaxy_rows: list[dict[str, object]] = []
        self.star_rows: list[dict[str, object]] = []

    def _row(self, source: Source, radius: float) -> dict[str, object]:
        """The truth that galaxies and stars both have."""
        return {
            "MAG_AUTO_R": source.magnitude,
            "FLUX_RADIUS_R": radius,
            "TRUE_X": source.x,
            "TRUE_Y": source.y,
            **{f"TRUE_FWHM_{band.upper()}": self.psf_field.fwhm_arcsec(band, source.x, source.y) for band in BANDS},
            "PATCH": source.patch,
        }

    def add_light(self, source: Source, band: str, unit_stamp: np.ndarray) -> None:
        """Add a stamp of unit flux at the source's place and brightness, with no row of truth."""
        stamp = hide_edge(unit_stamp * source.flux(band), _INVISIBLE_IN_SIGMAS * self.sigma[band])
        paste(self.images[band], stamp, *source.pixel)

    def galaxy_stamp(self, source: Source, band: str, profile: galsim.GSObject, extent: float) -> np.ndarray:
        """A profile that is `extent` pixels in radius, as the PSF at the source's place shows it."""
        margin = _GALAXY_MARGIN_IN_FWHM * self.psf_field.fwhm_pixels(band, source.x, source.y)
        half_width = min(math.ceil(extent + margin), _LARGEST_GALAXY_HALF_WIDTH)
        seen = galsim.Convolve(profile, self.psf_field.psf(band, source.x, source.y))
        return render(seen, 2 * half_width + 1, source.offset)

    def add_galaxy(self, source: Source, galaxy: Galaxy, radius: float, allowed_radii: tuple[float, float]) -> bool:
        """Draw a galaxy at `radius` pixels, or return False if its half-light radius after seeing is not allowed."""
        profile = galaxy.profile.dilate(radius)
        extent = radius * (_LTG_STAMP_IN_RADII if galaxy.ltg else _ETG_STAMP_IN_RADII)
        r_stamp = self.galaxy_stamp(source, "r", profile, extent)
        seen_radius = half_light_radius(r_stamp, source.offset)
        if not allowed_radii[0] < seen_radius < allowed_radii[1]:
            return False
        for band in BANDS:
            self.add_light(source, band, r_stamp if band == "r" else self.galaxy_stamp(source, band, profile, extent))
        truth = {
            "TRUE_LTG": galaxy.ltg,
            "TRUE_EDGE_ON": -1 if math.isnan(galaxy.edge_on) else galaxy.edge_on,
            "KIND": galaxy.kind,
            "SERSIC_N": galaxy.sersic_index,
            "AXIS_RATIO": galaxy.axis_ratio,
        }
        self.galaxy_rows.append(self._row(source, seen_radius) | truth)
        return True

    def _star_stamp(self, source: Source, band: str) -> np.ndarray:
        """A star in counts, on a stamp wide enough for its wings to sink far below the noise."""
        star = self.psf_field.psf(band, source.x, source.y) * source.flux(band)
        half_width = _SMALLEST_STAR_HALF_WIDTH_IN_FWHM * self.psf_field.fwhm_pixels(band, source.x, source.y)
        while star.xValue(half_width, 0) > _INVISIBLE_IN_SIGMAS * self.sigma[band]:
            half_width *= _STAMP_GROWTH
        return render(star, 2 * math.ceil(half_width) + 1, source.offset)

    def _tile_pixels(self, source: Source, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns on the tile of the chosen pixels of a source's stamp."""
        x, y = source.pixel
        pixels = np.argwhere(chosen) - np.array(chosen.shape) // 2 + (y, x)
        rows, columns = pixels[((pixels >= 0) & (pixels < self.side)).all(axis=1)].T
        return rows, columns

    def add_star(self, source: Source, treatment: str, masked: bool) -> None:
        """Draw a star. `treatment` and `masked` say what becomes of its core in any band where it saturates."""
        stamps = {band: self._star_stamp(source, band) for band in BANDS}
        row = self._row(source, half_light_radius(stamps["r"], source.offset))
        row |= {"TRUE_LTG": -1, "TRUE_EDGE_ON": -1, "KIND": "star", "SERSIC_N": math.nan, "AXIS_RATIO": 1.0}
        saturated = {band: bool(stamps[band].max() > self.saturation_level[band]) for band in BANDS}
        for band, stamp in stamps.items():
            if saturated[band]:
                stamp, core = saturate(stamp, self.saturation_level[band], treatment)
                flat = treatment != "interpolated"
                self.saturated_cores[band].append(SaturatedCore(self._tile_pixels(source, core), flat, masked))
            # Two blended stars may together pass the level that neither reaches alone.
            paste(self.images[band], stamp, *source.pixel, ceiling=self.saturation_level[band])
            row[f"SATURATED_{band.upper()}"] = saturated[band]
        row["SATURATED"] = any(saturated.values())
        row["CORE"] = treatment if row["SATURATED"] else ""
        self.star_rows.append(row)
