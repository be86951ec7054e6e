"""Cross-matching two catalogues by position, as in section 3.2.1 of Vega-Ferrero et al. (2021)."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pyarrow as pa
from astropy import units as u
from scipy.spatial import KDTree

from faintmorph.catalogs.coordinates import Positions
from faintmorph.catalogs.reader import BATCH_ROWS, TableReader
from faintmorph.catalogs.sphere import unit_vectors
from faintmorph.runtime.errors import SettingError

MAX_RADIUS_ARCSEC = 3600.0

RaDec = tuple[np.ndarray, np.ndarray]  #: ICRS degrees, with NaN where a row has no position.

_SIEVE_SIZE = 2**27  # These 128 MB stay mostly empty with millions of positions.
_HASH_PRIMES = np.array([73856093, 19349663, 83492791])  # Large primes scatter adjacent cells over the sieve.
_CELL_CHORDS = 4  # In cells this many search radii wide, a search sphere touches at most eight, and usually fewer.
_SMALLEST_CELL = 1e-12  # Any smaller, and a cell's number would overflow.
_MANY_COPIES = 32  # A k-d tree cannot split equal positions, so each search would go through all of them.


@dataclass(frozen=True)
class Pairs:
    """The rows that are each other's only neighbour, in the first table's order.

    `ambiguous` counts the first table's rows that were dropped for having several neighbours or sharing their one.
    """

    first: np.ndarray
    second: np.ndarray
    separation_arcsec: np.ndarray
    ambiguous: int


def read_positions(reader: TableReader, ra: str | None = None, dec: str | None = None) -> RaDec:
    """Every row's RA and Dec. `ra` and `dec` name the columns, if they are not the usual ones."""
    positions = Positions(reader, ra, dec)
    ras, decs = zip(*map(positions, reader.batches(positions.columns)), strict=True)
    return np.concatenate(ras), np.concatenate(decs)


def _without_many_copies(positions: RaDec, rows: np.ndarray) -> np.ndarray:
    """These rows, perhaps with only two of those at any one position: enough to show that a neighbour is not alone."""
    ra, dec = positions
    in_order = np.sort(ra[rows])
    if not np.any(in_order[_MANY_COPIES:] == in_order[:-_MANY_COPIES]):
        return rows
    rows = rows[np.lexsort((dec[rows], ra[rows]))]
    is_third = (ra[rows[2:]] == ra[rows[:-2]]) & (dec[rows[2:]] == dec[rows[:-2]])
    return np.concatenate([rows[:2], rows[2:][~is_third]])


class _NeighbourIndex:
    """A catalogue in a k-d tree, behind a sieve of hashed cells that spares most positions a search.

    Matching 5 million rows to 200,000 takes 0.9 s this way. Astropy's `search_around_sky` takes 2.3 to 6.2 s, and holds
    both catalogues in trees.
    """

    def __init__(self, positions: RaDec, rows: np.ndarray, radius_arcsec: float) -> None:
        self._chord = 2 * float(np.sin(radius_arcsec * u.arcsec / 2))  # The radius, as a distance between unit vectors.
        self._rows = _without_many_copies(positions, rows)
        points = unit_vectors(positions[0][self._rows], positions[1][self._rows])
        self._tree = KDTree(points, balanced_tree=False, compact_nodes=False)
        self._sieve = np.zeros(_SIEVE_SIZE, bool)
        for start in range(0, len(points), BATCH_ROWS):
            for corner in product((-self._chord, self._chord), repeat=3):
                self._sieve[self._cells(points[start : start + BATCH_ROWS] + corner)] = True

    def _cells(self, points: np.ndarray) -> np.ndarray:
        """A hash of the cube that each point lies in."""
        cubes = np.floor(points / max(_CELL_CHORDS * self._chord, _SMALLEST_CELL)).astype(np.int64)
        return (cubes @ _HASH_PRIMES) & (_SIEVE_SIZE - 1)

    def neighbours(self, positions: RaDec, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of these rows that have a neighbour here, and its row; or -1 if there are several.

        No more than two are looked for, so the cost does not grow with the number of close pairs.
        """
        found = [np.empty((2, 0), int)]
        for start in range(0, len(rows), BATCH_ROWS):
            some = rows[start : start + BATCH_ROWS]
            points = unit_vectors(positions[0][some], positions[1][some])
            near = self._sieve[self._cells(points)]
            distance, index = self._tree.query(points[near], 2, distance_upper_bound=self._chord, workers=-1)
            has_one, has_two = np.isfinite(distance).T
            found.append(np.stack([some[near][has_one], np.where(has_two[has_one], -1, self._rows[index[has_one, 0]])]))
        with_neighbour, neighbour = np.concatenate(found, axis=1)
        return with_neighbour, neighbour


def unique_pairs(first: RaDec, second: RaDec, radius_arcsec: float) -> Pairs:
    """Pair the positions that lie within the radius, dropping every row that has two neighbours or shares its one."""
    from astropy.coordinates import angular_separation

    if not 0 < radius_arcsec <= MAX_RADIUS_ARCSEC:
        raise SettingError(f"the radius must be above 0 and at most {MAX_RADIUS_ARCSEC:g} arcsec, not {radius_arcsec}")
    first_is_shorter = len(first[0]) <= len(second[0])  # The shorter catalogue is the one to index.
    short, long = (first, second) if first_is_shorter else (second, first)
    short_rows, long_rows = (np.flatnonzero(np.isfinite(ra)) for ra, _ in (short, long))
    long_rows, of_long = _NeighbourIndex(short, short_rows, radius_arcsec).neighbours(long, long_rows)
    is_single = of_long >= 0
    counts = np.bincount(of_long[is_single], minlength=len(short[0]))
    # A row that has several neighbours has named none of them, so they are looked for from the other side.
    in_crowds, _ = _NeighbourIndex(long, long_rows[~is_single], radius_arcsec).neighbours(short, short_rows)
    counts[in_crowds] += 2
    unique = is_single & (counts[of_long] == 1)

    ambiguous = int((np.count_nonzero(counts) if first_is_shorter else len(long_rows)) - unique.sum())
    first_rows, second_rows = (of_long, long_rows) if first_is_shorter else (long_rows, of_long)
    kept = np.flatnonzero(unique)[np.argsort(first_rows[unique])]
    first_rows, second_rows = first_rows[kept], second_rows[kept]
    separation = angular_separation(
        *(angle[first_rows] * u.deg for angle in first), *(angle[second_rows] * u.deg for angle in second)
    )
    return Pairs(first_rows, second_rows, separation.to_value(u.arcsec), ambiguous)


def take_rows(reader: TableReader, rows: np.ndarray, columns: list[str] | None = None) -> pa.Table:
    """These rows, in this order, without holding the others."""
    order = np.argsort(rows)
    wanted, parts, start = rows[order], [], 0
    for batch in reader.batches(columns):
        low, high = np.searchsorted(wanted, [start, start + len(batch)])
        parts.append(batch.take(wanted[low:high] - start))
        start += len(batch)
    return pa.concat_tables(parts).take(np.argsort(order))


def redshifts_agree(photometric: np.ndarray, spectroscopic: np.ndarray, tolerance: float = 0.05) -> np.ndarray:
    """Whether |z_photo - z_spec| / (1 + z_spec) is below the tolerance. A missing redshift never agrees."""
    return (np.abs(photometric - spectroscopic) < tolerance * (1 + spectroscopic)) & (spectroscopic > -1)
