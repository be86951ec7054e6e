"""The status bits that a measured source earns before any network sees it.

benchmarks/measuring.py gives the rates, on mock fields of several depths, seeings and crowdings, that these thresholds
were set by. Those for saturation, streaks and clusters were also adjusted on real fields; see docs/model-card.md.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from faintmorph.images.filters import is_near_infrared
from faintmorph.images.multiband import MultibandImage, in_bands
from faintmorph.images.places import Places
from faintmorph.inference.status import Status
from faintmorph.measure import screening
from faintmorph.measure.psf import Psf, Psfs
from faintmorph.measure.resolution import Resolutions, resolutions, resolutions_at
from faintmorph.measure.seeing import LocalPsfs, Origin
from faintmorph.measure.sources import Sources

#: A position names a source if it is within this many half-light radii of the centre, or this many FWHM.
CENTRE_RADII, _CENTRE_FWHM = 0.75, 1.5
#: A catalogue's radius is wrong if it is off by more than this factor. Kron and Petrosian radii differ by up to 1.4.
_RADIUS_TOLERANCE = 1.7
_UNSURE_RADIUS_SNR = 15.0  # the factor doubles at this S/N, where a galaxy's outskirts are lost in the noise
#: A neighbour outshines a source if its light there is above the source's own mean within the half-light radius.
_OUTSHONE = 1.0
#: With a brighter source within this many half-light radii, the light that was measured is not all its own.
_NEAREST_NEIGHBOUR = 1.5

# In resolution; see `faintmorph.measure.resolution`.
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
    """`status` has the bits that each source earned. If one is `resolved`, the PSF shows that it is no star."""

    status: np.ndarray
    resolved: np.ndarray


def band_status(bands: Iterable[str]) -> int:
    """The status bits of every row that is classified in these bands."""
    return Status.NEAR_INFRARED if any(map(is_near_infrared, bands)) else 0


def are_off_centre(measured: np.ndarray, places: Places, psfs: Psfs, slack: np.ndarray | float) -> np.ndarray:
    """Whether each place lies too far out on its source to mean it. `slack` is a distance that is near enough."""
    allowed = np.maximum(np.maximum(CENTRE_RADII * measured["radius"], _CENTRE_FWHM * psfs.fwhm), slack)
    return np.hypot(measured["x"] - places.x, measured["y"] - places.y) > allowed


def radii_are_wrong(stated: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Whether each of a catalogue's half-light radii is missing, or does not fit the light."""
    tolerance = _RADIUS_TOLERANCE * (1 + (_UNSURE_RADIUS_SNR / measured["snr"]) ** 2)
    return ~((stated > measured["radius"] / tolerance) & (stated < measured["radius"] * tolerance))


def _in_all_bands(
    first: Resolutions, bands: np.ndarray, centres: Places[MultibandImage], local: LocalPsfs
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the bands' resolutions, weighted by their inverse variances, and its error.

    `first` are those of the `bands` that the sources were measured in. A band that gives none is left out.
    """
    every, own = np.arange(local.origin.shape[1]), (np.arange(len(bands)), bands)
    others = centres.each(lambda image: np.isin(every, image.same_grid)) & (local.origin != Origin.ASSUMED)
    others[own] = False
    means, errors = np.full((2, *others.shape), np.nan)
    means[own], errors[own] = first.mean, first.error
    if others.any():
        rows, other_bands = np.nonzero(others)
        means[others], errors[others], _ = resolutions_at(in_bands(centres[rows], other_bands), local.psfs[others])
    usable = np.isfinite(means) & (errors > 0)
    weights = np.where(usable, 1 / (errors**2 + _EXACT_PSF_ERROR**2), 0)
    weights /= weights.sum(axis=1, keepdims=True)
    return np.sum(weights * means, 1, where=usable), np.sqrt(np.sum((weights * errors) ** 2, 1, where=usable))


def _star_limit(error: np.ndarray, exact: np.ndarray) -> np.ndarray:
    return _STAR_SIGMA * np.hypot(error, _EXACT_PSF_ERROR * exact)


def _against_psf(sources: Sources, rows: np.ndarray, centres: Places[MultibandImage], local: LocalPsfs) -> Vetting:
    """The other bands are consulted only where a source's own leaves a doubt whether it is resolved."""
    bands = sources.bands[rows]
    own = local[np.arange(len(rows)), bands]
    found = mean, error, core_flux = resolutions(sources, rows, own.psfs)
    mostly_core, limit = ~(core_flux < _NUCLEUS_FLUX * sources.measured["flux"][rows]), _star_limit(error, own.exact)
    doubt = (limit - _STAR_SIGMA * (error + _NOISY) < mean) & (mean < _DOUBTFUL * limit)
    doubt &= mostly_core & (error > _NOISY) & (sources.boxes.frames["step"][rows] == 1)
    if doubt.any():
        first = Resolutions(*(values[doubt] for values in found))
        mean[doubt], error[doubt] = _in_all_bands(first, bands[doubt], centres[doubt], local[doubt])
        limit = _star_limit(error, own.exact)
    unresolved = mostly_core & ~(mean > limit)
    status = np.where(limit < _UNTELLABLE, Status.NOT_A_GALAXY.value, Status.OUT_OF_RANGE.value) * unresolved
    return Vetting(status, (np.where(own.exact, limit, _STATED_PSF_DOUBT) < mean) & (mean < _COMPACT) & ~unresolved)


def vet(sources: Sources, rows: np.ndarray, centres: Places[MultibandImage], local: LocalPsfs) -> Vetting:
    """Whether each of these sources, which were found, is a single galaxy. `centres` and `local` are of these rows.

    A PSF that is only assumed calls nothing a star. A picture burns out the cores of galaxies and stars alike, so its
    brightest pixels are no evidence of anything.
    """
    measured, own = sources.measured[rows], local[np.arange(len(rows)), sources.bands[rows]]
    linear, assumed = ~centres.each(lambda image: image.from_picture), own.origin == Origin.ASSUMED
    status, resolved = np.zeros(len(rows), np.int64), np.zeros(len(rows), bool)

    crowded = (measured["halo"] > _OUTSHONE) | (measured["separation"] < _NEAREST_NEIGHBOUR * measured["radius"])
    artefact = measured["streak"].copy()
    artefact[linear] |= screening.are_saturated(sources, rows[linear], own.psfs[linear])
    status[crowded], status[artefact] = Status.CROWDED, Status.NOT_A_GALAXY

    left = (status == 0) & ~assumed
    status[left], resolved[left] = _against_psf(sources, rows[left], centres[left], local[left])

    for left, psfs in ((~assumed, own.psfs), (assumed, Psfs.of([[_SHARP_PSF]])[np.zeros(len(rows), int), 0])):
        left = np.flatnonzero(left & (status == 0) & linear)
        in_cluster = left[screening.are_in_star_clusters(sources, rows[left], psfs[left])]
        status[in_cluster], resolved[in_cluster] = Status.CROWDED, False
    return Vetting(status, resolved)
