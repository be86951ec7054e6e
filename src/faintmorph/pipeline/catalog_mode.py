"""`classify --catalog`: the galaxies are the rows of a table, and each is found on a tile by its WCS."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faintmorph.images.multiband import open_tile
from faintmorph.images.tiles import Tile
from faintmorph.inference.outputs import Column
from faintmorph.inference.prediction import empty_predictions
from faintmorph.inference.status import Status
from faintmorph.pipeline.assignment import NO_TILE, assign_tiles, rows_by_tile
from faintmorph.pipeline.catalogue import CatalogueRows, as_columns, running_number
from faintmorph.pipeline.classifier import classify_positions
from faintmorph.pipeline.footprints import TileIndex
from faintmorph.pipeline.mode import Mode, Options, Results, WorkUnit
from faintmorph.pipeline.targets import TargetList
from faintmorph.runtime.checkpoints import Arrays
from faintmorph.runtime.executors import Task

_SECONDS_PER_GALAXY, _SECONDS_PER_MEASUREMENT, _SECONDS_PER_PIXEL = 1.2e-3, 2e-3, 8e-9
_ROWS_PER_GALAXY = 60  # of pixels, which are decoded whole


def classify_tile(
    tile: Tile, ra: np.ndarray, dec: np.ndarray, radii: np.ndarray | None, measure: bool, options: Options
) -> Arrays:
    """A catalogue's galaxies on one tile. `radii` are in its pixels, or None. `measure` asks for magnitudes."""
    with open_tile(tile) as image:
        x, y = image.grid.to_pixels(ra, dec)
        predictions = classify_positions(options.model, image, x, y, radii, measure=measure, bands=options.bands)
    return {"predictions": predictions}


class CatalogMode(Mode):
    """A unit for each tile that has galaxies."""

    name = "catalog"

    def __init__(self, targets: TargetList, index: TileIndex, options: Options) -> None:
        self.options, self.targets, self._index = options, targets, index
        self._tile_of = assign_tiles(index.footprints, targets.ra, targets.dec)
        missing, self._waiting = _missing_tiles(targets, self._tile_of, index)
        self.problems = index.broken | missing
        self.units = [self._unit(number, rows) for number, rows in rows_by_tile(self._tile_of).items()]
        self.notes = [
            f"No {quantity} column was found, so it is measured."
            for quantity, column in (("magnitude", targets.magnitude), ("radius", targets.radius))
            if column is None
        ]
        if not self.units and np.isfinite(targets.ra).any():
            first, near = int(np.argmax(np.isfinite(targets.ra))), index.footprints[0]
            self.notes.append(
                f"No row of {targets.name} lies on the images: it starts at RA {targets.ra[first]:.4f}, Dec "
                f"{targets.dec[first]:.4f}, and the WCS of {near.tile.name} is centred on "
                f"{near.ra:.4f}, {near.dec:.4f}."
            )

    def _unit(self, number: int, rows: np.ndarray) -> WorkUnit:
        tile = self._index.tiles[number]
        pixels = sum(min(plane.shape[0], _ROWS_PER_GALAXY * len(rows)) * plane.shape[1] for plane in tile.planes)
        seconds = pixels * _SECONDS_PER_PIXEL + len(rows) * _SECONDS_PER_GALAXY
        if not (self.targets.magnitude and self.targets.radius):
            seconds += len(rows) * _SECONDS_PER_MEASUREMENT
        return WorkUnit(number, tile.name, tile.paths, seconds, len(rows), rows, tile.bands)

    def identity(self) -> dict[str, Any]:
        return {"catalogue": self.targets.digest()}

    def task(self, unit: WorkUnit) -> Task:
        assert unit.rows is not None
        tile, targets = self._index.tiles[unit.number], self.targets
        radii = targets.radii_in_pixels(unit.rows, tile.reference.pixel_scale_arcsec)
        measure = targets.magnitude is None and tile.reference.zero_point is not None
        return partial(classify_tile, tile, targets.ra[unit.rows], targets.dec[unit.rows], radii, measure, self.options)

    def merge(self, results: Results) -> CatalogueRows:
        targets = self.targets
        predictions = empty_predictions(self.options.model.settings, len(targets), Status.OFF_IMAGE)
        predictions["status"][np.isnan(targets.ra)] = Status.BAD_POSITION
        predictions["status"][self._waiting] = Status.NOT_RUN
        for unit, result in results:
            assert unit.rows is not None
            if result is None:
                predictions["status"][unit.rows] = Status.NOT_RUN
            else:
                predictions[unit.rows] = result["predictions"][np.searchsorted(result["rows"], unit.rows)]

        copied: dict[str | None, Column] = {column.name: column for column in as_columns(targets.copied)}
        return CatalogueRows(
            identifier=copied.pop(targets.id) if targets.id else running_number(len(targets)),
            ra=targets.ra,
            dec=targets.dec,
            predictions=predictions,
            tile_names=[tile.name for tile in self._index.tiles],
            tile_of=self._tile_of,
            magnitude=copied.pop(targets.magnitude, None),
            radius=copied.pop(targets.radius, None),
            kept=list(copied.values()),
        )


def _count_by_name(names: pa.ChunkedArray) -> dict[str, int]:
    return {each["values"]: each["counts"] for each in pc.value_counts(names).to_pylist() if each["values"]}


def _missing_tiles(targets: TargetList, tile_of: np.ndarray, index: TileIndex) -> tuple[dict[str, str], np.ndarray]:
    """Tiles that the catalogue names and the images lack, and the rows that wait for them or for a broken tile.

    The names are only hints. One counts as missing if none of its galaxies lies on any image, apart from those in
    overlaps, and other hints do match the images' names.
    """
    lost = (tile_of == NO_TILE) & np.isfinite(targets.ra)
    if targets.tile_hint is None or not lost.any():
        return {}, np.zeros(len(tile_of), bool)
    totals, absent = _count_by_name(targets.tile_hint), _count_by_name(targets.tile_hint.filter(lost))
    known = "\n".join([*(tile.name for tile in index.tiles), *index.broken])
    if not any(name in known for name in totals):
        return {}, np.zeros(len(tile_of), bool)
    missing = {
        name: f"has no images, and {count:,} galaxies of {targets.name} lie on it"
        for name, count in absent.items()
        if name not in known and 2 * count > totals[name]
    }
    awaited = [*missing, *(name for name in absent if any(name in broken for broken in index.broken))]
    waiting = pc.is_in(targets.tile_hint, pa.array(awaited, pa.string())).to_numpy(zero_copy_only=False)
    return missing, lost & waiting
