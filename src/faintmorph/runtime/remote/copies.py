"""Reading a remote file through a local copy of it, or of the parts that are needed, or as a stream.

A run's folder holds a shared copy of each file that was fetched ahead. A reader takes a hard link to it, so that the
shared copy can be deleted at any time.
"""

import io
import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from faintmorph.runtime.errors import InputError
from faintmorph.runtime.paths import PathLike
from faintmorph.runtime.remote.download_folder import clear_after_the_dead, folder_here, process_mark, short_digest
from faintmorph.runtime.remote.transfers import download, fetch_range, no_room, state_of
from faintmorph.runtime.remote.urls import Url

_BLOCK = 6 * 2880  # bytes; it holds a usual header
_LARGEST_REQUEST = 16 * 2**20  # bytes; a part is held in memory on its way to the disk
_MOST_BLOCKS_AHEAD = 64
_SMALL_FILE = 2**17  # bytes; one request for the whole of it is quicker than several for its parts
# A file that had to be fetched whole for its headers is kept for its task, while the folder holds less than this.
_KEPT_BYTES, _KEPT_FILES = 2**30, 256
_readers = Counter[Path]()  # of each of this process's own copies
_partial_copies: dict[Path, _PartialCopy] = {}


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


def local_file(path: PathLike) -> AbstractContextManager[Path]:
    """A context that yields a local file as it is, and a remote one's `whole_copy`."""
    return whole_copy(path) if isinstance(path, Url) else nullcontext(Path(path))


def is_read_in_parts(url: Url) -> bool:
    """Whether parts of the file can be fetched, and there is no whole copy to read instead."""
    state = state_of(url)
    is_large = state.ranged and (state.size or 0) > _SMALL_FILE
    return is_large and not _readers[_own_copy(url)] and not shared_copy(url).exists()


class _PartialCopy:
    """A sparse local file that holds what has been read of a remote one, so that nothing is fetched twice."""

    def __init__(self, url: Url, path: Path) -> None:
        self._url, self._path = url, path
        self._filled = bytearray(-(-(state_of(url).size or 0) // _BLOCK))
        self._run = (0, 0)  # the blocks that the latest requests fetched, one after another

    def _fetch(self, first: int, end: int) -> None:
        """Fetch from this block on. A reader that goes on and on is given more at a time, to spare it requests."""
        run_start = self._run[0] if first == self._run[1] else first
        end = min(max(end, first + min((first - run_start) // 2, _MOST_BLOCKS_AHEAD)), len(self._filled))
        end = end if (known := self._filled.find(1, first, end)) < 0 else known
        data = fetch_range(self._url, first * _BLOCK, end * _BLOCK)
        try:
            self._path.touch()
            with self._path.open("r+b") as file:
                file.seek(first * _BLOCK)
                file.write(data)
        except OSError as error:
            raise no_room(self._path.parent, error) from error
        self._filled[first:end], self._run = b"\1" * (end - first), (run_start, end)

    def read(self, start: int, stop: int) -> bytes:
        """These bytes, or as many as the file has."""
        if start // _BLOCK >= len(self._filled):
            return b""
        end = -(-stop // _BLOCK)
        while (first := self._filled.find(0, start // _BLOCK, end)) >= 0:
            self._fetch(first, end)
        with self._path.open("rb") as file:
            file.seek(start)
            return file.read(stop - start)


def _partial_path(url: Url) -> Path:
    return _own_copy(url).with_suffix(".sparse")


@contextmanager
def partial_copy(url: Url) -> Iterator[None]:
    """Keep whatever this thread's `open_ranges` fetch of a file meanwhile."""
    with _reading(path := _partial_path(url), url) as is_first:
        if is_first:
            folder_of(url)
            _partial_copies[path] = _PartialCopy(url, path)
        yield


class _Ranges(io.RawIOBase):
    """A remote file, of which each read is a request, unless a partial copy has those bytes."""

    def __init__(self, url: Url) -> None:
        copy = _partial_copies.get(_partial_path(url))
        self._read = copy.read if copy else partial(fetch_range, url)
        self._size, self._at = state_of(url).size or 0, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        data = self._read(self._at, self._at + min(len(buffer), _LARGEST_REQUEST))
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)


def open_ranges(url: Url) -> io.BufferedReader:
    """A stream that fetches only what is read, for a file that `is_read_in_parts`."""
    return io.BufferedReader(_Ranges(url), _BLOCK)
