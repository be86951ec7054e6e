"""Files that are compressed as a whole, with gzip or bzip2, and opening any file, local or remote, as bytes."""

import bz2
import gzip
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from faintmorph.runtime.paths import Location
from faintmorph.runtime.remote.copies import is_read_in_parts, open_ranges, whole_copy
from faintmorph.runtime.remote.urls import Url

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open}
_ENDINGS = tuple(_OPENERS)


def is_zipped(path: Location) -> bool:
    """Whether the file has to be unpacked from its start, and so cannot be read at an offset."""
    return path.name.lower().endswith(_ENDINGS)


@contextmanager
def _open_url(url: Url) -> Iterator[Any]:
    if not is_zipped(url) and is_read_in_parts(url):
        with open_ranges(url) as stream:
            yield stream
    else:
        with whole_copy(url) as copy, open_bytes(copy) as stream:
            yield stream


def open_bytes(path: Location) -> Any:
    """A binary stream of the file's unpacked content. That of a URL is had only by entering this with `with`."""
    if isinstance(path, Url):
        return _open_url(path)
    return _OPENERS.get(path.suffix.lower(), open)(path, "rb")
