"""Mock galaxies of known type and structure, and the stars, artefacts and blank sky that are not galaxies."""

import math
from functools import cache

import numpy as np

from faintmorph.images.resampling import middle_of
from faintmorph.inference.outputs import (
    AXIS_RATIO,
    EDGE_ON,
    IMPOSTOR,
    LATE_TYPE,
    POSITION_ANGLE,
    SERSIC_INDEX,
    SERSIC_RADIUS,
    STRUCTURE_NAMES,
    T_TYPE,
)
from faintmorph.measure.psf import Psf
from faintmorph.redshifting.sersic import Knots, Sersic, render
from faintmorph.samples.population import MockGalaxy, population
from faintmorph.training.damage import draw_artefact
from faintmorph.training.faint_conditions import FaintConditions, draw_conditions
from faintmorph.training.psf_draws import draw_psf
from faintmorph.training.scenes import Subject, canvas_for, seen_radius

_LARGEST_RADIUS = 13.0  # pixels. A larger galaxy's stamp looks the same as if it had been binned
#: Canvases are this many half-light radii across, by Sérsic index, so that the wings that wrap round do not matter.
_CANVAS_RADII = ([1, 4], [12, 15])
_SHARP_RADIUS_PER_FWHM = 3.0
#: Knots with more of the light than this move the best profile away from the one that was drawn, so only
#: some such mocks teach it.
_FAINT_KNOTS, _KNOTTY_STRUCTURE_FRACTION = 0.06, 0.35
_ROUNDEST_WITH_ANGLE = 0.95  # a rounder galaxy has no position angle to teach
#: A mock's label is partly its own type, and partly the mean type of its index and axis ratio. Those two are measured,
#: while its knots are made up, and networks that lean on the knots do worse on real galaxies.
_OWN_TYPE_WEIGHT = 0.3

# A straight dust lane shows a disc to be edge-on, however round its bulge makes it. Lengths are in half-light radii.
_LANE_FRACTION, _LANE_SNR, _LATE_WITH_LANE = 0.45, 70, 0.85
_ROUNDEST_WITH_LANE = ([1, 2], [0.35, 0.7])  # the axis ratio, by index
_LANE_WIDTH_RANGE, _LANE_LENGTH_RANGE, _LANE_OFFSET, _LANE_DEPTH_RANGE = (0.03, 0.08), (0.9, 1.8), 0.05, (0.5, 0.95)
_SIGMA_PER_FWHM = 0.45
_LANE_TRUTH = {EDGE_ON.name: 1.0} | dict.fromkeys((T_TYPE.name, SERSIC_INDEX.name, SERSIC_RADIUS.name), math.nan)

_STAR_FRACTION, _ARTEFACT_FRACTION = 0.78, 0.14  # of the impostors; the rest are blank sky
_LOG10_ARTEFACT_LEVEL_RANGE = (-2.3, -1)  # of a source's whole flux, in each of its pixels

# Neighbours are taken from a fixed pool: small galaxies and some stars, in middling seeing.
_POOL, _POOL_SIDE, _POOL_STAR_FRACTION = 300, 64, 0.2
_POOL_FWHM_RANGE, _POOL_LOG_RADIUS_RANGE = (2.6, 4.2), np.log([0.8, 5])


def structure_truth(galaxy: MockGalaxy, radius: float, fwhm: float) -> dict[str, float]:
    """The Sérsic index, radius and axis ratio of a galaxy that is seen at this radius, through a PSF of this FWHM.

    The best single profile for a bulge and a disc changes with the seeing, and is known only for a sharp image.
    """
    truth = {SERSIC_INDEX.name: galaxy.index, SERSIC_RADIUS.name: radius, AXIS_RATIO.name: galaxy.axis_ratio}
    return truth if len(galaxy.parts) == 1 or radius > _SHARP_RADIUS_PER_FWHM * fwhm else dict.fromkeys(truth, math.nan)


def _late_label(galaxy: MockGalaxy) -> float:
    own = galaxy.late_among_like if math.isnan(galaxy.late) else galaxy.late
    return _OWN_TYPE_WEIGHT * own + (1 - _OWN_TYPE_WEIGHT) * galaxy.late_among_like


def _drawn(parts: list[Sersic | Knots], psf: Psf, side: int, rng: np.random.Generator) -> np.ndarray:
    x, y = middle_of((side, side)) + rng.uniform(-0.5, 0.5, 2)
    return render(parts, psf, side, (float(x), float(y)))


def _could_show_a_lane(galaxy: MockGalaxy, conditions: FaintConditions) -> bool:
    edge_on_or_bulgy = galaxy.axis_ratio < np.interp(galaxy.index, *_ROUNDEST_WITH_LANE)
    sharp = conditions.radius > _SHARP_RADIUS_PER_FWHM * conditions.fwhm
    return bool(edge_on_or_bulgy and sharp and conditions.snr > _LANE_SNR)


def _dust_lane(side: int, angle: float, conditions: FaintConditions, rng: np.random.Generator) -> np.ndarray:
    """The fraction of the light that a straight lane along the major axis lets through, as the seeing blurs it."""
    axis = np.arange(side) - middle_of((side, side))[0]
    offsets = (axis + 1j * axis[:, None]) * np.exp(-1j * angle) / conditions.radius
    width = rng.uniform(*_LANE_WIDTH_RANGE)
    blurred = math.hypot(width, _SIGMA_PER_FWHM * conditions.fwhm / conditions.radius)
    across, along = (
        (offsets.imag - rng.normal(0, _LANE_OFFSET)) / blurred,
        offsets.real / rng.uniform(*_LANE_LENGTH_RANGE),
    )
    depth = rng.uniform(*_LANE_DEPTH_RANGE) * width / blurred
    return (1 - depth * np.exp(-0.5 * np.minimum(across**2 + along**4, 50))).astype(np.float32)


def draw_mock(rng: np.random.Generator) -> Subject:
    """A galaxy from the population, at a random size and angle."""
    galaxy, conditions = population().draw(rng), draw_conditions(_LARGEST_RADIUS, rng)
    psf, angle = draw_psf(conditions.fwhm, rng), rng.uniform(0, math.pi)
    parts = galaxy.placed(conditions.radius, angle, rng)
    truth = {
        LATE_TYPE.name: _late_label(galaxy),
        EDGE_ON.name: galaxy.edge_on,
        T_TYPE.name: galaxy.ttype,
        POSITION_ANGLE.name: math.degrees(angle) - 90 if galaxy.axis_ratio < _ROUNDEST_WITH_ANGLE else math.nan,
        **structure_truth(galaxy, conditions.radius, conditions.fwhm),
    }
    knot_light = sum(float(part.flux.sum()) for part in parts if isinstance(part, Knots))
    if knot_light > _FAINT_KNOTS and rng.random() >= _KNOTTY_STRUCTURE_FRACTION:
        truth |= dict.fromkeys(STRUCTURE_NAMES, math.nan)
    circularised = conditions._replace(radius=conditions.radius * math.sqrt(galaxy.axis_ratio))
    width = seen_radius(circularised) * float(np.interp(galaxy.index, *_CANVAS_RADII))
    image = _drawn(parts, psf, canvas_for(width), rng)
    if _could_show_a_lane(galaxy, conditions) and rng.random() < _LANE_FRACTION:
        image = image * _dust_lane(len(image), angle, conditions, rng)
        truth = truth | _LANE_TRUTH | {LATE_TYPE.name: max(truth[LATE_TYPE.name], _LATE_WITH_LANE)}
    return Subject(image, psf, circularised, truth)


def draw_impostor(rng: np.random.Generator) -> Subject:
    """A star, an artefact or nothing."""
    conditions = draw_conditions(_LARGEST_RADIUS, rng)._replace(radius=0.0)
    psf, side = draw_psf(conditions.fwhm, rng), canvas_for(seen_radius(conditions) * _CANVAS_RADII[1][0])
    kind = rng.random()
    if kind < _STAR_FRACTION:
        image = _drawn([], psf, side, rng)
    elif kind < _STAR_FRACTION + _ARTEFACT_FRACTION:
        image = draw_artefact(side, rng) * np.float32(10 ** rng.uniform(*_LOG10_ARTEFACT_LEVEL_RANGE))
    else:
        image = np.zeros((side, side), np.float32)
    return Subject(image, psf, conditions, {IMPOSTOR.name: 1.0})


@cache
def neighbour_pool() -> np.ndarray:
    """Stamps of unit flux."""
    rng, stamps = np.random.default_rng(0), []
    for _ in range(_POOL):
        radius, angle = math.exp(rng.uniform(*_POOL_LOG_RADIUS_RANGE)), rng.uniform(0, math.pi)
        parts = [] if rng.random() < _POOL_STAR_FRACTION else population().draw(rng).placed(radius, angle, rng)
        stamp = _drawn(parts, draw_psf(rng.uniform(*_POOL_FWHM_RANGE), rng), _POOL_SIDE, rng)
        stamps.append(np.maximum(stamp - stamp[[0, -1]].max(), 0))  # so that a bright one's stamp shows no edge
    return np.array(stamps)
