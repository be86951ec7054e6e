"""The truth tables of mock tiles: catalog.fits and stars.fits."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from astropy.table import Table, vstack

from faintmorph.images.wcs import Grid
from faintmorph.mocksky.observing import Planes
from faintmorph.mocksky.scene import Scene
from faintmorph.mocksky.tile_recipe import BANDS, TileRecipe

ORIGIN = "faintmorph mock"

_FIRST_ID, _IDS_PER_TILE = 100_000_000, 1_000_000
_FLAG_HALF_WIDTH = 4  # pixels: a source is flagged if a bad pixel is this near
_EXTENDED_CLASS_OF_GALAXIES, _EXTENDED_CLASS_OF_STARS = 3, 0  # DES's codes for a sure galaxy and a sure star


class _Column(NamedTuple):
    dtype: str
    unit: str | None = None
    description: str | None = None


_SOURCE_COLUMNS = {
    "MAG_AUTO_R": _Column("f8", "mag", "True total magnitude"),
    "FLUX_RADIUS_R": _Column("f8", "pix", "Half-light radius after seeing, without noise"),
    "TRUE_LTG": _Column("i8", None, "1 = late type, 0 = early type, -1 = star"),
    "TRUE_EDGE_ON": _Column("i2", None, "1 = axis ratio below 0.25, 0 = above 0.4, -1 = between"),
    "KIND": _Column("U10"),
    "SERSIC_N": _Column("f8", None, "Sersic index, for plain profiles"),
    "AXIS_RATIO": _Column("f8"),
    "TRUE_X": _Column("f8", "pix", "0-based column on the tile"),
    "TRUE_Y": _Column("f8", "pix", "0-based row on the tile"),
    **{f"TRUE_FWHM_{band.upper()}": _Column("f8", "arcsec", f"FWHM of the PSF here, in {band}") for band in BANDS},
    "PATCH": _Column("U7", None, "group, cluster, or empty in the field"),
}
_STAR_COLUMNS = _SOURCE_COLUMNS | {
    "SATURATED": _Column("?", None, "Saturated in any band"),
    **{f"SATURATED_{band.upper()}": _Column("?", None, f"Saturated in {band}") for band in BANDS},
    "CORE": _Column("U12", None, "clipped, bled, interpolated, or empty if not saturated"),
}


def _table(rows: list[dict[str, object]], columns: dict[str, _Column], recipe: TileRecipe, first_id: int) -> Table:
    """One tile's galaxies or stars. The columns and their types are the same even with no rows."""
    table = Table()
    for name, column in columns.items():
        table[name] = np.array([row[name] for row in rows], column.dtype)
        table[name].unit, table[name].description = column.unit, column.description
    ra, dec = Grid(recipe.wcs(), recipe.name).to_sky(table["TRUE_X"].value, table["TRUE_Y"].value)
    table.add_columns([first_id + np.arange(len(rows)), ra, dec], [0, 0, 0], ["COADD_OBJECT_ID", "RA", "DEC"])
    table["RA"].unit = table["DEC"].unit = "deg"
    table["TILENAME"] = np.full(len(rows), recipe.name)
    extended_class = np.where(table["KIND"] == "star", _EXTENDED_CLASS_OF_STARS, _EXTENDED_CLASS_OF_GALAXIES)
    table["EXTENDED_CLASS_COADD"] = extended_class.astype(np.int16)
    return table


def _has_bad_pixel(planes: Planes, x: int, y: int) -> bool:
    box = tuple(slice(max(centre - _FLAG_HALF_WIDTH, 0), centre + _FLAG_HALF_WIDTH + 1) for centre in (y, x))
    return bool(planes.mask[box].any() or not planes.weight[box].all())


class TileTruth:
    """One tile's galaxies and stars."""

    def __init__(self, scene: Scene, recipe: TileRecipe) -> None:
        first_id = _FIRST_ID + _IDS_PER_TILE * recipe.number
        self.galaxies = _table(scene.galaxy_rows, _SOURCE_COLUMNS, recipe, first_id)
        self.stars = _table(scene.star_rows, _STAR_COLUMNS, recipe, first_id + len(self.galaxies))

    def add_image_flags(self, band: str, planes: Planes) -> None:
        """Add DES's IMAFLAGS_ISO column: 1 for a source on masked or uncovered pixels."""
        for table in (self.galaxies, self.stars):
            flags = [_has_bad_pixel(planes, round(x), round(y)) for x, y in table.iterrows("TRUE_X", "TRUE_Y")]
            table[f"IMAFLAGS_ISO_{band.upper()}"] = np.array(flags, np.int16)


def write_truth(folder: Path, tiles: Sequence[TileTruth], seed: int) -> None:
    """Write all the tiles' galaxies to catalog.fits, and their stars to stars.fits."""
    parts = {"catalog.fits": [tile.galaxies for tile in tiles], "stars.fits": [tile.stars for tile in tiles]}
    for name, tables in parts.items():
        table = vstack(tables)
        table.meta.update(ORIGIN=ORIGIN, SEED=seed)
        table.write(folder / name)
