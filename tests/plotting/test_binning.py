"""Histograms on equal bins."""

import numpy as np

from faintmorph.plotting.binning import histogram


def test_the_histogram_agrees_with_numpy():
    x, y = np.random.default_rng(0).normal(size=(2, 5000))
    x[0], edges = np.nan, [np.linspace(-1, 2, 8), np.linspace(0, 1, 4)]
    np.testing.assert_array_equal(histogram([x, y], edges, y > x), np.histogram2d(x[y > x], y[y > x], edges)[0])
