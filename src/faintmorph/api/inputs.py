"""The files behind a verb's tables and options, which `protect_inputs` keeps from being written."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from faintmorph.catalogs.sidecar import sidecar
from faintmorph.runtime.paths import PathLike


def _paths(values: Iterable[object]) -> list[PathLike]:
    return [value for value in values if isinstance(value, str | os.PathLike)]


def option_files(*values: object) -> Iterator[PathLike]:
    """Those of these options that may name a file. A name such as "des" never means a folder."""
    return (path for path in _paths(values) if not Path(path).is_dir())


def tables_and_sidecars(tables: Iterable[object]) -> Iterator[PathLike]:
    for path in _paths(tables):
        yield path
        if Path(path).is_file():
            yield sidecar(Path(path))
