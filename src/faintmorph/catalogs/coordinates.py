"""Sky positions from a table, as ICRS degrees, however they were written."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faintmorph.catalogs.arrow import field_metadata, is_text, plain_numerals, to_floats
from faintmorph.catalogs.columns import as_numbers, find_column, list_columns, position_columns, require_mostly
from faintmorph.catalogs.reader import TableReader
from faintmorph.catalogs.units import ARCSEC_IN, unit_name
from faintmorph.runtime.errors import InputError

_SEXAGESIMAL = (
    r"^(?P<sign>[-+]?)\s*(?P<whole>\d{1,3})\s*(?P<mark>[:hd°\s])\s*(?P<minutes>\d{1,2}(?:\.\d*)?)"
    r"(?:\s*[:m'\x{2032}\s]\s*(?P<seconds>\d{1,2}(?:\.\d*)?)?\s*(?:s|\"|''|\x{2032}{2})?)?$"
)
_SPLIT = ("RAm", "RAs", "DE-", "DEm", "DEs")  # with RAh and DEd, the way of CDS tables


def unit_vectors(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """Points (n, 3) on the unit sphere, where distances are right across RA = 0 and at the poles."""
    ra, dec = np.radians(ra), np.radians(dec)
    across = np.cos(dec)
    return np.stack([across * np.cos(ra), across * np.sin(ra), np.sin(dec)], axis=-1)


def chord(degrees: float | np.ndarray) -> np.ndarray:
    """The straight distance between unit vectors this far apart."""
    return 2 * np.sin(np.radians(degrees) / 2)


class Positions:
    """Finds a table's position columns, then converts any batch of its rows. An impossible position becomes NaN."""

    def __init__(self, source: TableReader, ra: str | None = None, dec: str | None = None) -> None:
        pair = position_columns(source, ra, dec)
        if pair is None:
            pixels = " (only pixel positions)" if find_column(source, ["X_IMAGE", "XWIN_IMAGE"]) else ""
            raise InputError(
                source.name,
                f"has no RA and DEC columns{pixels}; name them with --ra-column and --dec-column. "
                f"Its columns are {list_columns(source)}",
            )
        self._source = source
        self.ra, self.dec = pair
        self._split = self.ra == "RAh"
        self.columns = [*pair, *(name for name in _SPLIT if self._split and name in source.fields)]

    def _angle(self, column: pa.ChunkedArray, name: str) -> np.ndarray:
        unit = field_metadata(self._source.fields[name], "unit").lower().strip('"')
        if is_text(column.type):
            parts = pc.extract_regex(plain_numerals(column), _SEXAGESIMAL)
            if parts.null_count < len(parts):
                return self._sexagesimal(parts, column, name, unit)
            column = pc.utf8_rtrim(column, "°d")
        angle = unit_name(unit) if unit and ":" not in unit else "deg"
        if angle not in ARCSEC_IN:
            raise InputError(self._source.name, f"column {name} is in {unit}, which is not a unit of angle")
        return as_numbers(column, name, self._source) * (ARCSEC_IN[angle] / 3600)

    def _sexagesimal(self, parts: pa.ChunkedArray, text: pa.ChunkedArray, name: str, unit: str) -> np.ndarray:
        require_mostly(parts.is_valid(), text, name, self._source, "one kind of angle")
        sign, mark, *rest = (pc.struct_field(parts, key) for key in ("sign", "mark", "whole", "minutes", "seconds"))
        whole, minutes, seconds = (to_floats(pc.if_else(pc.equal(each, ""), "0", each)) for each in rest)
        value = np.where((minutes <= 60) & (seconds <= 60), whole + minutes / 60 + seconds / 3600, np.nan)
        value *= 1 - 2 * to_floats(pc.equal(sign, "-"))
        in_degrees = unit.startswith("d:") or pc.any(pc.is_in(mark, pa.array(["d", "°"]))).as_py() or np.any(whole > 24)
        return value * 15 if name == self.ra and not in_degrees else value

    def _joined(self, batch: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        def part(name: str) -> np.ndarray:
            return np.nan_to_num(to_floats(batch[name])) if name in batch.column_names else np.zeros(len(batch))

        ra = 15 * (to_floats(batch["RAh"]) + part("RAm") / 60 + part("RAs") / 3600)
        dec = to_floats(batch["DEd"]) + part("DEm") / 60 + part("DEs") / 3600
        south = np.nan_to_num(to_floats(pc.equal(batch["DE-"].cast(pa.string()), "-"))) if "DE-" in self.columns else 0
        return ra, dec * (1 - 2 * south)

    def __call__(self, batch: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        if self._split:
            ra, dec = self._joined(batch)
        else:
            ra, dec = self._angle(batch[self.ra], self.ra), self._angle(batch[self.dec], self.dec)
        possible = (np.abs(ra) <= 720) & (np.abs(dec) <= 90)
        ra, dec = np.where(possible, ra, np.nan) % 360, np.where(possible, dec, np.nan)
        about = f"{self.ra} {field_metadata(self._source.fields[self.ra], 'description')}"
        equinox = re.search(r"(?i)(?:(?<![a-z])B|ascension \(?|equinox[ =]*|^RA_?B?)(1[89]\d\d)(?!\d)", about)
        if equinox and len(ra):
            from astropy.coordinates import SkyCoord

            old = SkyCoord(ra, dec, unit="deg", frame="fk4", equinox=f"B{equinox[1]}").icrs
            return old.ra.deg, old.dec.deg
        return ra, dec
