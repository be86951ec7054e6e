"""Reading the bytes of a file of pixels, which another program may cut short meanwhile."""

import io
import mmap
import os
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from faintmorph.runtime.errors import InputError
from faintmorph.runtime.zipped import open_bytes


class StoredBytes:
    """A file of `size` bytes, whose part from the offset `first` on is in a stream that can seek."""

    def __init__(self, path: str, stream: Any, size: int, first: int = 0) -> None:
        self.path, self._file, self.size, self._first = path, stream, size, first

    def _cut_short(self) -> InputError:
        return InputError(self.path, "was cut short after its headers were read; fetch the file again")

    def require_bytes(self, stop: int) -> None:
        """Refuse a file that ended before this offset when it was opened."""
        if stop > self.size:
            raise self._cut_short()

    def read_into(self, out: np.ndarray, offset: int) -> None:
        """Fill an array of bytes from this offset on."""
        self._file.seek(offset - self._first)
        while len(out):
            if not (count := self._file.readinto(out.data)):
                raise self._cut_short()
            out = out[count:]


def unpacked_part(path: str, offset: int, length: int) -> StoredBytes:
    """Some bytes of a .gz or .bz2 file. They are held in memory, since to seek back in it is to unpack it again."""
    with open_bytes(Path(path)) as stream:
        stream.seek(offset)
        content = stream.read(length)
    return StoredBytes(path, io.BytesIO(content), offset + len(content), offset)


class OpenFile(StoredBytes):
    """A file on disk. It is closed when nothing refers to it any more."""

    def __init__(self, path: str) -> None:
        file = Path(path).open("rb", buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        super().__init__(path, file, os.fstat(file.fileno()).st_size)
        self._map: mmap.mmap | None = None

    def mapped(self, offset: int, dtype: str, shape: tuple[int, int]) -> np.ndarray:
        """A read-only array whose pages are read as they are touched. Call `require_whole` before touching any."""
        self.require_bytes(offset + shape[0] * shape[1] * np.dtype(dtype).itemsize)
        self._map = self._map or mmap.mmap(self._file.fileno(), self.size, access=mmap.ACCESS_READ)
        return np.frombuffer(self._map, dtype, shape[0] * shape[1], offset).reshape(shape)

    def require_whole(self) -> None:
        """Refuse a file that has shrunk: to touch a mapped page beyond its end would kill the process."""
        if os.fstat(self._file.fileno()).st_size < self.size:
            raise self._cut_short()

    def release_pages(self) -> None:
        """Hand back the mapped pages, which count as the process's memory. They return when they are next touched."""
        if self._map and hasattr(mmap, "MADV_DONTNEED"):
            self._map.madvise(mmap.MADV_DONTNEED)
