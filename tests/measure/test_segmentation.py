"""Smoothing and segmenting, against SciPy's filters and labels on images of any shape."""

import numpy as np
import pytest
from scipy import ndimage

from faintmorph.images.smoothing import bridge_gaps
from faintmorph.measure.segmentation import SMOOTHED_NOISE, segment, smooth
from faintmorph.measure.watershed import SKY


def _field(rng):
    shape = rng.choice([1, 2, 3, 5, 17, 60], 2)
    points = (rng.random(shape) < 0.01) * rng.lognormal(4, 1.5, shape)
    image = ndimage.gaussian_filter(points, rng.uniform(0.5, 3)) + rng.normal(size=shape)
    return np.where(rng.random(shape) < 0.02, np.nan, image).astype(np.float32)


@pytest.mark.parametrize("seed", range(3))
def test_sources_share_out_the_islands_that_have_a_peak(seed):
    rng, taps = np.random.default_rng(seed), np.array([1, 4, 6, 4, 1]) / 16
    for _ in range(60):
        image = _field(rng)
        smoothed = smooth(image)
        expected = ndimage.convolve(np.nan_to_num(image), np.outer(taps, taps), mode="mirror")
        np.testing.assert_allclose(smoothed, expected, rtol=1e-5, atol=1e-5)

        labels, sources, _ = segment(smoothed, 1.0, 1.5, 4.0)
        islands, _ = ndimage.label(smoothed > 1.5 * SMOOTHED_NOISE, np.ones((3, 3)))
        np.testing.assert_array_equal(labels != SKY, np.isin(islands, islands[smoothed > 4 * SMOOTHED_NOISE]))
        for label, source in enumerate(sources):
            own = np.where(labels == label, smoothed.astype(float), 0)
            assert (source["flux"], source["area"]) == pytest.approx((own.sum(), np.count_nonzero(own)))
            assert (source["centroid_y"], source["centroid_x"]) == pytest.approx(ndimage.center_of_mass(own))
            assert (source["nucleus_y"], source["nucleus_x"]) == pytest.approx(ndimage.center_of_mass(own**2))
            assert own[int(source["peak_y"]), int(source["peak_x"])] == own.max()
            assert set(islands[labels == label]) == set(islands[labels == source["island"]])


@pytest.mark.parametrize(("apart", "count"), [(3, 1), (8, 2)])
def test_two_stars_are_parted_once_there_is_a_dip_between_them(apart, count):
    points = np.zeros((40, 40))
    points[20, [15, 15 + apart]] = 3000, 2900
    _, sources, peaks = segment(smooth(ndimage.gaussian_filter(points, 1.5)), 1.0, 1.5, 4.0)
    assert len(sources) == len(peaks) == count
    assert len(set(sources["island"])) == 1


def test_narrow_gaps_are_bridged_and_wide_ones_are_left():
    y, x = np.indices((60, 60))
    ramp = (2 * x + 3 * y).astype(np.float32)
    image = ramp.copy()
    image[:, 5:8], image[50:53, 20:], image[10:40, 20:50] = np.nan, np.inf, np.nan
    bridge_gaps(image)
    ramp[10:40, 20:50] = np.nan
    np.testing.assert_allclose(image, ramp, rtol=1e-6)
