"""`classify --stamps`: each file, set of files or plane of a stack is a postage stamp with one galaxy at its centre."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from faintmorph.images.entries import Inventory
from faintmorph.images.files import Group, find_groups
from faintmorph.images.same_sky import may_be_bands
from faintmorph.images.stretches import require_stretch
from faintmorph.images.tally import Tally
from faintmorph.images.tiles import Tile
from faintmorph.inference.output_kinds import Column
from faintmorph.inference.status import Status
from faintmorph.pipeline.catalogue import CatalogueRows
from faintmorph.pipeline.header_cache import examine_in_parallel, isolate_damage
from faintmorph.pipeline.mode import Mode, Results, WorkUnit, join_results, layout_of
from faintmorph.pipeline.options import Options
from faintmorph.pipeline.stamp_tasks import (
    classify_files,
    classify_stamps,
    examine_group,
    joined_by_wcs,
    one_inventory,
    stamp_reading,
    stamps_of,
)
from faintmorph.pipeline.vetting import band_status
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.executors import Task, split_into_tasks
from faintmorph.runtime.paths import PathLike

STAMPS_PER_TASK = 64  #: in a small run
_MOST_STAMPS_PER_TASK = 256  # handing a task over and saving its result cost as much as about ten stamps
_FEWEST_LARGE_TASKS = 16  # so that the workers end at about the same time
_SECONDS_PER_GALAXY, _SECONDS_PER_FILE = 0.8e-3, 0.6e-3
_NAMED_ERRORS = 10
_SAMPLED_PLACES, _SAMPLED_NEIGHBOURS = 5, 3


def split_stamps(count: int) -> list[slice]:
    """The stamps of each task. They depend on nothing but the count, since shards and later runs must agree."""
    multiple = max(count // (_FEWEST_LARGE_TASKS * STAMPS_PER_TASK), 1)
    return split_into_tasks(count, min(multiple * STAMPS_PER_TASK, _MOST_STAMPS_PER_TASK))


def _has_scattered_bands(groups: Sequence[Group], options: Options) -> bool:
    """Whether a look at a few of many groups suggests that one galaxy's bands lie in several."""
    if any(len({file.name.band for file in group.files} - {""}) > 1 or group.stated for group in groups):
        return False
    starts = range(0, len(groups), len(groups) // _SAMPLED_PLACES)
    sample = [group for start in starts for group in groups[start : start + _SAMPLED_NEIGHBOURS]]
    return may_be_bands(one_inventory([examine_group(group, stamp_reading(options)) for group in sample]).fields)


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
        groups, reading = self.groups[:limit], stamp_reading(self.options)
        examined = examine_in_parallel(examine_group, groups, reading, workers)
        return one_inventory(joined_by_wcs(*isolate_damage(examine_group, groups, examined, reading)))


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
            items, inventory, self.tally = stamps_of(groups, self.options, join=True)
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
