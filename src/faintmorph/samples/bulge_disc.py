"""Galaxies of a bulge and a disc, and the single Sérsic profile that fits each best."""

from typing import NamedTuple

import numpy as np

from faintmorph.redshifting.sersic import round_transform

BULGE_INDEX_LIMITS = (0.5, 6.0)

# By Parseval's theorem a least-squares fit to pixels is one to their Fourier transform, of which a quadrant is enough.
_FREQUENCIES = np.geomspace(0.1, 60, 20)[:, None]  # radians for each of the disc's half-light radii
_ANGLES = (np.arange(6) + 0.5) * np.pi / 12
#: The Gaussian sigma of the PSF that the fit is made in, in the same radii: that of HST, on a galaxy of r = 21.5.
_FIT_PSF_SIGMA = 0.07
_FIT_LIMITS = np.log([[0.35, 0.05, 0.05], [6.5, 5.0, 1.0]])  # index, radius and axis ratio
_ITERATIONS, _STEP, _DAMPING = 12, 0.01, 1e-6


class BulgeDisc(NamedTuple):
    """Galaxies as parallel arrays. The disc is exponential, with a half-light radius of 1."""

    bulge_fraction: np.ndarray
    bulge_index: np.ndarray
    bulge_radius: np.ndarray
    bulge_axis_ratio: np.ndarray
    disc_axis_ratio: np.ndarray


def _weighted_transform(index: np.ndarray, radius: np.ndarray, axis_ratio: np.ndarray) -> np.ndarray:
    """The transforms (galaxy, sample) through the PSF, each weighted by the root of the area that it stands for."""
    index, radius, axis_ratio = (values[:, None, None] for values in (index, radius, axis_ratio))
    frequency = _FREQUENCIES * radius * np.hypot(np.cos(_ANGLES), axis_ratio * np.sin(_ANGLES))
    weights = _FREQUENCIES * np.exp(-0.5 * (_FREQUENCIES * _FIT_PSF_SIGMA) ** 2)
    return (round_transform(index, frequency) * weights).reshape(len(frequency), -1)


def _residuals(log_parameters: np.ndarray, data: np.ndarray) -> np.ndarray:
    model = _weighted_transform(*np.exp(log_parameters).T)
    flux = (model * data).sum(axis=1) / (model**2).sum(axis=1)
    return data - flux[:, None] * model


def equivalent_sersic(galaxies: BulgeDisc) -> np.ndarray:
    """The index, radius and axis ratio (3, galaxy) of the best single profiles, by Gauss-Newton iteration."""
    ones, fraction = np.ones(len(galaxies.bulge_fraction)), galaxies.bulge_fraction
    bulge = _weighted_transform(galaxies.bulge_index, galaxies.bulge_radius, galaxies.bulge_axis_ratio)
    data = fraction[:, None] * bulge + (1 - fraction[:, None]) * _weighted_transform(
        ones, ones, galaxies.disc_axis_ratio
    )
    fit = np.log(np.column_stack([1 + 3 * fraction, 1 - fraction / 2, galaxies.disc_axis_ratio]))
    for _ in range(_ITERATIONS):
        residuals = _residuals(fit, data)
        slopes = np.stack([(_residuals(fit + step, data) - residuals) / _STEP for step in _STEP * np.eye(3)], axis=1)
        normal = slopes @ slopes.transpose(0, 2, 1) + _DAMPING * np.eye(3)
        change = np.linalg.solve(normal, slopes @ residuals[..., None])[..., 0]
        # An index that is held at its limit must not go on dragging the radius with it.
        held = (fit[:, 0] >= _FIT_LIMITS[1, 0]) & (change[:, 0] < 0)
        change[held, 1:] = np.linalg.solve(normal[held, 1:, 1:], (slopes @ residuals[..., None])[held, 1:])[..., 0]
        fit = (fit - change.clip(-0.5, 0.5)).clip(*_FIT_LIMITS)
    return np.exp(fit).T
