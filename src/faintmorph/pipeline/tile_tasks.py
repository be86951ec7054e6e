"""What a worker does with one tile and the catalogue's galaxies that lie on it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from faintmorph.images.opening import open_tile
from faintmorph.images.tiles import Tile
from faintmorph.inference.status import Status
from faintmorph.pipeline.assignment import assign_tiles, rows_by_tile
from faintmorph.pipeline.footprints import Footprint
from faintmorph.pipeline.options import Options
from faintmorph.pipeline.vetting import band_status
from faintmorph.runtime.checkpoints import Arrays
from faintmorph.runtime.errors import InputError, cause_of


class TileTargets(NamedTuple):
    """A catalogue's galaxies on one tile. Lengths are in the tile's pixels."""

    coordinates: tuple[np.ndarray, np.ndarray]
    on_sky: bool  #: the coordinates are RA and Dec, and not x and y
    radii: np.ndarray | None
    fwhm: np.ndarray

    def on_other_tile(self, rows: np.ndarray, zoom: float) -> TileTargets:
        """Some of them, for a tile that has `zoom` pixels along each of this one's."""
        radii = None if self.radii is None else self.radii[rows] * zoom
        ra, dec = self.coordinates
        return TileTargets((ra[rows], dec[rows]), self.on_sky, radii, self.fwhm[rows] * zoom)


def _classify_on(tile: Tile, targets: TileTargets, options: Options) -> Arrays:
    with open_tile(tile) as opened:
        image = opened.with_overrides(options.overrides)
        x, y = (image.grid.to_pixels if targets.on_sky else image.from_file_pixels)(*targets.coordinates)
        result = options.classifier().on_image(image, x, y, targets.radii, targets.fwhm)
    if targets.on_sky:  # the catalogue's own positions are kept
        del result["ra"], result["dec"]
    result["predictions"]["status"] |= band_status(tile.bands)
    return result


def classify_tile(tile: Tile, targets: TileTargets, options: Options, neighbours: Sequence[Footprint] = ()) -> Arrays:
    """A galaxy at whose place this tile is blank is taken from the next best of its `neighbours` that is not.

    The result's "moved" are those rows, and "moved_to" the address of each one's tile. If a neighbour cannot be read,
    only the rows that need it are `NOT_RUN`, and "awaited" has its name and the error.
    """
    result = _classify_on(tile, targets, options)
    moved: dict[int, str] = {}
    predictions = result["predictions"]
    waiting = [(np.flatnonzero(predictions["status"] & Status.CENTRE_MASKED), list(neighbours))]
    while waiting:
        blank, untried = waiting.pop()
        if not (blank.size and untried):
            continue
        ra, dec = targets.coordinates
        for number, some in rows_by_tile(assign_tiles(untried, ra[blank], dec[blank])).items():
            other, rows = untried[number].tile, blank[some]
            zoom = (options.pixel_scale(tile) or 1) / (options.pixel_scale(other) or 1)
            try:
                again = _classify_on(other, targets.on_other_tile(rows, zoom), options)["predictions"]
            except InputError as error:
                predictions["status"][rows], result["awaited"] = Status.NOT_RUN, np.array([other.name, cause_of(error)])
                continue
            seen = again["status"] & Status.CENTRE_MASKED == 0
            predictions[rows[seen]] = again[seen]
            moved |= dict.fromkeys(rows[seen], tile_address(other))
            waiting.append((rows[~seen], untried[:number] + untried[number + 1 :]))
    return result | {"moved": np.array(list(moved), int), "moved_to": np.array(list(moved.values()), str)}


def tile_address(tile: Tile) -> str:
    """What tells a tile from every other, in this run and the next."""
    return f"{tile.name} {tile.reference.science.path}"
