"""Measuring the source at a position of a box: find it, remove its neighbours, recentre, and take its flux."""

import math

import numpy as np

from faintmorph.images.smoothing import blur
from faintmorph.measure import petrosian
from faintmorph.measure.boxes import Position, in_box, shaped
from faintmorph.measure.deblending import isolate, subtract_halo
from faintmorph.measure.moments import ridge_brightness, windowed_moments
from faintmorph.measure.segmentation import OUTLINE, SMOOTHED_NOISE, SMOOTHING, SOURCE_PEAK, nearest_source, segment
from faintmorph.measure.watershed import SKY
from faintmorph.runtime.compiled import kernel

LOPSIDED_SIGMA = 5.0  #: light that stands this far above that at the point opposite may be a neighbour's
_HALO_FLUX_RATIO = 3.0  # a touching neighbour this much brighter has its halo subtracted
_ISLAND_FLUX_RATIO = 2.0  # a source is dominant unless its outline is part of one with this many times its light
#: The Petrosian radius is at most this many times the outline's. A faint source on a high sky would have no end.
_PETROSIAN_PER_OUTLINE, _PETROSIAN_PER_OUTLINE_IN_A_BLEND = 3.0, 1.5
_USUAL_REACH = 2.5  # times the outline's radius. Most apertures end within it, and the rest of the box is not summed
_MOST_OF_OUTLINE = 0.7  # of the light within the outline; even an elliptical's Petrosian flux is over 0.8 of it
_CENTRING_WINDOW = 0.5  # half-light radii
_SAME_CENTRE = 0.1  # half-light radii; so small a move changes the radius by under 1%
_CENTRING_PASSES, _FARTHEST_MOVE = 4, 2.0

# A streak keeps this fraction of its brightness, at this many sigma, in both directions between these radii.
_STREAK_BRIGHTNESS, _STREAK_SIGMA, _STREAK_RADII = 0.5, 4.0, (3.0, 5.0)
_STREAK_RIDGE = 0.15  # and this fraction of its ridge within the half-light radius; a thin disc keeps a twentieth
_EVEN_STREAK = 0.65  # with this much of that ridge all along, it is one even if it seems to be several sources

#: A source, in its image's pixels and units. Where none was found, x and y are the position and `radius` is NaN.
MEASUREMENT = np.dtype(
    [
        ("x", "f8"),
        ("y", "f8"),
        ("radius", "f8"),  # of the circle that holds half of the flux
        ("flux", "f8"),  # within two Petrosian radii
        ("brightness", "f8"),  # the mean value of a pixel within the radius
        ("snr", "f8"),  # of the flux within the radius, in this one band
        ("halo", "f8"),  # a bright neighbour's light at its centre, over its own brightness
        ("separation", "f8"),  # from the peak of a brighter source whose outline touches its own
        ("island_radius", "f8"),  # the half-light radius of all the sources that touch, unless it is dominant
        ("label", "i8"),  # its number among the segments of its box
        ("peaks", "i8"),  # the number of distinct peaks in that box
        ("streak", "?"),  # it runs on far beyond its radius, as a trail or a seam does
    ],
    align=True,
)


@kernel
def _is_streak(pixels: np.ndarray, light: np.ndarray, x: float, y: float, size: tuple, noise: float) -> bool:
    """`size` is the source's radius and brightness."""
    radius, brightness = size
    inner, outer = _STREAK_RADII[0] * radius, _STREAK_RADII[1] * radius
    far = ridge_brightness(pixels, x, y, inner, outer)
    if not far > _STREAK_SIGMA * noise / math.sqrt(outer - inner):
        return False
    near = ridge_brightness(light, x, y, 0.0, radius)
    if min(far, ridge_brightness(pixels, x, y, radius, inner)) > _EVEN_STREAK * near:
        return True  # its other stretches may have been taken for neighbours
    own_far = ridge_brightness(light, x, y, inner, outer)
    return min(far, own_far) > max(_STREAK_BRIGHTNESS * brightness, _STREAK_RIDGE * near)


@kernel
def _island_radius(smoothed: np.ndarray, labels: np.ndarray, segments: np.ndarray, island: int) -> float:
    """The half-light radius of all the sources of an island, taken as one."""
    flux = x = y = 0.0
    for each in segments:
        if each["island"] == island:
            flux += each["flux"]
            x, y = x + each["flux"] * each["centroid_x"], y + each["flux"] * each["centroid_y"]
    alone = smoothed.copy()
    for row in range(smoothed.shape[0]):
        for column in range(smoothed.shape[1]):
            on_island = labels[row, column] != SKY and segments[labels[row, column]]["island"] == island
            alone[row, column] = smoothed[row, column] if on_island else np.float32(0)
    growth = petrosian.curve_of_growth(alone, x / flux, y / flux, math.inf)
    return petrosian.radius_holding(growth, growth[-1] / 2)


@kernel
def _photometry(blend: tuple, own: np.void, dominant: bool, noise: float, light: np.ndarray) -> tuple:
    """The centre, the flux and the radius of the segment `own`. `light` is left with the source alone.

    `blend` holds the first arguments of `isolate`. The centre is the centroid under a window of the source's own size.
    """
    pixels, smoothed, labels, label = blend
    outline, margin = math.sqrt(own["area"] / math.pi), LOPSIDED_SIGMA * SMOOTHED_NOISE * noise
    largest = outline * (_PETROSIAN_PER_OUTLINE if dominant else _PETROSIAN_PER_OUTLINE_IN_A_BLEND)
    centre, passes = (own["nucleus_x"], own["nucleus_y"]), _CENTRING_PASSES
    while True:
        isolate(pixels, smoothed, labels, label, centre, margin, light)
        for reach in (_USUAL_REACH * outline, math.inf):
            growth = petrosian.curve_of_growth(light, centre[0], centre[1], reach)
            flux, radius = petrosian.half_light(growth, noise if dominant else math.inf, largest)
            if not math.isnan(flux):
                break
        if margin == math.inf:
            return centre, flux, radius
        if radius > 0:
            _, x, y, _, _, _ = windowed_moments(light, centre[0], centre[1], max(_CENTRING_WINDOW * radius, 1.0))
            moved, passes = math.hypot(x - centre[0], y - centre[1]) / radius, passes - 1
            if moved < _SAME_CENTRE:
                centre = x, y
            elif moved < _FARTHEST_MOVE and passes:
                centre = x, y
                continue
        if not dominant or flux > _MOST_OF_OUTLINE * own["flux"]:
            return centre, flux, radius
        centre, margin = (own["centroid_x"], own["centroid_y"]), math.inf  # that was only a knot or a lobe


@kernel
def _brightest_on_island(segments: np.ndarray, island: int) -> tuple[int, float]:
    """The brightest source of an island, and the flux of them all."""
    brightest, total = island, 0.0
    for label, each in enumerate(segments):
        if each["island"] == island:
            brightest, total = label if each["flux"] > segments[brightest]["flux"] else brightest, total + each["flux"]
    return brightest, total


@kernel
def measure_boxes(
    boxes: np.ndarray, frames: np.ndarray, light: np.ndarray, search_radii: np.ndarray, sources: np.ndarray
) -> None:
    """Complete each of `sources`, whose x and y are the position that is meant.

    `light` comes with each box's smoothed pixels, and is left with its source alone.
    """
    for row, source in enumerate(sources):
        frame = frames[row]
        box, alone, step, noise = shaped(boxes[row], frame), shaped(light[row], frame), frame["step"], frame["noise"]
        labels, segments, peaks = segment(alone, noise, OUTLINE, SOURCE_PEAK)
        x, y = in_box(frame, source["x"], source["y"])
        label = nearest_source(labels, x, y, max(search_radii[row] / step, 1.0))
        source["label"], source["peaks"] = label, len(peaks)
        source["radius"] = source["flux"] = source["brightness"] = math.nan
        if label == SKY:
            continue
        own, pixels, smoothed, halo = segments[label], box, alone.copy(), 0.0
        brightest, island_flux = _brightest_on_island(segments, own["island"])
        peak: Position = segments[brightest]["peak_x"], segments[brightest]["peak_y"]
        if segments[brightest]["flux"] > _HALO_FLUX_RATIO * own["flux"]:
            pixels = box.copy()
            halo = subtract_halo(pixels, labels, brightest, peak, own["nucleus_x"], own["nucleus_y"])
            blur(pixels, SMOOTHING, smoothed)
        dominant = island_flux < _ISLAND_FLUX_RATIO * own["flux"]  # so that light beyond a dip is its own
        (x, y), flux, radius = _photometry((pixels, smoothed, labels, label), own, dominant, noise, alone)
        if not radius > 0:
            continue
        brightness = flux / 2 / (math.pi * radius * radius)
        source["x"], source["y"] = frame["left"] + step * x, frame["bottom"] + step * y
        source["radius"], source["flux"], source["brightness"] = step * radius, step * step * flux, brightness
        source["snr"], source["halo"] = brightness * math.sqrt(math.pi) * radius / noise, halo / brightness
        source["separation"] = math.inf if brightest == label else step * math.hypot(x - peak[0], y - peak[1])
        source["island_radius"] = 0.0 if dominant else step * _island_radius(smoothed, labels, segments, own["island"])
        source["streak"] = _is_streak(box, alone, x, y, (radius, brightness), noise)
