"""Centroids and second moments under a Gaussian window."""

import math
from typing import NamedTuple

import numpy as np

from faintmorph.runtime.compiled import kernel

_WINDOW = 4.0  # sigmas
_ITERATIONS, _CONVERGED = 30, 2e-3
_FIRST_SIGMA, _SMALLEST_SIGMA = 1.5, 0.5  # pixels; anything sharper is a hot pixel or a cosmic ray


class Moments(NamedTuple):
    """The windowed flux, centroid and second moments about it, in pixels. NaN unless that flux is positive."""

    flux: float
    x: float
    y: float
    xx: float
    xy: float
    yy: float


class Ellipse(NamedTuple):
    """A Gaussian's size (the geometric mean of its sigmas), and its distortion (a² - b²) / (a² + b²) by component."""

    sigma: float
    e1: float  #: positive along x
    e2: float  #: positive along the diagonal x = y

    @classmethod
    def from_covariance(cls, xx: float, xy: float, yy: float) -> "Ellipse":
        return cls((xx * yy - xy**2) ** 0.25, (xx - yy) / (xx + yy), 2 * xy / (xx + yy))

    @property
    def covariance(self) -> tuple[float, float, float]:
        """(xx, xy, yy)."""
        mean = self.sigma**2 / math.sqrt(1 - self.e1**2 - self.e2**2)
        return mean * (1 + self.e1), mean * self.e2, mean * (1 - self.e1)

    def radius(self, dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
        """The elliptical radius of these offsets, in sigmas."""
        xx, xy, yy = self.covariance
        return np.sqrt(yy * dx**2 - 2 * xy * dx * dy + xx * dy**2) / self.sigma**2

    def transformed(self, matrix: np.ndarray) -> "Ellipse":
        """The ellipse on a grid to which `matrix` takes a step on this one."""
        xx, xy, yy = self.covariance
        (xx, xy), (_, yy) = (matrix @ [[xx, xy], [xy, yy]] @ matrix.T).tolist()
        return Ellipse.from_covariance(xx, xy, yy)


class Core(NamedTuple):
    """The Gaussian that best fits the centre of a source."""

    x: float
    y: float
    flux: float
    core: Ellipse


@kernel
def _moments(image: np.ndarray, x: float, y: float, sigma: float) -> tuple[float, float, float, float, float, float]:
    reach = _WINDOW * sigma
    left, right = max(int(x - reach), 0), min(int(x + reach) + 2, image.shape[1])
    across = np.empty(max(right - left, 0))
    for column in range(left, right):
        across[column - left] = math.exp(-0.5 * ((column - x) / sigma) ** 2)
    flux = mx = my = xx = xy = yy = 0.0
    for row in range(max(int(y - reach), 0), min(int(y + reach) + 2, image.shape[0])):
        dy = row - y
        down = math.exp(-0.5 * (dy / sigma) ** 2)
        for column in range(left, right):
            if math.isfinite(image[row, column]):
                light, dx = image[row, column] * down * across[column - left], column - x
                flux, mx, my = flux + light, mx + light * dx, my + light * dy
                xx, xy, yy = xx + light * dx * dx, xy + light * dx * dy, yy + light * dy * dy
    if not flux > 0:
        flux = math.nan
    mx, my = mx / flux, my / flux
    return flux, x + mx, y + my, xx / flux - mx * mx, xy / flux - mx * my, yy / flux - my * my


@kernel
def _centred_moments(image: np.ndarray, x: float, y: float, sigma: float) -> tuple:
    moments = _moments(image, x, y, sigma)
    for _ in range(_ITERATIONS):
        if not math.hypot(moments[1] - x, moments[2] - y) > _CONVERGED * sigma:
            break
        x, y = moments[1], moments[2]
        if not (0 <= x < image.shape[1] and 0 <= y < image.shape[0]):
            break
        moments = _moments(image, x, y, sigma)
    return moments


def windowed_moments(image: np.ndarray, x: float, y: float, sigma: float) -> Moments:
    """The moments of a float32, sky-subtracted image, under a round window that climbs from (x, y) to the centroid."""
    return Moments(*_centred_moments(image, float(x), float(y), float(sigma)))


def precision(moments: Moments, sigma: float) -> tuple[float, float, float]:
    """The inverse covariance (xx, xy, yy) of the Gaussian that has these moments under a window of this sigma."""
    determinant = moments.xx * moments.yy - moments.xy**2
    if not (determinant > 0 and moments.xx > 0):
        return math.nan, math.nan, math.nan
    return moments.yy / determinant - sigma**-2, -moments.xy / determinant, moments.xx / determinant - sigma**-2


def matched_snr(flux: float, sigma: float, noise: float) -> float:
    """The signal-to-noise ratio of a windowed flux."""
    return flux / (noise * sigma * math.sqrt(math.pi))


def fit_core(image: np.ndarray, x: float, y: float) -> Core | None:
    """The core of the source at (x, y), under a round window that adapts to its size. None if there is no such core."""
    sigma = _FIRST_SIGMA
    for _ in range(_ITERATIONS):
        moments = windowed_moments(image, x, y, sigma)
        xx, xy, yy = precision(moments, sigma)
        determinant = xx * yy - xy**2
        if math.isnan(determinant) or not _SMALLEST_SIGMA < sigma < min(image.shape) / _WINDOW:
            return None
        if determinant <= 0 or xx <= 0:  # the source is flat under so small a window
            sigma *= 2
            continue
        x, y, core = (
            moments.x,
            moments.y,
            Ellipse.from_covariance(yy / determinant, -xy / determinant, xx / determinant),
        )
        if abs(core.sigma / sigma - 1) < _CONVERGED:
            return Core(x, y, 2 * moments.flux, core)
        sigma = min(core.sigma, 2 * sigma)
    return None


@kernel
def ridge_brightness(image: np.ndarray, x: float, y: float, inner: float, outer: float) -> float:
    """The mean brightness from `inner` to `outer` along the brightest line through (x, y): its fainter known side."""
    brightest, directions = 0.0, min(int(2 * outer) + 1, 90)
    for direction in range(directions):
        dx, dy = math.cos(math.pi * direction / directions), math.sin(math.pi * direction / directions)
        fainter = math.inf
        for side in (-1, 1):
            total, count = 0.0, 0
            for distance in range(int(inner), int(outer) + 1):
                row, column = round(y + side * distance * dy), round(x + side * distance * dx)
                if 0 <= row < image.shape[0] and 0 <= column < image.shape[1] and math.isfinite(image[row, column]):
                    total, count = total + image[row, column], count + 1
            if 2 * count > outer - inner:
                fainter = min(fainter, total / count)
        if math.isfinite(fainter):
            brightest = max(brightest, fainter)
    return brightest
