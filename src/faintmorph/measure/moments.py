"""Centroids and second moments under a Gaussian window."""

import math
from typing import Any, NamedTuple

import numpy as np

from faintmorph.runtime.compiled import kernel

_WINDOW = 4.0  # sigmas
_ITERATIONS, _CONVERGED = 30, 2e-3
_FIRST_SIGMA, _SMALLEST_SIGMA = 1.5, 0.5  # pixels; anything sharper is a hot pixel or a cosmic ray

#: The windowed flux, the centroid (x, y) and the second moments (xx, xy, yy) about it. NaN unless the flux is positive.
Moments = tuple[float, float, float, float, float, float]


class Ellipse(NamedTuple):
    """A Gaussian's size (the geometric mean of its sigmas), and its distortion (a² - b²) / (a² + b²) by component."""

    sigma: float
    e1: float  #: positive along x
    e2: float  #: positive along the diagonal x = y

    @property
    def covariance(self) -> tuple[float, float, float]:
        """(xx, xy, yy)."""
        return _covariance(*self)

    def radius(self, dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
        """The elliptical radius of these offsets, in sigmas."""
        xx, xy, yy = self.covariance
        return np.sqrt(yy * dx**2 - 2 * xy * dx * dy + xx * dy**2) / self.sigma**2

    def transformed(self, matrix: np.ndarray) -> Ellipse:
        """The ellipse on a grid to which `matrix` takes a step on this one."""
        return Ellipse(*transformed_cores(np.array([self]), matrix)[0].tolist())


def _covariance(sigma: Any, e1: Any, e2: Any) -> tuple[Any, Any, Any]:
    mean = sigma**2 / (1 - e1**2 - e2**2) ** 0.5
    return mean * (1 + e1), mean * e2, mean * (1 - e1)


def covariances(cores: np.ndarray) -> np.ndarray:
    """The (..., 3) covariances (xx, xy, yy) of ellipses whose fields lie along the last axis."""
    return np.stack(_covariance(cores[..., 0], cores[..., 1], cores[..., 2]), axis=-1)


def transformed_cores(cores: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Ellipses (n, 3) on grids to which one matrix, or one for each, takes a step on their own."""
    moved = matrices @ covariances(cores)[:, [[0, 1], [1, 2]]] @ np.swapaxes(matrices, -1, -2)
    return np.array([ellipse_of(xx, xy, yy) for (xx, xy), (_, yy) in moved.tolist()])


class Core(NamedTuple):
    """The Gaussian that best fits the centre of a source."""

    x: float
    y: float
    flux: float
    core: Ellipse


@kernel
def _moments(image: np.ndarray, x: float, y: float, sigma: float) -> Moments:
    reach, curvature = _WINDOW * sigma, -0.5 / (sigma * sigma)
    left, right = max(int(x - reach), 0), min(int(x + reach) + 2, image.shape[1])
    across = np.empty((max(right - left, 0), 3))  # the window, times the powers 0 to 2 of the offset
    for index in range(len(across)):
        dx = left + index - x
        window = math.exp(curvature * dx * dx)
        across[index, 0], across[index, 1], across[index, 2] = window, window * dx, window * dx * dx
    flux = mx = my = xx = xy = yy = 0.0
    for row in range(max(int(y - reach), 0), min(int(y + reach) + 2, image.shape[0])):
        light = first = second = 0.0
        for index in range(len(across)):
            value = image[row, np.uint64(left + index)]
            if math.isfinite(value):
                light, first = light + value * across[index, 0], first + value * across[index, 1]
                second += value * across[index, 2]
        dy = row - y
        down = math.exp(curvature * dy * dy)
        flux, mx, my = flux + down * light, mx + down * first, my + down * light * dy
        xx, xy, yy = xx + down * second, xy + down * first * dy, yy + down * light * dy * dy
    if not flux > 0:
        flux = math.nan
    mx, my = mx / flux, my / flux
    return flux, x + mx, y + my, xx / flux - mx * mx, xy / flux - mx * my, yy / flux - my * my


@kernel
def windowed_moments(image: np.ndarray, x: float, y: float, sigma: float) -> Moments:
    """The moments of a float32, sky-subtracted image, under a round window that climbs from (x, y) to the centroid."""
    for _ in range(_ITERATIONS + 1):
        moments = _moments(image, x, y, sigma)
        moved, x, y = math.hypot(moments[1] - x, moments[2] - y), moments[1], moments[2]
        if not (moved > _CONVERGED * sigma and 0 <= x < image.shape[1] and 0 <= y < image.shape[0]):
            break
    return moments


@kernel
def precision(moments: Moments, sigma: float) -> tuple[float, float, float]:
    """The inverse covariance (xx, xy, yy) of the Gaussian that has these moments under a window of this sigma."""
    _, _, _, xx, xy, yy = moments
    determinant, window = xx * yy - xy * xy, 1 / (sigma * sigma)
    if not (determinant > 0 and xx > 0):
        return math.nan, math.nan, math.nan
    return yy / determinant - window, -xy / determinant, xx / determinant - window


@kernel
def matched_snr(flux: float, sigma: float, noise: float) -> float:
    """The signal-to-noise ratio of a windowed flux."""
    return flux / (noise * sigma * math.sqrt(math.pi))


@kernel
def ellipse_of(xx: float, xy: float, yy: float) -> tuple[float, float, float]:
    """The fields of the `Ellipse` with this covariance."""
    return math.sqrt(math.sqrt(xx * yy - xy * xy)), (xx - yy) / (xx + yy), 2 * xy / (xx + yy)


@kernel
def core_of(image: np.ndarray, x: float, y: float) -> tuple[float, float, float, tuple[float, float, float]]:
    """The fields of `fit_core`'s answer, for kernels; all NaN if there is no core."""
    sigma = _FIRST_SIGMA
    for _ in range(_ITERATIONS):
        moments = windowed_moments(image, x, y, sigma)
        xx, xy, yy = precision(moments, sigma)
        determinant = xx * yy - xy * xy
        if math.isnan(determinant) or not _SMALLEST_SIGMA < sigma < min(image.shape[0], image.shape[1]) / _WINDOW:
            break
        if determinant <= 0 or xx <= 0:  # the source is flat under so small a window
            sigma *= 2
            continue
        x, y, core = moments[1], moments[2], ellipse_of(yy / determinant, -xy / determinant, xx / determinant)
        if abs(core[0] / sigma - 1) < _CONVERGED:
            return x, y, 2 * moments[0], core
        sigma = min(core[0], 2 * sigma)
    return math.nan, math.nan, math.nan, (math.nan, math.nan, math.nan)


def fit_core(image: np.ndarray, x: float, y: float) -> Core | None:
    """The core of the source at (x, y), under a round window that adapts to its size. None if there is no such core."""
    x, y, flux, ellipse = core_of(np.require(image, np.float32, ["C", "W"]), float(x), float(y))
    return None if math.isnan(flux) else Core(x, y, flux, Ellipse(*ellipse))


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
                row, column = y + side * distance * dy + 0.5, x + side * distance * dx + 0.5
                if (row >= 0) & (row < image.shape[0]) & (column >= 0) & (column < image.shape[1]):
                    value = image[np.uint32(row), np.uint32(column)]
                    total, count = (total + value, count + 1) if math.isfinite(value) else (total, count)
            if 2 * count > outer - inner:
                fainter = min(fainter, total / count)
        if math.isfinite(fainter):
            brightest = max(brightest, fainter)
    return brightest
