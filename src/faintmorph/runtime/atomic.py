"""Writing results so that nothing is replaced by accident and nothing is left half written."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from faintmorph.runtime.errors import InputError
from faintmorph.runtime.paths import PathLike


def check_output(path: PathLike, *, overwrite: bool, folder: bool = False) -> Path:
    """Check, before any work is done, that `path` may be written. An empty folder counts as absent."""
    path = Path(path)
    if path.exists() and path.is_dir() != folder:
        raise InputError(path, "is a file, and a folder is needed" if folder else "is a folder, and a file is needed")
    if path.exists() and not overwrite and (not folder or any(path.iterdir())):
        raise InputError(path, "already exists; pass --overwrite to replace it")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _move_files(folder: Path, destination: Path) -> None:
    """Move every file under `folder` to the same place under `destination`."""
    for file in sorted(item for item in folder.rglob("*") if item.is_file()):
        target = destination / file.relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(file, target)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a hidden name beside `path`, with the same ending, and move what is written there into place.

    If a folder is written and `path` is one already, its files are moved in one by one, so the user's other
    files there are kept.
    """
    path = path.absolute()
    scratch = path.parent / f".{uuid.uuid4().hex[:8]}.{path.name}"
    try:
        yield scratch
        if scratch.is_dir() and path.is_dir():
            _move_files(scratch, path)
        else:
            scratch.replace(path)
    except OSError as error:
        if error.filename is not None and scratch.name not in str(error.filename):
            raise  # the error is about another file, such as one that was being read
        raise InputError(path, f"cannot be written: {error.strerror or error}") from error
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        else:
            scratch.unlink(missing_ok=True)
