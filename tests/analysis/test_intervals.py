"""Confidence intervals, against answers worked out by hand."""

import numpy as np
import pytest

from faintmorph.analysis.intervals import Fraction, mean_fraction, wilson


def test_intervals():
    share = wilson(8, 10)
    assert (share.value, share.low, share.high) == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)
    assert mean_fraction(Fraction(0.8, 0.5, 0.8), Fraction(0.6, 0.2, 0.8)).low == pytest.approx(0.45)


def test_counts_may_be_zero_or_not_whole():
    assert np.isnan(wilson(0, 0)).all()
    assert wilson(0, 10) == pytest.approx((0, 0, 0.2775), abs=1e-4)
    assert wilson(10.0, 10.0) == pytest.approx((1, 0.7225, 1), abs=1e-4)
    assert 0.29 * 100 < 29
    assert wilson(0.29 * 100, 100) == pytest.approx(wilson(29, 100))
