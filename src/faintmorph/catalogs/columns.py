"""Which column means what, under the names that catalogues really use, and reading each without loss."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faintmorph.catalogs import ids
from faintmorph.catalogs.arrow import field_metadata, is_number, is_text, plain_numerals, to_floats
from faintmorph.catalogs.reader import TableReader
from faintmorph.catalogs.text_values import without_blanks
from faintmorph.catalogs.units import ARCSEC_IN, PIXELS, unit_name
from faintmorph.runtime.errors import InputError

NONE = "none"  #: Given as a column's name, this means that no such column is to be used.

# Each list is in order of preference. Letter case, spaces and punctuation do not count.
_POSITIONS = [
    ("RA", "DEC"), ("RAJ2000", "DEJ2000"), ("RAJ2000", "DECJ2000"), ("RA_ICRS", "DE_ICRS"), ("RA_ICRS", "DEC_ICRS"),
    ("RAdeg", "DEdeg"), ("RA_DEG", "DEC_DEG"), ("ALPHAWIN_J2000", "DELTAWIN_J2000"), ("ALPHA_J2000", "DELTA_J2000"),
    ("coord_ra", "coord_dec"), ("raMean", "decMean"), ("raStack", "decStack"), ("RA", "DE"), ("RA", "DECL"),
    ("RA2000", "DEC2000"), ("RA2000", "DE2000"), ("TARGET_RA", "TARGET_DEC"), ("OBJRA", "OBJDEC"),
    ("right ascension", "declination"), ("X_WORLD", "Y_WORLD"), ("RAh", "DEd"), ("RA_d", "DEC_d"),
    ("RA_ICRS_deg", "DE_ICRS_deg"), ("s_ra", "s_dec"), ("PLUG_RA", "PLUG_DEC"), ("RA_GAL", "DEC_GAL"),
    ("ra_rad", "dec_rad"), ("ra_hms", "dec_dms"), ("al2000", "de2000"),
    ("RAB1950", "DEB1950"), ("RAB1950", "DECB1950"), ("RA1950", "DE1950"), ("RA1950", "DEC1950"),
]  # fmt: skip
#: SIMBAD puts both angles in one column, whose name gives their frame, epoch and equinox.
_BOTH_ANGLES = [r"coord\d? ?\((ICRS,.*|FK5,.*/2000)\)", r"coord\d? ?\(FK4,.*/1950\)"]
IDS = [
    "COADD_OBJECT_ID", "ls_id", "ls_id_dr11", "ls_id_dr10", "ls_id_dr9", "RELEASE_BRICK_OBJID", "objid", "object_id",
    "dr7objid", "dr8objid", "source_id", "TARGETID", "id", "NUMBER", "galaxy_id", "Name", "GALAXY", "designation",
    "main_id", "identifier", "Object Name", "prefname", "objname", "PGC", "recno",
]  # fmt: skip
MAGNITUDES = [
    "MAG_AUTO_R", "MAG_AUTO", "petroMag_r", "cModelMag_r", "modelMag_r", "r_cmodel_mag", "rmag", "mag_r", "mag",
]  # fmt: skip
LABELS = {
    "ltg": ["ltg", "TRUE_LTG"],
    "edge_on": ["edge_on", "TRUE_EDGE_ON"],
    "ttype": ["ttype"],
    "p_edge_on": ["p_edge_on", "P_edge"],
}
REDSHIFTS = ["z", "z_spec", "Redshift (z)", "redshift", "rvz_redshift", "Z_VALUE"]  # NED's and SIMBAD's too
_RADIUS_NAMES = ("R50", "half_light_radius", "r_half", "hlr", "radius")
#: Half-light radii as seen, with the unit that the name implies.
RADII = {
    "FLUX_RADIUS_R": "pix", "FLUX_RADIUS": "pix", "petroR50_r": "arcsec", "petroR50": "arcsec",
    **{name + unit: unit for name in _RADIUS_NAMES for unit in ("", "arcsec", "pix")},
}  # fmt: skip

_LISTED_COLUMNS = 12  # A message names this many of a table's columns.
_DECIMAL_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_NO_VALUE_FROM = 90  # 99 and 999 mark a missing redshift or magnitude.
_BRIGHTEST_MAGNITUDE = 8  # Nearly all galaxies are fainter than this, and nearly none has a higher redshift.


def comparable_name(name: str) -> str:
    """A column's name without the letter case and the punctuation that vary between catalogues."""
    return re.sub(r"[\s_.\-()\[\]?]", "", name).lower()


def _columns_named(reader: TableReader, alias: str) -> list[str]:
    """The columns that go by this name: an exact one first, then VizieR's computed ones, such as _RAJ2000."""
    wanted = comparable_name(alias)
    matches = [name for name in reader.fields if comparable_name(name) == wanted]
    return sorted(matches, key=lambda name: (name != alias, not name.startswith("_")))


def find_column(reader: TableReader, aliases: Iterable[str], chosen: str | None = None) -> str | None:
    """The column that the user chose, or else the first alias that the table has."""
    if chosen == NONE:
        return None
    for alias in [chosen] if chosen else aliases:
        if matches := _columns_named(reader, alias):
            return matches[0]
    if chosen:
        raise InputError(reader.name, f"has no column {chosen}; its columns are {list_columns(reader)}")
    return None


def _holds_magnitudes(reader: TableReader, name: str) -> bool:
    if "mag" in field_metadata(reader.fields[name], "unit").lower():
        return True
    values = parsed_numbers(next(reader.batches([name]))[name], name, reader)
    known = values[(values > 0) & (values < _NO_VALUE_FROM)]
    return bool(known.size and np.median(known) > _BRIGHTEST_MAGNITUDE)


def find_redshift(reader: TableReader, aliases: Iterable[str]) -> str | None:
    """The first alias that the table has, passing over a column `z` that holds magnitudes in the z band."""
    names = (name for alias in aliases for name in _columns_named(reader, alias))
    return next((name for name in names if name.lower() != "z" or not _holds_magnitudes(reader, name)), None)


def unused_name(name: str, taken: Iterable[str], suffix: str) -> str:
    """`name`, with the suffix added until no other column has it in any letter case, as FITS requires."""
    others = set(map(str.upper, taken))
    while name.upper() in others:
        name += suffix
    return name


def list_columns(reader: TableReader) -> str:
    """The table's first column names, for a message."""
    names = list(reader.fields)
    listed = ", ".join(names[:_LISTED_COLUMNS])
    if len(names) > _LISTED_COLUMNS:
        return f"{listed} and {len(names) - _LISTED_COLUMNS} more"
    return listed


def position_columns(reader: TableReader, ra: str | None = None, dec: str | None = None) -> tuple[str, str] | None:
    """The names of the RA and Dec columns, if the table has both. `ra` and `dec` are the user's choices.

    One column that holds both angles is named twice.
    """
    sky_coords = [(name, name.removesuffix(".ra") + ".dec") for name in reader.fields if name.endswith(".ra")]
    for ra_alias, dec_alias in [*_POSITIONS, *sky_coords]:
        ra_name, dec_name = find_column(reader, [ra_alias], ra), find_column(reader, [dec_alias], dec)
        if ra_name and dec_name:
            return ra_name, dec_name
    both = (name for pattern in _BOTH_ANGLES for name in reader.fields if re.fullmatch(pattern, name))
    return None if ra or dec else next(((name, name) for name in both), None)


def has_positions(reader: TableReader) -> bool:
    return position_columns(reader) is not None


def parsed_numbers(column: pa.ChunkedArray, name: str, reader: TableReader) -> np.ndarray:
    """A column as float64, with NaN for any text that is not a number."""
    if is_number(column.type) or pa.types.is_null(column.type) or pa.types.is_boolean(column.type):
        return to_floats(column)
    if not is_text(column.type):
        raise InputError(reader.name, f"column {name} does not hold one number a row")
    text = plain_numerals(column)
    return to_floats(pc.if_else(pc.match_substring_regex(text, _DECIMAL_NUMBER), text, None))


def as_numbers(column: pa.ChunkedArray, name: str, reader: TableReader) -> np.ndarray:
    """A column as float64. The odd text that is no number becomes NaN; if most is so, the column was misunderstood."""
    values = parsed_numbers(column, name, reader)
    if is_text(column.type):
        bad = without_blanks(column.filter(np.isnan(values)))
        if len(bad) > np.isfinite(values).sum():
            raise InputError(reader.name, f"column {name} should hold numbers, but holds {bad[0].as_py()!r}")
    return values


def exact_ids(column: pa.ChunkedArray, name: str, reader: TableReader) -> pa.ChunkedArray:
    """Ids with every bit, as integers or text. Refuses ids that have been rounded on their way through a float."""
    as_typed = reader.from_text and is_text(column.type)
    retyped = as_typed and name not in reader.text_columns
    column = ids.ungrouped(column) if retyped else column
    rounded: object = ids.rounded_text_id(column) if as_typed else None
    if pa.types.is_floating(column.type):
        rounded = ids.rounded_float_id(column)
    if rounded is not None:
        raise InputError(
            reader.name,
            f"the ids in {name}, such as {rounded}, have lost digits, as happens in a spreadsheet or a float column; "
            f"export them again as integers or text, or pass --id-column {NONE}",
        )
    return ids.as_integers(column) if retyped else column


@dataclass(frozen=True)
class RadiusColumn:
    """The column that holds the half-light radius."""

    name: str
    unit: str  #: `PIXELS`, or a key of `ARCSEC_IN`.


def radius_column(
    reader: TableReader, aliases: dict[str, str], chosen: str | None, unit: str | None
) -> RadiusColumn | None:
    """The half-light radius, whose unit comes from the user, the file or the column's name, in that order."""
    name = find_column(reader, aliases, chosen)
    if name is None:
        return None
    implied_units = {comparable_name(alias): implied for alias, implied in aliases.items()}
    unit = unit or field_metadata(reader.fields[name], "unit") or implied_units.get(comparable_name(name), "")
    unit = unit_name(unit)
    if unit not in (PIXELS, *ARCSEC_IN):
        cause = f"is in {unit}, which is not an angle or pixels" if unit else "has no unit"
        raise InputError(
            reader.name,
            f"the radius {name} {cause}; pass --radius-unit arcsec or pix, or --radius-column {NONE} to measure it",
        )
    return RadiusColumn(name, unit)
