"""Stationary Gaussian noise, white or correlated: its power spectrum, and its estimate from an image."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from array_api_compat import array_namespace

from faintmorph.measure.background import clipped_statistics
from faintmorph.redshifting.psf import Array, like
from faintmorph.runtime.errors import SettingError

_MAX_CORRELATION = 0.8


@dataclass(frozen=True, eq=False)
class Noise:
    """`sigma` is the scatter of one pixel, and `correlation` the coefficient between adjacent pixels.

    Between pixels d apart the coefficient is `correlation ** (d * d)`. Either field may be an array with one value for
    each image of a batch.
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
        lags = np.arange(1, 8)
        terms = like(2 * np.reshape(self.correlation, (-1, 1, 1)) ** (lags**2), ky)
        down, across = (1 + xp.sum(terms * xp.cos(k[..., None] * like(lags, k)), axis=-1) for k in (ky, kx))
        variance = like(np.reshape(self.sigma, (-1, 1)) ** 2, ky)
        return xp.abs(variance * down)[:, :, None] * xp.abs(across)[:, None, :]


def measure_noise(image: np.ndarray) -> Noise:
    """The noise of a 2-D image, from differences between pixels away from sources.

    Differences cancel smooth light. Those four pixels apart give the scatter, whatever the correlation, and those of
    adjacent pixels then give the correlation.
    """
    image = np.asarray(image, np.float32)
    smooth = cv2.blur(np.nan_to_num(image), (5, 5))
    middle, spread = clipped_statistics(smooth[::2, ::2].ravel())
    sky = np.where(cv2.dilate(smooth, np.ones((5, 5), np.uint8)) <= middle + 4 * spread, image, np.float32("nan"))

    def variance(lag: int) -> float:
        steps = np.concatenate([(sky[lag:] - sky[:-lag]).ravel(), (sky[:, lag:] - sky[:, :-lag]).ravel()])
        steps = steps[np.isfinite(steps)].astype(float)
        return float(np.mean(steps[np.abs(steps) <= 4 * steps.std()] ** 2) / 2) if steps.size else 0.0

    far = variance(4)
    return Noise(far**0.5, float(np.clip(1 - variance(1) / far, 0, _MAX_CORRELATION)) if far else 0.0)


def wavelet_noise(image: np.ndarray) -> Noise:
    """The paper's estimate: white noise, from scikit-image's `estimate_sigma`. It reads low on correlated noise."""
    from skimage.restoration import estimate_sigma

    return Noise(float(estimate_sigma(np.asarray(image, float))) if np.ptp(image) > 0 else 0.0)
