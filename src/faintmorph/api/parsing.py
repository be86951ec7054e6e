"""Settings of `redshift` that the command gives as text."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from faintmorph.images.multiband import load_file
from faintmorph.redshifting.psf import ImagePsf, Moffat, Psf
from faintmorph.runtime.errors import InputError, SettingError, require_choice


def is_paper(setting: str) -> bool:
    require_choice("setting", setting, ("default", "paper"))
    return setting == "paper"


def parse_psf(text: str) -> Psf:
    """A Moffat profile's FWHM in arcseconds and its beta, as in 0.9 or 0.9,3; or else a FITS image of a star."""
    try:
        values = [float(part) for part in text.split(",", 1)]
    except ValueError:
        star = load_file(Path(text))
        if not (star.plane and star.plane.pixel_scale_arcsec):
            raise InputError(text, "has no pixel scale: add a WCS or a PIXSCALE card") from None
        return ImagePsf(np.nan_to_num(star.arrays()[star.reference]), star.plane.pixel_scale_arcsec)
    return Moffat(*values)


def parse_redshift(text: str) -> float | str:
    try:
        return text if text == "max" else float(text)
    except ValueError:
        raise SettingError(f"--z must be a number or max, not {text!r}") from None


def parse_cosmology(name: str) -> Any:
    from astropy import cosmology

    require_choice("cosmology", name, cosmology.available)
    return getattr(cosmology, name)


PARSERS: dict[str, Callable[[str], Any]] = {
    "psf": parse_psf,
    "target_psf": parse_psf,
    "z": parse_redshift,
    "cosmology": parse_cosmology,
}
