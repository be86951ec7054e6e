"""`classify --detect`: the galaxies are found on the images first."""

import math
from functools import partial

import numpy as np

from faintmorph.images.limits import MAX_DETECTED_PIXELS
from faintmorph.images.multiband import open_tile
from faintmorph.images.tiles import Tile
from faintmorph.inference.prediction import empty_predictions
from faintmorph.measure.detection import detect_positions, distinct_sources
from faintmorph.pipeline.assignment import assign_tiles
from faintmorph.pipeline.catalogue import CatalogueRows, running_number
from faintmorph.pipeline.footprints import TileIndex
from faintmorph.pipeline.mode import Mode, Options, Results, WorkUnit, join_results
from faintmorph.runtime.checkpoints import Arrays
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.executors import Task

_SECONDS_PER_PIXEL = 3e-7
_BYTES_AT_REST, _BYTES_PER_PIXEL = 2**29, 16


def detect_and_classify(tile: Tile, options: Options) -> Arrays:
    """Every source of the reference band has a row. Stars and the like have a status."""
    plane = tile.reference
    if math.prod(plane.shape) > MAX_DETECTED_PIXELS:
        raise InputError(plane.science.path, f"has over {MAX_DETECTED_PIXELS:,} pixels, the limit for --detect")
    classifier = options.classifier()
    with open_tile(tile) as opened:
        image = opened.with_overrides(options.overrides)
        positions = detect_positions(image, plane.science.path)
        centres = [classifier.add(image, at, source=source) for at, source in distinct_sources(image, positions)]
        ra, dec = image.sky_position(*np.reshape(centres, (-1, 2)).T)
    return {"predictions": classifier.predictions(), "ra": ra, "dec": dec}


class DetectMode(Mode):
    """A unit for each tile. A source in an overlap is kept only from the tile that it lies deepest inside."""

    name = "detect"

    def __init__(self, index: TileIndex, options: Options) -> None:
        self.options, self._index = options, index
        self.problems, self.notes = dict(index.broken), []
        if unplaced := [footprint for footprint in index.footprints if footprint.problem]:
            first, others = unplaced[0], f", nor do those of {len(unplaced) - 1:,} more" if unplaced[1:] else ""
            self.notes.append(f"{first.tile.name} {first.problem}, so its rows have no RA and DEC{others}.")
        pixels = [math.prod(tile.reference.shape) for tile in index.tiles]
        self.units = [
            WorkUnit(number, tile.name, tile.paths, pixels[number] * _SECONDS_PER_PIXEL, bands=tile.bands)
            for number, tile in enumerate(index.tiles)
        ]
        self.bytes_per_worker = _BYTES_AT_REST + _BYTES_PER_PIXEL * max(pixels)

    def task(self, unit: WorkUnit) -> Task:
        return partial(detect_and_classify, self._index.tiles[unit.number], self.options)

    def merge(self, results: Results) -> CatalogueRows:
        empty = {
            "predictions": empty_predictions(self.options.model.settings, 0),
            "ra": np.empty(0),
            "dec": np.empty(0),
        }
        joined, tile_of = join_results(results, empty)
        home = assign_tiles(self._index.footprints, joined["ra"], joined["dec"]) == tile_of
        home |= np.isnan(joined["ra"])  # an image with no WCS overlaps no other
        return CatalogueRows(
            identifier=running_number(int(home.sum())),
            ra=joined["ra"][home],
            dec=joined["dec"][home],
            predictions=joined["predictions"][home],
            tile_names=[tile.name for tile in self._index.tiles],
            tile_of=tile_of[home],
            pixel_scales=list(map(self.options.pixel_scale, self._index.tiles)),
        )
