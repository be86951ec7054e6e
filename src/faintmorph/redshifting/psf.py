"""Point-spread functions, as the Fourier transforms that redshifting needs.

A PSF here is the one seen in the image, the pixel's own response included. Sizes are in arcseconds.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from array_api_compat import array_namespace

from faintmorph.measure.psf import MIN_BETA, moffat_gaussians
from faintmorph.redshifting.spectra import Array, spectrum, to_float32, within_nyquist
from faintmorph.runtime.errors import SettingError

#: A labelled galaxy's own FWHM, which is not known, as a fraction of its half-light radius; and its Moffat beta.
#: They matter little once the galaxy is shrunk.
SEEING_PER_RADIUS, SEEING_BETA = 0.2, 3.5

_SAFE_FWHM_RATIO = 0.6  # a shrunken PSF this much narrower than the target's is sharper, even if their wings differ
_MIN_LOG_GAUSSIAN = -28.0  # this floor keeps products clear of denormal numbers, which are very slow

_gaussians_of_one_beta = lru_cache(moffat_gaussians)


def widest_source_fwhm(target_fwhm: Any, shrink: Any) -> Any:
    """A limit for a guess at a source's seeing, such that the target's PSF is never refused as the sharper one."""
    return _SAFE_FWHM_RATIO * target_fwhm / shrink


@dataclass(frozen=True, eq=False)
class Moffat:
    """A round Moffat profile, I(r) ~ (1 + r^2 / alpha^2)^-beta.

    Parameters
    ----------
    fwhm_arcsec : float or array
        The full width at half maximum. An array has one value for each image of a batch.
    beta : float or array
        The slope of the wings, above 1.1. The profile tends to a Gaussian as beta grows.
    """

    fwhm_arcsec: Any
    beta: Any = 2.0

    def __post_init__(self) -> None:
        if not (np.all(np.asarray(self.fwhm_arcsec) > 0) and np.all(np.asarray(self.beta) > MIN_BETA)):
            raise SettingError(f"a Moffat PSF needs a FWHM above 0 and beta above {MIN_BETA}, not {self}")

    def _as_gaussians(self) -> tuple[np.ndarray, np.ndarray]:
        """Weights w and widths s, each (n, Gaussian), such that the transform is the sum of w exp(-s k^2)."""
        variances, weights = (
            moffat_gaussians(self.beta) if np.ndim(self.beta) else _gaussians_of_one_beta(float(self.beta))
        )
        return weights, np.reshape(self.fwhm_arcsec, (-1, 1)) ** 2 * variances / 2

    def transfer(self, ky: Array, kx: Array) -> Array:
        """The transform, (n, ky, kx), at frequencies (n, k) in radians an arcsecond."""
        xp = array_namespace(ky)
        weights, widths = (to_float32(values, ky) for values in self._as_gaussians())
        floor = to_float32(_MIN_LOG_GAUSSIAN, ky)
        # Each Gaussian is a function of ky times one of kx, so their sum is one product of matrices.
        along_y = xp.exp(xp.maximum(-(ky[:, :, None] ** 2) * widths[:, None, :], floor))
        along_x = xp.exp(xp.maximum(-(kx[:, None, :] ** 2) * widths[:, :, None], floor))
        return (along_y * weights[:, None, :]) @ along_x


@dataclass(frozen=True, eq=False)
class ImagePsf:
    """A PSF given as the image of a star.

    Parameters
    ----------
    image : array (y, x)
        Finite pixels, centred on the middle of the array. Their normalisation does not matter.
    pixel_scale_arcsec : float
        The side of one of those pixels, which need not be the galaxy image's.
    """

    image: np.ndarray
    pixel_scale_arcsec: float

    def __post_init__(self) -> None:
        if np.ndim(self.image) != 2 or not np.all(np.isfinite(self.image)) or np.sum(self.image) <= 0:
            raise SettingError("a PSF image must be 2-D, finite, and have positive flux")

    @property
    def fwhm_arcsec(self) -> float:
        """The diameter of a disc as large as the area above half the peak."""
        area = np.sum(self.image > self.image.max() / 2)
        return float(2 * np.sqrt(area / np.pi) * self.pixel_scale_arcsec)

    def transfer(self, ky: Array, kx: Array) -> Array:
        """The transform, (n, ky, kx), at frequencies (n, k) in radians an arcsecond. It is 0 past Nyquist."""
        ky, kx = ky * self.pixel_scale_arcsec, kx * self.pixel_scale_arcsec
        normalised = np.asarray(self.image, np.float32) / np.float32(np.sum(self.image))
        return spectrum(to_float32(normalised[None], ky), ky, kx) * within_nyquist(ky, kx)


Psf = Moffat | ImagePsf
