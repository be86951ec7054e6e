"""Sérsic profiles through a PSF, with GalSim as the oracle."""

import galsim
import numpy as np
import pytest

from faintmorph.measure.moments import Ellipse
from faintmorph.measure.psf import Psf, moffat_profile
from faintmorph.redshifting.sersic import Knots, Sersic, render, round_transform


def by_galsim(profile, side=128):
    return profile.drawImage(nx=side, ny=side, scale=1, method="no_pixel", offset=(0.3, -0.2)).array


@pytest.mark.parametrize(("n", "fwhm"), [(0.5, 3.0), (1, 4.0), (4, 3.0), (6, 1.7)])
def test_a_galaxy_is_galsims(n, fwhm):
    galaxy = galsim.Sersic(n, half_light_radius=3 * 0.5**0.5).shear(q=0.5, beta=0.4 * galsim.radians)
    expected = by_galsim(galsim.Convolve(galaxy, galsim.Moffat(3, fwhm=fwhm)))
    image = render([Sersic(n, 3, 0.5, 0.4)], Psf.moffat(fwhm, 3), 128, (63.8, 63.3))
    np.testing.assert_allclose(image, expected, atol=1e-3 * expected.max())


def test_a_flattened_psf_is_the_same_in_real_and_in_fourier_space():
    profile = moffat_profile(3.5)
    psf = Psf(Ellipse(4 / profile.fwhm, 0.1, -0.15), profile)
    expected = by_galsim(galsim.Moffat(3.5, fwhm=4).shear(e1=0.1, e2=-0.15))
    np.testing.assert_allclose(render([], psf, 128, (63.8, 63.3)), expected, atol=1e-3 * expected.max())
    centred = render([], psf, 65, (32, 32))
    np.testing.assert_allclose(psf.image(np.arange(-32, 33, dtype=np.float32)), centred, atol=1e-3 * centred.max())


def test_knots_are_gaussians_at_their_offsets():
    knots = Knots(
        x=np.array([5.0, -8.0]), y=np.array([2.0, 0.0]), sigma=np.array([1.0, 2.0]), flux=np.array([0.3, 0.7])
    )
    blobs = galsim.Gaussian(sigma=1, flux=0.3).shift(5, 2) + galsim.Gaussian(sigma=2, flux=0.7).shift(-8, 0)
    expected = by_galsim(galsim.Convolve(blobs, galsim.Moffat(3, fwhm=3)))
    np.testing.assert_allclose(render([knots], Psf.moffat(3), 128, (63.8, 63.3)), expected, atol=1e-3 * expected.max())


def test_the_transforms_of_an_exponential_and_a_gaussian():
    k = np.geomspace(0.01, 30, 50)
    np.testing.assert_allclose(round_transform(np.array(1.0), k), (1 + (k / 1.67835) ** 2) ** -1.5, atol=1e-3)
    np.testing.assert_allclose(round_transform(np.array(0.5), k), np.exp(-(k**2) / (4 * np.log(2))), atol=1e-3)
