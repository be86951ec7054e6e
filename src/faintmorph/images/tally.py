"""Counting what a run uses of its inventory and what it passes over, and saying so in a few lines."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from faintmorph.images.entries import GIVEN, PICTURE, Entry, Inventory
from faintmorph.images.filters import band_order, is_near_infrared
from faintmorph.images.roles import Role
from faintmorph.images.tiles import Tile

#: Counts that can be added up over tasks. Each key is a kind, a label and, for some kinds, a file as an example.
Tally = Counter[tuple[str, str, str]]

_MAPS = {"weight": "weight map", "mask": "mask", "psf": "PSF", "seeing_map": "seeing map"}
_MOST_REASONS = 4


def _reason(entry: Entry, tally: Tally) -> str:
    if entry.role is Role.SCIENCE:
        return f"in band {entry.band}" if entry.band and not tally["band", entry.band, ""] else "with no galaxy to give"
    return "not science" if entry.role is Role.OTHER else f"unused {entry.role}"


def count(inventory: Inventory, used: Iterable[Tile]) -> Tally:
    """What the tiles `used` take of an inventory. An HDU with no image counts only if its file has no other."""
    tally, layers = Tally(), set[tuple[str, int | None]]()
    for tile in used:
        tally["fields", "", ""] += 1
        for plane in tile.planes:
            tally["band", plane.band, ""] += 1
            tally.update(("map", name, "") for key, name in _MAPS.items() if getattr(plane, key))
            layers.update((layer.path, layer.hdu) for layer in plane.layers)
    files = {path for path, _ in layers}
    passed: dict[tuple[str, str, int | None], str] = {}
    guesses = {}
    for entry in [*(entry for field in inventory.fields for entry in field.entries), *inventory.rest]:
        if (entry.path, entry.hdu) in layers:
            guesses.update({entry.path: entry.guess} if entry.guess else {})
        elif entry.role is Role.SCIENCE and entry.plane is None:  # a JPEG or PNG image, or a damaged file
            tally["fields", "", ""] += entry.evidence == PICTURE
        elif entry.path not in files:
            if len(entry.shape) > 1 and entry.role is Role.SCIENCE:
                passed["file", entry.path, None] = _reason(entry, tally)
            elif len(entry.shape) > 1 or entry.hdu is None or entry.evidence == GIVEN:
                passed["file", entry.path, None] = passed.get(("file", entry.path, None)) or _reason(entry, tally)
            else:
                passed.setdefault(("file", entry.path, None), "")
        elif len(entry.shape) > 1:
            passed["HDU", entry.path, entry.hdu] = _reason(entry, tally)
    examples: dict[tuple[str, str], str] = {}
    for (kind, path, hdu), reason in passed.items():
        key = kind, reason or "with no image"
        tally[*key, examples.setdefault(key, Path(path).name + ("" if hdu is None else f"[{hdu}]"))] += 1
    for path, guess in guesses.items():
        tally["guess", guess, examples.setdefault(("guess", guess), Path(path).name)] += 1
    return tally


def _several(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def tally_lines(tally: Tally) -> list[str]:
    """What was used, what was passed over, and what was read on the evidence of the pixels alone."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    examples: dict[tuple[str, str], str] = {}
    for (kind, label, example), number in tally.items():
        counts[kind][label] += number
        examples.setdefault((kind, label), example)
    bands = sorted(set(counts["band"]) - {""}, key=band_order)
    maps = ", ".join(_several(number, name) for name, number in counts["map"].items())
    used = f"Using {_several(counts['fields'].total(), 'field')}" + (f" in {', '.join(bands)}" if bands else "")
    lines = [used + (f", with {maps}." if maps else ".")]
    if infrared := list(filter(is_near_infrared, bands)):
        lines[0] += (
            f" The model was trained on optical images, so rows that use {', '.join(infrared)} get NEAR_INFRARED."
        )
    passed = []
    for kind in ("file", "HDU"):
        reasons = [
            f"{n:,} {why}{', such as' if n > 1 else ':'} {examples[kind, why]}"
            for why, n in counts[kind].most_common(_MOST_REASONS)
        ]
        if reasons:
            more = "; ..." if len(counts[kind]) > _MOST_REASONS else ""
            passed.append(f"{_several(counts[kind].total(), kind)} ({'; '.join(reasons)}{more})")
    lines.append(f"Passed over {' and '.join(passed)}. --dry-run gives the reasons." if passed else "")
    lines[0] += "" if passed else " No file was passed over."
    guesses = [
        f"{guess} in {examples['guess', guess]}" + (f" and {number - 1:,} more" if number > 1 else "")
        for guess, number in counts["guess"].most_common(_MOST_REASONS)
    ]
    lines.append(
        f"By the pixels alone: {'; '.join(guesses)}. --bands or an inventory overrides that." if guesses else ""
    )
    return list(filter(None, lines))
