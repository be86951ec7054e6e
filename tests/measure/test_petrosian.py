"""Measuring a galaxy's centre, sky, flux and half-light radius."""

import numpy as np
import pytest
from helpers import sersic

from faintmorph.measure.petrosian import measure_galaxy, measure_in_image


@pytest.mark.parametrize(("radius", "side"), [(4, 64), (4, 900), (30, 401), (150, 1500)])
def test_measuring_an_exponential_disc_on_a_pedestal(radius, side):
    y, x = np.indices((side, side)) - (side - 1) / 2
    disc = np.exp(-1.678 * np.hypot(x - 2.3, y + 1.4) / radius)
    image = 1000 + 200 * disc + np.random.default_rng(0).normal(0, 1, disc.shape)
    found = measure_galaxy(image.astype(np.float32))
    assert found.radius == pytest.approx(radius, rel=0.05)
    assert found.flux == pytest.approx(200 * disc.sum(), rel=0.06)
    assert found.sky == pytest.approx(1000, abs=0.3)
    assert np.hypot(found.x - (side - 1) / 2 - 2.3, found.y - (side - 1) / 2 + 1.4) < 0.05 * radius + 0.1


@pytest.mark.parametrize("seed", range(3))
def test_skewed_sky_noise_does_not_swell_a_faint_disc(seed):
    """A picture's sky is like this once its stretch is undone: its mean is well above its median."""
    disc = sersic(1, 14, 0.2, side=255, flux=2500, noise=0)
    sky = np.random.default_rng(seed).exponential(0.5, disc.shape).astype(np.float32)
    found = measure_galaxy(disc + sky)
    assert found.sky == pytest.approx(0.5, abs=0.02)
    assert found.radius == pytest.approx(measure_galaxy(disc).radius, rel=0.15)


def test_a_bright_neighbour_does_not_change_the_radius():
    alone = sersic(flux=1e4, radius=4)
    crowded = alone + sersic(None, flux=2e5, noise=0, offset=(22, 9))
    assert measure_galaxy(crowded).radius == pytest.approx(measure_galaxy(alone).radius, rel=0.12)


def test_the_box_grows_to_hold_a_giant():
    image = sersic(radius=70, q=1, side=1001, flux=3e7)
    assert measure_in_image(image, 500, 500).radius == pytest.approx(70, rel=0.07)


def test_nothing_is_measured_on_nothing():
    assert np.isnan(measure_galaxy(np.zeros((40, 40), np.float32)).radius)
    assert np.isnan(measure_galaxy(np.full((40, 40), np.nan, np.float32)).radius)
