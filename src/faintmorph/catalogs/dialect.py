"""Working out, from its first lines, how a delimited text table is laid out."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from faintmorph.catalogs.text_values import GROUPED_BY_COMMAS
from faintmorph.runtime.errors import InputError

SPACES = " "  #: As a delimiter, this stands for any run of white space.
RULE_CHARACTERS = "-=+"  #: Those of a ruled line, as TOPCAT, astropy and database clients draw it.

_DELIMITERS = ("\t", ";", "|", ",")  # The comma is last, since it may be the decimal mark.
_SAMPLE_LINES = 50  # The delimiter is judged from this many lines, the farthest from any title.
# The fractions of those lines that must agree on the number of fields. In a short file most lines may be titles.
_CLEAR_FRACTION, _LEAST_FRACTION = 0.7, 0.3
_MAX_SUBHEADINGS = 2  # A header may have a row of units and a ruled row beneath it.

_NUMERIC = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?\d[\d.,:\shdms°'\"]*([eEdD][-+]?\d+)?")
_FAMILIAR_NAME = re.compile(
    r"(?i)_?(ra|dec?|alpha|delta|file|id|name|z)(?![a-z])|_?(ra|dec?)(j2000|deg)|identifier|coord\d"
)
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")  # A spreadsheet's errors, such as #N/A and #REF!, are values.
_UNIT = re.compile(r"""(?i)[\["(]*(deg(rees?)?|rad|h|hours?|arc(sec|min)|mag|pix(els?)?|px|[hd]:m(:s)?)[\]")]*""")
_NAME_WITH_UNIT = re.compile(r"(?P<name>.+?)\s*[\[(](?P<unit>[^\])]+)[\])]")


@dataclass(frozen=True)
class Dialect:
    """The layout of a text table."""

    delimiter: str
    names: list[str]  #: One for every field, which is "" where the header is blank.
    units: list[str]
    first_row: int  #: The number of lines before the data.
    groups_thousands: bool  #: Whether 1,234 is a whole number.


class _Header(NamedTuple):
    """A line that could be the header."""

    line_number: int
    names: list[str]
    familiar_names: int
    commented: bool

    def merit(self) -> tuple[int, bool, int]:
        """The best header has the most familiar names. Ties go to a line that is no comment, then to the earliest."""
        return self.familiar_names, not self.commented, -self.line_number


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def split(line: str, delimiter: str) -> list[str]:
    """One line's fields, without quotes and padding."""
    line = line.replace("\t", " ").strip() if delimiter == SPACES else line.rstrip("\r\n")
    return [field.strip() for field in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _delimiters_and_widths(lines: list[str]) -> Iterator[tuple[str, int]]:
    """Each delimiter that cuts most lines into the same number of fields, and that number; the likeliest first.

    DuckDB's sniffer cannot serve here. It takes decimal commas for the delimiter of "ra;dec" above "1,5;2,5", and it
    finds one column in a table that is aligned with spaces.
    """
    for fraction, delimiters in ((_CLEAR_FRACTION, _DELIMITERS), (_LEAST_FRACTION, (*_DELIMITERS, SPACES))):
        for delimiter in delimiters:
            widths = Counter(len(split(line, delimiter)) for line in reversed(lines))
            width, count = widths.most_common(1)[0]
            if width > 1 and count >= fraction * len(lines):
                yield delimiter, width


def _familiar_names(fields: list[str]) -> int:
    return sum(1 for field in fields if _FAMILIAR_NAME.match(field))


def _lines_above_header(lines: list[str]) -> int:
    """How many lines precede one that plainly heads those below it. In a short file they may outnumber the rows."""
    for number, (line, below) in enumerate(pairwise(lines[:_SAMPLE_LINES])):
        for delimiter in _DELIMITERS:
            fields = split(line, delimiter)
            if _familiar_names(fields) > 1 and len(split(below, delimiter)) == len(fields):
                return number
    return 0


def _find_header(lines: list[str], delimiter: str, width: int) -> _Header | None:
    """The line that most likely names the columns, if any could."""
    candidates: list[_Header] = []
    for number, line in enumerate(lines):
        commented = is_comment(line)
        fields = split(line.lstrip("# ") if commented else line, delimiter)
        familiar_names = _familiar_names(fields)
        plainly_header = familiar_names > 1
        if plainly_header and not commented and len(fields) == width - 1:
            fields = ["", *fields]  # R leaves the row names without a heading.
        # A spreadsheet pads a title with empty fields.
        mostly_blank = sum(1 for field in fields if field) <= width / 2
        if len(fields) != width or (mostly_blank and not plainly_header):
            continue
        if plainly_header or not any(_NUMERIC.fullmatch(field) for field in fields):
            candidates.append(_Header(number, fields, familiar_names, commented))
        elif not commented and any(candidate.familiar_names for candidate in candidates):
            break  # The data have begun.
    return max(candidates, key=_Header.merit, default=None)


def _layout(lines: list[str], rows: list[str]) -> tuple[str, int, _Header | None]:
    """The delimiter, the number of fields and the header.

    Every row may hold a semicolon or a bar in its text, so a delimiter counts for most if it cuts a familiar header.
    """
    likeliest = None
    for delimiter, width in _delimiters_and_widths(rows):
        header = _find_header(lines, delimiter, width)
        if header and header.familiar_names and not (likeliest and header.commented):
            return delimiter, width, header
        likeliest = likeliest or (delimiter, width, header)
    return likeliest or (",", 1, _find_header(lines, ",", 1))


def _name_and_unit(heading: str) -> tuple[str, str]:
    """A heading such as "RA (deg)" as a name and a unit. The unit is "" if the heading holds none."""
    match = _NAME_WITH_UNIT.fullmatch(heading)
    if match and _UNIT.fullmatch(match["unit"]):
        return match["name"], match["unit"]
    return heading, ""


def _is_ruled(fields: list[str]) -> bool:
    return any(fields) and all(set(field) <= set(RULE_CHARACTERS) for field in fields)


def _is_unit_row(fields: list[str], width: int) -> bool:
    return len(fields) == width and sum(1 for field in fields if _UNIT.fullmatch(field)) > 1


def _groups_thousands(rows: list[str], delimiter: str) -> bool:
    """Whether the rows have numbers with decimal points, and any commas in others could be between thousands."""
    fields = {field for row in rows for field in split(row, delimiter)}
    with_commas = [field for field in fields if re.fullmatch(r"[-+]?\d+(,\d+)+", field)]
    has_points = any(re.fullmatch(r"[-+]?\d*\.\d+", field) for field in fields)
    return has_points and bool(with_commas) and all(re.match(GROUPED_BY_COMMAS, field) for field in with_commas)


def find_dialect(lines: list[str], table_name: object) -> Dialect:
    """Find the header among titles, comments and blank lines, and any rows of units or dashes beneath it."""
    below_titles = lines[_lines_above_header(lines) :]
    filled = [line for line in below_titles if line.strip().strip(RULE_CHARACTERS)]
    content = [line for line in filled if not (is_comment(line) or line.startswith("sep="))]
    if not content:
        raise InputError(table_name, "is empty")
    delimiter, width, header = _layout(lines, content[-_SAMPLE_LINES:])
    if header is None:
        raise InputError(table_name, "has no header row that names its columns")

    names, units = map(list, zip(*map(_name_and_unit, header.names), strict=True))
    first_row = header.line_number + 1
    for line in lines[first_row : first_row + _MAX_SUBHEADINGS]:
        fields = split(line.lstrip("#"), delimiter)
        if _is_unit_row(fields, width):
            units = [field.strip('[]()"') for field in fields]
        elif not _is_ruled(fields):
            break
        first_row += 1
    # With commas between the fields, only a quoted number can hold one.
    rows = [line for line in lines[first_row:] if ('"' if delimiter == "," else ",") in line]
    return Dialect(delimiter, names, units, first_row, _groups_thousands(rows[-_SAMPLE_LINES:], delimiter))
