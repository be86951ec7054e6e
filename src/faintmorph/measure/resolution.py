"""How much larger a source's core is than the PSF's: 1 - (PSF's size / source's size)², as in weak lensing.

It is 0 for a star, and nears 1 for a large galaxy.
"""

import math
from typing import NamedTuple

import numpy as np

from faintmorph.images.places import Places
from faintmorph.images.pyramid import Pyramid
from faintmorph.measure.boxes import in_box, look, shaped
from faintmorph.measure.moments import matched_snr, precision, windowed_moments
from faintmorph.measure.psf import Psfs
from faintmorph.measure.sources import Sources
from faintmorph.runtime.compiled import kernel

_SMALLEST_WINDOW = 0.6  # binned pixels; a PSF sharper than this is lost in the binning, and the source far larger
_RESOLUTION_NOISE = 2.0  # the resolution's error, times the S/N


class Resolutions(NamedTuple):
    """Those of n sources. They are NaN where the core is a hole or a spike."""

    mean: np.ndarray
    error: np.ndarray
    flux: np.ndarray  #: that of the core


@kernel
def resolution_at(pixels: np.ndarray, x: float, y: float, psf: tuple, step: int, noise: float) -> tuple:
    """The fields of `Resolutions` for one source in a box. `psf` is the covariance of its core, in image pixels."""
    psf_xx, psf_xy, psf_yy = psf
    sigma = math.sqrt(math.sqrt(psf_xx * psf_yy - psf_xy * psf_xy)) / step
    if sigma < _SMALLEST_WINDOW and step > 1:
        return 1.0, 0.0, 0.0
    sigma = sigma if sigma > _SMALLEST_WINDOW else _SMALLEST_WINDOW
    moments = windowed_moments(pixels, x, y, sigma)
    xx, xy, yy = precision(moments, sigma)
    # The eigenvalues of the PSF's covariance over the source's are the squared ratios of their sizes.
    mean = (xx * psf_xx + 2 * xy * psf_xy + yy * psf_yy) / (2 * step * step)
    return 1 - mean, _RESOLUTION_NOISE / matched_snr(moments[0], sigma, noise), 2 * moments[0] * step * step


@kernel
def _in_boxes(
    boxes: np.ndarray, frames: np.ndarray, rows: np.ndarray, centres: np.ndarray, psfs: np.ndarray
) -> np.ndarray:
    found = np.empty((3, len(rows)))
    for index, row in enumerate(rows):
        frame, psf = frames[row], (psfs[index, 0], psfs[index, 1], psfs[index, 2])
        x, y = in_box(frame, centres[index, 0], centres[index, 1])
        found[0, index], found[1, index], found[2, index] = resolution_at(
            shaped(boxes[row], frame), x, y, psf, frame["step"], frame["noise"]
        )
    return found


def resolutions(sources: Sources, rows: np.ndarray, psfs: Psfs) -> Resolutions:
    """Those of some sources that were found. `psfs` has one for each of these `rows`."""
    centres = np.column_stack([sources.measured["x"][rows], sources.measured["y"][rows]])
    return Resolutions(*_in_boxes(sources.light, sources.boxes.frames, rows, centres, psfs.covariance))


def resolutions_at(places: Places[Pyramid], psfs: Psfs) -> Resolutions:
    """The same for small sources in other bands, whose neighbours are not removed."""
    boxes, _ = look(places)
    centres = np.column_stack([places.x, places.y])
    found = _in_boxes(boxes.pixels, boxes.frames, np.arange(len(places)), centres, psfs.covariance)
    return Resolutions(*np.where(boxes.frames["centre_known"] & (boxes.frames["noise"] > 0), found, np.nan))
