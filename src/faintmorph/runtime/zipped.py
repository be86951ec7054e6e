"""Files that are compressed as a whole, with gzip or bzip2."""

import bz2
import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Any

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open}


def is_zipped(path: Path) -> bool:
    """Whether the file has to be unpacked from its start, and so cannot be read at an offset."""
    return path.suffix.lower() in _OPENERS


def open_bytes(path: Path) -> Any:
    """A binary stream of the file's unpacked content."""
    return _OPENERS.get(path.suffix.lower(), open)(path, "rb")
