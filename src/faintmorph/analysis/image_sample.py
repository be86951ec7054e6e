"""Finding a catalogue's galaxies again on its images, from as few tiles as will do."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from faintmorph.analysis.results import Results
from faintmorph.catalogs.matching import take_rows
from faintmorph.catalogs.units import pixels_in
from faintmorph.images.files import find_groups
from faintmorph.images.headers import band_list
from faintmorph.images.multiband import MultibandImage, load_file, load_tile, open_tile
from faintmorph.images.surveys import Survey
from faintmorph.images.tiles import Tile, describe
from faintmorph.measure.background import border_sky
from faintmorph.measure.petrosian import Measurement, measure_galaxy
from faintmorph.measure.sources import measure_source
from faintmorph.pipeline.assignment import assign_tiles, rows_by_tile
from faintmorph.pipeline.footprints import build_index
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.paths import PathLike

TILES, SAMPLE = 4, 800  #: at least this many tiles are read, and enough for this many galaxies

_MAX_BOX = 1500
_RUN = 25  # galaxies


class ImageSample:
    """The images that a catalogue was made from. `rows` are the classified galaxies that a sample may be drawn from."""

    def __init__(
        self, results: Results, paths: Sequence[PathLike], survey: Survey | None, rng: np.random.Generator
    ) -> None:
        self._results, self._survey, self._bands = results, survey, band_list(results.options.get("bands"))
        self.rows = np.flatnonzero(results.classified)
        self.tiles: list[Tile] = []
        if "FILE" in results.source.fields:
            self._groups = {str(file.path.absolute()): group for group in find_groups(paths) for file in group.files}
            self._groups |= {Path(path).name: group for path, group in self._groups.items()}
            return
        # Reading a tile costs far more than cutting from it, so a few tiles give all the galaxies.
        index = build_index(paths, survey, self._bands, None)
        filled = np.bincount(results.tile[self.rows], minlength=len(results.tile_names))
        names = {tile.name for tile in index.tiles}
        present = [at for at in rng.permutation(len(filled)) if filled[at] and results.tile_names[at] in names]
        enough = max(TILES, int(np.searchsorted(np.cumsum(filled[present]), SAMPLE)) + 1)
        self.rows = self.rows[np.isin(results.tile[self.rows], present[:enough])] if present else self.rows
        chosen = assign_tiles(index.footprints, results.ra[self.rows], results.dec[self.rows])
        self._plan = [(index.tiles[number], self.rows[rows]) for number, rows in rows_by_tile(chosen).items()]
        self.tiles, self.rows = [tile for tile, _ in self._plan], self.rows[chosen >= 0]
        if results.classified.any() and not self.rows.size:
            raise InputError(
                ", ".join(map(str, paths)), f"cover none of the classified galaxies of {results.source.name}"
            )

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """Up to `SAMPLE` random rows. From tiles they come in runs of declination, which share their rows of pixels."""
        if self.tiles:
            rows = self.rows[np.lexsort((self._results.dec[self.rows], self._results.tile[self.rows]))]
            rows = np.roll(rows, rng.integers(len(rows)))  # so that no galaxy is always in a run that is cut short
            turns = rng.permutation(len(rows))[np.arange(len(rows)) // _RUN]
            return np.sort(rows[np.argsort(turns)[:SAMPLE]])
        return np.sort(rng.permutation(self.rows)[:SAMPLE])

    def _from_files(self, rows: np.ndarray) -> Iterator[tuple[int, MultibandImage, Measurement]]:
        files = take_rows(self._results.source, rows, ["FILE"])["FILE"].to_pylist()
        for row, file in zip(rows, files, strict=True):
            group = self._groups.get(str(Path(file).absolute())) or self._groups.get(Path(file).name)
            if group is None:
                raise InputError(file, "is in the catalogue, but not among the images given")
            if group.files[0].is_picture:
                galaxy = load_file(group.files[0].path, stretch=self._results.options.get("stretch"), colour=True)
            else:
                galaxy = load_tile(describe(group, self._survey)[0], self._bands)
            yield row, galaxy, measure_source(galaxy)

    def galaxies(self, rows: np.ndarray) -> Iterator[tuple[int, MultibandImage, Measurement]]:
        """Each of these rows as a measured stamp, in whatever order reads fastest."""
        if not self.tiles:
            yield from self._from_files(rows)
            return
        results = self._results
        for tile, own in self._plan:
            some = np.intersect1d(own, rows)
            with open_tile(tile) as image:
                columns, lines = image.grid.to_pixels(results.ra[some], results.dec[some])
                for at in np.argsort(lines):
                    radius = results.radius[some[at]] * pixels_in(
                        results.radius_unit, tile.reference.pixel_scale_arcsec
                    )
                    side = int(min(_MAX_BOX, 17 * np.nan_to_num(radius, nan=6) + 8))
                    galaxy, x, y = image.crop(columns[at], lines[at], side)
                    reference = galaxy.arrays()[galaxy.reference]
                    if radius > 0:  # the radius that it was classified by
                        yield some[at], galaxy, Measurement(x, y, float(radius), math.nan, border_sky(reference)[0])
                    else:
                        yield some[at], galaxy, measure_galaxy(reference, (x, y))
