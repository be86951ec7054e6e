"""The faults of real images and catalogues, which the default recipe adds so that its networks learn to bear them.

Lengths are in pixels. A template's mean within its half-light radius is 1. A pair named _RANGE holds the limits of a
uniform draw.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from faintmorph.images.resampling import warp
from faintmorph.samples import templates

# A display stretch is known only roughly, so the power law that undoes it is varied.
_STRETCH_POWER_RANGE = (-0.05, 0.15)
_STRETCH_SOFTENING = np.float32(0.3)  # keeps the sky, which lies about 0, nearly linear

_SHEAR_SCATTER = 0.035  # small enough to leave the label `edge_on` true
_BURNT_CORE_FRACTION = 0.12
_CEILING_RANGE = (1.3, 5)
_SLOPE_ABOVE_CEILING = 0.15  # in units of the ceiling, for each factor of e in brightness
_NOISIER_FRACTION = 0.4
_LOG10_NOISE_RANGE = (-2.2, -1)

_TRAIL_FRACTION = 0.5  # the other artefacts are cosmic rays and hot pixels
_ON_AXIS_FRACTION = 0.3  # as bad rows and columns are
_TRAIL_BLUR_RANGE = (0.3, 2.2)
_COSMIC_RAY_HALF_LENGTH_RANGE = (0, 6)
_COSMIC_RAY_BLUR = 0.35  # far sharper than any seeing

# A galaxy is measured in one band, with more noise than in all. The centre's errors are in half-light radii,
# as are the distances to an image's edge.
_LOG_RADIUS_SCATTER = 0.06
_CENTRE_SCATTER = 0.04
_SMALL_CUTOUT_FRACTION = 0.1
_SMALL_CUTOUT_HALF_SIDE_RANGE = (2.4, 5)
_TILE_EDGE_FRACTION = 0.03
_TILE_EDGE_DISTANCE_RANGE = (1.2, 5)


class Cutting(NamedTuple):
    """An image, and the position and half-light radius that its stamp is to be cut by."""

    image: np.ndarray
    x: float
    y: float
    radius: float


def vary_stretch(template: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The template as it would be if its JPEG or PNG image had had a slightly different stretch."""
    return template * (np.abs(template) + _STRETCH_SOFTENING) ** np.float32(rng.uniform(*_STRETCH_POWER_RANGE))


def vary_observed(template: np.ndarray, rng: np.random.Generator, *, true_profile: bool) -> np.ndarray:
    """The template rotated and slightly sheared, sometimes with a burnt-out core, and sometimes noisier.

    One that was given a `true_profile` keeps its core, and always needs noise, since its outskirts may have none.
    """
    g1, g2 = rng.normal(0, _SHEAR_SCATTER, 2)
    rotation = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), 1)[:, :2]
    image = warp(template, rotation @ [[1 + g1, g2], [g2, 1 - g1]], templates.SIDE, fill=math.nan)
    if not true_profile and rng.random() < _BURNT_CORE_FRACTION:
        ceiling = np.float32(rng.uniform(*_CEILING_RANGE))
        burnt = ceiling * (1 + _SLOPE_ABOVE_CEILING * np.log(np.maximum(image / ceiling, 1)))
        image = np.where(image > ceiling, burnt, image)
    if true_profile or rng.random() < _NOISIER_FRACTION:
        image += rng.standard_normal(image.shape, np.float32) * np.float32(10 ** rng.uniform(*_LOG10_NOISE_RANGE))
    return image


def draw_artefact(side: int, rng: np.random.Generator) -> np.ndarray:
    """A satellite trail or bad column, or a cosmic ray or hot pixel: a blurred line of ones through the centre."""
    trail = rng.random() < _TRAIL_FRACTION
    on_axis = rng.random() < _ON_AXIS_FRACTION
    angle = rng.choice([0, np.pi / 2]) if on_axis else rng.uniform(0, np.pi)
    if trail:
        half_length, blur = float(side), rng.uniform(*_TRAIL_BLUR_RANGE)
    else:
        half_length, blur = rng.uniform(*_COSMIC_RAY_HALF_LENGTH_RANGE), _COSMIC_RAY_BLUR
    offset = half_length * np.array([math.cos(angle), math.sin(angle)])
    start, end = np.round([side / 2 - offset, side / 2 + offset]).astype(int).tolist()
    image = np.zeros((side, side), np.float32)
    cv2.line(image, start, end, 1.0)
    return cv2.GaussianBlur(image, (0, 0), blur)


def with_measuring_errors(image: np.ndarray, x: float, y: float, radius: float, rng: np.random.Generator) -> Cutting:
    """A source with errors in its radius and position, and at times with less sky around it than a stamp needs."""
    radius *= math.exp(rng.normal(0, _LOG_RADIUS_SCATTER))
    x, y = rng.normal((x, y), _CENTRE_SCATTER * radius)
    clipping, centre = rng.random(), (len(image) - 1) / 2
    if clipping < _SMALL_CUTOUT_FRACTION:
        margin = max(0, round(centre - radius * rng.uniform(*_SMALL_CUTOUT_HALF_SIDE_RANGE)))
        kept = slice(margin, len(image) - margin)
        return Cutting(image[kept, kept], x - margin, y - margin, radius)
    if clipping < _SMALL_CUTOUT_FRACTION + _TILE_EDGE_FRACTION:
        image = image[: round(centre + radius * rng.uniform(*_TILE_EDGE_DISTANCE_RANGE))]
    return Cutting(image, x, y, radius)
