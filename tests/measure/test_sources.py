"""The one measurement: which source a position names, and that only that source's light is measured."""

import math

import numpy as np
import pytest
from field_helpers import paint, sky
from helpers import sersic
from hypothesis import given
from hypothesis import strategies as st

from faintmorph.measure.sources import measure_band


@pytest.mark.parametrize(("n", "distance"), [(1, 60), (4, 45), (4, 70)])
def test_a_small_galaxy_beside_a_large_one_has_its_own_light(n, distance):
    position = (150 + distance, 150)
    alone = paint(sky(301, 301), *position, radius=3, flux=1e4)
    beside = paint(alone.copy(), 150, 150, n, 15, 0.9, flux=1e6, side=301)
    expected, source = measure_band(alone, position), measure_band(beside, position)
    assert math.dist((source.x, source.y), position) < 1
    assert source.radius == pytest.approx(expected.radius, rel=0.2)
    assert source.flux == pytest.approx(expected.flux, rel=0.3)


def test_a_large_galaxy_does_not_take_in_its_neighbours():
    alone = paint(sky(301, 301), 150, 150, radius=12, flux=3e5, side=201)
    beside = paint(paint(alone.copy(), 185, 150, None, flux=1e5), 140, 190, radius=3, flux=6e4)
    expected, source = measure_band(alone), measure_band(beside)
    assert (source.radius, source.flux) == pytest.approx((expected.radius, expected.flux), rel=0.08)


@pytest.mark.parametrize("n", [1, 4])
@pytest.mark.parametrize("radius", [4, 16])
def test_a_position_one_radius_out_leads_to_the_same_measurement(n, radius):
    image = sersic(n, radius, side=201, flux=5e5)
    centred = measure_band(image, (100, 100))
    for angle in np.radians([0, 75, 150, 225, 300]):
        source = measure_band(image, (100 + centred.radius * np.cos(angle), 100 + centred.radius * np.sin(angle)))
        assert math.dist((source.x, source.y), (100, 100)) < 0.05 * centred.radius
        assert (source.radius, source.flux) == pytest.approx((centred.radius, centred.flux), rel=0.05)


def test_blank_sky_near_a_galaxy_is_not_that_galaxy():
    assert not measure_band(paint(sky(201, 201), 60, 100, radius=5), (140, 100)).found


@given(
    n=st.sampled_from([1, 2, 4]),
    radius=st.floats(2.5, 14),
    q=st.floats(0.25, 1),
    seed=st.integers(0, 99),
    scale=st.sampled_from([1e-12, 1e-3, 1, 1e6]),
    pedestal=st.floats(-50, 3000),
    shift=st.tuples(st.integers(0, 15), st.integers(0, 15)),
    flips=st.sampled_from([(), (0,), (1,), (0, 1)]),
)
def test_radius_and_flux_do_not_depend_on_units_sky_level_shifts_or_flips(
    n, radius, q, seed, scale, pedestal, shift, flips
):
    image = sersic(n, radius, q, side=201, seed=seed)
    expected = measure_band(image, (100, 100))

    rescaled = measure_band((image + np.float32(pedestal)) * np.float32(scale), (100, 100))
    assert (rescaled.radius, rescaled.flux / scale) == pytest.approx((expected.radius, expected.flux), rel=0.002)

    # The sky is then taken from other pixels, so the two agree only to within its error.
    moved = measure_band(np.flip(image, flips)[shift[1] :, shift[0] :], (100 - shift[0], 100 - shift[1]))
    assert (moved.radius, moved.flux) == pytest.approx((expected.radius, expected.flux), rel=0.05)
    assert math.dist((moved.x + shift[0], moved.y + shift[1]), (100, 100)) < 0.5
