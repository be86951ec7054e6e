"""Redshifting a whole stamp, band by band: to a redshift, or for an uncalibrated galaxy to a magnitude and a size."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from faintmorph.images.surveys import Survey, built_in
from faintmorph.redshifting.cosmology import Track
from faintmorph.redshifting.des_galaxies import DES_ZERO_POINT, TYPICAL_COLOURS, counts
from faintmorph.redshifting.fourier import Camera, output_shape, transform
from faintmorph.redshifting.noise import Noise
from faintmorph.redshifting.observation import Observation
from faintmorph.redshifting.psf import SEEING_BETA, SEEING_PER_RADIUS, Moffat, Psf, widest_source_fwhm
from faintmorph.runtime.errors import InputError, SettingError

PAPER_BETA = 2.0  #: of the Moffat PSFs of Vega-Ferrero et al. (2021), section 2.3

_MAX_SIDE = 6000  # pixels; it bounds the memory that the transforms take
_DEPTH_SIGMAS = 5
_NOISE_EQUIVALENT_AREA = 2.266  # of a Gaussian PSF: 4 pi sigma^2, in units of its FWHM squared


@dataclass(frozen=True, eq=False)
class Conditions:
    """How the source was observed, and how the copy is to be. Whatever is left as None stays as in the source.

    `psf`, `target_psf`, `depth` and `noise` take one value, or a mapping from band to value.

    Parameters
    ----------
    psf : Moffat or ImagePsf, optional
        The source's. By default it comes from the source's header, or else from its survey profile.
    to : Survey, optional
        A profile that gives the copy's pixel scale, seeing, depth and zero point.
    target_psf : Moffat or ImagePsf, optional
        The copy's, in place of the profile's.
    target_pixel_scale_arcsec : float, optional
        The copy's, in place of the profile's.
    depth : float, optional
        The magnitude of a point source that is a 5-sigma detection in the copy.
    noise : bool or Noise
        Whether to add the noise that is missing; or the noise that the copy is to have.
    sky : Observation, optional
        Real sky, neighbours and all, to put behind the copy in place of noise.
    paper : bool
        Follow Vega-Ferrero et al. (2021) to the letter: their PSFs, and white noise added in full.
    """

    psf: Psf | Mapping[str, Psf] | None = None
    to: Survey | None = None
    target_psf: Psf | Mapping[str, Psf] | None = None
    target_pixel_scale_arcsec: float | None = None
    depth: float | Mapping[str, float] | None = None
    noise: bool | Noise | Mapping[str, Noise] = True
    sky: Observation | None = None
    paper: bool = False


@dataclass(frozen=True)
class _Scaling:
    """How a stamp's size and flux change, with the bands and the pixel scale that the source is taken to have."""

    bands: tuple[str, ...]
    source_pixel_scale_arcsec: float
    shrink: float
    flux_ratios: Sequence[float]  #: for each band, the copy's total counts over the source's
    zero_point: float  #: the copy's


def depth_sigma(depth: float, fwhm_pixels: float, zero_point: float) -> float:
    """The scatter of one pixel at which a Gaussian star of magnitude `depth` is a 5-sigma detection."""
    return float(counts(depth, zero_point)) / _DEPTH_SIGMAS / math.sqrt(_NOISE_EQUIVALENT_AREA * fwhm_pixels**2)


def _for_band(setting: Any, band: str) -> Any:
    """One band's value of a setting that is either one value or a mapping from band to value."""
    if not isinstance(setting, Mapping):
        return setting
    if band not in setting:
        raise SettingError(f"no value was given for band {band!r}, only for {', '.join(setting)}")
    return setting[band]


def _survey_psf(survey: Survey, band: str, conditions: Conditions) -> Moffat:
    """The DES profile has the PSFs of Vega-Ferrero et al. (2021). They also stand in for an unknown survey's."""
    if conditions.paper or survey.name == "generic":
        survey = built_in()["des"]
    return Moffat(survey.band_seeing_arcsec.get(band, survey.seeing_arcsec), survey.moffat_beta)


def _source_psf(source: Observation, band: str, conditions: Conditions) -> Psf:
    if conditions.psf is not None:
        return _for_band(conditions.psf, band)
    if band in source.fwhm_arcsec:
        return Moffat(source.fwhm_arcsec[band], source.beta or PAPER_BETA)
    return _survey_psf(source.survey, band, conditions)


def _source_noise(source: Observation, plane: int, conditions: Conditions) -> Noise | None:
    """The noise measured in one plane, or None if the copy is to be given no noise."""
    if conditions.noise is False or conditions.sky is not None:
        return None
    return source.paper_noise[plane] if conditions.paper else source.noise[plane]


def _target_psf(band: str, conditions: Conditions) -> Psf | None:
    """The copy's PSF, or None if it is to be the source's."""
    if psf := _for_band(conditions.target_psf, band):
        return psf
    return _survey_psf(conditions.to, band, conditions) if conditions.to else None


def _target_pixel_scale(source: Camera, conditions: Conditions) -> float:
    if conditions.target_pixel_scale_arcsec is not None:
        return conditions.target_pixel_scale_arcsec
    if conditions.sky and conditions.sky.pixel_scale_arcsec:
        return conditions.sky.pixel_scale_arcsec
    if conditions.to and conditions.to.pixel_scale_arcsec:
        return conditions.to.pixel_scale_arcsec
    return source.pixel_scale_arcsec


def _target_depth(band: str, conditions: Conditions) -> float | None:
    """The copy's depth, or None if it is to be the source's."""
    depth = _for_band(conditions.depth, band)
    if depth is not None or conditions.to is None:
        return depth
    if band not in conditions.to.band_depth:
        raise SettingError(f"the {conditions.to.name} profile gives no depth for band {band!r}; pass --depth")
    return conditions.to.band_depth[band]


def _target_noise(band: str, source: Camera, target: Camera, zero_point: float, conditions: Conditions) -> Noise | None:
    """The noise that the copy is to have in all, if any."""
    if source.noise is None:
        return None
    if conditions.noise is not True:
        return _for_band(conditions.noise, band)
    depth = _target_depth(band, conditions)
    if depth is None:  # the same noise in a square arcsecond
        return replace(source.noise, sigma=source.noise.sigma * target.pixel_scale_arcsec / source.pixel_scale_arcsec)
    sigma = depth_sigma(depth, target.psf.fwhm_arcsec / target.pixel_scale_arcsec, zero_point)
    if conditions.paper:
        return Noise(sigma)
    return Noise(sigma, conditions.to.noise_correlation if conditions.to else source.noise.correlation)


def _cameras(source: Observation, plane: int, scaling: _Scaling, conditions: Conditions) -> tuple[Camera, Camera]:
    """How one plane was observed, and how its copy is to be."""
    band = scaling.bands[plane]
    noise = _source_noise(source, plane, conditions)
    before = Camera(_source_psf(source, band, conditions), scaling.source_pixel_scale_arcsec, noise)
    after = Camera(_target_psf(band, conditions) or before.psf, _target_pixel_scale(before, conditions))
    after = replace(after, noise=_target_noise(band, before, after, scaling.zero_point, conditions))
    if conditions.paper:  # the noise is added in full, as if the source brought none
        before = replace(before, noise=None)
    return before, after


def _sky_patch(sky: Observation, copy: Observation, rng: np.random.Generator) -> np.ndarray:
    """A random piece of real sky in the copy's bands and units."""
    height, width = copy.pixels.shape[1:]
    if sky.pixels.shape[1] < height or sky.pixels.shape[2] < width:
        raise InputError(sky.name, f"is smaller than the copy, which is {width} x {height} pixels")
    if not any(sky.bands) and len(sky.bands) == len(copy.bands):  # unnamed planes are taken to be in the copy's order
        planes = list(range(len(sky.bands)))
    elif absent := [band for band in copy.bands if band not in sky.bands]:
        raise InputError(sky.name, f"has no band {absent[0]}")
    else:
        planes = [sky.bands.index(band) for band in copy.bands]
    row, column = rng.integers(0, np.array(sky.pixels.shape[1:]) - (height, width) + 1)
    flux_ratio = 1.0 if sky.zero_point is None else float(counts(sky.zero_point, copy.require_zero_point()))
    return sky.pixels[planes, row : row + height, column : column + width] * np.float32(flux_ratio)


def _simulate(
    source: Observation, scaling: _Scaling, conditions: Conditions, rng: np.random.Generator, side: int | None
) -> Observation:
    """Transform each band, and describe the copy that they make."""
    images, fwhm_arcsec, beta = [], {}, None
    for plane, band in enumerate(scaling.bands):
        before, after = _cameras(source, plane, scaling, conditions)
        same_field = output_shape(source.pixels.shape, scaling.shrink, before, after)
        longest = max(*same_field, side or 0)
        if longest > _MAX_SIDE:
            raise InputError(source.name, f"would be {longest} pixels across; the limit is {_MAX_SIDE}")
        (image,) = transform(
            source.pixels[plane : plane + 1],
            shrink=scaling.shrink,
            gain=scaling.flux_ratios[plane],
            source=before,
            target=after,
            shape=(side, side) if side else same_field,
            rng=rng,
        )
        images.append(image)
        if isinstance(after.psf, Moffat):
            fwhm_arcsec[band], beta = float(after.psf.fwhm_arcsec), float(after.psf.beta)
    copy = replace(
        source,
        pixels=np.stack(images),
        bands=scaling.bands,
        zero_point=scaling.zero_point,
        pixel_scale_arcsec=after.pixel_scale_arcsec,
        survey=conditions.to or source.survey,
        fwhm_arcsec=fwhm_arcsec,
        beta=beta,
        wcs=source.wcs_for(images[0].shape, after.pixel_scale_arcsec),
    )
    if conditions.sky is None:
        return copy
    return replace(copy, pixels=copy.pixels + _sky_patch(conditions.sky, copy, rng))


def at_redshift(
    source: Observation,
    track: Track,
    z: float,
    conditions: Conditions,
    rng: np.random.Generator,
    *,
    side: int | None = None,
) -> Observation:
    """The stamp as it would be seen at `z`. It covers the same physical field unless `side` fixes its pixels."""
    source_zero_point = source.require_zero_point()
    if source.pixel_scale_arcsec is None:
        raise InputError(source.name, "has no pixel scale: add a WCS or a PIXSCALE card, or pass --pixel-scale")
    band_is_assumed = source.bands == ("",)
    bands = ("r",) if band_is_assumed else source.bands
    if not all(bands):
        raise InputError(source.name, "does not name its filters: add a BANDS card, or pass --bands")
    zero_point = source_zero_point
    if conditions.to and conditions.to.zero_point is not None:
        zero_point = conditions.to.zero_point

    dimmings = [float(track.dimming(z, band)) for band in bands]
    # One count of the source has the magnitude of the source's zero point.
    flux_ratios = [float(counts(source_zero_point + dimming, zero_point)) for dimming in dimmings]
    scaling = _Scaling(bands, source.pixel_scale_arcsec, float(track.shrink(z)), flux_ratios, zero_point)

    cards: dict[str, tuple[Any, str]] = {
        "Z0": (track.z0, "redshift of the source"),
        "REDSHIFT": (z, "redshift of this copy"),
        "GALTYPE": (track.kind, "class that the k+e term assumed"),
    }
    if band_is_assumed:
        cards["ASSUMED"] = ("band r", "the source did not name its filter")
    cards["SHRINK"] = (scaling.shrink, "ratio of angular sizes")
    for plane, dimming in enumerate(dimmings):
        cards[f"DMAG{plane}"] = (dimming, f"magnitudes added to plane {plane}")
    return replace(_simulate(source, scaling, conditions, rng, side), cards=cards)


def _guess_source_psf(radius_pixels: float, scaling: _Scaling, conditions: Conditions) -> Moffat:
    """A PSF for a source of unknown seeing, from its half-light radius."""
    target_psfs = [_target_psf(band, conditions) for band in scaling.bands]
    sharpest = min(psf.fwhm_arcsec for psf in target_psfs if psf)
    typical = SEEING_PER_RADIUS * radius_pixels * scaling.source_pixel_scale_arcsec
    return Moffat(min(typical, widest_source_fwhm(sharpest, scaling.shrink)), SEEING_BETA)


def at_magnitude(
    source: Observation,
    magnitude: float,
    radius_arcsec: float,
    conditions: Conditions,
    rng: np.random.Generator,
    *,
    side: int | None = None,
) -> Observation:
    """The galaxy at this r magnitude and half-light radius before seeing, by default as DES would see it.

    Nothing need be known of the source. Every galaxy is given the same colours, so that they cannot tell its class.
    """
    if not (radius_arcsec > 0 and math.isfinite(magnitude)):
        raise SettingError(f"the radius must be above 0 and the magnitude finite, not {radius_arcsec} and {magnitude}")
    source_radius = source.measurement.radius
    bands = tuple(band or "r" for band in source.bands)
    if not min(source.fluxes) > 0:
        raise InputError(source.name, f"shows no galaxy in band {bands[int(np.argmin(source.fluxes))]}")
    survey = conditions.to or built_in()["des"]
    zero_point = survey.zero_point or DES_ZERO_POINT

    flux_ratios = [
        float(counts(magnitude + TYPICAL_COLOURS.get(band, 0.0), zero_point)) / flux
        for band, flux in zip(bands, source.fluxes, strict=True)
    ]
    pixel_scale = source.pixel_scale_arcsec or 1.0  # any scale serves, since the size is set outright
    scaling = _Scaling(bands, pixel_scale, radius_arcsec / (source_radius * pixel_scale), flux_ratios, zero_point)

    conditions = replace(conditions, to=survey)
    if not conditions.psf:
        conditions = replace(conditions, psf=_guess_source_psf(source_radius, scaling, conditions))
    cards = {"MAG": (magnitude, "r magnitude of this copy"), "RADIUS": (radius_arcsec, "[arcsec] before seeing")}
    return replace(_simulate(source, scaling, conditions, rng, side), cards=cards)
