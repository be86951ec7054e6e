"""The three modes of `classify`, each as a set of tasks and a way to merge their results."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faintmorph.images.files import find_groups
from faintmorph.images.multiband import require_stretch
from faintmorph.inference.prediction import no_verdicts
from faintmorph.inference.status import Status
from faintmorph.pipeline import catalogue as out
from faintmorph.pipeline import tasks
from faintmorph.pipeline.assignment import NO_TILE, assign_tiles, rows_by_tile
from faintmorph.pipeline.footprints import TileIndex
from faintmorph.pipeline.targets import TargetList
from faintmorph.pipeline.tasks import Options, Result
from faintmorph.runtime.errors import InputError, SettingError
from faintmorph.runtime.executors import Task
from faintmorph.runtime.paths import PathLike, files_digest

_NO_COLUMNS = pa.table({})
_STAMPS_PER_TASK = 64
# Rough costs on one core, for --dry-run and for deciding whether worker processes are worth starting.
_SECONDS_PER_GALAXY, _SECONDS_PER_MEASUREMENT, _SECONDS_PER_STAMP = 1.2e-3, 2e-3, 6e-3
_SECONDS_PER_PIXEL, _SECONDS_PER_DETECTED_PIXEL = 8e-9, 1.2e-7


@dataclass(frozen=True)
class Unit:
    """One task. `rows` are the catalogue rows that its result must hold, where those are known beforehand."""

    name: str
    paths: Sequence[PathLike]
    make: Callable[[], Task]
    seconds: float
    size: int = 1
    rows: np.ndarray | None = None
    bands: str = ""

    @property
    def key(self) -> str:
        return hashlib.sha256(repr((self.name, list(map(str, self.paths)))).encode()).hexdigest()[:20]

    @property
    def stamp(self) -> str:
        return files_digest(self.paths)


#: What depends on the mode: leading columns, verdicts, tile names, each row's tile, kept columns.
Merged = tuple[pa.Table, np.ndarray, list[str], np.ndarray, pa.Table]


@dataclass
class Job:
    """`merge` takes each unit with its result, or None if it failed. `problems` are tiles that no task can reach."""

    units: list[Unit]
    merge: Callable[[Iterable[tuple[Unit, Result | None]]], Merged]
    identity: dict[str, Any] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    bytes_per_worker: int = 2**30


def _missing_tiles(galaxies: TargetList, chosen: np.ndarray, index: TileIndex) -> tuple[dict[str, str], np.ndarray]:
    """Tiles that the catalogue names and the images lack, and the rows that wait for them or for a broken tile.

    The names are only hints. One counts as missing if none of its galaxies lies on any image, apart from those in
    overlaps, and other hints do match the images' names.
    """
    lost = (chosen == NO_TILE) & np.isfinite(galaxies.ra)
    if galaxies.tile_hint is None or not lost.any():
        return {}, np.zeros(len(chosen), bool)

    def tally(hints: pa.ChunkedArray) -> dict[str, int]:
        return {each["values"]: each["counts"] for each in pc.value_counts(hints).to_pylist() if each["values"]}

    totals, absent = tally(galaxies.tile_hint), tally(galaxies.tile_hint.filter(lost))
    known = "\n".join([*(placed.tile.name for placed in index.tiles), *index.broken])
    if not any(name in known for name in totals):
        return {}, np.zeros(len(chosen), bool)
    missing = {
        name: f"has no images, and {count:,} galaxies of {galaxies.name} lie on it"
        for name, count in absent.items()
        if name not in known and 2 * count > totals[name]
    }
    awaited = [*missing, *(name for name in absent if any(name in broken for broken in index.broken))]
    waiting = pc.is_in(galaxies.tile_hint, pa.array(awaited, pa.string())).to_numpy(zero_copy_only=False)
    return missing, lost & waiting


def catalog_job(galaxies: TargetList, index: TileIndex, options: Options) -> Job:
    """A task for each tile that has galaxies."""
    chosen = assign_tiles(index.tiles, galaxies.ra, galaxies.dec)
    missing, waiting = _missing_tiles(galaxies, chosen, index)
    measure = galaxies.magnitude is None

    def make(number: int, rows: np.ndarray) -> Task:
        tile = index.tiles[number].tile
        sizes = galaxies.radii_in_pixels(rows, tile.reference.pixel_scale_arcsec)
        calibrated = tile.reference.zero_point is not None
        return partial(
            tasks.classify_rows, tile, galaxies.ra[rows], galaxies.dec[rows], sizes, measure and calibrated, options
        )

    units = []
    for number, rows in rows_by_tile(chosen).items():
        tile = index.tiles[number].tile
        pixels = sum(min(plane.shape[0], 60 * len(rows)) * plane.shape[1] for plane in tile.planes)
        each = _SECONDS_PER_GALAXY + _SECONDS_PER_MEASUREMENT * (measure or not galaxies.radius)
        bands = ",".join(plane.band for plane in tile.planes)
        seconds = pixels * _SECONDS_PER_PIXEL + each * len(rows)
        units.append(Unit(tile.name, tile.paths, partial(make, number, rows), seconds, len(rows), rows, bands))

    def merge(results: Iterable[tuple[Unit, Result | None]]) -> Merged:
        verdicts = no_verdicts(len(galaxies), Status.OFF_IMAGE)
        verdicts["status"][np.isnan(galaxies.ra)] = Status.BAD_POSITION
        verdicts["status"][waiting] = Status.NOT_RUN
        for unit, result in results:
            assert unit.rows is not None
            if result is None:
                verdicts["status"][unit.rows] = Status.NOT_RUN
            else:
                verdicts[unit.rows] = result["verdicts"][np.searchsorted(result["rows"], unit.rows)]
        copied = galaxies.copied

        def own(name: str) -> tuple[pa.Field, Any]:
            return copied.field(name), copied[name]

        leading = [
            own(galaxies.id) if galaxies.id else out.running_number(len(galaxies)),
            *out.position_columns(galaxies.ra, galaxies.dec),
            own(galaxies.magnitude) if galaxies.magnitude else out.measured_magnitude(verdicts),
            own(galaxies.radius) if galaxies.radius else out.measured_radius(verdicts),
        ]
        kept = copied.drop_columns(list(filter(None, (galaxies.id, galaxies.magnitude, galaxies.radius))))
        return out.as_table(leading), verdicts, [placed.tile.name for placed in index.tiles], chosen, kept

    job = Job(units, merge, {"catalogue": galaxies.digest()}, {**index.broken, **missing})
    job.notes += [
        f"No {what} column was found, so it is measured."
        for what in ("magnitude", "radius")
        if not getattr(galaxies, what)
    ]
    if not units and np.isfinite(galaxies.ra).any():
        first, near = int(np.argmax(np.isfinite(galaxies.ra))), index.tiles[0]
        job.notes.append(
            f"No row of {galaxies.name} lies on the images: it starts at RA {galaxies.ra[first]:.4f}, Dec "
            f"{galaxies.dec[first]:.4f}, and the WCS of {near.tile.name} is centred on {near.ra:.4f}, {near.dec:.4f}."
        )
    return job


def _joined(results: Iterable[tuple[Unit, Result | None]]) -> tuple[Result, np.ndarray]:
    """The results end to end, and the number of the unit that each row came from."""
    parts = {number: result for number, (_, result) in enumerate(results) if result is not None}
    if not parts:
        return {"verdicts": no_verdicts(0), "ra": np.empty(0), "dec": np.empty(0)}, np.empty(0, int)
    keys = next(iter(parts.values())).keys() - {"stamp"}
    joined = {key: np.concatenate([part[key] for part in parts.values()]) for key in keys}
    return joined, np.repeat(list(parts), [len(part["verdicts"]) for part in parts.values()])


def _measured_columns(result: Result) -> list[tuple[pa.Field, Any]]:
    verdicts, unknown = result["verdicts"], np.full(len(result["verdicts"]), np.nan)
    positions = out.position_columns(result.get("ra", unknown), result.get("dec", unknown))
    return [*positions, out.measured_magnitude(verdicts), out.measured_radius(verdicts)]


def detect_job(index: TileIndex, options: Options) -> Job:
    """A task for each tile. A source in an overlap is kept only from the tile that it lies deepest inside."""
    from faintmorph.pipeline.detecting import detect_and_classify

    units = [
        Unit(
            placed.tile.name,
            placed.tile.paths,
            partial(partial, detect_and_classify, placed.tile, options),
            float(np.prod(placed.tile.reference.shape)) * _SECONDS_PER_DETECTED_PIXEL,
            bands=",".join(plane.band for plane in placed.tile.planes),
        )
        for placed in index.tiles
    ]

    def merge(results: Iterable[tuple[Unit, Result | None]]) -> Merged:
        result, source = _joined(results)
        home = assign_tiles(index.tiles, result["ra"], result["dec"]) == source
        result = {key: values[home] for key, values in result.items()}
        leading = out.as_table([out.running_number(int(home.sum())), *_measured_columns(result)])
        return leading, result["verdicts"], [unit.name for unit in units], source[home], _NO_COLUMNS

    largest = max(int(np.prod(placed.tile.reference.shape)) for placed in index.tiles)
    return Job(units, merge, problems=dict(index.broken), bytes_per_worker=2**29 + 16 * largest)


def stamps_job(images: Sequence[PathLike], options: Options) -> Job:
    """A task for each few dozen stamps."""
    groups = find_groups(images)
    for group in groups:
        if group.files[0].is_picture:
            require_stretch(group.files[0].path, options.stretch)
    units = []
    for start in range(0, len(groups), _STAMPS_PER_TASK):
        some = groups[start : start + _STAMPS_PER_TASK]
        paths = [path for group in some for file in group.files for path in (file.path, *file.companions.values())]
        task = partial(partial, tasks.classify_stamps, some, options)
        units.append(
            Unit(f"{len(some)} stamps from {some[0].name}", paths, task, _SECONDS_PER_STAMP * len(paths), len(some))
        )
    notes: list[str] = []

    def merge(results: Iterable[tuple[Unit, Result | None]]) -> Merged:
        result, _ = _joined(results)
        if not len(result["verdicts"]):
            raise InputError(", ".join(map(str, images)), "holds no images, only tables or weight maps")
        errors = [InputError(*each) for each in zip(result["source"], result["cause"], strict=True) if each[1]]
        if len(errors) == len(result["verdicts"]):
            raise errors[0]
        notes.extend(
            list(map(str, errors[:10])) + [f"... and {len(errors) - 10} more unreadable stamps."] * (len(errors) > 10)
        )
        files = out.column("FILE", result["path"], None, "The galaxy's file; the first, if it has one for each band")
        leading = out.as_table([files, *_measured_columns(result)])
        return leading, result["verdicts"], result["tile"].tolist(), np.arange(len(result["tile"])), _NO_COLUMNS

    return Job(units, merge, notes=notes)


def arrays_job(stamps: Any, options: Options) -> Job:
    """An array (y, x), (n, y, x) or (n, band, y, x), or a list of stamps. With `bands`, (band, y, x) is one galaxy."""
    if options.stretch:
        raise SettingError("arrays must be in linear flux; `stretch` is for picture files")
    if isinstance(stamps, np.ndarray) and (
        stamps.ndim == 2 or (stamps.ndim == 3 and len(options.bands) == len(stamps) > 1)
    ):
        stamps = stamps[None]
    cubes = [stamp[None] if np.ndim(stamp) == 2 else stamp for stamp in stamps]
    for cube in cubes:
        if np.ndim(cube) != 3 or min(cube.shape[1:]) < 5 or cube.dtype.kind not in "fiu":
            shape = np.shape(cube)
            raise InputError("the array", f"each stamp must be numbers shaped (y, x) or (band, y, x), not {shape}")
    units = []
    for start in range(0, len(cubes), _STAMPS_PER_TASK):
        some = cubes[start : start + _STAMPS_PER_TASK]
        task = partial(partial, tasks.classify_arrays, some, options)
        units.append(Unit(f"stamps from {start}", [], task, _SECONDS_PER_STAMP * len(some) / 2, len(some)))

    def merge(results: Iterable[tuple[Unit, Result | None]]) -> Merged:
        result, _ = _joined(results)
        count = len(result["verdicts"])
        leading = out.as_table([out.running_number(count), *_measured_columns(result)])
        return leading, result["verdicts"], [], np.full(count, NO_TILE), _NO_COLUMNS

    return Job(units, merge)
