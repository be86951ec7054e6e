"""A training image with its truth, and the sky, neighbours and noise that turn a noiseless galaxy into one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from faintmorph.images.multiband import MultibandImage
from faintmorph.images.places import Places
from faintmorph.images.resampling import middle_of, warp
from faintmorph.inference.outputs import IMPOSTOR
from faintmorph.measure.psf import RADIUS_PER_FWHM, Psf
from faintmorph.measure.sources import measure_sources
from faintmorph.pipeline.vetting import CENTRE_RADII
from faintmorph.redshifting.des_galaxies import counts
from faintmorph.redshifting.fourier import noise_field
from faintmorph.redshifting.noise import Noise
from faintmorph.redshifting.sersic import render
from faintmorph.samples.neighbours import draw_neighbours
from faintmorph.samples.population import population
from faintmorph.training.faint_conditions import FaintConditions
from faintmorph.training.psf_draws import ToldPsf, as_told

_CANVASES = (64, 80, 96, 128, 160, 192)  # pixels a side; sizes that Fourier transforms are quick at
_NOISE_PER_CORRELATION = 1.6  # correlated noise averages down more slowly, by about 1 + this times the correlation
_GRADIENT_FRACTION, _GRADIENT = 0.2, 0.3  # a sky that slopes, by about so many sigmas across the canvas

# Besides the field's galaxies, some have a neighbour whose light overlaps their own. Its size is over theirs.
_CLOSE_NEIGHBOUR_FRACTION, _NEIGHBOUR_STAR_FRACTION = 0.22, 0.2
_NEIGHBOUR_LOG_FLUX_RANGE, _NEIGHBOUR_DISTANCE_RANGE = np.log([0.15, 15]), (2.2, 6.0)
_NEIGHBOUR_SIZE_POWER, _NEIGHBOUR_LOG_SIZE_SCATTER = 0.25, 0.5  # a brighter one is larger, and farther off

# `classify` refuses a galaxy whose measured centre is far from its position, so such a one teaches nothing.
_OFF_CENTRE_PIXELS = 2.0
_IMPOSTOR_RADIUS_RANGE = (2.5, 6)  # for blank sky or an artefact that gives no measurement


@dataclass(frozen=True)
class Scene:
    """An image, with its source's measured position and half-light radius, and what it is to teach."""

    image: np.ndarray
    x: float
    y: float
    radius: float
    psf: ToldPsf
    #: Answers that replace its label table's, by the output's name. NaN teaches nothing, and sizes are in pixels.
    truth: dict[str, float] = field(default_factory=dict)
    from_picture: bool = False
    spoilt: bool = False  #: the measuring found something other than its galaxy
    waiting: bool = False  #: its position and radius are still the true ones; see `measure_waiting`


class Subject(NamedTuple):
    """A source of unit flux at about the middle of its canvas, before it is observed."""

    image: np.ndarray
    psf: Psf
    conditions: FaintConditions
    truth: dict[str, float]


def seen_radius(conditions: FaintConditions) -> float:
    """About the half-light radius after seeing."""
    return math.hypot(conditions.radius, RADIUS_PER_FWHM * conditions.fwhm)


def canvas_for(width: float) -> int:
    """The side of the smallest canvas that is this wide, or else of the largest."""
    return next((side for side in _CANVASES if side >= width), _CANVASES[-1])


def _as_measured(scenes: Sequence[Scene]) -> list[Scene]:
    """The scenes with the centres and the radii that `classify` would find, or else spoilt."""
    images = [MultibandImage((scene.image,), centred=False) for scene in scenes]
    x, y = np.transpose([(scene.x, scene.y) for scene in scenes]).astype(float, order="C")
    found = measure_sources(Places(images, np.arange(len(scenes)), x, y)).measured
    distances = np.hypot(found["x"] - x, found["y"] - y)
    good = (found["radius"] > 0) & (distances < np.maximum(CENTRE_RADII * found["radius"], _OFF_CENTRE_PIXELS))
    return [
        replace(scene, x=at_x, y=at_y, radius=radius, waiting=False)
        if is_good
        else replace(scene, spoilt=True, waiting=False)
        for scene, (at_x, at_y, radius), is_good in zip(scenes, found[["x", "y", "radius"]].tolist(), good, strict=True)
    ]


def measured(scene: Scene, rng: np.random.Generator) -> Scene:
    """The scene as `classify` would measure it, once `measure_waiting` has been called.

    An impostor is measured at once, since the next random draw depends on whether anything is found.
    """
    if not scene.truth.get(IMPOSTOR.name):
        return replace(scene, waiting=True)
    (found,) = _as_measured([scene])
    return replace(scene, radius=rng.uniform(*_IMPOSTOR_RADIUS_RANGE)) if found.spoilt else found


def measure_waiting(scenes: Sequence[Scene]) -> list[Scene]:
    """The same scenes, with those that wait to be measured done in one batch."""
    waiting = [scene for scene in scenes if scene.waiting]
    done = iter(_as_measured(waiting) if waiting else ())
    return [next(done) if scene.waiting else scene for scene in scenes]


def _close_neighbour(subject: Subject, rng: np.random.Generator) -> np.ndarray:
    """A star or a galaxy in the subject's own seeing, in units of the subject's flux."""
    flux, side = math.exp(rng.uniform(*_NEIGHBOUR_LOG_FLUX_RANGE)), len(subject.image)
    scale = seen_radius(subject.conditions) * flux**_NEIGHBOUR_SIZE_POWER
    parts = []
    if rng.random() >= _NEIGHBOUR_STAR_FRACTION:
        radius = RADIUS_PER_FWHM * scale * math.exp(rng.normal(0, _NEIGHBOUR_LOG_SIZE_SCATTER))
        parts = population().draw(rng).placed(radius, rng.uniform(0, math.pi), rng)
    distance = max(scale, seen_radius(subject.conditions)) * rng.uniform(*_NEIGHBOUR_DISTANCE_RANGE)
    offset = distance * np.exp(2j * math.pi * rng.random())
    # It is drawn at the middle and then moved, so that none of its light wraps round to the far side.
    image = render(parts, subject.psf, side, middle_of((side, side)), aliased=False)
    image = np.maximum(image - image[[0, -1]].mean(), 0) * np.float32(flux)
    return warp(image, np.eye(2), side, shift=np.round([offset.real, offset.imag]), cubic=False)


def _observed(subject: Subject, sky: np.ndarray, neighbour_pool: np.ndarray, rng: np.random.Generator) -> Scene:
    """The subject in this sky of unit scatter, among neighbours."""
    conditions, side = subject.conditions, len(sky)
    radius = seen_radius(conditions)
    noise_within_radius = math.sqrt(math.pi) * radius * (1 + _NOISE_PER_CORRELATION * conditions.correlation)
    flux = 2 * conditions.snr * noise_within_radius
    neighbours = draw_neighbours(side, neighbour_pool, radius, conditions.magnitude, rng)
    image = sky + np.float32(flux) * (subject.image + neighbours / np.float32(counts(conditions.magnitude)))
    if rng.random() < _CLOSE_NEIGHBOUR_FRACTION:
        image += np.float32(flux) * _close_neighbour(subject, rng)
    if rng.random() < _GRADIENT_FRACTION:
        along_x, along_y = (rng.normal(0, _GRADIENT, (2, 1)) * np.linspace(0, 1, side)).astype(np.float32)
        image += along_x + along_y[:, None]
    return measured(Scene(image, *middle_of(image.shape), radius, as_told(subject.psf, rng), subject.truth), rng)


def observe(subjects: Sequence[Subject], neighbour_pool: np.ndarray, rng: np.random.Generator) -> list[Scene]:
    """Each subject with noise and neighbours, as `measured` gives it. The pool holds neighbours of unit flux."""
    scenes: dict[int, Scene] = {}
    for side in sorted({len(subject.image) for subject in subjects}):
        rows = [row for row, subject in enumerate(subjects) if len(subject.image) == side]
        correlations = np.array([subjects[row].conditions.correlation for row in rows])
        skies = noise_field(Noise(np.ones(len(rows)), correlations), (len(rows), side, side), rng)
        scenes |= {
            row: _observed(subjects[row], sky, neighbour_pool, rng) for row, sky in zip(rows, skies, strict=True)
        }
    return [scenes[row] for row in range(len(subjects))]
