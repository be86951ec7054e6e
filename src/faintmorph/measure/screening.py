"""Telling the sources that are saturated stars, or blends in a star cluster.

Few sources can be either, so each test looks at a whole batch's numbers first, and then at the pixels of those few.
"""

import math
import statistics

import cv2
import numpy as np

from faintmorph.images.binning import read_box
from faintmorph.images.places import Places
from faintmorph.measure.boxes import BOX, Box, look
from faintmorph.measure.psf import Psf, Psfs
from faintmorph.measure.resolution import resolution_at
from faintmorph.measure.segmentation import OUTLINE, SOURCE_PEAK, nearest_source, segment, smooth
from faintmorph.measure.sources import Source, Sources
from faintmorph.measure.watershed import SKY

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
_LARGE = BOX / 2  # a half-light radius that lies beyond the finest box
_CLUSTER_LIGHT = 0.1  # they must hold this fraction of the box's light, which a spiral's knots do not
_POINT_LIKE = 0.2  # in resolution


def _segment(box: Box, noise: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return segment(smooth(box.pixels), noise, OUTLINE, SOURCE_PEAK)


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


def _is_clipped(source: Source) -> bool:
    """Whether a source's core was clipped flat, or has had a hole cut in it."""
    box = source.box
    light = source.light[(_segment(box, box.background.noise)[0] == source.label) & np.isfinite(source.light)]
    return _has_plateau(light, source.flux / box.step**2) or _crater(source) > _CRATER * float(light.max())


def are_saturated(sources: Sources, rows: np.ndarray, psfs: Psfs) -> np.ndarray:
    """Whether each of these sources is very bright and compact, and has a clipped core. `psfs` has one for each."""
    measured, frames = sources.measured[rows], sources.boxes.frames[rows]
    saturated = measured["radius"] <= _SATURATED_FWHM * psfs.fwhm
    saturated &= measured["brightness"] >= _SATURATED_SNR * frames["pixel_noise"] * frames["step"]
    saturated[saturated] = [_is_clipped(sources[row]) for row in rows[saturated]]
    return saturated


def _cluster_peaks(source: Source, box: Box, psf: Psf) -> np.ndarray:
    """The (x, y) of the peaks in a large source; or, around a small one, of stars and peaks that share its glow."""
    noise = min(box.background.noise, _CONFUSED * box.pixel_noise)  # dense stars may have been taken for noise
    labels, segments, peaks = _segment(box, noise)
    if len(peaks) <= _CLUSTER_STARS:
        return np.empty((0, 2), int)
    x, y = box.from_image(source.x, source.y)
    peaks, heights = peaks[:, :2].astype(int), peaks[:, 2]
    distance, to_far_edge = np.hypot(*(peaks - (x, y)).T), np.array(box.pixels.shape[::-1]) - 1 - peaks
    candidates = (distance > psf.fwhm) & (heights > _CLUSTER_STAR_HEIGHT * source.brightness)
    candidates &= np.minimum(peaks, to_far_edge).min(axis=1) > psf.fwhm  # a cut galaxy looks sharp
    if source.box.step > 1:
        return peaks[candidates & (distance < _CLUSTER_RADII * source.radius)]
    peaks, own = peaks[candidates], nearest_source(labels, x, y, psf.fwhm)
    if len(peaks) < _CLUSTER_STARS or own == SKY:
        return peaks[:0]
    counted = segments["island"][labels[peaks[:, 1], peaks[:, 0]]] == segments["island"][own]
    for number in np.flatnonzero(~counted):
        x, y = peaks[number].astype(float)
        mean, error, _ = resolution_at(box.pixels, x, y, psf.core.covariance, 1, noise)
        counted[number] = mean + error < _POINT_LIKE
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


def _boxes_around(source: Source) -> list[Box]:
    """Boxes at the image's own resolution that sample a source: one, or for a large one several at its radius."""
    if source.radius < _LARGE:
        return [source.finest_box]
    image, radius = source.box.image, source.radius
    positions = [(source.x + dx * radius, source.y + dy * radius) for dx, dy in ((1, 0), (-1, 0), (0, 1), (0, -1))]
    inside = [(x, y) for x, y in positions if 0 <= x < image.shape[1] and 0 <= y < image.shape[0]]
    return [look(Places.on(image, x, y))[0][0] for x, y in inside] or [source.finest_box]


def _in_star_cluster(source: Source, psf: Psf) -> bool:
    return statistics.median_low(_cluster_light(source, box, psf) for box in _boxes_around(source)) > _CLUSTER_LIGHT


def are_in_star_clusters(sources: Sources, rows: np.ndarray, psfs: Psfs) -> np.ndarray:
    """Whether each of these sources lies among so many stars that it is more likely a blend of them than a galaxy.

    A cluster's core is too confused to show its stars, so a large source is judged at its half-light radius.
    """
    measured, frames = sources.measured[rows], sources.finest.frames[rows]
    crowded = (measured["peaks"] > _CLUSTER_STARS) | (frames["noise"] > _CONFUSED * frames["pixel_noise"])
    crowded |= measured["radius"] >= _LARGE
    crowded[crowded] = [_in_star_cluster(sources[rows[index]], psfs.one(index)) for index in np.flatnonzero(crowded)]
    return crowded
