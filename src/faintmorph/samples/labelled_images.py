"""A labelled galaxy's pixels. It is at the centre of its file, unless its row gives a position elsewhere on it."""

import atexit
import math
import os
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from faintmorph.images.multiband import MultibandImage
from faintmorph.images.opening import load_file, open_tile
from faintmorph.images.resampling import middle_of
from faintmorph.images.tiles import Tile
from faintmorph.measure.boxes import Position
from faintmorph.measure.sources import measure_band, measure_source
from faintmorph.redshifting.observation import NOISE_FIELD_RADII, Observation
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.paths import files_digest
from faintmorph.samples.labels import Labels
from faintmorph.samples.loading import load_observation, observation_of

_CENTRED = 1.0  # pixels from the middle; a stamp cut about a position has it this near


@lru_cache(maxsize=2)
def _load_field(path: Path, stretch: str, colour: bool, _digest: str) -> MultibandImage:
    return load_file(path, stretch=stretch, colour=colour)


@lru_cache(maxsize=1)
def _field_observation(path: str, stretch: str, _digest: str) -> Observation:
    return load_observation(path, stretch=stretch)


class _OpenTile:
    """The tile that was last asked for. It stays open, since the next row is likely to lie on it too."""

    def __init__(self) -> None:
        self._files = ExitStack()
        self._key: tuple[Tile, str, int] | None = None

    def image(self, tile: Tile) -> MultibandImage:
        key = (tile, files_digest(tile.paths), os.getpid())  # a forked process must not share the parent's files
        if key != self._key:
            self.close()
            self._image, self._key = self._files.enter_context(open_tile(tile, check_first=True)), key
        return self._image

    def close(self) -> None:
        self._key = None
        self._files.close()


_OPEN_TILE = _OpenTile()
atexit.register(_OPEN_TILE.close)


def _named_position(image: MultibandImage, labels: Labels, row: int) -> Position | None:
    """The row's RA and Dec, or else its x and y, if that lies on the image and not at its middle.

    A postage stamp's row often keeps the position on the tile that it was cut from, which is no error.
    """
    candidates = [image.from_file_pixels(labels.x[row], labels.y[row])]
    if image.has_wcs and math.isfinite(labels.ra[row]):
        candidates.insert(0, image.grid.to_pixels(labels.ra[row], labels.dec[row]))
    height, width = image.shape
    for x, y in candidates:
        if -0.5 <= x <= width - 0.5 and -0.5 <= y <= height - 0.5:
            centred = math.dist((x, y), middle_of(image.shape)) < _CENTRED
            return None if centred and not labels.shares_file[row] else (float(x), float(y))
    if labels.shares_file[row]:
        raise InputError(labels.file[row], f"does not hold the position of {labels.id[row]}")
    return None


def load_labelled_image(labels: Labels, row: int, *, colour: bool = False) -> tuple[MultibandImage, Position | None]:
    """One row's image, and its galaxy's position if that is not the centre."""
    path, stretch = Path(labels.file[row]), labels.stretch[row]
    if labels.tile[row]:
        image = _OPEN_TILE.image(labels.tile[row])
    elif labels.shares_file[row]:
        image = _load_field(path, stretch, colour, files_digest([path]))
    else:
        image = load_file(path, stretch=stretch, colour=colour)
    return image, _named_position(image, labels, row)


def _cut_from_tile(labels: Labels, row: int) -> Observation:
    image, position = load_labelled_image(labels, row)
    source = measure_source(image, position)
    if not source.found:
        raise InputError(labels.file[row], f"shows no galaxy at the position of {labels.id[row]}")
    stamp, _, _ = image.crop(source.x, source.y, 2 * math.ceil(NOISE_FIELD_RADII / 2 * source.radius) + 1)
    return replace(observation_of(stamp), wcs={})


def load_labelled(labels: Labels, row: int) -> Observation:
    """One row's stamp, centred on its galaxy, ready to be redshifted."""
    if labels.tile[row]:
        return _cut_from_tile(labels, row)
    file, stretch = labels.file[row], labels.stretch[row]
    if labels.shares_file[row]:
        whole = _field_observation(file, stretch, files_digest([file]))
    else:
        whole = load_observation(file, stretch=stretch)
    if math.isnan(labels.ra[row]) and math.isnan(labels.x[row]):
        return whole
    image, position = load_labelled_image(labels, row)
    if position is None:
        return whole
    source = measure_band(whole.pixels[whole.reference], image.to_file_pixels(*position))
    if not source.found:
        raise InputError(whole.name, f"shows no galaxy at the position of {labels.id[row]}")
    column, line = round(source.x), round(source.y)
    edges = (column, line, whole.pixels.shape[2] - 1 - column, whole.pixels.shape[1] - 1 - line)
    half = max(min(math.ceil(NOISE_FIELD_RADII / 2 * source.radius), *edges), 0)
    pixels = whole.pixels[:, line - half : line + half + 1, column - half : column + half + 1]
    return replace(whole, pixels=pixels.copy(), wcs={})
