"""Writing results so that nothing is replaced by accident and nothing is left half written."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from faintmorph.errors import InputError

PathLike = str | os.PathLike[str]


def claim(path: PathLike, *, overwrite: bool, folder: bool = False) -> Path:
    """Check, before any work is done, that `path` may be written. An empty folder counts as absent."""
    path = Path(path)
    if path.exists() and path.is_dir() != folder:
        raise InputError(path, "is a file, and a folder is needed" if folder else "is a folder, and a file is needed")
    if path.exists() and not overwrite and (not folder or any(path.iterdir())):
        raise InputError(path, "already exists; pass --overwrite to replace it")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a hidden name beside `path`, with the same ending, and move what is written there into place.

    If a folder is written and `path` is one already, its files are moved in one by one, so the user's other
    files there are kept.
    """
    path = path.absolute()
    scratch = path.parent / f".{uuid.uuid4().hex[:8]}.{path.name}"
    try:
        yield scratch
        if scratch.is_dir() and path.is_dir():
            for source in sorted(item for item in scratch.rglob("*") if item.is_file()):
                target = path / source.relative_to(scratch)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(source, target)
        else:
            scratch.replace(path)
    except OSError as error:
        if error.filename is not None and scratch.name not in str(error.filename):
            raise
        raise InputError(path, f"cannot be written: {error.strerror or error}") from error
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        else:
            scratch.unlink(missing_ok=True)


def file_stamps(paths: Iterable[PathLike]) -> str:
    """A digest that changes when any of these files is replaced, altered or removed."""
    stamps = []
    for path in map(Path, paths):
        with suppress(OSError):
            stat = path.stat()
            stamps.append((str(path), stat.st_size, stat.st_mtime_ns))
    return hashlib.sha256(repr(stamps).encode()).hexdigest()[:24]


def cache_folder() -> Path:
    """Where what can be made again is kept: $XDG_CACHE_HOME/faintmorph, or ~/.cache/faintmorph."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "faintmorph")


def as_list(given: Any, *, split: bool = False) -> list[Any]:
    """One path, name or table, or several, as a list. With `split`, text is cut at commas."""
    items = list(given) if isinstance(given, list | tuple | set | Iterator) else [given]
    return [part.strip() for item in items for part in item.split(",") if part.strip()] if split else items
