"""The standard faint copy, "at r = 21": the same size, colours, seeing and noise for every galaxy."""

from dataclasses import replace
from functools import cache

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

_SIDE = 72
_FIRST_GUESS_ARCSEC = 0.8
_CLOSE = 0.03  # one more correction from within this share of the radius lands within 1% of it


@cache
def _neighbour_pool() -> np.ndarray:
    which = np.arange(len(mock_templates()["ltg"]))
    radii = draw_radii(np.full(len(which), 22.0), np.random.default_rng(0))
    return draw_mock_templates(which, radii, PSF, DES_PIXEL_SCALE, _SIDE)


def _noiseless(source: Observation, rng: np.random.Generator) -> Observation:
    """The copy whose measured radius is `RADIUS`. Its size before seeing is found in the reference band alone."""
    conditions = Conditions(target_psf=PSF, noise=False)
    alone = replace(source, pixels=source.pixels[source.reference][None], bands=("r",))
    radius = _FIRST_GUESS_ARCSEC
    for _ in range(6):
        ratio = RADIUS / at_magnitude(alone, MAGNITUDE, radius, conditions, rng, side=_SIDE).measurement.radius
        radius *= np.clip(ratio, 0.7, 1.4) ** 1.5  # seeing takes up about a third of any change
        if abs(ratio - 1) < _CLOSE:
            break
    return at_magnitude(source.gri, MAGNITUDE, radius, conditions, rng, side=_SIDE)


def standard_copies(source: Observation, rng: np.random.Generator) -> tuple[Observation, Observation]:
    """The galaxy in gri at r = 21: in white noise; and crowded, with neighbours and correlated noise."""
    clean = _noiseless(source, rng)
    plain, crowded = (
        clean.pixels + noise_field(Noise(SIGMAS, each), clean.pixels.shape, rng) for each in (0.0, CORRELATION)
    )
    neighbours = draw_neighbours(_SIDE, _neighbour_pool(), RADIUS, MAGNITUDE, rng)
    crowded += np.multiply.outer([counts(TYPICAL_COLOURS[band], 0) for band in clean.bands], neighbours)
    return replace(clean, pixels=plain), replace(clean, pixels=crowded)
