"""What the three modes of `classify` have in common: each splits its work into units, and merges their results."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from faintmorph.images.tally import Tally
from faintmorph.images.tiles import Tile
from faintmorph.pipeline.catalogue import CatalogueRows
from faintmorph.pipeline.options import Options
from faintmorph.runtime.checkpoints import Arrays
from faintmorph.runtime.executors import Task
from faintmorph.runtime.paths import PathLike, files_digest
from faintmorph.runtime.remote.urls import Url, urls_among


@dataclass(frozen=True, eq=False)
class WorkUnit:
    """What one task does: a tile, or a few dozen postage stamps."""

    number: int  #: which tile, or which run of stamps, in its mode's own list
    name: str
    paths: Sequence[PathLike]
    seconds: float  #: a rough cost on one core, for --dry-run and for deciding whether workers are worth starting
    galaxies: int = 1
    rows: np.ndarray | None = None  #: the catalogue rows that its result must hold, where those are known beforehand
    bands: Sequence[str] = ()
    layout: object = None  #: how its files are read, which an edited inventory changes without changing them

    @cached_property
    def key(self) -> str:
        """The name of its result file."""
        return hashlib.sha256(repr((self.name, list(map(str, self.paths)), self.layout)).encode()).hexdigest()[:20]

    @cached_property
    def urls(self) -> list[Url]:
        """Those of its files that have to be fetched."""
        return urls_among(self.paths)

    def digest(self) -> str:
        """Changes when any of its files does."""
        return files_digest(self.paths)


Results = Iterable[tuple[WorkUnit, Arrays | None]]  #: each unit with its result, or with None if it failed


class Mode(Protocol):
    """A way of finding the galaxies to classify: `--catalog`, `--detect` or `--stamps`."""

    name: str
    options: Options
    units: list[WorkUnit]
    problems: dict[str, str]  #: by name, why a tile can have no unit
    notes: list[str]  #: lines for the summary
    tally: Tally  #: what is used of the inventory and what is passed over; it may grow until `merge` ends
    bytes_per_worker: int = 2**30

    def task(self, unit: WorkUnit) -> Task:
        """A call that any worker can make. Its result has the key "predictions", and any that `merge` needs."""

    def merge(self, results: Results, scratch: Path | None = None) -> CatalogueRows:
        """The catalogue's rows. What is too large for memory may go to a temporary file in `scratch`."""

    def inspect(self, unit: WorkUnit, result: Arrays, *, last: bool) -> None:
        """Look at each result as it comes, up to the `last`, and raise if it shows that the whole run is mistaken."""
        return None

    def identity(self) -> dict[str, Any]:
        """Whatever the results depend on, beside the options and the image files."""
        return {}


def layout_of(tile: Tile) -> list[Any]:
    """A `WorkUnit`'s layout for a tile."""
    return [(plane.band, [(layer.path, layer.hdu, layer.plane) for layer in plane.layers]) for plane in tile.planes]


def join_results(results: Results, empty: Arrays) -> tuple[Arrays, np.ndarray]:
    """The results end to end, and the number of the unit that each row came from. `empty` is a result with no rows."""
    parts = {unit.number: result for unit, result in results if result is not None}
    joined = {key: np.concatenate([empty[key], *(part[key] for part in parts.values())]) for key in empty}
    return joined, np.repeat(np.array(list(parts), int), [len(part["predictions"]) for part in parts.values()])
