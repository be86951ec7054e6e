"""Smoothing small images, and filling their gaps."""

import numpy as np
import pytest
from scipy import ndimage

from faintmorph.images.smoothing import blur, fill_gaps, gaussian_taps


@pytest.mark.parametrize("shape", [(32, 32), (5, 41), (9, 6)])
def test_blurring_agrees_with_scipy(shape):
    image, blurred = np.random.default_rng(0).normal(size=(2, *shape)).astype(np.float32)
    blur(image, gaussian_taps(9, 1.5), blurred)
    np.testing.assert_allclose(blurred, ndimage.gaussian_filter(image, 1.5, mode="mirror", radius=4), atol=1e-6)


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (3, 2)])
def test_an_image_narrower_than_the_blur_keeps_its_level(shape):
    blurred = np.empty(shape, np.float32)
    blur(np.full(shape, 3, np.float32), gaussian_taps(9, 1.5), blurred)
    np.testing.assert_allclose(blurred, 3, rtol=1e-6)


def test_a_gap_is_filled_from_the_point_opposite_else_from_around_else_with_sky():
    stamp = np.full((41, 41), 5, np.float32)
    stamp[3, 30], stamp[37, 10] = np.nan, 9
    stamp[20, 20] = stamp[:12, :12] = stamp[-12:, -12:] = np.nan
    fill_gaps(stamp)
    assert np.isfinite(stamp).all()
    assert (stamp[3, 30], stamp[20, 20], stamp[2, 2]) == pytest.approx((9, 5, 0))
