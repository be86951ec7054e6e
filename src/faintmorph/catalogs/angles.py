"""One column of angles in degrees, whether it holds numbers or sexagesimal text."""

import re
from collections import Counter
from enum import Enum
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy import units as u

from faintmorph.catalogs.arrow import field_metadata, is_text, plain_numerals, to_floats
from faintmorph.catalogs.columns import parsed_numbers
from faintmorph.catalogs.reader import TableReader
from faintmorph.catalogs.text_values import without_blanks
from faintmorph.catalogs.units import ARCSEC_IN, degrees_in, unit_name
from faintmorph.runtime.errors import InputError

# Astropy's Angle parses one string at a time, which takes 50 s for a million positions, and it refuses the whole column
# for one bad value. This pattern splits a column at once.
_SEXAGESIMAL = (
    r"^(?P<sign>[-+]?)\s*(?P<whole>\d{1,3})\s*(?P<mark>[:hd°\s])\s*(?P<minutes>\d{1,2}(?:\.\d*)?)"
    r"(?:\s*[:m'\x{2032}\s]\s*(?P<seconds>\d{1,2}(?:\.\d*)?)?\s*(?:s|\"|''|\x{2032}{2})?)?$"
)
_TWO_ANGLES = r"^\s*(?P<ra>\d[^-+]*?)\s*(?P<dec>[-+]\d.*)$"
_UNIT_IN_NAME = re.compile(r"(?i)(?P<rad>_rad(ians?)?$)|(?P<hour>_(hrs?|hours?)$|^al2000$)")  # the last is HyperLEDA's
_MAX_SIXTIETHS = 60  # Rounding can leave exactly 60 minutes or seconds.
_STRAY_FRACTION = 0.01  # One row, or up to this fraction of a column, may be mistyped. More are a second notation.


def from_sexagesimal(whole: np.ndarray, minutes: np.ndarray, seconds: np.ndarray, *, hours: bool) -> np.ndarray:
    """Degrees, from the three unsigned fields of an angle in hours or in degrees."""
    value = (whole * u.deg + minutes * u.arcmin + seconds * u.arcsec).to_value(u.deg)
    return value * degrees_in("hourangle") if hours else value


def is_minus(signs: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(pc.equal(signs.cast(pa.string()), "-").fill_null(False))


class _Notation(Enum):
    """How a column of text writes its angles."""

    DECIMAL = "decimal"
    HOURS = "h:m:s"
    DEGREES = "d:m:s"


class _Sexagesimal:
    """Text split into the fields of an angle. `value` is in the first field's unit, and NaN where it is no angle."""

    def __init__(self, text: pa.ChunkedArray) -> None:
        parts = pc.extract_regex(plain_numerals(text), _SEXAGESIMAL)
        fields = (pc.struct_field(parts, group) for group in ("whole", "minutes", "seconds"))
        whole, minutes, seconds = (to_floats(pc.if_else(pc.equal(field, ""), "0", field)) for field in fields)
        value = from_sexagesimal(whole, minutes, seconds, hours=False)
        value[(minutes > _MAX_SIXTIETHS) | (seconds > _MAX_SIXTIETHS)] = np.nan
        self.value = np.where(is_minus(pc.struct_field(parts, "sign")), -value, value)
        mark = pc.struct_field(parts, "mark")
        self.marked_hours = np.asarray(pc.is_in(mark, pa.array(["h"])))
        self.marked_degrees = np.asarray(pc.is_in(mark, pa.array(["d", "°"])))

    @property
    def beyond_a_day(self) -> np.ndarray:
        return np.abs(self.value) * degrees_in("hourangle") > 360

    def degrees(self, notation: _Notation) -> np.ndarray:
        """A mark in a row, as in 12h30m or 187d30m, outranks the column's notation."""
        in_hours = self.marked_hours | (~self.marked_degrees & (notation is _Notation.HOURS))
        return np.where(in_hours, np.where(self.beyond_a_day, np.nan, self.value * degrees_in("hourangle")), self.value)


def _are_strays(count: int, among: int) -> bool:
    return count <= max(1, _STRAY_FRACTION * among) and count <= among - count


class AngleColumn:
    """RA or Dec in one table. `half` is "ra" or "dec" if the column holds both."""

    def __init__(self, reader: TableReader, name: str, *, is_ra: bool, half: str | None = None) -> None:
        self._reader, self._name, self._is_ra, self._half = reader, name, is_ra, half
        self._stated_unit = field_metadata(reader.fields[name], "unit").lower().strip('"')
        if not self._stated_unit and (match := _UNIT_IN_NAME.search(name)):
            self._stated_unit = str(match.lastgroup)

    def _values(self, batch: pa.Table) -> pa.ChunkedArray:
        column = batch[self._name]
        if self._half:
            return pc.struct_field(pc.extract_regex(column.cast(pa.string()), _TWO_ANGLES), self._half)
        return column

    def _decimals(self, column: pa.ChunkedArray) -> np.ndarray:
        return parsed_numbers(pc.utf8_rtrim(column, "°d") if is_text(column.type) else column, self._name, self._reader)

    def _refusal(self, cause: str) -> InputError:
        return InputError(self._reader.name, f"column {self._name} {cause}")

    @cached_property
    def _notation(self) -> _Notation:
        """One decision from all the rows, so that no row's position depends on which others are read with it."""
        count: Counter[str] = Counter()
        example = None
        for batch in self._reader.batches([self._name]):
            text = without_blanks(self._values(batch))
            angles = _Sexagesimal(text)
            sexagesimal = np.isfinite(angles.value)
            unmarked = sexagesimal & ~angles.marked_hours & ~angles.marked_degrees
            others = text.filter(~sexagesimal)
            unread = others.filter(np.isnan(self._decimals(others)))
            example = example or (unread[0].as_py() if len(unread) else None)
            count.update(sexagesimal=int(sexagesimal.sum()), decimal=len(others) - len(unread), unread=len(unread))
            count.update(unmarked=int(unmarked.sum()), beyond=int((unmarked & angles.beyond_a_day).sum()))
        readable = count["sexagesimal"] + count["decimal"]
        if count["unread"] > readable:
            raise self._refusal(f"should hold numbers or sexagesimal angles, but holds {example!r}")
        if not _are_strays(min(count["sexagesimal"], count["decimal"]), readable):
            raise self._refusal(
                f"has {count['decimal']:,} decimal and {count['sexagesimal']:,} sexagesimal angles; write all one way"
            )
        if count["decimal"] > count["sexagesimal"]:
            return _Notation.DECIMAL
        return self._hours_or_degrees(count["beyond"], count["unmarked"]) if self._is_ra else _Notation.DEGREES

    def _hours_or_degrees(self, beyond_a_day: int, unmarked: int) -> _Notation:
        if self._stated_unit.startswith("d:"):
            return _Notation.DEGREES
        if self._stated_unit.startswith("h") or _are_strays(beyond_a_day, unmarked):
            return _Notation.HOURS
        if beyond_a_day > unmarked / 2 or unit_name(self._stated_unit) == "deg":
            return _Notation.DEGREES
        raise self._refusal(
            f"may be in hours or in degrees, since {beyond_a_day:,} of its {unmarked:,} angles pass 24; "
            f"give it the unit h:m:s or d:m:s, as in the heading '{self._name} (h:m:s)'"
        )

    def degrees(self, batch: pa.Table) -> np.ndarray:
        """The batch's angles, with NaN for any that is not written as the rest of the table's are."""
        column = self._values(batch)
        if is_text(column.type) and self._notation is not _Notation.DECIMAL:
            return _Sexagesimal(column).degrees(self._notation)
        # Plain numbers are degrees if they have no unit, or a sexagesimal one such as "h:m:s".
        unit = unit_name(self._stated_unit) if self._stated_unit and ":" not in self._stated_unit else "deg"
        if unit not in ARCSEC_IN:
            raise self._refusal(f"is in {self._stated_unit}, which is not a unit of angle")
        return self._decimals(column) * degrees_in(unit)
