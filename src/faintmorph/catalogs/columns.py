"""Which column means what, under the names that catalogues really use, and reading each without loss."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faintmorph.catalogs.arrow import FLOAT_DIGITS, field_metadata, is_number, is_text, plain_numerals, to_floats
from faintmorph.catalogs.reader import TableReader
from faintmorph.catalogs.units import ARCSEC_IN, PIXELS, unit_name
from faintmorph.runtime.errors import InputError

NONE = "none"  #: Given as a column's name, this means that no such column is to be used.

# Each list is in order of preference. Letter case, underscores and spaces do not count.
_POSITIONS = [
    ("RA", "DEC"), ("RAJ2000", "DEJ2000"), ("RAJ2000", "DECJ2000"), ("RA_ICRS", "DE_ICRS"), ("RA_ICRS", "DEC_ICRS"),
    ("RAdeg", "DEdeg"), ("RA_DEG", "DEC_DEG"), ("ALPHAWIN_J2000", "DELTAWIN_J2000"), ("ALPHA_J2000", "DELTA_J2000"),
    ("coord_ra", "coord_dec"), ("raMean", "decMean"), ("raStack", "decStack"), ("RA", "DE"), ("RA", "DECL"),
    ("RA2000", "DEC2000"), ("RA2000", "DE2000"), ("TARGET_RA", "TARGET_DEC"), ("OBJRA", "OBJDEC"),
    ("right ascension", "declination"), ("X_WORLD", "Y_WORLD"), ("RAh", "DEd"),
]  # fmt: skip
IDS = [
    "COADD_OBJECT_ID", "ls_id", "objid", "object_id", "dr7objid", "dr8objid", "source_id", "TARGETID", "id", "NUMBER",
    "galaxy_id", "Name", "GALAXY", "designation", "recno",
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
_RADIUS_NAMES = ("R50", "half_light_radius", "r_half", "hlr", "radius")
#: Half-light radii as seen, with the unit that the name implies.
RADII = {
    "FLUX_RADIUS_R": "pix", "FLUX_RADIUS": "pix", "petroR50_r": "arcsec", "petroR50": "arcsec",
    **{name + unit: unit for name in _RADIUS_NAMES for unit in ("", "arcsec", "pix")},
}  # fmt: skip

_LISTED_COLUMNS = 12  # A message names this many of a table's columns.
# From these values on, a float no longer holds every whole number.
_FLOAT64_EXACT_BELOW, _FLOAT32_EXACT_BELOW = 2**53, 2**24
_DECIMAL_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_WHOLE_NUMBER = r"^(-?[1-9]\d*|0)(\.0+)?$"
# The marks that rounding leaves on an id: 5.87723E+11, 587722983908441000 and 587722983908441024.0.
_SCIENTIFIC_ID = r"^\d([.,]\d+)?[eE]\+\d+$"
_ZERO_FILLED_ID = rf"^\d{{{FLOAT_DIGITS}}}00+$"
_LONG_FLOAT_ID = r"\d{17}\."
_MIN_ZERO_FILLED_IDS = 3  # One or two ids may end in zeros by chance.


def _comparable(name: str) -> str:
    """A column's name without the letter case and the separators that vary between catalogues."""
    return re.sub(r"[\s_.\-]", "", name).lower()


def find_column(reader: TableReader, aliases: Iterable[str], chosen: str | None = None) -> str | None:
    """The column that the user chose, or else the first alias that the table has."""
    if chosen == NONE:
        return None
    for alias in [chosen] if chosen else aliases:
        if alias in reader.fields:
            return alias
        matches = [name for name in reader.fields if _comparable(name) == _comparable(alias)]
        # VizieR's computed columns, such as _RAJ2000, are in degrees, and are preferred.
        computed = [name for name in matches if name.startswith("_")]
        if matches:
            return (computed or matches)[0]
    if chosen:
        raise InputError(reader.name, f"has no column {chosen}; its columns are {list_columns(reader)}")
    return None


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
    """The names of the RA and Dec columns, if the table has both. `ra` and `dec` are the user's choices."""
    sky_coords = [(name, name.removesuffix(".ra") + ".dec") for name in reader.fields if name.endswith(".ra")]
    for ra_alias, dec_alias in [*_POSITIONS, *sky_coords]:
        ra_name, dec_name = find_column(reader, [ra_alias], ra), find_column(reader, [dec_alias], dec)
        if ra_name and dec_name:
            return ra_name, dec_name
    return None


def has_positions(reader: TableReader) -> bool:
    return position_columns(reader) is not None


def as_numbers(column: pa.ChunkedArray, name: str, reader: TableReader) -> np.ndarray:
    """A column as float64. In a column of text, the odd value that is not a number becomes NaN."""
    if is_number(column.type) or pa.types.is_null(column.type) or pa.types.is_boolean(column.type):
        return to_floats(column)
    if not is_text(column.type):
        raise InputError(reader.name, f"column {name} does not hold one number a row")
    text = plain_numerals(column)
    good = pc.match_substring_regex(text, _DECIMAL_NUMBER)
    require_mostly(good, column, name, reader, "numbers")
    return to_floats(pc.if_else(good, text, None))


def require_mostly(good: pa.ChunkedArray, text: pa.ChunkedArray, name: str, reader: TableReader, what: str) -> None:
    """Raise if most values are not `good`, since the column was then misunderstood. A stray bad one is let pass."""
    bad = text.filter(pc.and_(pc.invert(good), pc.not_equal(text, "")))
    if len(bad) > (pc.sum(good).as_py() or 0):
        raise InputError(reader.name, f"column {name} should hold {what}, but holds {bad[0].as_py()!r}")


def _matching(text: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return text.filter(pc.match_substring_regex(text, pattern))


def _all_match(text: pa.ChunkedArray, pattern: str) -> bool:
    """Whether there are values, and every one matches."""
    return bool(pc.all(pc.match_substring_regex(text, pattern), min_count=1).as_py())


def _lost_digits_error(example: object, name: str, reader: TableReader) -> InputError:
    return InputError(
        reader.name,
        f"the ids in {name}, such as {example}, have lost digits, as happens in a spreadsheet or a float column; "
        f"export them again as integers or text, or pass --id-column {NONE}",
    )


def exact_ids(column: pa.ChunkedArray, name: str, reader: TableReader) -> pa.ChunkedArray:
    """Ids with every bit, as integers or text. Refuses ids that have been rounded on their way through a float."""
    if pa.types.is_floating(column.type):
        largest = pc.max(pc.abs(column)).as_py() or 0
        if largest >= (_FLOAT64_EXACT_BELOW if column.type == pa.float64() else _FLOAT32_EXACT_BELOW):
            raise _lost_digits_error(largest, name, reader)
    if not reader.from_text or not len(column):
        return column

    for value in _matching(column, _SCIENTIFIC_ID).to_pylist():
        mantissa, exponent = re.split("[eE]", value)
        digits = len(re.sub(r"\D", "", mantissa))
        if int(exponent) > FLOAT_DIGITS or digits <= int(exponent):
            raise _lost_digits_error(value, name, reader)
    if len(column) >= _MIN_ZERO_FILLED_IDS and _all_match(column, _ZERO_FILLED_ID):
        raise _lost_digits_error(column[0].as_py(), name, reader)
    if not _all_match(column, _WHOLE_NUMBER):
        return column
    if len(rounded := _matching(column, _LONG_FLOAT_ID)):
        raise _lost_digits_error(rounded[0].as_py(), name, reader)
    integers = pc.replace_substring_regex(column, r"\.0+$", "")
    for dtype in (pa.int64(), pa.uint64()):
        with suppress(pa.ArrowInvalid):
            return integers.cast(dtype)
    return column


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
    implied_units = {_comparable(alias): implied for alias, implied in aliases.items()}
    unit = unit_name(unit or field_metadata(reader.fields[name], "unit") or implied_units.get(_comparable(name), ""))
    if unit not in (PIXELS, *ARCSEC_IN):
        cause = f"is in {unit}, which is not an angle or pixels" if unit else "has no unit"
        raise InputError(
            reader.name,
            f"the radius {name} {cause}; pass --radius-unit arcsec or pix, or --radius-column {NONE} to measure it",
        )
    return RadiusColumn(name, unit)
