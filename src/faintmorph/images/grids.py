"""Matching images whose names have nothing in common, by their lying on the same pixel grid."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from faintmorph.images.entries import Entry, Field, Inventory
from faintmorph.images.headers import fits_errors, same_wcs
from faintmorph.images.pixel_checks import Sample
from faintmorph.images.planes import LayerReader
from faintmorph.images.roles import Role
from faintmorph.runtime.paths import same_file

RIVAL = "has the same grid and band as"

_Place = tuple[int, Entry]  #: a science entry, and the number of its field


def _grid_key(shape: tuple[int, ...], wcs: dict[str, Any]) -> Hashable:
    """Equal for images on one grid, and seldom for any others."""
    values = (wcs.get(key) for key in ("CRVAL1", "CRVAL2", "CRPIX1", "CRPIX2"))
    return shape, *(round(value, 4) if isinstance(value, int | float) else value for value in values)


def _science_by_grid(fields: Sequence[Field]) -> dict[Hashable, list[_Place]]:
    places = defaultdict(list)
    for number, field in enumerate(fields):
        for entry in field.entries:
            if entry.plane and entry.plane.wcs and not entry.plane.stale_wcs:
                places[_grid_key(entry.shape, entry.plane.wcs)].append((number, entry))
    return places


def _wcs(entry: Entry) -> dict[str, Any]:
    return entry.plane.wcs if entry.plane else entry.wcs


def adopt_maps(inventory: Inventory) -> Inventory:
    """Give each weight map or mask that no name tied to an image to the one with its grid and band."""
    fields, rest, orphans = list(inventory.fields), [], defaultdict(list)
    for entry in inventory.rest:
        if entry.wcs and entry.role is not Role.PSF:
            orphans[_grid_key(entry.shape, entry.wcs), entry.role, entry.band].append(entry)
        else:
            rest.append(entry)
    places = _science_by_grid(fields) if orphans else {}
    for (grid, role, band), maps in orphans.items():
        images = [
            (number, image)
            for number, image in places.get(grid, [])
            if band in ("", image.band) and same_wcs(_wcs(image), maps[0].wcs)
            if not any(other.role is role and other.band == image.band for other in fields[number].entries)
        ]
        if (
            not images
            or len(maps) not in (1, len(images))
            or (not band and role is not Role.MASK and len(maps) != len(images))
        ):
            rest += maps
            continue
        for at, (number, image) in enumerate(images):
            side = maps[at % len(maps)]
            side = replace(side, band=image.band, wcs={}, evidence=f"{side.evidence}; paired by its WCS")
            fields[number] = Field(fields[number].name, (*fields[number].entries, side))
    return Inventory(fields, rest)


def _sample(entry: Entry) -> Sample:
    assert entry.layer is not None
    with ExitStack() as stack, fits_errors(entry.path):
        return Sample(LayerReader(stack).pixels(entry.layer, (entry.shape[0], entry.shape[1])))


def _verdicts(rivals: list[Entry]) -> dict[int, Entry]:
    """What becomes of science images that share a grid and a band, by their `id`."""
    verdicts, left = {}, list[Entry]()
    best = min(entry.plane.rank for entry in rivals if entry.plane)
    samples = [_sample(entry) for entry in rivals]
    for entry, sample in zip(rivals, samples, strict=True):
        if entry.plane and entry.plane.rank > best:
            reason = "the archive has a better version of it"
        elif sign := sample.unlike_science(samples):
            reason = f"{sign}, unlike those of another image on its grid"
        elif any(same_file(entry.path, other.path) and entry.hdu == other.hdu for other in left):
            reason = "another path leads to the same file"
        else:
            left.append(entry)
            continue
        verdicts[id(entry)] = replace(entry, role=Role.OTHER, evidence=reason, layer=None, plane=None)
    for entry in left if len(left) > 1 else []:
        other = left[entry is left[0]]
        where = other.path if other.path != entry.path else f"its HDU {other.hdu}{other.section}"
        verdicts[id(entry)] = replace(entry, evidence=f"{entry.evidence}; {RIVAL} {where}")
    return verdicts


def settle_rivals(fields: Sequence[Field]) -> list[Field]:
    """Of science images with one grid and band, pass over those that are plainly not the data, and mark the rest."""
    verdicts: dict[int, Entry] = {}
    for places in _science_by_grid(fields).values():
        by_band: dict[str, dict[int, Entry]] = defaultdict(dict)
        for number, entry in places:
            by_band[entry.band].setdefault(number, entry)
        for entries in (list(each.values()) for each in by_band.values() if len(each) > 1):
            if len(rivals := [entry for entry in entries if same_wcs(_wcs(entry), _wcs(entries[0]))]) > 1:
                verdicts |= _verdicts(rivals)
    return [
        Field(field.name, tuple(verdicts.get(id(entry), entry) for entry in field.entries))
        if any(id(entry) in verdicts for entry in field.entries)
        else field
        for field in fields
    ]
