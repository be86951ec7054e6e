"""`classify --catalog`: the galaxies are the rows of a table, and each is found by WCS or by its x and y."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faintmorph.catalogs.units import ARCSEC_IN, pixels_in
from faintmorph.images.tally import count
from faintmorph.images.tiles import Tile
from faintmorph.inference.output_kinds import Column
from faintmorph.inference.status import Status
from faintmorph.pipeline.assignment import NO_TILE, assign_tiles, rows_by_tile
from faintmorph.pipeline.catalogue import CatalogueRows, as_columns, running_number
from faintmorph.pipeline.footprints import TileIndex
from faintmorph.pipeline.gathering import GatheredPredictions
from faintmorph.pipeline.mode import Mode, Results, WorkUnit, layout_of
from faintmorph.pipeline.named_images import assign_by_name
from faintmorph.pipeline.options import Options
from faintmorph.pipeline.radius_check import RadiusCheck
from faintmorph.pipeline.targets import TargetList
from faintmorph.pipeline.tile_tasks import TileTargets, classify_tile, tile_address
from faintmorph.runtime.checkpoints import Arrays
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.executors import Task

_SECONDS_PER_GALAXY, _SECONDS_PER_PIXEL = 5e-4, 1e-9
_ROWS_PER_GALAXY, _ROWS_FOR_THE_PSF = 100, 800  # of pixels, which are decoded whole


class CatalogMode(Mode):
    """A unit for each tile that has galaxies."""

    name = "catalog"

    def __init__(self, targets: TargetList, index: TileIndex, options: Options) -> None:
        if targets.pixels is None:
            index = index.on_sky("use a table of x and y, --detect, or --stamps if it shows one centred galaxy")
            self._tile_of = assign_tiles(index.footprints, targets.ra, targets.dec)
            missing, self._waiting = _missing_tiles(targets, self._tile_of, index)
        else:
            self._tile_of, unknown = assign_by_name(index.tiles, targets)
            missing, self._waiting = _missing_images(targets, unknown, index)
        self.options, self.targets, self._index = options, targets, index
        self.problems = index.broken | missing
        self.units = [self._unit(number, rows) for number, rows in rows_by_tile(self._tile_of).items()]
        self.tally = count(index.inventory, (index.tiles[unit.number] for unit in self.units))
        self._radius_check = RadiusCheck(targets)
        self.notes = [
            f"No {quantity} column was found, so it is measured."
            for quantity, column in (("magnitude", targets.magnitude), ("radius", targets.radius))
            if column is None
        ]
        if not self.units and targets.pixels is not None and len(targets):
            self.notes.append(f"No x and y of {targets.name} lie on the images.")
        elif not self.units and np.isfinite(targets.ra).any():
            first, near = int(np.argmax(np.isfinite(targets.ra))), index.footprints[0]
            self.notes.append(
                f"No row of {targets.name} lies on the images: it starts at RA {targets.ra[first]:.4f}, Dec "
                f"{targets.dec[first]:.4f}, and the WCS of {near.tile.name} is centred on "
                f"{near.ra:.4f}, {near.dec:.4f}."
            )

    def _unit(self, number: int, rows: np.ndarray) -> WorkUnit:
        tile = self._index.tiles[number]
        decoded = _ROWS_FOR_THE_PSF + _ROWS_PER_GALAXY * len(rows)
        pixels = sum(min(plane.shape[0], decoded) * plane.shape[1] for plane in tile.planes)
        seconds = pixels * _SECONDS_PER_PIXEL + len(rows) * _SECONDS_PER_GALAXY
        self._require_scale(tile)
        return WorkUnit(number, tile.name, tile.paths, seconds, len(rows), rows, tile.bands, layout_of(tile))

    def _require_scale(self, tile: Tile) -> None:
        targets = self.targets
        units = [targets.radius and targets.radius_unit, targets.seeing and targets.seeing.unit]
        if self.options.pixel_scale(tile) is None and any(unit in ARCSEC_IN for unit in units):
            cause = f"has no pixel scale, which the angles in {targets.name} need; pass --pixel-scale"
            raise InputError(tile.reference.science.path, cause)

    def identity(self) -> dict[str, Any]:
        return {"catalogue": self.targets.digest()}

    def task(self, unit: WorkUnit) -> Task:
        assert unit.rows is not None
        tile, targets = self._index.tiles[unit.number], self.targets
        scale, rows = self.options.pixel_scale(tile), unit.rows
        first, second = targets.pixels or (targets.ra, targets.dec)
        seeing = targets.seeing
        fwhm = seeing.values[rows] * pixels_in(seeing.unit, scale) if seeing else np.full(len(rows), np.nan)
        own = TileTargets(
            (first[rows], second[rows]), targets.pixels is None, targets.radii_in_pixels(rows, scale), fwhm
        )
        neighbours = self._index.neighbours(unit.number) if own.on_sky else []
        return partial(classify_tile, tile, own, self.options, neighbours)

    def inspect(self, unit: WorkUnit, result: Arrays, *, last: bool) -> None:
        assert unit.rows is not None
        rows, predictions = (np.delete(each, result["moved"]) for each in (unit.rows, result["predictions"]))
        self._radius_check.add(rows, predictions, self.options.pixel_scale(self._index.tiles[unit.number]))
        self._radius_check.require_fit(finished=last)

    def merge(self, results: Results, scratch: Path | None = None) -> CatalogueRows:
        targets = self.targets
        status = np.full(len(targets), Status.OFF_IMAGE, np.int32)
        first, second = targets.pixels or (targets.ra, targets.dec)
        status[np.isnan(first) | np.isnan(second)] = Status.BAD_POSITION
        status[self._waiting] = Status.NOT_RUN
        predictions = GatheredPredictions(self.options.model.settings, status, targets.pixels, scratch)
        ra, dec = targets.ra, targets.dec
        if targets.pixels is not None:
            ra, dec = ra.copy(), dec.copy()
        tile_of, numbers = self._tile_of.copy(), {tile_address(tile): at for at, tile in enumerate(self._index.tiles)}
        for unit, result in results:
            assert unit.rows is not None
            if result is None:
                status[unit.rows] = Status.NOT_RUN
                continue
            own = np.searchsorted(result["rows"], unit.rows)
            predictions.add(unit.rows, result["predictions"].take(own))
            for row, address in zip(result["rows"][result["moved"]], result["moved_to"], strict=True):
                if self._tile_of[row] == unit.number:  # an earlier run may have given this tile more rows
                    tile_of[row] = numbers.get(address, unit.number)
            if targets.pixels is not None and np.isfinite(result["ra"]).any():
                ra[unit.rows], dec[unit.rows] = result["ra"][own], result["dec"][own]

        copied: dict[str | None, Column] = {column.name: column for column in as_columns(targets.copied)}
        return CatalogueRows(
            identifier=copied.pop(targets.id) if targets.id else running_number(len(targets)),
            ra=ra,
            dec=dec,
            predictions=predictions,
            tile_names=[tile.name for tile in self._index.tiles],
            tile_of=tile_of,
            pixel_scales=list(map(self.options.pixel_scale, self._index.tiles)),
            magnitude=copied.pop(targets.magnitude, None),
            radius=copied.pop(targets.radius, None),
            kept=list(copied.values()),
        )


def _count_by_name(names: pa.ChunkedArray) -> dict[str, int]:
    return {each["values"]: each["counts"] for each in pc.value_counts(names).to_pylist() if each["values"]}


def _missing_images(targets: TargetList, unknown: list[str], index: TileIndex) -> tuple[dict[str, str], np.ndarray]:
    """Of the `unknown` images that a table of x and y names, those that are not just broken; and the rows of all."""
    if targets.tile_hint is None or not unknown:
        return {}, np.zeros(len(targets), bool)
    counts, broken = _count_by_name(targets.tile_hint), "\n".join([*index.broken, *index.broken.values()])
    missing = {
        name: f"is not among the images, and {counts[name]:,} galaxies of {targets.name} lie on it"
        for name in unknown
        if name not in index.broken and f"{name}: " not in broken
    }
    return missing, pc.is_in(targets.tile_hint, pa.array(unknown, pa.string())).to_numpy(zero_copy_only=False)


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
