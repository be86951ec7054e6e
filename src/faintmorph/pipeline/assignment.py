"""Which tile each galaxy is classified from: the one that it lies deepest inside."""

import math
from collections.abc import Sequence

import numpy as np

from faintmorph.images.tiles import Plane
from faintmorph.pipeline.footprints import Footprint

NO_TILE = -1

_CONE_MARGIN = 1.02  # a distorted tile's edges may bulge past the cone through its corners
_ZONE_DEG = 0.1  # the height of a declination zone: a DES tile spans about seven
_ZONE_STRIDE = 512.0  # more than 360, so that zones do not overlap in the sort key
_KEY_ROUNDING = 1e-9  # degrees; a range is widened by this, so that rounding loses no position at its ends


def _argsort(values: np.ndarray, *, stable: bool = False) -> np.ndarray:
    """`np.argsort`, in 32 bits where they suffice: that halves the memory for a whole survey's rows."""
    return np.argsort(values, stable=stable).astype(np.int32 if len(values) < 2**31 else np.int64)


def _ra_ranges(ra: float, dec: float, radius: float) -> list[tuple[float, float]]:
    """The range of RA that holds a cone, in degrees: two ranges, if it crosses RA = 0."""
    if abs(dec) + radius >= 90:  # the cone holds a pole
        return [(0.0, 360.0)]
    half_width = math.degrees(math.asin(math.sin(math.radians(radius)) / math.cos(math.radians(dec))))
    low, high = (ra - half_width) % 360, (ra + half_width) % 360
    if low <= high:
        return [(low, high)]
    return [(low, 360.0), (0.0, high)]


class _ZoneIndex:
    """Positions sorted by declination zone and then by RA, so that those near a tile lie in a few short runs."""

    def __init__(self, ra: np.ndarray, dec: np.ndarray) -> None:
        keys = np.floor((dec + 90) / _ZONE_DEG)  # the rest is done in place, to save memory
        keys *= _ZONE_STRIDE
        keys += ra
        self._rows = _argsort(keys)
        keys.sort()
        self._keys = keys

    def rows_near(self, ra: float, dec: float, radius: float) -> np.ndarray:
        """Every row within `radius` degrees of a position, and some just beyond."""
        lowest, highest = (math.floor((edge + 90) / _ZONE_DEG) for edge in (dec - radius, dec + radius))
        zone_keys = np.arange(lowest, highest + 1) * _ZONE_STRIDE
        key_ranges = np.add.outer(zone_keys, _ra_ranges(ra, dec, radius)).reshape(-1, 2)
        runs = np.searchsorted(self._keys, key_ranges + np.array([-_KEY_ROUNDING, _KEY_ROUNDING]))
        return np.concatenate([self._rows[start:stop] for start, stop in runs])


def _pixels_from_edge(plane: Plane, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """How far each position is from the image's nearest edge. It is negative or NaN for a position off the image."""
    height, width = plane.shape
    x, y = plane.grid().to_pixels(ra, dec)
    return np.minimum(np.minimum(x, width - 1 - x), np.minimum(y, height - 1 - y)) + 0.5


def assign_tiles(footprints: Sequence[Footprint], ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """For each position the index of its tile, or `NO_TILE`.

    Only the tiles of the lowest rank that hold it count. Of those that it is equally deep in, the first wins.
    """
    positions = _ZoneIndex(ra, dec)
    tile_of, deepest = np.full(len(ra), NO_TILE, np.int32), np.full(len(ra), -1, np.float32)
    rank = None
    for number, footprint in sorted(enumerate(footprints), key=lambda each: each[1].rank):
        if footprint.problem:
            continue
        if rank not in (None, footprint.rank):
            deepest[tile_of != NO_TILE] = np.inf
        rank = footprint.rank
        rows = positions.rows_near(footprint.ra, footprint.dec, footprint.radius_deg * _CONE_MARGIN)
        if not rows.size:
            continue
        plane = footprint.tile.reference
        from_edge = _pixels_from_edge(plane, ra[rows], dec[rows])
        depth_arcsec = (from_edge * (plane.pixel_scale_arcsec or 1)).astype(np.float32)
        deeper = (from_edge >= 0) & (depth_arcsec > deepest[rows])
        tile_of[rows[deeper]], deepest[rows[deeper]] = number, depth_arcsec[deeper]
    return tile_of


def rows_by_tile(tile_of: np.ndarray) -> dict[int, np.ndarray]:
    """The rows of each tile that has any, in ascending order."""
    order = _argsort(tile_of, stable=True)
    counts = np.bincount(tile_of - NO_TILE)
    parts = np.split(order, np.cumsum(counts)[:-1])
    return {number: rows for number, rows in enumerate(parts, start=NO_TILE) if number != NO_TILE and rows.size}
