"""`classify --detect`: the galaxies are found on the images first."""

import math
from functools import partial
from pathlib import Path

import numpy as np

from faintmorph.catalogs.sphere import unit_vectors
from faintmorph.images.coverage import is_known_at
from faintmorph.images.opening import open_tile
from faintmorph.images.tally import count
from faintmorph.images.tiles import Tile
from faintmorph.measure.detection import GAP_CELL, detect_positions, distinct_sources
from faintmorph.pipeline.assignment import NO_TILE, assign_tiles, rows_by_tile
from faintmorph.pipeline.catalogue import CatalogueRows, running_number
from faintmorph.pipeline.classifier import BATCH
from faintmorph.pipeline.footprints import TileIndex
from faintmorph.pipeline.mode import Mode, Results, WorkUnit, join_results, layout_of
from faintmorph.pipeline.options import Options
from faintmorph.pipeline.vetting import band_status
from faintmorph.runtime.checkpoints import Arrays
from faintmorph.runtime.executors import Task

_SECONDS_PER_PIXEL = 1.2e-7
_SAME_SOURCE = math.radians(1 / 3600)  # two tiles' positions of one source agree better than this


def detect_and_classify(tile: Tile, options: Options) -> Arrays:
    """Every source of the reference band has a row. Stars and the like have a status.

    The result's "gaps" are the (row, column) of the squares of `GAP_CELL` pixels in which that band has unknown ones.
    """
    classifier, gaps = options.classifier(), list[np.ndarray]()
    with open_tile(tile) as opened:
        image = opened.with_overrides(options.overrides)
        batches = distinct_sources(image, detect_positions(image, gaps), BATCH)
        result = classifier.joined(classifier.measured(places, sources) for places, sources in batches)
    result["predictions"]["status"] |= band_status(tile.bands)
    return result | {"gaps": np.argwhere(gaps).astype(np.int16)}


def _is_blank_at(tile: Tile, gaps: np.ndarray, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """Whether nothing is known of the reference band at each position. The tile is read again only near its `gaps`."""
    from scipy.spatial import KDTree

    plane, blank = tile.reference, np.zeros(len(ra), bool)
    x, y = plane.grid(plane.squaring()).to_pixels(ra, dec)
    near = KDTree((gaps + 0.5) * GAP_CELL).query(np.column_stack([y, x]), p=np.inf)[0] < GAP_CELL
    if near.any():
        with open_tile(Tile(tile.name, (plane,))) as image:
            blank[near] = [not is_known_at(image.bands[0], *at) for at in zip(x[near], y[near], strict=True)]
    return blank


class DetectMode(Mode):
    """A unit for each tile. A source in an overlap is kept only from the tile that it lies deepest inside.

    If that tile is blank there, it is kept from another.
    """

    name = "detect"

    def __init__(self, index: TileIndex, options: Options) -> None:
        index.require_no_rivals()
        self.options, self._index, self.tally = options, index, count(index.inventory, index.tiles)
        self.problems, self.notes = dict(index.broken), []
        if unplaced := [footprint for footprint in index.footprints if footprint.problem]:
            first, others = unplaced[0], f", nor do those of {len(unplaced) - 1:,} more" if unplaced[1:] else ""
            self.notes.append(f"{first.tile.name} {first.problem}, so its rows have no RA and DEC{others}.")
        pixels = [math.prod(tile.reference.shape) for tile in index.tiles]
        self.units = [
            WorkUnit(
                number,
                tile.name,
                tile.paths,
                pixels[number] * _SECONDS_PER_PIXEL,
                bands=tile.bands,
                layout=layout_of(tile),
            )
            for number, tile in enumerate(index.tiles)
        ]

    def task(self, unit: WorkUnit) -> Task:
        return partial(detect_and_classify, self._index.tiles[unit.number], self.options)

    def _kept(self, ra: np.ndarray, dec: np.ndarray, tile_of: np.ndarray, gaps: dict[int, np.ndarray]) -> np.ndarray:
        """Which of all the tiles' sources have a row. `gaps` has those of each tile that did not fail."""
        home = assign_tiles(self._index.footprints, ra, dec)
        kept = (home == tile_of) | np.isnan(ra)  # an image with no WCS overlaps no other
        found_on = rows_by_tile(tile_of)
        for number, away in rows_by_tile(np.where(kept, NO_TILE, home)).items():
            from scipy.spatial import KDTree  # slow to import, and needed only where tiles overlap

            points = unit_vectors(ra[away], dec[away])
            if number in found_on:  # only sources that their home did not find are worth a look at its pixels
                own = found_on[number]
                lost = KDTree(unit_vectors(ra[own], dec[own])).query(points)[0] > _SAME_SOURCE
                away, points = away[lost], points[lost]
            if away.size and number in gaps:
                blank = _is_blank_at(self._index.tiles[number], gaps[number], ra[away], dec[away])
                blank[[max(pair) for pair in KDTree(points).query_pairs(_SAME_SOURCE) if blank[min(pair)]]] = False
                kept[away[blank]] = True
        return kept

    def merge(self, results: Results, scratch: Path | None = None) -> CatalogueRows:
        results = list(results)
        gaps = {unit.number: result["gaps"] for unit, result in results if result is not None}
        joined, tile_of = join_results(results, self.options.classifier().refused(0))
        home = self._kept(joined["ra"], joined["dec"], tile_of, gaps)
        return CatalogueRows(
            identifier=running_number(int(home.sum())),
            ra=joined["ra"][home],
            dec=joined["dec"][home],
            predictions=joined["predictions"][home],
            tile_names=[tile.name for tile in self._index.tiles],
            tile_of=tile_of[home],
            pixel_scales=list(map(self.options.pixel_scale, self._index.tiles)),
        )
