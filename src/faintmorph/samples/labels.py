"""Label tables: a file and its known answers for each galaxy."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from faintmorph.catalogs.formats import read_table
from faintmorph.inference.outputs import EDGE_ON, LATE_TYPE, SCHEMES, Output, label_numbers, reported
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.paths import PathLike
from faintmorph.samples.folds import fingerprint, fold_of

_ENOUGH_EDGE_ON = 20


def paper_ltg(ttype: np.ndarray) -> np.ndarray:
    """1 or 0 by the paper's cut, |T| > 0.5; NaN within it."""
    return np.where(np.abs(ttype) > 0.5, ttype > 0, np.nan)


def paper_edge_on(probability: np.ndarray) -> np.ndarray:
    """1 or 0 by the paper's cuts, above 0.9 and below 0.1; NaN between them."""
    return np.where(np.abs(probability - 0.5) > 0.4, probability > 0.5, np.nan)


@dataclass(frozen=True)
class Labels:
    """One row a galaxy, as parallel arrays. Unknown numbers are NaN. Index it to take some of the rows."""

    sample: np.ndarray  #: the name of the table that the row came from
    file: np.ndarray
    id: np.ndarray
    fold: np.ndarray
    stretch: np.ndarray
    survey: np.ndarray
    mock: np.ndarray
    z: np.ndarray
    ttype: np.ndarray
    p_edge_on: np.ndarray
    targets: dict[str, np.ndarray]  #: the label for each of a model's outputs, by the output's name

    def __len__(self) -> int:
        return len(self.file)

    def __getitem__(self, rows: Any) -> "Labels":
        columns = {name: getattr(self, name)[rows] for name in _ARRAYS}
        return Labels(**columns, targets={name: values[rows] for name, values in self.targets.items()})

    def fingerprints(self) -> np.ndarray:
        """For each galaxy (n, 2), a hash of its id and one of its file, so that neither renaming hides it."""
        pairs = zip(self.id, self.file, strict=True)
        hashes = [(fingerprint(name.encode()), fingerprint(Path(file).read_bytes())) for name, file in pairs]
        return np.array(hashes, np.uint64).reshape(-1, 2)


_ARRAYS = [field.name for field in fields(Labels) if field.name != "targets"]


def _read_one(path: Path, name: str, stretch: str | None, outputs: Sequence[Output]) -> Labels:
    table = read_table(path, verbatim=("id", "file"))
    columns = {column.lower(): np.ma.asarray(table[column]) for column in table.colnames}
    if "file" not in columns or not {*(output.name.lower() for output in outputs), "ttype", "p_edge_on"} & set(columns):
        raise InputError(path, "a label table needs the columns file, ltg and edge_on")
    if not len(table):
        raise InputError(path, "has no rows")

    def text(column: str) -> np.ndarray:
        return np.ma.filled(columns.get(column.lower(), np.full(len(table), "")).astype(str), "").astype(object)

    def numbers(column: str, parse: Callable[[Any], np.ndarray] = label_numbers) -> np.ndarray:
        try:
            return parse(text(column))
        except ValueError as error:
            raise InputError(path, f"column {column} {error}") from error

    targets = {output.name: numbers(output.name, output.parse_labels) for output in outputs}
    ttype, p_edge_on, mock = numbers("ttype"), numbers("p_edge_on"), numbers("mock") == 1
    # The cuts of Vega-Ferrero et al. (2021) make the labels of a table that has only the measures.
    if LATE_TYPE.name not in columns:
        targets[LATE_TYPE.name] = paper_ltg(ttype)
    if EDGE_ON.name not in columns:
        targets[EDGE_ON.name] = paper_edge_on(p_edge_on)
    # Where every edge-on galaxy is called late type, as in Galaxy Zoo, that label says nothing about lenticulars.
    ltg, edge_on = targets[LATE_TYPE.name], targets[EDGE_ON.name] == 1
    called = ltg[edge_on & np.isfinite(ltg)]
    if len(called) >= _ENOUGH_EDGE_ON and called.all() and "ttype" not in columns and not mock.any():
        ltg[edge_on] = np.nan

    files = [path.parent / file.replace("\\", "/") for file in text("file")]
    if absent := [file for file in files if not file.is_file()]:
        raise InputError(path, f"{len(absent)} of its files do not exist, the first being {absent[0]}")
    ids = [given or file.stem for given, file in zip(text("id"), files, strict=True)]
    return Labels(
        sample=np.full(len(table), name, object),
        file=np.array(list(map(str, files)), object),
        id=np.array(ids, object),
        fold=np.array(list(map(fold_of, ids))),
        stretch=np.array([each or stretch or "" for each in text("stretch")], object),
        survey=text("survey"),
        mock=mock,
        z=numbers("z"),
        ttype=ttype,
        p_edge_on=p_edge_on,
        targets=targets,
    )


def _sample_names(paths: Sequence[Path]) -> list[str]:
    names = [path.absolute().parent.name if path.stem == "labels" else path.stem for path in paths]
    return [name if names.count(name) == 1 else f"{name}-{at + 1}" for at, name in enumerate(names)]


def read_labels(
    tables: Iterable[PathLike], outputs: Sequence[Output] = SCHEMES, *, stretch: str | None = None
) -> Labels:
    """Read the labels for a model's `outputs` from tables, or from folders that hold a labels.csv.

    Files are relative to their table. An output that a table has no column for is unknown in all its rows.
    """
    paths = [path / "labels.csv" if path.is_dir() else path for path in map(Path, tables)]
    names = _sample_names(paths)
    parts = [_read_one(path, name, stretch, reported(outputs)) for path, name in zip(paths, names, strict=True)]
    columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS}
    targets = {name: np.concatenate([part.targets[name] for part in parts]) for name in parts[0].targets}
    return Labels(**columns, targets=targets)
