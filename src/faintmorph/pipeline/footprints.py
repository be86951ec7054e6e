"""Where on the sky each tile of a set of files lies. The headers of many files are cached between runs."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Sequence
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

_CACHE_FROM = 100  # groups of files
_GROUPS_PER_TASK = 200


@dataclass(frozen=True)
class Footprint:
    """A tile, and the smallest cone about its centre that holds it."""

    tile: Tile
    ra: float
    dec: float
    radius_deg: float


@dataclass(frozen=True)
class TileIndex:
    """`broken` gives, by name, why a tile cannot be used. `bands` are those wanted of every tile."""

    footprints: list[Footprint]
    broken: dict[str, str]
    bands: list[str]

    @cached_property
    def tiles(self) -> list[Tile]:
        """The tile of each footprint."""
        return [footprint.tile for footprint in self.footprints]

    @property
    def survey(self) -> Survey:
        """The commonest shipped profile among the tiles."""
        name = Counter(tile.reference.survey for tile in self.tiles).most_common(1)[0][0]
        return built_in().get(name, built_in()["generic"])


def footprint_of(tile: Tile) -> Footprint:
    """Find where a tile lies, refusing one whose WCS is absent or plainly not its own."""
    plane = tile.reference
    if not plane.wcs:
        raise InputError(plane.science.path, "has no celestial WCS; if it shows one centred galaxy, use --stamps")
    if plane.stale_wcs:
        raise InputError(plane.science.path, "still has the WCS of the tile that it was cut from; use --stamps")
    if without_wcs := [other for other in tile.planes if not other.wcs and other.shape != plane.shape]:
        raise InputError(without_wcs[0].science.path, "has no celestial WCS, and another shape than the other bands")
    x, y = np.meshgrid(*(np.array([length / 2, 0, length]) - 0.5 for length in plane.shape[::-1]))
    ra, dec = plane.grid().to_sky(x.ravel(), y.ravel())
    points = unit_vectors(ra, dec)
    radius = np.degrees(2 * np.arcsin(np.linalg.norm(points - points[0], axis=1).max() / 2))
    if not np.isfinite(radius):
        raise InputError(plane.science.path, "has a WCS that puts its corners off the sky")
    return Footprint(tile, float(ra[0]), float(dec[0]), float(radius))


def _describe_all(groups: Sequence[Group], survey: Survey | None) -> list[Any]:
    """For each group its tiles in JSON's types, or why it has none."""
    results: list[Any] = []
    for group in groups:
        try:
            results.append([asdict(footprint_of(tile)) for tile in describe(group, survey)])
        except InputError as error:
            results.append({"source": error.source, "cause": error.cause})
    return results


def _tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}


def _restore(entry: dict[str, Any]) -> Footprint:
    planes = []
    for plane in entry["tile"]["planes"]:
        layers: dict[str, Any] = {
            role: plane[role] and Layer(**_tuples(plane[role])) for role in ("science", "weight", "mask")
        }
        planes.append(Plane(**_tuples(plane) | layers))
    return Footprint(**{**entry, "tile": Tile(entry["tile"]["name"], tuple(planes))})


def _describe_with_cache(groups: list[Group], survey: Survey | None, workers: int | None, identity: str) -> list[Any]:
    if len(groups) < _CACHE_FROM:
        return _describe_all(groups, survey)
    file = cache_folder() / f"index-{hashlib.sha256(f'{identity}{survey}{__version__}'.encode()).hexdigest()[:16]}.json"
    known: dict[str, Any] = {}
    with suppress(OSError, ValueError):
        known = json.loads(file.read_bytes())
    keys = [files_digest(group.paths) for group in groups]
    stale = [at for at, key in enumerate(keys) if not isinstance(known.get(key), list)]
    batches = [stale[span] for span in split_into_tasks(len(stale), _GROUPS_PER_TASK)]
    tasks = [partial(_describe_all, [groups[at] for at in batch], survey) for batch in batches]
    for batch, results in zip(batches, map_in_order(tasks, workers=worker_count(workers)), strict=True):
        known.update(zip((keys[at] for at in batch), results, strict=True))
    if stale:
        with suppress(OSError, InputError):  # a cache that cannot be written only costs time
            file.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(file) as scratch:
                scratch.write_text(json.dumps({key: known[key] for key in keys}), "utf-8")
    return [known[key] for key in keys]


def _join_bands(tiles: list[Footprint]) -> list[Footprint]:
    """Join tiles that show the same field in different bands, though their names did not say so."""
    every = {plane.band for footprint in tiles for plane in footprint.tile.planes}
    lacking = [at for at, footprint in enumerate(tiles) if len(footprint.tile.planes) < len(every)]
    points = unit_vectors(*np.array([(tiles[at].ra, tiles[at].dec) for at in lacking]).reshape(-1, 2).T)
    joined: dict[int, Footprint] = dict(enumerate(tiles))
    for order, at in enumerate(lacking):
        near = np.linalg.norm(points[order + 1 :] - points[order], axis=1) < np.radians(tiles[at].radius_deg) / 10
        for other in np.array(lacking[order + 1 :], int)[near].tolist() if at in joined else []:
            planes = (*joined[at].tile.planes, *tiles[other].tile.planes)
            bands = [plane.band for plane in planes]
            alike = 0.8 < tiles[other].radius_deg / tiles[at].radius_deg < 1.25
            if other in joined and alike and all(bands) and len(set(bands)) == len(bands):
                ordered = tuple(sorted(planes, key=lambda plane: band_order(plane.band)))
                joined[at] = footprint_of(Tile(tiles[at].tile.name, ordered))
                del joined[other]
    return list(joined.values())


def build_index(
    images: Sequence[PathLike], survey: Survey | None, bands: Sequence[str] | None, workers: int | None
) -> TileIndex:
    """Find and describe the tiles among files and folders, keeping the bands asked for or else the default ones."""
    paths = [os.path.abspath(path) if Path(path).exists() else path for path in images]  # noqa: PTH100
    label = ", ".join(map(str, images))
    groups = find_groups(paths)
    if pictures := [file.path for group in groups for file in group.files if file.is_picture and file.named]:
        raise InputError(pictures[0], "is a picture, which has no WCS; use --stamps and --stretch")
    groups = [group for group in groups if not group.files[0].is_picture]
    described = _describe_with_cache(groups, survey, workers, str(paths))
    broken = {
        group.name: InputError(**each) for group, each in zip(groups, described, strict=True) if isinstance(each, dict)
    }
    tiles = _join_bands([_restore(entry) for each in described if isinstance(each, list) for entry in each])
    if not tiles:
        raise next(iter(broken.values()), InputError(label, "holds no FITS images"))

    present = sorted({plane.band for footprint in tiles for plane in footprint.tile.planes}, key=band_order)
    wanted = list(bands or default_bands(present))
    if (absent := [band for band in wanted if band not in present]) and any(present):
        raise InputError(label, f"has no band {absent[0]}, only {', '.join(filter(None, present))}")
    kept = []
    for footprint in tiles:
        tile = footprint.tile.with_bands(wanted)
        if not tile.planes and not bands:
            tile = footprint.tile.with_bands(default_bands(footprint.tile.bands))
        if tile.planes:
            kept.append(
                replace(footprint, tile=tile) if tile.reference is footprint.tile.reference else footprint_of(tile)
            )
    if not kept:
        raise InputError(label, f"has no optical band, only {', '.join(present)}")
    return TileIndex(kept, {name: str(error) for name, error in broken.items()}, wanted)
