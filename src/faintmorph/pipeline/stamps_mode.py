"""`classify --stamps`: each file, set of files or plane of a stack is a postage stamp with one galaxy at its centre."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from faintmorph.images.entries import Inventory, tile_of
from faintmorph.images.files import Group, find_groups
from faintmorph.images.filters import default_bands
from faintmorph.images.inventory import take_inventory, unreadable
from faintmorph.images.multiband import MultibandImage
from faintmorph.images.opening import load_file, load_tile, require_stretch_of
from faintmorph.images.parts import Reading
from faintmorph.images.same_sky import join_by_centre, may_be_bands
from faintmorph.images.stretches import require_stretch
from faintmorph.images.tally import Tally, count
from faintmorph.images.tiles import Tile
from faintmorph.inference.output_kinds import Column
from faintmorph.inference.status import Status
from faintmorph.pipeline.catalogue import CatalogueRows
from faintmorph.pipeline.classifier import Galaxy
from faintmorph.pipeline.header_cache import Examined, examine_in_parallel, isolate_damage
from faintmorph.pipeline.mode import Mode, Options, Results, WorkUnit, band_status, join_results, layout_of
from faintmorph.runtime.checkpoints import Arrays
from faintmorph.runtime.errors import InputError, printable
from faintmorph.runtime.executors import Task, split_into_tasks
from faintmorph.runtime.paths import PathLike

STAMPS_PER_TASK = 64  #: in a small run
_MOST_STAMPS_PER_TASK = 256  # handing a task over and saving its result cost as much as about ten stamps
_FEWEST_LARGE_TASKS = 16  # so that the workers end at about the same time
_SECONDS_PER_GALAXY, _SECONDS_PER_FILE = 0.8e-3, 0.6e-3
_NAMED_ERRORS = 10
_SAMPLED_PLACES, _SAMPLED_NEIGHBOURS = 5, 3


class _StampRow(NamedTuple):
    """Where a galaxy came from. If it could not be read, `bad_file` and `cause` say why."""

    path: str
    tile: str
    pixel_scale: float = math.nan
    bands: str = ""
    bad_file: str = ""
    cause: str = ""

    def failed(self, error: InputError) -> "_StampRow":
        return _StampRow(self.path, self.tile, bad_file=error.source, cause=error.cause)


def _load(stamp: Group | Tile, options: Options, colour: bool) -> tuple[MultibandImage | None, _StampRow]:
    """Read a described stamp, or a group that is a JPEG or PNG image or that has a damaged file."""
    path = min(plane.science.path for plane in stamp.planes) if isinstance(stamp, Tile) else str(stamp.files[0].path)
    path = printable(path)
    try:
        if isinstance(stamp, Tile):
            image = load_tile(stamp, options.bands, stretch=options.stretch, colour=colour)
        else:
            take_inventory(stamp, _reading(options))
            image = load_file(stamp.files[0].path, stretch=options.stretch, colour=colour)
    except InputError as error:
        return None, _StampRow(path, stamp.name).failed(error)
    image = image.with_overrides(options.overrides)
    bands = ",".join(filter(None, image.band_names))
    return image, _StampRow(path, stamp.name, image.pixel_scale_arcsec or math.nan, bands)


def split_stamps(count: int) -> list[slice]:
    """The stamps of each task. They depend on nothing but the count, since shards and later runs must agree."""
    multiple = max(count // (_FEWEST_LARGE_TASKS * STAMPS_PER_TASK), 1)
    return split_into_tasks(count, min(multiple * STAMPS_PER_TASK, _MOST_STAMPS_PER_TASK))


def _reading(options: Options) -> Reading:
    return Reading(options.survey, options.bands, stamps=True)


def _examine(group: Group, reading: Reading) -> Examined:
    try:
        return Examined(take_inventory(group, reading))
    except InputError as error:
        return Examined(unreadable(group, error), error=error)


def _merged(examined: Sequence[Examined]) -> Inventory:
    inventories = [each.inventory for each in examined]
    return Inventory(
        [field for each in inventories for field in each.fields], [e for each in inventories for e in each.rest]
    )


def _joined(groups: Sequence[Group], examined: Sequence[Examined]) -> list[Examined]:
    """The same, with bands joined by their WCS. The fields of a user's inventory stay as they are."""
    inferred = [each for group, each in zip(groups, examined, strict=True) if not group.stated]
    joined = iter(join_by_centre(_merged(inferred).fields))
    results = []
    for group, each in zip(groups, examined, strict=True):
        fields = each.inventory.fields if group.stated else [next(joined) for _ in each.inventory.fields]
        results.append(each._replace(inventory=Inventory(list(filter(None, fields)), each.inventory.rest)))
    return results


def _has_scattered_bands(groups: Sequence[Group], options: Options) -> bool:
    """Whether a look at a few of many groups suggests that one galaxy's bands lie in several."""
    if any(len({file.name.band for file in group.files} - {""}) > 1 or group.stated for group in groups):
        return False
    starts = range(0, len(groups), len(groups) // _SAMPLED_PLACES)
    sample = [group for start in starts for group in groups[start : start + _SAMPLED_NEIGHBOURS]]
    return may_be_bands(_merged([_examine(group, _reading(options)) for group in sample]).fields)


def _stamps_of(groups: Sequence[Group], options: Options, *, join: bool) -> tuple[list[Group | Tile], Inventory, Tally]:
    """Each galaxy of these groups, as `_load` takes it; their inventory; and what is used of it.

    `join` matches bands by their WCS, which is right only if these are all the groups.
    """
    examined = [_examine(group, _reading(options)) for group in groups]
    groups, examined = isolate_damage(_examine, groups, examined, _reading(options))
    examined = _joined(groups, examined) if join else examined
    inventory = _merged(examined)
    inventory.require_decided()
    owners = [group for group, each in zip(groups, examined, strict=True) for _ in each.inventory.fields]
    stamps: list[Group | Tile] = []
    used = []
    for group, tile in zip(owners, [tile_of(field, options.survey) for field in inventory.fields], strict=True):
        stamps.append(tile if tile.planes else group)
        if (chosen := tile.with_bands(options.bands or default_bands(tile.bands))).planes:
            require_stretch_of(chosen, options.stretch)
            used.append(chosen)
    return stamps, inventory, count(inventory, used)


def classify_stamps(stamps: Sequence[Group | Tile], options: Options) -> Arrays:
    """Postage stamps in files. One that cannot be read gets a row, with the cause."""
    rows: list[_StampRow] = []
    errors: dict[int, InputError] = {}

    def galaxies(colour: bool) -> Iterator[Galaxy]:
        for stamp in stamps:
            image, row = _load(stamp, options, colour)
            rows.append(row)
            yield Galaxy(image)

    result = options.classifier().each(galaxies(options.model.settings.input.colour), errors)
    rows = [row.failed(errors[number]) if number in errors else row for number, row in enumerate(rows)]
    fields = _StampRow.__annotations__.items()
    result |= {name: np.array([getattr(row, name) for row in rows], kind) for name, kind in fields}
    return result | {"tally": np.array([], str)}


def classify_files(groups: Sequence[Group], options: Options) -> Arrays:
    """The same, for files whose inventory is yet to be taken."""
    stamps, _, tally = _stamps_of(groups, options, join=False)
    return classify_stamps(stamps, options) | {"tally": np.array([json.dumps(each) for each in tally.items()], str)}


def _band_statuses(bands: np.ndarray) -> np.ndarray:
    """The status bits that follow from each row's bands, given those of the other rows.

    A band is missing if it is one of g, r and i and another stamp has all three; or else if the fullest stamps have it.
    """
    texts, of_row, counts = np.unique(bands, return_inverse=True, return_counts=True)
    sets = [frozenset(text.split(",")) - {""} for text in texts]
    totals = Counter(dict(zip(sets, counts, strict=True)))
    usual = max(totals, key=lambda each: (each == frozenset("gri"), len(each), totals[each]))
    missing = [Status.MISSING_BAND if own & usual and usual - own else 0 for own in sets]
    return np.array([band_status(own) | bit for own, bit in zip(sets, missing, strict=True)], np.int32)[of_row]


class StampListing:
    """The files among which stamps are to be found, listed by name."""

    def __init__(self, images: Sequence[PathLike], options: Options) -> None:
        self.label, self.options = ", ".join(map(str, images)), options
        self.groups = find_groups(images, options.survey)

    def inventory(self, workers: int | None, limit: int | None = None) -> Inventory:
        """That of the first `limit` groups of files, or of all."""
        groups, reading = self.groups[:limit], _reading(self.options)
        examined = examine_in_parallel(_examine, groups, reading, workers)
        return _merged(_joined(*isolate_damage(_examine, groups, examined, reading)))


class StampsMode(Mode):
    """A unit for each few dozen stamps, or few hundred.

    The inventory of many files is taken by the tasks, as reading their headers is much of the work. That of a few is
    taken first, so that the galaxies of a large stack can be shared among tasks; and so is that of files whose bands
    only their WCS ties together.
    """

    name = "stamps"

    def __init__(self, listing: StampListing) -> None:
        self.options, self._listing, groups = listing.options, listing, listing.groups
        self.problems, self.notes, self.units, self.tally = {}, [], [], Tally()
        for group in groups:
            if group.is_picture:
                require_stretch(group.files[0].path, self.options.stretch)
        self._described = len(groups) <= STAMPS_PER_TASK or _has_scattered_bands(groups, self.options)
        items: Sequence[Group | Tile] = groups
        if self._described:
            items, inventory, self.tally = _stamps_of(groups, self.options, join=True)
            if not items:
                raise inventory.why_empty(listing.label)
        self._items = [items[span] for span in split_stamps(len(items))]
        for number, some in enumerate(self._items):
            paths = [path for item in some for path in item.paths]
            layout = [layout_of(item) if isinstance(item, Tile) else item.stated for item in some]
            name = f"{len(some)} stamps from {some[0].name}"
            seconds = _SECONDS_PER_GALAXY * len(some) + _SECONDS_PER_FILE * len(paths)
            self.units.append(WorkUnit(number, name, list(dict.fromkeys(paths)), seconds, len(some), layout=layout))

    def task(self, unit: WorkUnit) -> Task:
        classify: Any = classify_stamps if self._described else classify_files
        return partial(classify, self._items[unit.number], self.options)

    def merge(self, results: Results, scratch: Path | None = None) -> CatalogueRows:
        joined, _ = join_results(results, classify_stamps([], self.options))
        for key, number in map(json.loads, joined["tally"]):
            self.tally[tuple(key)] += number
        rows = len(joined["predictions"])
        if not rows:
            inventory = self._listing.inventory(1, STAMPS_PER_TASK)
            inventory.require_decided()
            raise inventory.why_empty(self._listing.label)
        errors = [InputError(*each) for each in zip(joined["bad_file"], joined["cause"], strict=True) if each[1]]
        if len(errors) == rows:
            raise errors[0]
        self.notes += map(str, errors[:_NAMED_ERRORS])
        if len(errors) > _NAMED_ERRORS:
            self.notes.append(f"... and {len(errors) - _NAMED_ERRORS} more unreadable stamps.")
        joined["predictions"]["status"] |= _band_statuses(joined["bands"])
        return CatalogueRows(
            identifier=Column(
                "FILE", joined["path"], None, "The galaxy's file; the first, if it has one for each band"
            ),
            ra=joined["ra"],
            dec=joined["dec"],
            predictions=joined["predictions"],
            tile_names=joined["tile"].tolist(),
            tile_of=np.arange(rows),
            pixel_scales=joined["pixel_scale"].tolist(),
        )
