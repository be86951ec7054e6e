"""Reading what the user gives as a PSF."""

import os
from pathlib import Path

import numpy as np

from faintmorph.images.planes import read_layer
from faintmorph.images.tiles import describe_psf_file
from faintmorph.measure.psf import DEFAULT_BETA, Psf
from faintmorph.measure.seeing import GivenPsf
from faintmorph.runtime.errors import InputError, SettingError
from faintmorph.runtime.paths import PathLike

PsfLike = float | tuple[float, float] | PathLike | np.ndarray


def moffat_numbers(text: str) -> list[float] | None:
    """The numbers in "FWHM" or "FWHM,BETA"; None for any other text, such as a file's name."""
    try:
        return [float(part) for part in text.split(",", 1)]
    except ValueError:
        return None


def _star(image: np.ndarray, name: str) -> Psf:
    if (psf := Psf.from_image(image)) is None:
        raise InputError(name, "does not show one point source, so it cannot be the PSF")
    return psf


def read_psf(psf: PsfLike) -> GivenPsf:
    """A FWHM, a FWHM and a Moffat beta, or images (y, x) or (band, y, x) of a star, in an array or a FITS file."""
    if isinstance(psf, np.ndarray) and psf.ndim in (2, 3):
        images = psf.reshape(-1, *psf.shape[-2:])
        return GivenPsf("the PSF array", images=[_star(image, "the PSF array") for image in images])
    if isinstance(psf, str | os.PathLike):
        numbers = moffat_numbers(str(psf))
    elif np.size(psf) in (1, 2) and np.asarray(psf).dtype.kind in "fiu":
        numbers = np.ravel(psf).astype(float).tolist()
    else:
        raise SettingError(f"a PSF is a FWHM, a FWHM and a beta, or an image of a star, not {psf!r}")
    if numbers:
        return GivenPsf(",".join(f"{number:g}" for number in numbers), numbers[0], (*numbers, DEFAULT_BETA)[1])
    path = Path(str(psf))
    bands, layers = zip(*describe_psf_file(path), strict=True)
    stars = [_star(read_layer(layer), str(path)) for layer in layers]
    return GivenPsf(str(path), images=stars, bands=bands, pixel_scale_arcsec=layers[0].pixel_scale_arcsec)
