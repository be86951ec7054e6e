"""The five steps of section 2.3 on a batch of images: deconvolve, shrink, dim, convolve, add noise.

This is the only implementation. It follows the array API, so it runs on NumPy arrays and on torch tensors on any
device. The first four steps are one product in Fourier space: the source's transform is evaluated directly at the
output's frequencies, so nothing is interpolated.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from array_api_compat import array_namespace, is_numpy_array
from scipy import fft

from faintmorph.redshifting.noise import Noise
from faintmorph.redshifting.psf import Array, Psf, like, sampled, spectrum
from faintmorph.runtime.errors import SettingError

_SHARPER = 0.02  # how far the target's transfer function may rise above the source's before it is refused
_ALIASED = 0.02  # the transfer at Nyquist above which the output is drawn on a finer grid first


@dataclass(frozen=True)
class Camera:
    """How one band is, or is to be, observed. With no `noise`, a source has none and a target gets none."""

    psf: Psf
    pixel_scale_arcsec: float
    noise: Noise | None = None

    def __post_init__(self) -> None:
        if not self.pixel_scale_arcsec > 0:
            raise SettingError(f"the pixel scale must be above 0, not {self.pixel_scale_arcsec}")


def _period(length: int) -> int:
    """A fast FFT length, with a margin. It is odd, so that no frequency lies at Nyquist."""
    period = fft.next_fast_len(length + 6)
    while period % 2 == 0:
        period = fft.next_fast_len(period + 1)
    return period


def _frequencies(periods: tuple[int, int], model: Array) -> tuple[Array, Array]:
    return like(2 * np.pi * fft.fftfreq(periods[0])[None], model), like(
        2 * np.pi * fft.rfftfreq(periods[1])[None], model
    )


def _inverse(transform: Array, periods: tuple[int, int]) -> Array:
    backend = fft if is_numpy_array(transform) else array_namespace(transform).fft
    return backend.irfftn(transform, s=periods, axes=(-2, -1))


def _kernel(source: Camera, target: Camera, shrink: Array, ky: Array, kx: Array) -> Array:
    """The target's PSF over the shrunken source's, at frequencies in radians an arcsecond. It never exceeds 1."""
    xp = array_namespace(ky)
    wanted, present = target.psf.transfer(ky, kx), source.psf.transfer(ky * shrink, kx * shrink)
    high, low = xp.abs(wanted), xp.abs(present)
    held = sampled(ky * shrink * source.pixel_scale_arcsec, kx * shrink * source.pixel_scale_arcsec)
    if float(xp.max((high - low) * held)) > _SHARPER:
        raise SettingError(
            "the target PSF is sharper than the source's, even after shrinking, and deconvolving to it would amplify "
            "the noise; choose a wider target PSF or a higher redshift"
        )
    scale = xp.maximum(xp.maximum(high, low), like(1e-15, ky))
    if xp.isdtype(present.dtype, "complex floating"):
        wanted = wanted * xp.conj(present) / (low + 1e-30)
    return wanted * (held / scale)


def _mean_power(power: Array) -> Array:
    """The mean over all frequencies of a spectrum that is stored as the half with kx >= 0."""
    xp = array_namespace(power)
    total = 2 * xp.sum(power, axis=(1, 2)) - xp.sum(power[:, :, 0], axis=1)
    return (total / (power.shape[1] * (2 * power.shape[2] - 1)))[:, None, None]


def _draw_noise(power: Array, count: int, periods: tuple[int, int], rng: np.random.Generator) -> Array:
    xp = array_namespace(power)
    parts = like(rng.standard_normal((2, count, *power.shape[1:]), np.float32), power)
    # The column kx = 0 has no mirror image, and the inverse transform keeps only half its power.
    share = np.full(power.shape[2], periods[0] * periods[1] / 2)
    share[0] *= 2
    return _inverse((parts[0] + 1j * parts[1]) * xp.sqrt(power * like(share, power)), periods)


def noise_field(noise: Noise, shape: tuple[int, int, int], rng: np.random.Generator) -> np.ndarray:
    """Images (n, y, x) of pure noise."""
    periods = (_period(shape[1]), _period(shape[2]))
    power = noise.power(*_frequencies(periods, np.empty(0)))
    return _draw_noise(power, shape[0], periods, rng)[:, : shape[1], : shape[2]]


def output_shape(shape: tuple[int, ...], shrink: float, source: Camera, target: Camera) -> tuple[int, int]:
    """The shape that covers the same part of the galaxy as a source image of `shape`."""
    zoom = shrink * source.pixel_scale_arcsec / target.pixel_scale_arcsec
    return max(1, round(shape[-2] * zoom)), max(1, round(shape[-1] * zoom))


def transform(
    images: Array,
    *,
    shrink: Any,
    gain: Any,
    source: Camera,
    target: Camera,
    shape: tuple[int, int] | None = None,
    rng: np.random.Generator | None = None,
) -> Array:
    """Return sky-subtracted images (n, y, x) as `target` would see them, smaller and fainter.

    `shrink` is the ratio of angular sizes (eq. 1) and `gain` the ratio of total counts (eq. 2): each is a number, or
    one for each image. The centre of the source falls on the centre of the output, whose `shape` defaults to the
    field of the least shrunken image. Only the noise that the source does not already bring is added, from `rng`.
    The result is a new float32 array; `images` must be finite.
    """
    xp = array_namespace(images)
    if images.ndim != 3:
        raise SettingError(f"images must be shaped (n, y, x), not {tuple(images.shape)}")
    if not (np.all(np.asarray(shrink) > 0) and np.all(np.asarray(gain) >= 0)):
        raise SettingError("shrink must be above 0, and gain 0 or more")
    images = xp.astype(images, xp.float32, copy=False)
    if not bool(xp.all(xp.isfinite(images))):
        raise SettingError("the images hold NaN or infinite pixels; fill them first")
    field = output_shape(images.shape, float(np.max(shrink)), source, target)
    height, width = shape or field
    # The source's next periodic image must stay this far from the output's edge, or the PSF's wings would wrap in.
    wings = min(round(5 * float(np.max(target.psf.fwhm_arcsec)) / target.pixel_scale_arcsec), 200)
    periods = (
        _period(max(height, (height + field[0]) // 2 + wings)),
        _period(max(width, (width + field[1]) // 2 + wings)),
    )
    shrink, gain = like(np.reshape(shrink, (-1, 1)), images), like(np.reshape(gain, (-1, 1, 1)), images)
    scale = target.pixel_scale_arcsec
    zoom = shrink * (source.pixel_scale_arcsec / scale)

    # An undersampled target is drawn on a finer grid and then sampled, which aliases it as its camera would.
    nyquist = like([[np.pi / scale]], images)
    aliased = float(xp.max(xp.abs(target.psf.transfer(nyquist, 0 * nyquist)))) > _ALIASED and float(xp.min(zoom)) < 1
    fine = 3 if aliased else 1
    grid = (periods[0] * fine, periods[1] * fine)
    ky, kx = (k * fine for k in _frequencies(grid, images))
    kernel = _kernel(source, target, shrink, ky / scale, kx / scale) * gain
    down, across = (xp.exp(-1j * k * ((length - 1) / 2)) for k, length in ((ky, height), (kx, width)))
    seen = spectrum(images, ky * zoom, kx * zoom) * kernel * (down[:, :, None] * across[:, None, :])
    result = _inverse(seen, grid)[:, : height * fine : fine, : width * fine : fine] * fine**2
    if target.noise is None:
        return result

    base = _frequencies(periods, images)
    missing = target.noise.power(*base)
    if source.noise is not None:
        kept = xp.abs(kernel) ** 2 * source.noise.power(ky * zoom, kx * zoom) / zoom[:, :, None] ** 2
        variance = xp.clip(_mean_power(missing) - _mean_power(kept) * fine**2, 0, None)
        lowest = np.round(fft.fftfreq(periods[0]) * periods[0]).astype(int)
        missing = xp.clip(missing - kept[:, lowest.tolist(), : missing.shape[2]], 0, None)
        missing = missing * (variance / (_mean_power(missing) + 1e-30))
    noise = _draw_noise(missing, images.shape[0], periods, rng or np.random.default_rng())
    return result + noise[:, :height, :width]
