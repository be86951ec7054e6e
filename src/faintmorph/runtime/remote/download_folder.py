"""Where a run keeps the files that it downloads, and clearing what a killed run left there."""

import hashlib
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from faintmorph.runtime.atomic import remove
from faintmorph.runtime.cache import cache_folder
from faintmorph.runtime.locks import is_running

VARIABLE = "FAINTMORPH_DOWNLOADS"


def short_digest(*things: object) -> str:
    """A name for these things that shows nothing of them."""
    return hashlib.sha256(repr(things).encode()).hexdigest()[:16]


def process_mark() -> str:
    """How the name starts of whatever only this process uses. It is hidden, so no search for images finds it."""
    return f".{short_digest(platform.node())}-{os.getpid()}-"


def clear_after_the_dead(folder: Path) -> None:
    """Delete what this machine's killed processes left in a folder."""
    marked = re.compile(re.escape(process_mark().partition("-")[0]) + r"-(\d+)-")
    for path in folder.iterdir():
        if (match := marked.match(path.name)) and is_running(int(match[1])) is False:
            remove(path)


def _root(output: Path | None) -> Path:
    if chosen := os.environ.get(VARIABLE):
        return Path(chosen).expanduser().absolute() / "faintmorph-downloads"
    return output.with_name(f"{output.name}.downloads") if output else cache_folder() / "downloads"


@dataclass
class DownloadFolder:
    """A run's own folder. It is made only when something is downloaded."""

    path: Path
    owner: str = field(default_factory=process_mark)
    in_use: bool = False

    @property
    def is_mine(self) -> bool:
        """Whether this process leads the run, and so will clear the folder."""
        return self.owner == process_mark()


_current: ContextVar[DownloadFolder | None] = ContextVar("downloads", default=None)


def current_folder() -> DownloadFolder | None:
    """That of the run which is under way."""
    return _current.get()


def folder_here(folder: DownloadFolder | None) -> Path:
    """Where this process downloads to. A worker on another machine may have no such place as the run's folder."""
    if folder is None or not (folder.is_mine or folder.path.parents[1].is_dir()):
        return _root(None)
    folder.in_use = True
    return folder.path


@contextmanager
def downloading(output: str | os.PathLike[str] | None = None, part: str | None = "") -> Iterator[None]:
    """Give the URLs that are parsed meanwhile a folder, and clear it afterwards.

    The folder's name follows from the run's `output` and from which `part` of the run this is, so a rerun finds it.
    With no output or no part, the folder is this process's alone.
    """
    target = Path(os.path.abspath(output)) if output else None  # noqa: PTH100
    root = _root(target if target and target.name else None)
    name = (
        f".{short_digest(str(target), part)}" if target and part is not None else process_mark() + os.urandom(4).hex()
    )
    token = _current.set(folder := DownloadFolder(root / name))
    try:
        yield
        folder.in_use = True
    finally:
        _current.reset(token)
        with suppress(OSError):
            if folder.in_use and root.is_dir():  # a run that was refused must leave the folder to the one that has it
                remove(folder.path)
                clear_after_the_dead(root)
                root.rmdir()
