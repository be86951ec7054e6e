"""Reading a remote file through a local copy of it, or of the parts that are needed, or as a stream.

A run's folder holds a shared copy of each file that was fetched ahead. A reader takes a hard link to it, so that the
shared copy can be deleted at any time.
"""

import io
import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from faintmorph.runtime.download_folder import clear_after_the_dead, folder_here, process_mark, short_digest
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.transfers import download, fetch_range, no_room, state_of
from faintmorph.runtime.urls import Url

_BLOCK = 6 * 2880  # bytes; it holds a usual header
_LARGEST_REQUEST = 16 * 2**20  # bytes; a part is held in memory on its way to the disk
_SMALL_FILE = 2**17  # bytes; one request for the whole of it is quicker than several for its parts
# A file that had to be fetched whole for its headers is kept for its task, while the folder holds less than this.
_KEPT_BYTES, _KEPT_FILES = 2**30, 256
_readers = Counter[Path]()  # of each of this process's own copies
_partial_copies: dict[Path, "PartialCopy"] = {}


@cache
def _clear_once(folder: Path, _process: str) -> None:
    clear_after_the_dead(folder)


def folder_of(url: Url) -> Path:
    """The folder that this process downloads the file to. It is made if need be."""
    folder = folder_here(url.downloads)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _clear_once(folder, process_mark())
    except OSError as error:
        raise no_room(folder, error) from error
    return folder


def shared_copy(url: Url) -> Path:
    """Where the run keeps this version of a file. The name shows only the ending, which tells how to read it."""
    ending = url.suffix if url.suffix[1:].isalnum() else ""
    return folder_here(url.downloads) / f"{short_digest(url)}-{short_digest(state_of(url))}{ending}"


def _own_copy(url: Url) -> Path:
    shared = shared_copy(url)
    return shared.with_name(f"{process_mark()}{threading.get_ident()}-{shared.name}")


def _keep(url: Url, copy: Path) -> None:
    with suppress(OSError):
        sizes = [file.stat().st_size for file in copy.parent.iterdir()]
        if url.downloads and url.downloads.is_mine and len(sizes) <= _KEPT_FILES and sum(sizes) <= _KEPT_BYTES:
            shared_copy(url).hardlink_to(copy)


@contextmanager
def _named_by(url: Url, copy: Path) -> Iterator[None]:
    """Have errors name the URL, and not its copy."""
    try:
        yield
    except InputError as error:
        error.source = error.source.replace(str(copy), url)
        error.cause = error.cause.replace(str(copy), url).replace(copy.name, url.name)
        error.args = error.source, error.cause
        raise


@contextmanager
def _reading(copy: Path, url: Url) -> Iterator[bool]:
    """Yield whether this is the first reader of a copy, which must make it. The last deletes it."""
    _readers[copy] += 1
    try:
        with _named_by(url, copy):
            yield _readers[copy] == 1
    finally:
        _readers[copy] -= 1
        if not _readers[copy]:
            del _readers[copy]
            _partial_copies.pop(copy, None)
            with suppress(OSError):
                copy.unlink()


@contextmanager
def whole_copy(url: Url) -> Iterator[Path]:
    """Yield a local copy of the whole file. It is downloaded, unless the run or this thread has one."""
    own, shared = _own_copy(url), shared_copy(url)
    with _reading(own, url) as is_first, _named_by(url, shared):
        if is_first:
            folder_of(url)
            with suppress(OSError):  # there is no shared copy, or the file system has no hard links
                own.hardlink_to(shared)
            if not (own.exists() or shared.exists()):
                download(url, own)
                _keep(url, own)
        yield own if own.exists() else shared


def is_read_in_parts(url: Url) -> bool:
    """Whether parts of the file can be fetched, and there is no whole copy to read instead."""
    state = state_of(url)
    is_large = state.ranged and (state.size or 0) > _SMALL_FILE
    return is_large and not _readers[_own_copy(url)] and not shared_copy(url).exists()


class PartialCopy:
    """A sparse local file of a remote one's size. It holds zeros, except where it was told to `fill`."""

    def __init__(self, url: Url, path: Path) -> None:
        self.url, self.path, self.size = url, path, state_of(url).size or 0
        self._filled = bytearray(self.size // _BLOCK + 1)
        with path.open("wb") as file:
            file.truncate(self.size)

    def fill(self, start: int, stop: int) -> None:
        """Fetch whatever is missing of these bytes."""
        first, end = max(start, 0) // _BLOCK, -(-min(stop, self.size) // _BLOCK)
        while (first := self._filled.find(0, first, end)) >= 0:
            last = min(end, first + _LARGEST_REQUEST // _BLOCK)
            last = last if (known := self._filled.find(1, first, last)) < 0 else known
            data = fetch_range(self.url, first * _BLOCK, last * _BLOCK)
            try:
                with self.path.open("r+b") as file:
                    file.seek(first * _BLOCK)
                    file.write(data)
            except OSError as error:
                raise no_room(self.path.parent, error) from error
            self._filled[first:last] = b"\1" * (last - first)

    def read(self, start: int, stop: int) -> bytes:
        """These bytes, or as many as the file has."""
        self.fill(start, stop)
        with self.path.open("rb") as file:
            file.seek(start)
            return file.read(stop - start)


def _partial_path(url: Url) -> Path:
    return _own_copy(url).with_suffix(".sparse")


@contextmanager
def partial_copy(url: Url) -> Iterator[PartialCopy]:
    """Yield this thread's partial copy of a file that `is_read_in_parts`."""
    with _reading(path := _partial_path(url), url) as is_first:
        if is_first:
            folder_of(url)
            _partial_copies[path] = PartialCopy(url, path)
        yield _partial_copies[path]


class _Ranges(io.RawIOBase):
    """A remote file, of which each read is a request, unless a partial copy has those bytes."""

    def __init__(self, url: Url) -> None:
        self._url, self._at = url, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, state_of(self._url).size or 0)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        span = self._at, self._at + min(len(buffer), _LARGEST_REQUEST)
        copy = _partial_copies.get(_partial_path(self._url))
        data = copy.read(*span) if copy else fetch_range(self._url, *span)
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)


def open_ranges(url: Url) -> io.BufferedReader:
    """A stream that fetches only what is read, for a file that `is_read_in_parts`."""
    return io.BufferedReader(_Ranges(url), _BLOCK)
