"""Taking the inventory of a group of files: each HDU's role, field and band, and the evidence for them."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from faintmorph.images import headers
from faintmorph.images.entries import GIVEN, PICTURE, Entry, Field, Inventory, entry_of
from faintmorph.images.fields import Members, arrange_cube, find_fields, name_bands
from faintmorph.images.files import UNREAD_ENDINGS, Group, ImageFile, Statement
from faintmorph.images.pairing import pair, side_section
from faintmorph.images.parts import Part, Reading, read_parts
from faintmorph.images.planes import LayerReader
from faintmorph.images.role_checks import check_side_map, settle_roles
from faintmorph.images.roles import SIDE_MAPS, Role
from faintmorph.images.stacks import Axes, section_text
from faintmorph.runtime.errors import InputError


def _why_unopened(file: ImageFile, group: Group) -> str:
    """Why a file need not be opened; "" if it must be."""
    name = file.name
    if file.is_picture:
        return "a preview of FITS images"
    if file.ends_with(UNREAD_ENDINGS):
        return f"{file.path.suffix} files are not read; save it as FITS or .npy"
    if name.role is Role.OTHER and name.firm and not file.hdus and (name.by_archive or not file.companion):
        accompanied = any(other.name.role is Role.SCIENCE and not other.is_picture for other in group.files)
        return f'"{name.role_word}" in the name' if name.by_archive or accompanied else ""
    return ""


def _fields_of(members: Members, maps: dict[Part, list[Part]], used: set[Part]) -> list[Field]:
    """One field, or one for each galaxy of a stack. The maps that find a place are added to `used`."""
    count, fields = members.parts[0].image.galaxies, []
    bands = [band for part in members.parts for band in part.bands]
    for galaxy in range(count):
        entries, number = [], 0
        for part in members.parts:
            for at, band in enumerate(part.bands):
                entries.append(entry_of(part, part.image.section(galaxy, at), band, at))
                for side in maps.get(part, ()):
                    if side.role is not Role.OTHER and (section := side_section(side, part, galaxy, at, bands)):
                        entry = entry_of(side, section, band)
                        entries.append(entry if band or len(bands) == 1 else replace(entry, serves=number))
                        used.add(side)
                number += 1
        fields.append(Field(members.name + (f"[{galaxy}]" if count > 1 else ""), tuple(entries)))
    return fields


def _unplaced(part: Part) -> Entry:
    """The row of an HDU that belongs to no field. A 2-D map keeps its WCS, by which it may yet find its image."""
    if part.role not in SIDE_MAPS or part.image.others:
        return entry_of(part, band=part.bands[0])
    return replace(entry_of(part, part.image.section(), part.bands[0]), wcs=part.wcs)


def _inferred(group: Group, reading: Reading, reader: LayerReader) -> Inventory:
    rest, files = [], []
    for file in group.files:
        if reason := _why_unopened(file, group):
            rest.append(Entry(str(file.path), Role.OTHER, reason))
        else:
            with headers.fits_errors(file.path):
                files.append(read_parts(file, reading, reader))
    parts = [part for each in files for part in each]
    for part in parts:
        if part.axes:
            name_bands(part)
    settle_roles(files)
    for each in files:
        science = [part for part in each if part.role is Role.SCIENCE]
        for part in each:
            part.beside_science = bool(science)
        for part in science:
            if part.image.others:
                arrange_cube(part, reading)

    science = [part for part in parts if part.role in (Role.SCIENCE, Role.UNDECIDED)]
    unwanted = [part for part in science if part.file.hdus and not part.chosen]
    found = find_fields(group.name, [part for part in science if part not in unwanted], reading)
    # The images that were not chosen keep their own maps, which would otherwise go to those that were.
    maps = pair([part for part in parts if part.role in SIDE_MAPS], [*found, *(Members("", [p]) for p in unwanted)])
    for part in unwanted:
        part.decide(Role.OTHER, "another HDU was chosen")
    for image, sides in maps.items():
        for side in sides:
            check_side_map(side, image)
    used = {part for members in found for part in members.parts}
    fields = [field for members in found for field in _fields_of(members, maps, used)]
    return Inventory(fields, rest + [_unplaced(part) for part in parts if part not in used])


def _stated_entry(row: Statement, parts: Sequence[Part]) -> Entry:
    """A row of the user's inventory is obeyed, whatever the header and the pixels say."""
    part = next((part for part in parts if part.hdu.index == row.hdu or (row.hdu is None and part.axes)), None)
    if part is None or len(shape := part.hdu.shape) < 2:
        raise InputError(row.path, "holds no image" + ("" if row.hdu is None else f" in HDU {row.hdu}"))
    words = row.plane.strip("[] ").replace(" ", "").split(",") if row.plane else []
    if len(words) < 2:  # none, or a number alone, counts along the first axis
        words = [*(words or ["0"] * (len(shape) > 2 and set(shape[:-2]) == {1})), ":", ":"]
    section = tuple(int(word) if word.isdigit() else None for word in words)
    y = words.index(":") if ":" in words else 0
    inside = len(section) == len(shape) and all((at or 0) < n for at, n in zip(section, shape, strict=True))
    if not inside or words[y : y + 2] != [":", ":"] or section.count(None) != 2:
        example = section_text((part.axes or Axes(shape, len(shape) - 2)).section()) or "left blank"
        raise InputError(row.path, f"is shaped {shape}, so its PLANE cannot be '{row.plane}'; it may be {example}")
    part = replace(part, axes=Axes(shape, y), role=row.role, evidence=[GIVEN])
    number = next((at for at in reversed(section) if at is not None), 0)
    return entry_of(part, section, row.band, number)


def _stated(group: Group, reading: Reading, reader: LayerReader) -> Inventory:
    if group.stated[0].role is Role.OTHER:
        return Inventory([], [Entry(row.path, row.role, GIVEN, row.hdu) for row in group.stated])
    files = {str(file.path): read_parts(file, reading, reader) for file in group.files}
    entries = [_stated_entry(row, files[row.path]) for row in group.stated]
    science = [entry for entry in entries if entry.plane]
    for at, entry in enumerate(entries):
        if not entry.plane and entry.role is not Role.PSF and all(entry.shape != other.shape for other in science):
            cause = f"is shaped {entry.shape}, unlike every science image of the field {group.name}"
            raise InputError(entry.path, cause)
        if not entry.plane and not any(other.band for other in science) and len(science) > 1:
            # With no bands to go by, a map serves the science image that it follows.
            entries[at] = replace(entry, serves=max(sum(bool(other.plane) for other in entries[:at]) - 1, 0))
    return Inventory([Field(group.name, tuple(entries))])


def take_inventory(group: Group, reading: Reading) -> Inventory:
    """Read a group's headers, and where they leave doubt some of its pixels. A damaged file raises `InputError`."""
    first = group.files[0]
    if group.is_picture:
        return Inventory([Field(group.name, (Entry(str(first.path), Role.SCIENCE, PICTURE),))])
    with ExitStack() as stack, headers.fits_errors(first.path):
        return (_stated if group.stated else _inferred)(group, reading, LayerReader(stack))


def unreadable(group: Group, error: InputError) -> Inventory:
    """The inventory of a group with a damaged file. Its images stay science, so that they are not lost unnoticed."""
    entries = [
        Entry(
            str(file.path),
            Role.OTHER if _why_unopened(file, group) else file.name.role,
            error.cause if error.source == str(file.path) else "from the name alone: a file of its field is unreadable",
            band=file.name.band,
        )
        for file in group.files
    ]
    return Inventory([Field(group.name, tuple(entries))])
