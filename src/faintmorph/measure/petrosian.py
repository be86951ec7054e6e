"""Sky level, centre, half-light radius and flux of the galaxy at a given place in an image."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from faintmorph.images.limits import MAX_RADIUS
from faintmorph.images.resampling import Pixels, cut_stamp
from faintmorph.measure.background import (
    WORKING_SIDE,
    border_sky,
    pixel_distances,
)

_PETROSIAN_RATIO = 0.2
_SAME_CENTRE = 0.1  # of the radius, which so small a move changes by under 1%


@dataclass(frozen=True)
class Measurement:
    """In pixels and the image's own units. `radius` and `flux` are NaN where there is no source."""

    x: float
    y: float
    radius: float
    flux: float
    sky: float


def _zeroed(image: np.ndarray) -> np.ndarray:
    """A copy with 0 for NaN. `np.nan_to_num` takes several times as long."""
    return np.where(image == image, image, np.float32(0))


def without_neighbours(image: np.ndarray, x: float, y: float, noise: float) -> np.ndarray:
    """Replace pixels that are unknown, or far brighter than the point opposite them through (x, y), by that point."""
    turn = np.array([[-1, 0, 2 * x], [0, -1, 2 * y]], float)
    opposite = cv2.warpAffine(image, turn, image.shape[::-1], borderValue=math.nan)
    here, there = cv2.blur(_zeroed(image), (3, 3)), cv2.blur(_zeroed(opposite), (3, 3))
    intruder = (here > 2.5 * np.maximum(there, 0) + 1.5 * noise) & np.isfinite(opposite)
    return np.where(intruder | np.isnan(image), opposite, image)


def half_light_radius(image: np.ndarray, x: float, y: float, noise: float) -> tuple[float, float]:
    """The circular half-light radius and the flux; see `light_radii`."""
    radii, flux = light_radii(image, x, y, noise, [0.5])
    return float(radii[0]), flux


def light_radii(image: np.ndarray, x: float, y: float, noise: float, shares: list[float]) -> tuple[np.ndarray, float]:
    """The circles that hold these shares of the flux within two Petrosian radii, and that flux.

    The image is float32, without sky. All are NaN where there is no positive source.
    A bright nucleus makes the Petrosian ratio dip early, so its last crossing is taken, while the light is above noise.
    """
    image = without_neighbours(image, x, y, noise)
    known = np.isfinite(image)
    distance, values = pixel_distances(image.shape, x, y)[known], image[known]
    if values.size < 16:
        return np.full(len(shares), np.nan), math.nan
    # Each pixel is shared between the two rings nearest to it, which keeps the curve of growth smooth.
    ring = distance.astype(np.intp)
    outer = distance - np.floor(distance)
    rings = int(ring.max()) + 2
    moved = np.bincount(ring, outer, rings), np.bincount(ring, values * outer, rings)
    count = np.bincount(ring, None, rings) + np.diff(-moved[0], prepend=0)
    light = np.bincount(ring, values, rings) + np.diff(-moved[1], prepend=0)
    edges = np.arange(rings + 1) - 0.5
    edges[0] = 0
    area = np.pi * edges**2
    # A ring's unknown pixels count as its mean, until the corners of the image leave too few to judge by.
    growth = np.concatenate([[0], np.cumsum(light * np.minimum(np.diff(area) / np.maximum(count, 1e-6), 2))])

    radii = edges[2:]
    local = (np.interp(1.25 * radii, edges, growth) - np.interp(0.8 * radii, edges, growth)) / (0.9225 * area[2:])
    ratio = local * area[2:] / np.maximum(growth[2:], 1e-30)
    # Light that has faded and then doubles again is a neighbour's, so the galaxy ends at the dip.
    faded = local < 0.25 * np.maximum.accumulate(local)
    lowest = np.minimum.accumulate(np.where(np.logical_or.accumulate(faded), local, np.inf))
    if (rises := local > 2 * lowest + 0.5 * noise).any():
        dip = int(np.argmax(local == lowest[np.argmax(rises)]))
        growth[dip + 2 :], ratio[dip:] = growth[dip + 2], 0
    above = (ratio > _PETROSIAN_RATIO) & (growth[2:] > 0)
    clear = np.logical_and.accumulate(local > noise) & above
    start = int(np.flatnonzero(clear)[-1]) if clear.any() else int(np.argmax(above[:3]))
    end = start + int(np.argmin(np.append(above[start:-1], False)))
    petrosian = radii[end]
    if end > start and ratio[end] <= _PETROSIAN_RATIO:
        petrosian -= (_PETROSIAN_RATIO - ratio[end]) / (ratio[end - 1] - ratio[end])
    flux = float(np.interp(2 * petrosian, edges, growth))
    if flux <= 0:
        return np.full(len(shares), np.nan), math.nan
    return np.interp(flux * np.array(shares), np.maximum.accumulate(growth), edges), flux


def total_flux(image: np.ndarray, found: Measurement) -> float:
    """The counts within ten half-light radii in a sky-subtracted image, without neighbours."""
    distance = pixel_distances(image.shape, found.x, found.y)
    inner = distance < 1.5 * found.radius  # where a bright knot is the galaxy's own
    clean = np.where(inner, image, without_neighbours(image, found.x, found.y, 2 * border_sky(image)[1]))
    return float(np.nansum(clean[distance < 10 * found.radius], dtype=float))


def _nearest_peak(image: np.ndarray, x: float, y: float, reach: float) -> tuple[float, float]:
    smooth = cv2.GaussianBlur(_zeroed(image), (0, 0), 1.5)
    distance = pixel_distances(image.shape, x, y) / reach
    score = np.sqrt(np.maximum(smooth, 0)) * np.maximum(1 - distance**2, 0)
    row, column = np.unravel_index(np.argmax(score), score.shape)
    return (float(column), float(row)) if score[row, column] > 0 else (x, y)


def _centroid(image: np.ndarray, x: float, y: float, sigma: float) -> tuple[float, float]:
    """The Gaussian-windowed centroid nearest to (x, y)."""
    light = np.maximum(_zeroed(image), 0).astype(float)
    rows, columns = (np.arange(length, dtype=float) for length in image.shape)
    for _ in range(6):
        down, across = np.exp(-0.5 * ((rows - y) / sigma) ** 2), np.exp(-0.5 * ((columns - x) / sigma) ** 2)
        by_column, by_row = (down @ light) * across, (light @ across) * down
        if by_column.sum() <= 0:
            break
        x, y = float(by_column @ columns / by_column.sum()), float(by_row @ rows / by_row.sum())
    return x, y


def measure_galaxy(image: np.ndarray, position: tuple[float, float] | None = None) -> Measurement:
    """Measure the galaxy at `position` (x, y), or else the one nearest to the centre of a stamp, which is then centred.

    The whole stamp is looked at first, binned if it is large, so that a spiral is not mistaken for its nucleus.
    The view then closes in until the half-light radius is well sampled.
    """
    x, y = position or ((image.shape[1] - 1) / 2, (image.shape[0] - 1) / 2)
    sky, noise = border_sky(image)
    side = float(max(image.shape))
    radius = flux = math.nan
    while math.isfinite(sky):
        step = max(side / WORKING_SIDE, 1.0)
        if step > 1:
            view = cut_stamp(image, x, y, side, WORKING_SIDE).pixels - np.float32(sky)
            left, bottom = x - step * (WORKING_SIDE - 1) / 2, y - step * (WORKING_SIDE - 1) / 2
        else:
            left, bottom = (max(0, round(at - side / 2)) * (side < max(image.shape)) for at in (x, y))
            view = np.asarray(image[bottom : bottom + int(side), left : left + int(side)] - sky, np.float32)
            view[np.isinf(view)] = np.nan
        u, v = (x - left) / step, (y - bottom) / step
        if position is None:
            u, v = _nearest_peak(view, u, v, max(7.0, 0.1 * min(view.shape)))
        radius, flux = half_light_radius(view, u, v, noise)
        if position is None:
            peak, (u, v) = (u, v), _centroid(view, u, v, max(0.5 * radius, 1.0) if math.isfinite(radius) else 1.5)
            if not math.dist(peak, (u, v)) < _SAME_CENTRE * radius:
                radius, flux = half_light_radius(view, u, v, noise)
        if step > 1 and not radius > 4:
            side = max(side / 3, WORKING_SIDE)
            continue
        return Measurement(left + u * step, bottom + v * step, radius * step, flux * step**2, sky)
    return Measurement(x, y, radius, flux, sky)


def measure_in_image(image: Pixels, x: float, y: float) -> Measurement:
    """Measure the galaxy at (x, y) of a large image, in a box that grows until it holds the galaxy and some sky."""
    half = WORKING_SIDE // 2
    while True:
        left, bottom = max(0, round(x) - half), max(0, round(y) - half)
        box = np.asarray(image[bottom : round(y) + half, left : round(x) + half], np.float32)
        found = measure_galaxy(box, (x - left, y - bottom))
        if not found.radius > half / 8 or box.shape == tuple(image.shape) or half > MAX_RADIUS:
            return Measurement(x, y, found.radius, found.flux, found.sky)
        half *= 3
