"""Petrosian photometry, against profiles whose flux and half-light radius are known."""

import numpy as np
import pytest
from helpers import sersic
from scipy.optimize import brentq
from scipy.special import gammainc, gammaincinv

from faintmorph.measure.petrosian import curve_of_growth, flux_within, half_light, radius_holding
from faintmorph.measure.sources import measure_band


def _enclosed(n, radius):
    """The fraction of a Sersic profile's light within `radius` half-light radii."""
    return gammainc(2 * n, gammaincinv(2 * n, 0.5) * np.maximum(radius, 0) ** (1 / n))


def _exact_petrosian(n):
    """A Sersic profile's Petrosian flux and half-light radius, as fractions of its true ones."""

    def ratio(radius):
        return (_enclosed(n, 1.25 * radius) - _enclosed(n, 0.8 * radius)) / (1.25**2 - 0.8**2) / _enclosed(n, radius)

    flux = _enclosed(n, 2 * brentq(lambda radius: ratio(radius) - 0.2, 0.1, 10))
    return flux, brentq(lambda radius: _enclosed(n, radius) - flux / 2, 0.1, 10)


def _growth(n, radius):
    """The exact curve of growth of a Sersic profile of unit flux, on the radii of `curve_of_growth`."""
    return _enclosed(n, (np.arange(20 * radius) - 0.5) / radius)


def _sky(source):
    return source.box.background.sky


@pytest.mark.parametrize(("n", "fraction"), [(1, 0.99), (4, 0.82)])
def test_the_flux_is_the_published_fraction_of_the_total(n, fraction):
    assert half_light(_growth(n, 20), 0.0, 150.0)[0] == pytest.approx(fraction, abs=0.006)


@pytest.mark.parametrize("n", [0.5, 1, 2, 4])
@pytest.mark.parametrize("radius", [8, 40])
def test_exact_curves_of_growth_give_the_exact_answer(n, radius):
    flux, measured = half_light(_growth(n, radius), 0.0, 8.0 * radius)
    assert (flux, measured / radius) == pytest.approx(_exact_petrosian(n), rel=0.005)


@pytest.mark.parametrize("unknown", [0.0, 0.2])
def test_the_curve_of_growth_of_a_gaussian(unknown):
    y, x = np.indices((81, 91))
    image = np.exp(-0.5 * (np.hypot(x - 43.3, y - 38.6) / 8) ** 2).astype(np.float32) / np.float32(2 * np.pi * 8**2)
    image[np.random.default_rng(0).random(image.shape) < unknown] = np.nan
    growth = curve_of_growth(image, 43.3, 38.6, np.inf)
    for radius in (6.0, 10.3, 30.0):
        assert flux_within(growth, radius) == pytest.approx(1 - np.exp(-0.5 * (radius / 8) ** 2), rel=0.01)
    assert radius_holding(growth, 0.5) == pytest.approx(8 * np.sqrt(2 * np.log(2)), rel=0.01)
    assert np.isnan([radius_holding(growth, 1.1), radius_holding(growth, 0.0)]).all()


@pytest.mark.parametrize("n", [1, 4])
@pytest.mark.parametrize("radius", [12, 30])
def test_drawn_profiles_give_the_exact_answer(n, radius):
    found = measure_band(sersic(n, radius, 1, side=30 * radius + 1, flux=5e6, fwhm=1.5, beta=5, noise=1))
    assert (found.flux / 5e6, found.radius / radius) == pytest.approx(_exact_petrosian(n), rel=0.05)


@pytest.mark.parametrize(("radius", "side"), [(4, 64), (4, 900), (30, 401), (150, 1500)])
def test_measuring_an_exponential_disc_on_a_pedestal(radius, side):
    y, x = np.indices((side, side)) - (side - 1) / 2
    disc = np.exp(-1.678 * np.hypot(x - 2.3, y + 1.4) / radius)
    image = 1000 + 200 * disc + np.random.default_rng(0).normal(0, 1, disc.shape)
    found = measure_band(image.astype(np.float32))
    assert found.radius == pytest.approx(radius, rel=0.05)
    assert found.flux == pytest.approx(200 * disc.sum(), rel=0.06)
    assert _sky(found) == pytest.approx(1000, abs=0.3)
    assert np.hypot(found.x - (side - 1) / 2 - 2.3, found.y - (side - 1) / 2 + 1.4) < 0.05 * radius + 0.1


@pytest.mark.parametrize("seed", range(3))
def test_skewed_sky_noise_does_not_swell_a_faint_disc(seed):
    """A JPEG image's sky is like this once its stretch is undone: its mean is well above its median."""
    disc = sersic(1, 14, 0.2, side=255, flux=2500, noise=0)
    sky = np.random.default_rng(seed).exponential(0.5, disc.shape).astype(np.float32)
    found = measure_band(disc + sky)
    assert _sky(found) == pytest.approx(0.5, abs=0.02)
    assert found.radius == pytest.approx(measure_band(disc).radius, rel=0.15)


def test_a_bright_neighbour_does_not_change_the_radius():
    alone = sersic(flux=1e4, radius=4)
    crowded = alone + sersic(None, flux=2e5, noise=0, offset=(22, 9))
    assert measure_band(crowded).radius == pytest.approx(measure_band(alone).radius, rel=0.12)


def test_the_box_grows_to_hold_a_giant():
    image = sersic(radius=70, q=1, side=1001, flux=3e7)
    assert measure_band(image, (500, 500)).radius == pytest.approx(70, rel=0.07)


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_nothing_is_measured_on_nothing(value):
    found = measure_band(np.full((40, 40), value, np.float32))
    assert not found.found
    assert np.isnan([found.radius, found.flux]).all()
