"""The inventory as a table, which a user can edit and give back in place of the images."""

import os
import re
from codecs import BOM_UTF8
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

from faintmorph.catalogs.formats import read_table
from faintmorph.catalogs.reader import table_errors
from faintmorph.images.entries import Entry, Field, Inventory
from faintmorph.images.files import Group, ImageFile, Statement, is_image_name, split_choice, stem_of
from faintmorph.images.filters import band_name
from faintmorph.images.roles import ROLE_OF_WORD, Role
from faintmorph.runtime.errors import InputError

COLUMNS = ("FILE", "HDU", "PLANE", "ROLE", "FIELD", "BAND", "SHAPE", "EVIDENCE")
_READ = COLUMNS[:6]
_ROLES = {str(role): role for role in Role if role is not Role.UNDECIDED}
_ROUNDED_NUMBER = re.compile(r"\d([.,]\d+)?E\+\d\d")  # as a spreadsheet writes a long id
_LONGEST_PATH = 4096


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
    """The table to save. Its paths are absolute, so that it can be given from any folder."""
    rows = [(str(Path(path).absolute()), *cells) for path, *cells in inventory_rows(inventory)]
    return Table(rows=rows or None, names=COLUMNS, dtype=[str] * len(COLUMNS))


def _cells(column: Any) -> list[str]:
    return ["" if cell is None or cell is np.ma.masked else str(cell).strip() for cell in column.tolist()]


def _statement(table: Path, number: int, cells: dict[str, str]) -> Statement:
    def refuse(cause: str) -> InputError:
        return InputError(table, f"row {number}, for {Path(cells['FILE']).name}, {cause}")

    if not (role := _ROLES.get(word := cells["ROLE"].lower()) or ROLE_OF_WORD.get(word)):
        raise refuse(f"has the ROLE '{cells['ROLE']}'; set it to one of {', '.join(_ROLES)}")
    if _ROUNDED_NUMBER.fullmatch(cells["FIELD"]):
        raise refuse(f"has the FIELD {cells['FIELD']}, which a spreadsheet has rounded; open that column as text")
    file, hdu = (cells["FILE"], "") if (table.parent / cells["FILE"]).is_file() else split_choice(cells["FILE"])
    hdu = hdu or cells["HDU"].removesuffix(".0")  # as pandas writes whole numbers in a column that has blanks
    if hdu and not hdu.isdigit():
        raise refuse(f"has the HDU '{hdu}', which must be a number from 0, or blank")
    path = table.parent / file
    if role is not Role.OTHER and not path.is_file():
        raise refuse(f"names no file: {path}")
    return Statement(str(path), int(hdu) if hdu else None, cells["PLANE"], role, band_name(cells["BAND"]))


def _group(name: str, rows: Sequence[Statement]) -> Group:
    return Group(name, tuple(map(ImageFile, dict.fromkeys(row.path for row in rows))), tuple(rows))


def _plain_list(path: Path) -> list[str]:
    """The names in a file that has one a line and no header, as `ls` writes them; none if it is something else."""
    with table_errors(path), path.open("rb") as stream:
        if not is_image_name(first := os.fsdecode(stream.readline(_LONGEST_PATH).removeprefix(BOM_UTF8)).strip()):
            return []
        return [first, *(name for line in stream if (name := os.fsdecode(line).strip()) and not name.startswith("#"))]


def read_inventory(path: Path) -> tuple[list[Group], list[Path]]:
    """A group for each field, and one for what is passed over. A table that names only files gives a list of them."""
    if names := _plain_list(path):
        return [], [path.parent / name for name in names]
    table = read_table(path, verbatim=tuple(name.lower() for name in _READ))
    columns = {name.upper(): _cells(table[name]) for name in table.colnames if name.upper() in _READ}
    if "FILE" not in columns:
        raise InputError(path, "is a table with no column FILE, so it is no list of images; a catalogue is --catalog")
    if columns.keys() == {"FILE"}:
        return [], [path.parent / file for file in columns["FILE"] if file]
    fields: dict[str, list[Statement]] = defaultdict(list)
    rest: list[Statement] = []
    columns.setdefault("ROLE", [str(Role.SCIENCE)] * len(table))
    for at in (at for at, file in enumerate(columns["FILE"]) if file):
        cells = {name: columns[name][at] if name in columns else "" for name in _READ}
        row = _statement(path, at + 1, cells)
        name = cells["FIELD"] or (stem_of(Path(row.path).name) if row.role is Role.SCIENCE else "")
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
