"""The PSF of each band at each place on an image, from the best source that there is."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from faintmorph.images.multiband import MultibandImage
from faintmorph.images.places import Places
from faintmorph.images.planes import read_layer
from faintmorph.images.tiles import Plane
from faintmorph.measure import stars
from faintmorph.measure.moments import Ellipse, transformed_cores
from faintmorph.measure.psf import DEFAULT_BETA, MIN_BETA, Profile, Psf, Psfs, moffat_profile
from faintmorph.runtime.errors import InputError, SettingError

#: Surveys choose their pixels so that the seeing spans about this many. It is assumed where no profile says better.
_USUAL_FWHM_PIXELS, _FWHM_RANGE_PIXELS = 3.5, (2.0, 6.0)
_NARROWEST_FWHM_PIXELS, _WIDEST_FWHM_PIXELS = 0.5, 100.0
_LIKELY_ARCSEC = 1.5  # a smaller FWHM for an image with no scale was surely not meant in pixels
_MAX_BETA = 100  # by then a Moffat profile is a Gaussian
_MAP_CELL = 32  # pixels; a seeing map is read at this spacing
_GAUSSIAN_AREA = math.pi / (2 * math.log(2))  # the noise-equivalent area of a Gaussian of unit FWHM


class Origin(IntEnum):
    """Where a PSF came from, from the most trusted. Result files hold these numbers."""

    OPTION = 1
    COLUMN = 2
    PSF_IMAGE = 3
    SEEING_MAP = 4
    STARS = 5
    HEADER = 6
    ASSUMED = 7


class LocalPsf(NamedTuple):
    """A PSF on the reference band's pixels. It is `exact` if its shape was seen, and not only a FWHM stated."""

    psf: Psf
    origin: Origin
    exact: bool


@dataclass(frozen=True)
class LocalPsfs:
    """The same for many, as arrays of any shape. Indexing takes some of them."""

    psfs: Psfs
    origin: np.ndarray
    exact: np.ndarray

    def __getitem__(self, index: Any) -> LocalPsfs:
        return LocalPsfs(self.psfs[index], self.origin[index], self.exact[index])


@dataclass(frozen=True, eq=False)
class GivenPsf:
    """What `--psf` says: Moffat profiles, or images of a star. There is one for all bands, or one for each.

    The FWHM is in arcsec, or in pixels for an image with no scale. An image of a star has the pixels of the image that
    it is used for, unless it has a scale of its own.
    """

    name: str
    fwhms: Sequence[float] = ()
    beta: float = DEFAULT_BETA
    images: Sequence[Psf] = ()
    bands: Sequence[str] = ()  #: the names of the FWHMs or the images, if they have any
    pixel_scale_arcsec: float | None = None

    def __post_init__(self) -> None:
        if not all(0 < fwhm < math.inf for fwhm in self.fwhms):
            raise SettingError(f"--psf needs a FWHM above 0, not {self.name}")
        if not MIN_BETA <= self.beta <= _MAX_BETA:
            raise SettingError(
                f"--psf {self.name} is a FWHM and a Moffat beta, which must be from {MIN_BETA} to {_MAX_BETA}; "
                "give a FWHM for each band as in g=1.1,r=0.9"
            )

    @property
    def _label(self) -> str:
        return self.name if self.images else f"--psf {self.name}"

    def summary(self) -> str:
        """Text that changes when the PSF does."""
        shapes = [f"{number:.4f}" for psf in self.images for number in (*psf.core, psf.half_light_radius)]
        scale = [f"{self.pixel_scale_arcsec:g}"] if self.pixel_scale_arcsec else []
        return " ".join([Path(self.name).name, *self.bands, *shapes, *scale])

    def for_band(self, band: int, bands: Sequence[str], scale: float | None) -> Psf:
        """The PSF of this one of an image's bands, whose pixels have this scale. Raises if it does not suit them."""
        index = self._index(band, bands)
        if self.images:
            return _rescaled(self.images[index], self.pixel_scale_arcsec, scale)
        fwhm = self.fwhms[index]
        if scale is None and fwhm < _LIKELY_ARCSEC:
            cause = f"the image has no pixel scale, so this would be {fwhm:g} pixels; pass --pixel-scale"
        elif psf := _moffat(fwhm / (scale or 1), self.beta):
            return psf
        else:
            cause = (
                f"is {fwhm / (scale or 1):.3g} pixels, and a FWHM must be from {_NARROWEST_FWHM_PIXELS:g} to "
                f"{_WIDEST_FWHM_PIXELS:g}"
            )
        raise InputError(self._label, cause)

    def _index(self, band: int, bands: Sequence[str]) -> int:
        count, named = len(self.images or self.fwhms), bool(self.bands) and all(self.bands)
        if bands[band] and bands[band] in self.bands:
            return list(self.bands).index(bands[band])
        if named and bands[band] and (count > 1 or self.fwhms):
            raise InputError(self._label, f"has no band {bands[band]}, only {', '.join(self.bands)}")
        if count not in (1, len(bands)):
            raise InputError(self._label, f"has {count} PSFs, and the image has {len(bands)} band(s)")
        return band if count > 1 else 0


class _PsfMap(Protocol):
    @property
    def profile(self) -> Profile: ...

    def cores(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """As `Psfs.cores`, at positions of its own band and in that band's pixels; NaN where the PSF is not known."""


class _Constant:
    def __init__(self, psf: Psf) -> None:
        self.core, self.profile = psf

    def cores(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.full((len(x), 3), self.core)


class _SeeingMap:
    """A Legacy Surveys `psfsize` map: in arcsec, the FWHM of the Gaussian with the PSF's noise-equivalent area."""

    def __init__(self, plane: Plane, pixel_scale_arcsec: float) -> None:
        assert plane.seeing_map is not None
        self.profile = profile = moffat_profile()
        to_fwhm = profile.fwhm * math.sqrt(_GAUSSIAN_AREA / profile.noise_equivalent_area)
        self._fwhm = read_layer(plane.seeing_map)[::_MAP_CELL, ::_MAP_CELL] * (to_fwhm / pixel_scale_arcsec)

    def cores(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        cells = np.rint(np.nan_to_num([y, x]).T / _MAP_CELL).clip(0, np.subtract(self._fwhm.shape, 1)).astype(int)
        return _moffat_cores(self._fwhm[cells[:, 0], cells[:, 1]])


def _is_possible(fwhm: Any) -> Any:
    return (fwhm >= _NARROWEST_FWHM_PIXELS) & (fwhm <= _WIDEST_FWHM_PIXELS)


def _moffat(fwhm: float, beta: float = DEFAULT_BETA) -> Psf | None:
    return Psf.moffat(fwhm, beta) if _is_possible(fwhm) else None


def _moffat_cores(fwhm: np.ndarray) -> np.ndarray:
    """The `Psfs.cores` of the default Moffat profile; NaN where a FWHM is impossible."""
    return np.outer(np.where(_is_possible(fwhm), fwhm, np.nan), [1 / moffat_profile().fwhm, 0, 0])


def _rescaled(psf: Psf, own_scale: float | None, scale: float | None) -> Psf:
    return psf.transformed(np.eye(2) * own_scale / scale) if own_scale and scale else psf


@dataclass(eq=False)
class Seeing:
    """The PSFs of one image. Each source is consulted only when those before it have failed.

    The order is: `given`, or a FWHM from the catalogue; a PSF image or seeing map that came with the band; the image's
    own stars; a header card; the survey profile.
    """

    image: MultibandImage
    given: GivenPsf | None = None
    _maps: dict[tuple[int, Origin], _PsfMap | None] = field(default_factory=dict)

    def at(self, x: float, y: float, fwhm: float = math.nan) -> list[LocalPsf]:
        """Each band's PSF at one position; see `psfs_at`."""
        local = psfs_at(Places.on(self, x, y), np.array([fwhm]))[0]
        return [
            LocalPsf(local.psfs.one(band), Origin(origin), exact)
            for band, (origin, exact) in enumerate(zip(local.origin.tolist(), local.exact.tolist(), strict=True))
        ]

    def in_band(
        self, band: int, x: np.ndarray, y: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, Profile, Origin]]:
        """For each source of PSFs in turn: which of these positions are left, its cores there, and its profile.

        The positions are on the reference band, and so are the cores.
        """
        position, left = self.image.locate(band, x, y), np.arange(len(x))
        for psf_map, origin in self._known_maps(band):
            cores = psf_map.cores(position.x[left], position.y[left])
            if position.steps is not None:
                cores = transformed_cores(cores, np.linalg.inv(position.steps[left]))
            yield left, cores, psf_map.profile, origin
            if not (left := left[np.isnan(cores[:, 0])]).size:
                return

    def everywhere(self, band: int) -> tuple[Ellipse, Profile, Origin] | None:
        """A band's PSF if it is the same at every position, as it is for most postage stamps."""
        psf_map, origin = next(self._known_maps(band))
        if isinstance(psf_map, _Constant) and band not in self.image.other_grids:
            return psf_map.core, psf_map.profile, origin
        return None

    def _known_maps(self, band: int) -> Iterator[tuple[_PsfMap, Origin]]:
        """From the most trusted to the last, which is assumed. Each is made only when it is first reached."""
        for origin, make in self._MAKERS:
            if (band, origin) not in self._maps:
                self._maps[band, origin] = make(self, band)
            if psf_map := self._maps[band, origin]:
                yield psf_map, origin

    def _plane(self, band: int) -> Plane | None:
        return self.image.tile.planes[band] if self.image.tile else None

    def _given_psf(self, band: int) -> _Constant | None:
        if not (given := self.given):
            return None
        psf = given.for_band(band, self.image.band_names, self.image.band_pixel_scale(band))
        return _Constant(self._on_square_pixels(psf, band) if given.images and not given.pixel_scale_arcsec else psf)

    def _psf_image(self, band: int) -> _Constant | None:
        """An empty plane, as where a survey has no PSF model, leaves it to the next source."""
        plane = self._plane(band)
        if not (plane and plane.psf and (psf := Psf.from_image(read_layer(plane.psf)))):
            return None
        psf = _rescaled(psf, plane.psf.pixel_scale_arcsec, plane.pixel_scale_arcsec)
        return _Constant(self._on_square_pixels(psf, band))

    def _seeing_map(self, band: int) -> _SeeingMap | None:
        plane = self._plane(band)
        if not (plane and plane.seeing_map and (scale := self.image.band_pixel_scale(band))):
            return None
        return _SeeingMap(plane, scale)

    def _stated_psf(self, band: int) -> _Constant | None:
        plane = self._plane(band)
        if not (plane and plane.stated_fwhm):
            return None
        (fwhm, unit), scale = plane.stated_fwhm, self.image.band_pixel_scale(band)
        beta = min(plane.stated_beta, _MAX_BETA) if plane.stated_beta and plane.stated_beta >= MIN_BETA else None
        psf = _moffat(fwhm if unit == "pix" else fwhm / (scale or math.nan), beta or DEFAULT_BETA)
        return _Constant(psf) if psf else None

    def _assumed_psf(self, band: int) -> _Constant:
        plane, scale = self._plane(band), self.image.band_pixel_scale(band)
        fwhm = plane.seeing_arcsec / scale if plane and scale else _USUAL_FWHM_PIXELS
        if plane and plane.survey == "generic":
            fwhm = min(max(fwhm, _FWHM_RANGE_PIXELS[0]), _FWHM_RANGE_PIXELS[1])
        return _Constant(Psf.moffat(fwhm))

    def _on_square_pixels(self, psf: Psf, band: int) -> Psf:
        squaring = self.image.squarings[band]
        return psf.transformed(squaring.matrix) if squaring else psf

    @cached_property
    def _stars(self) -> list[stars.Candidate]:
        """The stars of the reference band. Those of a JPEG image are burnt out, and no guide to its seeing."""
        image = self.image
        return [] if image.from_picture else stars.stellar_locus(stars.find_candidates(image.bands[image.reference]))

    def _stellar_psf(self, band: int) -> stars.StellarPsf | None:
        if band == self.image.reference:
            return stars.fit_psf(self._stars)
        if not self._stars:
            return None
        position = self.image.locate(band, *np.array(sorted((star.y, star.x) for star in self._stars)).T[::-1])
        return stars.fit_psf(stars.measure_candidates(self.image.bands[band], position.x, position.y))

    _MAKERS = (
        (Origin.OPTION, _given_psf),
        (Origin.PSF_IMAGE, _psf_image),
        (Origin.SEEING_MAP, _seeing_map),
        (Origin.STARS, _stellar_psf),
        (Origin.HEADER, _stated_psf),
        (Origin.ASSUMED, _assumed_psf),
    )


def psfs_at(places: Places[Seeing], fwhm: np.ndarray) -> LocalPsfs:
    """The PSFs (n, band) at positions of the reference bands of images that have the same number of bands.

    `fwhm` is a catalogue's, in that band's pixels, or NaN.
    """
    shape = len(places), len(places.images[0].image.bands)
    cores, profiles = _moffat_cores(fwhm)[:, None].repeat(shape[1], axis=1), {moffat_profile(): 0}
    profile_of, origins = np.zeros(shape, np.int64), np.full(shape, Origin.COLUMN, np.uint8)
    unstated = np.flatnonzero(np.isnan(cores[:, 0, 0]) | places.each(lambda seeing: seeing.given is not None))
    uniform = []  # these are put in place together, which is far quicker for a batch of postage stamps
    for seeing, some in places[unstated].by_image():
        rows = unstated[some]
        for band in range(shape[1]):
            if len(rows) == 1 and (psf := seeing.everywhere(band)):
                uniform.append((rows.item(), band, psf[0], profiles.setdefault(psf[1], len(profiles)), psf[2]))
                continue
            for left, found, profile, origin in seeing.in_band(band, places.x[rows], places.y[rows]):
                at = rows[left], band
                cores[at], profile_of[at], origins[at] = found, profiles.setdefault(profile, len(profiles)), origin
    if uniform:
        row, column, *values = map(np.array, zip(*uniform, strict=True))
        cores[row, column], profile_of[row, column], origins[row, column] = values
    seen = (origins == Origin.PSF_IMAGE) | (origins == Origin.STARS)
    seen |= places.each(lambda seeing: bool(seeing.given and seeing.given.images))[:, None]
    return LocalPsfs(Psfs(cores, profile_of, list(profiles)), origins, seen)
