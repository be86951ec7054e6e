"""Which tile each galaxy is classified from: the one that it lies deepest inside."""

import math
from collections.abc import Sequence

import numpy as np

from faintmorph.pipeline.footprints import Footprint

NO_TILE = -1

_CONE_MARGIN = 1.02  # a distorted tile's edges may bulge past the cone through its corners
_ZONE_DEG = 0.1
_ZONE_STRIDE = 512.0  # more than 360, so that zones do not overlap in the sort key


def _ra_ranges(footprint: Footprint, radius: float) -> list[tuple[float, float]]:
    if abs(footprint.dec) + radius >= 90:
        return [(0.0, 360.0)]
    half = math.degrees(math.asin(math.sin(math.radians(radius)) / math.cos(math.radians(footprint.dec))))
    low, high = (footprint.ra - half) % 360, (footprint.ra + half) % 360
    return [(low, high)] if low <= high else [(low, 360.0), (0.0, high)]


def assign_tiles(footprints: Sequence[Footprint], ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """For each position the index of its tile, or `NO_TILE`.

    Positions are sorted once, by declination zone and then RA, so each tile looks only at a few short runs of them.
    """
    key = np.floor((dec + 90) / _ZONE_DEG)
    key *= _ZONE_STRIDE
    key += ra
    order: np.ndarray = np.argsort(key).astype(np.int32 if len(key) < 2**31 else np.int64)
    key.sort()
    tile_of, deepest = np.full(len(ra), NO_TILE, np.int32), np.full(len(ra), -1, np.float32)
    for number, footprint in enumerate(footprints):
        radius = footprint.radius_deg * _CONE_MARGIN
        first, last = (math.floor((footprint.dec + sign * radius + 90) / _ZONE_DEG) for sign in (-1, 1))
        bounds = np.arange(first, last + 1)[:, None, None] * _ZONE_STRIDE + np.array(_ra_ranges(footprint, radius))
        runs = np.searchsorted(key, bounds.reshape(-1, 2) + np.array([-1e-9, 1e-9]))
        rows = np.concatenate([order[start:stop] for start, stop in runs])
        if not rows.size:
            continue
        plane = footprint.tile.reference
        x, y = plane.grid().to_pixels(ra[rows], dec[rows])
        inside = np.minimum(np.minimum(x, plane.shape[1] - 1 - x), np.minimum(y, plane.shape[0] - 1 - y)) + 0.5
        depth = (inside * (plane.pixel_scale_arcsec or 1)).astype(np.float32)
        better = (inside >= 0) & (depth > deepest[rows])
        tile_of[rows[better]], deepest[rows[better]] = number, depth[better]
    return tile_of


def rows_by_tile(tile_of: np.ndarray) -> dict[int, np.ndarray]:
    """The rows of each tile that has any, in ascending order."""
    order = np.argsort(tile_of, kind="stable").astype(np.int32 if len(tile_of) < 2**31 else np.int64)
    counts = np.bincount(tile_of + 1)
    parts = np.split(order, np.cumsum(counts)[:-1])
    return {number - 1: rows for number, rows in enumerate(parts) if number and rows.size}
