"""The inventory of each group of files, and where its fields lie. That of many or remote files is kept."""

import gzip
import hashlib
import json
import warnings
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import MISSING, fields
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from astropy.utils.exceptions import AstropyWarning

from faintmorph._version import __version__
from faintmorph.images.entries import Entry, Field, Inventory
from faintmorph.images.files import Group
from faintmorph.images.parts import Reading
from faintmorph.images.roles import Role
from faintmorph.images.tiles import Layer, Plane
from faintmorph.runtime.atomic import atomic_write
from faintmorph.runtime.cache import cache_folder
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.executors import map_in_order, split_into_tasks, worker_count
from faintmorph.runtime.paths import PathLike, files_digest
from faintmorph.runtime.progress import progress_bar
from faintmorph.runtime.remote.connections import in_threads
from faintmorph.runtime.remote.transfers import learn_states
from faintmorph.runtime.remote.urls import Url, urls_among

_CACHE_FROM = 100  # groups of files; the headers of fewer are quick to read again
_GROUPS_PER_TASK = 200
_REMOTE_GROUPS_PER_SAVE = 500  # a few minutes' work, which is then all that a kill can lose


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


def _entry_from_json(values: dict[str, Any], urls: dict[str, Url]) -> Entry:
    """The cache holds no secrets, so each URL is replaced by this run's own, from `urls`."""
    path: Any = urls.get(values["path"], values["path"])
    values = _with_tuples(values) | {"role": Role(values["role"]), "path": path}
    if "layer" in values:
        values["layer"] = Layer(**_with_tuples(values["layer"]) | {"path": path})
    if "plane" in values:
        values["plane"] = Plane(**_with_tuples(values["plane"]) | {"science": values["layer"]})
    return Entry(**values)


def _from_json(group: Group, inventory: dict[str, Any], cones: list[list[Any]], _error: None) -> Examined:
    entry = partial(_entry_from_json, urls={url: url for url in urls_among(group.paths)})
    found = [Field(each["name"], tuple(map(entry, each["entries"]))) for each in inventory["fields"]]
    return Examined(Inventory(found, list(map(entry, inventory["rest"]))), cones)


def _read(file: Path, groups: dict[str, Group]) -> dict[str, Examined]:
    """What is stored for these groups, by digest. A cache that is absent, or fails gzip's checksum, only costs time."""
    try:
        stored = json.loads(gzip.decompress(file.read_bytes()))
        return {digest: _from_json(group, *stored[digest]) for digest, group in groups.items() if digest in stored}
    except OSError, EOFError, zlib.error, ValueError, TypeError, LookupError, AttributeError:
        return {}


def _write(file: Path, examined: dict[str, Examined]) -> None:
    with suppress(OSError, InputError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(file) as scratch:
            good = {digest: each for digest, each in examined.items() if not each.error}
            scratch.write_bytes(gzip.compress(json.dumps(good, default=_to_json).encode(), 1))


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
    examine: Examine,
    groups: Sequence[Group],
    reading: Reading,
    workers: int | None,
    advance: Callable[[float], None] = lambda _: None,
) -> list[Examined]:
    """Examine each group: local ones on several processes if there are many, and remote ones on a few connections."""
    is_remote = [bool(urls_among(group.paths)) for group in groups]
    local, remote = ([group for group, far in zip(groups, is_remote, strict=True) if far == kind] for kind in (0, 1))
    spans = split_into_tasks(len(local), _GROUPS_PER_TASK)
    tasks = [partial(_examine_all, examine, local[span], reading) for span in spans]
    processes = worker_count(workers) if tasks[1:] else 1
    near = iter([each for batch in map_in_order(tasks, workers=processes) for each in batch])
    if local:
        advance(len(local))
    with warnings.catch_warnings():  # threads share the filters, so each must find astropy quiet and leave it so
        warnings.simplefilter("ignore", AstropyWarning)
        far = iter(in_threads(lambda group: examine(group, reading), remote, advance))
    return [next(far if each else near) for each in is_remote]


def examine_with_cache(
    examine: Examine,
    groups: Sequence[Group],
    reading: Reading,
    workers: int | None,
    paths: Sequence[PathLike],
    *,
    progress: bool = False,
) -> list[Examined]:
    """The same, but only for the groups that have changed or failed since the last run on these `paths`."""
    urls = [url for group in groups for url in urls_among(group.paths)]
    if len(groups) < _CACHE_FROM and not urls:
        return _examine_all(examine, groups, reading)
    learn_states(urls, progress=progress)
    name = hashlib.sha256(f"{paths}{reading}{__version__}".encode()).hexdigest()[:16]
    file = cache_folder() / f"inventory-{name}.json.gz"
    digests = [hashlib.sha256(f"{group}{files_digest(group.paths)}".encode()).hexdigest()[:24] for group in groups]
    by_digest = dict(zip(digests, groups, strict=True))
    cached = _read(file, by_digest)
    stale = [digest for digest in by_digest if digest not in cached]
    with progress_bar("Reading headers", len(stale), show=progress and bool(urls and stale)) as advance:
        for span in split_into_tasks(len(stale), _REMOTE_GROUPS_PER_SAVE if urls else len(groups)):
            batch = [by_digest[digest] for digest in stale[span]]
            cached.update(zip(stale[span], examine_in_parallel(examine, batch, reading, workers, advance), strict=True))
            _write(file, cached)
    return [cached[digest] for digest in digests]
