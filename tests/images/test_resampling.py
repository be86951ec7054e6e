"""The geometry of a stamp."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faintmorph.images.binning import read_binned
from faintmorph.images.places import Places
from faintmorph.images.resampling import cut_stamp

SIZES = st.sampled_from([31, 32, 63, 64])


@given(x=st.floats(60, 90), y=st.floats(60, 80), width=st.floats(20, 100), size=SIZES)
def test_a_stamp_of_a_ramp_holds_its_own_coordinates(x, y, width, size):
    rows, columns = np.indices((141, 152), np.float32)
    offsets = (np.arange(size) - (size - 1) / 2) * width / size
    np.testing.assert_allclose(cut_stamp(columns, x, y, width, size).pixels, np.tile(x + offsets, (size, 1)), atol=0.03)
    np.testing.assert_allclose(cut_stamp(rows, x, y, width, size).pixels.T, np.tile(y + offsets, (size, 1)), atol=0.03)


@given(x=st.floats(-0.5, 49.5), y=st.floats(-0.5, 40.5), width=st.floats(10, 120), size=SIZES)
def test_all_four_edges_are_alike(x, y, width, size):
    image = np.random.default_rng(1).normal(size=(41, 50)).astype(np.float32)
    stamp = cut_stamp(image, x, y, width, size)
    turned = cut_stamp(image[::-1, ::-1], 49 - x, 40 - y, width, size)
    both = np.isfinite(stamp.pixels) & np.isfinite(turned.pixels[::-1, ::-1])
    np.testing.assert_allclose(stamp.pixels[both], turned.pixels[::-1, ::-1][both], atol=5e-3)
    offsets = (np.arange(size) - (size - 1) / 2) * width / size
    depth = np.minimum.outer(
        np.minimum(y + offsets + 0.5, 40.5 - y - offsets), np.minimum(x + offsets + 0.5, 49.5 - x - offsets)
    )
    margin = max(1, width / size)
    assert np.isfinite(stamp.pixels[depth > margin]).all()
    assert np.isnan(stamp.pixels[depth < -margin]).all()
    assert stamp.clipped == turned.clipped


@pytest.mark.parametrize("size", [31, 32])
def test_a_stamp_at_native_scale_is_a_copy_of_the_pixels(size):
    image = np.random.default_rng(0).normal(size=(size, size)).astype(">f4")
    stamp = cut_stamp(image, (size - 1) / 2, (size - 1) / 2, size, size)
    np.testing.assert_allclose(stamp.pixels, image, atol=1e-6)
    assert not stamp.clipped
    assert not np.shares_memory(stamp.pixels, image)


def test_shrinking_does_not_alias():
    stripes = np.tile(np.cos(np.arange(900) * 2 * np.pi / 7.3), (900, 1))
    assert np.abs(cut_stamp(stripes, 450, 450, 700, 64).pixels).max() < 0.01


def test_binning_gives_the_means_of_known_pixels():
    image = np.arange(8 * 13, dtype=np.float32).reshape(8, 13)
    image[0, 0], image[4:7, 4:8] = np.nan, np.nan
    expected = np.nanmean(image[:, :12].reshape(2, 4, 3, 4), axis=(1, 3))
    expected[1, 1] = np.nan  # mostly unknown
    binned = np.empty((1, 6), np.float32)
    (shape,) = read_binned(Places.on(image, 0, 0), np.array([[0, 8, 0, 13]]), 4, binned)
    np.testing.assert_allclose(binned.reshape(shape), expected, rtol=1e-6)
