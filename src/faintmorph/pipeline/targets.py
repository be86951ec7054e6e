"""The user's catalogue, reduced to what classification needs."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from faintmorph.catalogs import columns
from faintmorph.catalogs.arrow import arrow_field, field_metadata, is_number, to_floats
from faintmorph.catalogs.coordinates import PixelPositions, Positions
from faintmorph.catalogs.formats import TableLike, open_table
from faintmorph.catalogs.ids import joined_ids
from faintmorph.catalogs.reader import TableReader
from faintmorph.catalogs.units import ARCSEC_IN, PIXELS, pixels_in, unit_name
from faintmorph.images.surveys import Survey, built_in
from faintmorph.runtime.errors import InputError, SettingError

SKY = "sky"

_DES_ID = "COADD_OBJECT_ID"
#: These names of Table 6 go to the output in upper case, whatever their case in the input.
DES_NAMES = (_DES_ID, "MAG_AUTO_R", "FLUX_RADIUS_R")
#: Tractor's `objid` restarts in each brick. The Legacy Surveys identify an object by these columns together.
_BRICK_ID, _BRICK_ID_PARTS = "RELEASE_BRICK_OBJID", (["release"], ["brickid", "brickname"], ["objid"])
_TILE_NAME_COLUMNS = ("TILENAME", "brickname")
_IMAGE_NAME_COLUMNS = ("TILE", "FILE", "filename", "image", *_TILE_NAME_COLUMNS)


@dataclass(frozen=True)
class ColumnChoices:
    """Names that the user gave. `keep` lists further columns to copy to the output; "all" takes every one."""

    ra: str | None = None
    dec: str | None = None
    id: str | None = None
    magnitude: str | None = None
    radius: str | None = None
    radius_unit: str | None = None
    keep: Sequence[str] = ()
    x: str | None = None
    y: str | None = None
    psf: str | None = None


class Angles(NamedTuple):
    """A column of angles, or of lengths in pixels."""

    values: np.ndarray
    unit: str


@dataclass(frozen=True)
class TargetList:
    """The galaxies of a catalogue. `id`, `magnitude` and `radius` are names of columns in `copied`, or None."""

    name: str
    ra: np.ndarray
    dec: np.ndarray
    copied: pa.Table  #: the columns that go to the output
    id: str | None
    magnitude: str | None
    radius: str | None
    radius_unit: str
    radius_scale: float  #: multiplies the column's values to put them in `radius_unit`
    tile_hint: pa.ChunkedArray | None  #: the tile that the catalogue names for each galaxy
    #: x and y, if those are what locates the galaxies. RA and Dec are then only copied, and may be NaN.
    pixels: tuple[np.ndarray, np.ndarray] | None = None
    seeing: Angles | None = None  #: the PSF's FWHM at each galaxy

    def __len__(self) -> int:
        return len(self.ra)

    @cached_property
    def radii(self) -> np.ndarray | None:
        """The half-light radii, in the catalogue's own unit."""
        return to_floats(self.copied[self.radius]) if self.radius else None

    def radii_in_pixels(self, rows: np.ndarray, pixel_scale_arcsec: float | None) -> np.ndarray | None:
        """The half-light radii of these rows on an image of this scale, or None if the catalogue has no radii."""
        if self.radii is None:
            return None
        return self.radii[rows] * self.radius_scale * pixels_in(self.radius_unit, pixel_scale_arcsec)

    def digest(self) -> str:
        """A hash of everything here that the predictions depend on."""
        digest = hashlib.sha256(f"{self.radius_scale} {self.radius_unit} {self.seeing and self.seeing.unit}".encode())
        for values in (self.ra, self.dec, self.radii, *(self.pixels or ()), self.seeing and self.seeing.values):
            digest.update(b"" if values is None else np.ascontiguousarray(values).data)
        return digest.hexdigest()[:16]


class _Rows(NamedTuple):
    """What is read from the catalogue. `TargetList` describes the fields."""

    coordinates: tuple[np.ndarray, np.ndarray]
    copied: pa.Table
    tile_hint: pa.ChunkedArray | None


def _find_columns(
    reader: TableReader, choices: ColumnChoices, survey: Survey
) -> tuple[str | None, str | None, columns.RadiusColumn | None]:
    """The columns of the id, the magnitude and the radius. The survey's own names come before the common ones."""
    ids, magnitudes, radii = list(columns.IDS), list(columns.MAGNITUDES), columns.RADII
    if name := survey.columns.get("id"):
        ids.insert(ids.index(_DES_ID) + 1, name)  # a DES catalogue keeps its id on any survey's images
    if name := survey.columns.get("magnitude"):
        magnitudes.insert(0, name)
    if "radius" in survey.columns:
        radii = {survey.columns["radius"]: survey.columns.get("radius_unit", "")} | radii
    return (
        columns.find_column(reader, ids, choices.id),
        columns.find_column(reader, magnitudes, choices.magnitude),
        columns.radius_column(reader, radii, choices.radius, choices.radius_unit),
    )


def _columns_to_copy(reader: TableReader, needed: Sequence[str | None], keep: Sequence[str]) -> list[str]:
    """The `needed` columns that exist, then those to `keep`, each once. The output has its own RA and DEC."""
    kept = list(reader.fields) if list(keep) == ["all"] else [columns.find_column(reader, [], name) for name in keep]
    return [name for name in dict.fromkeys([*needed, *kept]) if name and name not in ("RA", "DEC")]


def _read_rows(
    reader: TableReader, positions: Positions | PixelPositions, copied: list[str], id_name: str | None
) -> _Rows:
    """Read in batches. Ids in a text file stay text, so that they lose no digits."""
    tile_column = columns.find_column(
        reader, _TILE_NAME_COLUMNS if isinstance(positions, Positions) else _IMAGE_NAME_COLUMNS
    )
    wanted = [*positions.columns, *copied]
    if tile_column:
        wanted.append(tile_column)
    tables, coordinates, tile_names = [], [], []
    for batch in reader.batches(wanted, verbatim=[name for name in (id_name, tile_column) if name]):
        coordinates.append(positions(batch))
        tables.append(batch.select(copied))
        if tile_column:
            tile_names += batch[tile_column].cast(pa.string()).dictionary_encode().chunks
    first, second = (np.concatenate(parts) for parts in zip(*coordinates, strict=True))
    tile_hint = pa.chunked_array(tile_names, pa.dictionary(pa.int32(), pa.string())) if tile_column else None
    return _Rows((first, second), pa.concat_tables(tables), tile_hint)


class _CopiedColumns:
    """The columns that go to the output, as the id, the magnitude and the radius are checked and described.

    Each method returns the name that its column has in `table` afterwards.
    """

    def __init__(self, table: pa.Table, reader: TableReader) -> None:
        self.table, self._reader = table, reader

    def as_id(self, name: str | None) -> str | None:
        if name is None:
            return None
        return self._replace(name, columns.exact_ids(self.table[name], name, self._reader), "", "Identifier")

    def as_id_across_bricks(self, name: str | None) -> str | None:
        """Where Tractor's `objid` repeats, a new column that adds the brick. `objid` itself is still copied."""
        release, brick, objid = (columns.find_column(self._reader, aliases) for aliases in _BRICK_ID_PARTS)
        if not (name and name == objid and brick) or len(self.table[name].unique()) == len(self.table):
            return name
        parts = [part for part in (release, brick) if part]
        ids = joined_ids(self._reader.read(parts, verbatim=parts).append_column(name, self.table[name]))
        new_name = columns.unused_name(_BRICK_ID, self.table.column_names, "_2")
        field = arrow_field(new_name, pa.string(), description=f"Identifier: {', '.join(parts)} and {name}, joined")
        self.table = self.table.append_column(field, ids)
        return new_name

    def as_quantity(self, name: str | None, unit: str, meaning: str, *, chosen_by_user: bool) -> str | None:
        """A column of vectors is dropped, unless the user chose it: then it is an error."""
        if name is None:
            return None
        values = self.table[name]
        if pa.types.is_nested(values.type) and not chosen_by_user:
            # SExtractor's vector of radii does not say which is the half-light one.
            self.table = self.table.drop_columns(name)
            return None
        if not is_number(values.type):
            values = pa.array(columns.as_numbers(values, name, self._reader))
        return self._replace(name, values, unit, meaning)

    def _replace(self, name: str, values: pa.Array | pa.ChunkedArray, unit: str, meaning: str) -> str:
        output_name = name.upper() if name.upper() in DES_NAMES else name
        description = field_metadata(self.table.field(name), "description") or f"{meaning}, from the input catalogue"
        field = arrow_field(output_name, values.type, unit, description)
        self.table = self.table.set_column(self.table.schema.get_field_index(name), field, values)
        return output_name


def _find_positions(reader: TableReader, choices: ColumnChoices, frames: Sequence[str]) -> Positions | PixelPositions:
    """The user's choice of columns, or else those of the first of the `frames` that the table has."""
    if (choices.x or choices.y) and (choices.ra or choices.dec):
        raise SettingError("name the columns of RA and Dec or those of x and y, not both")
    named_pixels = choices.x or choices.y
    on_sky = choices.ra or choices.dec or (frames[0] == SKY and columns.has_positions(reader))
    if PIXELS in frames and (named_pixels or not on_sky):
        if pixels := PixelPositions.find(reader, choices.x, choices.y):
            return pixels
        if named_pixels:
            raise SettingError("--x-column and --y-column go together, and each names a column")
        if frames[0] == PIXELS and not columns.has_positions(reader):
            raise InputError(
                reader.name,
                "has no x and y columns, which images with no WCS need; name them with --x-column and --y-column. "
                f"Its columns are {columns.list_columns(reader)}",
            )
    return Positions(reader, choices.ra, choices.dec)


def _stated_sky_positions(reader: TableReader, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The RA and Dec that a table has beside its x and y; NaN if it has none that can be read."""
    with suppress(InputError):
        positions = Positions(reader)
        ras, decs = zip(*map(positions, reader.batches(positions.columns)), strict=True)
        return np.concatenate(ras), np.concatenate(decs)
    return np.full(count, np.nan), np.full(count, np.nan)


def _read_seeing(reader: TableReader, chosen: str | None) -> Angles | None:
    """The FWHM is in arcsec unless the table, or the column's name, says otherwise."""
    name = columns.find_column(reader, [], chosen)
    if name is None:
        return None
    by_name = (
        PIXELS if name.upper().endswith(("_IMAGE", "PIX", "PX")) else "deg" if name.upper().endswith("_WORLD") else ""
    )
    unit = unit_name(field_metadata(reader.fields[name], "unit") or by_name or "arcsec")
    if unit not in (PIXELS, *ARCSEC_IN):
        raise InputError(reader.name, f"the FWHM {name} is in {unit}, which is not an angle or pixels")
    parts = [columns.as_numbers(batch[name], name, reader).astype(np.float32) for batch in reader.batches([name])]
    values = np.concatenate(parts)
    if values.size and not np.any(np.isfinite(values) & (values > 0)):
        raise InputError(reader.name, f"column {name} has no FWHM above 0")
    return Angles(values, unit)


def read_targets(
    catalog: TableLike, choices: ColumnChoices, survey: Survey, frames: Sequence[str] = (SKY,)
) -> TargetList:
    """Read the columns that are needed. `survey` is that of the images, and suggests column names.

    `frames` are those in which positions can be used, `SKY` and `PIXELS`, with the preferred one first.
    """
    reader = open_table(catalog)
    positions = _find_positions(reader, choices, frames)
    id_name, magnitude_name, radius = _find_columns(reader, choices, survey)
    radius_name, radius_unit = (radius.name, radius.unit) if radius else (None, PIXELS)
    names = _columns_to_copy(reader, [id_name, magnitude_name, radius_name], choices.keep)
    rows = _read_rows(reader, positions, names, id_name)

    copied = _CopiedColumns(rows.copied, reader)
    id_name = copied.as_id(id_name)
    if not choices.id:
        id_name = copied.as_id_across_bricks(id_name)
    magnitude_name = copied.as_quantity(magnitude_name, "mag", "Magnitude", chosen_by_user=bool(choices.magnitude))
    radius_name = copied.as_quantity(radius_name, radius_unit, "Half-light radius", chosen_by_user=bool(choices.radius))

    on_sky = isinstance(positions, Positions)
    ra, dec = rows.coordinates if on_sky else _stated_sky_positions(reader, len(rows.coordinates[0]))
    radius_scale = 1.0
    other_surveys = built_in().keys() - {"des", "generic"}
    if id_name == _DES_ID and radius_unit == PIXELS and survey.name in other_surveys:
        # A DES catalogue gives radii in DES pixels, which are not those of these images.
        radius_unit, radius_scale = "arcsec", built_in()["des"].pixel_scale_arcsec or 1.0
    return TargetList(
        name=reader.name,
        ra=ra,
        dec=dec,
        copied=copied.table,
        id=id_name,
        magnitude=magnitude_name,
        radius=radius_name,
        radius_unit=radius_unit,
        radius_scale=radius_scale,
        tile_hint=rows.tile_hint,
        pixels=None if on_sky else rows.coordinates,
        seeing=_read_seeing(reader, choices.psf),
    )
