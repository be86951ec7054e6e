"""`classify --stamps`: each file, set of files or array is a postage stamp with one galaxy at its centre."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from faintmorph.images.files import Group, find_groups
from faintmorph.images.multiband import MultibandImage, load_file, load_tile
from faintmorph.images.stretches import require_stretch
from faintmorph.images.tiles import MIN_SIDE, Tile, describe
from faintmorph.inference.outputs import Column
from faintmorph.inference.status import Status
from faintmorph.pipeline.catalogue import CatalogueRows, running_number
from faintmorph.pipeline.classifier import Classifier
from faintmorph.pipeline.mode import Mode, Options, Results, WorkUnit, join_results
from faintmorph.runtime.checkpoints import Arrays
from faintmorph.runtime.errors import InputError, SettingError
from faintmorph.runtime.executors import Task, split_into_tasks
from faintmorph.runtime.paths import PathLike

_STAMPS_PER_TASK = 64
_SECONDS_PER_FILE, _SECONDS_PER_ARRAY = 6e-3, 3e-3
_NAMED_ERRORS = 10


class _StampRow(NamedTuple):
    """Where a galaxy came from. If it could not be read, `bad_file` and `cause` say why."""

    path: str
    tile: str
    ra: float = math.nan
    dec: float = math.nan
    pixel_scale: float = math.nan
    bad_file: str = ""
    cause: str = ""


def _unreadable(classifier: Classifier, row: _StampRow, error: InputError) -> _StampRow:
    classifier.skip(Status.UNREADABLE)
    return row._replace(bad_file=error.source, cause=error.cause)


def _add_image(classifier: Classifier, image: MultibandImage, row: _StampRow) -> _StampRow:
    ra, dec = image.sky_position(*classifier.add(image))
    return row._replace(ra=float(ra), dec=float(dec), pixel_scale=image.pixel_scale_arcsec or math.nan)


def _add_fits(classifier: Classifier, tile: Tile, options: Options) -> _StampRow:
    row = _StampRow(min(plane.science.path for plane in tile.planes), tile.name)
    try:
        return _add_image(classifier, load_tile(tile, options.bands).with_overrides(options.overrides), row)
    except InputError as error:
        return _unreadable(classifier, row, error)


def _add_group(classifier: Classifier, group: Group, options: Options) -> list[_StampRow]:
    """Add the galaxies of a group of files: usually one, and none for a table."""
    first = group.files[0]
    row = _StampRow(str(first.path), first.path.stem if first.is_picture else group.name)
    try:
        if first.is_picture:
            image = load_file(first.path, stretch=options.stretch, colour=options.model.settings.input.colour)
            return [_add_image(classifier, image.with_overrides(options.overrides), row)]
        tiles = describe(group, options.survey)
    except InputError as error:
        return [_unreadable(classifier, row, error)]
    return [_add_fits(classifier, tile, options) for tile in tiles]


def classify_files(groups: Sequence[Group], options: Options) -> Arrays:
    """Postage stamps in files. One that cannot be read gets a row, with the cause."""
    classifier = options.classifier()
    rows = [row for group in groups for row in _add_group(classifier, group, options)]
    fields = _StampRow.__annotations__.items()
    result = {name: np.array([getattr(row, name) for row in rows], kind) for name, kind in fields}
    return {**result, "predictions": classifier.predictions()}


def classify_arrays(cubes: Sequence[np.ndarray], options: Options) -> Arrays:
    """Postage stamps in memory, each shaped (band, y, x)."""
    classifier = options.classifier()
    for cube in cubes:
        classifier.add(MultibandImage.of_array(cube).with_overrides(options.overrides))
    return {"predictions": classifier.predictions()}


class StampsMode(Mode):
    """A unit for each few dozen files."""

    name = "stamps"

    def __init__(self, images: Sequence[PathLike], options: Options) -> None:
        self.options, self._images = options, images
        self.problems, self.notes, self.units = {}, [], []
        groups = find_groups(images)
        for group in groups:
            if group.files[0].is_picture:
                require_stretch(group.files[0].path, options.stretch)
        self._groups = [groups[span] for span in split_into_tasks(len(groups), _STAMPS_PER_TASK)]
        for number, some in enumerate(self._groups):
            paths = [path for group in some for path in group.paths]
            name = f"{len(some)} stamps from {some[0].name}"
            self.units.append(WorkUnit(number, name, paths, _SECONDS_PER_FILE * len(paths), len(some)))

    def task(self, unit: WorkUnit) -> Task:
        return partial(classify_files, self._groups[unit.number], self.options)

    def merge(self, results: Results) -> CatalogueRows:
        joined, _ = join_results(results, classify_files([], self.options))
        count = len(joined["predictions"])
        if not count:
            raise InputError(", ".join(map(str, self._images)), "holds no images, only tables or weight maps")
        errors = [InputError(*each) for each in zip(joined["bad_file"], joined["cause"], strict=True) if each[1]]
        if len(errors) == count:
            raise errors[0]
        self.notes += map(str, errors[:_NAMED_ERRORS])
        if len(errors) > _NAMED_ERRORS:
            self.notes.append(f"... and {len(errors) - _NAMED_ERRORS} more unreadable stamps.")
        return CatalogueRows(
            identifier=Column(
                "FILE", joined["path"], None, "The galaxy's file; the first, if it has one for each band"
            ),
            ra=joined["ra"],
            dec=joined["dec"],
            predictions=joined["predictions"],
            tile_names=joined["tile"].tolist(),
            tile_of=np.arange(count),
            pixel_scales=joined["pixel_scale"].tolist(),
        )


class ArraysMode(Mode):
    """The same mode, for an array (y, x), (n, y, x) or (n, band, y, x), or a list of arrays.

    Where `bands` were named, an array (band, y, x) is one galaxy.
    """

    name = "stamps"

    def __init__(self, stamps: Any, options: Options) -> None:
        if options.stretch:
            raise SettingError("arrays must be in linear flux; `stretch` is for picture files")
        self.options, self.problems, self.notes = options, {}, []
        if isinstance(stamps, np.ndarray):
            one_cube = stamps.ndim == 3 and len(options.bands) == len(stamps) > 1
            stamps = stamps[None] if stamps.ndim == 2 or one_cube else stamps
        cubes = [stamp[None] if np.ndim(stamp) == 2 else stamp for stamp in stamps]
        for cube in cubes:
            if np.ndim(cube) != 3 or min(cube.shape[1:]) < MIN_SIDE or cube.dtype.kind not in "fiu":
                cause = f"each stamp must be numbers shaped (y, x) or (band, y, x), not {np.shape(cube)}"
                raise InputError("the array", cause)
        if options.psf:  # one that does not suit the stamps is reported now, and not by every task
            for count in {len(cube) for cube in cubes}:
                for band in range(count):
                    options.psf.for_band(band, [""] * count, options.overrides.pixel_scale_arcsec)
        self._cubes = [cubes[span] for span in split_into_tasks(len(cubes), _STAMPS_PER_TASK)]
        self.units = [
            WorkUnit(number, f"stamps from {number * _STAMPS_PER_TASK}", [], _SECONDS_PER_ARRAY * len(some), len(some))
            for number, some in enumerate(self._cubes)
        ]

    def task(self, unit: WorkUnit) -> Task:
        return partial(classify_arrays, self._cubes[unit.number], self.options)

    def merge(self, results: Results) -> CatalogueRows:
        predictions = join_results(results, classify_arrays([], self.options))[0]["predictions"]
        count = len(predictions)
        unknown = np.full(count, np.nan)
        scales = [self.options.overrides.pixel_scale_arcsec]
        return CatalogueRows(running_number(count), unknown, unknown, predictions, [""], np.zeros(count, int), scales)
