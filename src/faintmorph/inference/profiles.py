"""The PSF on each galaxy's own grid, and the short list of numbers that sums up the two profiles.

An aligned galaxy is nearly the same in its four quadrants. Folding them onto one halves the noise, and taking their
median removes a neighbour. A few dense layers learn a profile from that far sooner than convolutions do.
"""

import math
from typing import NamedTuple

import numpy as np

from faintmorph.inference.alignment import AlignedStamps
from faintmorph.inference.batch import PsfDoubt, StampBatch
from faintmorph.inference.merging import TINY, MergedStamps, halved, mean_within, pixels_within
from faintmorph.measure.radial import radial_image
from faintmorph.runtime.compiled import kernel

PROFILE_NUMBERS = 264  #: three parts of 8 x 8, four of 4 x 4, and eight conditions

_PIXEL_VARIANCE = 0.1  # of a stamp's pixel, added to the PSF so that one far sharper than the grid still shows on it

# A part is stretched by asinh(value / softening) / 2. The mean within the half-light radius is 1.
_CORE_SOFTENING, _BODY_SOFTENING, _WING_SOFTENING = 1.0, 0.15, 0.03

# The networks are told of no value outside these limits, which are those of the training images.
_PSF_SIZE_LIMITS = (0.08, 2.5)  # in half-light radii
_SNR_LIMITS = (5.0, 3000.0)
_RADIUS_LIMITS = (1.0, 6.0)  # pixels; a larger galaxy's stamp no longer shows the image's own pixels
_TYPICAL_SNR = 100.0


class AlignedPsfs(NamedTuple):
    """The PSF of each merged image."""

    images: np.ndarray  #: (n, y, x): on the grid of `AlignedStamps.inner`, and scaled as that is
    sizes: np.ndarray  #: (n, 2): its FWHM and its half-light radius, in the galaxy's half-light radii


@kernel
def _draw_psfs(
    tables: np.ndarray,
    table_of: np.ndarray,
    covariances: np.ndarray,
    weights: np.ndarray,
    axis: np.ndarray,
    half_light: np.ndarray,
    images: np.ndarray,
) -> None:
    """Add up each galaxy's bands in `images`, which hold 0. A PSF has point symmetry, so only half of it is drawn."""
    side = len(axis)
    for galaxy in range(len(images)):
        image = images[galaxy]
        for band in range(weights.shape[1]):
            matrix = covariances[galaxy, band]
            xx, xy, yy = matrix[0, 0] + _PIXEL_VARIANCE, matrix[0, 1], matrix[1, 1] + _PIXEL_VARIANCE
            determinant = xx * yy - xy * xy
            table, height = tables[table_of[galaxy, band]], np.float32(weights[galaxy, band] / math.sqrt(determinant))
            half = radial_image(table, yy / determinant, -xy / determinant, xx / determinant, axis[: side // 2], axis)
            for row in range(side // 2):
                for column in range(side):
                    image[row, column] += height * half[row, column]
        for row in range(side // 2):
            for column in range(side):
                image[side - 1 - row, np.uintp(side - 1 - column)] = image[row, column]
        scale = np.float32(1 / max(mean_within(image, half_light), TINY))
        for row in range(side):
            for column in range(side):
                image[row, column] *= scale


def aligned_psfs(
    batch: StampBatch, merged: MergedStamps, rows: np.ndarray, aligned: AlignedStamps, field: float
) -> AlignedPsfs:
    """For these rows, the sum of the bands' PSFs, each weighted as that band is in the galaxy's merged image."""
    assert batch.psfs is not None
    psfs, radii, weights = batch.psfs[rows], batch.radii[rows], merged.band_weights[rows]
    weights[np.isnan(weights)] = 1 / weights.shape[1]
    side = aligned.inner.shape[-1]
    from_grid = (aligned.axes * (2 * side / field / radii)[:, None, None])[:, None]
    covariances = from_grid.swapaxes(2, 3) @ psfs.covariance[..., [[0, 1], [1, 2]]] @ from_grid

    images = np.zeros((len(rows), side, side), np.float32)
    _draw_psfs(
        np.array([profile.brightness_table for profile in psfs.profiles]),
        np.ascontiguousarray(psfs.profile_of, np.intp),
        np.ascontiguousarray(covariances),
        weights,
        np.arange(side, dtype=np.float32) - np.float32((side - 1) / 2),
        pixels_within(side, field / 2, 1.0),
        images,
    )
    sizes = [(weights * size).sum(axis=1) / radii for size in (psfs.fwhm, psfs.half_light_radius)]
    return AlignedPsfs(images, np.column_stack(sizes))


class _Folded(NamedTuple):
    """Images (n, y, x) of the four quadrants, each mirrored onto the first."""

    mean: np.ndarray
    median: np.ndarray
    twist: np.ndarray  #: the part of the light that a rotation moves from one quadrant to the next


@kernel
def _fold_quadrants(images: np.ndarray, mean: np.ndarray, median: np.ndarray, twist: np.ndarray) -> None:
    middle = images.shape[1] // 2
    for galaxy in range(len(images)):
        for y in range(mean.shape[1]):
            upper, lower = images[galaxy, middle + y], images[galaxy, middle - 1 - y]
            for x in range(mean.shape[2]):
                right, left = np.uintp(middle + x), np.uintp(middle - 1 - x)
                a, b, c, d = upper[right], upper[left], lower[left], lower[right]
                mean[galaxy, y, x] = (a + b + c + d) * np.float32(0.25)
                median[galaxy, y, x] = (max(min(a, b), min(c, d)) + min(max(a, b), max(c, d))) * np.float32(0.5)
                twist[galaxy, y, x] = (a - b + c - d) * np.float32(0.25)


def _fold(images: np.ndarray, side: int) -> _Folded:
    """The inner `side` pixels of each quadrant."""
    folded = _Folded(*np.empty((3, len(images), side, side), np.float32))
    _fold_quadrants(images, *folded)
    return folded


def profile_numbers(
    batch: StampBatch, merged: MergedStamps, rows: np.ndarray, aligned: AlignedStamps, psfs: AlignedPsfs
) -> np.ndarray:
    """For these rows, the folded galaxy and PSF and then the conditions of the observation: (n, PROFILE_NUMBERS)."""
    body, psf_body = _fold(halved(aligned.inner), 8), _fold(halved(psfs.images), 4)
    parts = [
        _fold(aligned.inner, 8).mean / _CORE_SOFTENING,
        body.median / _BODY_SOFTENING,
        _fold(halved(aligned.whole), 8).median / _WING_SOFTENING,
        _fold(psfs.images, 4).mean / _CORE_SOFTENING,
        psf_body.mean / _BODY_SOFTENING,
        body.twist[:, :4, :4] / _WING_SOFTENING,
        psf_body.twist / _WING_SOFTENING,
    ]
    fwhm, psf_radius = psfs.sizes.clip(*_PSF_SIZE_LIMITS).T
    conditions = [
        np.log(fwhm),
        np.log(psf_radius),
        psf_radius,
        np.log(merged.snr[rows].clip(*_SNR_LIMITS) / _TYPICAL_SNR),
        _RADIUS_LIMITS[1] / batch.radii[rows].clip(*_RADIUS_LIMITS) - 1,
        batch.psf_doubt[rows] == PsfDoubt.STATED.value,
        batch.psf_doubt[rows] == PsfDoubt.ASSUMED.value,
        batch.from_picture[rows],
    ]
    folded = np.hstack([part.reshape(len(rows), -1) for part in parts])
    return np.hstack([np.arcsinh(folded) / 2, np.transpose(conditions)], dtype=np.float32)
