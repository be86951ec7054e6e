"""Working out, from its first lines, how a delimited text table is laid out."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from faintmorph.runtime.errors import InputError

SPACES = " "  #: stands for any run of white space

_DELIMITERS = ("\t", ";", "|", ",", SPACES)
_NUMERIC = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?\d[\d.,:\shdms°'\"]*([eEdD][-+]?\d+)?")
_FAMILIAR = re.compile(r"(?i)_?(ra|dec?|alpha|delta|file|id|name|z)(?![a-z])|_?(ra|dec?)(j2000|deg)")
_UNIT = re.compile(r"""(?i)[\["(]*(deg(rees?)?|rad|h|hours?|arc(sec|min)|mag|pix(els?)?|px|[hd]:m(:s)?)[\]")]*""")
_NAME_WITH_UNIT = re.compile(r"(.+?)\s*[\[(]([^\])]+)[\])]")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    names: list[str]  #: one for every field; "" where the header is blank
    units: list[str]
    first_row: int  #: the number of lines before the data


def split(line: str, delimiter: str) -> list[str]:
    """One line's fields, without quotes and padding."""
    line = line.replace("\t", " ").strip() if delimiter == SPACES else line.rstrip("\r\n")
    return [field.strip() for field in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _has_numbers(fields: list[str]) -> bool:
    return any(_NUMERIC.fullmatch(field) for field in fields)


def _delimiter_and_width(lines: list[str]) -> tuple[str, int]:
    """The first delimiter that cuts most lines into the same number of fields."""
    for share in (0.7, 0.3):
        for delimiter in _DELIMITERS:
            width, count = Counter(len(split(line, delimiter)) for line in reversed(lines)).most_common(1)[0]
            if width > 1 and count >= share * len(lines) and (delimiter != SPACES or share < 0.7):
                return delimiter, width
    return ",", 1


def sniff(lines: list[str], source: object) -> Dialect:
    """Find the header among titles, comments and blank lines, and any rows of units or dashes beneath it."""
    content = [line for line in lines if line.strip() and not line.lstrip().startswith(("#", "sep="))]
    if not content:
        raise InputError(source, "is empty")
    delimiter, width = _delimiter_and_width(content[-50:])

    candidates: list[tuple[int, bool, int, list[str]]] = []
    for number, line in enumerate(lines):
        commented = line.lstrip().startswith("#")
        fields = split(line.lstrip("# ") if commented else line, delimiter)
        familiar = sum(bool(_FAMILIAR.match(field)) for field in fields)
        filled = sum(map(bool, fields))
        if len(fields) == width - 1 and not commented and familiar > 1:
            fields = ["", *fields]  # R leaves the row names without a heading
        if len(fields) != width or not filled or (2 * filled <= width and familiar < 2):
            continue
        if familiar > 1 or not _has_numbers(fields):
            candidates.append((familiar, not commented, -number, fields))
        elif not commented and any(score for score, *_ in candidates):
            break
    if not candidates:
        raise InputError(source, "has no header row that names its columns")
    *_, before, names = max(candidates)

    units = [""] * width
    for at, name in enumerate(names):
        if (match := _NAME_WITH_UNIT.fullmatch(name)) and _UNIT.fullmatch(match[2]):
            names[at], units[at] = match[1], match[2]
    first_row = 1 - before
    for line in lines[first_row : first_row + 2]:
        fields = split(line.lstrip("#"), delimiter)
        ruled = any(fields) and all(set(field) <= {"-", "="} for field in fields)
        if not ruled and (len(fields) != width or sum(bool(_UNIT.fullmatch(field)) for field in fields) < 2):
            break
        units = units if ruled else [field.strip('[]()"') for field in fields]
        first_row += 1
    return Dialect(delimiter, names, units, first_row)
