"""A postage stamp with its calibration: what redshifting takes, and what it gives."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from astropy.io import fits

from faintmorph.images.filters import band_order
from faintmorph.images.multiband import MultibandImage
from faintmorph.images.stamp_files import stamp_header
from faintmorph.images.surveys import Survey, built_in
from faintmorph.images.tiles import reference_band
from faintmorph.images.wcs import Grid
from faintmorph.measure.sources import Source, measure_band, total_flux
from faintmorph.redshifting.noise import Noise, measure_noise, wavelet_noise
from faintmorph.runtime.errors import InputError

NOISE_FIELD_RADII = 20  #: half-light radii across the field in which Vega-Ferrero et al. (2021) estimate the noise

_GRI = ("g", "r", "i")


@dataclass(frozen=True, eq=False)
class Observation:
    """A postage stamp of one galaxy, with what is known of its calibration.

    Parameters
    ----------
    pixels : array (band, y, x)
        Finite and sky-subtracted, with every band on one zero point.
    bands : tuple of str
        The name of each plane's band, or "" if it has none.
    zero_point : float, optional
        The magnitude of one count.
    pixel_scale_arcsec : float, optional
        The side of a pixel.
    survey : Survey
        The profile that supplies the seeing and the filters.
    fwhm_arcsec : dict
        The FWHM of a Moffat PSF, for each band whose header states one.
    beta : float, optional
        The beta of those PSFs.
    wcs : dict
        FITS cards, or none.
    name : str
        What error messages call the stamp.
    flat : bool
        It came as a 2-D image, and is written as one.
    cards : dict
        FITS cards that record what was done to it, each as a value and a comment.
    """

    pixels: np.ndarray
    bands: tuple[str, ...]
    zero_point: float | None = None
    pixel_scale_arcsec: float | None = None
    survey: Survey = field(default_factory=lambda: built_in()["generic"])
    fwhm_arcsec: dict[str, float] = field(default_factory=dict)
    beta: float | None = None
    wcs: dict[str, Any] = field(default_factory=dict)
    name: str = "the array"
    flat: bool = False
    cards: dict[str, tuple[Any, str]] = field(default_factory=dict)

    @property
    def reference(self) -> int:
        """The index of the band that magnitudes refer to: r, or else the middle one."""
        return reference_band(self.bands)

    @cached_property
    def measurement(self) -> Source:
        """The galaxy's centre and half-light radius in the reference band."""
        source = measure_band(self.pixels[self.reference])
        if not source.found:
            raise InputError(self.name, "shows no galaxy at its centre")
        return source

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
        """Each band's noise as Vega-Ferrero et al. (2021) estimate it, in section 2.3."""
        galaxy = self.measurement
        half_side = NOISE_FIELD_RADII / 2 * galaxy.radius
        rows = slice(max(0, round(galaxy.y - half_side)), round(galaxy.y + half_side))
        columns = slice(max(0, round(galaxy.x - half_side)), round(galaxy.x + half_side))
        return [wavelet_noise(image[rows, columns]) for image in self.pixels]

    @cached_property
    def gri(self) -> Observation:
        """The stamp as g, r and i. Where it lacks any of those, its reference band stands for all three."""
        if self.bands == _GRI:
            return self
        has_all_three = set(_GRI) <= set(self.bands)
        planes = [self.bands.index(band) if has_all_three else self.reference for band in _GRI]
        return replace(self, pixels=self.pixels[planes], bands=_GRI, flat=False)

    def require_zero_point(self) -> float:
        """The zero point. Raises `InputError` if there is none."""
        if self.zero_point is None:
            raise InputError(self.name, "has no zero point: add a MAGZERO card, or pass --zero-point")
        return self.zero_point

    @property
    def magnitude(self) -> float:
        """The galaxy's total magnitude in the reference band, or NaN if its flux is not positive."""
        flux = self.fluxes[self.reference]
        return self.require_zero_point() - 2.5 * math.log10(flux) if flux > 0 else math.nan

    @property
    def data(self) -> np.ndarray:
        """The pixels, in the shape that they came in."""
        return self.pixels[0] if self.flat else self.pixels

    def centred(self) -> MultibandImage:
        """The bands from blue to red, as classification takes them."""
        planes = sorted(range(len(self.bands)), key=lambda plane: band_order(self.bands[plane]))
        return MultibandImage(tuple(self.pixels[planes]))

    def to_hdu(self) -> fits.PrimaryHDU:
        """The stamp as FITS, which `classify` and `redshift` read back.

        Returns
        -------
        astropy.io.fits.PrimaryHDU
            A float32 copy of `data`. Its header has the bands, the calibration, the PSF and `cards`.
        """
        header = stamp_header(
            self.data,
            self.bands,
            wcs=self.wcs,
            zero_point=self.zero_point,
            pixel_scale_arcsec=self.pixel_scale_arcsec,
            survey=self.survey.name,
            fwhm_arcsec=[self.fwhm_arcsec.get(band) for band in self.bands],
            moffat_beta=self.beta,
        )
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
        # The Jacobian from our pixels to the tangent plane in degrees is our CD matrix at the centre.
        tangent_plane = Grid({**cards, "CDELT1": 1.0, "CDELT2": 1.0}, self.name)
        _, _, jacobian = grid.map_to(tangent_plane, x, y)
        own_scale_deg = math.sqrt(abs(np.linalg.det(jacobian)))
        cd_matrix = jacobian * (pixel_scale_arcsec / 3600 / own_scale_deg)
        return cards | {f"CD{i + 1}_{j + 1}": float(cd_matrix[i, j]) for i, j in np.ndindex(2, 2)}
