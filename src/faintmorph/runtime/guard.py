"""The one guard on every verb's outputs: never an input, nothing replaced unasked, and never two runs at once.

A verb is wrapped in `guarded`. It names its inputs with `protect_inputs` as it learns of them, and its outputs with
`claim_file` or `claim_folder`, in any order. The outputs stay locked until it returns.
"""

import inspect
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from functools import cache, wraps
from pathlib import Path
from typing import Any

from faintmorph.runtime.atomic import HIDDEN_PREFIX, locked_output, real_path, write_errors
from faintmorph.runtime.checkpoints import work_folder
from faintmorph.runtime.errors import InputError, OutputError
from faintmorph.runtime.folder_record import FolderRecord
from faintmorph.runtime.paths import PathLike, split_choice
from faintmorph.runtime.remote.urls import is_url, without_secrets

_Identity = tuple[int, int]  # a file's device and inode, which are the same by every name and link

_MAY_BE_URLS = ("images", "service", "scheduler")  # of the verbs' parameters


def _identity(path: PathLike) -> _Identity | None:
    try:
        status = os.stat(path)  # noqa: PTH116  (`Path` is slow for tens of thousands)
    except OSError, ValueError:
        return None
    return status.st_dev, status.st_ino


class _Guard:
    """One verb's inputs and outputs. No input is looked at unless an output exists already."""

    def __init__(self, locks: ExitStack) -> None:
        self.locks = locks
        self.outputs: list[Path] = []
        self.work_folders: list[Path] = []  #: these are deleted with all that they hold
        self.unread: list[Iterable[object]] = []
        self._inputs: dict[str, _Identity] = {}

    def inputs(self) -> dict[str, _Identity]:
        """Those that are on disk. URLs, arrays and tables in memory are passed over."""
        while self.unread:
            for given in self.unread.pop(0):
                if isinstance(given, str | os.PathLike) and given not in self._inputs:
                    path = os.fspath(given)
                    if identity := _identity(path) or _identity(path := split_choice(path)[0]):
                        self._inputs[path] = identity
        return self._inputs

    def refuse_inputs(self, outputs: Iterable[Path]) -> None:
        existing = {identity: output for output in outputs if (identity := _identity(output))}
        folders = {identity for identity, output in existing.items() if output in self.work_folders}

        @cache
        def output_above(folder: str) -> Path | None:
            real = real_path(Path(folder))
            return next((existing[each] for each in map(_identity, (real, *real.parents)) if each in folders), None)

        for path, identity in self.inputs().items() if existing else ():
            if output := existing.get(identity):
                spelling = "" if Path(path).absolute() == output.absolute() else f" ({path})"
                raise OutputError(output, f"is an input of this run{spelling}; choose another output")
            places = {path, os.path.realpath(path) if os.path.islink(path) else path} if folders else ()  # noqa: PTH114
            for place in places:
                if output := output_above(os.path.dirname(os.path.abspath(place))):  # noqa: PTH100, PTH120
                    raise OutputError(output, f"holds an input of this run ({path}); choose another output")


_current: ContextVar[_Guard] = ContextVar("guard")


def _refuse_urls(arguments: Iterable[tuple[str, Any]]) -> None:
    """Only images are read from servers. Any other URL would be taken for a path, and shown with its token."""
    for name, value in arguments:
        for given in value if isinstance(value, list | tuple | set) else [value]:
            if name not in _MAY_BE_URLS and is_url(given):
                cause = "is a URL, which only the images of classify, cutouts and report may be; give a path"
                raise InputError(without_secrets(str(given)), cause)


def guarded[**Parameters, Result](verb: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Give a function a guard while it runs. One that is called by another shares the other's."""
    names = list(inspect.signature(verb).parameters)

    @wraps(verb)
    def with_guard(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        _refuse_urls([*zip(names, arguments, strict=False), *options.items()])
        with ExitStack() as locks:
            if _current.get(None) is None:
                locks.callback(_current.reset, _current.set(_Guard(locks)))
            return verb(*arguments, **options)

    return with_guard


def protect_inputs(*inputs: Iterable[object]) -> None:
    """Raise if an output is one of these files or folders. A generator is run only if need be."""
    guard = _current.get()
    guard.unread += inputs
    guard.refuse_inputs(guard.outputs)


def refuse_inputs(files: Iterable[Path]) -> None:
    """Raise if any of these files, which are about to be replaced in an output folder, is an input."""
    if guard := _current.get(None):
        guard.refuse_inputs(files)


def _admit(path: Path, companions: Sequence[Path], *, folder: bool) -> _Guard:
    """Check all that does not depend on other runs."""
    guard = _current.get()
    if real_path(path) in map(real_path, guard.outputs):
        raise OutputError(path, "is given as two outputs")
    with write_errors(path):
        if real_path(path).is_symlink():
            raise OutputError(path, "is a symbolic link that leads back to itself")
        for each, is_folder in ((path, folder), *((companion, False) for companion in companions)):
            if each.exists() and not (each.is_dir() if is_folder else each.is_file()):
                kind = "a folder" if each.is_dir() else "a file" if each.is_file() else "a device or a pipe"
                raise OutputError(each, f"is {kind}, and a {'folder' if is_folder else 'file'} is needed")
    guard.outputs += [path, *companions, work_folder(path)]
    guard.work_folders.append(work_folder(path))
    guard.refuse_inputs(guard.outputs)
    return guard


def _exists_error(path: Path) -> OutputError:
    return OutputError(path, "already exists; pass --overwrite to replace it")


def claim_file(
    output: PathLike, *, overwrite: bool, companions: Sequence[Path] = (), shard: tuple[int, int] = (0, 1)
) -> Path:
    """Check, before any work, that a file and those that go with it may be written, and lock them."""
    path = Path(output)
    guard = _admit(path, companions, folder=False)
    guard.locks.enter_context(locked_output(path, [*companions, work_folder(path)], shard))
    if path.exists() and not overwrite:
        raise _exists_error(path)
    return path


def claim_folder(output: PathLike, kind: str, *, overwrite: bool, merged: Collection[str] = ()) -> Path:
    """The same for a folder, which counts as absent if it is empty or if the run that was writing it was stopped.

    `kind` says what is written there. It is refused if the user has edited such a file, other than those `merged`.
    It may hold inputs, but not under a name that is written: `publish` checks those that are not yet known.
    """
    path = Path(output)
    guard = _admit(path, (), folder=True)
    guard.locks.enter_context(locked_output(path, [work_folder(path)]))
    if path.exists():
        record = FolderRecord(path)
        is_empty = all(file.name.startswith(HIDDEN_PREFIX) for file in path.iterdir())
        if not (overwrite or is_empty or record.is_unfinished(kind)):
            raise _exists_error(path)
        if not os.access(path, os.W_OK):
            raise OutputError(path, "cannot be written: Permission denied")
        guard.outputs += [path / name for name in merged]
        guard.refuse_inputs([*guard.outputs, *(path / name for name in record.names(kind))])
        record.require_unedited(name for name in record.names(kind) if name not in merged)
    return path
