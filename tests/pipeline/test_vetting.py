"""What is kept and what is refused, alike by a catalogue's positions and by detection."""

import numpy as np
import pytest
from field_helpers import FWHM, SCALE, galaxy_field, has_class, nearest, paint, sky
from helpers import sersic, tan, write
from scipy.ndimage import gaussian_filter
from scipy.signal import fftconvolve

import faintmorph
from faintmorph import Status

BOTH_MODES = pytest.mark.parametrize("detect", [False, True], ids=["positions", "detect"])


@pytest.fixture
def classify(tmp_path_factory):
    """Classifies an image at some positions, or with none by detection."""

    def run(image, x=None, y=None, *, scale=SCALE, psf=FWHM):
        path = write(tmp_path_factory.mktemp("field") / "f_r.fits", image, MAGZERO=30, **tan(image.shape, scale=scale))
        mode = {"detect": True} if x is None else {"catalog": {"x": np.array(x, float), "y": np.array(y, float)}}
        return faintmorph.classify(path, psf=psf, workers=1, **mode)

    return run


def star_cluster(seed):
    """A globular cluster at (200, 200): thousands of stars, which merge towards its core."""
    rng, points = np.random.default_rng(seed), np.zeros((401, 401))
    count, core = 20_000, 35
    enclosed, angle = rng.uniform(0, 0.96, count), rng.uniform(0, 2 * np.pi, count)
    distance = core * np.sqrt(enclosed / (1 - enclosed))
    x, y = (np.round(200 + distance * along(angle)).astype(int) for along in (np.cos, np.sin))
    np.add.at(points, (y, x), np.minimum(200 * (1 + rng.pareto(1.0, count)), 2e5))
    star = sersic(None, side=41, flux=1, noise=0)
    return (fftconvolve(points, star, "same") + sky(401, 401, seed)).astype(np.float32)


def test_detection_and_positions_give_one_measurement(classify):
    image, at = galaxy_field()
    by_position, detected = classify(image, **at), classify(image)
    assert len(detected) == len(by_position)
    detected, distance = nearest(detected, **at)
    assert distance.max() < 0.5
    assert has_class(by_position).all()
    np.testing.assert_array_equal(detected["STATUS"], by_position["STATUS"])
    np.testing.assert_allclose(detected["FLUX_RADIUS_R"], by_position["FLUX_RADIUS_R"], rtol=0.02)
    np.testing.assert_allclose(detected["SNR"], by_position["SNR"], rtol=0.05)
    np.testing.assert_allclose(detected["MAG_AUTO_R"], by_position["MAG_AUTO_R"], atol=0.02)


def test_detection_and_positions_have_one_cut(classify):
    image = sky(360, 480)
    y, x = 30 + 60 * np.indices((6, 8)).reshape(2, -1)
    for number, flux in enumerate(np.geomspace(300, 4000, len(x))):
        paint(image, x[number], y[number], radius=(3, 5)[number % 2], flux=flux, side=59)
    by_position = has_class(classify(image, x, y))
    detected, distance = nearest(classify(image), x, y)
    assert 10 < by_position.sum() < len(x) - 5  # the fluxes straddle the cut
    assert np.sum(by_position != (has_class(detected) & (distance < 4))) <= 3


@BOTH_MODES
def test_stars_are_refused_and_compact_galaxies_kept(classify, detect):
    image = sky(200, 400)
    y, x = 25 + 50 * np.indices((4, 8)).reshape(2, -1)
    is_star = np.arange(len(x)) % 2 == 0
    for number, flux in enumerate(np.geomspace(5e3, 1e5, len(x))):
        paint(image, x[number], y[number], None if is_star[number] else 2, 1.6, 0.9, flux=flux, side=49)
    result, distance = nearest(classify(image) if detect else classify(image, x, y), x, y)
    assert distance.max() < 1
    assert np.all(result["STATUS"][is_star] & Status.NOT_A_GALAXY)
    np.testing.assert_array_equal(has_class(result), ~is_star)


@BOTH_MODES
@pytest.mark.parametrize("psf", [FWHM, None], ids=["known PSF", "assumed PSF"])
def test_saturated_stars_are_refused(classify, detect, psf):
    """Their cores are flat, bled along a column, or hollow where the count wrapped round."""
    full, x, y = 3e4, [60, 180, 300, 420], [60] * 4
    image = sky(121, 481)
    for column, flux in zip(x, (3e6, 3e7, 1e7, 5e6), strict=True):
        paint(image, column, 60, None, flux=flux, side=121)
    image[:, 400:][image[:, 400:] > 2 * full] = 0.1 * full
    image[46:75, 299:302] = full
    image = np.minimum(image, full)
    result = classify(image, psf=psf) if detect else classify(image, x, y, psf=psf)
    assert not has_class(result).any()
    assert np.all(nearest(result, x, y)[0]["STATUS"] & Status.NOT_A_GALAXY)


@pytest.mark.parametrize("psf", [FWHM, None], ids=["known PSF", "assumed PSF"])
def test_bright_round_compact_galaxies_are_not_taken_for_saturated_stars(classify, psf):
    image, x = sky(121, 481), [60, 180, 300, 420]
    for column, n, radius, flux in zip(x, (1, 1, 1, 4), (3, 3, 5, 3), (1.2e5, 1e6, 1e6, 1e6), strict=True):
        paint(image, column, 60, n, radius, 1, flux=flux, side=121)
    assert has_class(classify(image, x, [60] * 4, psf=psf)).tolist() == [True] * 4


@BOTH_MODES
@pytest.mark.parametrize("width", [2, 5])
def test_a_seam_is_refused(classify, detect, width):
    image = paint(sky(300, 200), 50, 150, radius=4, flux=3e4)
    image[:, 130 : 130 + width] += 25 * (1 + 0.2 * np.sin(np.arange(300) / 15))[:, None]
    result = classify(image) if detect else classify(image, [50, 131, 131, 131], [150, 60, 118, 212])
    assert np.round(result["X"][has_class(result)]).tolist() == [50]


@BOTH_MODES
def test_nothing_in_a_star_cluster_gets_a_class(classify, detect):
    image = star_cluster(0)
    result = classify(image) if detect else classify(image, [200, 190, 215, 200], [200, 205, 210, 170])
    assert not has_class(result)[np.hypot(result["X"] - 200, result["Y"] - 200) < 100].any()


def test_a_faint_star_near_a_cluster_is_not_given_the_clusters_light(classify):
    x, y = [30, 370, 40], [40, 30, 365]
    image = star_cluster(1)
    for at in zip(x, y, strict=True):
        paint(image, *at, None, flux=1500)
    result = classify(image, x, y)
    assert not has_class(result).any()
    assert not np.any(result["FLUX_RADIUS_R"] > 5)


def clumpy_galaxy():
    image, rng = paint(sky(301, 301), 150, 150, 1, 25, 0.8, flux=6e5, side=301), np.random.default_rng(1)
    for x, y in np.round(rng.normal(150, 20, (25, 2))).astype(int):
        paint(image, x, y, 1, 1.5, 1, flux=rng.uniform(1500, 7000), side=31)
    return image


def dusty_galaxy():
    light = sersic(1, 35, 0.12, side=301, flux=2e6, noise=0, angle=0) + sersic(3, 18, side=301, flux=2e6, noise=0)
    lane = np.ones(301)
    lane[148:153] = 0.1
    return (light * gaussian_filter(lane, 1.5)[:, None] + sky(301, 301)).astype(np.float32)


@pytest.mark.parametrize("draw", [clumpy_galaxy, dusty_galaxy])
def test_a_clumpy_or_dusty_galaxy_is_detected_as_one_galaxy(classify, draw):
    """Knots beyond its body cannot be told from galaxies behind it, so they may have rows."""
    result = classify(draw())
    (galaxy,) = result[has_class(result) & (np.hypot(result["X"] - 150, result["Y"] - 150) < 35)]
    assert np.hypot(galaxy["X"] - 150, galaxy["Y"] - 150) < 8
    assert galaxy["FLUX_RADIUS_R"] > 15


def test_galaxies_on_a_space_image_are_not_stars_of_the_ground(classify):
    """At 0.03 arcsec a pixel, all of them are smaller than a star would be under the atmosphere."""
    image, at = galaxy_field(3, 2)
    result, distance = nearest(classify(image, scale=0.03, psf=None), **at)
    assert distance.max() < 1
    assert has_class(result).all()


@pytest.mark.parametrize("blank", [np.nan, 0.0, -9999.0])
@pytest.mark.parametrize("units", [1.0, 1e-3])
def test_detection_on_a_mostly_blank_image_finds_the_covered_parts_galaxies(classify, blank, units):
    image, at = galaxy_field(2, 3)
    image *= units
    padded = np.pad(image, ((0, 100), (0, 400)), constant_values=blank)
    whole, result = nearest(classify(image), **at)[0], classify(padded)
    assert len(result) == len(whole) == has_class(result).sum()
    np.testing.assert_allclose(nearest(result, **at)[0]["FLUX_RADIUS_R"], whole["FLUX_RADIUS_R"], rtol=0.03)


def test_a_position_off_the_nucleus_is_recentred_or_refused(classify):
    image, at = galaxy_field()
    centred = classify(image, **at)
    radius = np.asarray(centred["FLUX_RADIUS_R"])
    for radii in (0.5, 1.0, 2.0):
        result = classify(image, at["x"] + 0.6 * radii * radius, at["y"] - 0.8 * radii * radius)
        kept = has_class(result)
        assert kept.all() or radii > 0.5
        assert np.all(result["STATUS"][~kept] == Status.OFF_CENTRE)
        np.testing.assert_allclose(result["FLUX_RADIUS_R"][kept], radius[kept], rtol=0.03)
        np.testing.assert_allclose(result["MP_LTG"][kept], centred["MP_LTG"][kept], atol=0.05)
    assert not kept.any()


def test_detection_searches_other_bands_where_the_reference_band_is_blank(tmp_path):
    image, at = galaxy_field()
    half_blank = np.where(np.arange(image.shape[1]) < 160, image, np.nan)
    for band, pixels in {"g": image, "r": half_blank}.items():
        write(tmp_path / f"f_{band}.fits", pixels, MAGZERO=30, **tan(image.shape))
    result = faintmorph.classify(tmp_path, detect=True, psf=FWHM)
    rows, distance = nearest(result, **at)
    assert distance.max() < 1
    assert has_class(rows).all()
    assert has_class(result).sum() == len(rows)


@pytest.mark.parametrize("radius", [8, 16])
def test_a_very_thin_disc_is_no_streak(classify, radius):
    image = paint(sky(301, 301), 150, 150, radius=radius, q=0.06, flux=5e5, side=301)
    assert np.isfinite(classify(image, [150], [150])["MP_LTG"]).all()  # the networks see only what passes the vetting
