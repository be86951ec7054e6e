"""Reading the stamp that is to be redshifted, from a file or an array."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from faintmorph.images import headers
from faintmorph.images.gaps import fill_gaps
from faintmorph.images.multiband import load_file
from faintmorph.images.surveys import Survey, built_in, load_survey
from faintmorph.measure.background import border_sky
from faintmorph.redshifting.observation import Observation
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.paths import PathLike


def _without_sky(image: np.ndarray, name: str, *, always: bool) -> np.ndarray:
    """A copy with gaps filled. The border is taken for sky only if it is plainly a pedestal, not the galaxy's wings."""
    image = np.array(image, np.float32)
    image[np.isinf(image)] = np.nan
    if np.isnan(image).mean() > 0.5:
        raise InputError(name, "has NaN or masked values in more than half of its pixels")
    sky, noise = border_sky(image)
    if always or (abs(sky) > 3 * noise and abs(sky) > 0.5 * float(np.nanmean(image))):
        image -= np.float32(sky)
    fill_gaps(image)
    return image


def _from_file(path: Path, stretch: str | None, survey: Survey | None) -> Observation:
    galaxy = load_file(path, stretch=stretch, colour=True, survey=survey, verbatim=True)
    if galaxy.tile is None:
        pixels = np.stack([_without_sky(band, str(path), always=True) for band in galaxy.arrays()])
        return Observation(pixels, ("g", "r", "i"), name=str(path))
    # The output keeps the file's own order of planes.
    pairs = sorted(
        zip(galaxy.tile.planes, galaxy.arrays(), strict=True), key=lambda p: (p[0].science.hdu, p[0].science.plane)
    )
    first = galaxy.tile.reference
    if not all(plane.same_grid(first) for plane, _ in pairs):
        raise InputError(path, "has bands on different pixel grids; redshift them one at a time")
    hdu = headers.read_headers(path)[first.science.hdu]
    images, fwhm = [], {}
    for at, (plane, image) in enumerate(pairs):
        known = first.zero_point is not None and plane.zero_point is not None
        offset = (first.zero_point or 0) - (plane.zero_point or 0) if known else 0
        images.append(_without_sky(image, str(path), always=False) * np.float32(10 ** (0.4 * offset)))
        if stated := hdu.number(f"PSFFWHM{at}"):
            fwhm[plane.band] = stated
    return Observation(
        pixels=np.stack(images),
        bands=tuple(plane.band for plane, _ in pairs),
        zero_point=first.zero_point,
        pixel_scale_arcsec=first.pixel_scale_arcsec,
        survey=survey or built_in()[first.survey],
        fwhm_arcsec=fwhm,
        beta=hdu.number("PSFBETA"),
        wcs={} if first.stale_wcs else first.wcs,
        name=str(path),
        flat=first.science.plane is None and len(pairs) == 1,
    )


def load_observation(
    stamp: PathLike | np.ndarray | Observation,
    *,
    bands: str | Sequence[str] | None = None,
    zero_point: float | None = None,
    pixel_scale_arcsec: float | None = None,
    stretch: str | None = None,
    survey: PathLike | Survey | None = None,
) -> Observation:
    """Read a FITS stamp, a picture or an array (y, x) or (band, y, x). The options override what a file says."""
    profile = load_survey(survey) if survey else None
    if isinstance(stamp, Observation):
        found = stamp
    elif isinstance(stamp, np.ndarray):
        if stamp.ndim not in (2, 3) or min(stamp.shape[-2:]) < 5:
            raise InputError("the array", f"must be shaped (y, x) or (band, y, x), 5 or more a side, not {stamp.shape}")
        cube = np.ma.filled(np.ma.asarray(stamp, np.float32), np.nan).reshape(-1, *stamp.shape[-2:])
        pixels = np.stack([_without_sky(image, "the array", always=False) for image in cube])
        found = Observation(pixels, ("",) * len(cube), flat=stamp.ndim == 2)
        if profile:
            found = replace(
                found, survey=profile, zero_point=profile.zero_point, pixel_scale_arcsec=profile.pixel_scale_arcsec
            )
    else:
        found = _from_file(Path(stamp), stretch, profile)
    names = headers.band_list(bands)
    if names and len(names) != len(found.bands):
        raise InputError(found.name, f"has {len(found.bands)} planes, but {len(names)} bands were named")
    given = {"bands": tuple(names) or None, "zero_point": zero_point, "pixel_scale_arcsec": pixel_scale_arcsec}
    changes: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    return replace(found, **changes) if changes else found
