"""Noticing a file that was cut at the end of an HDU, and so is still valid FITS.

People also save some of a file's HDUs, and leave the cards that speak of the others. So a file is taken to be cut only
if it is otherwise as its archive serves it.
"""

from collections.abc import Sequence

from faintmorph.images.headers import is_npy
from faintmorph.images.parts import Part
from faintmorph.images.roles import Role
from faintmorph.images.surveys import archive_of
from faintmorph.runtime.errors import InputError

_SMALLEST_RENAMED_TILE = 5000  # pixels a side; a smaller image is taken for a cutout unless it has a tile's name
_POINTERS = ("ERRDATA", "QUALDATA")  # ESO's cards for the extensions that go with an image


def _names(parts: Sequence[Part]) -> list[str]:
    return [part.hdu.name for part in parts if part.axes]


def _is_whole_tile(image: Part) -> bool:
    """Whether it has a tile's name or size, and its reference pixel at its centre, where a cutout's is not."""
    hdu = image.hdu
    name, stated = image.file.path.name, hdu.card("TILENAME")
    named = archive_of(name, image.survey) is image.survey or (bool(stated) and name.startswith(f"{stated}_"))
    centred = all(abs((hdu.number(f"CRPIX{axis}") or 0) - hdu.shape[-axis] / 2) <= 1 for axis in (1, 2))
    return centred and (named or min(hdu.shape) >= _SMALLEST_RENAMED_TILE)


def _lost_extensions(parts: Sequence[Part], other_bands: Sequence[Sequence[Part]]) -> str:
    """What a file with images lacks at its end; "" if nothing shows that it lacks any."""
    image, names = next(part for part in parts if part.axes), _names(parts)
    hdu, usual = image.hdu, image.survey.tile_hdus
    if other_bands and all(_names(other) == names and len(other) == len(parts) for other in other_bands):
        return ""  # no accident cuts every band at the same place
    as_served = hdu.compressed or len(names) > 1 or any(_names(other) == usual for other in other_bands)
    if len(names) < len(usual) and names == usual[: len(names)] and as_served and _is_whole_tile(image):
        return f"{' and '.join(usual[len(names) :])}, which every tile of its survey has"
    if not hdu.compressed:
        return ""
    # One band that has more is no proof, unless it has just what its survey serves.
    fuller = [_names(other) for other in other_bands if any(part.hdu.shape == hdu.shape for part in other)]
    for more in fuller:
        if len(more) > len(names) and more[: len(names)] == names and (more == usual or fuller.count(more) > 1):
            return f"{' and '.join(name or 'an extension' for name in more[len(names) :])}, which its other bands have"
    if isinstance(stated := hdu.primary.own("NEXTEND"), int) and stated >= len(parts):
        return f"{stated + 1 - len(parts)} of the {stated} extensions that NEXTEND counts"
    lost = [key for key in _POINTERS if (name := hdu.own(key)) and str(name).upper() not in names]
    return f"{hdu.own(lost[0])}, which {lost[0]} names" if lost else ""


def _is_band(parts: Sequence[Part]) -> bool:
    file = parts[0].file
    return bool(file.name.band) and file.name.role is Role.SCIENCE and not file.companion


def require_complete(files: Sequence[Sequence[Part]]) -> None:
    """Raise `InputError` if one of a group's files, whose parts are given file by file, has lost its last HDUs."""
    for parts in files:
        file = parts[0].file
        if file.hdus or (len(parts) == 1 and parts[0].axes and not parts[0].survey.tile_hdus):
            continue
        other_bands = [other for other in files if other is not parts and _is_band(other) and _is_band(parts)]
        if len(parts) == 1 and not parts[0].hdu.data_bytes and not is_npy(file.path):
            if other_bands or file.ends_with(".fz") or archive_of(file.path.name):
                raise InputError(file.path, "is cut short: it ends after its first header; fetch the file again")
        elif _names(parts) and (lost := _lost_extensions(parts, other_bands)):
            first = next(part.hdu.index for part in parts if part.axes)
            advice = f"fetch the file again or, if it was saved so, give it as '{file.path.name}[{first}]'"
            raise InputError(file.path, f"is cut short: it lacks {lost}; {advice}")
