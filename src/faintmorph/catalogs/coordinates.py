"""Sky positions from a table, as ICRS degrees, however they were written."""

import re

import numpy as np
import pyarrow as pa

from faintmorph.catalogs.angles import AngleColumn, from_sexagesimal, is_minus
from faintmorph.catalogs.arrow import field_metadata, to_floats
from faintmorph.catalogs.columns import as_numbers, find_column, list_columns, position_columns
from faintmorph.catalogs.reader import TableReader
from faintmorph.catalogs.units import ARCSEC_IN, unit_name
from faintmorph.runtime.errors import InputError

#: An equinox in a column's name or description, as in "RAB1950", "Right ascension (1950)" or "ICRS".
_EQUINOX = re.compile(
    r"(?i)(?:(?<![a-z])B|ascension \(?|equinox[ =]*|^RA[_ (]*B?)(?P<old>1[89]\d\d)(?!\d)|(?<!\d)2000(?!\d)|ICRS"
)
_FORMER_EQUINOX = re.compile(r"(?i)\b(from|originally|not)\b[^,;]*?[BJ]?(1[89]\d\d|2000)")  # "converted from B1950"
#: A CDS table gives each sexagesimal field a column. These may follow RAh and DEd.
_CDS_COLUMNS = ("RAm", "RAs", "DE-", "DEm", "DEs")

_PIXEL_COLUMNS = [
    ("x", "y"), ("XWIN_IMAGE", "YWIN_IMAGE"), ("X_IMAGE", "Y_IMAGE"), ("xcentroid", "ycentroid"), ("x_pix", "y_pix"),
]  # fmt: skip

_MAX_RA_DEG = 720  # An RA of up to two turns is wrapped. A larger one, such as -999, marks a missing value.


def _column_or_zeros(batch: pa.Table, name: str) -> np.ndarray:
    """A column as floats, with zero wherever it is blank or absent."""
    if name not in batch.column_names:
        return np.zeros(len(batch))
    return np.nan_to_num(to_floats(batch[name]))


def _cds_positions(batch: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """RA and Dec in degrees, from a CDS table's separate columns of hours, degrees, minutes, seconds and sign."""
    ra = from_sexagesimal(
        to_floats(batch["RAh"]), _column_or_zeros(batch, "RAm"), _column_or_zeros(batch, "RAs"), hours=True
    )
    dec = from_sexagesimal(
        to_floats(batch["DEd"]), _column_or_zeros(batch, "DEm"), _column_or_zeros(batch, "DEs"), hours=False
    )
    if "DE-" in batch.column_names:
        dec = np.where(is_minus(batch["DE-"]), -dec, dec)
    return ra, dec


def _fk4_equinox(name: str, description: str) -> str | None:
    """A column's old equinox, if it has one. The name outranks the description, and a first mention a later one."""
    match = _EQUINOX.search(name) or _EQUINOX.search(_FORMER_EQUINOX.sub("", description))
    return f"B{match['old']}" if match and match["old"] else None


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
        self.ra, self.dec = pair
        self.columns = list(dict.fromkeys(pair))
        shared = self.ra == self.dec
        self._ra = AngleColumn(reader, self.ra, is_ra=True, half="ra" if shared else None)
        self._dec = AngleColumn(reader, self.dec, is_ra=False, half="dec" if shared else None)
        self._is_cds = self.ra == "RAh"
        if self._is_cds:
            self.columns += [name for name in _CDS_COLUMNS if name in reader.fields]
        self._fk4_equinox = _fk4_equinox(self.ra, field_metadata(reader.fields[self.ra], "description"))

    def __call__(self, batch: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """The batch's RA and Dec in ICRS degrees. Both are NaN where a position is missing or impossible."""
        if self._is_cds:
            ra, dec = _cds_positions(batch)
        else:
            ra, dec = self._ra.degrees(batch), self._dec.degrees(batch)
        possible = (np.abs(ra) <= _MAX_RA_DEG) & (np.abs(dec) <= 90)
        ra, dec = np.where(possible, ra, np.nan) % 360, np.where(possible, dec, np.nan)
        if self._fk4_equinox and len(ra):
            from astropy.coordinates import SkyCoord

            precessed = SkyCoord(ra, dec, unit="deg", frame="fk4", equinox=self._fk4_equinox).icrs
            return precessed.ra.deg, precessed.dec.deg
        return ra, dec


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
    def find(cls, reader: TableReader, x: str | None = None, y: str | None = None) -> PixelPositions | None:
        """By the columns that the user chose, or else by their usual names. None if the table has no such pair."""
        pair = _pixel_columns(reader, x, y)
        return cls(reader, *pair) if pair else None

    def __call__(self, batch: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """The batch's x and y."""
        x, y = (as_numbers(batch[name], name, self._reader) - name.upper().endswith("_IMAGE") for name in self.columns)
        return x, y
