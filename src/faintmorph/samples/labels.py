"""Label tables: a file and its labels for each galaxy."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from faintmorph.catalogs.arrow import to_astropy
from faintmorph.catalogs.columns import find_column, find_redshift, has_positions
from faintmorph.catalogs.coordinates import PixelPositions, Positions
from faintmorph.catalogs.formats import open_table
from faintmorph.catalogs.ids import as_integers, ungrouped
from faintmorph.images.files import parse_urls
from faintmorph.images.tiles import Tile
from faintmorph.inference.output_kinds import Category, Output, label_numbers
from faintmorph.inference.outputs import EDGE_ON, LATE_TYPE, SCHEMES, reported
from faintmorph.pipeline.assignment import NO_TILE, assign_tiles
from faintmorph.pipeline.footprints import build_index
from faintmorph.runtime.errors import InputError, printable
from faintmorph.runtime.paths import PathLike
from faintmorph.runtime.remote.urls import urls_among
from faintmorph.samples.folds import fingerprint, fold_of

# The cuts of Vega-Ferrero et al. (2021) leave out galaxies whose class is in doubt.
_TTYPE_MARGIN = 0.5  # about a T-type of 0
_EDGE_ON_MARGIN = 0.4  # about a probability of one half

_ENOUGH_EDGE_ON = 20  # fewer edge-on galaxies than this could all be late types by chance


def paper_ltg(ttype: np.ndarray) -> np.ndarray:
    """1 or 0 by the cut of Vega-Ferrero et al. (2021), |T| > 0.5; NaN within it."""
    return np.where(np.abs(ttype) > _TTYPE_MARGIN, ttype > 0, np.nan)


def paper_edge_on(probability: np.ndarray) -> np.ndarray:
    """1 or 0 by the cuts of Vega-Ferrero et al. (2021), above 0.9 and below 0.1; NaN between them."""
    return np.where(np.abs(probability - 0.5) > _EDGE_ON_MARGIN, probability > 0.5, np.nan)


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
    ra: np.ndarray
    dec: np.ndarray
    x: np.ndarray
    y: np.ndarray
    shares_file: np.ndarray  #: its file is a field that holds other rows' galaxies too
    tile: np.ndarray  #: for a row that names no file, the `Tile` that it lies on, whose reference band is `file`
    targets: dict[str, np.ndarray]  #: the label for each of a model's outputs, by the output's name

    def __len__(self) -> int:
        return len(self.file)

    def __getitem__(self, rows: Any) -> Labels:
        columns = {name: getattr(self, name)[rows] for name in _ARRAYS}
        return Labels(**columns, targets={name: values[rows] for name, values in self.targets.items()})

    def table_names(self) -> str:
        """The names of the tables that the rows came from, for a message."""
        return ", ".join(sorted(set(self.sample)))

    def paths(self) -> Iterator[str]:
        """Every image file that the rows lead to."""
        yield from self.file
        for tile in {id(tile): tile for tile in self.tile if tile}.values():
            yield from tile.paths

    def fingerprints(self) -> np.ndarray:
        """For each galaxy (n, 2), a hash of its id and one of its file, so that neither renaming hides it.

        The hash of a file that several galaxies share takes in the position too.
        """
        of_file = {file: fingerprint(Path(file).read_bytes()) for file in set(self.file)}
        hashes = []
        for row, (name, file) in enumerate(zip(self.id, self.file, strict=True)):
            position = f"{self.ra[row]:.5f} {self.dec[row]:.5f} {self.x[row]:.0f} {self.y[row]:.0f}"
            pixels = fingerprint(f"{of_file[file]} {position}".encode()) if self.shares_file[row] else of_file[file]
            hashes.append((fingerprint(name.encode()), pixels))
        return np.array(hashes, np.uint64).reshape(-1, 2)


_ARRAYS = [field.name for field in fields(Labels) if field.name != "targets"]


class _LabelTable:
    """One table's columns, found in any letter case and punctuation. A column that it lacks reads as blank."""

    def __init__(self, path: Path, text_columns: Iterable[str]) -> None:
        self._reader = open_table(path)
        verbatim = [column for name in text_columns if (column := find_column(self._reader, [name]))]
        table = to_astropy(self._reader.read(verbatim=verbatim))
        self.path, self._rows = path, len(table)
        self._columns = {name: np.ma.asarray(table[name]) for name in table.colnames}

    def __len__(self) -> int:
        return self._rows

    def __contains__(self, name: str) -> bool:
        return find_column(self._reader, [name]) is not None

    def text(self, name: str) -> np.ndarray:
        if (column := find_column(self._reader, [name])) is None:
            return np.full(len(self), "", object)
        return np.ma.filled(self._columns[column].astype(str), "").astype(object)

    def numbers(self, name: str, parse: Callable[[Any], np.ndarray] = label_numbers) -> np.ndarray:
        try:
            return parse(self.text(name))
        except ValueError as error:
            raise InputError(self.path, f"column {name} {error}") from error

    def ids(self) -> list[str]:
        """Each id as text, or "". A whole number reads alike however it was saved, since it decides the fold."""
        typed = pa.chunked_array([[each or None for each in self.text("id")]], pa.string())
        return list(as_integers(ungrouped(typed)).cast(pa.string()).fill_null("").to_pylist())

    def redshifts(self) -> np.ndarray:
        column = find_redshift(self._reader, ["z"])
        return self.numbers(column) if column else np.full(len(self), np.nan)

    def positions(self) -> np.ndarray:
        """RA, Dec, x and y, shaped (4, row), with NaN for those that it lacks."""
        found = np.full((4, len(self)), np.nan)
        if has_positions(self._reader):
            on_sky = Positions(self._reader)
            found[:2] = on_sky(self._reader.read(on_sky.columns))
        if in_pixels := PixelPositions.find(self._reader):
            found[2:] = in_pixels(self._reader.read(in_pixels.columns))
        return found


def _tiles_of(path: Path, positions: np.ndarray, images: Sequence[PathLike]) -> list[Tile]:
    """The tile of each row of a table that names no files. A row that is on none gets the first, and fails there."""
    ra, dec, x, _ = positions
    if np.isnan(ra).all() and np.isnan(x).all():
        raise InputError(path, "a label table needs a column `file`, or positions: ra and dec, or x and y")
    if not images and not (path.parent / "images").is_dir():
        raise InputError(path, "has no column `file`, and no folder `images` beside it; pass --images")
    if urls := urls_among(parse_urls(images)):
        raise InputError(urls[0], "is a URL, and labelled images must be local files; `cutouts` makes them from URLs")
    index = build_index(images or [path.parent / "images"], None, None, None)
    if index.broken:
        raise InputError(path, f"its images cannot all be read: {next(iter(index.broken.values()))}")
    numbers = assign_tiles(index.footprints, ra, dec)
    if (numbers == NO_TILE).all() and not (len(index.tiles) == 1 and np.isfinite(x).any()):
        raise InputError(path, "has no row on the images: they need RA and Dec and a WCS, or to be one field")
    return [index.tiles[max(number, 0)] for number in numbers]


def _read_one(
    path: Path, name: str, stretch: str | None, outputs: Sequence[Output], images: Sequence[PathLike]
) -> Labels:
    # A category's values may look like numbers or booleans, and must still be read as they are written.
    table = _LabelTable(path, ["id", "file", *(output.name for output in outputs if isinstance(output, Category))])
    label_columns = [*(output.name for output in outputs), "ttype", "p_edge_on"]
    if not any(column in table for column in label_columns):
        raise InputError(path, "a label table needs the columns file, ltg and edge_on")
    if not len(table):
        raise InputError(path, "has no rows")

    targets = {output.name: table.numbers(output.name, output.parse_labels) for output in outputs}
    ttype, p_edge_on, mock = table.numbers("ttype"), table.numbers("p_edge_on"), table.numbers("mock") == 1
    # The cuts of Vega-Ferrero et al. (2021) make the labels of a table that has only the measures.
    if LATE_TYPE.name not in table:
        targets[LATE_TYPE.name] = paper_ltg(ttype)
    if EDGE_ON.name not in table:
        targets[EDGE_ON.name] = paper_edge_on(p_edge_on)
    # Where every edge-on galaxy is called late type, as in Galaxy Zoo, that label says nothing about lenticulars.
    ltg, edge_on = targets[LATE_TYPE.name], targets[EDGE_ON.name] == 1
    edge_on_types = ltg[edge_on & np.isfinite(ltg)]
    if len(edge_on_types) >= _ENOUGH_EDGE_ON and edge_on_types.all() and "ttype" not in table and not mock.any():
        ltg[edge_on] = np.nan

    ra, dec, x, y = positions = table.positions()
    tiles = np.full(len(table), None, object)
    if "file" in table:
        files = [path.parent / file.replace("\\", "/") for file in table.text("file")]
    else:
        tiles[:] = _tiles_of(path, positions, images)
        files = [Path(tile.reference.science.path) for tile in tiles]
    if absent := [file for file in files if not file.is_file()]:
        raise InputError(path, f"{len(absent)} of its files do not exist, the first being {absent[0]}")
    places = {(file, f"{place}") for file, *place in zip(files, ra, dec, x, y, strict=True)}
    galaxies_in = Counter(file for file, _ in places)
    shares_file = np.array([galaxies_in[file] > 1 or "file" not in table for file in files])
    ids = [
        given or printable(f"{file.stem}:{row + 1}" if shares_file[row] else file.stem)
        for row, (given, file) in enumerate(zip(table.ids(), files, strict=True))
    ]
    return Labels(
        sample=np.full(len(table), name, object),
        file=np.array(list(map(str, files)), object),
        id=np.array(ids, object),
        fold=np.array(list(map(fold_of, ids))),
        stretch=np.array([each or stretch or "" for each in table.text("stretch")], object),
        survey=table.text("survey"),
        mock=mock,
        z=table.redshifts(),
        ttype=ttype,
        p_edge_on=p_edge_on,
        ra=ra,
        dec=dec,
        x=x,
        y=y,
        shares_file=shares_file,
        tile=tiles,
        targets=targets,
    )


def _sample_names(paths: Sequence[Path]) -> list[str]:
    names = [printable(path.absolute().parent.name if path.stem == "labels" else path.stem) for path in paths]
    return [name if names.count(name) == 1 else f"{name}-{at + 1}" for at, name in enumerate(names)]


def read_labels(
    tables: Iterable[PathLike],
    outputs: Sequence[Output] = SCHEMES,
    *,
    stretch: str | None = None,
    images: Sequence[PathLike] = (),
) -> Labels:
    """Read the labels for a model's `outputs` from tables, or from folders that hold a labels.csv.

    Files are relative to their table. One with no column of files has positions on `images`, by default the folder
    `images` beside it. An output that a table has no column for is unknown in all its rows.
    """
    paths = [path / "labels.csv" if path.is_dir() else path for path in map(Path, tables)]
    names = _sample_names(paths)
    parts = [_read_one(path, name, stretch, reported(outputs), images) for path, name in zip(paths, names, strict=True)]
    columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS}
    targets = {name: np.concatenate([part.targets[name] for part in parts]) for name in parts[0].targets}
    return Labels(**columns, targets=targets)
