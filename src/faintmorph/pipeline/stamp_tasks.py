"""What a worker does with some postage stamps' files: take their inventory, read them, and classify them."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from faintmorph.images.entries import Inventory, tile_of
from faintmorph.images.files import Group
from faintmorph.images.filters import default_bands
from faintmorph.images.inventory import take_inventory, unreadable
from faintmorph.images.multiband import MultibandImage
from faintmorph.images.opening import load_file, load_tile, require_stretch_of
from faintmorph.images.parts import Reading
from faintmorph.images.same_sky import join_by_centre
from faintmorph.images.tally import Tally, count
from faintmorph.images.tiles import Tile
from faintmorph.pipeline.classifier import Galaxy
from faintmorph.pipeline.header_cache import Examined, isolate_damage
from faintmorph.pipeline.options import Options
from faintmorph.runtime.checkpoints import Arrays
from faintmorph.runtime.errors import InputError, printable


class _StampRow(NamedTuple):
    """Where a galaxy came from. If it could not be read, `bad_file` and `cause` say why."""

    path: str
    tile: str
    pixel_scale: float = math.nan
    bands: str = ""
    bad_file: str = ""
    cause: str = ""

    def failed(self, error: InputError) -> _StampRow:
        return _StampRow(self.path, self.tile, bad_file=error.source, cause=error.cause)


def _load(stamp: Group | Tile, options: Options, colour: bool) -> tuple[MultibandImage | None, _StampRow]:
    """Read a described stamp, or a group that is a JPEG or PNG image or that has a damaged file."""
    path = min(plane.science.path for plane in stamp.planes) if isinstance(stamp, Tile) else str(stamp.files[0].path)
    path = printable(path)
    try:
        if isinstance(stamp, Tile):
            image = load_tile(stamp, options.bands, stretch=options.stretch, colour=colour)
        else:
            take_inventory(stamp, stamp_reading(options))
            image = load_file(stamp.files[0].path, stretch=options.stretch, colour=colour)
    except InputError as error:
        return None, _StampRow(path, stamp.name).failed(error)
    image = image.with_overrides(options.overrides)
    bands = ",".join(filter(None, image.band_names))
    return image, _StampRow(path, stamp.name, image.pixel_scale_arcsec or math.nan, bands)


def stamp_reading(options: Options) -> Reading:
    """How the files of postage stamps are to be read."""
    return Reading(options.survey, options.bands, stamps=True)


def examine_group(group: Group, reading: Reading) -> Examined:
    """A group's inventory, or why it has none."""
    try:
        return Examined(take_inventory(group, reading))
    except InputError as error:
        return Examined(unreadable(group, error), error=error)


def one_inventory(examined: Sequence[Examined]) -> Inventory:
    inventories = [each.inventory for each in examined]
    return Inventory(
        [field for each in inventories for field in each.fields], [e for each in inventories for e in each.rest]
    )


def joined_by_wcs(groups: Sequence[Group], examined: Sequence[Examined]) -> list[Examined]:
    """The same, with bands joined by their WCS. The fields of a user's inventory stay as they are."""
    inferred = [each for group, each in zip(groups, examined, strict=True) if not group.stated]
    joined = iter(join_by_centre(one_inventory(inferred).fields))
    results = []
    for group, each in zip(groups, examined, strict=True):
        fields = each.inventory.fields if group.stated else [next(joined) for _ in each.inventory.fields]
        results.append(each._replace(inventory=Inventory(list(filter(None, fields)), each.inventory.rest)))
    return results


def stamps_of(groups: Sequence[Group], options: Options, *, join: bool) -> tuple[list[Group | Tile], Inventory, Tally]:
    """Each galaxy of these groups, as `_load` takes it; their inventory; and what is used of it.

    `join` matches bands by their WCS, which is right only if these are all the groups.
    """
    examined = [examine_group(group, stamp_reading(options)) for group in groups]
    groups, examined = isolate_damage(examine_group, groups, examined, stamp_reading(options))
    examined = joined_by_wcs(groups, examined) if join else examined
    inventory = one_inventory(examined)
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
    stamps, _, tally = stamps_of(groups, options, join=False)
    return classify_stamps(stamps, options) | {"tally": np.array([json.dumps(each) for each in tally.items()], str)}
