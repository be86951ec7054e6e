"""Single mock galaxies and stars, without noise."""

from collections import Counter

import galsim
import numpy as np
import pytest
from astropy.io import fits
from skimage.feature import peak_local_max

import faintmorph
from faintmorph.mocksky.clumpy import draw_clumpy_galaxy, draw_dusty_galaxy, draw_tile_galaxy
from faintmorph.mocksky.psf_field import PSF_PROFILES, PsfField
from faintmorph.mocksky.rendering import moffat, render
from faintmorph.mocksky.saturation import saturate
from faintmorph.mocksky.scene import Scene, Source
from faintmorph.mocksky.tile_recipe import TileRecipe


def psf_field(seed=0, **changes):
    counts = {"number": 0, "seed": 0, "side": 1001, "galaxies": 1, "stars": 1, "crowding": 0}
    conditions = {"seeing_arcsec": 1.0, "seeing_variation": 0.2, "psf_profile": "moffat", "depth": None} | changes
    return PsfField(TileRecipe(etg_fraction=0.5, brightest=17, **counts, **conditions), np.random.default_rng(seed))


@pytest.mark.parametrize("seed", range(3))
def test_the_fwhm_has_exactly_the_range_asked_for(seed):
    field, axis = psf_field(seed), np.linspace(0, 1000, 41)
    assert field.fwhm_arcsec("r", 500, 500) == pytest.approx(1.0)
    assert np.ptp([field.fwhm_arcsec("r", x, y) for x in axis for y in axis]) == pytest.approx(0.2, rel=0.01)


@pytest.mark.parametrize("profile", PSF_PROFILES)
def test_the_brightest_star_shows_no_edge(profile):
    scene = Scene(1001, psf_field(psf_profile=profile), dict.fromkeys("gri", 1.0))
    scene.add_star(Source(500.3, 499.8, 12.0, 1.0), "clipped", masked=False)
    for image in scene.images.values():
        row = image[500]
        assert row[row > 0][[0, -1]].max() < 0.1


def test_bleeding_keeps_each_columns_charge():
    star = render(moffat(3.6, 3), 21).astype(float) * 1e7
    bled, core = saturate(star, 2e4, "bled")
    np.testing.assert_allclose(bled.sum(axis=0), star.sum(axis=0))
    assert bled.max() == 2e4
    assert core.any(axis=1).sum() > 5 * core.any(axis=0).sum()


@pytest.mark.parametrize("draw", [draw_clumpy_galaxy, draw_dusty_galaxy])
def test_clumpy_and_dusty_galaxies_have_unit_flux_and_several_peaks(draw):
    rng = np.random.default_rng(0)
    images = [render(galsim.Convolve(draw(rng).profile.dilate(10), moffat(3.6, 3)), 161) for _ in range(10)]
    np.testing.assert_allclose([image.sum() for image in images], 1, atol=0.02)
    assert sum(len(peak_local_max(image, threshold_rel=0.3)) > 1 for image in images) >= 7


def test_only_late_types_are_clumpy():
    rng = np.random.default_rng(0)
    assert Counter(draw_tile_galaxy(True, rng).kind for _ in range(400))["clumpy"] / 400 == pytest.approx(
        0.15, abs=0.05
    )
    assert {draw_tile_galaxy(False, rng).kind for _ in range(60)} == {"sersic", "lenticular"}


def test_labelled_stamps_are_those_that_the_shipped_model_was_trained_on(tmp_path):
    faintmorph.mock(tmp_path, stamps=8, seed=3)
    images = [fits.getdata(tmp_path / "images" / f"mock-3-{number}.fits") for number in range(8)]
    assert [len(image) for image in images] == [149, 119, 140, 130, 128, 113, 138, 164]
    np.testing.assert_allclose(
        [image.max() for image in images], [6435, 7844, 1892, 3002, 5234, 765, 13660, 1006], rtol=1e-3
    )
