"""The mock galaxies that training draws, and the true profiles that it gives to JPEG images."""

import numpy as np
import pytest
from scipy import optimize

from faintmorph.measure.psf import Psf
from faintmorph.redshifting.sersic import Sersic, render
from faintmorph.samples import templates
from faintmorph.samples.bulge_disc import BulgeDisc, equivalent_sersic
from faintmorph.samples.population import population
from faintmorph.samples.true_profiles import with_true_profile

MIDDLE = ((templates.SIDE - 1) / 2,) * 2


def fitted(image, psf, start):
    """The index, radius and axis ratio of a least-squares fit to the pixels."""

    def residuals(values):
        model = render([Sersic(*values)], psf, len(image), ((len(image) - 1) / 2,) * 2, aliased=False)
        return (model * (model * image).sum() / (model**2).sum() - image).ravel() / float(image.max())

    return optimize.least_squares(residuals, start, diff_step=1e-2, bounds=([0.3, 1, 0.05], [8, 40, 1.2])).x


def test_the_types_overlap_as_real_ones_do():
    rng = np.random.default_rng(0)
    galaxies = [population().draw(rng) for _ in range(4000)]
    late, index, edge_on, like = np.array([(g.late, g.index, g.edge_on, g.late_among_like) for g in galaxies]).T
    typed = np.isfinite(late)
    assert late[typed].mean() == pytest.approx(population().late_fraction, abs=0.02)
    assert like[typed].mean() == pytest.approx(population().late_fraction, abs=0.02)
    assert 0.08 < edge_on.mean() < 0.15
    assert 0.82 < (np.mean(index[late == 0] > 2.3) + np.mean(index[late == 1] < 2.3)) / 2 < 0.91
    assert 3 < np.median(index[late == 0]) < 5
    assert 0.9 < np.median(index[late == 1]) < 1.5


def test_a_galaxy_keeps_its_flux_with_its_bulge_and_its_knots():
    rng = np.random.default_rng(1)
    for _ in range(50):
        assert sum(np.sum(part.flux) for part in population().draw(rng).placed(4, 1, rng)) == pytest.approx(1)


def test_the_single_profile_of_a_bulge_and_a_disc_is_that_of_a_fit_to_its_pixels():
    index, radius, axis_ratio = equivalent_sersic(BulgeDisc(*np.array([[0.2], [2.0], [0.25], [0.8], [0.5]])))[:, 0]
    psf = Psf.moffat(2.355 * 0.07 * 14, 100)
    image = render([Sersic(1, 14, 0.5, flux=0.8), Sersic(2, 3.5, 0.8, flux=0.2)], psf, 192, (95.5, 95.5), aliased=False)
    np.testing.assert_allclose([index, 14 * radius, axis_ratio], fitted(image, psf, [2, 12, 0.6]), rtol=0.05)


def test_a_true_profile_replaces_a_flat_one_and_keeps_its_knot():
    psf = Psf.moffat(1.8)
    smooth = render([Sersic(1, 9, 0.6)], psf, templates.SIDE, MIDDLE, aliased=False) * np.float32(templates.FLUX)
    knotty = smooth.copy()
    knotty[54:57, 66:69] *= 2
    knotty[:10] = np.nan
    rng = np.random.default_rng(0)
    drawn = [with_true_profile(knotty, 1.8, (-5, -5), rng) for _ in range(12)]
    assert np.median([each.galaxy.index for each in drawn]) > 3
    plain = next(each for each in drawn if len(each.galaxy.parts) == 1)
    assert np.isfinite(plain.pixels).all()
    assert plain.pixels[55, 67] / plain.pixels[56, 44] == pytest.approx(2, rel=0.15)
    truth = [plain.galaxy.index, plain.radius, 0.6]
    np.testing.assert_allclose(fitted(plain.pixels, psf, [2, 9, 0.7]), truth, rtol=0.15)
    assert plain.galaxy.axis_ratio == pytest.approx(0.6, abs=0.04)
