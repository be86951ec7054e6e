"""Dividing a small image among its sources: a watershed, in which a galaxy keeps its own knots, arms and lobes."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from faintmorph.runtime.compiled import kernel

SKY = -1  #: the label of a pixel that belongs to no source

#: A binomial kernel of sigma 1 pixel, near enough to a matched filter for any survey's stars.
_SMOOTHING = np.array([1, 4, 6, 4, 1], np.float32) / 16
#: Smoothing multiplies the scatter of white noise by this.
SMOOTHED_NOISE = float(np.sum(_SMOOTHING**2))

# In sigmas of the smoothed image:
_OUTLINE = 1.5  # a source's edge, as SExtractor is usually set
_SOURCE_PEAK = 4.0  # noise reaches this about once in ten boxes
_DISTINCT_PEAK = 4.0  # above the saddle; a lower bump on a source is noise

# A distinct peak is a piece of the source beside it if little light stands above the saddle between them:
_PIECE_OF_OWN_LIGHT = 0.3  # under this fraction of the light on its own side of the saddle, and
_PIECE_OF_JOINT_LIGHT = 0.04  # under this fraction of the two together; equal stars part at 1.4 FWHM.
# It must also lie in that source's body, so that under this fraction of the source's light stands above the saddle:
_BODY = 0.55  # for an exponential disc, within 1.7 half-light radii


class Segmentation(NamedTuple):
    """`labels` gives each pixel's source, or `SKY`. The other arrays have one row for each source."""

    labels: np.ndarray
    flux: np.ndarray  #: within its outline
    peak: np.ndarray  #: (x, y) of its brightest smoothed pixel
    island: np.ndarray  #: sources whose outlines touch have the same number here
    peaks: np.ndarray  #: (x, y, height above its saddle) of every distinct peak, pieces included


def smooth(image: np.ndarray, *, in_place: bool = False) -> np.ndarray:
    """A sky-subtracted image, smoothed. Unknown pixels count as sky."""
    known = cv2.patchNaNs(image if in_place else image.copy(), 0)
    return cv2.sepFilter2D(known, -1, _SMOOTHING, _SMOOTHING, dst=known)


@kernel
def _root(parent: np.ndarray, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel
def _flood(image: np.ndarray, order: np.ndarray, labels: np.ndarray, basins: np.ndarray, saddles: np.ndarray) -> tuple:
    """Give each pixel of `order`, from the highest down, to the basin of its highest neighbour.

    Fills `basins` with rows of (x, y, peak, flux, height above its saddle), and `saddles`, wherever two islands meet,
    with (lesser basin, greater basin, the light of each above the saddle, the lower peak's height above it).
    Returns the numbers of rows, and the basins' islands as a union-find forest whose roots are the highest peaks.
    """
    height, width = image.shape
    island, light, area = np.empty(len(order), np.int64), np.empty(len(order)), np.empty(len(order))
    count = joins = 0
    for pixel in order:
        row, column = pixel // width, pixel % width
        value, own, highest = image[row, column], SKY, -math.inf
        for y in range(max(row - 1, 0), min(row + 2, height)):
            for x in range(max(column - 1, 0), min(column + 2, width)):
                if labels[y, x] != SKY and image[y, x] > highest:
                    own, highest = labels[y, x], image[y, x]
        if own == SKY:
            own, count = count, count + 1
            island[own], light[own], area[own] = own, 0, 0
            basins[own, 0], basins[own, 1], basins[own, 2], basins[own, 3], basins[own, 4] = (
                column,
                row,
                value,
                0,
                value,
            )
        for y in range(max(row - 1, 0), min(row + 2, height)):
            for x in range(max(column - 1, 0), min(column + 2, width)):
                other = labels[y, x]
                if other in (SKY, own):
                    continue
                mine, theirs = _root(island, own), _root(island, other)
                if mine == theirs:
                    continue
                my_excess, their_excess = light[mine] - value * area[mine], light[theirs] - value * area[theirs]
                higher, lower = min(mine, theirs), max(mine, theirs)  # basins are numbered from the highest peak
                basins[lower, 4] = basins[lower, 2] - value
                saddles[joins, 0], saddles[joins, 1] = (own, other) if my_excess < their_excess else (other, own)
                saddles[joins, 2], saddles[joins, 3] = min(my_excess, their_excess), max(my_excess, their_excess)
                saddles[joins, 4] = basins[lower, 4]
                joins += 1
                island[lower] = higher
                light[higher] += light[lower]
                area[higher] += area[lower]
        labels[row, column] = own
        basins[own, 3] += value
        light[_root(island, own)] += value
        area[_root(island, own)] += 1
    return count, joins, island


@kernel
def _group(basins: np.ndarray, saddles: np.ndarray, island: np.ndarray, noise: float, labels: np.ndarray) -> np.ndarray:
    """Merge basins into sources, and renumber `labels`. Returns rows of (flux, x, y, island)."""
    source, flux = np.empty(len(basins), np.int64), np.empty(len(basins))
    for basin in range(len(basins)):
        source[basin], flux[basin] = basin, basins[basin, 3]
    for merge_pieces in range(2):  # bumps of noise go first, so that pieces are weighed with all their light
        for join in range(len(saddles)):
            lesser, greater = _root(source, int(saddles[join, 0])), _root(source, int(saddles[join, 1]))
            limit = min(_PIECE_OF_OWN_LIGHT * flux[lesser], _PIECE_OF_JOINT_LIGHT * (flux[lesser] + flux[greater]))
            piece = saddles[join, 2] < limit and saddles[join, 3] < _BODY * flux[greater]
            merge = piece if merge_pieces else saddles[join, 4] < _DISTINCT_PEAK * noise
            if merge and lesser != greater:
                source[max(lesser, greater)] = min(lesser, greater)
                flux[min(lesser, greater)] += flux[max(lesser, greater)]

    number, sources, count = np.empty(len(basins), np.int64), np.empty((len(basins), 4)), 0
    for basin in range(len(basins)):
        if source[basin] != basin:
            number[basin] = number[_root(source, basin)]
        elif basins[basin, 2] < _SOURCE_PEAK * noise:
            number[basin] = SKY
        else:
            sources[count, 0], sources[count, 3] = flux[basin], _root(island, basin)
            sources[count, 1], sources[count, 2] = basins[basin, 0], basins[basin, 1]
            number[basin], count = count, count + 1
    for row in range(labels.shape[0]):
        for column in range(labels.shape[1]):
            if labels[row, column] != SKY:
                labels[row, column] = number[labels[row, column]]
    return sources[:count]


def segment(smoothed: np.ndarray, noise: float) -> Segmentation:
    """Segment an image that `smooth` gave. `noise` is that of a pixel before smoothing."""
    noise *= SMOOTHED_NOISE
    values = smoothed.ravel()
    order = np.flatnonzero(values > _OUTLINE * noise)
    order = order[np.argsort(-values[order])]
    labels, basins, saddles = np.full(smoothed.shape, SKY), np.empty((len(order), 5)), np.empty((len(order), 5))
    count, joins, island = _flood(smoothed, order, labels, basins, saddles)
    basins = basins[:count]
    sources = _group(basins, saddles[:joins], island, noise, labels)
    peaks = basins[basins[:, 4] > _DISTINCT_PEAK * noise][:, [0, 1, 4]]
    return Segmentation(labels, sources[:, 0], sources[:, 1:3], sources[:, 3], peaks)


@kernel
def nearest_source(labels: np.ndarray, x: float, y: float, radius: float) -> int:
    """The source whose outline holds (x, y), or else comes nearest within `radius` pixels; `SKY` if none does."""
    nearest, source = radius**2, SKY
    for row in range(max(int(y - radius), 0), min(int(y + radius) + 2, labels.shape[0])):
        for column in range(max(int(x - radius), 0), min(int(x + radius) + 2, labels.shape[1])):
            if labels[row, column] != SKY and (column - x) ** 2 + (row - y) ** 2 < nearest:
                nearest, source = (column - x) ** 2 + (row - y) ** 2, labels[row, column]
    return source


@kernel
def centroid(smoothed: np.ndarray, labels: np.ndarray, source: int, power: int) -> tuple[float, float]:
    """A source's centroid, weighted by a power of its brightness. The square leans to a nucleus, if there is one."""
    total = x = y = 0.0
    for row in range(labels.shape[0]):
        for column in range(labels.shape[1]):
            if labels[row, column] == source:
                weight = max(float(smoothed[row, column]), 1e-30) ** power
                total, x, y = total + weight, x + weight * column, y + weight * row
    return x / total, y / total
