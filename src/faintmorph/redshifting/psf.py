"""Point-spread functions, as the Fourier transforms that redshifting needs.

A PSF here is the one seen in the image, the pixel's own response included. Sizes are in arcseconds.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device

from faintmorph.runtime.errors import SettingError

Array = Any  #: an array of any library that follows the array API: NumPy, or torch on any device

#: A labelled galaxy's own FWHM, which is not known, as a fraction of its half-light radius; and its Moffat beta.
#: They matter little once the galaxy is shrunk.
SEEING_PER_RADIUS, SEEING_BETA = 0.2, 3.5

_GAUSSIANS = 40


def like(values: Any, model: Array) -> Array:
    """`values` as a float32 array in the library, and on the device, of `model`."""
    xp = array_namespace(model)
    return xp.asarray(values, dtype=xp.float32, device=device(model))


def spectrum(images: Array, ky: Array, kx: Array) -> Array:
    """The Fourier transform of images (n, y, x) about their centres, at any frequencies (n, k) in radians a pixel."""
    xp = array_namespace(images)
    height, width = images.shape[-2:]
    across = like(np.arange(width) - (width - 1) / 2, images)[:, None] * kx[:, None, :]
    down = ky[:, :, None] * like(np.arange(height) - (height - 1) / 2, images)
    # Real products throughout: they are several times faster than complex ones.
    half = images @ xp.concat([xp.cos(across), xp.sin(across)], axis=-1)
    cosine, sine = xp.cos(down) @ half, xp.sin(down) @ half
    count = kx.shape[-1]
    return (cosine[..., :count] - sine[..., count:]) - 1j * (cosine[..., count:] + sine[..., :count])


@dataclass(frozen=True, eq=False)
class Moffat:
    """A round Moffat profile. Either field may be an array with one value for each image of a batch."""

    fwhm_arcsec: Any
    beta: Any = 2.0

    def __post_init__(self) -> None:
        if not (np.all(np.asarray(self.fwhm_arcsec) > 0) and np.all(np.asarray(self.beta) > 1.1)):
            raise SettingError(f"a Moffat PSF needs a FWHM above 0 and beta above 1.1, not {self}")

    def transfer(self, ky: Array, kx: Array) -> Array:
        """The transform, (n, ky, kx), at frequencies (n, k) in radians an arcsecond.

        A Moffat profile is a Gamma-weighted sum of Gaussians, and each of those is a product of two vectors.
        """
        xp = array_namespace(ky)
        beta = np.reshape(self.beta, (-1, 1)).astype(float)
        core = np.reshape(self.fwhm_arcsec, (-1, 1)) / (2 * np.sqrt(2 ** (1 / beta) - 1))
        order = beta - 1
        low, high = -8 / order - 4 / np.sqrt(order), np.log1p(6 / np.sqrt(order) + 15 / order)
        log_t = low + (high - low) * np.linspace(0, 1, _GAUSSIANS)
        weights = np.exp(np.maximum(order * (log_t - np.expm1(log_t)), -25))
        weights = like(weights / weights.sum(axis=1, keepdims=True), ky)
        spread = like(core**2 / (4 * order * np.exp(log_t)), ky)
        # The floor keeps products clear of denormal numbers, which are very slow.
        floor = like(-28.0, ky)
        down = xp.exp(xp.maximum(-(ky[:, :, None] ** 2) * spread[:, None, :], floor))
        across = xp.exp(xp.maximum(-(kx[:, None, :] ** 2) * spread[:, :, None], floor))
        return (down * weights[:, None, :]) @ across


@dataclass(frozen=True, eq=False)
class ImagePsf:
    """A picture of a star, centred on the middle of its array. Its normalisation does not matter."""

    image: np.ndarray
    pixel_scale_arcsec: float

    def __post_init__(self) -> None:
        if np.ndim(self.image) != 2 or not np.all(np.isfinite(self.image)) or np.sum(self.image) <= 0:
            raise SettingError("a PSF image must be 2-D, finite, and have positive flux")

    @property
    def fwhm_arcsec(self) -> float:
        """The diameter of a disc as large as the area above half the peak."""
        return float(2 * np.sqrt(np.sum(self.image > self.image.max() / 2) / np.pi) * self.pixel_scale_arcsec)

    def transfer(self, ky: Array, kx: Array) -> Array:
        """The transform, (n, ky, kx), at frequencies (n, k) in radians an arcsecond. It is 0 past Nyquist."""
        ky, kx = ky * self.pixel_scale_arcsec, kx * self.pixel_scale_arcsec
        image = like(np.asarray(self.image, np.float32)[None] / np.float32(np.sum(self.image)), ky)
        return spectrum(image, ky, kx) * sampled(ky, kx)


def sampled(ky: Array, kx: Array) -> Array:
    """1 at the frequencies, in radians a pixel, that a grid of pixels can hold, and 0 elsewhere."""
    xp = array_namespace(ky)
    return xp.astype(xp.abs(ky) <= np.pi, xp.float32)[:, :, None] * xp.astype(xp.abs(kx) <= np.pi, xp.float32)[:, None]


Psf = Moffat | ImagePsf
