"""The user's catalogue, reduced to what classification needs."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from faintmorph.catalogs import columns
from faintmorph.catalogs.arrow import arrow_field, field_metadata, is_number, to_floats
from faintmorph.catalogs.coordinates import Positions
from faintmorph.catalogs.formats import TableLike, open_table
from faintmorph.catalogs.reader import TableReader
from faintmorph.catalogs.units import PIXELS, pixels_in
from faintmorph.images.surveys import Survey, built_in

DES_NAMES = ("COADD_OBJECT_ID", "MAG_AUTO_R", "FLUX_RADIUS_R")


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


@dataclass(frozen=True)
class TargetList:
    """`copied` holds the columns that go to the output; `id`, `magnitude` and `radius` name them, if they exist."""

    name: str
    ra: np.ndarray
    dec: np.ndarray
    copied: pa.Table
    id: str | None
    magnitude: str | None
    radius: str | None
    radius_unit: str
    radius_scale: float  #: of those units in one of the column's
    tile_hint: pa.ChunkedArray | None

    def __len__(self) -> int:
        return len(self.ra)

    @cached_property
    def radii(self) -> np.ndarray | None:
        """In the catalogue's own unit."""
        return to_floats(self.copied[self.radius]) if self.radius else None

    def radii_in_pixels(self, rows: np.ndarray, pixel_scale_arcsec: float | None) -> np.ndarray | None:
        if self.radii is None:
            return None
        return self.radii[rows] * self.radius_scale * pixels_in(self.radius_unit, pixel_scale_arcsec)

    def digest(self) -> str:
        """Changes if anything that the predictions depend on does."""
        digest = hashlib.sha256(f"{self.radius_scale} {self.radius_unit} {self.magnitude is None}".encode())
        for values in (self.ra, self.dec, self.radii):
            digest.update(b"" if values is None else np.ascontiguousarray(values).data)
        return digest.hexdigest()[:16]


def _kept(reader: TableReader, wanted: Sequence[str]) -> list[str]:
    if list(wanted) == ["all"]:
        return list(reader.fields)
    return [name for each in wanted if (name := columns.find_column(reader, [], each))]


def read_targets(catalog: TableLike, choices: ColumnChoices, survey: Survey) -> TargetList:
    """Read the columns that are needed, in batches. `survey` is that of the images, and suggests column names."""
    reader = open_table(catalog)
    own = survey.columns
    positions = Positions(reader, choices.ra, choices.dec)
    id_name = columns.find_column(reader, [columns.IDS[0], *filter(None, [own.get("id")]), *columns.IDS], choices.id)
    magnitude = columns.find_column(
        reader, [*filter(None, [own.get("magnitude")]), *columns.MAGNITUDES], choices.magnitude
    )
    aliases = {own["radius"]: own.get("radius_unit", "")} if "radius" in own else {}
    radius = columns.radius_column(reader, aliases | columns.RADII, choices.radius, choices.radius_unit)
    hint = columns.find_column(reader, ["TILENAME", "brickname"])
    main = {"id": id_name, "magnitude": magnitude, "radius": radius.name if radius else None}
    copied = list(dict.fromkeys([*filter(None, main.values()), *_kept(reader, choices.keep)]))
    copied = [name for name in copied if name not in ("RA", "DEC")]

    parts, angles, hints = [], [], []
    for batch in reader.batches([*positions.columns, *copied, *filter(None, [hint])], [id_name] if id_name else []):
        angles.append(positions(batch))
        parts.append(batch.select(copied))
        if hint:
            hints += batch[hint].cast(pa.string()).dictionary_encode().chunks
    table = pa.concat_tables(parts)
    ra, dec = (np.concatenate(each) for each in zip(*angles, strict=True))

    radius_unit, scale = radius.unit if radius else PIXELS, 1.0
    meanings = {"id": "Identifier", "magnitude": "Magnitude", "radius": "Half-light radius"}
    for role, name in main.items():
        if name is None:
            continue
        column, field = table[name], table.field(name)
        if role == "id":
            column = columns.exact_ids(column, name, reader)
        elif pa.types.is_nested(column.type) and not getattr(choices, role):
            main[role] = None  # SExtractor's vector of radii does not say which is the half-light one
            table = table.drop_columns(name)
            continue
        elif not is_number(column.type):
            column = pa.array(columns.as_numbers(column, name, reader))
        unit = {"id": "", "magnitude": "mag", "radius": radius_unit}[role]
        main[role] = name.upper() if name.upper() in DES_NAMES else name
        about = field_metadata(field, "description") or f"{meanings[role]}, from the input catalogue"
        renamed = arrow_field(str(main[role]), column.type, unit, about)
        table = table.set_column(table.schema.get_field_index(name), renamed, column)

    if radius_unit == PIXELS and main["id"] == DES_NAMES[0] and survey.name in built_in().keys() - {"des", "generic"}:
        # A DES catalogue's pixels are DES's, whatever the images.
        radius_unit, scale = "arcsec", built_in()["des"].pixel_scale_arcsec or 1.0
    tile_hint = pa.chunked_array(hints, pa.dictionary(pa.int32(), pa.string())) if hint else None
    return TargetList(
        reader.name, ra, dec, table, main["id"], main["magnitude"], main["radius"], radius_unit, scale, tile_hint
    )
