"""Centring each stamp on its galaxy, and turning it so that the major axis lies along x."""

from typing import NamedTuple

import numpy as np

from faintmorph.images.resampling import warp
from faintmorph.inference.merging import TINY, binned

# The centre and the axes are from moments in Gaussian windows, of these sigmas in half-light radii.
_CENTROID_WINDOW, _AXES_WINDOW = 0.5, 1.1
_CENTROID_CORRECTION = 2.5  # so narrow a window pulls the centroid about two thirds of the way to the stamp's centre
_MAX_RECENTRING = 0.5  # along x and y, so that a neighbour cannot draw the centre away
_AXES_CLIP = 3  # times the mean within the half-light radius, so that a nucleus or a star does not set the angle


class _Moments(NamedTuple):
    """Moments of the light of n stamps, about their centres and in pixels."""

    sums: np.ndarray  #: [:, j, i] is the sum of window * light * x^i * y^j

    @classmethod
    def measure(cls, images: np.ndarray, sigma: float, order: int) -> "_Moments":
        """Moments up to `order` in x and in y, within a Gaussian window of `sigma` pixels."""
        side = images.shape[-1]
        offsets = np.arange(side) - (side - 1) / 2
        window = np.exp(-0.5 * (offsets / sigma) ** 2)
        # The window is separable, so every moment comes from two matrix products.
        weights = np.stack([window * offsets**power for power in range(order + 1)]).astype(np.float32)
        return cls((weights @ images @ weights.T).astype(float))

    @property
    def flux(self) -> np.ndarray:
        """The light within the window, kept above zero."""
        return np.maximum(self.sums[:, 0, 0], TINY)

    def mean(self, x: int = 0, y: int = 0) -> np.ndarray:
        """The light-weighted mean of the product of these powers of x and y."""
        return self.sums[:, y, x] / self.flux


def _centroids(images: np.ndarray, radius: float) -> np.ndarray:
    """Each galaxy's offset (x, y) from its stamp's centre. That and `radius`, the half-light radius, are in pixels."""
    moments = _Moments.measure(images, _CENTROID_WINDOW * radius, order=1)
    first_moments = np.stack([moments.sums[:, 0, 1], moments.sums[:, 1, 0]], axis=-1)
    offsets = _CENTROID_CORRECTION * first_moments / moments.flux[:, None]
    return np.clip(offsets, -_MAX_RECENTRING * radius, _MAX_RECENTRING * radius)


def _principal_axes(images: np.ndarray, radius: float) -> np.ndarray:
    """The matrices (n, 2, 2) whose columns are each galaxy's major and minor axes, as unit vectors (x, y).

    The major axis is at an angle t from x, where tan 2t = 2 cov(x, y) / (var x - var y). Both axes point to the
    brighter side, which is that of the third moment <r² (x, y)>, so a turned or mirrored stamp gives the same frame.
    """
    moments = _Moments.measure(np.clip(images, -_AXES_CLIP, _AXES_CLIP), _AXES_WINDOW * radius, order=3)
    x, y = moments.mean(x=1), moments.mean(y=1)
    covariance = moments.mean(x=1, y=1) - x * y
    variance_difference = moments.mean(x=2) - x * x - moments.mean(y=2) + y * y
    angle = 0.5 * np.arctan2(2 * covariance, variance_difference)
    major = np.stack([np.cos(angle), np.sin(angle)], axis=-1)
    minor = np.stack([-np.sin(angle), np.cos(angle)], axis=-1)

    brighter_x = moments.mean(x=3) + moments.mean(x=1, y=2)
    brighter_y = moments.mean(y=3) + moments.mean(x=2, y=1)
    for axis in (major, minor):
        axis[axis[:, 0] * brighter_x + axis[:, 1] * brighter_y < 0] *= -1
    return np.stack([major, minor], axis=-1)


class AlignedStamps(NamedTuple):
    """Two images (n, y, x) of each galaxy, of half its stamp's side."""

    inner: np.ndarray  #: the inner half of the stamp
    whole: np.ndarray  #: the whole stamp, binned by 2
    axes: np.ndarray  #: (n, 2, 2): its columns are the images' x and y axes, as unit vectors on the stamp


def align(images: np.ndarray, field: float, mirror: np.random.Generator | None = None) -> AlignedStamps:
    """Align stamps (n, y, x) that are `field` half-light radii across. With `mirror`, each axis points either way."""
    size = images.shape[-1]
    side, radius = size // 2, size / field
    middle = slice(size // 4, size - size // 4)
    centroids = _centroids(images[:, middle, middle], radius)
    axes = _principal_axes(images[:, middle, middle], radius)
    if mirror:
        axes *= mirror.choice([-1, 1], (len(images), 1, 2))
    halved = binned(images, 2)
    inner, whole = np.empty((2, len(images), side, side), np.float32)
    for galaxy in range(len(images)):
        inner[galaxy] = warp(images[galaxy], axes[galaxy], side, shift=centroids[galaxy])
        whole[galaxy] = warp(halved[galaxy], axes[galaxy], side, shift=centroids[galaxy] / 2, cubic=False)
    return AlignedStamps(inner, whole, axes)
