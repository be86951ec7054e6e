"""The five steps of Vega-Ferrero et al. (2021), section 2.3: deconvolve, shrink, dim, convolve, add noise.

This is the only implementation. It works on a batch of images and follows the array API, so it runs on NumPy arrays and
on torch tensors on any device. The first four steps are one product in Fourier space:

    output(k) = flux ratio * source(shrink k) * target PSF(k) / source PSF(shrink k)

The source's transform is evaluated directly at the output's frequencies, so nothing is interpolated.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from array_api_compat import array_namespace

from faintmorph.redshifting.noise import Noise
from faintmorph.redshifting.psf import Psf
from faintmorph.redshifting.spectra import Array, FourierGrid, mean_power, spectrum, to_float32, within_nyquist
from faintmorph.runtime.errors import SettingError

_MAX_SHARPENING = 0.02  # how far the target's transfer function may rise above the source's before it is refused
_UNDERSAMPLED = 0.02  # a PSF that transfers more than this at the Nyquist frequency is undersampled
_OVERSAMPLING = 3  # for an undersampled target; it is odd, as the sides of a `FourierGrid` must stay
_WINGS_FWHM, _MAX_WINGS_PIXELS = 5, 200  # how far a PSF's wings are taken to extend
_MIN_TRANSFER, _TINY = 1e-15, 1e-30  # these only keep 0 / 0 away


@dataclass(frozen=True)
class Camera:
    """How one band is, or is to be, observed.

    Parameters
    ----------
    psf : Moffat or ImagePsf
        The PSF seen in the image, the pixel's own response included.
    pixel_scale_arcsec : float
        The side of a pixel.
    noise : Noise, optional
        Without it, a source is taken to have no noise, and a target is given none.
    """

    psf: Psf
    pixel_scale_arcsec: float
    noise: Noise | None = None

    def __post_init__(self) -> None:
        if not self.pixel_scale_arcsec > 0:
            raise SettingError(f"the pixel scale must be above 0, not {self.pixel_scale_arcsec}")


def _draw_noise(power: Array, count: int, grid: FourierGrid, rng: np.random.Generator) -> Array:
    """`count` Gaussian random fields with this power spectrum."""
    xp = array_namespace(power)
    deviates = to_float32(rng.standard_normal((2, count, *power.shape[1:]), np.float32), power)
    normalisation = np.full(power.shape[2], grid.height * grid.width / 2)
    normalisation[0] *= 2  # the column kx = 0 has no mirror image, and the inverse transform keeps only half its power
    amplitude = xp.sqrt(power * to_float32(normalisation, power))
    return grid.to_images((deviates[0] + 1j * deviates[1]) * amplitude)


def noise_field(noise: Noise, shape: tuple[int, int, int], rng: np.random.Generator) -> np.ndarray:
    """Images (n, y, x) of pure noise."""
    count, height, width = shape
    grid = FourierGrid.covering(height, width)
    power = noise.power(*grid.frequencies(like=np.empty(0)))
    return _draw_noise(power, count, grid, rng)[:, :height, :width]


def output_shape(shape: tuple[int, ...], shrink: float, source: Camera, target: Camera) -> tuple[int, int]:
    """The shape that covers the same part of the galaxy as a source image of `shape`."""
    zoom = shrink * source.pixel_scale_arcsec / target.pixel_scale_arcsec
    return max(1, round(shape[-2] * zoom)), max(1, round(shape[-1] * zoom))


def _padded_grid(shape: tuple[int, int], source_field: tuple[int, int], target: Camera) -> FourierGrid:
    """A grid so large that the source's next periodic image, with the PSF's wings, stays out of the output."""
    wings = round(_WINGS_FWHM * float(np.max(target.psf.fwhm_arcsec)) / target.pixel_scale_arcsec)
    wings = min(wings, _MAX_WINGS_PIXELS)
    height, width = (max(side, (side + field) // 2 + wings) for side, field in zip(shape, source_field, strict=True))
    return FourierGrid.covering(height, width)


def _oversampling(target: Camera, zoom: Array) -> int:
    """An undersampled target is drawn on a finer grid and then sampled, which aliases it as its camera would."""
    xp = array_namespace(zoom)
    nyquist = to_float32([[np.pi / target.pixel_scale_arcsec]], zoom)
    undersampled = float(xp.max(xp.abs(target.psf.transfer(nyquist, xp.zeros_like(nyquist))))) > _UNDERSAMPLED
    source_has_finer_detail = float(xp.min(zoom)) < 1
    return _OVERSAMPLING if undersampled and source_has_finer_detail else 1


def _psf_ratio(source: Camera, target: Camera, shrink: Array, ky: Array, kx: Array) -> Array:
    """The target's PSF over the shrunken source's, at frequencies in radians an arcsecond. It never exceeds 1."""
    xp = array_namespace(ky)
    target_transfer, source_transfer = target.psf.transfer(ky, kx), source.psf.transfer(ky * shrink, kx * shrink)
    target_amplitude, source_amplitude = xp.abs(target_transfer), xp.abs(source_transfer)
    in_source = within_nyquist(ky * shrink * source.pixel_scale_arcsec, kx * shrink * source.pixel_scale_arcsec)
    if float(xp.max((target_amplitude - source_amplitude) * in_source)) > _MAX_SHARPENING:
        raise SettingError(
            "the target PSF is sharper than the source's, even after shrinking, and deconvolving to it would amplify "
            "the noise; choose a wider target PSF or a higher redshift"
        )
    if xp.isdtype(source_transfer.dtype, "complex floating"):  # a lopsided PSF has a phase to take out too
        target_transfer = target_transfer * xp.conj(source_transfer) / (source_amplitude + _TINY)
    divisor = xp.maximum(xp.maximum(target_amplitude, source_amplitude), to_float32(_MIN_TRANSFER, ky))
    return target_transfer * (in_source / divisor)


def _shift_to_centre(ky: Array, kx: Array, shape: tuple[int, int]) -> Array:
    """The phases that move the origin to the centre of an image of this shape."""
    xp = array_namespace(ky)
    centre_y, centre_x = (shape[0] - 1) / 2, (shape[1] - 1) / 2
    return xp.exp(-1j * ky * centre_y)[:, :, None] * xp.exp(-1j * kx * centre_x)[:, None, :]


def _missing_power(wanted: Array, inherited: Array, grid: FourierGrid, oversampling: int) -> Array:
    """The power of the noise to add, given that `wanted` on `grid` and that `inherited` on the oversampled grid.

    Noise cannot be removed at the frequencies where the source brings too much, so less is added at the others, and the
    total variance is still the one wanted.
    """
    xp = array_namespace(wanted)
    variance = xp.clip(mean_power(wanted) - mean_power(inherited) * oversampling**2, 0, None)
    missing = xp.clip(wanted - grid.crop(inherited), 0, None)
    return missing * (variance / (mean_power(missing) + _TINY))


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
    """Show a batch of galaxies as another camera would see them, smaller and fainter.

    Parameters
    ----------
    images : NumPy array or torch tensor (n, y, x)
        Finite, sky-subtracted pixels. They are not changed.
    shrink : float or array (n,)
        The new angular size over the old: eq. 1 of Vega-Ferrero et al. (2021).
    gain : float or array (n,)
        The flux ratio, that is the new total counts over the old: 10^(-0.4 dm) for the dm of their eq. 2.
    source, target : Camera
        How the images were observed, and how they are to be. Only the part of the target's noise that the source
        does not already bring is added.
    shape : (int, int), optional
        The output's height and width. By default it covers the field of the least shrunken image.
    rng : numpy.random.Generator, optional
        For the noise.

    Returns
    -------
    array (n, y, x)
        New float32 images in the library of `images`. The centre of each source falls on the centre of its output.

    Raises
    ------
    SettingError
        If the target's PSF is sharper than the shrunken source's.
    """
    xp = array_namespace(images)
    if images.ndim != 3:
        raise SettingError(f"images must be shaped (n, y, x), not {tuple(images.shape)}")
    if not (np.all(np.asarray(shrink) > 0) and np.all(np.asarray(gain) >= 0)):
        raise SettingError("shrink must be above 0, and gain 0 or more")
    images = xp.astype(images, xp.float32, copy=False)
    if not bool(xp.all(xp.isfinite(images))):
        raise SettingError("the images hold NaN or infinite pixels; fill them first")

    source_field = output_shape(images.shape, float(np.max(shrink)), source, target)
    height, width = shape or source_field
    grid = _padded_grid((height, width), source_field, target)
    shrink = to_float32(np.reshape(shrink, (-1, 1)), images)
    flux_ratio = to_float32(np.reshape(gain, (-1, 1, 1)), images)
    pixel_scale = target.pixel_scale_arcsec
    zoom = shrink * (source.pixel_scale_arcsec / pixel_scale)  # output pixels along one of the source's

    # Steps 1 to 4. The frequencies are in radians an output pixel.
    oversampling = _oversampling(target, zoom)
    fine_grid = FourierGrid(grid.height * oversampling, grid.width * oversampling)
    ky, kx = (k * oversampling for k in fine_grid.frequencies(like=images))
    kernel = _psf_ratio(source, target, shrink, ky / pixel_scale, kx / pixel_scale) * flux_ratio
    spectra = spectrum(images, ky * zoom, kx * zoom) * kernel * _shift_to_centre(ky, kx, (height, width))
    sampled = fine_grid.to_images(spectra)[:, ::oversampling, ::oversampling]
    redshifted = sampled[:, :height, :width] * oversampling**2
    if target.noise is None:
        return redshifted

    # Step 5.
    power = target.noise.power(*grid.frequencies(like=images))
    if source.noise is not None:
        inherited = xp.abs(kernel) ** 2 * source.noise.power(ky * zoom, kx * zoom) / zoom[:, :, None] ** 2
        power = _missing_power(power, inherited, grid, oversampling)
    noise = _draw_noise(power, images.shape[0], grid, rng or np.random.default_rng())
    return redshifted + noise[:, :height, :width]
