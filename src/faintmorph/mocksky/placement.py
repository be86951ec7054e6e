"""Which sources a mock tile has, and where: the field, compact groups and star clusters.

Lengths are in pixels and magnitudes in r. Each pair of constants is the range of a draw.
"""

import math

import galsim
import numpy as np

from faintmorph.mocksky.clumpy import draw_tile_galaxy
from faintmorph.mocksky.galaxies import draw_galaxy
from faintmorph.mocksky.rendering import render
from faintmorph.mocksky.saturation import TREATMENTS
from faintmorph.mocksky.scene import Scene, Source
from faintmorph.mocksky.tile_recipe import BANDS, FEWEST_GALAXIES_IN_GROUP, TileRecipe
from faintmorph.redshifting.des_galaxies import DES_PIXEL_SCALE, counts, draw_magnitudes, draw_radii

Position = tuple[float, float]

# The cuts of Vega-Ferrero et al. (2021), in magnitude and in half-light radius after seeing.
_FAINTEST_LISTED, _LISTED_RADII = 21.5, (2.8, math.inf)
_LTG_REDNESS, _ETG_REDNESS, _REDNESS_SCATTER = 0.75, 1.3, 0.2
_EDGE_MARGIN = 2

_BRIGHTEST_STAR, _STAR_COUNT_SLOPE, _STAR_REDNESS = 12.0, 0.15, (0.3, 1.5)
_MASKED_FRACTION = 0.5  # of saturated stars

_FAINT_PER_PIXEL, _FAINT_MAGNITUDES, _FAINT_REDNESS = 2.5e-4, (21.7, 24.2), 0.7
_FAINT_SHAPES, _FAINT_RADII, _FAINT_EXTENT = 12, (1.0, 2.5), 7
_FAINT_FWHM_STEP = 0.02  # faint galaxies share a stamp where the seeing is the same to this fraction

_PATCH_MARGIN = 0.15  # of the tile's side, so that most of a patch is on the tile
_LARGE_RADII = 20.0, 60.0
_LARGE_SURFACE_BRIGHTNESS = 20.5, 22.0  # mag per square arcsec, the mean inside the half-light radius
_MOST_GALAXIES_IN_GROUP, _STARS_IN_GROUP = 6, (1, 3)
_GROUP_DISTANCE_IN_RADII = 1.0, 2.5  # from the large galaxy to the first of the other members
_MEMBER_SEPARATION = 2.0 / DES_PIXEL_SCALE, 5.0 / DES_PIXEL_SCALE  # from each member to the nearest

_CLUSTER_RADII, _CLUSTER_STARS = (20.0, 50.0), (200, 500)
_CLUSTER_MAGNITUDES, _CLUSTER_COUNT_SLOPE = (17.0, 23.5), 0.25
_CLUSTER_EXTENT_IN_RADII = 8
_GLOW_FLUX_RATIO, _GLOW_REDNESS = (0.5, 1.5), 0.8  # the flux is relative to that of the cluster's listed stars


class Placer:
    """Adds sources to a scene at random, with one generator."""

    def __init__(self, scene: Scene, recipe: TileRecipe, rng: np.random.Generator) -> None:
        self.scene, self.recipe, self.rng = scene, recipe, rng
        # Listed sources keep clear of the overlaps, where a neighbouring tile, made apart, would not show them.
        self._margin = recipe.overlap + _EDGE_MARGIN

    def _anywhere(self, margin: float) -> Position:
        x, y = self.rng.uniform(margin, self.recipe.side - 1 - margin, 2)
        return float(x), float(y)

    def _step(self, start: Position, distance: float) -> Position | None:
        """A place `distance` away in a random direction, or None if no listed source may lie there."""
        angle = self.rng.uniform(0, 2 * math.pi)
        end = start[0] + distance * math.cos(angle), start[1] + distance * math.sin(angle)
        return end if self._margin <= min(end) and max(end) <= self.recipe.side - 1 - self._margin else None

    def _class_and_redness(self) -> tuple[bool, float]:
        ltg = bool(self.rng.random() >= self.recipe.etg_fraction)
        return ltg, self.rng.normal(_LTG_REDNESS if ltg else _ETG_REDNESS, _REDNESS_SCATTER)

    def _add_galaxy(self, position: Position, patch: str = "") -> None:
        magnitude = draw_magnitudes(1, self.recipe.brightest, _FAINTEST_LISTED, self.rng)[0]
        ltg, redness = self._class_and_redness()
        source = Source(*position, magnitude, redness, patch)
        # How many tries the size cut takes depends on the seeing, and must not move the galaxies that follow.
        (rng,) = self.rng.spawn(1)
        drawn = False
        while not drawn:
            radius = float(draw_radii(magnitude, rng)) / DES_PIXEL_SCALE
            drawn = self.scene.add_galaxy(source, draw_tile_galaxy(ltg, rng), radius, _LISTED_RADII)

    def _add_star(self, position: Position, magnitude: float, patch: str = "") -> None:
        source = Source(*position, magnitude, self.rng.uniform(*_STAR_REDNESS), patch)
        self.scene.add_star(source, str(self.rng.choice(TREATMENTS)), masked=self.rng.random() < _MASKED_FRACTION)

    def _star_magnitudes(self, count: int) -> np.ndarray:
        return draw_magnitudes(count, _BRIGHTEST_STAR, _FAINTEST_LISTED, self.rng, _STAR_COUNT_SLOPE)

    def add_field_galaxies(self, count: int) -> None:
        for _ in range(count):
            self._add_galaxy(self._anywhere(self._margin))

    def add_field_stars(self, count: int) -> None:
        for magnitude in self._star_magnitudes(count):
            self._add_star(self._anywhere(self._margin), magnitude)

    def add_faint_galaxies(self) -> None:
        """Galaxies past the catalogue's limit. They are many, so they share a few shapes."""
        rng, scene = self.rng, self.scene
        shapes = [draw_galaxy(True, rng).profile.dilate(rng.uniform(*_FAINT_RADII)) for _ in range(_FAINT_SHAPES)]
        stamps: dict[tuple[int, int, str], np.ndarray] = {}
        for magnitude in draw_magnitudes(rng.poisson(_FAINT_PER_PIXEL * scene.side**2), *_FAINT_MAGNITUDES, rng):
            shape, (x, y) = int(rng.integers(_FAINT_SHAPES)), rng.integers(0, scene.side, 2).tolist()
            source = Source(x, y, magnitude, _FAINT_REDNESS)
            seeing_step = round(math.log(scene.psf_field.fwhm_pixels("r", x, y)) / _FAINT_FWHM_STEP)
            for band in BANDS:
                key = shape, seeing_step, band
                if key not in stamps:
                    stamps[key] = scene.galaxy_stamp(source, band, shapes[shape], _FAINT_EXTENT)
                scene.add_light(source, band, stamps[key])

    def _add_large_galaxy(self, position: Position, radius: float) -> None:
        half_light_area = math.pi * (radius * DES_PIXEL_SCALE) ** 2
        magnitude = self.rng.uniform(*_LARGE_SURFACE_BRIGHTNESS) - 2.5 * math.log10(2 * half_light_area)
        ltg, redness = self._class_and_redness()
        source = Source(*position, magnitude, redness, "group")
        (rng,) = self.rng.spawn(1)
        drawn = False
        while not drawn:
            drawn = self.scene.add_galaxy(source, draw_tile_galaxy(ltg, rng), radius, _LARGE_RADII)

    def _member_positions(self, centre: Position, radius: float, count: int) -> list[Position]:
        """Places beside a large galaxy, each a few arcsec from an earlier one and none on top of another."""
        members: list[Position] = []
        while len(members) < count:
            if members:
                place = self._step(members[self.rng.integers(len(members))], self.rng.uniform(*_MEMBER_SEPARATION))
            else:
                place = self._step(centre, radius * self.rng.uniform(*_GROUP_DISTANCE_IN_RADII))
            if place and all(math.dist(place, other) >= _MEMBER_SEPARATION[0] for other in (centre, *members)):
                members.append(place)
        return members

    def add_group(self, most_galaxies: int, most_stars: int) -> None:
        """One large bright galaxy, and beside it a knot of listed galaxies and stars."""
        rng = self.rng
        galaxies = min(int(rng.integers(FEWEST_GALAXIES_IN_GROUP, _MOST_GALAXIES_IN_GROUP + 1)), most_galaxies)
        stars = min(int(rng.integers(*_STARS_IN_GROUP, endpoint=True)), most_stars)
        centre, radius = self._anywhere(_PATCH_MARGIN * self.recipe.side), rng.uniform(*_LARGE_RADII)
        self._add_large_galaxy(centre, radius)
        positions = self._member_positions(centre, radius, galaxies - 1 + stars)
        for position in positions[stars:]:
            self._add_galaxy(position, "group")
        for position, magnitude in zip(positions[:stars], self._star_magnitudes(stars), strict=True):
            self._add_star(position, magnitude, "group")

    def _cluster_star_position(self, centre: Position, radius: float) -> Position:
        """Of a projected Plummer sphere with half-light radius a, the fraction R² / (R² + a²) lies inside R."""
        while True:
            fraction = self.rng.random()
            distance = radius * math.sqrt(fraction / (1 - fraction))
            if distance < _CLUSTER_EXTENT_IN_RADII * radius and (place := self._step(centre, distance)):
                return place

    def add_cluster(self) -> None:
        """A small globular cluster: hundreds of listed stars, and the glow of those too faint to resolve."""
        rng = self.rng
        centre, radius = self._anywhere(_PATCH_MARGIN * self.recipe.side), rng.uniform(*_CLUSTER_RADII)
        magnitudes = draw_magnitudes(
            int(rng.integers(*_CLUSTER_STARS)), *_CLUSTER_MAGNITUDES, rng, _CLUSTER_COUNT_SLOPE
        )
        for magnitude in magnitudes:
            self._add_star(self._cluster_star_position(centre, radius), magnitude, "cluster")

        glow_flux = rng.uniform(*_GLOW_FLUX_RATIO) * counts(magnitudes).sum()
        glow = Source(*centre, -2.5 * math.log10(glow_flux / counts(0)), _GLOW_REDNESS)
        # A Moffat profile with beta = 2 is a projected Plummer sphere. It is too wide for the seeing to matter.
        plummer = galsim.Moffat(beta=2, scale_radius=radius)
        stamp = render(plummer, 2 * math.ceil(_CLUSTER_EXTENT_IN_RADII * radius) + 1, glow.offset)
        for band in BANDS:
            self.scene.add_light(glow, band, stamp)


def populate(scene: Scene, recipe: TileRecipe, rng: np.random.Generator) -> None:
    """Add all of a tile's sources. Groups take their members from the recipe's numbers; clusters' stars are extra."""
    # Each population has a generator of its own, so that a change to one leaves the others where they were.
    groups, galaxies, stars, clusters, faint = (Placer(scene, recipe, each) for each in rng.spawn(5))
    for groups_left in range(recipe.crowding, 0, -1):
        galaxies_left, stars_left = recipe.galaxies - len(scene.galaxy_rows), recipe.stars - len(scene.star_rows)
        groups.add_group(galaxies_left // groups_left, stars_left // groups_left)
    galaxies.add_field_galaxies(recipe.galaxies - len(scene.galaxy_rows))
    stars.add_field_stars(recipe.stars - len(scene.star_rows))
    if recipe.stars:
        for _ in range(recipe.crowding):
            clusters.add_cluster()
    faint.add_faint_galaxies()
