"""Writing an output folder: our earlier files there are replaced or removed, and the user's stay."""

import errno
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from faintmorph.runtime.atomic import atomic_write, real_path, require_still_locked, scratch_beside, write_errors
from faintmorph.runtime.errors import OutputError
from faintmorph.runtime.folder_record import FolderRecord, checksum
from faintmorph.runtime.guard import refuse_inputs


def _move(file: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    try:
        file.replace(real_path(destination) if destination.is_symlink() else destination)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with atomic_write(destination) as scratch:  # it is on another file system
            shutil.copyfile(file, scratch)


def publish(
    staged: Path,
    folder: Path,
    kind: str,
    *,
    kept: Collection[str] = (),
    merged: Sequence[str] = (),
    unfinished: bool = False,
) -> None:
    """Move the files under `staged` into `folder`, and remove those of an earlier output of this `kind` but the `kept`.

    A file that the user has edited stops this before anything is moved, unless the edits were `merged` into the new
    one; those files are moved last, in their order. If the output is `unfinished`, or this is interrupted, the next run
    needs no --overwrite.
    """
    with write_errors(folder):
        names = sorted(file.relative_to(staged).as_posix() for file in staged.rglob("*") if file.is_file())
        new = {name: [checksum(staged / name)] for name in names}
        require_still_locked(folder)
        if not folder.exists():
            FolderRecord(staged).save(kind, new, unfinished=unfinished)
            staged.rename(real_path(folder))
            return

        record = FolderRecord(folder)
        earlier = {name: record.checksums(name) for name in record.names(kind)}
        stale = [name for name in earlier if name not in new and name not in kept]
        for name in names:
            if (folder / name).is_dir():
                raise OutputError(folder / name, "is a folder, and a file is needed")
        refuse_inputs(folder / name for name in (*names, *stale))
        record.require_unedited(name for name in (*names, *stale) if name not in merged)
        either = {name: [*record.checksums(name), *new[name]] for name in names}
        for name in names:
            if len(either[name]) == 1 and (folder / name).is_file():  # it is not in the record, as before release 0.5
                either[name].append(checksum(folder / name))
        record.save(kind, earlier | either, unfinished=True)
        for name in (*(name for name in names if name not in merged), *(name for name in merged if name in new)):
            _move(staged / name, folder / name)
        for name in stale:
            if not (folder / name).is_dir():
                (folder / name).unlink(missing_ok=True)
        record.save(kind, {name: earlier[name] for name in kept if name in earlier} | new, unfinished=unfinished)


@contextmanager
def write_folder(folder: Path, kind: str) -> Iterator[Path]:
    """Yield a name at which to make a folder, and then `publish` that."""
    with scratch_beside(folder) as scratch:
        yield scratch
        publish(scratch, folder, kind)
