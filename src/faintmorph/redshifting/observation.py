"""A stamp with what is known of its calibration: read from a file or an array, and written back in the same form."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from astropy.io import fits

from faintmorph.images.multiband import MultibandImage
from faintmorph.images.stamp_files import stamp_header
from faintmorph.images.surveys import Survey, built_in
from faintmorph.images.tiles import band_order, reference_band
from faintmorph.images.wcs import Grid
from faintmorph.measure.petrosian import Measurement, measure_galaxy, total_flux
from faintmorph.redshifting.noise import Noise, measure_noise, wavelet_noise
from faintmorph.runtime.errors import InputError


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
        return reference_band(self.bands)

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

    def centred(self) -> MultibandImage:
        """The bands from blue to red, as classification takes them."""
        return MultibandImage(
            tuple(self.pixels[sorted(range(len(self.bands)), key=lambda at: band_order(self.bands[at]))])
        )

    def to_hdu(self) -> fits.PrimaryHDU:
        """A FITS stamp that `classify` and `redshift` read back."""
        header = stamp_header(
            self.data, self.bands, wcs=self.wcs, zero_point=self.zero_point, pixel_scale_arcsec=self.pixel_scale_arcsec
        )
        known = {"PSFBETA": self.beta}
        known |= {f"PSFFWHM{at}": self.fwhm_arcsec.get(band) for at, band in enumerate(self.bands[:10])}
        header.update({key: value for key, value in known.items() if value is not None})
        header.update(self.cards)
        return fits.PrimaryHDU(self.data.astype(np.float32), header)

    def wcs_for(self, shape: tuple[int, ...], pixel_scale_arcsec: float) -> dict[str, Any]:
        """Cards for a stamp with the same centre and orientation on the sky, but this shape and scale."""
        if not self.wcs:
            return {}
        grid = Grid(self.wcs, self.name)
        x, y = (self.pixels.shape[2] - 1) / 2, (self.pixels.shape[1] - 1) / 2
        ra, dec = map(float, grid.to_sky(x, y))
        cards = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": ra, "CRVAL2": dec, "RADESYS": "ICRS"}
        cards |= {"CRPIX1": (shape[-1] + 1) / 2, "CRPIX2": (shape[-2] + 1) / 2}
        steps = grid.map_to(Grid({**cards, "CDELT1": 1.0, "CDELT2": 1.0}, self.name), x, y)[2]
        steps *= pixel_scale_arcsec / 3600 / math.sqrt(abs(np.linalg.det(steps)))
        return cards | {f"CD{i + 1}_{j + 1}": float(steps[i, j]) for i, j in np.ndindex(2, 2)}
