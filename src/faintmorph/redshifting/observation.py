"""A stamp with what is known of its calibration: read from a file or an array, and written back in the same form."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from faintmorph.errors import InputError
from faintmorph.imaging import headers
from faintmorph.imaging.centred import Centred, load_file
from faintmorph.imaging.grid import Grid
from faintmorph.imaging.measure import Measurement, border_sky, measure_galaxy, total_flux
from faintmorph.imaging.surveys import Survey, built_in, load_survey
from faintmorph.imaging.tiles import band_order
from faintmorph.imaging.views import fill_gaps
from faintmorph.outputs import PathLike
from faintmorph.redshifting.noise import Noise, measure_noise, wavelet_noise


@dataclass(frozen=True, eq=False)
class Observation:
    """Sky-subtracted, finite pixels (band, y, x), all on one zero point. The unknown is None, or "" for a band."""

    pixels: np.ndarray
    bands: tuple[str, ...]
    zero_point: float | None = None
    pixel_scale_arcsec: float | None = None
    survey: Survey = field(default_factory=lambda: built_in()["generic"])
    fwhm_arcsec: dict[str, float] = field(default_factory=dict)  #: by band, where the header states it
    beta: float | None = None
    wcs: dict[str, Any] = field(default_factory=dict)
    name: str = "the array"
    flat: bool = False  #: it came as a 2-D image, and is written as one
    cards: dict[str, tuple[Any, str]] = field(default_factory=dict)  #: what was done to it, with comments

    @property
    def reference(self) -> int:
        """The index of the band that magnitudes refer to: r, or else the middle one."""
        return self.bands.index("r") if "r" in self.bands else len(self.bands) // 2

    @cached_property
    def measurement(self) -> Measurement:
        """The galaxy's centre and half-light radius in the reference band."""
        found = measure_galaxy(self.pixels[self.reference])
        if not found.radius > 0:
            raise InputError(self.name, "shows no galaxy at its centre")
        return found

    @cached_property
    def fluxes(self) -> list[float]:
        """The galaxy's total counts in each band, without its neighbours."""
        return [total_flux(image, self.measurement) for image in self.pixels]

    @cached_property
    def noise(self) -> list[Noise]:
        """Each band's noise."""
        return list(map(measure_noise, self.pixels))

    @cached_property
    def paper_noise(self) -> list[Noise]:
        """Each band's noise as the paper estimates it, on a field of 20 half-light radii."""
        found = self.measurement
        rows, columns = (
            slice(max(0, round(at - 10 * found.radius)), round(at + 10 * found.radius)) for at in (found.y, found.x)
        )
        return [wavelet_noise(image[rows, columns]) for image in self.pixels]

    @cached_property
    def gri(self) -> "Observation":
        """The stamp as g, r and i. Where it lacks those, its reference band stands for all three."""
        if self.bands == tuple("gri"):
            return self
        planes = [self.bands.index(band) for band in "gri"] if set("gri") <= set(self.bands) else [self.reference] * 3
        return replace(self, pixels=self.pixels[planes], bands=tuple("gri"), flat=False)

    def require_zero_point(self) -> float:
        if self.zero_point is None:
            raise InputError(self.name, "has no zero point: add a MAGZERO card, or pass --zero-point")
        return self.zero_point

    @property
    def magnitude(self) -> float:
        """The galaxy's total magnitude in the reference band."""
        flux = self.fluxes[self.reference]
        return self.require_zero_point() - 2.5 * math.log10(flux) if flux > 0 else math.nan

    @property
    def data(self) -> np.ndarray:
        """The pixels, in the shape that they came in."""
        return self.pixels[0] if self.flat else self.pixels

    def centred(self) -> Centred:
        """The bands from blue to red, as classification takes them."""
        return Centred(tuple(self.pixels[sorted(range(len(self.bands)), key=lambda at: band_order(self.bands[at]))]))

    def to_hdu(self) -> fits.PrimaryHDU:
        """A FITS stamp that `classify` and `redshift` read back."""
        header = fits.Header(list(self.wcs.items()))
        if all(self.bands):
            header["BANDS"] = ("" if all(len(band) == 1 for band in self.bands) else ",").join(self.bands)
            header.update({"BAND": self.bands[0]} if self.flat else {f"BAND{at}": b for at, b in enumerate(self.bands)})
        known = {"MAGZERO": self.zero_point, "PIXSCALE": self.pixel_scale_arcsec, "PSFBETA": self.beta}
        known |= {f"PSFFWHM{at}": self.fwhm_arcsec.get(band) for at, band in enumerate(self.bands[:10])}
        header.update({key: value for key, value in known.items() if value is not None})
        header.update(self.cards)
        return fits.PrimaryHDU(self.data.astype(np.float32), header)

    def wcs_for(self, shape: tuple[int, ...], pixel_scale_arcsec: float) -> dict[str, Any]:
        """Cards for a stamp with the same centre and orientation on the sky, but this shape and scale."""
        if not self.wcs:
            return {}
        grid = Grid(self.wcs, self.name)
        x, y = (np.array([(length - 1) / 2]) for length in self.pixels.shape[:0:-1])
        ra, dec = (float(value[0]) for value in grid.to_sky(x, y))
        cards = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": ra, "CRVAL2": dec, "RADESYS": "ICRS"}
        cards |= {"CRPIX1": (shape[-1] + 1) / 2, "CRPIX2": (shape[-2] + 1) / 2}
        steps = grid.carry(Grid({**cards, "CDELT1": 1.0, "CDELT2": 1.0}, self.name), x, y)[2][0]
        steps *= pixel_scale_arcsec / 3600 / math.sqrt(abs(np.linalg.det(steps)))
        return cards | {f"CD{i + 1}_{j + 1}": float(steps[i, j]) for i, j in np.ndindex(2, 2)}


def _without_sky(image: np.ndarray, name: str, *, always: bool) -> np.ndarray:
    """A copy with gaps filled. The border is taken for sky only if it is plainly a pedestal, not the galaxy's wings."""
    image = np.array(image, np.float32)
    image[np.isinf(image)] = np.nan
    if np.isnan(image).mean() > 0.5:
        raise InputError(name, "has NaN or masked values in more than half of its pixels")
    sky, noise = border_sky(image)
    if always or (abs(sky) > 3 * noise and abs(sky) > 0.5 * float(np.nanmean(image))):
        image -= np.float32(sky)
    fill_gaps(image)
    return image


def _from_file(path: Path, stretch: str | None, survey: Survey | None) -> Observation:
    galaxy = load_file(path, stretch=stretch, colour=True, survey=survey, verbatim=True)
    if galaxy.tile is None:
        pixels = np.stack([_without_sky(band, str(path), always=True) for band in galaxy.bands])
        return Observation(pixels, ("g", "r", "i"), name=str(path))
    # The output keeps the file's own order of planes.
    pairs = sorted(
        zip(galaxy.tile.planes, galaxy.bands, strict=True), key=lambda p: (p[0].science.hdu, p[0].science.plane)
    )
    first = galaxy.tile.reference
    if not all(plane.same_grid(first) for plane, _ in pairs):
        raise InputError(path, "has bands on different pixel grids; redshift them one at a time")
    hdu = headers.read_headers(path)[first.science.hdu]
    images, fwhm = [], {}
    for at, (plane, image) in enumerate(pairs):
        known = first.zero_point is not None and plane.zero_point is not None
        offset = (first.zero_point or 0) - (plane.zero_point or 0) if known else 0
        images.append(_without_sky(image, str(path), always=False) * np.float32(10 ** (0.4 * offset)))
        if stated := hdu.number(f"PSFFWHM{at}"):
            fwhm[plane.band] = stated
    return Observation(
        pixels=np.stack(images),
        bands=tuple(plane.band for plane, _ in pairs),
        zero_point=first.zero_point,
        pixel_scale_arcsec=first.pixel_scale_arcsec,
        survey=survey or built_in()[first.survey],
        fwhm_arcsec=fwhm,
        beta=hdu.number("PSFBETA"),
        wcs={} if first.stale_wcs else first.wcs,
        name=str(path),
        flat=first.science.plane is None and len(pairs) == 1,
    )


def load_observation(
    stamp: PathLike | np.ndarray | Observation,
    *,
    bands: str | Sequence[str] | None = None,
    zero_point: float | None = None,
    pixel_scale_arcsec: float | None = None,
    stretch: str | None = None,
    survey: PathLike | Survey | None = None,
) -> Observation:
    """Read a FITS stamp, a picture or an array (y, x) or (band, y, x). The options override what a file says."""
    profile = load_survey(survey) if survey else None
    if isinstance(stamp, Observation):
        found = stamp
    elif isinstance(stamp, np.ndarray):
        if stamp.ndim not in (2, 3) or min(stamp.shape[-2:]) < 5:
            raise InputError("the array", f"must be shaped (y, x) or (band, y, x), 5 or more a side, not {stamp.shape}")
        cube = np.ma.filled(np.ma.asarray(stamp, np.float32), np.nan).reshape(-1, *stamp.shape[-2:])
        pixels = np.stack([_without_sky(image, "the array", always=False) for image in cube])
        found = Observation(pixels, ("",) * len(cube), flat=stamp.ndim == 2)
        if profile:
            found = replace(
                found, survey=profile, zero_point=profile.zero_point, pixel_scale_arcsec=profile.pixel_scale_arcsec
            )
    else:
        found = _from_file(Path(stamp), stretch, profile)
    names = headers.band_list(bands)
    if names and len(names) != len(found.bands):
        raise InputError(found.name, f"has {len(found.bands)} planes, but {len(names)} bands were named")
    given = {"bands": tuple(names) or None, "zero_point": zero_point, "pixel_scale_arcsec": pixel_scale_arcsec}
    changes: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    return replace(found, **changes) if changes else found
