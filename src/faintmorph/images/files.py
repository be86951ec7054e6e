"""Finding image files, and grouping by name those that show one field in several bands."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from faintmorph.images.stretches import PICTURE_ENDINGS
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.paths import PathLike

_FITS_ENDING = re.compile(r"(?i)\.(fits?|fts)(\.(fz|gz|bz2))?$|\.fz$")
_PICTURE_ENDING = re.compile(r"(?i)(\.tiff?|\.fits?)?\.(jpe?g|png)$")
_BAND = re.compile(r"(?i)(?<![a-z0-9])([ugrizy])(?:[-_]?band)?(?![a-z0-9])")
_ROLES = {
    "science": "sci|science|image|img",
    "weight": "invvar|ivar|wht|wgt|weights?|weightmap",
    "variance": "var|variance|rms|sigma|err|wt",
    "mask": "mask|msk",
    "psf": "psf|copsf",
    "seeing": "psfsize",
    "other": "seg|segm|segmap|segmentation|maskbits|nexp|chi2|depth|galdepth|blobmodel|(?<=\\d{3}-)model",
}
_ROLE = re.compile("(?i)[-_.](?:" + "|".join(f"(?P<{k}>{words})" for k, words in _ROLES.items()) + ")(?![a-z0-9])")
_DES_ATTEMPT = re.compile(r"(?<=DES\d{4}[-+]\d{4})_r\d+p\d+")


@dataclass(frozen=True)
class ImageFile:
    """A file, the band that its name suggests, and the weight, mask and PSF files that go with it."""

    path: Path
    band: str = ""
    companions: dict[str, Path] = field(default_factory=dict)
    named: bool = False  #: given by the user, not found in a folder

    @property
    def is_picture(self) -> bool:
        return self.path.suffix.lower() in PICTURE_ENDINGS


@dataclass(frozen=True)
class Group:
    """Files whose names differ only in the band."""

    name: str
    files: tuple[ImageFile, ...]

    @property
    def paths(self) -> list[Path]:
        """Every file, with its weight maps, masks and PSFs."""
        return [path for file in self.files for path in (file.path, *file.companions.values())]


def _walk(paths: Iterable[PathLike]) -> dict[Path, bool]:
    """Each image file once, in order, and whether the user named it."""
    found: dict[str, tuple[Path, bool]] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(path, "no such file or folder")
        if not path.is_dir():
            found[os.path.normpath(path.absolute())] = (path, True)
        seen = set()
        for folder, folders, names in os.walk(path, followlinks=True):
            real = os.path.realpath(folder)
            folders[:] = [] if real in seen else sorted(name for name in folders if not name.startswith("."))
            for name in [] if real in seen else sorted(names):
                if not name.startswith(".") and (_FITS_ENDING.search(name) or _PICTURE_ENDING.search(name)):
                    file = Path(folder, name)
                    found.setdefault(os.path.normpath(file.absolute()), (file, False))
            seen.add(real)
    return dict(found.values())


def _parse(path: Path) -> tuple[tuple[str, str], str, str]:
    """A FITS file's (folder, name) without band and role; its band; its role."""
    stem = _DES_ATTEMPT.sub("", _FITS_ENDING.sub("", path.name))
    role = next((str(match.lastgroup) for match in _ROLE.finditer(stem) if match.lastgroup != "science"), "science")
    stem, band, folder = _ROLE.sub("", stem), "", path.parent
    if matches := list(_BAND.finditer(stem)):
        last = matches[-1]
        band, stem = last[1].lower(), stem[: last.start()].rstrip("-_. ") + stem[last.end() :]
    if (own := _BAND.fullmatch(folder.name)) and band in ("", own[1].lower()):
        band, folder = own[1].lower(), folder.parent
    return (str(folder), stem.strip("-_. ")), band, role


def find_groups(paths: Iterable[PathLike]) -> list[Group]:
    """The images among files and folders. Folders are searched to any depth, passing over previews and weight maps."""
    paths = list(paths)
    found = _walk(paths)
    parsed = {path: _parse(path) for path in found if path.suffix.lower() not in PICTURE_ENDINGS}
    companions: dict[tuple[tuple[str, str], str], dict[str, Path]] = defaultdict(dict)
    for path, (key, band, role) in parsed.items():
        companions[key, band][role] = path
    fields = {key for key, _, role in parsed.values() if role == "science"}

    groups: dict[tuple[str, str], list[ImageFile]] = defaultdict(list)
    for path, named in found.items():
        if path not in parsed:
            if named or _parse(path.with_name(_PICTURE_ENDING.sub(".fits", path.name)))[0] not in fields:
                groups[str(path.parent), path.name].append(ImageFile(path, named=named))
            continue
        key, band, role = parsed[path]
        if role == "science" or (named and key not in fields):
            beside = {**companions.get((key, ""), {}), **companions[key, band]}
            roles = {name: file for name, file in beside.items() if name not in ("science", "other") and file != path}
            groups[key].append(ImageFile(path, band, roles, named))
    if not groups:
        raise InputError(", ".join(map(str, paths)) or "IMAGES", "holds no FITS, JPEG or PNG images")
    return [Group(name or Path(folder).absolute().name, tuple(files)) for (folder, name), files in groups.items()]
