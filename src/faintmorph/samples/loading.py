"""Reading the stamp that is to be redshifted, from a file or an array."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from faintmorph.images import headers
from faintmorph.images.filters import band_list
from faintmorph.images.limits import MIN_SIDE
from faintmorph.images.multiband import MultibandImage
from faintmorph.images.opening import load_file
from faintmorph.images.smoothing import fill_gaps
from faintmorph.images.surveys import Survey, built_in, load_survey
from faintmorph.images.tiles import Plane, Tile
from faintmorph.measure.background import measure_background
from faintmorph.redshifting.observation import Observation
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.paths import PathLike

# The level at a stamp's border is a pedestal, not the galaxy's wings, if it is this far above the noise and is this
# fraction of the stamp's mean.
_PEDESTAL_SIGMAS, _PEDESTAL_FRACTION = 3, 0.5


def _without_sky(image: np.ndarray, name: str, *, always: bool = False) -> np.ndarray:
    """A copy with its gaps filled, less the level at its border: `always`, or else only if that is a pedestal."""
    image = np.array(image, np.float32, order="C")
    image[np.isinf(image)] = np.nan
    if np.isnan(image).mean() > 0.5:
        raise InputError(name, "has NaN or masked values in more than half of its pixels")
    sky, noise, _ = measure_background(image)
    if always or (abs(sky) > _PEDESTAL_SIGMAS * noise and abs(sky) > _PEDESTAL_FRACTION * float(np.nanmean(image))):
        image -= np.float32(sky)
    fill_gaps(image)
    return image


def _flux_ratio(plane: Plane, reference: Plane) -> np.float32:
    """The factor that puts a plane's counts on the reference band's zero point. It is 1 if either has none."""
    if plane.zero_point is None or reference.zero_point is None:
        return np.float32(1)
    return np.float32(10 ** (0.4 * (reference.zero_point - plane.zero_point)))


def _from_fits(path: Path, tile: Tile, images: Sequence[np.ndarray], survey: Survey | None) -> Observation:
    """The tile's planes, whose pixels are `images`, in the file's own order, which the output keeps."""
    reference = tile.reference
    if not all(plane.same_grid(reference) for plane in tile.planes):
        raise InputError(path, "has bands on different pixel grids; redshift them one at a time")
    places = [(plane.science.hdu, plane.science.plane) for plane in tile.planes]
    file_order = sorted(range(len(places)), key=lambda index: places[index])
    bands = tuple(tile.bands[index] for index in file_order)
    header = headers.read_headers(path)[reference.science.hdu]
    pixels = [
        _without_sky(images[index], str(path)) * _flux_ratio(tile.planes[index], reference) for index in file_order
    ]
    return Observation(
        pixels=np.stack(pixels),
        bands=bands,
        zero_point=reference.zero_point,
        pixel_scale_arcsec=reference.pixel_scale_arcsec,
        survey=survey or built_in()[reference.survey],
        fwhm_arcsec={band: fwhm for plane, band in enumerate(bands) if (fwhm := header.number(f"PSFFWHM{plane}"))},
        beta=header.number("PSFBETA"),
        wcs={} if reference.stale_wcs else reference.wcs,
        name=str(path),
        flat=reference.science.plane is None and len(bands) == 1,
    )


def observation_of(stamp: MultibandImage) -> Observation:
    """A stamp that was cut from a tile."""
    assert stamp.tile is not None
    return _from_fits(Path(stamp.tile.reference.science.path), stamp.tile, stamp.arrays(), None)


def _from_file(path: Path, stretch: str | None, survey: Survey | None) -> Observation:
    galaxy = load_file(path, stretch=stretch, colour=True, survey=survey, verbatim=True)
    if galaxy.tile:
        return _from_fits(path, galaxy.tile, galaxy.arrays(), survey)
    # The black of a JPEG or PNG image is not the sky's level.
    pixels = np.stack([_without_sky(image, str(path), always=True) for image in galaxy.arrays()])
    return Observation(pixels, ("g", "r", "i"), name=str(path))


def _from_array(array: np.ndarray, survey: Survey | None) -> Observation:
    if array.ndim not in (2, 3) or min(array.shape[-2:]) < MIN_SIDE:
        raise InputError(
            "the array", f"must be shaped (y, x) or (band, y, x), {MIN_SIDE} or more a side, not {array.shape}"
        )
    cube = MultibandImage.of_array(array.reshape(-1, *array.shape[-2:])).arrays()
    pixels = np.stack([_without_sky(image, "the array") for image in cube])
    observation = Observation(pixels, bands=("",) * len(cube), flat=array.ndim == 2)
    if survey is None:
        return observation
    return replace(
        observation, survey=survey, zero_point=survey.zero_point, pixel_scale_arcsec=survey.pixel_scale_arcsec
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
    """Read a FITS, JPEG or PNG stamp, or an array (y, x) or (band, y, x). The options override what a file says."""
    profile = load_survey(survey) if survey else None
    if isinstance(stamp, Observation):
        observation = stamp
    elif isinstance(stamp, np.ndarray):
        observation = _from_array(stamp, profile)
    else:
        observation = _from_file(Path(stamp), stretch, profile)

    if names := band_list(bands):
        planes = len(observation.bands)
        if len(names) != planes:
            raise InputError(observation.name, f"has {planes} planes, but {len(names)} bands were named")
        observation = replace(observation, bands=tuple(names))
    if zero_point is not None:
        observation = replace(observation, zero_point=zero_point)
    if pixel_scale_arcsec is not None:
        observation = replace(observation, pixel_scale_arcsec=pixel_scale_arcsec)
    return observation
