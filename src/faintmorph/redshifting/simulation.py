"""Moving a whole stamp, band by band: by redshift, or for an uncalibrated galaxy by magnitude and size."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from faintmorph.images.surveys import Survey, built_in
from faintmorph.redshifting.cosmology import Track
from faintmorph.redshifting.des_galaxies import TYPICAL_COLOURS, counts
from faintmorph.redshifting.fourier import Camera, output_shape, transform
from faintmorph.redshifting.noise import Noise
from faintmorph.redshifting.observation import Observation
from faintmorph.redshifting.psf import SEEING_BETA, SEEING_PER_RADIUS, Moffat, Psf
from faintmorph.runtime.errors import InputError, SettingError

PAPER_BETA = 2.0

_MAX_SIDE = 6000


@dataclass(frozen=True, eq=False)
class Conditions:
    """How the source was observed, and how the copy is to be. Whatever is left as None stays as in the source.

    `psf`, `target_psf`, `depth` and `noise` take one value, or a mapping from band to value.
    """

    psf: Psf | Mapping[str, Psf] | None = None
    to: Survey | None = None  #: a profile that gives the target's pixel scale, seeing, depth and zero point
    target_psf: Psf | Mapping[str, Psf] | None = None
    target_pixel_scale_arcsec: float | None = None
    depth: float | Mapping[str, float] | None = None  #: the 5-sigma magnitude of a point source
    noise: bool | Noise | Mapping[str, Noise] = True
    sky: Observation | None = None  #: real sky, neighbours and all, to put behind the copy in place of noise
    paper: bool = False  #: the paper's PSFs, and its white noise added in full


def _for_band(value: Any, band: str) -> Any:
    if not isinstance(value, Mapping):
        return value
    if band not in value:
        raise SettingError(f"no value was given for band {band!r}, only for {', '.join(value)}")
    return value[band]


def depth_sigma(depth: float, fwhm_pixels: float, zero_point: float) -> float:
    """The scatter of one pixel at which a Gaussian star of magnitude `depth` is a 5-sigma detection."""
    return float(counts(depth, zero_point)) / 5 / math.sqrt(2.266 * fwhm_pixels**2)


def _survey_psf(survey: Survey, band: str, *, paper: bool) -> Moffat:
    """The paper's PSFs are those of the DES profile. They also stand in where the survey is not known."""
    survey = built_in()["des"] if paper or survey.name == "generic" else survey
    return Moffat(survey.band_seeing_arcsec.get(band, survey.seeing_arcsec), survey.moffat_beta)


def _source_psf(source: Observation, band: str, conditions: Conditions) -> Psf:
    if conditions.psf is not None:
        return _for_band(conditions.psf, band)
    if band in source.fwhm_arcsec:
        return Moffat(source.fwhm_arcsec[band], source.beta or PAPER_BETA)
    return _survey_psf(source.survey, band, paper=conditions.paper)


def _target_psf(band: str, conditions: Conditions) -> Any:
    given = _for_band(conditions.target_psf, band)
    return given or (conditions.to and _survey_psf(conditions.to, band, paper=conditions.paper))


def _target_camera(band: str, source: Camera, zero_point: float, conditions: Conditions) -> Camera:
    to, psf = conditions.to, _target_psf(band, conditions) or source.psf
    scale = conditions.target_pixel_scale_arcsec
    if scale is None:
        sky_scale = conditions.sky and conditions.sky.pixel_scale_arcsec
        scale = sky_scale or (to and to.pixel_scale_arcsec) or source.pixel_scale_arcsec
    camera = Camera(psf, scale)
    if conditions.noise is False or conditions.sky is not None:
        return camera
    if conditions.noise is not True:
        return replace(camera, noise=_for_band(conditions.noise, band))
    depth = _for_band(conditions.depth, band)
    if depth is None and to is not None:
        if band not in to.band_depth:
            raise SettingError(f"the {to.name} profile gives no depth for band {band!r}; pass --depth")
        depth = to.band_depth[band]
    assert source.noise is not None
    if depth is None:  # the same noise in a square arcsecond
        return replace(
            camera, noise=replace(source.noise, sigma=source.noise.sigma * scale / source.pixel_scale_arcsec)
        )
    correlation = 0.0 if conditions.paper else to.noise_correlation if to else source.noise.correlation
    return replace(camera, noise=Noise(depth_sigma(depth, psf.fwhm_arcsec / scale, zero_point), correlation))


def _sky_patch(sky: Observation, copy: Observation, rng: np.random.Generator) -> np.ndarray:
    """A random piece of real sky in the copy's bands and units."""
    height, width = copy.pixels.shape[1:]
    if sky.pixels.shape[1] < height or sky.pixels.shape[2] < width:
        raise InputError(sky.name, f"is smaller than the copy, which is {width} x {height} pixels")
    unnamed = not any(sky.bands) and len(sky.bands) == len(copy.bands)
    if not unnamed and (absent := [band for band in copy.bands if band not in sky.bands]):
        raise InputError(sky.name, f"has no band {absent[0]}")
    planes = slice(None) if unnamed else [sky.bands.index(band) for band in copy.bands]
    top, left = rng.integers(0, np.array(sky.pixels.shape[1:]) - (height, width) + 1)
    factor = 1.0 if sky.zero_point is None else float(counts(sky.zero_point, copy.require_zero_point()))
    return sky.pixels[planes, top : top + height, left : left + width] * np.float32(factor)


def _move(
    source: Observation,
    shrink: float,
    gains: Sequence[float],
    zero_point: float,
    conditions: Conditions,
    rng: np.random.Generator,
    side: int | None,
    known: Observation | None = None,
) -> Observation:
    """`known` is the source with the bands and pixel scale that it lacks filled in."""
    known = known or source
    assert known.pixel_scale_arcsec is not None
    images, fwhm, beta = [], {}, None
    for at, band in enumerate(known.bands):
        noisy = conditions.noise is not False and conditions.sky is None
        own = (source.paper_noise if conditions.paper else source.noise)[at] if noisy else None
        before = Camera(_source_psf(source, band, conditions), known.pixel_scale_arcsec, own)
        after = _target_camera(band, before, zero_point, conditions)
        shape = output_shape(source.pixels.shape, shrink, before, after)
        if max(*shape, side or 0) > _MAX_SIDE:
            raise InputError(source.name, f"would be {max(*shape, side or 0)} pixels across; the limit is {_MAX_SIDE}")
        moved = transform(
            source.pixels[at : at + 1],
            shrink=shrink,
            gain=gains[at],
            source=replace(before, noise=None) if conditions.paper else before,
            target=after,
            shape=(side, side) if side else shape,
            rng=rng,
        )
        images.append(moved[0])
        if isinstance(after.psf, Moffat):
            fwhm[band], beta = float(after.psf.fwhm_arcsec), float(after.psf.beta)
    copy = replace(
        known,
        pixels=np.stack(images),
        zero_point=zero_point,
        pixel_scale_arcsec=after.pixel_scale_arcsec,
        survey=conditions.to or source.survey,
        fwhm_arcsec=fwhm,
        beta=beta,
        wcs=source.wcs_for(images[0].shape, after.pixel_scale_arcsec),
    )
    return replace(copy, pixels=copy.pixels + _sky_patch(conditions.sky, copy, rng)) if conditions.sky else copy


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
    own = source.require_zero_point()
    if source.pixel_scale_arcsec is None:
        raise InputError(source.name, "has no pixel scale: add a WCS or a PIXSCALE card, or pass --pixel-scale")
    assumed = source.bands == ("",)
    if assumed:
        source = replace(source, bands=("r",))
    if not all(source.bands):
        raise InputError(source.name, "does not name its filters: add a BANDS card, or pass --bands")
    zero_point = conditions.to.zero_point if conditions.to and conditions.to.zero_point is not None else own
    dimming = [float(track.dimming(z, band)) for band in source.bands]
    gains = [float(counts(own + change, zero_point)) for change in dimming]
    shrink = float(track.shrink(z))
    cards = {
        "Z0": (track.z0, "redshift of the source"),
        "REDSHIFT": (z, "redshift of this copy"),
        "GALTYPE": (track.kind, "class that the k+e term assumed"),
        **({"ASSUMED": ("band r", "the source did not name its filter")} if assumed else {}),
        "SHRINK": (shrink, "ratio of angular sizes"),
        **{f"DMAG{at}": (change, f"magnitudes added to plane {at}") for at, change in enumerate(dimming)},
    }
    return replace(_move(source, shrink, gains, zero_point, conditions, rng, side), cards=cards)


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
    radius = source.measurement.radius
    to = conditions.to or built_in()["des"]
    bands = tuple(band or "r" for band in source.bands)
    zero_point = to.zero_point or 30.0
    fluxes = source.fluxes
    if not min(fluxes) > 0:
        raise InputError(source.name, f"shows no galaxy in band {bands[int(np.argmin(fluxes))]}")
    wanted = [float(counts(magnitude + TYPICAL_COLOURS.get(band, 0.0), zero_point)) for band in bands]
    scale = source.pixel_scale_arcsec or 1.0
    shrink = radius_arcsec / (radius * scale)
    conditions = replace(conditions, to=to)
    # The source's seeing is only a guess, so it is never taken to be so wide that the copy would be refused.
    sharpest = min(_target_psf(band, conditions).fwhm_arcsec for band in bands)
    psf = conditions.psf or Moffat(min(SEEING_PER_RADIUS * radius * scale, 0.6 * sharpest / shrink), SEEING_BETA)
    known = replace(source, bands=bands, pixel_scale_arcsec=scale)
    gains = [new / old for new, old in zip(wanted, fluxes, strict=True)]
    copy = _move(source, shrink, gains, zero_point, replace(conditions, psf=psf), rng, side, known)
    cards = {"MAG": (magnitude, "r magnitude of this copy"), "RADIUS": (radius_arcsec, "[arcsec] before seeing")}
    return replace(copy, cards=cards)
