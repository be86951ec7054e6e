"""Where on the sky each tile of a set of files lies. The headers of many files are cached between runs."""

import hashlib
import json
import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from faintmorph._version import __version__
from faintmorph.catalogs.coordinates import unit_vectors
from faintmorph.images.files import Group, find_groups
from faintmorph.images.surveys import Survey, built_in
from faintmorph.images.tiles import Layer, Plane, Tile, band_order, default_bands, describe
from faintmorph.runtime.atomic import atomic_write
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.executors import map_in_order, split_into_tasks, worker_count
from faintmorph.runtime.paths import PathLike, cache_folder, files_digest

_CACHE_FROM = 100  # groups of files; the headers of fewer are quick to read again
_GROUPS_PER_TASK = 200

# Two tiles show the same field if their centres and their radii agree this well.
_SAME_FIELD_OFFSET = 0.1  # of the radius
_SAME_FIELD_RADIUS_RATIO = (0.8, 1.25)

#: What the headers of a group of files say, in JSON's types: a list of footprints, or the fields of an `InputError`.
_Entry = list[dict[str, Any]] | dict[str, str]


@dataclass(frozen=True)
class Footprint:
    """A tile, and the smallest cone about its centre that holds it. Without a usable WCS, `problem` says why."""

    tile: Tile
    ra: float = math.nan
    dec: float = math.nan
    radius_deg: float = math.nan
    problem: str = ""


@dataclass(frozen=True)
class TileIndex:
    """The tiles among a set of files."""

    footprints: list[Footprint]
    broken: dict[str, str]  #: by name, why a tile cannot be used
    bands: list[str]  #: those wanted of every tile

    @cached_property
    def tiles(self) -> list[Tile]:
        """The tile of each footprint."""
        return [footprint.tile for footprint in self.footprints]

    @property
    def survey(self) -> Survey:
        """The commonest shipped profile among the tiles."""
        name = Counter(tile.reference.survey for tile in self.tiles).most_common(1)[0][0]
        return built_in().get(name, built_in()["generic"])

    @property
    def has_wcs(self) -> bool:
        """Whether any tile can be placed on the sky."""
        return any(not footprint.problem for footprint in self.footprints)

    def on_sky(self, advice: str) -> "TileIndex":
        """The index for finding sky positions, in which a tile with no usable WCS is broken, with this advice."""
        errors = {
            each.tile.name: InputError(each.tile.reference.science.path, f"{each.problem}; {advice}")
            for each in self.footprints
            if each.problem
        }
        if not self.has_wcs:
            raise next(iter(errors.values()))
        placed = [footprint for footprint in self.footprints if not footprint.problem]
        return TileIndex(placed, self.broken | {name: str(error) for name, error in errors.items()}, self.bands)


def footprint_of(tile: Tile) -> Footprint:
    """Find where a tile lies."""
    plane = tile.reference
    if unmatched := [other for other in tile.planes if not (other.wcs and plane.wcs) and other.shape != plane.shape]:
        raise InputError(
            unmatched[0].science.path, "has another shape than the other bands, and no WCS to match them by"
        )
    if not plane.wcs:
        return Footprint(tile, problem="has no celestial WCS")
    if plane.stale_wcs:
        return Footprint(tile, problem="still has the WCS of the tile that it was cut from")
    # The centre comes first, then the corners and the middles of the edges.
    height, width = plane.shape
    x, y = np.meshgrid(np.array([width / 2, 0, width]) - 0.5, np.array([height / 2, 0, height]) - 0.5)
    ra, dec = plane.grid().to_sky(x.ravel(), y.ravel())
    points = unit_vectors(ra, dec)
    longest_chord = np.linalg.norm(points - points[0], axis=1).max()
    radius = np.degrees(2 * np.arcsin(longest_chord / 2))
    if not np.isfinite(radius):
        raise InputError(plane.science.path, "has a WCS that puts its corners off the sky")
    return Footprint(tile, float(ra[0]), float(dec[0]), float(radius))


def _read_entries(groups: Sequence[Group], survey: Survey | None) -> list[_Entry]:
    """Read the headers of each group of files."""
    entries: list[_Entry] = []
    for group in groups:
        try:
            entries.append([asdict(footprint_of(tile)) for tile in describe(group, survey)])
        except InputError as error:
            entries.append({"source": error.source, "cause": error.cause})
    return entries


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    """A dataclass's fields, with the tuples that JSON turned into lists."""
    return {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}


def _plane_from_json(fields: dict[str, Any]) -> Plane:
    fields = _with_tuples(fields)
    for role in ("science", "weight", "mask", "psf", "seeing_map"):
        if fields[role]:
            fields[role] = Layer(**_with_tuples(fields[role]))
    return Plane(**fields)


def _footprint_from_json(fields: dict[str, Any]) -> Footprint:
    tile = Tile(fields["tile"]["name"], tuple(map(_plane_from_json, fields["tile"]["planes"])))
    return Footprint(tile, fields["ra"], fields["dec"], fields["radius_deg"], fields["problem"])


def _cache_file(paths: list[PathLike], survey: Survey | None) -> Path:
    digest = hashlib.sha256(f"{paths}{survey}{__version__}".encode()).hexdigest()
    return cache_folder() / f"index-{digest[:16]}.json"


def _cached_entries(groups: list[Group], survey: Survey | None, workers: int | None, file: Path) -> list[_Entry]:
    """`_read_entries`, in parallel, and only for the groups that have changed or failed since `file` was written."""
    cached: dict[str, _Entry] = {}
    with suppress(OSError, ValueError):
        cached = json.loads(file.read_bytes())
    digests = [files_digest(group.paths) for group in groups]
    stale = [number for number, digest in enumerate(digests) if not isinstance(cached.get(digest), list)]
    batches = [stale[span] for span in split_into_tasks(len(stale), _GROUPS_PER_TASK)]
    tasks = [partial(_read_entries, [groups[number] for number in batch], survey) for batch in batches]
    for batch, entries in zip(batches, map_in_order(tasks, workers=worker_count(workers)), strict=True):
        for number, entry in zip(batch, entries, strict=True):
            cached[digests[number]] = entry
    if stale:
        with suppress(OSError, InputError):  # a cache that cannot be written only costs time
            file.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(file) as scratch:
                scratch.write_text(json.dumps({digest: cached[digest] for digest in digests}), "utf-8")
    return [cached[digest] for digest in digests]


def _find_footprints(
    images: Sequence[PathLike], survey: Survey | None, workers: int | None
) -> tuple[list[Footprint], dict[str, InputError]]:
    """The tiles that can be used, and by name the error of each that cannot."""
    # A path that does not exist stays as it was typed, for the error that names it.
    paths = [os.path.abspath(path) if Path(path).exists() else path for path in images]  # noqa: PTH100
    groups = find_groups(paths)
    if pictures := [file.path for group in groups for file in group.files if file.is_picture and file.named]:
        raise InputError(pictures[0], "is a picture, which has no WCS; use --stamps and --stretch")
    groups = [group for group in groups if not group.files[0].is_picture]
    if len(groups) < _CACHE_FROM:
        entries = _read_entries(groups, survey)
    else:
        entries = _cached_entries(groups, survey, workers, _cache_file(paths, survey))

    footprints: list[Footprint] = []
    errors = {}
    for group, entry in zip(groups, entries, strict=True):
        if isinstance(entry, list):
            footprints += map(_footprint_from_json, entry)
        else:
            errors[group.name] = InputError(**entry)
    return footprints, errors


def _bands_present(footprints: Sequence[Footprint]) -> list[str]:
    """Every band that any tile has, from blue to red."""
    return sorted({band for footprint in footprints for band in footprint.tile.bands}, key=band_order)


def _same_fields(footprints: Sequence[Footprint], numbers: list[int]) -> Iterator[tuple[int, int]]:
    """The pairs among these `numbers`, in order, whose footprints have nearly the same centre and size."""
    ra, dec = np.array([(footprints[number].ra, footprints[number].dec) for number in numbers]).reshape(-1, 2).T
    centres = unit_vectors(ra, dec)
    smallest, largest = _SAME_FIELD_RADIUS_RATIO
    for place, first in enumerate(numbers):
        radius = footprints[first].radius_deg
        separations = np.linalg.norm(centres[place + 1 :] - centres[place], axis=1)
        for near in np.flatnonzero(separations < _SAME_FIELD_OFFSET * np.radians(radius)):
            second = numbers[place + 1 + near]
            if smallest < footprints[second].radius_deg / radius < largest:
                yield first, second


def _join_bands(footprints: list[Footprint]) -> list[Footprint]:
    """Join tiles that show the same field in different bands, though their names did not say so."""
    band_count = len(_bands_present(footprints))
    incomplete = [
        number
        for number, footprint in enumerate(footprints)
        if len(footprint.tile.planes) < band_count and not footprint.problem
    ]
    remaining = dict(enumerate(footprints))
    for first, second in _same_fields(footprints, incomplete):
        if first not in remaining or second not in remaining:
            continue
        planes = [*remaining[first].tile.planes, *remaining[second].tile.planes]
        planes.sort(key=lambda plane: band_order(plane.band))
        tile = Tile(remaining[first].tile.name, tuple(planes))
        if all(tile.bands) and len(set(tile.bands)) == len(tile.bands):  # every band is named, and none repeats
            remaining[first] = footprint_of(tile)
            del remaining[second]
    return list(remaining.values())


def _with_bands(footprint: Footprint, bands: Sequence[str], *, fall_back: bool) -> Footprint | None:
    """The footprint of a tile in these bands. With none of them it has none, or may `fall_back` on its default ones."""
    tile = footprint.tile.with_bands(bands)
    if not tile.planes and fall_back:
        tile = footprint.tile.with_bands(default_bands(footprint.tile.bands))
    if not tile.planes:
        return None
    if tile.reference is footprint.tile.reference:
        return replace(footprint, tile=tile)
    return footprint_of(tile)


def build_index(
    images: Sequence[PathLike], survey: Survey | None, bands: Sequence[str] | None, workers: int | None
) -> TileIndex:
    """Find and describe the tiles among files and folders, keeping the bands asked for or else the default ones."""
    label = ", ".join(map(str, images))
    footprints, errors = _find_footprints(images, survey, workers)
    if not footprints:
        raise next(iter(errors.values()), InputError(label, "holds no FITS images"))
    footprints = _join_bands(footprints)

    present = _bands_present(footprints)
    named = [band for band in present if band]
    wanted = list(bands or default_bands(present))
    absent = [band for band in wanted if band not in present]
    if absent and named:
        raise InputError(label, f"has no band {absent[0]}, only {', '.join(named)}")
    usable = [kept for footprint in footprints if (kept := _with_bands(footprint, wanted, fall_back=not bands))]
    if not usable:
        raise InputError(label, f"has no optical band, only {', '.join(present)}")
    return TileIndex(usable, {name: str(error) for name, error in errors.items()}, wanted)
