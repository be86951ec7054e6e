"""The standard faint copy, "at r = 21": the same size, colours, seeing and noise for every galaxy."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from faintmorph.redshifting.des_galaxies import DES_PIXEL_SCALE, TYPICAL_COLOURS, counts, draw_radii
from faintmorph.redshifting.fourier import noise_field
from faintmorph.redshifting.noise import Noise
from faintmorph.redshifting.observation import Observation
from faintmorph.redshifting.psf import Moffat
from faintmorph.redshifting.simulation import Conditions, at_magnitude
from faintmorph.samples.mock_templates import draw_mock_templates, mock_templates
from faintmorph.samples.neighbours import draw_neighbours

MAGNITUDE = 21.0
RADIUS = 4.0  #: the half-light radius in pixels, measured after seeing
SIGMAS = np.array([2.9, 3.6, 6.0])  #: the noise of a pixel in g, r and i
PSF = Moffat(0.96, 3.0)
CORRELATION = 0.3  #: between adjacent pixels, in the crowded copy

_SIDE = 72  # pixels: 18 half-light radii
_NEIGHBOUR_MAGNITUDE = 22.0  # every neighbour has a size typical of this magnitude

# The search for the radius before seeing.
_FIRST_GUESS_ARCSEC = 0.8
_MAX_STEPS = 6
_STEP_LIMITS = (0.7, 1.4)  # on the ratio that one step corrects, so that a poor measurement does not lead it astray
_STEP_POWER = 1.5  # seeing takes up about a third of any change
_CLOSE = 0.03  # one more correction from within this fraction of the radius lands within 1% of it


class StandardCopies(NamedTuple):
    """One galaxy in gri at r = 21."""

    plain: Observation  #: alone, in white noise
    crowded: Observation  #: with neighbours, in correlated noise


def radius_correction(ratio: float) -> float:
    """The factor for a copy's radius before seeing, given the `ratio` of the radius wanted to that measured."""
    return np.clip(ratio, *_STEP_LIMITS) ** _STEP_POWER


@cache
def _neighbour_pool() -> np.ndarray:
    count = len(mock_templates()["images"])
    radii = draw_radii(np.full(count, _NEIGHBOUR_MAGNITUDE), np.random.default_rng(0))
    return draw_mock_templates(np.arange(count), radii, PSF, DES_PIXEL_SCALE, _SIDE)


def _noiseless_copy(source: Observation, rng: np.random.Generator) -> Observation:
    """The copy whose measured radius is `RADIUS`. Its size before seeing is found in the reference band alone."""
    conditions = Conditions(target_psf=PSF, noise=False)
    one_band = replace(source, pixels=source.pixels[source.reference][None], bands=("r",))
    radius_arcsec = _FIRST_GUESS_ARCSEC
    for _ in range(_MAX_STEPS):
        trial = at_magnitude(one_band, MAGNITUDE, radius_arcsec, conditions, rng, side=_SIDE)
        ratio = RADIUS / trial.measurement.radius
        radius_arcsec *= radius_correction(ratio)
        if abs(ratio - 1) < _CLOSE:
            break
    return at_magnitude(source.gri, MAGNITUDE, radius_arcsec, conditions, rng, side=_SIDE)


def standard_copies(source: Observation, rng: np.random.Generator) -> StandardCopies:
    """A galaxy's plain and crowded copies at r = 21."""
    noiseless = _noiseless_copy(source, rng)
    shape = noiseless.pixels.shape
    plain = noiseless.pixels + noise_field(Noise(SIGMAS), shape, rng)
    crowded = noiseless.pixels + noise_field(Noise(SIGMAS, CORRELATION), shape, rng)
    neighbours_in_r = draw_neighbours(_SIDE, _neighbour_pool(), RADIUS, MAGNITUDE, rng)
    flux_ratios = [counts(TYPICAL_COLOURS[band], zero_point=0) for band in noiseless.bands]
    crowded += np.multiply.outer(flux_ratios, neighbours_in_r)
    return StandardCopies(replace(noiseless, pixels=plain), replace(noiseless, pixels=crowded))
