"""The kernels' medians and sorting, and non-negative least squares, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy.optimize import nnls

from faintmorph.measure.least_squares import non_negative_fit
from faintmorph.measure.ranks import median, ranked, sort_descending


@pytest.mark.parametrize("seed", range(3))
def test_ranks_and_medians_are_exact_with_ties_gaps_and_any_scale(seed):
    rng = np.random.default_rng(seed)
    for _ in range(200):
        values = rng.normal(size=rng.integers(2, 200)).round(rng.integers(0, 6)) * 10.0 ** rng.integers(-30, 30)
        values = values.astype(np.float32)
        values[2:][rng.random(len(values) - 2) < 0.2] = np.nan
        known = np.sort(values[~np.isnan(values)]).astype(float)
        rank = int(rng.integers(len(known) - 1))
        assert ranked(values, rank) == tuple(known[rank : rank + 2])
        assert median(values) == np.median(known)


def test_the_median_of_nothing_is_zero():
    assert median(np.empty(0, np.float32)) == median(np.full(3, np.nan, np.float32)) == 0


def test_indices_are_put_in_falling_order_of_their_values():
    rng = np.random.default_rng(0)
    values = rng.lognormal(0, 10, 2000).astype(np.float32)
    indices = rng.permutation(2000)[:700].astype(np.int32)
    expected = np.sort(values[indices])[::-1]
    sort_descending(indices, values)
    np.testing.assert_array_equal(values[indices], expected)


def test_non_negative_fits_are_as_good_as_scipys():
    rng = np.random.default_rng(0)
    for trial in range(200):
        gaussians = np.exp(-0.5 * (np.linspace(0, 11, 24)[:, None] / 1.4 ** np.arange(-2, 8)) ** 2)
        design = gaussians if trial % 2 else rng.normal(size=(24, 10))
        values = design @ rng.normal(0.3, 1, 10) + rng.normal(0, 0.01, 24)
        fitted = non_negative_fit(design, values)
        assert fitted.min() >= 0
        assert np.linalg.norm(design @ fitted - values) == pytest.approx(nnls(design, values)[1], rel=1e-6)
