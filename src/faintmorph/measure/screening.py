"""Telling, against the PSF, the sources that are not single galaxies: stars, saturated stars, blends and clusters."""

import math
import statistics
from typing import NamedTuple

import cv2
import numpy as np

from faintmorph.images.regions import Pixels
from faintmorph.images.resampling import read_box
from faintmorph.measure.boxes import Box, look
from faintmorph.measure.moments import matched_snr, precision, windowed_moments
from faintmorph.measure.psf import Psf
from faintmorph.measure.segmentation import SKY, nearest_source, segment, smooth
from faintmorph.measure.sources import Source, boxes_around

_SMALLEST_WINDOW = 0.6  # binned pixels; a PSF sharper than this is lost in the binning, and the source far larger
_RESOLUTION_NOISE = 2.0  # the resolution's error, times the S/N

#: Detectors saturate at thousands of times the sky's noise, which leaves this mean within the half-light radius.
_SATURATED_SNR = 300.0
_SATURATED_FWHM = 15.0  # the largest half-light radius of a saturated star
_PLATEAU = 0.4  # of the flux, in pixels above half the peak: about that of a star, and more than a bright galaxy's
#: The light above the first fraction of the peak, over that above the second: 0.21 for a Gaussian, 0.5 for a flat top.
_FLAT, _FLAT_LEVELS = 0.25, (0.7, 0.4)
_CRATER, _VALLEY_WIDTH = 0.12, 2  # of the peak, within so many pixels. The seeing smooths a dust lane more

_CONFUSED = 2.5  # correlated noise makes blocks scatter up to this much more than their pixels suggest
_CLUSTER_STARS = 8  # in the box, apart from the source itself
_CLUSTER_STAR_HEIGHT = 0.05  # of the source's mean brightness: far fainter stars are no reason for doubt
_CLUSTER_RADII = 1.5
_CLUSTER_LIGHT = 0.1  # they must hold this fraction of the box's light, which a spiral's knots do not
_POINT_LIKE = 0.2  # in resolution


class Resolution(NamedTuple):
    """How much larger a source's core is than the PSF's: 1 - (PSF's size / source's size)², as in weak lensing.

    It is 0 for a star, and nears 1 for a large galaxy.
    """

    mean: float
    error: float
    flux: float  #: that of the core


def _resolution(pixels: np.ndarray, x: float, y: float, psf: Psf, step: int, noise: float) -> Resolution:
    sigma = psf.core.sigma / step
    if sigma < _SMALLEST_WINDOW and step > 1:
        return Resolution(1.0, 0.0, 0.0)
    sigma = max(sigma, _SMALLEST_WINDOW)
    moments = windowed_moments(pixels, x, y, sigma)
    xx, xy, yy = precision(moments, sigma)
    psf_xx, psf_xy, psf_yy = (value / step**2 for value in psf.core.covariance)
    # The eigenvalues of the PSF's covariance over the source's are the squared ratios of their sizes.
    mean = (xx * psf_xx + 2 * xy * psf_xy + yy * psf_yy) / 2
    error = _RESOLUTION_NOISE / matched_snr(moments.flux, sigma, noise)
    return Resolution(1 - mean, error, 2 * moments.flux * step**2)


def resolution(source: Source, psf: Psf) -> Resolution:
    """The resolution of a source that was found. It is NaN where the core is a hole or a spike."""
    box = source.box
    return _resolution(source.light, *box.from_image(source.x, source.y), psf, box.step, box.background.noise)


def resolution_in_band(image: Pixels, x: float, y: float, psf: Psf) -> Resolution:
    """The same for a small source at this position of another band, whose neighbours are not removed."""
    box, _ = look(image, x, y, 1)
    if not (box.centre_known and box.background.noise > 0):
        return Resolution(math.nan, math.nan, math.nan)
    return _resolution(box.pixels, *box.from_image(x, y), psf, 1, box.background.noise)


def _has_plateau(light: np.ndarray, flux: float) -> bool:
    """Whether a source's own pixels, which hold `flux` in all, rise steeply to a flat top."""
    peak = light.max()
    top, shoulders = (np.maximum(light - level * peak, 0).sum() for level in _FLAT_LEVELS)
    return bool(light[light > peak / 2].sum() > _PLATEAU * flux and top > _FLAT * shoulders)


def _crater(source: Source) -> float:
    """The depth of the deepest valley in the core: how far a pixel lies below both of two opposite neighbours."""
    box = source.box
    half = math.ceil(source.radius / box.step) + _VALLEY_WIDTH
    core = read_box(box.pixels, *box.from_image(source.x, source.y), 2 * half + 1).pixels
    depths = [
        np.minimum(lines[: -2 * width], lines[2 * width :]) - lines[width:-width]
        for lines in (core, core.T)
        for width in range(1, _VALLEY_WIDTH + 1)
    ]
    return max(float(np.fmax.reduce(depth, axis=None, initial=0)) for depth in depths)


def is_saturated(source: Source, psf: Psf) -> bool:
    """Whether a source is very bright and compact, and its core was clipped flat or has had a hole cut in it."""
    box = source.box
    if source.radius > _SATURATED_FWHM * psf.fwhm or source.brightness < _SATURATED_SNR * box.pixel_noise * box.step:
        return False
    light = source.light[(box.segments.labels == source.label) & np.isfinite(source.light)]
    return _has_plateau(light, source.flux / box.step**2) or _crater(source) > _CRATER * float(light.max())


def _cluster_peaks(source: Source, box: Box, psf: Psf) -> np.ndarray:
    """The (x, y) of the peaks in a large source; or, around a small one, of stars and peaks that share its glow."""
    segments, noise = box.segments, box.background.noise
    if noise > _CONFUSED * box.pixel_noise:  # the stars are so dense that they were taken for noise
        noise = _CONFUSED * box.pixel_noise
        segments = segment(smooth(box.pixels), noise)
    if len(segments.peaks) <= _CLUSTER_STARS:
        return np.empty((0, 2), int)
    x, y = box.from_image(source.x, source.y)
    distance, heights = np.hypot(*(segments.peaks[:, :2] - (x, y)).T), segments.peaks[:, 2]
    candidates = (distance > psf.fwhm) & (heights > _CLUSTER_STAR_HEIGHT * source.brightness)
    to_far_edge = np.array(box.pixels.shape[::-1]) - 1 - segments.peaks[:, :2]
    candidates &= np.minimum(segments.peaks[:, :2], to_far_edge).min(axis=1) > psf.fwhm  # a cut galaxy looks sharp
    if source.box is not box:
        return segments.peaks[candidates & (distance < _CLUSTER_RADII * source.radius), :2].astype(int)
    peaks, own = segments.peaks[candidates, :2].astype(int), nearest_source(segments.labels, x, y, psf.fwhm)
    if len(peaks) < _CLUSTER_STARS or own == SKY:
        return peaks[:0]
    counted = segments.island[segments.labels[peaks[:, 1], peaks[:, 0]]] == segments.island[own]
    for number in np.flatnonzero(~counted):
        core = _resolution(box.pixels, peaks[number, 0], peaks[number, 1], psf, 1, noise)
        counted[number] = core.mean + core.error < _POINT_LIKE
    return peaks[counted]


def _point_fluxes(pixels: np.ndarray, peaks: np.ndarray, sigma: float) -> np.ndarray:
    """The flux of a Gaussian star with the curvature that each peak has along its flattest direction.

    Smooth light underneath adds nothing to that, and nor does a ridge, such as an arm or the rim of a dust lane.
    """
    blurred = np.pad(cv2.GaussianBlur(np.nan_to_num(pixels), (0, 0), sigma / 2), 1, "edge")
    around = np.lib.stride_tricks.sliding_window_view(blurred, (3, 3))[peaks[:, 1], peaks[:, 0]]
    xx, yy = around[:, 1] @ [-1, 2, -1], around[:, :, 1] @ [-1, 2, -1]
    xy = (around[:, 0, 0] + around[:, 2, 2] - around[:, 0, 2] - around[:, 2, 0]) / 4
    variance = sigma**2 + (sigma / 2) ** 2
    response = 2 * -math.expm1(-0.5 / variance) / (2 * math.pi * variance)  # of a star of unit flux
    return np.maximum((xx + yy) / 2 - np.hypot((xx - yy) / 2, xy), 0) / response


def _cluster_light(source: Source, box: Box, psf: Psf) -> float:
    """The fraction of a box's light that is in stars, less the brightest; 0 if those are few."""
    peaks = _cluster_peaks(source, box, psf)
    if len(peaks) < _CLUSTER_STARS:
        return 0.0
    fluxes = _point_fluxes(box.pixels, peaks, psf.core.sigma)
    sky = min(source.box.background.sky - box.background.sky, 0)  # a large source may fill the finest box
    return float((fluxes.sum() - fluxes.max()) / max(np.nansum(box.pixels - sky) - fluxes.max(), fluxes.sum(), 1e-30))


def in_star_cluster(source: Source, psf: Psf) -> bool:
    """Whether a source lies among so many stars that it is more likely a blend of them than a galaxy.

    A cluster's core is too confused to show its stars, so a large source is judged at its half-light radius.
    """
    return statistics.median_low(_cluster_light(source, box, psf) for box in boxes_around(source)) > _CLUSTER_LIGHT
