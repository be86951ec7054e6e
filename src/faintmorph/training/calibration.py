"""Making outputs mean what they say at each S/N, from galaxies that each member was not trained on."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from faintmorph.inference.outputs import Calibration

KNOTS = [25.0, 70.0, 200.0, 500.0]

_PRIOR_WEIGHT = 20.0  # about as strong as this many galaxies at each knot, so that a small sample changes little


def fit_calibration(
    logits: np.ndarray, snr: np.ndarray, truth: np.ndarray, weights: np.ndarray, prior: Calibration | None = None
) -> Calibration:
    """Platt scaling, with a slope and an intercept that vary smoothly with S/N. With no data it gives `prior`."""
    prior = prior or Calibration()
    knots = np.log(KNOTS)
    start = np.concatenate([np.interp(knots, np.log(prior.snr), values) for values in (prior.slope, prior.intercept)])
    hats = np.stack([np.interp(np.log(np.maximum(snr, 1e-3)), knots, row) for row in np.eye(len(knots))], axis=1)
    design = np.hstack([hats * logits[:, None], hats])

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        scaled, away = design @ values, values - start
        loss = weights @ (np.logaddexp(0, scaled) - truth * scaled) + _PRIOR_WEIGHT * away @ away / 2
        return float(loss), design.T @ (weights * (expit(scaled) - truth)) + _PRIOR_WEIGHT * away

    bounds = [(0.05, 5.0)] * len(knots) + [(-5.0, 5.0)] * len(knots)
    slope, intercept = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds).x.round(4).reshape(2, -1)
    return Calibration(KNOTS, slope.tolist(), intercept.tolist())
