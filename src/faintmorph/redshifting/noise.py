"""Stationary Gaussian noise, white or correlated: its power spectrum, and its estimate from an image."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from array_api_compat import array_namespace

from faintmorph.measure.background import measure_background
from faintmorph.redshifting.spectra import Array, to_float32
from faintmorph.runtime.errors import SettingError

_MAX_CORRELATION = 0.8
_SOURCE_SIGMA = 3.5  # a pixel is near a source if a smoothed one beside it is this far above the sky
_MAX_LAG = 7  # pixels; farther apart, even the highest correlation has fallen below 1e-6
_DAUBECHIES_2 = np.array([1 - 3**0.5, 3**0.5 - 3, 3 + 3**0.5, -1 - 3**0.5]) / 32**0.5  # the wavelet's high-pass filter
_MEDIAN_ABSOLUTE_NORMAL = 0.6744897501960817  # in sigma


@dataclass(frozen=True, eq=False)
class Noise:
    """Stationary Gaussian noise.

    Parameters
    ----------
    sigma : float or array
        The scatter of one pixel. An array has one value for each image of a batch.
    correlation : float or array
        The correlation coefficient between adjacent pixels, from 0 to 0.8. Between pixels d apart it is
        `correlation ** (d * d)`.
    """

    sigma: Any
    correlation: Any = 0.0

    def __post_init__(self) -> None:
        correlation = np.asarray(self.correlation)
        if not (np.all(np.asarray(self.sigma) >= 0) and np.all((correlation >= 0) & (correlation <= _MAX_CORRELATION))):
            raise SettingError(f"noise needs a sigma of 0 or more and a correlation from 0 to 0.8, not {self}")

    def power(self, ky: Array, kx: Array) -> Array:
        """The spectrum, (n, ky, kx), at frequencies (n, k) in radians a pixel. Its mean is the variance."""
        xp = array_namespace(ky)
        variance = to_float32(np.reshape(self.sigma, (-1, 1)) ** 2, ky)
        return xp.abs(variance * self._power_along_axis(ky))[:, :, None] * xp.abs(self._power_along_axis(kx))[:, None]

    def _power_along_axis(self, k: Array) -> Array:
        """The Fourier transform of the correlation function c(d) on one axis: 1 + 2 sum of c(d) cos(k d)."""
        xp = array_namespace(k)
        lags = np.arange(1, _MAX_LAG + 1)
        coefficients = to_float32(2 * np.reshape(self.correlation, (-1, 1, 1)) ** (lags**2), k)
        return 1 + xp.sum(coefficients * xp.cos(k[..., None] * to_float32(lags, k)), axis=-1)


def measure_noise(image: np.ndarray) -> Noise:
    """The noise of a 2-D image, from differences between pixels away from sources.

    Differences cancel smooth light. Those four pixels apart give the scatter, whatever the correlation, and those of
    adjacent pixels then give the correlation.
    """
    image = np.asarray(image, np.float32)
    smooth = cv2.blur(np.nan_to_num(image), (5, 5))
    background = measure_background(image, sky_fraction=1.0)
    ceiling = background.sky + _SOURCE_SIGMA * background.unevenness
    sky = np.where(cv2.dilate(smooth, np.ones((5, 5), np.uint8)) <= ceiling, image, np.float32("nan"))

    def variance(lag: int) -> float:
        steps = np.concatenate([(sky[lag:] - sky[:-lag]).ravel(), (sky[:, lag:] - sky[:, :-lag]).ravel()])
        steps = steps[np.isfinite(steps)].astype(float)
        return float(np.mean(steps[np.abs(steps) <= 4 * steps.std()] ** 2) / 2) if steps.size else 0.0

    far = variance(4)
    return Noise(far**0.5, float(np.clip(1 - variance(1) / far, 0, _MAX_CORRELATION)) if far else 0.0)


def _finest_detail(image: np.ndarray) -> np.ndarray:
    """One level of the wavelet transform along y, with the image mirrored at its edges; transposed."""
    margin = len(_DAUBECHIES_2) - 1
    padded = np.pad(image, [(margin, margin), (0, 0)], "symmetric")
    windows = np.lib.stride_tricks.sliding_window_view(padded, len(_DAUBECHIES_2), axis=0)[1::2]
    return (windows * _DAUBECHIES_2).sum(axis=-1).T


def wavelet_noise(image: np.ndarray) -> Noise:
    """White noise, as Vega-Ferrero et al. (2021) estimate it. That reads low where the noise is correlated.

    It is the median absolute diagonal detail (Donoho & Johnstone 1994), leaving out blank regions.
    """
    image = np.asarray(image, float)
    detail = np.abs(_finest_detail(_finest_detail(image)))
    detail = detail[detail > 0]
    return Noise(float(np.median(detail) / _MEDIAN_ABSOLUTE_NORMAL) if np.ptp(image) > 0 and detail.size else 0.0)
