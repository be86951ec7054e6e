"""Fourier transforms of batches of images, for NumPy and torch alike.

Frequencies are angular. They travel as two arrays, `ky` and `kx`, shaped (n, k), whose grid is (n, ky, kx); n is 1
where all the images share them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device, is_numpy_array
from scipy import fft

Array = Any  #: an array of any library that follows the array API: NumPy, or torch on any device

_MARGIN = 6  # pixels between opposite edges of an image, so that correlated noise does not join them


def to_float32(values: Any, like: Array) -> Array:
    """`values` as a float32 array in the library, and on the device, of the array `like`."""
    if isinstance(like, np.ndarray):  # finding the library takes longer than converting a few numbers
        return np.asarray(values, np.float32)
    xp = array_namespace(like)
    return xp.asarray(values, dtype=xp.float32, device=device(like))


def spectrum(images: Array, ky: Array, kx: Array) -> Array:
    """The Fourier transform of images (n, y, x) about their centres, at any frequencies in radians a pixel.

    The sum of I(y, x) exp(-i (ky y + kx x)) is taken over x and then over y. Each sum is a product of real matrices,
    which is several times faster than one of complex matrices.
    """
    xp = array_namespace(images)
    height, width = images.shape[-2:]
    phase_x = to_float32(np.arange(width) - (width - 1) / 2, images)[:, None] * kx[:, None, :]
    phase_y = ky[:, :, None] * to_float32(np.arange(height) - (height - 1) / 2, images)
    summed_over_x = images @ xp.concat([xp.cos(phase_x), xp.sin(phase_x)], axis=-1)
    with_cos_y, with_sin_y = xp.cos(phase_y) @ summed_over_x, xp.sin(phase_y) @ summed_over_x
    count = kx.shape[-1]
    cos_cos, cos_sin = with_cos_y[..., :count], with_cos_y[..., count:]
    sin_cos, sin_sin = with_sin_y[..., :count], with_sin_y[..., count:]
    return (cos_cos - sin_sin) - 1j * (cos_sin + sin_cos)


def within_nyquist(ky: Array, kx: Array) -> Array:
    """1 at the frequencies, in radians a pixel, that a grid of pixels can hold, and 0 elsewhere."""
    xp = array_namespace(ky)
    return xp.astype(xp.abs(ky) <= np.pi, xp.float32)[:, :, None] * xp.astype(xp.abs(kx) <= np.pi, xp.float32)[:, None]


def mean_power(power: Array) -> Array:
    """The mean over all frequencies, shaped (n, 1, 1), of power spectra on a `FourierGrid`."""
    xp = array_namespace(power)
    # Every column stands for its mirror image too, except kx = 0.
    total = 2 * xp.sum(power, axis=(1, 2)) - xp.sum(power[:, :, 0], axis=1)
    return (total / (power.shape[1] * (2 * power.shape[2] - 1)))[:, None, None]


def _fast_odd_length(length: int) -> int:
    length = fft.next_fast_len(length)
    while length % 2 == 0:
        length = fft.next_fast_len(length + 1)
    return length


@dataclass(frozen=True)
class FourierGrid:
    """The periodic grid of an FFT. Images are real, so a spectrum is stored as its half with kx >= 0.

    Both sides are odd, so that no frequency lies at Nyquist.
    """

    height: int
    width: int

    @classmethod
    def covering(cls, height: int, width: int) -> FourierGrid:
        """The smallest fast grid that holds an image of this shape, with a margin."""
        return cls(_fast_odd_length(height + _MARGIN), _fast_odd_length(width + _MARGIN))

    def frequencies(self, like: Array) -> tuple[Array, Array]:
        """`ky` and `kx` in radians a pixel, in the library of the array `like`."""
        ky, kx = 2 * np.pi * fft.fftfreq(self.height), 2 * np.pi * fft.rfftfreq(self.width)
        return to_float32(ky[None], like), to_float32(kx[None], like)

    def crop(self, spectra: Array) -> Array:
        """This grid's frequencies, out of spectra on a grid that covers the same field with finer pixels."""
        rows = np.round(fft.fftfreq(self.height) * self.height).astype(int)
        return spectra[:, rows.tolist(), : self.width // 2 + 1]

    def to_images(self, spectra: Array) -> Array:
        """The images (n, y, x) that have these spectra."""
        backend = fft if is_numpy_array(spectra) else array_namespace(spectra).fft
        return backend.irfftn(spectra, s=(self.height, self.width), axes=(-2, -1))
