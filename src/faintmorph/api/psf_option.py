"""Reading what the user gives as a PSF."""

import os
import re
import reprlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from faintmorph.images.damage import require_undamaged
from faintmorph.images.filters import band_name, band_order
from faintmorph.images.limits import MAX_PSF_SIDE, MIN_SIDE
from faintmorph.images.planes import read_layer
from faintmorph.images.psf_files import describe_psf_file
from faintmorph.measure.psf import DEFAULT_BETA, Psf
from faintmorph.measure.seeing import GivenPsf
from faintmorph.runtime.errors import InputError, SettingError
from faintmorph.runtime.paths import PathLike

PsfLike = float | tuple[float, float] | Mapping[str, float] | PathLike | np.ndarray

_FORMS = "a FWHM (0.9), a FWHM and a Moffat beta (0.9,3), a FWHM for each band (g=1.1,r=0.9), or an image of a star"
_BAND_FWHMS = re.compile(r"\s*\w+\s*=[^,=/]+(,\s*\w+\s*=[^,=/]+)*")
_MISTYPED_NUMBERS = re.compile(r"""(?i)[-+\d.,;\s]*("|''|arcsec|pix|px)?""")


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


def _from_array(array: np.ndarray) -> GivenPsf:
    name, sides = "the PSF array", array.shape[-2:]
    if not array.size or array.dtype.kind not in "fiu" or min(sides) < MIN_SIDE or max(sides) > MAX_PSF_SIDE:
        cause = f"must be numbers, {MIN_SIDE} to {MAX_PSF_SIDE} pixels a side, not {array.dtype} shaped {array.shape}"
        raise InputError(name, cause)
    images = np.ma.filled(np.ma.asarray(array, np.float32), np.nan).reshape(-1, *sides)
    return GivenPsf(name, images=[_star(image, name) for image in images])


def _from_file(path: Path) -> GivenPsf:
    bands, layers = zip(*describe_psf_file(path), strict=True)
    require_undamaged(dict.fromkeys(layers, 1.0))
    stars = [_star(read_layer(layer), str(path)) for layer in layers]
    return GivenPsf(str(path), images=stars, bands=bands, pixel_scale_arcsec=layers[0].pixel_scale_arcsec)


def _from_band_fwhms(given: Mapping[str, float] | Mapping[str, str]) -> GivenPsf:
    """They are put from blue to red, which is the order of bands that have no names."""
    try:
        fwhms = {band_name(band): float(fwhm) for band, fwhm in given.items()}
    except TypeError, ValueError:
        raise SettingError(f"--psf needs a number for each band, not {dict(given)}") from None
    bands = sorted(fwhms, key=lambda band: band_order(band)[0])
    name = ",".join(f"{band}={fwhms[band]:g}" for band in bands)
    return GivenPsf(name, [fwhms[band] for band in bands], bands=bands)


def _from_numbers(numbers: list[float]) -> GivenPsf:
    return GivenPsf(",".join(f"{number:g}" for number in numbers), numbers[:1], (*numbers, DEFAULT_BETA)[1])


def read_psf(psf: PsfLike) -> GivenPsf:
    """A FWHM, a FWHM and a Moffat beta, a FWHM for each band, or images of a star in an array or a FITS file."""
    if isinstance(psf, np.ndarray) and psf.ndim in (2, 3):
        return _from_array(psf)
    if isinstance(psf, Mapping):
        if psf:
            return _from_band_fwhms(psf)
    elif isinstance(psf, str | os.PathLike):
        text = str(psf)
        if numbers := moffat_numbers(text):
            return _from_numbers(numbers)
        if _BAND_FWHMS.fullmatch(text) and not Path(text).exists():
            return _from_band_fwhms(dict(pair.split("=") for pair in text.split(",")))
        if not _MISTYPED_NUMBERS.fullmatch(text) or Path(text).is_file():
            return _from_file(Path(text))
    elif np.size(psf) in (1, 2) and np.asarray(psf).dtype.kind in "fiu":
        return _from_numbers(np.ravel(psf).astype(float).tolist())
    raise SettingError(f"--psf takes {_FORMS}, not {reprlib.repr(psf)}")
