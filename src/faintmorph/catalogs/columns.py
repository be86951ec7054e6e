"""Which column means what, under the names that catalogues really use, and reading each without loss."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faintmorph.catalogs.arrow import field_metadata, is_number, is_text, plain_numerals, to_floats
from faintmorph.catalogs.reader import TableReader
from faintmorph.catalogs.units import ARCSEC_IN, PIXELS, unit_name
from faintmorph.runtime.errors import InputError

NONE = "none"  #: as a column's name: do not use one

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
    "MAG_AUTO_R",
    "MAG_AUTO",
    "petroMag_r",
    "cModelMag_r",
    "modelMag_r",
    "r_cmodel_mag",
    "rmag",
    "mag_r",
    "mag",
]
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


def _plain(name: str) -> str:
    return re.sub(r"[\s_.\-]", "", name).lower()


def find_column(source: TableReader, aliases: Iterable[str], chosen: str | None = None) -> str | None:
    """The column that the user chose, or else the first alias that the table has."""
    if chosen == NONE:
        return None
    for alias in [chosen] if chosen else aliases:
        if alias in source.fields:
            return alias
        # VizieR's computed columns, such as _RAJ2000, are in degrees, and are preferred.
        if matches := [name for name in source.fields if _plain(name) == _plain(alias)]:
            return min(matches, key=lambda name: not name.startswith("_"))
    if chosen:
        raise InputError(source.name, f"has no column {chosen}; its columns are {list_columns(source)}")
    return None


def unused_name(name: str, taken: Iterable[str], suffix: str) -> str:
    """`name`, with the suffix added until no other column has it in any letter case, as FITS requires."""
    others = set(map(str.upper, taken))
    while name.upper() in others:
        name += suffix
    return name


def list_columns(source: TableReader) -> str:
    names = list(source.fields)
    return ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "")


def position_columns(source: TableReader, ra: str | None = None, dec: str | None = None) -> tuple[str, str] | None:
    coordinates = [(name, name[:-2] + "dec") for name in source.fields if name.endswith(".ra")]
    for first, second in [*_POSITIONS, *coordinates]:
        pair = find_column(source, [first], ra), find_column(source, [second], dec)
        if pair[0] and pair[1]:
            return pair[0], pair[1]
    return None


def has_positions(source: TableReader) -> bool:
    return position_columns(source) is not None


def as_numbers(column: pa.ChunkedArray, name: str, source: TableReader) -> np.ndarray:
    """A column as float64. In a column of text, the odd value that is not a number becomes NaN."""
    if is_number(column.type) or pa.types.is_null(column.type) or pa.types.is_boolean(column.type):
        return to_floats(column)
    if not is_text(column.type):
        raise InputError(source.name, f"column {name} does not hold one number a row")
    text = plain_numerals(column)
    good = pc.match_substring_regex(text, r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
    require_mostly(good, column, name, source, "numbers")
    return to_floats(pc.if_else(good, text, None))


def require_mostly(good: pa.ChunkedArray, text: pa.ChunkedArray, name: str, source: TableReader, what: str) -> None:
    """A stray bad value is one galaxy's trouble. If most are bad, the column was misunderstood."""
    bad = text.filter(pc.and_(pc.invert(good), pc.not_equal(text, "")))
    if len(bad) > (pc.sum(good).as_py() or 0):
        raise InputError(source.name, f"column {name} should hold {what}, but holds {bad[0].as_py()!r}")


def exact_ids(column: pa.ChunkedArray, name: str, source: TableReader) -> pa.ChunkedArray:
    """Ids with every bit, as integers or text. Refuses ids that have been rounded on their way through a float."""

    def ruined(example: object) -> InputError:
        return InputError(
            source.name,
            f"the ids in {name}, such as {example}, have lost digits, as happens in a spreadsheet or a float column; "
            f"export them again as integers or text, or pass --id-column {NONE}",
        )

    if pa.types.is_floating(column.type):
        largest = pc.max(pc.abs(column)).as_py() or 0
        if largest >= (2**53 if column.type == pa.float64() else 2**24):
            raise ruined(largest)
    if not source.from_text or not len(column):
        return column
    for value in column.filter(pc.match_substring_regex(column, r"^\d([.,]\d+)?[eE]\+\d+$")).to_pylist():
        digits, exponent = re.split("[eE]", value)
        if int(exponent) > 15 or len(re.sub(r"\D", "", digits)) <= int(exponent):
            raise ruined(value)
    if len(column) > 2 and pc.all(pc.match_substring_regex(column, r"^\d{15}00+$"), min_count=1).as_py():
        raise ruined(column[0].as_py())
    if pc.all(pc.match_substring_regex(column, r"^(-?[1-9]\d*|0)(\.0+)?$"), min_count=1).as_py():
        if rounded := column.filter(pc.match_substring_regex(column, r"\d{17}\.")).slice(0, 1).to_pylist():
            raise ruined(rounded[0])
        for kind in (pa.int64(), pa.uint64()):
            try:
                return pc.replace_substring_regex(column, r"\.0+$", "").cast(kind)
            except pa.ArrowInvalid:
                continue
    return column


@dataclass(frozen=True)
class RadiusColumn:
    name: str
    unit: str  #: pixels, or an angle


def radius_column(
    source: TableReader, aliases: dict[str, str], chosen: str | None, unit: str | None
) -> RadiusColumn | None:
    """The half-light radius, whose unit comes from the user, the file or the column's name, in that order."""
    name = find_column(source, aliases, chosen)
    if name is None:
        return None
    implied = {_plain(alias): each for alias, each in aliases.items()}.get(_plain(name))
    stated = unit_name(unit or field_metadata(source.fields[name], "unit") or implied or "")
    if stated not in (PIXELS, *ARCSEC_IN):
        cause = f"is in {stated}, which is not an angle or pixels" if stated else "has no unit"
        raise InputError(
            source.name,
            f"the radius {name} {cause}; pass --radius-unit arcsec or pix, or --radius-column {NONE} to measure it",
        )
    return RadiusColumn(name, stated)
