"""Label tables, and the split of their galaxies into a test fifth and five folds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from faintmorph.runtime.errors import InputError
from faintmorph.runtime.paths import PathLike
from faintmorph.samples.folds import fingerprint, fold_of

SCHEMES = ("ltg", "edge_on")

_ENOUGH_EDGE_ON = 20
_WORDS = {"": "nan", "True": "1", "False": "0"}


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
    ltg: np.ndarray
    edge_on: np.ndarray
    z: np.ndarray
    ttype: np.ndarray
    p_edge_on: np.ndarray

    def __len__(self) -> int:
        return len(self.file)

    def __getitem__(self, rows: Any) -> "Labels":
        return Labels(**{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    def fingerprints(self) -> np.ndarray:
        """For each galaxy (n, 2), a hash of its id and one of its file, so that neither renaming hides it."""
        pairs = zip(self.id, self.file, strict=True)
        hashes = [(fingerprint(name.encode()), fingerprint(Path(file).read_bytes())) for name, file in pairs]
        return np.array(hashes, np.uint64).reshape(-1, 2)


def _read_one(path: Path, name: str, stretch: str | None) -> dict[str, np.ndarray]:
    from faintmorph.catalogs.formats import read_table  # not at the top: workers want only this module's constants

    table = read_table(path, verbatim=("id", "file"))
    columns = {column.lower(): np.ma.asarray(table[column]) for column in table.colnames}
    if "file" not in columns or not {*SCHEMES, "ttype", "p_edge_on"} & set(columns):
        raise InputError(path, "a label table needs the columns file, ltg and edge_on")
    if not len(table):
        raise InputError(path, "has no rows")

    def text(column: str) -> np.ndarray:
        return np.ma.filled(columns.get(column, np.full(len(table), "")).astype(str), "").astype(object)

    def numbers(column: str) -> np.ndarray:
        try:
            return np.array([float(_WORDS.get(each) or each) for each in text(column)])
        except ValueError as error:
            raise InputError(path, f"column {column}: {error}") from error

    result = {column: numbers(column) for column in (*SCHEMES, "z", "ttype", "p_edge_on")}
    for scheme in SCHEMES:
        if wrong := set(result[scheme][np.isfinite(result[scheme])]) - {0, 1}:
            raise InputError(path, f"column {scheme} must be 0, 1 or blank, but holds {min(wrong):g}")
    # The paper's cuts make the labels of a table that has only the measures.
    measured = {"ltg": paper_ltg(result["ttype"]), "edge_on": paper_edge_on(result["p_edge_on"])}
    result |= {scheme: measured[scheme] for scheme in SCHEMES if scheme not in columns}
    # Where every edge-on galaxy is called late type, as in Galaxy Zoo, that label says nothing about lenticulars.
    called = result["ltg"][(result["edge_on"] == 1) & np.isfinite(result["ltg"])]
    mock = numbers("mock") == 1
    if len(called) >= _ENOUGH_EDGE_ON and called.all() and "ttype" not in columns and not mock.any():
        result["ltg"][result["edge_on"] == 1] = np.nan

    files = [path.parent / file.replace("\\", "/") for file in text("file")]
    if absent := [file for file in files if not file.is_file()]:
        raise InputError(path, f"{len(absent)} of its files do not exist, the first being {absent[0]}")
    ids = [given or file.stem for given, file in zip(text("id"), files, strict=True)]
    return {
        **result,
        "sample": np.full(len(table), name, object),
        "file": np.array(list(map(str, files)), object),
        "id": np.array(ids, object),
        "fold": np.array(list(map(fold_of, ids))),
        "stretch": np.array([each or stretch or "" for each in text("stretch")], object),
        "survey": text("survey"),
        "mock": mock,
    }


def _sample_names(paths: Sequence[Path]) -> list[str]:
    names = [path.absolute().parent.name if path.stem == "labels" else path.stem for path in paths]
    return [name if names.count(name) == 1 else f"{name}-{at + 1}" for at, name in enumerate(names)]


def read_labels(tables: Iterable[PathLike], *, stretch: str | None = None) -> Labels:
    """Read label tables, or folders that hold a labels.csv. Files are relative to their table."""
    paths = [path / "labels.csv" if path.is_dir() else path for path in map(Path, tables)]
    parts = [_read_one(path, name, stretch) for path, name in zip(paths, _sample_names(paths), strict=True)]
    return Labels(**{field.name: np.concatenate([part[field.name] for part in parts]) for field in fields(Labels)})
