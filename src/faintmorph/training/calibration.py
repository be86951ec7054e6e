"""Making probabilities and intervals mean what they say at each S/N, from galaxies that a member never saw."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from faintmorph.inference.output_kinds import LAPLACE_68, ONE_SIGMA, Calibration

SNR_KNOTS = [25.0, 70.0, 200.0, 500.0]

_PRIOR_WEIGHT = 20.0  # about as strong as this many galaxies at each knot, so that a small sample changes little
_SLOPE_BOUNDS = (0.05, 5.0)  # above 0, so that calibration never reverses the order of two galaxies
_INTERCEPT_BOUNDS = (-5.0, 5.0)
_FEWEST_FOR_A_WIDTH = 50


def _penalised_loss(
    parameters: np.ndarray, design: np.ndarray, truth: np.ndarray, weights: np.ndarray, prior: np.ndarray
) -> tuple[float, np.ndarray]:
    """The cross-entropy of a logistic regression with a Gaussian prior, and its gradient."""
    logits, departure = design @ parameters, parameters - prior
    loss = weights @ (np.logaddexp(0, logits) - truth * logits) + _PRIOR_WEIGHT * departure @ departure / 2
    gradient = design.T @ (weights * (expit(logits) - truth)) + _PRIOR_WEIGHT * departure
    return float(loss), gradient


def fit_calibration(
    logits: np.ndarray, snr: np.ndarray, truth: np.ndarray, weights: np.ndarray, prior: Calibration | None = None
) -> Calibration:
    """Platt (1999) scaling, p = expit(slope * logit + intercept), with both terms piecewise linear in log S/N.

    With no galaxies, the result is `prior`.
    """
    prior = prior or Calibration()
    knots, log_snr = np.log(SNR_KNOTS), np.log(np.maximum(snr, 1e-3))
    start = np.concatenate([np.interp(knots, np.log(prior.snr), values) for values in (prior.slope, prior.intercept)])
    knot_weights = np.stack([np.interp(log_snr, knots, row) for row in np.eye(len(knots))], axis=1)
    design = np.hstack([knot_weights * logits[:, None], knot_weights])
    bounds = [_SLOPE_BOUNDS] * len(knots) + [_INTERCEPT_BOUNDS] * len(knots)
    fit = minimize(_penalised_loss, start, (design, truth, weights, start), jac=True, method="L-BFGS-B", bounds=bounds)
    slope, intercept = fit.x.round(4).reshape(2, -1)
    return Calibration(SNR_KNOTS, slope.tolist(), intercept.tolist())


def fit_widths(errors: np.ndarray, snr: np.ndarray, prior: Calibration) -> Calibration:
    """The calibration of a log width that puts 68% of these errors, which are in raw widths, inside the interval.

    Each knot takes the galaxies nearest to it in S/N. One that has too few keeps the value of `prior`.
    """
    knots = np.log(SNR_KNOTS)
    nearest = np.abs(np.log(np.maximum(snr, 1e-3))[:, None] - knots).argmin(axis=1)
    intercept = np.interp(knots, np.log(prior.snr), prior.intercept)
    for knot in range(len(knots)):
        if len(own := errors[nearest == knot]) >= _FEWEST_FOR_A_WIDTH:
            intercept[knot] = np.log(max(np.quantile(own, ONE_SIGMA), 1e-6) / LAPLACE_68)
    return Calibration(SNR_KNOTS, [1.0] * len(knots), intercept.clip(*_INTERCEPT_BOUNDS).round(4).tolist())
