"""Mock galaxies of known class: plain Sérsic profiles, bulges, and discs with arms, knots and dust lanes."""

import math
from dataclasses import dataclass

import galsim
import numpy as np

EDGE_ON_BELOW, NOT_EDGE_ON_ABOVE = 0.25, 0.4  # axis ratios; between them the label is blank

_GSPARAMS = galsim.GSParams(folding_threshold=0.02, maxk_threshold=3e-3, maximum_fft_size=16384)
_DISC_PIXELS = 96
_DISC_REACH = 4.5  # half-light radii


@dataclass(frozen=True)
class Galaxy:
    """A light profile of unit flux and about unit half-light radius, with its truth."""

    profile: galsim.GSObject
    kind: str  #: sersic, lenticular or spiral
    ltg: int
    sersic_index: float  #: NaN unless the profile is a plain Sérsic one
    axis_ratio: float

    @property
    def edge_on(self) -> float:
        """1, 0, or NaN where it is ambiguous."""
        if self.axis_ratio < EDGE_ON_BELOW:
            return 1.0
        return 0.0 if self.axis_ratio > NOT_EDGE_ON_ABOVE else math.nan


def _sersic(index: float, radius: float, axis_ratio: float) -> galsim.GSObject:
    """`radius` is along the major axis."""
    round_one = galsim.Sersic(index, half_light_radius=radius * math.sqrt(axis_ratio), gsparams=_GSPARAMS)
    return round_one.shear(q=axis_ratio, beta=0 * galsim.degrees)


def _textured_disc(axis_ratio: float, rng: np.random.Generator) -> galsim.GSObject:
    """An exponential disc with a bar, logarithmic arms and knots or, seen nearly edge-on, a dust lane."""
    axis = np.linspace(-_DISC_REACH, _DISC_REACH, _DISC_PIXELS)
    x, y = np.meshgrid(axis, axis)
    radius, angle = np.hypot(x, y), np.arctan2(y, x) + rng.uniform(0, 2 * np.pi)
    light = np.exp(-1.678 * radius) * np.clip(_DISC_REACH - radius, 0, 1)
    winding = rng.choice([-1, 1]) / math.tan(math.radians(rng.uniform(10, 35)))
    start = rng.uniform(0.15, 0.6)
    phase = rng.choice([2, 2, 2, 3, 4]) * (angle - winding * np.log(np.maximum(radius, start)))
    light *= np.exp(rng.uniform(0.2, 0.9) * np.cos(phase) * np.tanh(radius / 0.4) ** 2)
    light *= 1 + rng.uniform(0, 0.35) * np.cos(angle + rng.uniform(0, 2 * np.pi)) * np.tanh(radius)
    for _ in range(rng.integers(0, 14)):
        u, v = rng.normal(0, 0.9, 2)
        knot = np.outer(np.exp(-0.5 * ((axis - v) / 0.1) ** 2), np.exp(-0.5 * ((axis - u) / 0.1) ** 2))
        light *= 1 + rng.uniform(0.3, 2.0) * knot
    if axis_ratio < 0.3 and rng.random() < 0.6:
        light *= 1 - rng.uniform(0.3, 0.8) * np.exp(-0.5 * ((y - rng.normal(0, 0.2)) / 0.25) ** 2)
    image = galsim.Image(light, scale=axis[1] - axis[0])
    disc = galsim.InterpolatedImage(
        image, flux=1, x_interpolant="cubic", pad_factor=2, calculate_stepk=False, calculate_maxk=False,
        gsparams=_GSPARAMS,
    )  # fmt: skip
    return disc.transform(1, 0, 0, axis_ratio).withFlux(1)


def draw_galaxy(ltg: bool, rng: np.random.Generator) -> Galaxy:
    """A random galaxy of the given class, at a random position angle."""
    plain = rng.random() < (0.4 if ltg else 0.6)
    index = math.nan
    if plain and not ltg:
        ratio = rng.uniform(0.42, 1)
        index = float(rng.choice([2.75, 3.0, 3.5, 4.0, 4.0, 4.0, 4.5, 5.0, 6.0]))
        profile = _sersic(index, 1, ratio)
    else:
        thickness = rng.uniform(0.08, 0.2) if ltg else rng.uniform(0.15, 0.28)
        ratio = math.sqrt(thickness**2 + (1 - thickness**2) * rng.uniform(0, 1) ** 2.4)
        if plain:
            index = float(rng.choice([0.6, 0.8, 1.0, 1.0, 1.0, 1.0, 1.25, 1.5]))
            profile = _sersic(index, 1, ratio)
        else:
            share = 0.3 * rng.random() ** 2 if ltg else rng.uniform(0.4, 0.75)
            bulge_index = float(rng.choice([1.0, 2.0, 4.0] if ltg else [3.0, 4.0]))
            bulge_radius = rng.uniform(0.12, 0.3) if ltg else rng.uniform(0.2, 0.45)
            bulge = _sersic(bulge_index, bulge_radius, max(ratio, rng.uniform(0.5, 0.8)))
            disc = _textured_disc(ratio, rng) if ltg else _sersic(1.0, 1, ratio)
            profile = (share * bulge + (1 - share) * disc).dilate(1 / (1 - 0.7 * share))
    turned = profile.dilate(ratio**-0.35).rotate(rng.uniform(0, 180) * galsim.degrees)
    return Galaxy(turned, "sersic" if plain else "spiral" if ltg else "lenticular", int(ltg), index, ratio)


def moffat(fwhm: float, beta: float) -> galsim.GSObject:
    """A PSF that includes the pixel's response."""
    return galsim.Moffat(beta=beta, fwhm=fwhm, gsparams=_GSPARAMS)


def render(profile: galsim.GSObject, side: int, offset: tuple[float, float] = (0.0, 0.0)) -> np.ndarray:
    """A profile, given in pixels and already convolved, drawn about the centre of a square plus `offset`."""
    return profile.drawImage(nx=side, ny=side, scale=1, method="no_pixel", offset=offset).array
