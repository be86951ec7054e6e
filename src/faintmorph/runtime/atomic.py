"""Writing results so that nothing is left half written, and no two runs write the same one."""

import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from faintmorph.runtime.errors import OutputError
from faintmorph.runtime.locks import BusyError, Lock

HIDDEN_PREFIX = ".faintmorph-"  #: of every scratch file and lock

_KEPT_CHARACTERS = 40  # of an output's name in its scratch file's, which must have the same ending
_locks: dict[Path, Lock] = {}  # those of this process, by the output's real path


def real_path(path: Path) -> Path:
    """Where writing to `path` leads, through any symbolic links."""
    return Path(os.path.realpath(path))


def _hidden_prefix(target: Path) -> str:
    """How the names of one output's scratch files and lock begin."""
    return f"{HIDDEN_PREFIX}{zlib.crc32(os.fsencode(target.name)):08x}"


def remove(path: Path) -> None:
    """Delete a file or a folder of ours, if it is still there and can be deleted."""
    with suppress(OSError):
        shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink()


@contextmanager
def write_errors(output: Path, written: Path | None = None) -> Iterator[None]:
    """Report a failure to write `output`, or what is `written` in its stead, as one `OutputError`."""
    try:
        yield
    except OutputError as error:
        if written and error.source.startswith(str(written)):
            raise OutputError(output, error.cause) from error
        raise
    except OSError as error:
        if written and error.filename is not None and written.name not in os.fsdecode(error.filename):
            raise  # the error is about another file, such as one that was being read
        cause = os.strerror(error.errno) if error.errno else f"{error}; the disk may be full"  # NumPy gives no number
        raise OutputError(output, f"cannot be written: {cause}") from error


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """Yield an unused hidden name beside `path`, with the same ending. Whatever is left there is then removed."""
    target = real_path(path)
    scratch = target.parent / f"{_hidden_prefix(target)}-{os.urandom(4).hex()}.{path.name[-_KEPT_CHARACTERS:]}"
    try:
        with write_errors(path, scratch):
            yield scratch
    finally:
        remove(scratch)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a name to write a file to, and then move that into place. Of a symbolic link, the target is written."""
    with scratch_beside(path) as scratch:
        yield scratch
        require_still_locked(path)
        scratch.replace(real_path(path))


def require_still_locked(path: Path) -> None:
    """Raise if this process had the output's lock, and has lost it."""
    if (lock := _locks.get(real_path(path))) and not lock.is_held():
        raise OutputError(path, "was taken over by another run, or its folder was removed, while this one worked")


def _clear_leftovers(targets: list[Path], lock: Lock) -> None:
    """Remove the scratch files of killed runs. They are listed first, so that none of a newly started shard goes."""
    with suppress(OSError):
        found = [file for target in targets for file in target.parent.glob(f"{_hidden_prefix(target)}-*")]
        for file in [] if lock.is_shared() else found:
            remove(file)


@contextmanager
def locked_output(path: Path, companions: list[Path], shard: tuple[int, int] = (0, 1)) -> Iterator[None]:
    """Keep other runs from writing `path`, but for other shards of the same count, and clear what killed ones left."""
    target, *_ = targets = list(map(real_path, (path, *companions)))
    lock = Lock(target.parent / f"{_hidden_prefix(target)}.lock", shard)
    with ExitStack() as stack:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(lock.held())
        except BusyError as error:
            raise OutputError(path, f"is being written by another run ({error})") from error
        except OSError as error:
            cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror or error
            raise OutputError(path, f"cannot be written in {target.parent}: {cause}") from error
        _locks[target] = lock
        stack.callback(_locks.pop, target, None)
        _clear_leftovers(targets, lock)
        if shard[1] > 1:  # other shards may have been at work when this one began
            stack.callback(_clear_leftovers, targets, lock)
        yield
