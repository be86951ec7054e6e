"""Mock galaxies of known class: plain Sérsic profiles, lenticulars, and spirals with arms, knots and dust lanes.

Lengths are in half-light radii.
"""

import math
from dataclasses import dataclass

import galsim
import numpy as np

from faintmorph.mocksky.rendering import GSPARAMS

EDGE_ON_BELOW, NOT_EDGE_ON_ABOVE = 0.25, 0.4  # axis ratios; between them the label is blank
EXPONENTIAL_B = 1.678  # an exponential disc's half-light radius, in scale lengths
DISC_TRUNCATION = 4.5  # where a disc that is drawn on a grid ends

_DISC_PIXELS = 96
_PLAIN_FRACTION_OF_ETGS, _PLAIN_FRACTION_OF_LTGS = 0.6, 0.4
# A value that is repeated is drawn more often.
_ETG_SERSIC_INDICES = (2.75, 3.0, 3.5, 4.0, 4.0, 4.0, 4.5, 5.0, 6.0)
_LTG_SERSIC_INDICES = (0.6, 0.8, 1.0, 1.0, 1.0, 1.0, 1.25, 1.5)
_ARM_COUNTS = (2, 2, 2, 3, 4)
# Each pair is the range of a uniform draw.
_ELLIPTICAL_AXIS_RATIO = 0.42, 1.0  # so that no elliptical is labelled edge-on
_LTG_THICKNESS, _LENTICULAR_THICKNESS = (0.08, 0.2), (0.15, 0.28)  # axis ratios when exactly edge-on
_BULGE_AXIS_RATIO = 0.5, 0.8
_PITCH_DEGREES, _BAR_RADIUS, _ARM_CONTRAST = (10, 35), (0.15, 0.6), (0.2, 0.9)
_LOPSIDEDNESS = 0, 0.35
_KNOT_COUNT, _KNOT_CONTRAST = (0, 14), (0.3, 2.0)
_DUST_ABSORPTION = 0.3, 0.8

_ARMS_FADE_INSIDE = 0.4
_KNOT_SCATTER, _KNOT_SIGMA = 0.9, 0.1
_DUST_BELOW_AXIS_RATIO, _DUSTY_FRACTION = 0.3, 0.6
_DUST_SCATTER, _DUST_SIGMA = 0.2, 0.25
_INCLINATION_BIAS = 2.4  # 2 would be isotropic; more gives more edge-on discs to learn from
# Approximate corrections, which keep the circular half-light radius near 1 despite a bulge or an inclination.
_SHRINKING_BY_BULGE, _SHRINKING_BY_INCLINATION = 0.7, 0.35


@dataclass(frozen=True)
class Galaxy:
    """A light profile of unit flux and about unit half-light radius, with its truth."""

    profile: galsim.GSObject
    kind: str  #: sersic, lenticular or spiral; on tiles also clumpy or dusty
    ltg: int
    sersic_index: float  #: NaN unless the profile is a plain Sérsic one
    axis_ratio: float

    @property
    def edge_on(self) -> float:
        """1, 0, or NaN where it is ambiguous."""
        if self.axis_ratio < EDGE_ON_BELOW:
            return 1.0
        return 0.0 if self.axis_ratio > NOT_EDGE_ON_ABOVE else math.nan


def sersic(index: float, radius: float, axis_ratio: float) -> galsim.GSObject:
    """A Sérsic profile whose major axis lies along x and has the half-light radius `radius`."""
    circular = galsim.Sersic(index, half_light_radius=radius * math.sqrt(axis_ratio), gsparams=GSPARAMS)
    return circular.shear(q=axis_ratio, beta=0 * galsim.degrees)


def gaussian(distance: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian with a peak of 1."""
    return np.exp(-0.5 * (distance / sigma) ** 2)


def interpolated(light: np.ndarray, pixel: float) -> galsim.GSObject:
    """A profile of unit flux from an image whose pixels are `pixel` across."""
    return galsim.InterpolatedImage(
        galsim.Image(light, scale=pixel),
        flux=1,
        x_interpolant="cubic",
        pad_factor=2,
        calculate_stepk=False,
        calculate_maxk=False,
        gsparams=GSPARAMS,
    )


def _arms(radius: np.ndarray, angle: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The factor by which logarithmic arms, which are straight inside the bar, brighten a disc."""
    winding = rng.choice([-1, 1]) / math.tan(math.radians(rng.uniform(*_PITCH_DEGREES)))
    bar_radius = rng.uniform(*_BAR_RADIUS)
    phase = rng.choice(_ARM_COUNTS) * (angle - winding * np.log(np.maximum(radius, bar_radius)))
    return np.exp(rng.uniform(*_ARM_CONTRAST) * np.cos(phase) * np.tanh(radius / _ARMS_FADE_INSIDE) ** 2)


def spiral_disc(axis_ratio: float, rng: np.random.Generator) -> galsim.GSObject:
    """A lopsided exponential disc with a bar, arms, faint knots and, seen nearly edge-on, perhaps a dust lane."""
    axis = np.linspace(-DISC_TRUNCATION, DISC_TRUNCATION, _DISC_PIXELS)
    x, y = np.meshgrid(axis, axis)
    radius, angle = np.hypot(x, y), np.arctan2(y, x) + rng.uniform(0, 2 * np.pi)
    light = np.exp(-EXPONENTIAL_B * radius) * np.clip(DISC_TRUNCATION - radius, 0, 1)
    light *= _arms(radius, angle, rng)
    light *= 1 + rng.uniform(*_LOPSIDEDNESS) * np.cos(angle + rng.uniform(0, 2 * np.pi)) * np.tanh(radius)
    for _ in range(rng.integers(*_KNOT_COUNT)):
        knot_x, knot_y = rng.normal(0, _KNOT_SCATTER, 2)
        knot = np.outer(gaussian(axis - knot_y, _KNOT_SIGMA), gaussian(axis - knot_x, _KNOT_SIGMA))
        light *= 1 + rng.uniform(*_KNOT_CONTRAST) * knot
    if axis_ratio < _DUST_BELOW_AXIS_RATIO and rng.random() < _DUSTY_FRACTION:
        light *= 1 - rng.uniform(*_DUST_ABSORPTION) * gaussian(y - rng.normal(0, _DUST_SCATTER), _DUST_SIGMA)
    return interpolated(light, axis[1] - axis[0]).transform(1, 0, 0, axis_ratio).withFlux(1)


def disc_axis_ratio(ltg: bool, rng: np.random.Generator) -> float:
    """The axis ratio q of a disc of thickness q0 at a random inclination i: q² = q0² + (1 - q0²) cos² i."""
    thickness = rng.uniform(*(_LTG_THICKNESS if ltg else _LENTICULAR_THICKNESS))
    cos_squared = rng.uniform(0, 1) ** _INCLINATION_BIAS
    return math.sqrt(thickness**2 + (1 - thickness**2) * cos_squared)


def _bulge_and_disc(ltg: bool, axis_ratio: float, rng: np.random.Generator) -> galsim.GSObject:
    """A spiral, whose bulge has up to 30% of the light, or a lenticular, whose bulge has 40 to 75%."""
    if ltg:
        bulge_fraction = 0.3 * rng.random() ** 2
        bulge_index = rng.choice([1.0, 2.0, 4.0])
        bulge_radius = rng.uniform(0.12, 0.3)
    else:
        bulge_fraction = rng.uniform(0.4, 0.75)
        bulge_index = rng.choice([3.0, 4.0])
        bulge_radius = rng.uniform(0.2, 0.45)
    bulge = sersic(float(bulge_index), bulge_radius, max(axis_ratio, rng.uniform(*_BULGE_AXIS_RATIO)))
    disc = spiral_disc(axis_ratio, rng) if ltg else sersic(1.0, 1, axis_ratio)
    both = bulge_fraction * bulge + (1 - bulge_fraction) * disc
    return both.dilate(1 / (1 - _SHRINKING_BY_BULGE * bulge_fraction))


def orient(profile: galsim.GSObject, axis_ratio: float, rng: np.random.Generator) -> galsim.GSObject:
    """A profile of unit major axis, brought to about unit half-light radius and turned to a random position angle."""
    return profile.dilate(axis_ratio**-_SHRINKING_BY_INCLINATION).rotate(rng.uniform(0, 180) * galsim.degrees)


def draw_galaxy(ltg: bool, rng: np.random.Generator) -> Galaxy:
    """A random galaxy of the given class, at a random position angle."""
    plain = rng.random() < (_PLAIN_FRACTION_OF_LTGS if ltg else _PLAIN_FRACTION_OF_ETGS)
    axis_ratio = rng.uniform(*_ELLIPTICAL_AXIS_RATIO) if plain and not ltg else disc_axis_ratio(ltg, rng)
    if plain:
        kind, index = "sersic", float(rng.choice(_LTG_SERSIC_INDICES if ltg else _ETG_SERSIC_INDICES))
        profile = sersic(index, 1, axis_ratio)
    else:
        kind, index = "spiral" if ltg else "lenticular", math.nan
        profile = _bulge_and_disc(ltg, axis_ratio, rng)
    return Galaxy(orient(profile, axis_ratio, rng), kind, int(ltg), index, axis_ratio)
