"""Which weight map, mask and PSF goes with which science image: by WCS, by name, and by order."""

from collections import defaultdict
from collections.abc import Sequence

from faintmorph.images.fields import Members
from faintmorph.images.filters import band_list
from faintmorph.images.limits import MAX_PSF_SIDE
from faintmorph.images.parts import Part
from faintmorph.images.roles import Role
from faintmorph.images.stacks import Section

_Score = tuple[bool, ...]


def _fits(side: Part, image: Part) -> bool:
    """Whether a map could be this image's."""
    if side.role is Role.PSF:
        if max(side.image.image_shape) > MAX_PSF_SIDE:
            return False
    elif side.hdu.shape != image.hdu.shape and (side.image.others or side.image.image_shape != image.image.image_shape):
        return False
    if side.file is not image.file and side.beside_science:
        return False
    if image.file.companion and side.file.name.family[1] not in ("", image.file.name.family[1]):
        return False
    if side.file is not image.file and side.file.name.band and image.file.name.band:
        return side.file.name.band == image.file.name.band
    return not side.bands[0] or not image.bands[0] or side.bands[0] in image.bands


def _score(side: Part, image: Part) -> _Score:
    """How well they match, by the most telling thing first."""
    return (
        side.file is image.file,
        side.file.companion and side.file.name.family == image.file.name.family,
        side.role is not Role.PSF and bool(side.same_wcs(image)),
        bool(side.bands[0]) and side.bands[0] in image.bands,
        side.tag == image.tag,
        side.file.name.field.startswith(image.file.name.field),
    )


def _break_tie(side: Part, peers: list[Part], images: list[Part], field_of: dict[Part, int]) -> list[Part]:
    """Those of several equally good images that a map serves. `peers` are the maps of its role with the same choice."""
    if len(peers) == len(images):
        return [images[peers.index(side)]]
    if len(peers) == 1 and (side.role is Role.PSF or len({field_of[image] for image in images}) == 1):
        return images
    return [image for image in images if image.file is side.file and image.hdu.index < side.hdu.index][-1:]


def pair(sides: Sequence[Part], fields: Sequence[Members]) -> dict[Part, list[Part]]:
    """The maps of each science image, the best match first."""
    field_of = {part: number for number, members in enumerate(fields) for part in members.parts}
    images = sorted(field_of, key=lambda image: (str(image.file.location), image.hdu.index))
    choices: dict[tuple[Role, tuple[Part, ...]], list[Part]] = defaultdict(list)
    namesakes = defaultdict(list)  # they spare a file of thousands of extensions the comparison of each with each
    for image in images:
        namesakes[image.file.path, image.tag].append(image)
    for side in sides:
        own = namesakes.get((side.file.path, side.tag), [])
        sure = len(own) == 1 and _fits(side, own[0]) and (side.tag != (1,) or side.hdu.own("EXTVER"))
        fitting = own if sure else [image for image in images if _fits(side, image)]
        if len(fitting) > 1:
            if side.role is not Role.PSF and side.wcs:
                fitting = [image for image in fitting if side.same_wcs(image) is not False] or fitting
            scores = [_score(side, image) for image in fitting]
            best = max(scores)
            fitting = [image for image, score in zip(fitting, scores, strict=True) if score == best]
        choices[side.role, tuple(fitting)].append(side)

    paired = defaultdict(list)
    for (_, tied), peers in choices.items():
        for side in peers:
            for image in _break_tie(side, peers, list(tied), field_of) if len(tied) > 1 else tied:
                paired[image].append(side)
    for image, maps in paired.items():
        if len({side.role for side in maps}) < len(maps):
            maps.sort(key=lambda side, image=image: _score(side, image), reverse=True)  # type: ignore[misc]
    return paired


def side_section(side: Part, image: Part, galaxy: int, band: int, bands: Sequence[str]) -> Section | None:
    """The plane of a map that serves one plane of an image. `bands` are the whole field's, in the files' order."""
    axes, shape = side.image, side.image.shape
    if not axes.others:
        return axes.section()
    if side.role is not Role.PSF:
        return image.image.section(galaxy, band)
    lengths = [shape[axis] for axis in axes.others]
    if len(lengths) == 2:
        if lengths == [image.image.shape[axis] for axis in image.image.others]:
            first, second = axes.others if (image.image.galaxy or 0) < (image.image.band or 0) else axes.others[::-1]
            return axes._replace(galaxy=first, band=second).section(galaxy, band)
        # A grid of PSFs across the image, as Rubin's cells have: the middle one stands for all.
        return axes._replace(galaxy=axes.others[0], band=axes.others[1]).section(lengths[0] // 2, lengths[1] // 2)
    axes, names = axes._replace(band=axes.others[0]), band_list(side.hdu.own("BANDS"))
    if len(names) == axes.bands and image.bands[band]:
        return axes.section(band=names.index(image.bands[band])) if image.bands[band] in names else None
    if axes.bands == image.image.bands:
        return axes.section(band=band)
    if axes.bands == image.image.galaxies:
        return axes.section(band=galaxy)
    return axes.section(band=bands.index(image.bands[band])) if axes.bands == len(set(bands)) else None
