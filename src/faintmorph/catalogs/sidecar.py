"""What a CSV or TSV file has no place for, kept in a JSON file beside it: the header, and the columns' units."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from faintmorph.catalogs.arrow import field_metadata, is_text
from faintmorph.runtime.atomic import atomic_write, real_path
from faintmorph.runtime.errors import InputError

_COLUMNS = "columns"  # Every other key is a header card, and those are in upper case.


@dataclass(frozen=True)
class Notes:
    """A sidecar's content. Units and descriptions go by the column's name."""

    header: dict[str, Any] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    descriptions: dict[str, str] = field(default_factory=dict)
    text_columns: frozenset[str] = frozenset()


def sidecar(path: Path) -> Path:
    """That of a symbolic link is beside its target, unless the link has one of its own."""
    own = path.parent / f"{path.name}.meta.json"
    beside_target = os.path.islink(path) and not own.exists()  # noqa: PTH114  (`Path` raises if the name is too long)
    return Path(f"{real_path(path)}.meta.json") if beside_target else own


def read_notes(path: Path) -> Notes:
    """The notes beside a table, which are empty if it has no sidecar."""
    if not sidecar(path).is_file():
        return Notes()
    try:
        header = json.loads(sidecar(path).read_text("utf-8-sig"))
        columns = header.pop(_COLUMNS, {})
        return Notes(
            header,
            units={name: str(notes.get("unit", "")) for name, notes in columns.items()},
            descriptions={name: str(notes.get("description", "")) for name, notes in columns.items()},
            text_columns=frozenset(name for name, notes in columns.items() if notes.get("text")),
        )
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(sidecar(path), f"is damaged ({error}); mend it, or remove it to do without units") from error


def write_notes(path: Path, header: dict[str, Any], schema: pa.Schema) -> None:
    """Write the sidecar of a table that has a header or any unit. Of any other, remove one that is left over."""
    if not header and not any(field_metadata(column, "unit") for column in schema):
        sidecar(path).unlink(missing_ok=True)
        return
    columns = {}
    for column in schema:
        notes: dict[str, Any] = {key: field_metadata(column, key) for key in ("unit", "description")}
        notes["text"] = is_text(column.type)
        columns[column.name] = {key: value for key, value in notes.items() if value}
    with atomic_write(sidecar(path)) as scratch:
        scratch.write_text(json.dumps({**header, _COLUMNS: columns}, indent=1), "utf-8")
