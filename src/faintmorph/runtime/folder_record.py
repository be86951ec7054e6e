"""The record, kept in an output folder, of what was written there. It tells our files from the user's, and edits."""

import json
import zlib
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from faintmorph.runtime.atomic import atomic_write
from faintmorph.runtime.errors import InputError, OutputError

RECORD_FILE = ".faintmorph.json"

_CHUNK_BYTES = 2**20


def checksum(file: Path) -> str:
    """It goes by the content, since copying a folder changes its files' times."""
    crc = 0
    with file.open("rb") as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            crc = zlib.crc32(chunk, crc)
        return f"{stream.tell()}:{crc:08x}"


def _is_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts and PurePosixPath(name).name != ""


class FolderRecord:
    """For each kind of output, such as a model, the checksums that each of its files may have, by relative name."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._file = folder, folder / RECORD_FILE
        self._written: dict[str, dict[str, list[str]]] = {}
        self._unfinished: set[str] = set()
        if self._file.is_file():
            try:
                stored = json.loads(self._file.read_bytes())
                self._unfinished = set(stored["unfinished"])
                for kind, files in stored["written"].items():
                    self._written[kind] = {name: list(sums) for name, sums in files.items() if _is_inside(name)}
            except (ValueError, TypeError, KeyError, AttributeError) as error:
                cause = "is damaged; remove it, and --overwrite will then replace even files that you have edited"
                raise InputError(self._file, cause) from error

    def names(self, kind: str) -> list[str]:
        return list(self._written.get(kind, ()))

    def checksums(self, name: str) -> list[str]:
        """Those that a file may have if it is as it was written; none if it is not ours."""
        return [each for files in self._written.values() for each in files.get(name, ())]

    def is_unfinished(self, kind: str) -> bool:
        return kind in self._unfinished

    def require_unedited(self, names: Iterable[str]) -> None:
        """Raise if any of these files was written by us, and has changed since."""
        for name in names:
            file, expected = self._folder / name, self.checksums(name)
            if expected and file.is_file() and checksum(file) not in expected:
                cause = "has been changed since it was written, and is not replaced; move or delete it"
                raise OutputError(file, f"{cause}, or choose another output")

    def save(self, kind: str, files: dict[str, list[str]], *, unfinished: bool) -> None:
        """Record these as all the files of this kind."""
        for other in self._written.values():
            for name in other.keys() & files.keys():
                del other[name]
        self._written[kind] = files
        self._unfinished = self._unfinished | {kind} if unfinished else self._unfinished - {kind}
        with atomic_write(self._file) as scratch:
            stored = {"unfinished": sorted(self._unfinished), "written": self._written}
            scratch.write_text(json.dumps(stored, sort_keys=True), "ascii")
