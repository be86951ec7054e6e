"""What a group of files holds: its planes, each with a band, a WCS, a zero point, a weight map and a mask."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from faintmorph.images import headers
from faintmorph.images.files import Group, ImageFile
from faintmorph.images.headers import Hdu
from faintmorph.images.limits import MAX_PSF_SIDE
from faintmorph.images.squaring import Squaring
from faintmorph.images.surveys import Survey, built_in, recognise
from faintmorph.images.wcs import Grid, pixel_scale, sky_steps
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.zipped import is_zipped

_NOT_OPTICAL = {"J", "H", "K", "KS", "W1", "W2", "W3", "W4", "FUV", "NUV"}
_BLUE_TO_RED = ["u", "B", "g", "V", "r", "i", "z", "y"]
MIN_SIDE = 5  #: pixels; anything narrower is not an image
_MAX_UNNAMED_PLANES = 12


@dataclass(frozen=True)
class Layer:
    """Where a 2-D array lives: an HDU, and for a cube the plane."""

    path: str
    hdu: int
    plane: int | None = None
    compressed: bool = False
    stored: tuple[int, str] | None = None  #: the offset and type of floats that lie in the file just as they are
    shape: tuple[int, int] | None = None  #: of a PSF image or a seeing map
    pixel_scale_arcsec: float | None = None  #: of a PSF image, if it states one


@dataclass(frozen=True)
class Plane:
    """One band of one image. `band` is "" if nothing names it."""

    band: str
    shape: tuple[int, int]
    science: Layer
    weight: Layer | None = None  #: an inverse variance, or a variance: either way, good pixels are finite and above 0
    mask: Layer | None = None
    mask_bits: int = -1
    zeros_mark_gaps: bool = False
    zeros_are_data: bool = False  #: even in patches
    asinh: tuple[float, float] | None = None  #: Pan-STARRS's softening and offset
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

    def same_grid(self, other: "Plane") -> bool:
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

    def with_bands(self, bands: Sequence[str]) -> "Tile":
        """The same tile with only these bands. Planes that nothing names are kept."""
        return Tile(self.name, tuple(plane for plane in self.planes if plane.band in bands or not plane.band))


def reference_band(bands: Sequence[str]) -> int:
    """The index of the band that positions, radii and magnitudes refer to: r, or else the middle one."""
    return bands.index("r") if "r" in bands else len(bands) // 2


def default_bands(present: Sequence[str]) -> list[str]:
    """g, r and i if all three are there, else the optical bands that are."""
    if {"g", "r", "i"} <= set(present):
        return ["g", "r", "i"]
    return sorted({band for band in present if band and band.upper() not in _NOT_OPTICAL}, key=band_order)


def band_order(band: str) -> tuple[int, str]:
    """A sort key, from blue to red."""
    return (_BLUE_TO_RED.index(band) if band in _BLUE_TO_RED else len(_BLUE_TO_RED), band)


def _is_image(hdu: Hdu) -> bool:
    return len(hdu.shape) >= 2 and min(hdu.shape[-2:]) >= MIN_SIDE and all(n == 1 for n in hdu.shape[:-3])


def _role(hdu: Hdu, survey: Survey) -> str:
    """Whether an HDU is "science", "weight", "mask", "psf" or, with a name that is not known, "other"."""
    words = {*hdu.name.replace("-", "_").split("_"), hdu.name}
    words |= {str(hdu.own(key, "")).upper() for key in ("IMTYPE", "IMAGETYP", "EXTTYPE")} - {"IMAGE", ""}
    if words & {*survey.weight_hdus, *survey.variance_hdus}:
        return "weight"
    if words & set(survey.mask_hdus):
        return "mask"
    if words & set(survey.psf_hdus):
        return "psf"
    known = words & {*survey.science_hdus, "", "COMPRESSED"} or headers.band_name(hdu.name) in _BLUE_TO_RED
    return "science" if known else "other"


def _cube_bands(hdu: Hdu, path: Path) -> list[str]:
    count = hdu.shape[-3]
    if hdu.card("BANDS"):
        bands = headers.band_list(hdu.card("BANDS"))
    else:
        bands = [headers.band_name(hdu.card(f"BAND{index}") or "") for index in range(min(count, 100))]
    if len(bands) != count or (count > _MAX_UNNAMED_PLANES and not all(bands)):
        raise InputError(path, f"is a cube of {count} planes, but its BANDS card names {sum(map(bool, bands))}")
    return bands


def _bands_in_name(hdu: Hdu) -> list[str]:
    return [word for word in map(headers.band_name, hdu.name.replace("-", "_").split("_")) if word in _BLUE_TO_RED]


def _band(hdu: Hdu, file: ImageFile, survey: Survey) -> str:
    cards = [headers.band_name(value) for value in map(hdu.card, survey.band_cards) if value is not None]
    listed = headers.band_list(hdu.card("BANDS") or "")
    choices = [*_bands_in_name(hdu), *cards, file.band, *(listed if len(listed) == 1 else [])]
    return next((band for band in choices if band in _BLUE_TO_RED), next(filter(None, choices), ""))


def _mask_bits(hdu: Hdu, survey: Survey) -> int:
    if survey.bad_mask_bits is not None:
        return survey.bad_mask_bits
    bits = [hdu.own(f"MP_{name}") for name in survey.bad_mask_planes]
    return sum(1 << int(bit) for bit in bits if bit is not None) or -1


def _layer(path: Path, hdu: Hdu, plane: int | None) -> Layer:
    size = -hdu.own("BITPIX") // 8
    plain = size > 0 and (hdu.own("BSCALE", 1), hdu.own("BZERO", 0)) == (1, 0) and not is_zipped(path)
    offset = hdu.offset + (plane or 0) * hdu.shape[-2] * hdu.shape[-1] * size
    return Layer(str(path), hdu.index, plane, hdu.compressed, (offset, f">f{size}") if plain else None)


def _psf_layers(candidates: list[tuple[Path, Hdu]]) -> list[tuple[str, Layer]]:
    """Each plane of these PSF images or cubes, with its band if that is named."""
    layers = []
    for path, hdu in candidates:
        depth = hdu.shape[-3] if len(hdu.shape) > 2 else 1
        names = headers.band_list(hdu.own("BANDS") or hdu.own("BAND")) or _bands_in_name(hdu)
        scale = pixel_scale(headers.wcs_cards(hdu)) if hdu.own("CTYPE1") else None
        scale = scale or (hdu.number("PIXSCALE") if hdu.own("PIXSCALE") else None)
        for plane in range(min(depth, _MAX_UNNAMED_PLANES + 1)):
            layer = _layer(path, hdu, plane if len(hdu.shape) > 2 else None)
            layer = replace(layer, shape=(hdu.shape[-2], hdu.shape[-1]), pixel_scale_arcsec=scale)
            layers.append((names[plane] if len(names) == depth else "", layer))
    return layers


def _with_psfs(planes: list[Plane], psfs: list[tuple[str, Layer]]) -> list[Plane]:
    """Give each of a file's planes the PSF that names its band, or else the one in its place, or else the only one."""
    named = dict(psfs)
    if all(named) and all(plane.band for plane in planes) and (len(psfs) > 1 or len(planes) > 1):
        return [replace(plane, psf=named.get(plane.band)) for plane in planes]
    if len(psfs) not in (1, len(planes)):
        return planes
    return [replace(plane, psf=psfs[index % len(psfs)][1]) for index, plane in enumerate(planes)]


def describe_psf_file(path: Path) -> list[tuple[str, Layer]]:
    """The PSF images of a file, each with its band if that is named: its PSF extensions, or else all its images."""
    with headers.fits_errors(path):
        hdus = [hdu for hdu in headers.read_headers(path) if _is_image(hdu)]
        hdus = [hdu for hdu in hdus if _role(hdu, built_in()["generic"]) == "psf"] or hdus
        if not hdus:
            raise InputError(path, "holds no image of a PSF")
        if (side := max(max(hdu.shape[-2:]) for hdu in hdus)) > MAX_PSF_SIDE:
            raise InputError(path, f"is {side} pixels across, and the limit for a PSF is {MAX_PSF_SIDE}")
        return _psf_layers([(path, hdu) for hdu in hdus])


def _file_planes(file: ImageFile, chosen: Survey | None) -> list[Plane]:
    hdus = [hdu for hdu in headers.read_headers(file.path) if _is_image(hdu)]
    if not hdus and file.named:
        raise InputError(file.path, "holds no image")
    if not hdus:
        return []
    survey = chosen or recognise(hdus[0].card)
    roles = [_role(hdu, survey) for hdu in hdus]
    if len(hdus) == 3 and not any(hdu.name for hdu in hdus) and hdus[1].own("MP_BAD") is not None:
        roles = ["science", "mask", "weight"]  # the LSST pipelines' order, in files that do not name their HDUs
    if "science" not in roles and "other" in roles:
        roles[roles.index("other")] = "science"
    outside = [
        ("weight" if role == "variance" else role, path, hdu)
        for role, path in file.companions.items()
        for hdu in headers.read_headers(path)
    ]

    planes = []
    for at, hdu in enumerate(hdus):
        if roles[at] != "science":
            continue
        inside = [(roles[other], file.path, hdus[other]) for other in (*range(at, len(hdus)), *range(at))]
        extras = {role: (path, other) for role, path, other in reversed(inside + outside) if other.shape == hdu.shape}
        cube = len(hdu.shape) > 2
        bands = _cube_bands(hdu, file.path) if cube and hdu.shape[-3] > 1 else [_band(hdu, file, survey)]
        cards = headers.wcs_cards(hdu)
        softening = hdu.number("BSOFTEN")
        for index, band in enumerate(bands):
            layers = {role: _layer(path, other, index if cube else None) for role, (path, other) in extras.items()}
            planes.append(
                Plane(
                    band=band,
                    shape=(hdu.shape[-2], hdu.shape[-1]),
                    science=layers["science"],
                    weight=layers.get("weight"),
                    mask=layers.get("mask"),
                    mask_bits=_mask_bits(extras["mask"][1], survey) if "mask" in extras else -1,
                    zeros_mark_gaps=survey.zeros_mark_gaps,
                    asinh=(softening, hdu.number("BOFFSET") or 0.0) if softening else None,
                    wcs=cards,
                    stale_wcs=headers.has_parent_wcs(hdu),
                    zero_point=headers.zero_point(hdu, survey),
                    pixel_scale_arcsec=pixel_scale(cards) or hdu.number("PIXSCALE") or survey.pixel_scale_arcsec,
                    seeing_map=replace(layers["seeing"], shape=(hdu.shape[-2], hdu.shape[-1]))
                    if "seeing" in layers
                    else None,
                    stated_fwhm=headers.stated_fwhm(hdu, index, survey),
                    stated_beta=hdu.number("PSFBETA"),
                    seeing_arcsec=survey.band_seeing_arcsec.get(band, survey.seeing_arcsec),
                    survey=survey.name,
                )
            )
    psfs = [(file.path, hdu) for role, hdu in zip(roles, hdus, strict=True) if role == "psf"]
    psfs = psfs or [(path, hdu) for role, path, hdu in outside if role == "psf" and _is_image(hdu)]
    psfs = [(path, hdu) for path, hdu in psfs if max(hdu.shape[-2:]) <= MAX_PSF_SIDE]
    return _with_psfs(planes, _psf_layers(psfs)) if psfs else planes


def _repeats(planes: list[Plane]) -> bool:
    return any(count > 1 for band, count in Counter(plane.band for plane in planes).items() if band)


def describe(group: Group, survey: Survey | None = None) -> list[Tile]:
    """The tiles in a group of FITS files: usually one, none for a table, and several for a mosaic of detectors."""
    with headers.fits_errors(group.files[0].path):
        by_file = [(file, _file_planes(file, survey)) for file in group.files]
    planes = [plane for _, found in by_file for plane in found]
    if _repeats(planes) and len({file.band for file in group.files} - {""}) == len(planes):
        # One header was copied into every band's file, so the names know better.
        planes = [replace(plane, band=file.band) for file, found in by_file for plane in found]
    elif _repeats(planes) and len(by_file) == 1 and all(plane.wcs == planes[0].wcs for plane in planes):
        # One header was copied into every HDU. The planes are bands, but nothing says which.
        planes = [replace(plane, band="") for plane in planes if plane.shape == planes[0].shape]

    sets: list[list[Plane]] = []
    for plane in planes:
        for members in sets:
            if all(plane.band != other.band if plane.band else _sister_planes(plane, other) for other in members):
                members.append(plane)
                break
        else:
            sets.append([plane])
    return [
        Tile(group.name + (f"[{index}]" if index else ""), tuple(sorted(members, key=lambda p: band_order(p.band))))
        for index, members in enumerate(sets)
    ]


def _sister_planes(one: Plane, other: Plane) -> bool:
    return one.science.path == other.science.path and one.same_grid(other)
