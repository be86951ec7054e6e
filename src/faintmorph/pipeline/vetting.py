"""The status bits that a measured source earns before any network sees it.

benchmarks/measuring.py gives the rates, on mock fields of several depths, seeings and crowdings, that these thresholds
were set by. Those for saturation, streaks and clusters were also adjusted on real fields; see docs/model-card.md.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from faintmorph.images.regions import Pixels
from faintmorph.inference.status import Status
from faintmorph.measure import screening
from faintmorph.measure.psf import Psf
from faintmorph.measure.screening import Resolution
from faintmorph.measure.seeing import LocalPsf, Origin
from faintmorph.measure.sources import Source, is_streak

#: A position names a source if it is within this many half-light radii of the centre, or this many FWHM.
CENTRE_RADII, _CENTRE_FWHM = 0.75, 1.5
#: A catalogue's radius is wrong if it is off by more than this factor. Kron and Petrosian radii differ by up to 1.4.
_RADIUS_TOLERANCE = 1.7
_UNSURE_RADIUS_SNR = 15.0  # the factor doubles at this S/N, where a galaxy's outskirts are lost in the noise
#: A neighbour outshines a source if its light there is above the source's own mean within the half-light radius.
_OUTSHONE = 1.0
#: With a brighter source within this many half-light radii, the light that was measured is not all its own.
_NEAREST_NEIGHBOUR = 1.5

# In resolution; see `screening.Resolution`.
_STAR_SIGMA = 2.5  # a galaxy must be this many errors above
_EXACT_PSF_ERROR = 0.04  # together with this, the error of a PSF that was seen: 2% in size
_DOUBTFUL = 1.5  # times the limit: up to here, and down to about 0, the other bands are consulted
_NOISY = 0.02  # with a smaller error the doubt is the PSF's, or a bright star's, and more bands would not lessen it
_STATED_PSF_DOUBT = 0.35  # a FWHM alone may be 20% off, so below this the networks have a say too
_COMPACT = 0.7  # the networks often take a galaxy below this for a star, and no artefact looks like it
_UNTELLABLE = 0.4  # where the limit is this high, most galaxies would fail it: the source is too faint to tell
_NUCLEUS_FLUX = 0.3  # a sharp core with less of the flux than this is a galaxy's nucleus; a star's has over 0.7
#: Too wide a PSF makes every knot a bright star, so where the PSF is not known a cluster's stars are weighed with this.
_SHARP_PSF = Psf.moffat(2.0)


class Vetting(NamedTuple):
    """`status` has the bits that the source earned. If it is `resolved`, the PSF shows that it is no star."""

    status: int
    resolved: bool = False


def is_off_centre(source: Source, x: float, y: float, psf: LocalPsf, slack: float = 0.0) -> bool:
    """Whether (x, y) lies too far out on a source to mean it. `slack` is a distance that is always near enough."""
    allowed = max(CENTRE_RADII * source.radius, _CENTRE_FWHM * psf.psf.fwhm, slack)
    return math.hypot(source.x - x, source.y - y) > allowed


def radius_is_wrong(stated: float, source: Source) -> bool:
    """Whether a catalogue's half-light radius is missing, or does not fit the light."""
    tolerance = _RADIUS_TOLERANCE * (1 + (_UNSURE_RADIUS_SNR / source.snr) ** 2)
    return not 1 / tolerance < stated / source.radius < tolerance


class Band(NamedTuple):
    """A band on the pixel grid that a source was measured on, with its PSF there."""

    pixels: Pixels
    psf: LocalPsf


def _in_all_bands(first: Resolution, source: Source, others: Sequence[Band]) -> Resolution:
    """The mean of the bands' resolutions, weighted by their inverse variances. A band that gives none is left out."""
    measured = [first]
    for band in others:
        if band.psf.origin != Origin.ASSUMED:
            measured.append(screening.resolution_in_band(band.pixels, source.x, source.y, band.psf.psf))
    means, errors, _ = np.array(measured).T
    usable = np.isfinite(means) & (errors > 0)
    weights = 1 / (errors[usable] ** 2 + _EXACT_PSF_ERROR**2)
    error = math.sqrt(np.sum((weights * errors[usable]) ** 2)) / weights.sum()
    return first._replace(mean=float(np.average(means[usable], weights=weights)), error=error)


def _star_limit(resolution: Resolution, local: LocalPsf) -> float:
    return _STAR_SIGMA * math.hypot(resolution.error, _EXACT_PSF_ERROR * local.exact)


def _against_psf(source: Source, local: LocalPsf, others: Sequence[Band]) -> Vetting:
    resolution = screening.resolution(source, local.psf)
    mostly_core = not resolution.flux < _NUCLEUS_FLUX * source.flux
    limit = _star_limit(resolution, local)
    in_doubt = limit - _STAR_SIGMA * (resolution.error + _NOISY) < resolution.mean < _DOUBTFUL * limit
    if mostly_core and in_doubt and resolution.error > _NOISY and source.box.step == 1:
        resolution = _in_all_bands(resolution, source, others)
        limit = _star_limit(resolution, local)
    if mostly_core and not resolution.mean > limit:
        return Vetting(Status.NOT_A_GALAXY if limit < _UNTELLABLE else Status.OUT_OF_RANGE)
    return Vetting(0, resolved=(limit if local.exact else _STATED_PSF_DOUBT) < resolution.mean < _COMPACT)


def vet(source: Source, local: LocalPsf, others: Sequence[Band] = (), *, from_picture: bool = False) -> Vetting:
    """Whether a source that was found is a single galaxy. A PSF that is only assumed calls nothing a star.

    The `others` are consulted only where its own band leaves a doubt whether it is resolved.
    A picture burns out the cores of galaxies and stars alike, so its brightest pixels are no evidence of anything.
    """
    assumed = local.origin == Origin.ASSUMED
    if (not from_picture and screening.is_saturated(source, local.psf)) or is_streak(source):
        return Vetting(Status.NOT_A_GALAXY)
    if source.halo > _OUTSHONE or source.separation < _NEAREST_NEIGHBOUR * source.radius:
        return Vetting(Status.CROWDED)
    vetting = Vetting(0) if assumed else _against_psf(source, local, others)
    if vetting.status or from_picture:
        return vetting
    return (
        Vetting(Status.CROWDED) if screening.in_star_cluster(source, _SHARP_PSF if assumed else local.psf) else vetting
    )
