"""The inventory's rows, and the tile that follows from the rows of one field."""

import re
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

from faintmorph.images import headers
from faintmorph.images.filters import band_order
from faintmorph.images.parts import NO_DATA, Part
from faintmorph.images.roles import NOISE_MAPS, WAY_ON, Role
from faintmorph.images.stacks import Section, section_text
from faintmorph.images.stretches import FULL_BYTE, is_burnt_out
from faintmorph.images.surveys import Survey, built_in, product_rank
from faintmorph.images.tiles import Layer, Plane, Tile
from faintmorph.images.wcs import pixel_scale
from faintmorph.runtime.errors import InputError

PICTURE = "a JPEG or PNG image"  #: the evidence for one
GIVEN = "given in the inventory"

_LOGARITHMIC_UNIT = re.compile(r"(?i)(ab ?)?mag\W*(/|arcsec)|(log(10)?|ln|a(rc)?sinh)\b")
_LARGEST_ASINH = 25.0  # Pan-STARRS's scaled values are magnitudes above the noise, so flux is what passes this
_NARROWEST_ASSUMED_FWHM = 1.5  # pixels: a profile's seeing cannot hold for an image that was binned below it
_SHARED = WeakKeyDictionary[Part, dict[str, Any]]()


class UndecidedError(InputError):
    """Files could be read in ways that give different answers, or only with an option. It stops the whole run."""


@dataclass(frozen=True)
class Entry:
    """One file, HDU or plane of a cube. Only those that could be used have a `layer`, and only science a `plane`."""

    path: str
    role: Role
    evidence: str
    hdu: int | None = None
    section: str = ""
    shape: tuple[int, ...] = ()
    band: str = ""
    layer: Layer | None = None
    plane: Plane | None = None
    mask_planes: dict[str, int] = field(default_factory=dict)  #: the value of each bit that a mask's header names
    wcs: dict[str, Any] = field(default_factory=dict)  #: of a map that has found no image yet
    guess: str = ""
    serves: int | None = None  #: which of the field's science entries a map is for, where no band tells


@dataclass(frozen=True)
class Field:
    """The science images of one piece of sky, and their maps."""

    name: str
    entries: tuple[Entry, ...]


@dataclass(frozen=True)
class Inventory:
    """Every file and HDU: those that belong to a field, and the rest."""

    fields: list[Field] = field(default_factory=list)
    rest: list[Entry] = field(default_factory=list)

    def require_decided(self) -> None:
        """Stop at the first image that could be read in two ways."""
        for entry in (entry for each in self.fields for entry in each.entries if entry.role is Role.UNDECIDED):
            raise UndecidedError(entry.path, f"{entry.evidence.rpartition('; ')[2]}. Or, {WAY_ON}")

    def why_empty(self, source: object) -> InputError:
        """The error for an inventory that has no science image."""
        first = max(self.rest, key=lambda entry: (len(entry.shape) > 1, entry.evidence != NO_DATA), default=None)
        if first is None:
            return InputError(source, "holds no images")
        what = "passed over" if first.role is Role.OTHER else f"given the role '{first.role}'"
        which = "it" if first.path == str(source) else first.path
        way_on = f". If it is one, give it as '{first.path}[{first.hdu}]'. Or, {WAY_ON}" if len(first.shape) > 1 else ""
        return InputError(source, f"holds no science image: {which} was {what} ({first.evidence}){way_on}")


def _asinh(part: Part) -> tuple[float, float] | None:
    """Pan-STARRS's scaling, unless the pixels show that it was undone and its cards left behind."""
    if not (softening := part.hdu.number("BSOFTEN")):
        return None
    if part.hdu.bitpix < 0 and abs(part.sample.values).max(initial=0) > _LARGEST_ASINH:
        return None
    return softening, part.hdu.number("BOFFSET") or 0.0


def _stretch(part: Part) -> str:
    """Why an image is not in linear flux; "" if it is."""
    if str(stretch := part.hdu.card("STRETCH") or "none").lower() not in ("none", "linear", "flux_conserved"):
        return f"STRETCH = '{stretch}'"
    if _LOGARITHMIC_UNIT.match(unit := str(part.hdu.card("BUNIT"))):
        return f"BUNIT = '{unit}'"
    if part.is_display_colour:
        return "three channels of 8 bits"
    if part.hdu.bitpix == 8:
        return "8 bits" if part.sample.values.max(initial=0) == FULL_BYTE else ""
    return "8 bits, stored in more" if part.has_three_channels and is_burnt_out(part.sample.rows) else ""


def _shared_by_planes(part: Part) -> dict[str, Any]:
    """What all the planes of an HDU have in common. It is worked out once, since a cube may have thousands."""
    if part not in _SHARED:
        hdu, survey = part.hdu, part.survey
        scale = pixel_scale(part.wcs) or hdu.number("PIXSCALE") or survey.pixel_scale_arcsec
        _SHARED[part] = {
            "shape": part.image.image_shape,
            "zeros_mark_gaps": survey.zeros_mark_gaps,
            "stretched": _stretch(part),
            "wcs": part.wcs,
            "stale_wcs": headers.has_parent_wcs(hdu),
            "zero_point": headers.zero_point(hdu, survey, scale),
            "pixel_scale_arcsec": scale,
            "stated_beta": hdu.number("PSFBETA"),
            "survey": survey.name,
            "rank": product_rank(survey, part.file.path.name),
        }
    return _SHARED[part]


def _plane(part: Part, layer: Layer, number: int, band: str) -> Plane:
    shared, survey = _shared_by_planes(part), part.survey
    seeing = survey.band_seeing_arcsec.get(band, survey.seeing_arcsec)
    return Plane(
        band=band,
        science=layer,
        stated_fwhm=headers.stated_fwhm(part.hdu, number, survey),
        seeing_arcsec=max(seeing, _NARROWEST_ASSUMED_FWHM * (shared["pixel_scale_arcsec"] or 0)),
        **shared,
    )


def psf_pixel_scale(part: Part) -> float | None:
    """The scale that a PSF image's own header states."""
    hdu = part.hdu
    scale = pixel_scale(part.wcs) if hdu.own("CTYPE1") else None
    return scale or (hdu.number("PIXSCALE") if hdu.own("PIXSCALE") else None)


def entry_of(part: Part, section: Section | None = None, band: str = "", number: int = 0) -> Entry:
    """The row for one plane, which is band `number` of its HDU. With no `section`, that for an unused HDU."""
    role, evidence = part.role, "; ".join(part.evidence) or "an image, and nothing marks it as anything else"
    known = (str(part.file.path), role, evidence, part.hdu.index)
    if section is None:
        return Entry(*known, shape=part.hdu.shape, band=band)
    layer = part.layer(section)
    if role is Role.PSF:
        layer = replace(layer, shape=part.image.image_shape, pixel_scale_arcsec=psf_pixel_scale(part))
    elif role is Role.SEEING:
        layer = replace(layer, shape=part.image.image_shape)
    elif role is Role.MASK:
        if layer.ends_in_zeros and not layer.compressed:  # as most masks do, so that is no sign of damage
            layer = replace(layer, ends_in_zeros=False)
    elif asinh := _asinh(part):
        layer = replace(layer, asinh=asinh)
    return Entry(
        *known,
        section_text(section),
        part.image.image_shape,
        band,
        layer,
        _plane(part, layer, number, band) if role is Role.SCIENCE else None,
        headers.mask_planes(part.hdu) if role is Role.MASK else {},
        guess=part.guess,
    )


def _mask_bits(mask: Entry, survey: Survey) -> int:
    if survey.bad_mask_bits is not None:
        return survey.bad_mask_bits
    if not mask.mask_planes:
        return survey.usual_mask_bits
    return sum({mask.mask_planes.get(name, 0) for name in survey.bad_mask_planes})


def tile_of(field: Field, survey: Survey | None = None) -> Tile:
    """A field's science images, each with the first map of each role that has its band, or else no band."""
    planes = []
    science = [entry for entry in field.entries if entry.plane]
    for number, entry in enumerate(science):
        assert entry.plane is not None
        plane, maps = entry.plane, dict[Role, Entry]()
        for other in sorted(field.entries, key=lambda other: other.band != entry.band):
            fits = other.role is Role.PSF or other.shape == entry.shape
            if fits and other.layer and other.band in ("", entry.band) and other.serves in (None, number):
                maps.setdefault(other.role, other)
        if len(maps) > 1:
            layers = {role: other.layer for role, other in maps.items()}
            noise = next((role for role in NOISE_MAPS if role in maps), Role.WEIGHT)
            mask = maps.get(Role.MASK)
            plane = replace(
                plane,
                weight=layers.get(noise),
                weight_is_inverse=noise is Role.WEIGHT,
                mask=layers.get(Role.MASK),
                mask_bits=_mask_bits(mask, survey or built_in()[plane.survey]) if mask else -1,
                psf=layers.get(Role.PSF),
                seeing_map=layers.get(Role.SEEING),
            )
        planes.append(plane)
    return Tile(field.name, tuple(sorted(planes, key=lambda plane: band_order(plane.band))))
