"""Sky positions from a table, as ICRS degrees, however they were written."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy import units as u

from faintmorph.catalogs.arrow import field_metadata, is_text, plain_numerals, to_floats
from faintmorph.catalogs.columns import as_numbers, find_column, list_columns, position_columns, require_mostly
from faintmorph.catalogs.reader import TableReader
from faintmorph.catalogs.units import ARCSEC_IN, degrees_in, unit_name
from faintmorph.runtime.errors import InputError

# Astropy's Angle parses one string at a time, which takes 50 s for a million positions, and it refuses the whole column
# for one bad value. This pattern splits a column at once.
_SEXAGESIMAL = (
    r"^(?P<sign>[-+]?)\s*(?P<whole>\d{1,3})\s*(?P<mark>[:hd°\s])\s*(?P<minutes>\d{1,2}(?:\.\d*)?)"
    r"(?:\s*[:m'\x{2032}\s]\s*(?P<seconds>\d{1,2}(?:\.\d*)?)?\s*(?:s|\"|''|\x{2032}{2})?)?$"
)
#: A Besselian equinox in a column's name or description, as in "RAB1950" or "Right ascension (1950)".
_OLD_EQUINOX = re.compile(r"(?i)(?:(?<![a-z])B|ascension \(?|equinox[ =]*|^RA_?B?)(?P<year>1[89]\d\d)(?!\d)")
#: A CDS table gives each sexagesimal field a column. These may follow RAh and DEd.
_CDS_COLUMNS = ("RAm", "RAs", "DE-", "DEm", "DEs")

_PIXEL_COLUMNS = [
    ("x", "y"), ("XWIN_IMAGE", "YWIN_IMAGE"), ("X_IMAGE", "Y_IMAGE"), ("xcentroid", "ycentroid"), ("x_pix", "y_pix"),
]  # fmt: skip

_MAX_SIXTIETHS = 60  # Rounding can leave exactly 60 minutes or seconds.
_MAX_HOURS = 24
_MAX_RA_DEG = 720  # An RA of up to two turns is wrapped. A larger one, such as -999, marks a missing value.


def unit_vectors(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """Positions in degrees as points (n, 3) on the unit sphere, where neither RA = 0 nor a pole is a special case."""
    from astropy.coordinates import UnitSphericalRepresentation

    return UnitSphericalRepresentation(ra << u.deg, dec << u.deg).to_cartesian().get_xyz(xyz_axis=-1).value


def _from_sexagesimal(whole: np.ndarray, minutes: np.ndarray, seconds: np.ndarray, *, hours: bool) -> np.ndarray:
    """Degrees, from the three unsigned fields of an angle in hours or in degrees."""
    value = (whole * u.deg + minutes * u.arcmin + seconds * u.arcsec).to_value(u.deg)
    return value * degrees_in("hourangle") if hours else value


def _is_minus(signs: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(pc.equal(signs.cast(pa.string()), "-").fill_null(False))


def _column_or_zeros(batch: pa.Table, name: str) -> np.ndarray:
    """A column as floats, with zero wherever it is blank or absent."""
    if name not in batch.column_names:
        return np.zeros(len(batch))
    return np.nan_to_num(to_floats(batch[name]))


def _cds_positions(batch: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """RA and Dec in degrees, from a CDS table's separate columns of hours, degrees, minutes, seconds and sign."""
    ra = _from_sexagesimal(
        to_floats(batch["RAh"]), _column_or_zeros(batch, "RAm"), _column_or_zeros(batch, "RAs"), hours=True
    )
    dec = _from_sexagesimal(
        to_floats(batch["DEd"]), _column_or_zeros(batch, "DEm"), _column_or_zeros(batch, "DEs"), hours=False
    )
    if "DE-" in batch.column_names:
        dec = np.where(_is_minus(batch["DE-"]), -dec, dec)
    return ra, dec


class Positions:
    """Finds a table's position columns, then converts any batch of its rows.

    `ra` and `dec` are the names of the two columns, and `columns` lists every column that a batch must hold.
    """

    def __init__(self, reader: TableReader, ra: str | None = None, dec: str | None = None) -> None:
        pair = position_columns(reader, ra, dec)
        if pair is None:
            remark = " (only pixel positions)" if _pixel_columns(reader) else ""
            raise InputError(
                reader.name,
                f"has no RA and DEC columns{remark}; name them with --ra-column and --dec-column. "
                f"Its columns are {list_columns(reader)}",
            )
        self._reader = reader
        self.ra, self.dec = pair
        self.columns = list(pair)
        self._is_cds = self.ra == "RAh"
        if self._is_cds:
            self.columns += [name for name in _CDS_COLUMNS if name in reader.fields]
        equinox = _OLD_EQUINOX.search(f"{self.ra} {field_metadata(reader.fields[self.ra], 'description')}")
        self._fk4_equinox = f"B{equinox['year']}" if equinox else None

    def __call__(self, batch: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """The batch's RA and Dec in ICRS degrees. Both are NaN where a position is missing or impossible."""
        if self._is_cds:
            ra, dec = _cds_positions(batch)
        else:
            ra, dec = self._degrees(batch[self.ra], self.ra), self._degrees(batch[self.dec], self.dec)
        possible = (np.abs(ra) <= _MAX_RA_DEG) & (np.abs(dec) <= 90)
        ra, dec = np.where(possible, ra, np.nan) % 360, np.where(possible, dec, np.nan)
        if self._fk4_equinox and len(ra):
            from astropy.coordinates import SkyCoord

            precessed = SkyCoord(ra, dec, unit="deg", frame="fk4", equinox=self._fk4_equinox).icrs
            return precessed.ra.deg, precessed.dec.deg
        return ra, dec

    def _degrees(self, column: pa.ChunkedArray, name: str) -> np.ndarray:
        """One column of angles in degrees, whether it holds numbers or sexagesimal text."""
        stated_unit = field_metadata(self._reader.fields[name], "unit").lower().strip('"')
        if is_text(column.type):
            parts = pc.extract_regex(plain_numerals(column), _SEXAGESIMAL)
            if parts.null_count < len(parts):
                require_mostly(parts.is_valid(), column, name, self._reader, "one kind of angle")
                may_be_hours = name == self.ra and not stated_unit.startswith("d:")
                return _sexagesimal_degrees(parts, may_be_hours=may_be_hours)
            column = pc.utf8_rtrim(column, "°d")
        # Plain numbers are degrees if they have no unit, or a sexagesimal one such as "h:m:s".
        unit = unit_name(stated_unit) if stated_unit and ":" not in stated_unit else "deg"
        if unit not in ARCSEC_IN:
            raise InputError(self._reader.name, f"column {name} is in {stated_unit}, which is not a unit of angle")
        return as_numbers(column, name, self._reader) * degrees_in(unit)


def _sexagesimal_degrees(parts: pa.ChunkedArray, *, may_be_hours: bool) -> np.ndarray:
    """Degrees from the groups of `_SEXAGESIMAL`, with NaN where it did not match or a field is out of range."""
    texts = (pc.struct_field(parts, group) for group in ("whole", "minutes", "seconds"))
    whole, minutes, seconds = (to_floats(pc.if_else(pc.equal(text, ""), "0", text)) for text in texts)
    marked_as_degrees = pc.any(pc.is_in(pc.struct_field(parts, "mark"), pa.array(["d", "°"]))).as_py()
    hours = may_be_hours and not marked_as_degrees and not np.any(whole > _MAX_HOURS)
    degrees = _from_sexagesimal(whole, minutes, seconds, hours=hours)
    degrees[(minutes > _MAX_SIXTIETHS) | (seconds > _MAX_SIXTIETHS)] = np.nan
    return np.where(_is_minus(pc.struct_field(parts, "sign")), -degrees, degrees)


def _pixel_columns(reader: TableReader, x: str | None = None, y: str | None = None) -> tuple[str, str] | None:
    for x_alias, y_alias in _PIXEL_COLUMNS:
        x_name, y_name = find_column(reader, [x_alias], x), find_column(reader, [y_alias], y)
        if x_name and y_name:
            return x_name, y_name
    return None


class PixelPositions:
    """Converts a table's columns of x and y to 0-based pixels. SExtractor's, which end in _IMAGE, count from 1."""

    def __init__(self, reader: TableReader, x: str, y: str) -> None:
        if x == y:
            raise InputError(reader.name, f"column {x} cannot be both x and y")
        for name in (x, y):
            if (unit := unit_name(field_metadata(reader.fields[name], "unit"))) in ARCSEC_IN:
                raise InputError(reader.name, f"column {name} is in {unit}, and x and y must be in pixels")
        self._reader, self.columns = reader, [x, y]

    @classmethod
    def find(cls, reader: TableReader, x: str | None = None, y: str | None = None) -> "PixelPositions | None":
        """By the columns that the user chose, or else by their usual names. None if the table has no such pair."""
        pair = _pixel_columns(reader, x, y)
        return cls(reader, *pair) if pair else None

    def __call__(self, batch: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """The batch's x and y."""
        x, y = (as_numbers(batch[name], name, self._reader) - name.upper().endswith("_IMAGE") for name in self.columns)
        return x, y
