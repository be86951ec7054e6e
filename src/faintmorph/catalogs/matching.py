"""`match`: two catalogues joined by position (section 3.2.1)."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pyarrow as pa
from scipy.spatial import KDTree

from faintmorph.catalogs.coordinates import Positions, chord, unit_vectors
from faintmorph.catalogs.reader import BATCH_ROWS, TableReader
from faintmorph.runtime.errors import SettingError

MAX_RADIUS_ARCSEC = 3600.0

_SIEVE_BITS = 27


@dataclass(frozen=True)
class Pairs:
    """Rows that are each other's only neighbour, in the first table's order, and how many of its rows had more."""

    first: np.ndarray
    second: np.ndarray
    separation_arcsec: np.ndarray
    ambiguous: int


def read_positions(source: TableReader, ra: str | None = None, dec: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    positions = Positions(source, ra, dec)
    ras, decs = zip(*map(positions, source.batches(positions.columns)), strict=True)
    return np.concatenate(ras), np.concatenate(decs)


def _cells(points: np.ndarray, size: float) -> np.ndarray:
    """A hash of the cube that each point lies in."""
    x, y, z = np.floor(points / size).astype(np.int64).T
    return (x * 73856093 + y * 19349663 + z * 83492791) & (2**_SIEVE_BITS - 1)


def unique_pairs(
    first: tuple[np.ndarray, np.ndarray], second: tuple[np.ndarray, np.ndarray], radius_arcsec: float
) -> Pairs:
    """Pair (RA, Dec) positions within the radius, dropping every row that has two neighbours or shares its one.

    The shorter list goes into a tree. The longer passes through a sieve of hashed cells first, so that only the few of
    its positions that might have a neighbour cost a search.
    """
    if not 0 < radius_arcsec <= MAX_RADIUS_ARCSEC:
        raise SettingError(f"the radius must be above 0 and at most {MAX_RADIUS_ARCSEC:g} arcsec, not {radius_arcsec}")
    swapped = len(first[0]) > len(second[0])
    short, long = (second, first) if swapped else (first, second)
    reach = float(chord(radius_arcsec / 3600))
    rows = np.flatnonzero(np.isfinite(short[0]))
    points = unit_vectors(short[0][rows], short[1][rows])
    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    sieve = np.zeros(2**_SIEVE_BITS, bool)
    for start, corner in product(range(0, len(points), BATCH_ROWS), product((-reach, reach), repeat=3)):
        sieve[_cells(points[start : start + BATCH_ROWS] + corner, 4 * reach)] = True

    found = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
    for start in range(0, len(long[0]) * bool(len(points)), BATCH_ROWS):
        at = start + np.flatnonzero(np.isfinite(long[0][start : start + BATCH_ROWS]))
        others = unit_vectors(long[0][at], long[1][at])
        near = sieve[_cells(others, 4 * reach)]
        at, others, wanted = at[near], others[near], 2
        while at.size:  # every neighbour counts, so ask again, for more, wherever the list came back full
            distance, index = tree.query(others, wanted, distance_upper_bound=reach, workers=-1)
            full = np.isfinite(distance[:, -1])
            hit = np.isfinite(distance) & ~full[:, None]
            found.append((rows[index[hit]], at[np.nonzero(hit)[0]], distance[hit]))
            at, others, wanted = at[full], others[full], 4 * wanted
    one, other, distance = map(np.concatenate, zip(*found, strict=True))
    one, other = (other, one) if swapped else (one, other)
    alone = (np.bincount(one)[one] == 1) & (np.bincount(other)[other] == 1)
    order = np.flatnonzero(alone)[np.argsort(one[alone])]
    separation = np.degrees(2 * np.arcsin(distance[order] / 2)) * 3600
    return Pairs(one[order], other[order], separation, len(np.unique(one[~alone])))


def take_rows(source: TableReader, rows: np.ndarray, columns: list[str] | None = None) -> pa.Table:
    """These rows, in this order, without holding the others."""
    order = np.argsort(rows)
    wanted, parts, start = rows[order], [], 0
    for batch in source.batches(columns):
        low, high = np.searchsorted(wanted, [start, start + len(batch)])
        parts.append(batch.take(wanted[low:high] - start))
        start += len(batch)
    return pa.concat_tables(parts).take(np.argsort(order))


def redshifts_agree(photometric: np.ndarray, spectroscopic: np.ndarray, tolerance: float = 0.05) -> np.ndarray:
    """The paper's test: |z_photo - z_spec| / (1 + z_spec) below the tolerance. A missing redshift fails it."""
    return (np.abs(photometric - spectroscopic) < tolerance * (1 + spectroscopic)) & (spectroscopic > -1)
