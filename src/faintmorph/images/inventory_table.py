"""The inventory as a table, which a user can edit and give back in place of the images."""

import os
import re
from codecs import BOM_UTF8
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

from faintmorph.catalogs.formats import read_table
from faintmorph.catalogs.reader import table_errors
from faintmorph.images.entries import Entry, Field, Inventory
from faintmorph.images.files import Group, ImageFile, Statement, is_image_name, parse_urls, stem_of
from faintmorph.images.filters import band_name
from faintmorph.images.roles import ROLE_OF_WORD, Role
from faintmorph.runtime.errors import InputError, printable
from faintmorph.runtime.paths import Location, absolute, located, split_choice
from faintmorph.runtime.remote.copies import local_file
from faintmorph.runtime.remote.urls import DistinctUrls, Url, is_url

COLUMNS = ("FILE", "HDU", "PLANE", "ROLE", "FIELD", "BAND", "SHAPE", "EVIDENCE")
_READ = COLUMNS[:6]
_ROLES = {str(role): role for role in Role if role is not Role.UNDECIDED}
_ROUNDED_NUMBER = re.compile(r"\d([.,]\d+)?E\+\d\d")  # as a spreadsheet writes a long id
_LONGEST_PATH = 2**14  # a presigned URL may have several thousand characters
_MOST_COMMENTS = 100  # lines before the first name of a list
_PRINTED_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")


def _distinct_names(fields: Sequence[Field]) -> list[str]:
    """The fields' names. Where two share one, their folder or else a number is added, or they would be read as one."""
    counts = Counter(field.name for field in fields)
    names, seen = [], Counter[str]()
    for field in fields:
        name = field.name if counts[field.name] == 1 else f"{Path(field.entries[0].path).parent.name}/{field.name}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def _row(entry: Entry, field: str) -> tuple[str, ...]:
    hdu, shape = "" if entry.hdu is None else str(entry.hdu), " x ".join(map(str, entry.shape))
    return entry.path, hdu, entry.section, str(entry.role), field, entry.band, shape, entry.evidence


def inventory_rows(inventory: Inventory) -> list[tuple[str, ...]]:
    """The rows of each field, and then those of no field, with the `COLUMNS`."""
    fields = zip(inventory.fields, _distinct_names(inventory.fields), strict=True)
    placed = [_row(entry, name) for field, name in fields for entry in field.entries]
    in_fields = {row[:2] for row in placed}  # a PSF that a folder shares may suit only some of its images
    return placed + [
        row for row in dict.fromkeys(_row(entry, "") for entry in inventory.rest) if row[:2] not in in_fields
    ]


def inventory_table(inventory: Inventory) -> Table:
    """The table to save. Its paths are absolute, so that it can be given from any folder. No URL has its token."""
    rows = [tuple(map(printable, (str(absolute(path)), *cells))) for path, *cells in inventory_rows(inventory)]
    return Table(rows=rows or None, names=COLUMNS, dtype=[str] * len(COLUMNS))


def _cells(column: Any) -> list[str]:
    return ["" if cell is None or cell is np.ma.masked else str(cell).strip() for cell in column.tolist()]


def _location(table: Location, name: str) -> Location:
    """The file that a table names, perhaps with an HDU. A name that is not absolute counts from the table's folder."""
    if is_url(name):
        return parse_urls([name])[0]
    if isinstance(table, Url):
        file, choice = split_choice(name)
        url = table.joined(file)
        url.choice = choice
        return url
    path = table.parent / name
    if "\\x" in name and not path.exists():  # undo `printable`
        return table.parent / _PRINTED_BYTE.sub(lambda byte: os.fsdecode(bytes.fromhex(byte[1])), name)
    return path


def _statement(table: Location, number: int, cells: dict[str, str]) -> Statement:
    path = _location(table, cells["FILE"])

    def refuse(cause: str) -> InputError:
        return InputError(table, f"row {number}, for {path.name}, {cause}")

    if not (role := _ROLES.get(word := cells["ROLE"].lower()) or ROLE_OF_WORD.get(word)):
        raise refuse(f"has the ROLE '{cells['ROLE']}'; set it to one of {', '.join(_ROLES)}")
    if _ROUNDED_NUMBER.fullmatch(cells["FIELD"]):
        raise refuse(f"has the FIELD {cells['FIELD']}, which a spreadsheet has rounded; open that column as text")
    if isinstance(path, Url):
        file, hdu = str(path), path.choice
    else:
        file, hdu = (str(path), "") if path.is_file() else split_choice(str(path))
    hdu = hdu or cells["HDU"].removesuffix(".0")  # as pandas writes whole numbers in a column that has blanks
    if hdu and not hdu.isdigit():
        raise refuse(f"has the HDU '{hdu}', which must be a number from 0, or blank")
    if role is not Role.OTHER and not (isinstance(file, Url) or Path(file).is_file()):
        raise refuse(f"names no file: {file}")
    return Statement(file, int(hdu) if hdu else None, cells["PLANE"], role, band_name(cells["BAND"]))


def _group(name: str, rows: Sequence[Statement]) -> Group:
    return Group(name, tuple(map(ImageFile, dict.fromkeys(row.path for row in rows))), tuple(rows))


def _names(lines: Iterable[bytes]) -> Iterator[str]:
    return (name for line in lines if (name := os.fsdecode(line).strip()) and not name.startswith("#"))


def _plain_list(path: Path) -> list[str]:
    """The names in a file that has one a line and no header, as `ls` writes them; none if it is something else."""
    with table_errors(path), path.open("rb") as stream:
        first = next(_names(stream.readline(_LONGEST_PATH).removeprefix(BOM_UTF8) for _ in range(_MOST_COMMENTS)), "")
        return [first, *_names(stream)] if is_image_name(first) or is_url(first) else []


def read_inventory(path: Location) -> tuple[list[Group], list[Location]]:
    """A group for each field, and one for what is passed over. A table that names only files gives a list of them."""
    with local_file(path) as local:
        if names := _plain_list(local):
            return [], [_location(path, name) for name in names]
        table = read_table(local, verbatim=tuple(name.lower() for name in _READ))
    columns = {name.upper(): _cells(table[name]) for name in table.colnames if name.upper() in _READ}
    if "FILE" not in columns:
        raise InputError(path, "is a table with no column FILE, so it is no list of images; a catalogue is --catalog")
    if columns.keys() == {"FILE"}:
        return [], [_location(path, file) for file in columns["FILE"] if file]
    fields: dict[str, list[Statement]] = defaultdict(list)
    rest, distinct = list[Statement](), DistinctUrls()
    columns.setdefault("ROLE", [str(Role.SCIENCE)] * len(table))
    for at in (at for at, file in enumerate(columns["FILE"]) if file):
        cells = {name: columns[name][at] if name in columns else "" for name in _READ}
        row = _statement(path, at + 1, cells)
        row = row._replace(path=distinct(row.path)) if isinstance(row.path, Url) else row
        name = cells["FIELD"] or (stem_of(located(row.path).name) if row.role is Role.SCIENCE else "")
        (fields[name] if name and row.role is not Role.OTHER else rest).append(row)

    groups = []
    for name, rows in fields.items():
        science = [row for row in rows if row.role is Role.SCIENCE]
        bands = Counter(row.band for row in science if row.band)
        if repeated := [band for band, count in bands.items() if count > 1]:
            cause = f"gives the field {name} two science images in band {repeated[0]}; change the FIELD or ROLE of one"
            raise InputError(path, cause)
        if science:
            groups.append(_group(name, sorted(rows, key=lambda row: ImageFile(row.path).is_picture)))
        else:
            rest += rows
    if rest:
        groups.append(_group(path.name, [row._replace(role=Role.OTHER) for row in rest]))
    return groups, []
