"""Finding a catalogue's galaxies again on its images, from as few tiles as will do."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from faintmorph.analysis.results import Results
from faintmorph.catalogs.arrow import to_floats
from faintmorph.catalogs.matching import take_rows
from faintmorph.images.files import find_groups
from faintmorph.images.filters import band_list
from faintmorph.images.multiband import MultibandImage
from faintmorph.images.opening import load_file, load_tile, open_tile
from faintmorph.images.places import Places
from faintmorph.images.resampling import middle_of
from faintmorph.images.surveys import Survey
from faintmorph.images.tiles import Tile, describe
from faintmorph.measure.sources import Source, measure_sources
from faintmorph.pipeline.assignment import NO_TILE, assign_tiles, rows_by_tile
from faintmorph.pipeline.classifier import BATCH
from faintmorph.pipeline.footprints import build_index
from faintmorph.runtime.errors import InputError, printable
from faintmorph.runtime.executors import split_into_tasks
from faintmorph.runtime.paths import PathLike, absolute

TILE_COUNT, SAMPLE_SIZE = 4, 800  #: at least this many tiles are read, and enough of them for this many galaxies

_RUN_LENGTH = 25  # galaxies that are next to one another in declination
_STAMPS_AT_A_TIME = 8  # enough to share the cost of measuring, and few enough to hold however large they are


class MeasuredStamp(NamedTuple):
    """One row of the catalogue, measured on its postage stamp or its tile. A tile is open until the next is taken."""

    row: int
    image: MultibandImage
    measurement: Source


def _rows_of_a_few_tiles(results: Results, available: set[str], rng: np.random.Generator) -> np.ndarray:
    """The classified rows of a few random tiles among those `available`; all of them if no tile's name is there."""
    rows = np.flatnonzero(results.classified)
    galaxies = np.bincount(results.tile[rows], minlength=len(results.tile_names))
    tiles = [
        tile for tile in rng.permutation(len(galaxies)) if galaxies[tile] and results.tile_names[tile] in available
    ]
    if not tiles:
        return rows
    enough = max(TILE_COUNT, int(np.searchsorted(np.cumsum(galaxies[tiles]), SAMPLE_SIZE)) + 1)
    return rows[np.isin(results.tile[rows], tiles[:enough])]


class ImageSample:
    """The images that a catalogue was made from: either tiles, or a file for each galaxy.

    `rows` are the classified galaxies that a sample may be drawn from, and `tiles` those that they lie on.
    """

    def __init__(
        self, results: Results, paths: Sequence[PathLike], survey: Survey | None, rng: np.random.Generator
    ) -> None:
        self._results, self._survey, self._bands = results, survey, band_list(results.options.get("bands"))
        self.rows = np.flatnonzero(results.classified)
        self.tiles: list[Tile] = []
        self._rows_on_tiles: list[np.ndarray] = []
        if "FILE" in results.catalogue.fields:
            by_path = {printable(absolute(file.path)): group for group in find_groups(paths) for file in group.files}
            self._file_groups = by_path | {Path(path).name: group for path, group in by_path.items()}
        else:
            self._choose_tiles(paths, rng)

    def _choose_tiles(self, paths: Sequence[PathLike], rng: np.random.Generator) -> None:
        """Reading a tile costs far more than cutting from it, so a few tiles give all the galaxies."""
        results, index = self._results, build_index(paths, self._survey, self._bands, None)
        rows = _rows_of_a_few_tiles(results, {tile.name for tile in index.tiles}, rng)
        tile_of_row = assign_tiles(index.footprints, results.ra[rows], results.dec[rows])
        if "X" in results.catalogue.fields:  # rows on images with no WCS are found by their tile's name
            numbers = {each.tile.name: number for number, each in enumerate(index.footprints) if each.problem}
            by_name = np.array([numbers.get(name, NO_TILE) for name in results.tile_names], int)
            tile_of_row = np.where(tile_of_row == NO_TILE, by_name[results.tile[rows]], tile_of_row)
        for number, on_tile in rows_by_tile(tile_of_row).items():
            self.tiles.append(index.tiles[number])
            self._rows_on_tiles.append(rows[on_tile])
        self.rows = rows[tile_of_row >= 0]
        if results.classified.any() and not self.rows.size:
            cause = f"cover none of the classified galaxies of {results.catalogue.name}"
            raise InputError(", ".join(map(str, paths)), cause)

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """Up to `SAMPLE_SIZE` random rows. On tiles they come in runs of declination, which share rows of pixels."""
        if not self.tiles:
            return np.sort(rng.permutation(self.rows)[:SAMPLE_SIZE])
        rows = self.rows[np.lexsort((self._results.dec[self.rows], self._results.tile[self.rows]))]
        rows = np.roll(rows, rng.integers(len(rows)))  # so that no galaxy is always in a run that is cut short
        run_of_row = np.arange(len(rows)) // _RUN_LENGTH
        rank_of_run = rng.permutation(len(rows))
        return np.sort(rows[np.argsort(rank_of_run[run_of_row])[:SAMPLE_SIZE]])

    def stamps(self, rows: np.ndarray) -> Iterator[MeasuredStamp]:
        """The stamp of each of these rows, in whatever order reads fastest."""
        return self._from_tiles(rows) if self.tiles else self._from_files(rows)

    def _from_files(self, rows: np.ndarray) -> Iterator[MeasuredStamp]:
        loaded = zip(rows, self._load(rows), strict=True)
        while batch := dict(islice(loaded, _STAMPS_AT_A_TIME)):
            stamps = list(batch.values())
            x, y = np.transpose([middle_of(stamp.shape) for stamp in stamps]).copy()
            sources = measure_sources(Places(stamps, np.arange(len(stamps)), x, y), centred=True)
            yield from (MeasuredStamp(row, batch[row], sources[number]) for number, row in enumerate(batch))

    def _load(self, rows: np.ndarray) -> Iterator[MultibandImage]:
        results = self._results
        files = take_rows(results.catalogue, rows, ["FILE"])["FILE"].to_pylist()
        described = lru_cache(1)(partial(describe, survey=self._survey))  # a stack's rows follow one another
        for row, file in zip(rows, files, strict=True):
            group = self._file_groups.get(printable(Path(file).absolute())) or self._file_groups.get(Path(file).name)
            if group is None:
                raise InputError(file, "is in the catalogue, but not among the images given")
            if group.files[0].is_picture:
                yield load_file(group.files[0].path, stretch=self._results.options.get("stretch"), colour=True)
            else:
                tiles, name = described(group), results.tile_names[results.tile[row]]
                yield load_tile(next((tile for tile in tiles if tile.name == name), tiles[0]), self._bands)

    def _from_tiles(self, rows: np.ndarray) -> Iterator[MeasuredStamp]:
        results = self._results
        for tile, on_tile in zip(self.tiles, self._rows_on_tiles, strict=True):
            wanted = np.intersect1d(on_tile, rows)
            with open_tile(tile) as image:
                if image.has_wcs:
                    x, y = image.grid.to_pixels(results.ra[wanted], results.dec[wanted])
                else:
                    x, y = map(to_floats, take_rows(results.catalogue, wanted, ["X", "Y"]).columns)
                order = np.argsort(y)  # from the bottom up, so that each row of pixels is decoded once
                for span in split_into_tasks(len(order), BATCH):
                    sources = measure_sources(Places.on(image, x[order[span]], y[order[span]]))
                    yield from (MeasuredStamp(row, image, sources[at]) for at, row in enumerate(wanted[order[span]]))
