"""The PSF images of a file that the user gives as the PSF."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from faintmorph.images.entries import psf_pixel_scale
from faintmorph.images.files import ImageFile, find_groups
from faintmorph.images.filters import band_list, band_name, wavelength
from faintmorph.images.headers import fits_errors
from faintmorph.images.limits import MAX_PSF_SIDE
from faintmorph.images.parts import Reading, read_parts
from faintmorph.images.planes import LayerReader
from faintmorph.images.roles import Role
from faintmorph.images.stacks import MAX_UNNAMED_BANDS
from faintmorph.images.tiles import Layer
from faintmorph.runtime.errors import InputError


def describe_psf_file(path: Path) -> list[tuple[str, Layer]]:
    """Each image with its band, if that is named: the HDUs chosen as FILE[N], else the PSF extensions, else all."""
    file = find_groups([path])[0].files[0] if path.name.endswith("]") else ImageFile(path)
    with ExitStack() as stack, fits_errors(path):
        parts = [part for part in read_parts(file, Reading(), LayerReader(stack)) if part.axes]
    parts = [part for part in parts if part.chosen] or [part for part in parts if part.role is Role.PSF] or parts
    if not parts:
        raise InputError(path, "holds no image of a PSF")
    if (side := max(max(part.image.image_shape) for part in parts)) > MAX_PSF_SIDE:
        raise InputError(path, f"is {side} pixels across, and the limit for a PSF is {MAX_PSF_SIDE}")
    layers = []
    for part in parts:
        axes = part.image._replace(band=next(iter(part.image.others), None))
        names = band_list(part.hdu.own("BANDS") or part.hdu.own("BAND"))
        names = names or [band for band in map(band_name, part.name_words) if wavelength(band)]
        for plane in range(min(axes.bands, MAX_UNNAMED_BANDS + 1)):
            layer = part.layer(axes.section(band=plane))
            layer = replace(layer, shape=axes.image_shape, pixel_scale_arcsec=psf_pixel_scale(part))
            layers.append((names[plane] if len(names) == axes.bands else "", layer))
    return layers
