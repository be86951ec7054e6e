"""Histograms on equal bins."""

import numpy as np

from faintmorph.plotting.binning import histogram


def test_the_histogram_agrees_with_numpy():
    x, y = np.random.default_rng(0).normal(size=(2, 5000))
    x[0], edges = np.nan, [np.linspace(-1, 2, 8), np.linspace(0, 1, 4)]
    np.testing.assert_array_equal(histogram([x, y], edges, y > x), np.histogram2d(x[y > x], y[y > x], edges)[0])


def test_a_map_of_half_precision_values_has_every_row_in_its_own_cell():
    y, x = (np.indices((60, 60)).reshape(2, -1) + 0.5).astype(np.float16)
    assert (histogram([x, y], [np.arange(61.0)] * 2, np.ones(3600, bool)) == 1).all()
