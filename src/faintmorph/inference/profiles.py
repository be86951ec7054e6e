"""The PSF on each galaxy's own grid, and the short list of numbers that sums up the two profiles.

An aligned galaxy is nearly the same in its four quadrants. Folding them onto one halves the noise, and taking their
median removes a neighbour. A few dense layers learn a profile from that far sooner than convolutions do.
"""

from typing import NamedTuple

import numpy as np

from faintmorph.inference.alignment import AlignedStamps
from faintmorph.inference.batch import PsfDoubt, StampBatch
from faintmorph.inference.merging import TINY, binned, mean_within, pixel_radii
from faintmorph.measure.moments import Ellipse
from faintmorph.measure.psf import Psf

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


def aligned_psfs(batch: StampBatch, band_weights: np.ndarray, aligned: AlignedStamps, field: float) -> AlignedPsfs:
    """The sum of the bands' PSFs, each weighted as that band is in the galaxy's merged image."""
    side = aligned.inner.shape[-1]
    axis = np.arange(side, dtype=np.float32) - np.float32((side - 1) / 2)
    weights = np.where(np.isnan(band_weights), 1 / band_weights.shape[1], band_weights)
    to_grid = aligned.axes.transpose(0, 2, 1) * (2 * side / field / batch.radii)[:, None, None]
    psfs = batch.psfs
    assert psfs is not None
    covariances = psfs.covariance[..., [[0, 1], [1, 2]]]
    on_grid = to_grid[:, None] @ covariances @ to_grid.transpose(0, 2, 1)[:, None] + _PIXEL_VARIANCE * np.eye(2)

    images = np.empty((*weights.shape, side, side), np.float32)
    for galaxy, (bands, matrices) in enumerate(zip(psfs.profile_of, on_grid.tolist(), strict=True)):
        for band, (profile, ((xx, xy), (_, yy))) in enumerate(zip(bands, matrices, strict=True)):
            images[galaxy, band] = Psf(Ellipse.from_covariance(xx, xy, yy), psfs.profiles[profile]).image(axis)
    merged = np.einsum("nb,nbyx->nyx", weights.astype(np.float32), images)
    merged /= np.maximum(mean_within(merged, pixel_radii(side, field / 2) < 1), TINY)[:, None, None]
    sizes = np.stack([psfs.fwhm, psfs.half_light_radius], axis=-1)
    return AlignedPsfs(merged, np.einsum("nb,nbs->ns", weights, sizes) / batch.radii[:, None])


def _quadrants(images: np.ndarray, side: int) -> np.ndarray:
    """The inner `side` pixels of the four quadrants, in order round the centre and each mirrored onto the first."""
    middle = images.shape[-1] // 2
    up, down = slice(middle, middle + side), slice(middle - 1, middle - side - 1 if side < middle else None, -1)
    return np.stack([images[:, up, up], images[:, up, down], images[:, down, down], images[:, down, up]])


def _median_of_four(quadrants: np.ndarray) -> np.ndarray:
    return (quadrants.sum(axis=0) - quadrants.max(axis=0) - quadrants.min(axis=0)) / 2


def _twist(quadrants: np.ndarray) -> np.ndarray:
    """The part of the light that a rotation moves from one quadrant to the next."""
    return (quadrants[0] - quadrants[1] + quadrants[2] - quadrants[3]) / 4


def profile_numbers(batch: StampBatch, aligned: AlignedStamps, psfs: AlignedPsfs, snr: np.ndarray) -> np.ndarray:
    """The folded galaxy and PSF, and then the conditions of the observation, shaped (n, PROFILE_NUMBERS)."""
    body, psf_body = _quadrants(binned(aligned.inner, 2), 8), _quadrants(binned(psfs.images, 2), 4)
    parts = [
        _quadrants(aligned.inner, 8).mean(axis=0) / _CORE_SOFTENING,
        _median_of_four(body) / _BODY_SOFTENING,
        _median_of_four(_quadrants(binned(aligned.whole, 2), 8)) / _WING_SOFTENING,
        _quadrants(psfs.images, 4).mean(axis=0) / _CORE_SOFTENING,
        psf_body.mean(axis=0) / _BODY_SOFTENING,
        _twist(body[..., :4, :4]) / _WING_SOFTENING,
        _twist(psf_body) / _WING_SOFTENING,
    ]
    fwhm, psf_radius = psfs.sizes.clip(*_PSF_SIZE_LIMITS).T
    conditions = [
        np.log(fwhm),
        np.log(psf_radius),
        psf_radius,
        np.log(snr.clip(*_SNR_LIMITS) / _TYPICAL_SNR),
        _RADIUS_LIMITS[1] / batch.radii.clip(*_RADIUS_LIMITS) - 1,
        batch.psf_doubt == PsfDoubt.STATED,
        batch.psf_doubt == PsfDoubt.ASSUMED,
        batch.from_picture,
    ]
    folded = np.hstack([part.reshape(len(batch), -1) for part in parts])
    return np.hstack([np.arcsinh(folded) / 2, np.column_stack(conditions)], dtype=np.float32)
