"""Which tile each galaxy is classified from."""

import numpy as np
from helpers import tan
from hypothesis import given
from hypothesis import strategies as st

from faintmorph.images.tiles import Layer, Plane, Tile
from faintmorph.images.wcs import Grid
from faintmorph.pipeline import footprints
from faintmorph.pipeline.assignment import assign_tiles


@given(centre=st.sampled_from([(0.0, 0.0), (359.9, -64.0), (40.0, 89.9), (200.0, -89.7)]), seed=st.integers(0, 99))
def test_each_position_goes_to_the_tile_that_it_is_deepest_in(centre, seed):
    rng = np.random.default_rng(seed)
    around = Grid(tan((1, 1), *centre, scale=3600), "sky")
    cards = [
        tan((80, 100), *map(float, around.to_sky(*rng.normal(0, 0.3, 2))), 30, rng.uniform(0, 360), rng.random() < 0.5)
        for _ in range(5)
    ]
    tiles = [
        footprints.footprint_of(Tile("t", (Plane("r", (80, 100), Layer("t", 0), wcs=each, pixel_scale_arcsec=30),)))
        for each in cards
    ]
    ra, dec = around.to_sky(*rng.normal(0, 0.6, (2, 400)))
    depths = np.array(
        [
            np.min([x + 0.5, 99.5 - x, y + 0.5, 79.5 - y], axis=0)
            for x, y in (Grid(each, "t").to_pixels(ra, dec) for each in cards)
        ]
    )
    assert (
        assign_tiles(tiles, ra % 360, dec).tolist()
        == np.where(depths.max(axis=0) >= 0, depths.argmax(axis=0), -1).tolist()
    )
