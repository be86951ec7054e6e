"""Paths as users give them, the cache folder, and noticing that a file has changed."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]


def files_digest(paths: Iterable[PathLike]) -> str:
    """A digest that changes when any of these files is replaced, altered or removed."""
    states = []
    for path in map(Path, paths):
        with suppress(OSError):
            stat = path.stat()
            states.append((str(path), stat.st_size, stat.st_mtime_ns))
    return hashlib.sha256(repr(states).encode()).hexdigest()[:24]


def cache_folder() -> Path:
    """Where what can be made again is kept: $XDG_CACHE_HOME/faintmorph, or ~/.cache/faintmorph."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "faintmorph")


def as_list(given: Any, *, split: bool = False) -> list[Any]:
    """One path, name or table, or several, as a list. With `split`, text is cut at commas."""
    items = list(given) if isinstance(given, list | tuple | set | Iterator) else [given]
    if split:
        return [part.strip() for item in items for part in item.split(",") if part.strip()]
    return items
