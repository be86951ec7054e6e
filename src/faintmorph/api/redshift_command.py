"""What the `redshift` command adds to the function: settings given as text, `--copies`, and its messages."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from astropy import cosmology

from faintmorph.api.inputs import option_files
from faintmorph.api.psf_option import moffat_numbers
from faintmorph.api.redshift import is_paper, redshift
from faintmorph.images.limits import ANGLES_ARCSEC
from faintmorph.images.opening import load_file
from faintmorph.redshifting.psf import ImagePsf, Moffat, Psf
from faintmorph.redshifting.simulation import Conditions
from faintmorph.runtime.errors import InputError, SettingError, require_choice, require_within
from faintmorph.runtime.guard import guarded, protect_inputs
from faintmorph.runtime.progress import say
from faintmorph.samples.paper_copies import copy_sample

_OPTIONS_OF_COPIES = {"noise", "setting", "stretch", "seed", "overwrite"}
_LARGEST_BETA = 10_000  # by which a Moffat profile has long been a Gaussian
_SKIPPED_SHOWN = 10  # the rest are only in skipped.txt


def _parse_psf(text: str) -> Psf:
    """A Moffat profile's FWHM in arcseconds and its beta, as in 0.9 or 0.9,3; or else a FITS image of a star."""
    if numbers := moffat_numbers(text):
        require_within("a PSF's FWHM", numbers[0], *ANGLES_ARCSEC)
        psf = Moffat(*numbers)
        require_within("a PSF's beta", psf.beta, 1, _LARGEST_BETA)
        return psf
    star = load_file(Path(text))
    if not star.pixel_scale_arcsec:
        raise InputError(text, "has no pixel scale: add a WCS or a PIXSCALE card")
    return ImagePsf(np.nan_to_num(star.arrays()[star.reference]), star.pixel_scale_arcsec)


def _parse_redshift(text: str) -> float | str:
    try:
        return text if text == "max" else float(text)
    except ValueError:
        raise SettingError(f"--z must be a number or max, not {text!r}") from None


def _parse_cosmology(name: str) -> Any:
    require_choice("cosmology", name, cosmology.available)
    return getattr(cosmology, name)


_PARSERS: dict[str, Callable[[str], Any]] = {
    "psf": _parse_psf,
    "target_psf": _parse_psf,
    "z": _parse_redshift,
    "cosmology": _parse_cosmology,
}


def _copy_sample(labels: Path, output: Path, options: dict[str, Any], progress: bool) -> None:
    if refused := options.keys() - _OPTIONS_OF_COPIES:
        raise SettingError(f"--copies chooses each galaxy's redshift itself, and does not take {min(refused)}")
    table = copy_sample(
        labels,
        output,
        conditions=Conditions(noise=options["noise"], paper=is_paper(options["setting"])),
        stretch=options.get("stretch"),
        seed=options.get("seed", 0),
        overwrite=options["overwrite"],
        progress=progress,
    )
    say(progress, *table.meta["skipped"][:_SKIPPED_SHOWN], f"Wrote {len(table):,} copies and their labels to {output}")


def _copy_stamp(stamp: Path, output: Path, options: dict[str, Any], progress: bool) -> None:
    copy = redshift(stamp, output, **options)
    if "ASSUMED" in copy.cards:
        say(progress, f"{stamp} does not name its filter, so it was taken to be r; --bands names another.")
    where = f"z = {copy.cards['REDSHIFT'][0]:.4g}" if "z0" in options else f"r = {options['mag']:g}"
    _, height, width = copy.pixels.shape
    say(progress, f"Wrote {output}: {where}, {width} x {height} pixels")


@guarded
def redshift_command(stamp: Path, output: Path, *, copies: bool, progress: bool, **options: Any) -> None:
    """Redshift one stamp, or with `copies` a label table's. `options` are the command's, less any that are None."""
    protect_inputs(option_files(options.get("psf"), options.get("target_psf")))
    for name, parse in _PARSERS.items():
        if name in options:
            options[name] = parse(options[name])
    if copies:
        _copy_sample(stamp, output, options, progress)
    else:
        _copy_stamp(stamp, output, options, progress)
