"""Which image each row of a table of x and y lies on, by the name that the table gives."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PureWindowsPath

import numpy as np
import pyarrow as pa

from faintmorph.images.tiles import Tile
from faintmorph.pipeline.assignment import NO_TILE
from faintmorph.pipeline.targets import TargetList
from faintmorph.runtime.errors import InputError


def _tiles_by_name(tiles: Sequence[Tile]) -> dict[tuple[str, ...], set[int]]:
    """The tiles that each name could mean: a tile's own name, or the last parts of the path of one of its files."""
    by_path: dict[tuple[str, ...], set[int]] = defaultdict(set)
    by_name: dict[tuple[str, ...], set[int]] = defaultdict(set)
    for number, tile in enumerate(tiles):
        by_name[(tile.name,)].add(number)
        for plane in tile.planes:
            parts = PureWindowsPath(plane.science.path).parts
            for start in range(len(parts)):
                by_path[parts[start:]].add(number)
    return {**by_path, **by_name}


def _named_tile(name: str, known: dict[tuple[str, ...], set[int]], table: str) -> int:
    """The tile whose path has the longest ending in common with this name."""
    parts = PureWindowsPath(name.strip()).parts
    numbers = next(filter(None, (known.get(parts[start:]) for start in range(len(parts)))), {NO_TILE})
    if len(numbers) > 1:
        raise InputError(table, f"names the image {name}, which could be any of {len(numbers)}; give more of its path")
    return min(numbers)


def assign_by_name(tiles: Sequence[Tile], targets: TargetList) -> tuple[np.ndarray, list[str]]:
    """For each position in pixels the index of its tile, or `NO_TILE`; and the table's names that match no tile.

    Of several tiles, the table must name one. A single tile takes every row, unless some rows name it.
    """
    assert targets.pixels is not None
    found: dict[str, int] = {}
    if targets.tile_hint is not None:
        names = targets.tile_hint.cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
        known = _tiles_by_name(tiles)
        found = {name: _named_tile(name, known, targets.name) for name in names.dictionary.to_pylist()}
    if any(number != NO_TILE for number in found.values()):
        tile_of = np.array(list(found.values()), np.int32)[names.indices.to_numpy()]
    elif len(tiles) == 1 or not len(targets):
        tile_of, found = np.zeros(len(targets), np.int32), {}
    else:
        advice = f"it names none of them, only such as {max(found)!r}" if found else "name each row's in a column FILE"
        raise InputError(targets.name, f"gives pixel positions, and there are {len(tiles)} images; {advice}")
    height, width = np.array([tile.reference.shape for tile in tiles])[tile_of].T
    x, y = targets.pixels
    inside = (x >= -0.5) & (x <= width - 0.5) & (y >= -0.5) & (y <= height - 0.5)
    return np.where(inside, tile_of, NO_TILE), [name for name, number in found.items() if name and number == NO_TILE]
