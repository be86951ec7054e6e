"""Scores of a binary classifier, against answers worked out by hand."""

import numpy as np
import pytest

from faintmorph.evaluation import metrics


def test_roc_area_and_threshold():
    truth, score = np.array([0, 0, 0, 1, 1, 1]), np.array([0.1, 0.2, 0.6, 0.4, 0.6, 0.9])
    assert metrics.roc_area(truth, score) == pytest.approx(7.5 / 9)
    assert metrics.best_threshold(truth, score) == pytest.approx(0.3)


def test_calibration_error_is_for_equal_classes():
    assert metrics.calibration_error(np.array([0] * 9 + [1]), np.full(10, 0.5)) == pytest.approx(0)
    assert metrics.calibration_error(np.array([0, 1]), np.array([0.25, 0.95])) == pytest.approx(0.15)
