"""The PSFs that training images are drawn with, and the errors in what the networks are told of them."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from faintmorph.inference.batch import PsfDoubt
from faintmorph.measure.moments import Ellipse
from faintmorph.measure.psf import Profile, Psf, moffat_profile

#: Moffat profiles, from heavy wings to nearly none. A Kolmogorov profile has a beta of about 4.7.
BETAS = tuple(np.geomspace(1.9, 9, 25).round(2).tolist())
_USUAL_BETA_PLACE, _BETA_PLACE_SCATTER = 8.5, 4.5  # among those: a beta of 3.3, give or take a third

# Other profiles are a core, a shoulder and a halo. A space telescope's shoulder is its first diffraction rings.
_THREE_GAUSSIAN_FRACTION, _THREE_GAUSSIAN_PROFILES = 0.3, 100
_SHOULDER_SIGMA_RANGE, _HALO_SIGMA_RANGE = (1.7, 3.2), (4.5, 10)
_SHOULDER_FLUX_RANGE, _HALO_FLUX_RANGE = (0.1, 0.4), (0.0, 0.15)

_ROUND_FRACTION, _DISTORTION_SCATTER, _MOST_DISTORTION = 0.25, 0.06, 0.25

_DOUBT_FRACTIONS = (0.6, 0.25, 0.15)
_LOG_FWHM_ERRORS = {PsfDoubt.SEEN: 0.012, PsfDoubt.STATED: 0.02, PsfDoubt.ASSUMED: 0.25}
_BLUNDER_FRACTION, _BLUNDER = 0.12, 4.0  # so often, the error is this many times larger, unless the PSF is assumed
_DISTORTION_ERROR = 0.012
_WRONG_WINGS_FRACTION, _LOG_WING_ERROR = 0.35, 0.2  # stars show a PSF's core much better than its wings
_STATED_BETA_FRACTION = 0.5


class ToldPsf(NamedTuple):
    """What the networks are told."""

    psf: Psf
    doubt: PsfDoubt


def draw_beta(rng: np.random.Generator) -> float:
    """One of `BETAS`."""
    return BETAS[min(max(round(rng.normal(_USUAL_BETA_PLACE, _BETA_PLACE_SCATTER)), 0), len(BETAS) - 1)]


@cache
def _three_gaussians(number: int) -> Profile:
    rng = np.random.default_rng(number)
    sigmas = np.array([1, rng.uniform(*_SHOULDER_SIGMA_RANGE), rng.uniform(*_HALO_SIGMA_RANGE)])
    shoulder, halo = rng.uniform(*_SHOULDER_FLUX_RANGE), rng.uniform(*_HALO_FLUX_RANGE)
    return Profile.of_gaussians(sigmas**2, np.array([1 - shoulder - halo, shoulder, halo]))


@cache
def _with_other_wings(profile: Profile, steps: int) -> Profile:
    """The profile with the flux of its widest Gaussians changed by so many times `_LOG_WING_ERROR`."""
    in_wings = np.clip(np.log(profile.variances) / math.log(_HALO_SIGMA_RANGE[0] ** 2), 0, 1)
    fractions = profile.fractions * np.exp(steps * _LOG_WING_ERROR * in_wings)
    return Profile.of_gaussians(profile.variances, fractions / fractions.sum())


def draw_psf(fwhm: float, rng: np.random.Generator) -> Psf:
    """A PSF of this FWHM, with a random profile and ellipticity."""
    if rng.random() < _THREE_GAUSSIAN_FRACTION:
        profile = _three_gaussians(int(rng.integers(_THREE_GAUSSIAN_PROFILES)))
    else:
        profile = moffat_profile(draw_beta(rng))
    scatter = 0 if rng.random() < _ROUND_FRACTION else _DISTORTION_SCATTER
    e1, e2 = rng.normal(0, scatter, 2).clip(-_MOST_DISTORTION, _MOST_DISTORTION).tolist()
    return Psf(Ellipse(fwhm / profile.fwhm, e1, e2), profile)


def as_told(true: Psf, rng: np.random.Generator) -> ToldPsf:
    """The PSF as stars, a header or a survey profile might give it."""
    doubt = PsfDoubt(int(np.searchsorted(np.cumsum(_DOUBT_FRACTIONS), rng.random())))
    blunder = _BLUNDER if doubt != PsfDoubt.ASSUMED and rng.random() < _BLUNDER_FRACTION else 1.0
    fwhm = true.fwhm * math.exp(rng.normal(0, blunder * _LOG_FWHM_ERRORS[doubt]))
    if doubt == PsfDoubt.ASSUMED or (doubt == PsfDoubt.STATED and rng.random() > _STATED_BETA_FRACTION):
        return ToldPsf(Psf.moffat(fwhm), doubt)
    profile = true.profile
    if rng.random() < _WRONG_WINGS_FRACTION:
        profile = _with_other_wings(profile, int(rng.choice([-2, -1, -1, 1, 1, 2])))
    e1, e2 = rng.normal(true.core[1:], blunder * _DISTORTION_ERROR) if doubt == PsfDoubt.SEEN else (0.0, 0.0)
    return ToldPsf(Psf(Ellipse(fwhm / profile.fwhm, e1, e2), profile), doubt)
