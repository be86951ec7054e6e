"""Listing image files, and grouping by name those that may show one field. No file is opened, so this is quick."""

import os
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from faintmorph.images.names import SEPARATORS, Name, parse_name
from faintmorph.images.roles import Role
from faintmorph.images.stretches import PICTURE_ENDINGS
from faintmorph.images.surveys import Survey, archive_of
from faintmorph.runtime.errors import InputError, printable
from faintmorph.runtime.paths import Location, PathLike, located, split_choice
from faintmorph.runtime.remote.urls import DistinctUrls, Url, is_url, urls_among

TABLE_ENDINGS = (".csv", ".tsv", ".ecsv", ".parquet", ".vot")  #: of an inventory
_LIST_ENDINGS = (*TABLE_ENDINGS, ".txt", ".lst", ".list", ".lis", ".xlsx", ".xls", ".ods")  # the last get advice
UNREAD_ENDINGS = (".tif", ".tiff", ".npz", ".h5", ".hdf5", ".asdf")  #: images, perhaps, in formats that are not read
_ENDING = re.compile(
    r"(?i)\.(?:(?:(?:fits?|fts)(?:\.fz)?|fz)(?:\.(?:gz|bz2))?"
    r"|npy|npz|h5|hdf5|asdf|tiff?|(?:(?:tiff?|fits?)\.)?(?:jpe?g|png))$"
)
_LAST_NUMBER = re.compile(r"\d+$")
_MOST_COMPANIONS = 12  # more names that start with another's are a series of galaxies
_NO_NAME = Name(("", ""), "")


def _ends_with(path: PathLike, endings: str | tuple[str, ...]) -> bool:
    return (path.name if isinstance(path, Url) else str(path)).lower().endswith(endings)


class Statement(NamedTuple):
    """A row of an inventory that the user gave."""

    path: str
    hdu: int | None
    plane: str
    role: Role
    band: str


@dataclass(frozen=True)
class ImageFile:
    """A file, and what its name suggests."""

    location: PathLike
    name: Name = _NO_NAME
    named: bool = False  #: given by the user, not found in a folder
    hdus: tuple[str, ...] = ()  #: those that the user chose, as "2", "SCI" or "SCI,2"
    alone: bool = False  #: it is all that the user gave, so its pixels alone do not show that it is not meant
    companion: bool = False  #: its name is only like the group's, so it may be a map of that field or another field

    @cached_property
    def path(self) -> Location:
        return located(self.location)

    @property
    def is_picture(self) -> bool:
        return self.ends_with(PICTURE_ENDINGS)

    def ends_with(self, endings: str | tuple[str, ...]) -> bool:
        return _ends_with(self.location, endings)


@dataclass(frozen=True)
class Group:
    """Files whose names differ only in the band and the role, or the rows of one field of the user's inventory."""

    name: str
    files: tuple[ImageFile, ...]
    stated: tuple[Statement, ...] = ()

    @property
    def paths(self) -> list[PathLike]:
        return [file.location for file in self.files]

    @property
    def is_picture(self) -> bool:
        """Whether it is one JPEG or PNG image that is to be classified."""
        first = self.files[0]
        passed_over = self.stated[0].role is Role.OTHER if self.stated else first.name.by_archive and not first.named
        return first.is_picture and not passed_over

    def apart(self) -> list[Group]:
        """The groups that it would be without a comparison of pixels: its own, and one for each companion field."""
        families = defaultdict(list)
        for file in self.files:
            if file.companion:
                families[file.name.family].append(replace(file, companion=False))
        fields = {family: files for family, files in families.items() if _has_science(files)}
        own = replace(self, files=tuple(file for file in self.files if file.name.family not in fields))
        return [own, *(group for family, files in fields.items() for group in _groups_of(family, files))]


def _walk(top: str, found: dict[str, tuple[str, bool]]) -> None:
    seen = set()
    for folder, folders, names in os.walk(top, followlinks=True):
        real, absolute = os.path.realpath(folder), os.path.abspath(folder)  # noqa: PTH100
        folders[:] = [] if real in seen else sorted(name for name in folders if not name.startswith("."))
        prefix = os.path.join(folder, "").removeprefix(os.curdir + os.sep)  # noqa: PTH118
        for name in [] if real in seen else sorted(names):
            if not name.startswith(".") and _ENDING.search(name):
                found.setdefault(absolute + os.sep + name, (prefix + name, False))
        seen.add(real)


def parse_urls(paths: Iterable[Any]) -> list[Any]:
    """The same list, with a `Url` in place of each URL that is still text."""
    parsed = list(paths)
    for at, path in enumerate(parsed):
        if not isinstance(path, Url) and is_url(path):
            text, choice = split_choice(str(path))
            parsed[at] = Url.parse(text)
            parsed[at].choice = choice
    return parsed


def _remote_files(url: Url) -> list[tuple[Url, bool]]:
    """Each file that a URL leads to, and whether it names it."""
    from faintmorph.runtime.remote.listings import files_under

    files = files_under(url, lambda name: bool(_ENDING.search(name)))
    return [(url, True)] if files is None else [(file, False) for file in files]


def _list_files(paths: Iterable[PathLike]) -> tuple[dict[str, bool], dict[str, list[str]]]:
    """Each image file once, in order, and whether the user named it; and the HDUs that the user chose."""
    found: dict[str, tuple[str, bool]] = {}
    chosen, distinct = defaultdict[str, list[str]](list), DistinctUrls()
    for path in map(located, paths):
        if isinstance(path, Url):
            for url, named in _remote_files(path):
                file = distinct(url)
                found[file] = file, named or found.get(file, (file, False))[1]
                chosen[file] += [path.choice] if path.choice else []
            continue
        if not path.exists() and (choice := split_choice(str(path)))[1]:
            path = Path(choice[0])
            chosen[str(path)].append(choice[1])
        if path.is_dir():
            _walk(str(path), found)
        elif path.exists():
            found[os.path.abspath(path)] = (str(path), True)  # noqa: PTH100
        else:
            raise InputError(path, "no such file or folder")
    return dict(found.values()), chosen


def is_image_name(text: str) -> bool:
    return bool(_ENDING.search(split_choice(text)[0]))


def stem_of(file_name: str) -> str:
    """A file's name without the ending of its format and its compression, as text that any table can hold."""
    return printable(_ENDING.sub("", file_name))


def _parse(location: str, survey: Survey | None, *, bands: bool = True) -> Name:
    folder, base = (location.folder, location.name) if isinstance(location, Url) else location.rpartition(os.sep)[::2]
    stem = stem_of(base)
    return parse_name(folder, stem, archive_of(stem, survey), bands=bands)


def _read_names(locations: Iterable[str], survey: Survey | None) -> dict[str, Name]:
    """Each file's name, read in the light of the others. In the series HCG16_a, HCG16_b, ..., HCG16_g, g is no band."""
    names = {location: _parse(location, survey) for location in locations}
    bands, letters = defaultdict(set), defaultdict(set)
    for name in names.values():
        if name.band:
            bands[name.family].add(name.band)
        elif name.letter:
            folder, key = name.family
            letters[folder, key[:-1].rstrip("-_. ")].add(name.letter)
    for location, name in names.items():
        others = letters.get(name.family, ())
        in_series = name.letter == name.band.lower() and (
            len(others) > 1 or "x" in others or ("a" in others and "B" in bands[name.family])
        )
        if name.band and (in_series or (name.doubtful_band and len(bands[name.family]) == 1)):
            names[location] = _parse(location, survey, bands=False)
    return names


def _has_science(files: Iterable[ImageFile]) -> bool:
    return any(file.name.role is Role.SCIENCE and not file.is_picture for file in files)


def _gather_companions(families: dict[tuple[str, str], list[ImageFile]]) -> None:
    """Put gal_fit.fits with gal.fits, and sigma_7.fits with gal_7.fits, so that their pixels can be compared."""
    companions, numbered = defaultdict(list), defaultdict(list)
    numbers = [family for family, files in families.items() if family[1].isdigit() and not _has_science(files)]
    lengths = sorted({len(key) for _, key in families} - {0})
    for folder, key in families:
        parent = None
        for length in lengths[: bisect_left(lengths, len(key))]:
            if key[length] in SEPARATORS and (files := families.get((folder, key[:length]))) and _has_science(files):
                parent = folder, key[:length]
                break
        if parent and any(map(str.isalpha, key[len(parent[1]) :])):
            companions[parent].append((folder, key))
        elif numbers and (number := _LAST_NUMBER.search(key)) and _has_science(families[folder, key]):
            numbered[folder, number[0]].append((folder, key))
    for family in numbers:
        if len(numbered[family]) == 1:
            companions[numbered[family][0]].append(family)
    for parent, members in companions.items():
        for member in members if len(members) <= _MOST_COMPANIONS and parent in families else ():
            if not any(file.is_picture for file in families[member]):
                families[parent] += [replace(file, companion=True) for file in families.pop(member)]


def _share_unnamed_maps(families: dict[tuple[str, str], list[ImageFile]]) -> None:
    """Give files such as psf.fits and sigma.fits to the only field in their folder. A PSF serves any number."""
    bare = {
        folder: files
        for (folder, key), files in families.items()
        if not key and all(file.name.role is not Role.SCIENCE and file.name.firm for file in files)
    }
    fields = defaultdict(list)
    for (folder, key), files in families.items() if bare else ():
        if key and folder in bare and _has_science(files):
            fields[folder].append(files)
    for folder, members in fields.items():
        shared = [file for file in bare[folder] if len(members) == 1 or file.name.role is Role.PSF]
        families[folder, ""] = [file for file in bare[folder] if file not in shared]
        for files in members:
            files.extend(shared)


def _groups_of(family: tuple[str, str], files: list[ImageFile]) -> list[Group]:
    """A JPEG or PNG image is a group of its own, unless it is a preview of FITS images."""
    if len(files) == 1 and files[0].name.field and not files[0].is_picture:  # as most are in a large folder of stamps
        return [Group(files[0].name.field, (files[0],))]
    pictures = [file for file in files if file.is_picture and (file.named or not file.name.by_archive)]
    others = [file for file in files if file not in pictures] if pictures else files
    previewed = any(file.name.role is Role.SCIENCE and not file.ends_with(UNREAD_ENDINGS) for file in others)
    alone = [file for file in pictures if file.named or not previewed]
    groups = [Group(printable(file.path.stem), (file,)) for file in alone]
    if others:
        others.sort(key=lambda file: (file.companion, file.name.role is not Role.SCIENCE))
        previews = [file for file in pictures if not file.named] if previewed else []
        groups.append(Group(others[0].name.field or printable(Path(family[0]).absolute().name), (*others, *previews)))
    return groups


def require_paths(images: Iterable[object]) -> None:
    """Refuse Python objects, such as a CCDData or an HDU, that are neither paths nor plain arrays."""
    for image in images:
        if not isinstance(image, str | os.PathLike):
            advice = "give paths, an array of numbers (most objects have one in `.data`), or a list of such arrays"
            raise InputError("images", f"cannot be read from this {type(image).__name__}; {advice}")


def _is_list(path: PathLike) -> bool:
    if isinstance(path, Url):
        return _ends_with(path, _LIST_ENDINGS)
    return _ends_with(path, _LIST_ENDINGS) and Path(path).is_file()


def _lend_secrets(stated: list[Group], paths: list[PathLike]) -> list[PathLike]:
    """A saved inventory has no tokens, so its URLs take those of the same URLs among `paths`. Returns the others."""
    listed = urls_among(path for group in stated for path in group.paths)
    bare = {url: url for url in listed if url.address == Url.parse(url).address}
    distinct, others = DistinctUrls(), []
    for path in paths:
        if isinstance(path, Url) and (url := bare.get(distinct(path))):
            url.address = path.address
        else:
            others.append(path)
    return others


def find_groups(paths: Iterable[PathLike], survey: Survey | None = None) -> list[Group]:
    """The images among files, folders and inventories, local or remote. Folders are searched to any depth."""
    paths, stated = parse_urls(paths), []
    require_paths(paths)
    label = ", ".join(map(str, paths)) or "IMAGES"
    for table in list(filter(_is_list, paths)):
        from faintmorph.images.inventory_table import read_inventory

        groups, listed = read_inventory(located(table))
        stated += groups
        paths = [path for path in paths if path != table] + listed

    found, chosen = _list_files(_lend_secrets(stated, paths))
    families: dict[tuple[str, str], list[ImageFile]] = defaultdict(list)
    for location, name in _read_names(found, survey).items():
        named, hdus = found[location], tuple(chosen.get(location, ()))
        families[name.family].append(ImageFile(location, name, named, hdus, alone=named and len(found) == 1))
    _gather_companions(families)
    _share_unnamed_maps(families)
    groups = stated + [group for family, files in families.items() for group in _groups_of(family, files)]
    if not groups:
        raise InputError(label, "holds no FITS, JPEG, PNG or .npy images")
    return groups
