"""A tile: the planes of one field, each with a band, a WCS, a zero point, a weight map and a mask."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from faintmorph.images.files import Group
from faintmorph.images.headers import Hdu
from faintmorph.images.squaring import Squaring
from faintmorph.images.stacks import Section
from faintmorph.images.surveys import Survey
from faintmorph.images.wcs import Grid, sky_steps
from faintmorph.runtime.paths import Location
from faintmorph.runtime.zipped import is_zipped


@dataclass(frozen=True)
class Layer:
    """Where a 2-D array lives: an HDU, and for a cube the plane."""

    path: str
    hdu: int
    plane: int | None = None
    compressed: bool = False
    stored: tuple[int, str] | None = None  #: the offset and type of pixels that lie in the file just as they are
    shape: tuple[int, int] | None = None  #: of a PSF image or a seeing map
    pixel_scale_arcsec: float | None = None  #: of a PSF image, if it states one
    section: Section = (None, None)
    asinh: tuple[float, float] | None = None  #: Pan-STARRS's softening and offset
    checksum: tuple[int, int, int] | None = None  #: where its HDU's data start, their bytes, and their stated sum
    ends_in_zeros: bool = False  #: its HDU is the file's last and does so, as it would after a broken download


@dataclass(frozen=True)
class Plane:
    """One band of one image. `band` is "" if nothing names it."""

    band: str
    shape: tuple[int, int]
    science: Layer
    weight: Layer | None = None  #: good pixels are finite and above 0
    weight_is_inverse: bool = True  #: it is an inverse variance, and not a variance or an RMS
    mask: Layer | None = None
    mask_bits: int = -1
    zeros_mark_gaps: bool = False
    zeros_are_data: bool = False  #: even in patches
    stretched: str = ""  #: the evidence that it was stretched for display, if there is any
    wcs: dict[str, Any] = field(default_factory=dict)
    stale_wcs: bool = False
    zero_point: float | None = None
    pixel_scale_arcsec: float | None = None
    psf: Layer | None = None
    seeing_map: Layer | None = None
    stated_fwhm: tuple[float, str] | None = None  #: a header card's seeing, and its unit: "arcsec" or "pix"
    stated_beta: float | None = None
    seeing_arcsec: float = 1.0  #: the survey profile's
    survey: str = "generic"
    rank: int = 0  #: 0 for an archive's best product, and more for a lesser one, such as a single exposure

    @property
    def layers(self) -> list[Layer]:
        """Everything that is read for it."""
        return [layer for layer in (self.science, self.weight, self.mask, self.psf, self.seeing_map) if layer]

    def grid(self, squaring: Squaring | None = None) -> Grid:
        """Its WCS, which it must have."""
        return Grid(self.wcs, self.science.path, squaring)

    def squaring(self) -> Squaring | None:
        """The map to square pixels, if its WCS says that its own are not."""
        steps = sky_steps(self.wcs)
        return None if steps is None else Squaring.of(steps, self.shape)

    def same_grid(self, other: Plane) -> bool:
        """Whether the two planes' pixels coincide, as far as can be known."""
        return self.shape == other.shape and (self.wcs == other.wcs or not self.wcs or not other.wcs)


@dataclass(frozen=True)
class Tile:
    """One field in one or more bands, from blue to red. It may be a survey tile or a stamp."""

    name: str
    planes: tuple[Plane, ...]

    @property
    def bands(self) -> list[str]:
        """The name of each plane's band."""
        return [plane.band for plane in self.planes]

    @property
    def reference(self) -> Plane:
        """The plane of the reference band."""
        return self.planes[reference_band(self.bands)]

    @property
    def paths(self) -> list[str]:
        """Every file that is read."""
        return list(dict.fromkeys(layer.path for plane in self.planes for layer in plane.layers))

    def with_bands(self, bands: Sequence[str]) -> Tile:
        """The same tile with only these bands. Planes that nothing names are kept."""
        return Tile(self.name, tuple(plane for plane in self.planes if plane.band in bands or not plane.band))


def reference_band(bands: Sequence[str]) -> int:
    """The index of the band that positions, radii and magnitudes refer to: r, or else the middle one."""
    return bands.index("r") if "r" in bands else len(bands) // 2


def layer_of(path: Location, hdu: Hdu, section: Section) -> Layer:
    """Where one plane of an HDU lives."""
    plane = None
    for at, length in zip(section, hdu.shape, strict=True):
        plane = plane if at is None else (plane or 0) * length + at
    stored = None
    if hdu.dtype and section[-2:] == (None, None) and not is_zipped(path):
        stored = hdu.offset + (plane or 0) * math.prod(hdu.shape[-2:]) * abs(hdu.bitpix) // 8, hdu.dtype
    checksum = None if hdu.seal.data_sum is None else (hdu.offset, hdu.data_bytes, hdu.seal.data_sum)
    if hdu.seal.header_error and not (hdu.compressed or hdu.ends_in_zeros):
        checksum = None  # a cutout often has its parent's, so a wrong sum would show nothing
    return Layer(
        str(path),
        hdu.index,
        plane,
        hdu.compressed,
        stored,
        section=section,
        checksum=checksum,
        ends_in_zeros=hdu.ends_in_zeros,
    )


def describe(group: Group, survey: Survey | None = None) -> list[Tile]:
    """The tiles in a group of FITS files: usually one, none for a table, and several for a mosaic of detectors."""
    from faintmorph.images import entries, inventory, parts  # which are built on this module

    found = inventory.take_inventory(group, parts.Reading(survey))
    found.require_decided()
    return [entries.tile_of(each, survey) for each in found.fields]
