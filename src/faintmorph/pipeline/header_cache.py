"""The inventory of each group of files, and where its fields lie. That of many files is kept between runs."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import MISSING, fields
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from faintmorph._version import __version__
from faintmorph.images.entries import Entry, Field, Inventory
from faintmorph.images.files import Group
from faintmorph.images.parts import Reading
from faintmorph.images.roles import Role
from faintmorph.images.tiles import Layer, Plane
from faintmorph.runtime.atomic import atomic_write
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.executors import map_in_order, split_into_tasks, worker_count
from faintmorph.runtime.paths import PathLike, cache_folder, files_digest

_CACHE_FROM = 100  # groups of files; the headers of fewer are quick to read again
_GROUPS_PER_TASK = 200


class Examined(NamedTuple):
    """What a group's headers say."""

    inventory: Inventory
    cones: Sequence[Sequence[Any]] = ()  #: for each field, its `Footprint` but for the tile
    error: InputError | None = None


Examine = Callable[[Group, Reading], Examined]


def _to_json(record: Any) -> dict[str, Any]:
    """A dataclass's fields, less those that have their default."""
    values = ((each, getattr(record, each.name)) for each in fields(record))
    return {each.name: value for each, value in values if each.default is MISSING or value != each.default}


def _with_tuples(values: dict[str, Any]) -> dict[str, Any]:
    """A dataclass's fields, with the tuples that JSON turned into lists."""
    return {key: tuple(value) if isinstance(value, list) else value for key, value in values.items()}


def _entry_from_json(values: dict[str, Any]) -> Entry:
    values = _with_tuples(values) | {"role": Role(values["role"])}
    if "layer" in values:
        values["layer"] = Layer(**_with_tuples(values["layer"]))
    if "plane" in values:
        values["plane"] = Plane(**_with_tuples(values["plane"]) | {"science": values["layer"]})
    return Entry(**values)


def _from_json(inventory: dict[str, Any], cones: list[list[Any]], _error: None) -> Examined:
    found = [Field(each["name"], tuple(map(_entry_from_json, each["entries"]))) for each in inventory["fields"]]
    return Examined(Inventory(found, list(map(_entry_from_json, inventory["rest"]))), cones)


def _read(file: Path) -> dict[str, Examined]:
    """A cache that is absent or damaged only costs time."""
    try:
        return {digest: _from_json(*each) for digest, each in json.loads(file.read_bytes()).items()}
    except (OSError, ValueError, TypeError, LookupError, AttributeError):
        return {}


def _examine_all(examine: Examine, groups: Sequence[Group], reading: Reading) -> list[Examined]:
    return [examine(group, reading) for group in groups]


def isolate_damage(
    examine: Examine, groups: Sequence[Group], examined: Sequence[Examined], reading: Reading
) -> tuple[list[Group], list[Examined]]:
    """Part each group that has a damaged file, so that a field is not lost for one whose name is like its own."""
    parted, results = [], []
    for group, result in zip(groups, examined, strict=True):
        pieces = group.apart() if result.error else [group]
        parted += pieces
        results += _examine_all(examine, pieces, reading) if len(pieces) > 1 else [result]
    return parted, results


def examine_in_parallel(
    examine: Examine, groups: Sequence[Group], reading: Reading, workers: int | None
) -> list[Examined]:
    """Examine each group, on several processes if there are many."""
    spans = split_into_tasks(len(groups), _GROUPS_PER_TASK)
    tasks = [partial(_examine_all, examine, groups[span], reading) for span in spans]
    return [each for batch in map_in_order(tasks, workers=worker_count(workers)) for each in batch]


def examine_with_cache(
    examine: Examine, groups: Sequence[Group], reading: Reading, workers: int | None, paths: Sequence[PathLike]
) -> list[Examined]:
    """The same, but only for the groups that have changed or failed since the last run on these `paths`."""
    if len(groups) < _CACHE_FROM:
        return _examine_all(examine, groups, reading)
    name = hashlib.sha256(f"{paths}{reading}{__version__}".encode()).hexdigest()[:16]
    file = cache_folder() / f"inventory-{name}.json"
    cached = _read(file)
    digests = [hashlib.sha256(f"{group}{files_digest(group.paths)}".encode()).hexdigest()[:24] for group in groups]
    if stale := {digest: group for digest, group in zip(digests, groups, strict=True) if digest not in cached}:
        cached.update(zip(stale, examine_in_parallel(examine, list(stale.values()), reading, workers), strict=True))
        with suppress(OSError, InputError):
            file.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(file) as scratch:
                good = {digest: cached[digest] for digest in digests if not cached[digest].error}
                scratch.write_text(json.dumps(good, default=_to_json), "utf-8")
    return [cached[digest] for digest in digests]
