"""Settling the roles of a group's HDUs: headers outrank names, and the pixels check both."""

from collections.abc import Iterator, Sequence

import numpy as np

from faintmorph.images import headers
from faintmorph.images.completeness import require_complete
from faintmorph.images.parts import Part
from faintmorph.images.roles import NOISE_MAPS, Role

_NORMALISED = 0.05  # how near to 1 the sum of a PSF image is
_MOSTLY_MASKED = 0.6  # a mask that covers more than this marks the good pixels, or the sky, and not the bad ones
_MANY_MORE_GAPS = 0.3  # of all pixels; a variance map with this many more gaps than its image is a placeholder
_MOST_UNNAMED_MAPS = 2  # all-positive extensions beside one sky-subtracted image; more are taken for a stack of stamps


def _by_name(part: Part, *, accompanied: bool) -> None:
    """Weigh the role that a file's name suggests. `accompanied` says that there is a science image for it to serve."""
    name = part.file.name
    named = f'"{name.role_word}" in the name'
    if name.by_archive or (accompanied and name.role in (Role.PSF, Role.SEEING)):
        return part.decide(name.role, named)
    sample = part.sample
    if accompanied:
        impossible = name.role is not Role.OTHER and sample.is_sky and not part.hdu.compressed
        impossible &= not part.hdu.number("BSOFTEN")  # Pan-STARRS scales its variances about their mean
        role = name.role if not impossible else Role.OTHER if name.firm else Role.SCIENCE
    elif not name.firm:
        is_psf = name.role is Role.PSF and abs(sample.values.sum() - 1) < _NORMALISED
        role = name.role if sample.is_flat or sample.is_labels or is_psf else Role.SCIENCE
    elif part.file.alone and name.role_word == "model":
        role = Role.SCIENCE
    elif name.role is Role.PSF or name.role_word.startswith("resid"):
        role = name.role
    else:
        role = Role.SCIENCE if (sample.is_noisy if name.role is Role.OTHER else sample.is_sky) else name.role
    return part.decide(role, f"{named}, {'and' if role is name.role else 'but'} the pixels show {sample.description}")


def _as_companion(part: Part, science: Sequence[Part]) -> None:
    """Check a file whose name is only like those of the `science` images. With their noise, it is another field."""
    name = part.file.name
    if name.role is Role.PSF:
        smaller = all(part.image.image_shape < image.image.image_shape for image in science)
        return _by_name(part, accompanied=bool(science) and (name.firm or smaller))
    beside = [image for image in science if image.hdu.shape == part.hdu.shape and part.same_wcs(image) is not False]
    beside = [image for image in beside if part.bands[0] in ("", image.bands[0]) or name.role is not Role.SCIENCE]
    sign = beside and part.sample.unlike_science([image.sample for image in beside])
    if name.role is not Role.SCIENCE:
        is_residual = name.role_word.startswith("resid")
        return _by_name(part, accompanied=bool(beside) and bool(sign or is_residual or part.sample.is_flat))
    return part.decide(Role.OTHER, f"{sign}, unlike those of {beside[0].file.path.name}") if sign else None


def _among_extensions(parts: Sequence[Part]) -> None:
    """Check the images of one file that could all be science, as its data, model and mask are if none has a name."""
    named = [part for part in parts if part.by_header and part.hdu.name]
    banded = [part for part in parts if part.hdu.name and part.bands[0]]
    for part in parts:
        if part.by_header or part.chosen:
            continue
        if part.sample.is_labels or (part.sample.is_flat and not part.bands[0]):
            part.decide(Role.OTHER, f"the pixels show {part.sample.description}")
        elif not part.sample.is_noisy and not part.sample.is_flat and any(other.sample.is_noisy for other in parts):
            part.decide(Role.OTHER, "the pixels show no noise, unlike another HDU's")
            for other in parts:
                other.beside_model = True
        elif part.hdu.name and (known := next(_extra_to(part, named if part.bands[0] else named + banded), None)):
            part.decide(Role.OTHER, f"an unknown extension beside {known.hdu.name}")
    if all(part.role is Role.OTHER for part in parts) and parts[0].sample.is_flat:
        parts[0].role = Role.SCIENCE  # a blank stamp keeps its row

    left = [part for part in parts if part.role is Role.SCIENCE]
    if 1 < len(left) <= 1 + _MOST_UNNAMED_MAPS and left[0].sample.is_sky:
        maps = [part for part in left[1:] if _is_extra(part, left[0]) and not np.any(part.sample.values < 0)]
        for part in maps if len(maps) == len(left) - 1 else []:
            if not part.by_header and not part.chosen:
                part.decide(Role.OTHER, "the pixels are all positive, as a weight's are, and the first image's are not")


def _is_extra(part: Part, image: Part) -> bool:
    """Whether nothing marks `part` as another band, or another piece of sky, than `image`."""
    return part.bands[0] in ("", image.bands[0]) and part.same_wcs(image) is not False


def _extra_to(part: Part, images: Sequence[Part]) -> Iterator[Part]:
    return (image for image in images if _is_extra(part, image))


def settle_roles(files: Sequence[Sequence[Part]]) -> None:
    """Settle the role of every image in a group, whose parts are given file by file. No file may be cut short."""

    def candidates(parts: Sequence[Part]) -> list[Part]:
        return [part for part in parts if part.role is Role.SCIENCE]

    def is_checked(parts: Sequence[Part]) -> bool:
        return parts[0].file.name.role is Role.SCIENCE or bool(parts[0].file.hdus)

    require_complete(files)
    for parts in filter(is_checked, files):
        images = candidates(parts)
        if len(images) > 1:
            _among_extensions(images)
        elif images and not images[0].chosen and _may_be_labels(images[0]) and images[0].sample.is_labels:
            images[0].decide(Role.OTHER, f"the pixels show {images[0].sample.description}")
    own = [part for parts in filter(is_checked, files) for part in candidates(parts) if not part.file.companion]
    for parts in filter(is_checked, files):
        for part in candidates(parts):
            if part.file.companion and not part.chosen:
                _as_companion(part, own)
    science = [part for parts in filter(is_checked, files) for part in candidates(parts)]
    for parts in sorted((parts for parts in files if not is_checked(parts)), key=lambda parts: parts[0].file.name.firm):
        for part in candidates(parts):
            kin = [image for image in science if image.file.name.family == part.file.name.family]
            if part.file.companion and not kin:
                _as_companion(part, own)
            else:
                _by_name(part, accompanied=bool(science) and (part.file.name.firm or _could_serve(part, science)))
        science += [part for part in candidates(parts) if not part.file.companion]


def _may_be_labels(part: Part) -> bool:
    """Whether it is worth a look. Floats that are compressed are not, as no mask is stored so."""
    return not part.file.alone and (part.is_quick_to_read or part.hdu.bitpix > 0)


def _could_serve(part: Part, science: Sequence[Part]) -> bool:
    """Whether a file with a role word amid its name has an image beside it that lacks that word."""
    return any(image.file.name.role_word != part.file.name.role_word for image in science)


def check_side_map(side: Part, image: Part) -> None:
    """Pass over a map that would blank an image whose pixels are good. A survey's own maps are trusted."""
    if side.survey.name != "generic" or image.survey.name != "generic" or not side.is_quick_to_read:
        return
    if side.role is Role.MASK and not headers.mask_planes(side.hdu):
        lost, limit = side.sample.share(np.nan_to_num(side.sample.rows) != 0), _MOSTLY_MASKED
    elif side.role in NOISE_MAPS[1:]:
        lost, limit = side.sample.share(~(side.sample.rows > 0)), _MANY_MORE_GAPS
    else:
        return
    if lost > limit and lost - image.sample.share(np.nan_to_num(image.sample.rows) == 0) > limit:
        side.decide(Role.OTHER, f"it would blank {lost:.0%} of the image, so it must mean something else")
