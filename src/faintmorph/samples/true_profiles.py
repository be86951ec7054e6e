"""Giving a galaxy from a JPEG or PNG image the profile of a real one of its type.

Undoing a display stretch leaves the core burnt out and the wings cut off, so that an elliptical looks like an early
spiral. What such an image does show truly is how the light varies round each isophote: arms, bars, dust and knots. So
that is kept, and the mean on each isophote is replaced by that of a galaxy drawn from the population.
"""

import math
from typing import NamedTuple

import numpy as np

from faintmorph.images.resampling import middle_of
from faintmorph.measure.psf import RADIUS_PER_FWHM, Psf
from faintmorph.redshifting.sersic import render
from faintmorph.runtime.compiled import kernel
from faintmorph.samples import templates
from faintmorph.samples.population import MockGalaxy, population

_SHAPE_ITERATIONS = 12
_SHAPE_CLIP = 2.0  # so that a nucleus or a star does not set the shape. The mean within the half-light radius is 1
_FIRST_VARIANCE = templates.RADIUS**2
_THINNEST = 0.1
_RING_WIDTH = 0.75  # pixels, along the minor axis
_SOFTENING = 0.04  # where both profiles are fainter than this, the image's own noise and neighbours are kept unscaled
_OUTLIER = 2.5  # times a ring's mean: a brighter pixel is a star or a knot, and counts for no more in the profile

# A Sérsic radius from a template's Petrosian one, which is circular, widened by seeing and blind to the wings.
_CIRCULARISING_POWER, _WINGS_PER_INDEX = 0.4, 0.09


class TrueProfile(NamedTuple):
    """A template with a new profile."""

    pixels: np.ndarray  #: where the template's are NaN, these hold the profile alone
    galaxy: MockGalaxy  #: whose profile it is
    radius: float  #: of that galaxy, in the template's pixels


@kernel
def _adaptive_covariance(image: np.ndarray, variance: float) -> tuple[float, float, float]:
    """The covariance (xx, xy, yy) of the Gaussian that best fits a centred galaxy."""
    middle, xx, xy, yy = (len(image) - 1) / 2, variance, 0.0, variance
    margin = len(image) // 4
    for _ in range(_SHAPE_ITERATIONS):
        determinant, total, mxx, mxy, myy = xx * yy - xy * xy, 0.0, 0.0, 0.0, 0.0
        for row in range(margin, len(image) - margin):
            for column in range(margin, len(image) - margin):
                dx, dy = column - middle, row - middle
                squared = (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / determinant
                if squared < 10 and image[row, column] > 0:
                    light = min(image[row, column], _SHAPE_CLIP) * (1 - squared / 10) ** 4  # nearly a Gaussian
                    total, mxx, mxy, myy = (
                        total + light,
                        mxx + light * dx * dx,
                        mxy + light * dx * dy,
                        myy + light * dy * dy,
                    )
        if not (total > 0 and mxx * myy > mxy * mxy):
            break
        xx, xy, yy = 2.3 * mxx / total, 2.3 * mxy / total, 2.3 * myy / total
    return xx, xy, yy


@kernel
def _ring_means(image: np.ndarray, rings: np.ndarray, ceilings: np.ndarray) -> np.ndarray:
    """The mean of each ring's known pixels, each held below its ring's ceiling. A pixel is shared between two rings."""
    light, count = np.zeros(len(ceilings)), np.zeros(len(ceilings))
    for row in range(image.shape[0]):
        for column in range(image.shape[1]):
            if math.isfinite(image[row, column]):
                ring = int(rings[row, column])
                outer, value = rings[row, column] - ring, min(image[row, column], ceilings[ring])
                light[ring] += value * (1 - outer)
                light[ring + 1] += value * outer
                count[ring] += 1 - outer
                count[ring + 1] += outer
    return light / np.maximum(count, 1e-6)


@kernel
def _with_profile(image: np.ndarray, rings: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    result = np.empty(image.shape, np.float32)
    for row in range(image.shape[0]):
        for column in range(image.shape[1]):
            ring = int(rings[row, column])
            outer = rings[row, column] - ring
            before, after = (
                old[ring] + outer * (old[ring + 1] - old[ring]),
                new[ring] + outer * (new[ring + 1] - new[ring]),
            )
            detail = image[row, column] - before if math.isfinite(image[row, column]) else 0.0
            result[row, column] = after + detail * (max(after, 0) + _SOFTENING) / (max(before, 0) + _SOFTENING)
    return result


def with_true_profile(
    template: np.ndarray, fwhm: float, ttypes: tuple[float, float], rng: np.random.Generator
) -> TrueProfile:
    """A float32 template whose PSF has this FWHM, with the profile of a random galaxy in this range of T-types."""
    psf = Psf.moffat(fwhm)
    xx, xy, yy = _adaptive_covariance(template, _FIRST_VARIANCE)
    angle, spread = math.atan2(2 * xy, xx - yy) / 2, math.hypot(xx - yy, 2 * xy)
    major, minor, blur = (xx + yy + spread) / 2, (xx + yy - spread) / 2, psf.half_light_radius**2
    seen_axis_ratio = max(math.sqrt(minor / major), _THINNEST)
    axis_ratio = max(math.sqrt(max(minor - blur, 0) / max(major - blur, 1)), _THINNEST)

    galaxy = population().draw_like(ttypes, axis_ratio, rng)
    radius = math.sqrt(max(templates.RADIUS**2 - (RADIUS_PER_FWHM * fwhm) ** 2, 1)) / axis_ratio**_CIRCULARISING_POWER
    radius *= 1 + _WINGS_PER_INDEX * (galaxy.index - 1)
    parts = [part._replace(radius=part.radius * radius, angle=angle) for part in galaxy.parts]
    model = render(parts, psf, len(template), middle_of(template.shape), aliased=False) * np.float32(templates.FLUX)

    axis = np.arange(len(template), dtype=np.float32) - np.float32(middle_of(template.shape)[0])
    cos, sin = math.cos(angle), math.sin(angle)
    along, across = axis * cos + axis[:, None] * sin, axis[:, None] * cos - axis * sin
    rings = np.sqrt((along * seen_axis_ratio) ** 2 + across**2) / _RING_WIDTH
    no_ceiling = np.full(int(rings.max()) + 2, np.inf)
    old = _ring_means(template, rings, _OUTLIER * np.abs(_ring_means(template, rings, no_ceiling)) + 2 * _SOFTENING)
    return TrueProfile(_with_profile(template, rings, old, _ring_means(model, rings, no_ceiling)), galaxy, radius)
