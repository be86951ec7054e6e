"""Carrying what a user has typed into the labels.csv of `cutouts` over to the table of a later run.

An edit is whatever differs from a hidden copy of the table as it came from the catalogue. It follows its galaxy by id
and position, since a stamp's file name may be no more than a row number.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from faintmorph.catalogs.formats import open_table
from faintmorph.catalogs.text_values import TYPES, narrowest_type, parse
from faintmorph.catalogs.writing import write_table

LABELS_FILE = "labels.csv"
SET_ASIDE_FILE = "set-aside.csv"  #: what was typed for galaxies that have no stamp at present
_AS_COPIED_FILE = ".labels-as-copied.csv"
#: The files that hold edits, in the order in which replacing them loses none if it is interrupted.
MERGED_FILES = (SET_ASIDE_FILE, f"{LABELS_FILE}.meta.json", LABELS_FILE, _AS_COPIED_FILE)

_IDENTIFYING = ("file", "id", "ra", "dec")
_POSITION_DIGITS = 6  # decimals of a degree, to which two rows of different ids must agree to be one galaxy
_SAME_ID_WITHIN_DEG = 3 / 3600  # a row of the same id may have had its position mended by this much
_LEAST_MOVE_DEG = 1e-9  # a position that differs by less has only passed through another program's floats
_ROUNDING = 1e-6  # the fraction by which a spreadsheet may change a number

_Row = dict[str, str]


@dataclass(frozen=True)
class _Edit:
    """What the user did to one galaxy's row."""

    galaxy: _Row  #: its file, id, ra and dec
    cells: _Row = field(default_factory=dict)
    deleted: bool = False
    added: bool = False


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def _is_same(typed: str, copied: str) -> bool:
    return typed.lower() == copied.lower() or math.isclose(_number(typed), _number(copied), rel_tol=_ROUNDING)


def _rows_of(table: pa.Table) -> list[_Row]:
    columns = [column.cast(pa.string()).fill_null("") for column in table.columns]
    return list(pa.table(columns, table.column_names).to_pylist())


def _read(file: Path, own_names: list[str]) -> list[_Row]:
    """A table's cells as they were typed, with our own columns' names in their usual letter case."""
    if not file.is_file():
        return []
    reader = open_table(file)
    names = [name.lower() if name.lower() in own_names else name for name in reader.fields]
    return _rows_of(reader.read(verbatim=list(reader.fields)).rename_columns(names))


def _edit_of(row: _Row, copied: _Row | None, *, added: bool = False) -> _Edit:
    """With no `copied` row to compare with, every cell that is not blank counts as typed."""
    cells = {name: text for name, text in row.items() if not _is_same(text, (copied or {}).get(name, ""))}
    galaxy = {name: (copied or row).get(name, "") for name in _IDENTIFYING}
    cells = {name: text for name, text in cells.items() if name not in _IDENTIFYING}
    for name in ("ra", "dec") if copied else ():  # a spreadsheet rounds ids and positions, which is no edit
        typed = row.get(name, "").replace(",", ".")
        if abs(_number(typed) - _number(galaxy[name])) > max(10.0 ** -len(typed.partition(".")[2]), _LEAST_MOVE_DEG):
            cells[name] = typed
    return _Edit(galaxy, cells, added=added)


def _place(row: _Row) -> str:
    return " ".join(f"{_number(row[name]):.{_POSITION_DIGITS}f}" for name in ("ra", "dec"))


def _degrees_apart(one: _Row, other: _Row) -> float:
    east = (_number(one["ra"]) - _number(other["ra"]) + 180) % 360 - 180
    return math.hypot(east * math.cos(math.radians(_number(one["dec"]))), _number(one["dec"]) - _number(other["dec"]))


def _typed_column(texts: list[str]) -> pa.ChunkedArray:
    """Numbers if they all are, so that they are not written in quotes."""
    text = pa.chunked_array([texts], pa.string())
    return parse(text, narrowest_type(text, TYPES[0]))


class TypedLabels:
    """The edits in an output folder of `cutouts`, which need not exist. `own_names` are the columns that it writes."""

    def __init__(self, folder: Path, own_names: list[str]) -> None:
        self._folder = folder
        rows = _read(folder / LABELS_FILE, own_names)
        copied = {row.get("file", ""): row for row in _read(folder / _AS_COPIED_FILE, own_names)}
        self._names = list(rows[0]) if rows else []
        # The set-aside rows come first, so that a newer edit of the same galaxy prevails.
        self._edits = [_edit_of(row, None) for row in _read(folder / SET_ASIDE_FILE, own_names)]
        for row in rows:
            original = copied.get(row.get("file", ""))
            self._edits.append(_edit_of(row, original, added=bool(copied) and original is None))
        present = {row.get("file") for row in rows}
        if present & copied.keys():  # or else the table was removed or replaced, and not thinned
            self._edits += [_Edit(row, deleted=True) for file, row in copied.items() if file not in present]

    def _placed(self, rows: list[_Row]) -> list[tuple[_Edit, int | None]]:
        """Each edit, with the number of its galaxy's row among these."""
        by_id, by_place = defaultdict(list), defaultdict(list)
        for number, row in enumerate(rows):
            by_id[row["id"]].append(number)
            by_place[_place(row)].append(number)
        placed = []
        for edit in self._edits:
            namesakes, there = by_id.get(edit.galaxy["id"], []), by_place.get(_place(edit.galaxy), [])
            near = [at for at in namesakes[:1] if _degrees_apart(rows[at], edit.galaxy) < _SAME_ID_WITHIN_DEG]
            found = [at for at in there if rows[at]["id"] == edit.galaxy["id"]] or there or near
            same_file = [at for at in found if rows[at]["file"] == edit.galaxy["file"]]
            placed.append((edit, next(iter(same_file or found), None)))
        return placed

    def write(self, table: pa.Table, staged: Path) -> tuple[pa.Table, int]:
        """Write a new label table under `staged`, with the edits. Returns it, and the number of rows set aside."""
        write_table(lambda: [table], staged / _AS_COPIED_FILE)
        rows = _rows_of(table) if self._edits else []
        changed = {name for name in self._names if name not in table.column_names}
        deleted, edited, added, set_aside = set(), set(), [], []
        for edit, number in self._placed(rows):
            file = edit.galaxy["file"]
            if (
                edit.added
                and file
                and (self._folder / file).is_file()
                and (number is None or rows[number]["file"] != file)
            ):
                added.append(edit.galaxy | edit.cells)
            elif number is None:
                set_aside += [edit.galaxy | edit.cells] if any(edit.cells.values()) else []
            elif edit.deleted:
                deleted.add(number)
            else:
                rows[number] |= edit.cells
                changed |= edit.cells.keys()
                edited.add(number)
        if changed or deleted or added:
            rows = [row for number, row in enumerate(rows) if number in edited or number not in deleted] + added
            table = _table_of(rows, [*table.column_names, *self._names])
        write_table(lambda: [table], staged / LABELS_FILE)
        if set_aside:
            write_table(lambda: [_table_of(set_aside, [])], staged / SET_ASIDE_FILE)
        return table, len(set_aside)


def _table_of(rows: list[_Row], leading: list[str]) -> pa.Table:
    names = dict.fromkeys([*leading, *(name for row in rows for name in row)])
    return pa.table({name: _typed_column([row.get(name, "") for row in rows]) for name in names})
