"""The magnitudes, sizes, seeing and noise that the default recipe draws for its faint copies.

No draw depends on a galaxy's class. Lengths are in pixels, and counts are those of a DES coadd.
"""

import math
from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np

from faintmorph.redshifting.des_galaxies import DES_PIXEL_SCALE, draw_radii
from faintmorph.redshifting.psf import SEEING_PER_RADIUS
from faintmorph.samples import templates

# A pair named _RANGE holds the limits of a uniform draw, and one named _LIMITS those that a draw is clipped to.

# Most copies lie about the survey's limit of r = 21.5, where classifying is hardest.
_NEAR_LIMIT_FRACTION = 0.6
_NEAR_LIMIT_MAGNITUDE_RANGE = (20, 22.2)
_BRIGHTER_MAGNITUDE_RANGE = (16.5, 20.5)

# Most sizes follow the magnitude as they do in DES. The rest do not, for the sake of other surveys.
_FREE_SIZE_FRACTION = 0.2
_FREE_LOG_RADIUS_RANGE = (0.5, 2)
_SMALLEST_RADIUS = 1.3  # before seeing; anything smaller cannot be told from a star
_SMALLEST_RADIUS_SPREAD, _LARGEST_RADIUS_SPREAD = 0.3, 2  # so that clipped radii do not pile up at one value

# Most seeing is like that of DES, about 1 arcsec. The rest covers other surveys' sampling.
_DES_SEEING_FRACTION = 0.75
_DES_FWHM_MEAN, _DES_FWHM_SCATTER = 3.75, 0.4
_OTHER_FWHM_RANGE = (2.3, 5.2)
_FWHM_LIMITS = (2.3, 5.5)
_BETA_MEDIAN, _LOG_BETA_SCATTER = 3.1, 0.22
_BETA_LIMITS = (1.9, 6)

_LOG_SKY_SIGMA_RANGE = (math.log(1.5), math.log(5.5))  # from deeper than DES to shallower
_WHITE_NOISE_FRACTION = 0.3
_LARGEST_CORRELATION = 0.45  # between adjacent pixels, as resampling into a coadd leaves it

#: A template's own FWHM over its radius, by stretch. Galaxy Zoo's galaxies are smaller than those of most samples.
_TEMPLATE_SEEING_RANGES = {"sdss": (0.1, 0.45), "legacy": (0.3, 0.55)}
_USUAL_TEMPLATE_SEEING_RANGE = (SEEING_PER_RADIUS, SEEING_PER_RADIUS)

_STAR_RADIUS_RANGE = (0.02, 0.35)  # a star is a galaxy that is shrunk to far below the seeing
_STAR_MAGNITUDE_RANGE = (15, 21.7)


class Subject(IntEnum):
    """What lies at the centre of a faint scene. All but the galaxy are impostors."""

    GALAXY = 0
    STAR = 1
    BLANK_SKY = 2
    ARTEFACT = 3


_IMPOSTOR_FRACTIONS = {Subject.STAR: 0.7, Subject.BLANK_SKY: 0.12, Subject.ARTEFACT: 0.18}


@dataclass(frozen=True)
class FaintConditions:
    """One row for each faint copy, as parallel arrays. Index it to take some of the rows."""

    subject: np.ndarray
    magnitude: np.ndarray
    radius: np.ndarray  #: the half-light radius before seeing
    fwhm: np.ndarray  #: of the Moffat PSF
    beta: np.ndarray
    sky_sigma: np.ndarray
    correlation: np.ndarray  #: of the noise in adjacent pixels
    template_seeing: np.ndarray  #: the FWHM that the template already has, over its radius

    def __getitem__(self, rows: np.ndarray) -> "FaintConditions":
        return FaintConditions(**{field.name: getattr(self, field.name)[rows] for field in fields(self)})


def _draw_magnitudes(count: int, rng: np.random.Generator) -> np.ndarray:
    near_limit = rng.random(count) < _NEAR_LIMIT_FRACTION
    return np.where(
        near_limit, rng.uniform(*_NEAR_LIMIT_MAGNITUDE_RANGE, count), rng.uniform(*_BRIGHTER_MAGNITUDE_RANGE, count)
    )


def _draw_sizes(magnitudes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    count = len(magnitudes)
    radii = draw_radii(magnitudes, rng) / DES_PIXEL_SCALE
    free = rng.random(count) < _FREE_SIZE_FRACTION
    radii = np.where(free, np.exp(rng.uniform(*_FREE_LOG_RADIUS_RANGE, count)), radii)
    smallest = _SMALLEST_RADIUS + _SMALLEST_RADIUS_SPREAD * rng.random(count)
    largest = templates.RADIUS - _LARGEST_RADIUS_SPREAD * rng.random(count)  # a template cannot be enlarged
    return np.clip(radii, smallest, largest)


def _draw_fwhm(count: int, rng: np.random.Generator) -> np.ndarray:
    like_des = rng.random(count) < _DES_SEEING_FRACTION
    fwhm = np.where(
        like_des, rng.normal(_DES_FWHM_MEAN, _DES_FWHM_SCATTER, count), rng.uniform(*_OTHER_FWHM_RANGE, count)
    )
    return fwhm.clip(*_FWHM_LIMITS)


def draw_conditions(stretches: np.ndarray, impostor: np.ndarray, rng: np.random.Generator) -> FaintConditions:
    """Conditions for templates that were made from images with these stretches, "" being linear flux."""
    count = len(stretches)
    magnitude = _draw_magnitudes(count, rng)
    radius = _draw_sizes(magnitude, rng)
    fwhm = _draw_fwhm(count, rng)
    beta = np.exp(rng.normal(math.log(_BETA_MEDIAN), _LOG_BETA_SCATTER, count)).clip(*_BETA_LIMITS)
    sky_sigma = np.exp(rng.uniform(*_LOG_SKY_SIGMA_RANGE, count))
    white = rng.random(count) < _WHITE_NOISE_FRACTION
    correlation = np.where(white, 0, _LARGEST_CORRELATION * rng.random(count) ** 2)
    template_seeing = np.array(
        [rng.uniform(*_TEMPLATE_SEEING_RANGES.get(stretch, _USUAL_TEMPLATE_SEEING_RANGE)) for stretch in stretches]
    )
    impostor_subject = rng.choice(list(_IMPOSTOR_FRACTIONS), count, p=list(_IMPOSTOR_FRACTIONS.values()))
    subject = np.where(impostor, impostor_subject, Subject.GALAXY)
    radius[impostor] = rng.uniform(*_STAR_RADIUS_RANGE, impostor.sum())
    magnitude[impostor] = rng.uniform(*_STAR_MAGNITUDE_RANGE, impostor.sum())
    return FaintConditions(subject, magnitude, radius, fwhm, beta, sky_sigma, correlation, template_seeing)
