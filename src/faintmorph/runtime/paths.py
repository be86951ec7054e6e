"""Paths and URLs as users give them, and noticing that a file has changed."""

import hashlib
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from faintmorph.runtime.remote.transfers import learn_states, state_of
from faintmorph.runtime.remote.urls import Url, urls_among

PathLike = str | os.PathLike[str]
Location = Path | Url  #: where a file is

_CHOSEN_HDU = re.compile(r"(.+)\[([\w ./-]+(?:, ?\d+)?)\]")


def split_choice(text: str) -> tuple[str, str]:
    """The file and the HDU or table of a path such as file.fits[2]. The second is "" if none is chosen."""
    match = _CHOSEN_HDU.fullmatch(text)
    return (match[1], match[2]) if match else (text, "")


def located(path: PathLike) -> Location:
    """A `Url` as it is, and anything else as a `Path`."""
    return path if isinstance(path, Url | Path) else Path(path)


def absolute(path: PathLike) -> Location:
    """The same, for use from any folder."""
    return path if isinstance(path, Url) else Path(path).absolute()


def size_of(path: Location) -> float:
    """A file's bytes; infinity if its server does not say."""
    return (state_of(path).size or math.inf) if isinstance(path, Url) else path.stat().st_size


def same_file(one: PathLike, other: PathLike) -> bool:
    """Whether two names are known to lead to one file."""
    return one == other if isinstance(one, Url) or isinstance(other, Url) else Path(one).samefile(other)


def files_digest(paths: Iterable[PathLike]) -> str:
    """A digest that changes when any of these files is replaced, altered or removed, but not with a URL's token."""
    paths, states = list(paths), list[tuple[object, ...]]()
    learn_states(urls_among(paths))
    for path in map(located, paths):
        if isinstance(path, Url):
            states += [] if path.failure else [(path, path.state)]
        else:
            with suppress(OSError):
                stat = path.stat()
                states.append((str(path), stat.st_size, stat.st_mtime_ns))
    return hashlib.sha256(repr(states).encode()).hexdigest()[:24]


def as_list(given: Any, *, split: bool = False) -> list[Any]:
    """One path, name or table, or several, as a list. With `split`, text is cut at commas."""
    items = list(given) if isinstance(given, list | tuple | set | Iterator) else [given]
    if split:
        return [part.strip() for item in items for part in item.split(",") if part.strip()]
    return items
