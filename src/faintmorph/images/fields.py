"""Which of a group's science images are the bands of one field, and which show different ones."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from faintmorph.images.files import stem_of
from faintmorph.images.headers import is_npy
from faintmorph.images.parts import Part, Reading, cube_bands, single_band
from faintmorph.images.pixel_checks import Likeness, Sample, likeness
from faintmorph.images.roles import Role
from faintmorph.images.stacks import MAX_UNNAMED_BANDS, arrange
from faintmorph.images.surveys import product_rank
from faintmorph.runtime.errors import InputError

_SPECTRAL_AXIS = re.compile(r"WAVE|AWAV|FREQ|VELO|VRAD|VOPT|FELO|LAMBDA")
#: Extensions that may be bands, though only numbers tell them apart.
_NUMBERED_BAND = re.compile(r"CHAN|BAND|FILT|SCI|IM")
_BAND_LETTERS = re.compile(r"(?i)(?<![a-z])(?=[a-z]{2})u?g?r?i?z?y?(?<=[a-z])(?![a-z0-9])")


class Members(NamedTuple):
    """The HDUs of one field or, if they are stacks, of one field for each of their galaxies."""

    name: str
    parts: list[Part]


def name_bands(part: Part) -> None:
    """Name the band of an image that has only one. A cube's wait until it is known to be science."""
    if not part.image.others:
        band, evidence = single_band(part)
        part.bands = [band]
        part.evidence += [f"band from {evidence}"] if band else []


def _note_likeness(part: Part, count: int, verdict: Likeness, reading: Reading) -> None:
    if verdict is Likeness.UNSURE and reading.stamps:
        advice = "so name one galaxy's bands with --bands, or the one band of them all"
        part.decide(Role.UNDECIDED, f"{count} unnamed planes, shaped {part.hdu.shape}, {verdict.value}, {advice}")
    else:
        part.guess = f"{count} unnamed planes taken for {'galaxies' if verdict is Likeness.DIFFERENT else 'bands'}"
        part.evidence.append(part.guess + ("" if verdict is Likeness.UNSURE else f", as they {verdict.value}"))


def _has_maps_among_planes(part: Part) -> bool:
    """Whether the first plane has had its sky subtracted, and another holds whole numbers or nothing below 0."""
    others = [Sample(part.pixels(part.image.section(band=band))) for band in range(1, part.image.bands)]
    return part.sample.is_sky and any(each.is_labels or (each.rows > 0).all() for each in others)


def _bands_in_name(part: Part) -> str:
    """The bands that a file's name lists from blue to red, as gal_gri.fits does."""
    found = _BAND_LETTERS.search(part.file.path.name)
    return found[0].lower() if found else ""


def arrange_cube(part: Part, reading: Reading) -> None:
    """Find which axis of a science cube counts bands and which galaxies, and name the bands."""
    axes, hdu = part.image, part.hdu
    lengths = [axes.shape[axis] for axis in axes.others]
    names = cube_bands(hdu)
    if len(names) > 1 and len(names) not in lengths and hdu.card("BANDS"):
        raise InputError(part.file.path, f"is shaped {axes.shape}, but its BANDS card names {len(names)} bands")
    if len(names) not in lengths:
        if _SPECTRAL_AXIS.match(str(hdu.own("CTYPE3"))) and max(lengths) > MAX_UNNAMED_BANDS:
            return part.decide(Role.OTHER, f"a spectral cube, with CTYPE3 = {hdu.own('CTYPE3')}")
        names = next((list(each) for each in (reading.bands, _bands_in_name(part)) if len(each) in lengths), [])
    one = "" if len(names) > 1 else single_band(part)[0]
    stated_one = bool(one) and (one == part.file.name.band or len(cube_bands(hdu)) == 1)
    if not names and len(lengths) == 1 and lengths[0] <= MAX_UNNAMED_BANDS:
        names = [""] * lengths[0] if reading.one_field or part.is_display_colour else []
    part.axes, verdict = arrange(axes, len(names) or int(stated_one), part.pixels)
    if verdict is Likeness.UNSURE and len(reading.bands) == 1:
        part.axes, verdict = arrange(axes, 1, part.pixels)
    if part.axes.band is None and len(lengths) > 1:
        return part.decide(Role.OTHER, f"neither axis of an array shaped {axes.shape} is short enough to count bands")
    part.bands = names or ([one] if part.axes.band is None else [""] * part.axes.bands)
    if verdict not in (None, Likeness.DIFFERENT) and _has_maps_among_planes(part):
        part.decide(Role.UNDECIDED, f"some planes of this cube, shaped {axes.shape}, look like weights or masks")
    elif verdict:
        _note_likeness(part, lengths[0], verdict, reading)
    return None


def _grouped(parts: Sequence[Part], key: Callable[[Part], Hashable]) -> list[list[Part]]:
    sets = defaultdict(list)
    for part in parts:
        sets[key(part)].append(part)
    return list(sets.values())


def _kept(parts: Sequence[Part]) -> list[Part]:
    return [part for part in parts if part.role is not Role.OTHER]


def _are_bands(parts: Sequence[Part]) -> bool:
    """Whether they can be one field: each has bands of its own, and as many galaxies as the others."""
    bands = [band for part in parts for band in part.bands]
    distinct = all(bands) and len(set(bands)) == len(bands)
    return len(parts) == 1 or (distinct and len({part.image.galaxies for part in parts}) == 1)


def _on_one_grid(parts: Sequence[Part]) -> bool:
    return all(part.hdu.shape == parts[0].hdu.shape and part.same_wcs(parts[0]) is not False for part in parts)


def _trust_file_names(parts: Sequence[Part]) -> None:
    """If one header was copied into every band's file, their names know better. Those files then share one grid."""
    named = [part.file.name.band for part in parts]
    one_header = len({part.bands[0] for part in parts}) == 1 and not any(part.image.band is not None for part in parts)
    if one_header and all(named) and len(set(named)) == len(parts) > 1 and _on_one_grid(parts):
        for part, band in zip(parts, named, strict=True):
            if part.bands != [band]:
                part.bands = [band]
                part.evidence.append("but every file has that card, so the band is from the file's name")


def _drop_lesser_products(parts: Sequence[Part]) -> None:
    """Of an archive's versions of one image, such as HST's drc and drz, only the best is used."""
    for same in _grouped(parts, lambda part: tuple(part.bands)):
        ranks = [product_rank(part.survey, part.file.path.name) for part in same]
        best = same[ranks.index(min(ranks))]
        for part, rank in zip(same, ranks, strict=True):
            if rank > min(ranks) and not part.chosen:
                part.decide(Role.OTHER, f"{best.file.path.name} is a better version of it")


def _drop_copies(parts: Sequence[Part]) -> None:
    """Unpacking a file often leaves both forms side by side. The one that is quickest to read is used."""
    for same in _grouped(parts, lambda part: (part.file.path.with_name(stem_of(part.file.path.name)), part.hdu.shape)):
        best = min(same, key=lambda part: (is_npy(part.file.path), len(part.file.path.name))).file
        for part in same:
            if part.file is not best and not part.chosen:
                part.decide(Role.OTHER, f"{best.path.name} is the same image in another form")


def _look_alike(parts: Sequence[Part]) -> bool:
    return len(parts) <= MAX_UNNAMED_BANDS and likeness([part.pixels() for part in parts]) is Likeness.SAME


def _unnamed_extensions(parts: list[Part], reading: Reading) -> list[list[Part]]:
    """Extensions of one file, on one grid, that no band tells apart."""
    names = {part.hdu.name for part in parts if part.hdu.name}
    one_kind = len({re.sub(r"\d", "", name) for name in names}) <= 1
    with_numbers = one_kind or all(re.search(r"\d", part.hdu.name) for part in parts)  # OBJ1 and OBJ2; M31 and NGC205
    numbered = with_numbers and len(names) > 1 and not any(map(_NUMBERED_BAND.match, names))
    targets = {part.hdu.own("OBJECT") for part in parts} - {None}
    named_apart = one_kind and len(targets) == len(parts) and not parts[0].beside_model and not _look_alike(parts)
    if numbered or named_apart or len(parts) > MAX_UNNAMED_BANDS or any(part.image.others for part in parts):
        return [[part] for part in parts]
    if len(parts) == len(reading.bands) and not parts[0].bands[0]:
        for part, band in zip(parts, reading.bands, strict=True):
            part.bands = [band]
        return [parts]
    verdict = likeness([part.pixels() for part in parts])
    if verdict is Likeness.UNSURE and len(reading.bands) == 1 and one_kind and not parts[0].beside_model:
        return [[part] for part in parts]
    for part in parts:
        if verdict is not Likeness.DIFFERENT and (not one_kind or part.beside_model):
            part.decide(
                Role.UNDECIDED, f"{len(parts)} HDUs on one grid could each be the image, so choose one as FILE[N]"
            )
        else:
            _note_likeness(part, len(parts), verdict, reading)
    if verdict is Likeness.DIFFERENT or parts[0].role is Role.UNDECIDED:
        return [[part] for part in parts]
    for part in parts:
        part.bands = [""]  # if they have one, it was copied from one header to all
    return [parts]


def _split(parts: list[Part], reading: Reading) -> list[list[Part]]:
    """Part images whose bands repeat or have no names into fields."""
    sets = _grouped(parts, lambda part: part.file.name.field)
    left_to_footprints = len(sets) > 1 and not reading.stamps and all(part.wcs for part in parts)
    if _are_bands(parts) and not left_to_footprints:
        return [parts]
    if len(sets) == 1:
        sets = _grouped(parts, lambda part: part.bands[0] != "" or part.file.path)
    if len(sets) > 1:
        return [members for each in sets for members in _split(each, reading)]

    by_band = _grouped(parts, lambda part: tuple(part.bands))
    if len(by_band) > 1:  # several detectors or objects, each in several bands: by name, by sky, or else in order
        named = _grouped(parts, lambda part: (part.file.path, part.label))
        if len({part.file.path for part in parts}) == 1 and len(named) < len(parts) and all(map(_are_bands, named)):
            return named
        on_sky = _grouped(parts, lambda part: repr(part.wcs))
        if len(on_sky) <= max(map(len, by_band)) and all(map(_are_bands, on_sky)):
            return on_sky
        sets = [[same[at] for same in by_band if at < len(same)] for at in range(max(map(len, by_band)))]
        return [members for each in sets for members in ([each] if _are_bands(each) else [[part] for part in each])]
    sets = _grouped(parts, lambda part: (part.file.path, part.hdu.shape, repr(part.wcs)))
    return [members for each in sets for members in (_unnamed_extensions(each, reading) if each[1:] else [each])]


def _shared_name(parts: Sequence[Part]) -> str:
    first = parts[0].file.name
    return first.field if all(part.file.name.field == first.field for part in parts) else first.family[1]


def _field_names(group_name: str, sets: Sequence[Sequence[Part]]) -> list[str]:
    """The name that its files give each field. Where that is not enough, the extension's name or a number is added."""
    names = [_shared_name(parts) or group_name for parts in sets]
    places = defaultdict(list)
    for at, name in enumerate(names):
        places[name].append(at)
    for name, shared in places.items():
        firsts = [sets[at][0] for at in shared]
        stems, extensions = [stem_of(part.file.path.name) for part in firsts], [part.label for part in firsts]
        for number, at in enumerate(shared if shared[1:] else []):
            if len(set(stems)) == len(shared) and len(sets[at]) == 1:
                names[at] = stems[number]
            elif len(set(extensions)) == len(shared) and extensions[number]:
                names[at] = f"{name}[{extensions[number]}]"
            elif number:
                names[at] = f"{name}[{number}]"
    return names


def find_fields(group_name: str, science: list[Part], reading: Reading) -> list[Members]:
    """The fields among a group's science images."""
    sets = []
    for parts in _grouped(science, lambda part: part.file.companion and part.file.name.family):
        if len(parts) > 1:
            _drop_copies(parts)
            _trust_file_names(_kept(parts))
            _drop_lesser_products(_kept(parts))
        sets += _split(_kept(parts), reading)
    return [Members(*each) for each in zip(_field_names(group_name, sets), sets, strict=True)]
