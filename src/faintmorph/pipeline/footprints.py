"""Where on the sky each tile of a set of files lies, and which of its bands are used."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from faintmorph.catalogs.sphere import unit_vectors
from faintmorph.images.entries import Entry, Field, Inventory, UndecidedError, tile_of
from faintmorph.images.files import Group, find_groups, parse_urls, require_paths
from faintmorph.images.filters import band_order, default_bands, is_near_infrared
from faintmorph.images.grids import RIVAL, adopt_maps, settle_rivals
from faintmorph.images.headers import is_npy
from faintmorph.images.inventory import take_inventory, unreadable
from faintmorph.images.opening import require_linear
from faintmorph.images.parts import Reading
from faintmorph.images.roles import WAY_ON, Role
from faintmorph.images.surveys import Survey, built_in
from faintmorph.images.tiles import Tile
from faintmorph.pipeline.header_cache import Examined, examine_with_cache, isolate_damage
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.paths import PathLike

# Two tiles show the same field if their centres and their radii agree this well.
_SAME_FIELD_OFFSET = 0.1  # of the radius
_SAME_FIELD_RADIUS_RATIO = (0.8, 1.25)
_NOTHING = Inventory()


@dataclass(frozen=True)
class Footprint:
    """A tile, and the smallest cone about its centre that holds it. Without a usable WCS, `problem` says why."""

    tile: Tile
    ra: float = math.nan
    dec: float = math.nan
    radius_deg: float = math.nan
    problem: str = ""
    rank: tuple[int, int] = (0, 0)  #: by its bands, then by its product; a galaxy is taken from a tile of the lowest


@dataclass(frozen=True)
class TileIndex:
    """The tiles among a set of files."""

    footprints: list[Footprint]
    broken: dict[str, str]  #: by name, why a tile cannot be used
    bands: list[str]  #: those wanted of every tile
    inventory: Inventory = _NOTHING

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

    def require_no_rivals(self) -> None:
        """Stop if two images that would be used have one grid and band, as only their order could choose one."""
        entries = (entry for each in self.inventory.fields for entry in each.entries if RIVAL in entry.evidence)
        used = {plane.science for tile in self.tiles for plane in tile.planes}
        for entry in (entry for entry in entries if entry.layer in used):
            cause = f"{entry.evidence[entry.evidence.index(RIVAL) :]}, and either could be the science image"
            raise UndecidedError(entry.path, f"{cause}. Give only one of them. Or, {WAY_ON}")

    def neighbours(self, number: int) -> list[Footprint]:
        """The other tiles whose cones touch that of this one."""
        centres, radii = self._cones
        near = centres @ centres[number] > np.cos(radii + radii[number])
        return [self.footprints[other] for other in np.flatnonzero(near) if other != number]

    @cached_property
    def _cones(self) -> tuple[np.ndarray, np.ndarray]:
        ra, dec, radii = np.array([(each.ra, each.dec, each.radius_deg) for each in self.footprints]).T
        return unit_vectors(ra, dec), np.radians(radii)

    def on_sky(self, advice: str) -> TileIndex:
        """The index for finding sky positions, in which a tile with no usable WCS is broken, with this advice."""
        self.require_no_rivals()
        errors = {
            each.tile.name: InputError(each.tile.reference.science.path, f"{each.problem}; {advice}")
            for each in self.footprints
            if each.problem
        }
        if not self.has_wcs:
            raise next(iter(errors.values()))
        placed = [footprint for footprint in self.footprints if not footprint.problem]
        return replace(self, footprints=placed, broken=self.broken | {name: str(each) for name, each in errors.items()})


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


def _examine(group: Group, reading: Reading) -> Examined:
    """Take a group's inventory, and find where each of its fields lies."""
    try:
        inventory = take_inventory(group, reading)
        found = [footprint_of(tile) if (tile := tile_of(each)).planes else None for each in inventory.fields]
    except InputError as error:
        return Examined(unreadable(group, error), error=error)
    return Examined(inventory, [(each.ra, each.dec, each.radius_deg, each.problem) if each else () for each in found])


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


def _join_bands(fields: list[Field], footprints: list[Footprint], stated: set[int], survey: Survey | None) -> None:
    """Join, in place, fields that show the same sky in different bands, though their names did not say so.

    Those whose numbers are `stated` come from the user's inventory, and stay as they are.
    """
    band_count = len(_bands_present(footprints))
    incomplete = [
        number
        for number, footprint in enumerate(footprints)
        if len(footprint.tile.planes) < band_count and not footprint.problem and number not in stated
    ]
    joined: set[int] = set()
    for first, second in list(_same_fields(footprints, incomplete)):
        one, other = footprints[first].tile, footprints[second].tile
        bands = [*one.bands, *other.bands]
        distinct = all(bands) and len(set(bands)) == len(bands)
        if distinct and not joined & {first, second} and one.reference.rank == other.reference.rank:
            fields[first] = Field(one.name, (*fields[first].entries, *fields[second].entries))
            footprints[first] = footprint_of(tile_of(fields[first], survey))
            joined.add(second)
    for number in sorted(joined, reverse=True):
        del fields[number], footprints[number]


def _with_bands(footprint: Footprint, bands: Sequence[str], *, by_default: bool) -> Footprint | None:
    """The footprint of a tile in these bands, if it has any. Where they are the default, it falls back on its own."""
    tile, tier = footprint.tile.with_bands(bands), 0
    if not tile.planes and by_default:
        tile, tier = footprint.tile.with_bands(default_bands(footprint.tile.bands)), 1
    if not tile.planes:
        return None
    if bands and not any(tile.bands):
        tier = 1
    elif by_default and all(map(is_near_infrared, tile.bands)):
        tier = 2
    footprint = footprint if tile.reference is footprint.tile.reference else footprint_of(tile)
    return replace(footprint, tile=tile, rank=(tier, tile.reference.rank))


@dataclass(frozen=True)
class TileListing:
    """Everything that was found among files and folders, before any band is chosen."""

    label: str
    inventory: Inventory
    footprints: list[Footprint]
    errors: dict[str, InputError]  #: by name, for each tile that cannot be read

    def index(self, bands: Sequence[str] | None, *, linear: bool = False) -> TileIndex:
        """The tiles in these bands, or else the default ones. `linear` overrules any sign of a display stretch."""
        self.inventory.require_decided()
        if not self.footprints:
            raise next(iter(self.errors.values()), None) or self.inventory.why_empty(self.label)
        present = _bands_present(self.footprints)
        named = [band for band in present if band]
        wanted = list(bands or default_bands(present))
        absent = [band for band in wanted if band not in present]
        if absent and named:
            raise InputError(self.label, f"has no band {absent[0]}, only {', '.join(named)}")
        usable = [kept for each in self.footprints if (kept := _with_bands(each, wanted, by_default=not bands))]
        if not usable:
            raise InputError(self.label, f"has no optical or near-infrared band, only {', '.join(present)}")
        for footprint in [] if linear else usable:
            require_linear(footprint.tile, "use the linear image, or --stamps and --stretch")
        return TileIndex(usable, {name: str(error) for name, error in self.errors.items()}, wanted, self.inventory)


def _why_no_tile(group: Group, field: Field, beside_fits: bool) -> str:
    """Why a field is passed over in finding tiles, though it would do as a postage stamp; "" if it is not."""
    file, planes = group.files[0], [entry.plane for entry in field.entries if entry.plane]
    if group.is_picture and (file.named or group.stated):
        raise InputError(file.path, "is a picture, which has no WCS; use --stamps and --stretch")
    if group.is_picture:
        return "a JPEG or PNG image, which only --stamps reads"
    if not beside_fits or file.named or group.stated or not planes:
        return ""
    if is_npy(planes[0].science.path):
        return "a NumPy array among FITS tiles"
    return "a colour preview" if planes[0].stretched.startswith("three") else ""


def list_tiles(
    images: Sequence[PathLike],
    survey: Survey | None,
    bands: Sequence[str] | None,
    workers: int | None,
    *,
    progress: bool = False,
) -> TileListing:
    """Take the inventory of files and folders, and match by WCS what their names did not match."""
    require_paths(images := parse_urls(images))
    # A path that does not exist stays as it was typed, for the error that names it.
    paths = [os.path.abspath(path) if os.path.exists(path) else path for path in images]  # noqa: PTH100, PTH110
    groups = find_groups(paths, survey)
    reading = Reading(survey, tuple(bands or ()))
    examined = examine_with_cache(_examine, groups, reading, workers, paths, progress=progress)
    groups, examined = isolate_damage(_examine, groups, examined, reading)
    planes = (entry.plane for each in examined for field in each.inventory.fields for entry in field.entries)
    beside_fits = any(plane and plane.wcs and not plane.stretched for plane in planes)

    fields: list[Field] = []
    cones, stated, unusable, errors = [], set[int](), [], {}
    rest: list[Entry] = []
    for group, (inventory, own_cones, error) in zip(groups, examined, strict=True):
        rest += inventory.rest
        if error:
            errors[group.name] = error
            unusable += inventory.fields
        for field, cone in zip([] if error else inventory.fields, own_cones, strict=True):
            if reason := _why_no_tile(group, field, beside_fits):
                rest += [replace(entry, role=Role.OTHER, evidence=reason, plane=None) for entry in field.entries]
            elif cone:
                stated |= {len(fields)} if group.stated else set()
                fields.append(field)
                cones.append(cone)
            else:
                unusable.append(field)

    settled, footprints, kept = settle_rivals(fields), [], []
    paired = adopt_maps(Inventory(settled, rest))
    for number, (before, after, cone) in enumerate(zip(fields, paired.fields, cones, strict=True)):
        if not (tile := tile_of(after, survey)).planes:
            paired.rest.extend(after.entries)
            continue
        footprints.append(Footprint(tile, *cone) if settled[number] is before else footprint_of(tile))
        kept.append(number)
    fields = [paired.fields[number] for number in kept]
    _join_bands(fields, footprints, {at for at, number in enumerate(kept) if number in stated}, survey)
    return TileListing(", ".join(map(str, images)), Inventory(fields + unusable, paired.rest), footprints, errors)


def build_index(
    images: Sequence[PathLike],
    survey: Survey | None,
    bands: Sequence[str] | None,
    workers: int | None,
    *,
    progress: bool = False,
) -> TileIndex:
    """Find and describe the tiles among files and folders, keeping the bands asked for or else the default ones."""
    return list_tiles(images, survey, bands, workers, progress=progress).index(bands)
