"""Each HDU of a file, with the role and the bands that its header gives it."""

import re
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from faintmorph.images import headers
from faintmorph.images.files import ImageFile
from faintmorph.images.filters import NUMBERED, band_list, band_name, wavelength
from faintmorph.images.headers import Hdu
from faintmorph.images.pixel_checks import Sample
from faintmorph.images.planes import LayerReader
from faintmorph.images.regions import Pixels
from faintmorph.images.roles import Role
from faintmorph.images.stacks import Axes, Section, find_image_axes
from faintmorph.images.surveys import Survey, archive_of, recognise
from faintmorph.images.tiles import Layer, layer_of
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.remote.copies import local_file

NO_DATA = "no data"  #: the evidence for an HDU that is only a header

_TYPE_CARDS = ("IMTYPE", "IMAGETYP", "EXTTYPE", "PRODTYPE", "PRODCATG", "FILETYPE")
_GALFIT_OUTPUT = re.compile(r"(?i)model|residual( map)?")  # its OBJECT card
_PROCESSED = {"SUB", "SUBTRACTED", "MATCHED"}  # SKY_SUB and PSF_MATCHED are images, and not a sky or a PSF
_MOST_BAND_CARDS = 100


class Reading(NamedTuple):
    """What the user, or the task at hand, says of the files."""

    survey: Survey | None = None
    bands: tuple[str, ...] = ()  #: they also name the planes of a cube that has as many and no names of its own
    stamps: bool = False  #: each image shows one galaxy, so a cube is as likely to hold galaxies as bands
    one_field: bool = False  #: a file shows one galaxy, so its few planes can only be bands


@dataclass(eq=False)
class Part:
    """One HDU, while its role is being settled. `axes` is None unless it is an image."""

    file: ImageFile
    hdu: Hdu
    survey: Survey
    reader: LayerReader
    axes: Axes | None
    role: Role = Role.SCIENCE
    evidence: list[str] = field(default_factory=list)
    by_header: bool = False  #: the header gave the role
    bands: list[str] = field(default_factory=lambda: [""])
    chosen: bool = False  #: the user asked for this HDU
    guess: str = ""  #: a reading that rests on the pixels alone, which the run's summary must mention
    beside_science: bool = False  #: its file holds a science image, so it serves no other file's
    beside_model: bool = False  #: its file holds a model too, so it may be a residual
    _layers: dict[Section, Layer] = field(default_factory=dict, init=False)

    def decide(self, role: Role, evidence: str) -> None:
        self.role = role
        self.evidence.append(evidence)

    @property
    def image(self) -> Axes:
        assert self.axes is not None
        return self.axes

    @cached_property
    def wcs(self) -> dict[str, Any]:
        return headers.wcs_cards(self.hdu)

    def layer(self, section: Section) -> Layer:
        if section not in self._layers:
            self._layers[section] = layer_of(self.file.path, self.hdu, section)
        return self._layers[section]

    def pixels(self, section: Section | None = None) -> Pixels:
        """A plane as it is stored; by default the first."""
        return self.reader.pixels(self.layer(section or self.image.section()), self.image.image_shape)

    @cached_property
    def sample(self) -> Sample:
        with headers.fits_errors(self.file.path):
            return Sample(self.pixels())

    @property
    def is_quick_to_read(self) -> bool:
        return self.layer(self.image.section()).stored is not None

    @property
    def is_display_colour(self) -> bool:
        """Whether it has the three 8-bit channels of a colour picture."""
        return self.hdu.bitpix == 8 and self.has_three_channels

    @property
    def has_three_channels(self) -> bool:
        return 3 in (self.image.shape[axis] for axis in self.image.others[-1:])

    @cached_property
    def name_words(self) -> list[str]:
        return re.findall(r"NIR[-_][YJH]\b|[A-Z0-9]+", self.hdu.name)

    @cached_property
    def tag(self) -> tuple[Any, ...]:
        """What an extension's name and version say beside its role: CCD2 of CCD2_WHT."""
        words = [word for word in self.name_words if not _role_of_words({word}, self.survey)]
        return (*words, self.hdu.own("EXTVER", 1))

    @property
    def label(self) -> str:
        """An extension's name without its band: GAL1 of GAL1_R."""
        words = [word for word in self.name_words if band_name(word) != self.bands[0]]
        return self.hdu.name if words == self.name_words else "_".join(words)

    def same_wcs(self, other: Part) -> bool | None:
        """Whether the two lie on the same sky; None if one has no WCS."""
        return headers.same_wcs(self.wcs, other.wcs) if self.wcs and other.wcs else None


def _role_of_words(words: set[str], survey: Survey) -> Role | None:
    for role, names in survey.hdu_names:
        if not words.isdisjoint(names):
            return Role.SCIENCE if words & _PROCESSED else role
    return None


def _read_role(part: Part, several: bool) -> None:
    """Take the role from the extension's name, or from a card. Any role outranks "science", which is often copied."""
    hdu = part.hdu
    claims = [(f"EXTNAME = {hdu.name}", {*part.name_words, hdu.name})] if hdu.name else []
    claims += [
        (f"{key} = {value}", {str(value).upper().rpartition(".")[2]} - {"SKY"})
        for key in _TYPE_CARDS
        if (value := hdu.card(key) if key == "PRODCATG" else hdu.own(key))
    ]
    roles = [(role, claim) for claim, words in claims if (role := _role_of_words(words, part.survey))]
    if several and _GALFIT_OUTPUT.fullmatch(target := str(hdu.own("OBJECT"))):
        roles.append((Role.OTHER, f"OBJECT = {target}"))
    if roles:
        part.decide(*min(roles, key=lambda each: each[0] is Role.SCIENCE))
        part.by_header = True


def _card_band(hdu: Hdu, key: str) -> str:
    value = hdu.card(key)
    if value is None or not str(value).isdigit():
        return "" if value is None else band_name(value)
    source = f"{hdu.card('TELESCOP')} {hdu.card('INSTRUME')} {hdu.card('ORIGIN')}".upper()
    bands = next((bands for name, bands in NUMBERED.items() if name in source), ())
    return bands[int(value) - 1] if 0 < int(value) <= len(bands) else ""


def single_band(part: Part) -> tuple[str, str]:
    """The band of a 2-D image, and the evidence. A known filter outranks a name that is not in the table."""
    hdu, listed = part.hdu, band_list(part.hdu.card("BANDS"))
    words = [band for band in map(band_name, part.name_words) if wavelength(band)]
    claims = [(band, "the extension's name") for band in words[-1:]]
    claims += [(band, key) for key in part.survey.band_cards if (band := _card_band(hdu, key))]
    claims += [(band, "BANDS") for band in listed if len(listed) == 1]
    claims.insert(len(claims) - (len(listed) == 1), (part.file.name.band, "the file's name"))
    claims = [claim for claim in claims if claim[0]]
    return next((claim for claim in claims if wavelength(claim[0])), claims[0] if claims else ("", ""))


def cube_bands(hdu: Hdu) -> list[str]:
    """The bands that a header lists for the planes of a cube."""
    if listed := band_list(hdu.card("BANDS")):
        return listed
    for key in ("FILTERS", "FILTER", "BAND"):
        if (
            len(listed := band_list(hdu.card(key))) > 1
            and len(set(listed)) == len(listed)
            and all(map(wavelength, listed))
        ):
            return listed
    listed = []
    for key, first in (("BAND", 0), ("BAND", 1), ("FILTER", 0), ("FILTER", 1)):
        for number in range(first, _MOST_BAND_CARDS):
            if not (band := band_name(hdu.card(f"{key}{number}") or "")):
                break
            listed.append(band)
        if len(listed) > 1:
            return listed
        listed = []
    return []


def _choose(parts: Sequence[Part], choice: str) -> None:
    name, _, version = choice.upper().partition(",")
    matches = [
        part
        for part in parts
        if name in (str(part.hdu.index), part.hdu.name) and (not version or int(version) == part.hdu.own("EXTVER", 1))
    ]
    if not matches or not all(part.axes for part in matches):
        images = ", ".join(f"{part.hdu.index} {part.hdu.name}".strip() for part in parts if part.axes) or "none"
        raise InputError(parts[0].file.path, f"has no image in HDU [{choice}]; the HDUs with images are: {images}")
    for part in matches:
        part.decide(Role.SCIENCE, f"chosen as [{choice}]")
        part.chosen = True


def read_parts(file: ImageFile, reading: Reading, reader: LayerReader) -> list[Part]:
    """Every HDU of a file. An image whose header gives it no role has that of a science image, until it is checked."""
    with local_file(file.path) if file.ends_with(".npy") else nullcontext(file.path) as path:  # NumPy maps its files
        hdus = reader.headers(path)
    layouts = [find_image_axes(hdu.shape, len(cube_bands(hdu)) if len(hdu.shape) > 2 else 0) for hdu in hdus]
    images = [hdu for hdu, axes in zip(hdus, layouts, strict=True) if axes]
    survey = reading.survey or recognise((images or hdus)[0].card, archive_of(file.path.name))
    parts = [Part(file, hdu, survey, reader, axes) for hdu, axes in zip(hdus, layouts, strict=True)]
    for part in parts:
        if part.axes:
            _read_role(part, len(images) > 1)
        elif part.hdu.shape:
            part.decide(Role.OTHER, f"an array shaped {part.hdu.shape} is not an image or a stack of them")
        else:
            part.decide(Role.OTHER, "a table" if part.hdu.own("TFIELDS") else NO_DATA)
    if len(images) == 3 and not any(hdu.name for hdu in images) and headers.mask_planes(images[1]):
        for part, role in zip([part for part in parts if part.axes][1:], (Role.MASK, Role.VARIANCE), strict=True):
            part.decide(role, "the LSST pipelines' order of HDUs")
            part.by_header = True
    for choice in file.hdus:
        _choose(parts, choice)
    return parts
