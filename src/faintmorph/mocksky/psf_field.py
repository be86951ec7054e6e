"""A mock tile's PSF, whose width and flattening change smoothly from place to place."""

import math

import galsim
import numpy as np
from scipy.optimize import brentq

from faintmorph.images.surveys import built_in
from faintmorph.mocksky.rendering import GSPARAMS, moffat
from faintmorph.mocksky.tile_recipe import BANDS, TileRecipe
from faintmorph.redshifting.des_galaxies import DES_PIXEL_SCALE

PSF_PROFILES = ("moffat", "kolmogorov", "gaussians")

_SEEING_ARCSEC = 0.8, 1.2  # the range from which the r-band FWHM at a tile's centre is drawn
_MOFFAT_BETAS = 2.5, 3.0, 3.5
_OUTER_SIGMA, _OUTER_PEAK = 2.0, 0.1  # the double Gaussian's wide part, relative to its narrow one: typical of SDSS
_CURVATURE = 0.35  # the largest quadratic term of the FWHM, relative to its gradient
_CENTRAL_SHEAR = 0.01, 0.025  # the flattening, 1 - b/a, is about twice the shear
# The shear changes from the centre to an edge by this multiple of the FWHM's range, up to a limit.
_SHEAR_CHANGE_PER_VARIATION, _LARGEST_SHEAR_CHANGE = 0.08, 0.012


def _double_gaussian() -> galsim.GSObject:
    """Two concentric Gaussians, whose sum has unit flux and unit FWHM."""
    inner = galsim.Gaussian(sigma=1, gsparams=GSPARAMS)
    outer = galsim.Gaussian(sigma=_OUTER_SIGMA, flux=_OUTER_PEAK * _OUTER_SIGMA**2, gsparams=GSPARAMS)
    both = (inner + outer).withFlux(1)
    half_width = brentq(lambda radius: both.xValue(radius, 0) - both.xValue(0, 0) / 2, 0, 2 * _OUTER_SIGMA)
    return both.dilate(1 / (2 * half_width))


def _unit_profile(name: str, beta: float) -> galsim.GSObject:
    """A round PSF of unit FWHM, which is taken to include the pixel's response."""
    if name == "kolmogorov":
        return galsim.Kolmogorov(fwhm=1, gsparams=GSPARAMS)
    if name == "gaussians":
        return _double_gaussian()
    return moffat(1, beta)


def _random_phase(rng: np.random.Generator) -> complex:
    return complex(np.exp(2j * math.pi * rng.random()))


class PsfField:
    """The PSF at each place on a tile, in each band. Positions are 0-based pixels.

    In coordinates (u, v) that run from -1 to 1 across the tile, the FWHM is a quadratic and the shear g1 + i g2 is
    linear. A shear keeps areas, so the geometric mean of the two axes' FWHM is that of the round profile.
    """

    def __init__(self, recipe: TileRecipe, rng: np.random.Generator) -> None:
        self._middle = (recipe.side - 1) / 2
        # These are drawn even where they are not used, so that fixing one setting changes nothing else.
        seeing, beta = rng.uniform(*_SEEING_ARCSEC), float(rng.choice(_MOFFAT_BETAS))
        self._profile = _unit_profile(recipe.psf_profile, beta)
        des = built_in()["des"].band_seeing_arcsec
        self.central_fwhm_arcsec = {band: (recipe.seeing_arcsec or seeing) * des[band] / des["r"] for band in BANDS}

        direction = _random_phase(rng)
        self._coefficients = np.array([direction.real, direction.imag, *rng.uniform(-_CURVATURE, _CURVATURE, 3)])
        axis = np.linspace(-1, 1, 101)
        self._coefficients *= recipe.seeing_variation / np.ptp(self._fwhm_excess(*np.meshgrid(axis, axis)))

        self._central_shear = rng.uniform(*_CENTRAL_SHEAR) * _random_phase(rng)
        change = min(_SHEAR_CHANGE_PER_VARIATION * recipe.seeing_variation, _LARGEST_SHEAR_CHANGE)
        self._shear_per_u, self._shear_per_v = change * _random_phase(rng), change * _random_phase(rng)

    def _fwhm_excess(self, u: np.ndarray | float, v: np.ndarray | float) -> np.ndarray:
        """The fraction by which the FWHM exceeds that at the centre."""
        per_u, per_v, per_uu, per_uv, per_vv = self._coefficients
        return per_u * u + per_v * v + per_uu * u * u + per_uv * u * v + per_vv * v * v

    def _scaled(self, x: float, y: float) -> tuple[float, float]:
        return x / self._middle - 1, y / self._middle - 1

    def fwhm_arcsec(self, band: str, x: float, y: float) -> float:
        """The geometric mean of the FWHM along the two axes."""
        return self.central_fwhm_arcsec[band] * float(1 + self._fwhm_excess(*self._scaled(x, y)))

    def fwhm_pixels(self, band: str, x: float, y: float) -> float:
        return self.fwhm_arcsec(band, x, y) / DES_PIXEL_SCALE

    def psf(self, band: str, x: float, y: float) -> galsim.GSObject:
        """A profile of unit flux, in pixels."""
        u, v = self._scaled(x, y)
        shear = self._central_shear + self._shear_per_u * u + self._shear_per_v * v
        return self._profile.dilate(self.fwhm_pixels(band, x, y)).shear(g1=shear.real, g2=shear.imag)
