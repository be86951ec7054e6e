"""Removing its neighbours' light from around a source. Galaxies are nearly symmetric through their centres."""

import math

import numpy as np

from faintmorph.runtime.compiled import INFINITY, NAN, kernel, zeros

_WEDGE = math.cos(math.radians(45))
#: Light that is this many times that at the point opposite, and `margin` above it, is an intruder's.
_LOPSIDED = 2.5


@kernel
def subtract_halo(image: np.ndarray, labels: np.ndarray, neighbour: int, peak: tuple, x: float, y: float) -> float:
    """Subtract, in place, a bright neighbour's light from under the source at (x, y), and return its level there.

    The neighbour's radial profile about its `peak` is taken from the wedge that points at the source and the wedge
    opposite, where even a flattened galaxy is about as bright as under the source. Other sources are left out of it.
    """
    rings = int(math.hypot(image.shape[0], image.shape[1])) + 2
    light, count = zeros(rings), zeros(rings)
    separation = math.hypot(x - peak[0], y - peak[1])
    for row in range(image.shape[0]):
        for column in range(image.shape[1]):
            dx, dy = column - peak[0], row - peak[1]
            distance = math.sqrt(dx * dx + dy * dy)
            in_wedge = abs(dx * (x - peak[0]) + dy * (y - peak[1])) >= _WEDGE * distance * separation
            free = labels[row, column] == neighbour or labels[row, column] < 0
            if in_wedge and free and math.isfinite(image[row, column]):
                light[int(distance + 0.5)] += image[row, column]
                count[int(distance + 0.5)] += 1
    level = math.inf
    for ring in range(rings):  # a halo only fades outwards
        if count[ring]:
            level = min(level, light[ring] / count[ring]) if ring > separation / 2 else light[ring] / count[ring]
        light[ring] = level if math.isfinite(level) else 0.0
    for row in range(image.shape[0]):
        for column in range(image.shape[1]):
            distance = math.sqrt((column - peak[0]) * (column - peak[0]) + (row - peak[1]) * (row - peak[1]))
            ring, part = int(distance), distance - int(distance)
            image[row, column] -= (1 - part) * light[ring] + part * light[ring + 1]
    return light[int(separation + 0.5)]


@kernel
def isolate(
    image: np.ndarray,
    smoothed: np.ndarray,
    labels: np.ndarray,
    source: int,
    centre: tuple[float, float],
    margin: float,
    out: np.ndarray,
) -> None:
    """Copy to `out`, with neighbours and unknown pixels replaced by the pixels opposite through `centre`, or else NaN.

    A neighbour is another source in `labels`, or light that is lopsided by more than `margin` in `smoothed`, as a
    companion with no peak of its own is. An infinite margin leaves such light in.
    """
    height, width = image.shape
    twice_x, twice_y = round(2 * centre[0]), round(2 * centre[1])
    first, stop = max(twice_x - width + 1, 0), min(twice_x + 1, width)  # the columns whose opposite is on the image
    for row in range(height):
        plain_sky = True
        for column in range(width):
            value, label = image[row, column], labels[row, column]
            out[row, column] = value if ((label == source) | (label < 0)) & (abs(value) < INFINITY) else NAN
            plain_sky &= (label < 0) & (abs(value) < INFINITY)
        if plain_sky or not 0 <= twice_y - row < height:
            continue
        for column in range(first, stop):
            near, far = (np.uint64(row), np.uint64(column)), (np.uint64(twice_y - row), np.uint64(twice_x - column))
            if math.isnan(out[near]):
                out[near] = image[far] if labels[far] == source or labels[far] < 0 else NAN
            elif labels[near] >= 0 and smoothed[near] > _LOPSIDED * max(smoothed[far], np.float32(0)) + margin:
                is_own = (labels[far] == source or labels[far] < 0) and math.isfinite(image[far])
                out[near] = image[far] if is_own else out[near]


def pixel_distances(shape: tuple[int, ...], x: float, y: float) -> np.ndarray:
    """Each pixel's distance from (x, y)."""
    return np.hypot(np.arange(shape[0], dtype=np.float32)[:, None] - y, np.arange(shape[1], dtype=np.float32) - x)
