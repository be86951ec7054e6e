"""Mock galaxies with the types, profiles and shapes of real faint ones, and the real overlap between the types.

scripts/make_population.py fits the distributions, and names their sources. A pair named _RANGE holds the limits of a
uniform draw.
"""

import json
import math
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from faintmorph.redshifting.sersic import Knots, Sersic, sersic_b
from faintmorph.samples.bulge_disc import BULGE_INDEX_LIMITS, BulgeDisc, equivalent_sersic

ALL_TTYPES = (-5.0, 10.0)

_THINNEST = 0.04  # the axis ratio to which the first bin reaches, since it holds all that are thinner
_ONE_PART = 1e-6  # the step in which the fractions are stored

#: Half of Galaxy Zoo's voters call a galaxy edge-on at about this axis ratio. The change takes a few of these widths.
_EDGE_ON_AXIS_RATIO, _EDGE_ON_WIDTH = 0.3, 0.035
_BULGE_ROUNDING = (
    0.5  # whether a galaxy is edge-on goes half by its disc's axis ratio, and half by that of all its light
)

# How often a galaxy is drawn as a bulge and a disc. A late type with a high index nearly always owes it to a bulge.
_TWO_PARTS_EARLY = 0.45
_TWO_PARTS_LATE = ([1.0, 1.5, 2.5], [0.2, 0.5, 0.85])  # by index
_LIBRARY_SIZE = 2500
_CLOSE_LOG_INDEX, _CLOSE_AXIS_RATIO = 0.1, 0.04  # how near a galaxy of the library must be to stand in for a draw
#: CALIFA fits bars and nuclei apart, and so finds smaller bulges than fits of two parts do.
_BULGE_ENLARGEMENT_RANGE = (1.0, 2.5)
_DISC_AXIS_RATIO_RANGE, _BULGE_THICKNESS_RANGE = (0.1, 1.0), (0.35, 0.8)
_BULGE_TWIST = 0.25  # radians, for a disc that is seen face-on

# Part of the light lies in knots, which follow the profile and crowd along arms.
_SMOOTH_LATE_FRACTION, _KNOTTY_EARLY_FRACTION = 0.25, 0.4
_KNOT_LIGHT = ([0, 1, 5, 10], [0.05, 0.2, 0.3, 0.35])  # by T-type: the most of the disc's light that they hold
_KNOT_COUNT_RANGE, _KNOT_SIGMA_RANGE = (6, 36), (0.08, 0.28)
_FARTHEST_KNOT = 2.8  # half-light radii
_ARMED_FRACTION, _WINDING_RANGE, _ARM_WIDTH = 0.6, (1.5, 4.5), 0.3  # radians for each factor of e in radius; radians


@dataclass(frozen=True)
class MockGalaxy:
    """A galaxy of unit flux, whose best single Sérsic profile has a radius of 1 along x."""

    ttype: float
    index: float  #: of that profile
    axis_ratio: float
    parts: tuple[Sersic, ...]  #: the whole galaxy, or its disc and then its bulge
    late_among_like: float  #: the fraction of late types among the galaxies of this index and axis ratio

    @property
    def late(self) -> float:
        """1 or 0, or NaN for the S0/a galaxies between the two classes."""
        return float(self.ttype > 0) if self.ttype else math.nan

    @property
    def edge_on(self) -> float:
        """The probability that it would be called edge-on."""
        flatness = self.axis_ratio + _BULGE_ROUNDING * (self.parts[0].axis_ratio - self.axis_ratio)
        return float(edge_on_probability(flatness))

    def placed(self, radius: float, angle: float, rng: np.random.Generator) -> list[Sersic | Knots]:
        """Its parts at this radius and angle, with the knots and the twist that keep real galaxies from perfection."""
        disc, *bulges = (part._replace(radius=part.radius * radius, angle=angle) for part in self.parts)
        bulges = [bulge._replace(angle=angle + rng.normal(0, _BULGE_TWIST) * disc.axis_ratio) for bulge in bulges]
        if rng.random() < (_SMOOTH_LATE_FRACTION if self.ttype > 0 else 1 - _KNOTTY_EARLY_FRACTION):
            return [disc, *bulges]
        light = disc.flux * rng.random() * float(np.interp(self.ttype, *_KNOT_LIGHT))
        return [disc._replace(flux=disc.flux - light), *bulges, _draw_knots(disc._replace(flux=light), rng)]


def edge_on_probability(axis_ratio: np.ndarray | float) -> np.ndarray:
    """The probability that a galaxy of this axis ratio would be called edge-on."""
    return 1 / (1 + np.exp((axis_ratio - _EDGE_ON_AXIS_RATIO) / _EDGE_ON_WIDTH))


def _draw_knots(disc: Sersic, rng: np.random.Generator) -> Knots:
    """Knots that share the light of this profile, and on average have its shape."""
    count = int(rng.integers(*_KNOT_COUNT_RANGE))
    distance = np.minimum((rng.gamma(2 * disc.n, size=count) / sersic_b(disc.n)) ** disc.n, _FARTHEST_KNOT)
    if rng.random() < _ARMED_FRACTION:
        winding = rng.choice([-1, 1]) * rng.uniform(*_WINDING_RANGE)
        arms = math.pi * (np.arange(count) + rng.random())
        azimuth = arms + winding * np.log(distance + _ARM_WIDTH) + rng.normal(0, _ARM_WIDTH, count)
    else:
        azimuth = rng.uniform(0, 2 * math.pi, count)
    offsets = distance * (np.cos(azimuth) + 1j * disc.axis_ratio * np.sin(azimuth))
    offsets *= disc.radius * np.exp(1j * disc.angle)
    sigma = rng.uniform(*_KNOT_SIGMA_RANGE, count) * disc.radius * math.sqrt(disc.axis_ratio)
    fluxes = rng.exponential(size=count)
    return Knots(offsets.real, offsets.imag, sigma, fluxes * (disc.flux / fluxes.sum()))


class _Library(NamedTuple):
    """Galaxies of two parts, with the single profile that fits each."""

    galaxies: BulgeDisc
    indices: np.ndarray
    radii: np.ndarray
    axis_ratios: np.ndarray

    @classmethod
    def draw(cls, bulges: dict[str, Any], rng: np.random.Generator) -> _Library:
        logs = rng.multivariate_normal(bulges["mean"], bulges["covariance"], _LIBRARY_SIZE)
        flux_ratio, index, radius = np.exp(logs).T
        disc_axis_ratio = rng.uniform(*_DISC_AXIS_RATIO_RANGE, _LIBRARY_SIZE)
        thickness = rng.uniform(*_BULGE_THICKNESS_RANGE, _LIBRARY_SIZE)
        galaxies = BulgeDisc(
            bulge_fraction=flux_ratio / (1 + flux_ratio),
            bulge_index=index.clip(*BULGE_INDEX_LIMITS),
            bulge_radius=np.minimum(radius * rng.uniform(*_BULGE_ENLARGEMENT_RANGE, _LIBRARY_SIZE), 1),
            bulge_axis_ratio=np.sqrt(thickness**2 + (1 - thickness**2) * disc_axis_ratio**2),
            disc_axis_ratio=disc_axis_ratio,
        )
        return cls(galaxies, *equivalent_sersic(galaxies))

    def like(self, galaxy: MockGalaxy) -> MockGalaxy:
        """One that has the index and axis ratio of this galaxy, or the galaxy itself if none is close."""
        distances = np.hypot(
            np.log(self.indices / galaxy.index) / _CLOSE_LOG_INDEX,
            (self.axis_ratios - galaxy.axis_ratio) / _CLOSE_AXIS_RATIO,
        )
        row = int(distances.argmin())
        if distances[row] > 1:
            return galaxy
        fraction, index, radius, bulge_axis_ratio, disc_axis_ratio = (float(values[row]) for values in self.galaxies)
        scale = 1 / float(self.radii[row])
        disc = Sersic(1.0, scale, disc_axis_ratio, flux=1 - fraction)
        bulge = Sersic(index, radius * scale, bulge_axis_ratio, flux=fraction)
        return replace(
            galaxy, index=float(self.indices[row]), axis_ratio=float(self.axis_ratios[row]), parts=(disc, bulge)
        )


class Population:
    """The galaxies of a survey from r = 19 to 22.5. Their sizes and magnitudes are left to the caller."""

    def __init__(self, fitted: dict[str, Any]) -> None:
        self._ttypes = np.array(fitted["ttypes"])
        self._index_edges, self._ratio_edges = np.array(fitted["log_index_edges"]), np.array(fitted["axis_ratio_edges"])
        self._fractions = np.array(fitted["parts_per_million"]) / np.sum(fitted["parts_per_million"])
        self._cumulative = self._fractions.cumsum()
        early, late = (
            self._fractions[classes].sum(axis=0) for classes in (self._ttypes[:, 0] < 0, self._ttypes[:, 0] > 0)
        )
        self._late_by_shape = (late + _ONE_PART) / (early + late + _ONE_PART)
        #: The fraction of late types, among the galaxies that are early or late.
        self.late_fraction = float(late.sum() / (early + late).sum())
        rng = np.random.default_rng(0)
        self._libraries = {name: _Library.draw(bulges, rng) for name, bulges in fitted["bulges"].items()}

    @property
    def edge_on_fraction(self) -> float:
        centres = (self._ratio_edges[1:] + self._ratio_edges[:-1]) / 2
        return float(self._fractions.sum(axis=(0, 1)) @ edge_on_probability(centres))

    def draw(self, rng: np.random.Generator) -> MockGalaxy:
        """A random galaxy."""
        cell = np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1])
        kind, index_bin, ratio_bin = np.unravel_index(cell, self._fractions.shape)
        axis_ratio = rng.uniform(
            self._ratio_edges[ratio_bin] if ratio_bin else _THINNEST, self._ratio_edges[ratio_bin + 1]
        )
        return self._galaxy(int(kind), int(index_bin), axis_ratio, rng)

    def draw_like(self, ttypes: tuple[float, float], axis_ratio: float, rng: np.random.Generator) -> MockGalaxy:
        """A random galaxy among those of this axis ratio whose class reaches into this range of T-types."""
        ratio_bin = np.digitize(axis_ratio, self._ratio_edges[1:-1])
        earliest, latest = np.clip(np.round(ttypes), *ALL_TTYPES)
        allowed = (self._ttypes[:, 1] >= earliest) & (self._ttypes[:, 0] <= latest)
        # A class that is never so flat or so round keeps the indices that it has at other axis ratios.
        fractions = self._fractions[:, :, ratio_bin] + 1e-3 * self._fractions.mean(axis=2)
        cumulative = (fractions * allowed[:, None]).cumsum()
        kind, index_bin = divmod(
            int(np.searchsorted(cumulative, rng.random() * cumulative[-1], "right")), fractions.shape[1]
        )
        return self._galaxy(kind, index_bin, axis_ratio, rng)

    def _galaxy(self, kind: int, index_bin: int, axis_ratio: float, rng: np.random.Generator) -> MockGalaxy:
        ttype = float(rng.integers(self._ttypes[kind, 0], self._ttypes[kind, 1] + 1))
        index = math.exp(rng.uniform(*self._index_edges[index_bin : index_bin + 2]))
        late_among_like = float(self._late_by_shape[index_bin, np.digitize(axis_ratio, self._ratio_edges[1:-1])])
        galaxy = MockGalaxy(ttype, index, axis_ratio, (Sersic(index, 1.0, axis_ratio),), late_among_like)
        if rng.random() < (np.interp(index, *_TWO_PARTS_LATE) if ttype >= 0 else _TWO_PARTS_EARLY):
            return self._libraries["late" if ttype > 0 else "early"].like(galaxy)
        return galaxy


@cache
def population() -> Population:
    """The population that comes with the package."""
    return Population(json.loads((Path(__file__).parents[1] / "data" / "population.json").read_bytes()))
