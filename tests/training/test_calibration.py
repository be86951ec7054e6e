"""Platt scaling by S/N."""

import numpy as np
from scipy.special import expit

from faintmorph.inference.output_kinds import Calibration
from faintmorph.training.calibration import fit_calibration, fit_widths


def test_calibration_recovers_a_known_distortion():
    rng = np.random.default_rng(0)
    snr, logits = rng.choice([25.0, 500.0], 40_000), rng.normal(0, 2, 40_000)
    truth = rng.random(40_000) < expit(np.where(snr < 100, 0.5 * logits - 0.3, 1.5 * logits))
    fitted = fit_calibration(logits, snr, truth, np.ones(40_000))
    np.testing.assert_allclose([fitted.slope[::3], fitted.intercept[::3]], [[0.5, 1.5], [-0.3, 0]], atol=0.06)


def test_intervals_are_scaled_to_hold_68_percent_at_each_snr():
    snr = np.repeat([25.0, 500.0], 40_000)
    errors = np.random.default_rng(0).exponential(np.where(snr < 100, 2, 0.5))
    calibration = fit_widths(errors, snr, Calibration(intercept=[0.3]))
    np.testing.assert_allclose(calibration.intercept, [np.log(2), 0.3, 0.3, np.log(0.5)], atol=0.05)
