"""The PSF that an image's own stars give."""

import galsim
import numpy as np
import pytest
from starfields import NOISE, SCALE, discs, draw, field, psf_profile, stars

from faintmorph.measure.moments import Ellipse
from faintmorph.measure.psf import Psf
from faintmorph.measure.stars import find_candidates, fit_psf, stellar_locus


def measured(image):
    """What gives the PSF at a position, or None."""
    fitted = fit_psf(stellar_locus(find_candidates(image)))
    return fitted and (lambda x, y: Psf(Ellipse(*fitted.cores(np.array([x]), np.array([y]))[0]), fitted.profile))


@pytest.mark.parametrize("kind", ["moffat", "gaussian", "kolmogorov", "two gaussians"])
@pytest.mark.parametrize("fwhm", [0.6 / SCALE, 1.0 / SCALE, 1.5 / SCALE, 1.5 / 0.168])
def test_the_fwhm_is_right_whatever_the_profile(kind, fwhm):
    psf = psf_profile(fwhm, kind)
    assert measured(field([*stars(psf), *discs(psf)])[0])(100, 60).fwhm == pytest.approx(fwhm, rel=0.02)


@pytest.mark.parametrize("beta", [2.0, 2.5, 4.7])
def test_the_wings_are_measured(beta):
    psf = galsim.Moffat(beta, fwhm=4, trunc=60)
    found = measured(field(stars(psf, 12))[0])(100, 60)
    assert found.half_light_radius == pytest.approx(psf.half_light_radius, rel=0.04)


@pytest.mark.parametrize(("e1", "e2"), [(0.0, 0.0), (0.1, 0.0), (-0.1, 0.2), (0.0, -0.3)])
def test_the_flattening_is_measured(e1, e2):
    found = measured(field(stars(psf_profile(4).shear(e1=e1, e2=e2), 12))[0])(100, 60)
    assert (found.core.e1, found.core.e2) == pytest.approx((e1, e2), rel=0.1, abs=0.005)
    assert found.fwhm == pytest.approx(4, rel=0.01)


def varying_field(count, change):
    def fwhm(x, y):
        return 4 * (1 + change * (x / 512 - 0.5) - change / 2 * (y / 384 - 0.5))

    fluxes = np.random.default_rng(0).uniform(1e4, 1e5, count)
    sources = [lambda x, y, flux=flux: psf_profile(fwhm(x, y)).withFlux(flux) for flux in fluxes]
    return *field(sources, columns=8), fwhm


@pytest.mark.parametrize(("count", "change", "error"), [(48, 0.3, 0.01), (24, 0.2, 0.01), (12, 0.1, 0.01)])
def test_the_psf_is_followed_across_the_image(count, change, error):
    image, x, y, fwhm = varying_field(count, change)
    psf = measured(image)
    np.testing.assert_allclose([psf(*at).fwhm for at in zip(x, y, strict=True)], fwhm(x, y), rtol=error)


def test_the_trend_is_not_followed_beyond_the_stars():
    psf = measured(varying_field(48, 0.3)[0])
    assert psf(1e5, 200).fwhm == pytest.approx(psf(485, 200).fwhm, rel=0.005)


@pytest.mark.parametrize("profile", [galsim.Exponential, galsim.DeVaucouleurs])
@pytest.mark.parametrize(("fwhm", "radii"), [(3.6, (1.5, 8)), (1.8, (1.5, 10))], ids=["ground", "space"])
@pytest.mark.parametrize("count", [4, 8, 18])
def test_bright_round_galaxies_are_not_taken_for_stars(profile, fwhm, radii, count):
    rng = np.random.default_rng(count)
    shapes = [
        profile(half_light_radius=rng.uniform(*radii)).shear(q=rng.uniform(0.85, 1), beta=n * galsim.radians)
        for n in range(count)
    ]
    sources = [galsim.Convolve(shape, psf_profile(fwhm)).withFlux(10 ** rng.uniform(4, 5.5)) for shape in shapes]
    assert measured(field(sources)[0]) is None


def test_sources_that_are_only_roughly_alike_are_no_locus():
    assert measured(field([psf_profile(fwhm).withFlux(1e5) for fwhm in (4.3, 4.7, 4.5, 4.7)])[0]) is None


def test_two_stars_or_faint_ones_are_not_enough():
    assert measured(field(stars(psf_profile(), 2))[0]) is None
    assert measured(field([psf_profile().withFlux(1500)] * 12)[0]) is None


def test_a_saturated_star_counts_once_and_is_left_out():
    psf = psf_profile()
    image = np.minimum(field([psf.withFlux(5e6), *stars(psf)])[0], 1.5e4)
    assert sum(each.x < 64 and each.y < 64 for each in find_candidates(image)) <= 1
    assert measured(image)(100, 60).fwhm == pytest.approx(3.6, rel=0.02)
    assert measured(image[:64, :64]) is None


@pytest.mark.parametrize("value", [0.0, np.nan, 7.0])
def test_a_blank_image_has_no_stars(value):
    assert measured(np.full((100, 100), value, np.float32)) is None


class CountedRows:
    """A tall image of one repeated strip, which notes the rows that are read."""

    def __init__(self, strip, height):
        self.shape, self.read, self._strip = (height, strip.shape[1]), np.zeros(height, bool), strip

    def __getitem__(self, box):
        self.read[box[0]] = True
        return self._strip[np.arange(self.shape[0])[box[0]] % len(self._strip), box[1]]


def test_only_a_few_strips_of_a_large_image_are_read():
    strip = np.random.default_rng(0).normal(0, NOISE, (128, 1000)).astype(np.float32)
    for bottom, left in ((0, 100), (64, 600)):
        strip[bottom : bottom + 64, left : left + 64] += draw(psf_profile().withFlux(5e4))
    image = CountedRows(strip, 10_000)
    assert measured(image)(500, 5000).fwhm == pytest.approx(3.6, rel=0.02)
    assert image.read.mean() < 0.1


def test_faint_compact_galaxies_do_not_swamp_the_stars():
    psf, rng = psf_profile(5.5), np.random.default_rng(0)
    shapes = (galsim.Exponential(half_light_radius=radius) for radius in rng.uniform(1.1, 2.0, 50))
    faint = [galsim.Convolve(shape, psf).withFlux(rng.uniform(2500, 4000)) for shape in shapes]
    sheared = [each.shear(g=0.08, beta=rng.uniform(0, 3) * galsim.radians) for each in faint]
    assert measured(field([*stars(psf, 9), *sheared])[0])(100, 60).fwhm == pytest.approx(5.5, rel=0.02)
