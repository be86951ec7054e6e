"""Scores of a binary classifier. The positive class is late type, or edge-on."""

import math

import numpy as np


def balanced_weights(truth: np.ndarray) -> np.ndarray:
    """Weights of mean 1 that give the two classes the same total. With one class only, they are all 1."""
    share = float(np.mean(truth)) if len(truth) else 0.0
    return np.where(truth, 0.5 / share, 0.5 / (1 - share)) if 0 < share < 1 else np.ones(len(truth))


def roc_curve(truth: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, ...]:
    """The false and true positive rates of `score > threshold`, and those thresholds, from the strictest."""
    values, level = np.unique(-np.asarray(score, float), return_inverse=True)
    false, true = (np.cumsum([0, *np.bincount(level, truth == kind, len(values))]) for kind in (0, 1))
    edges = -np.concatenate([values[:1], (values[1:] + values[:-1]) / 2, values[-1:] + 1e-9])
    return false / max(false[-1], 1e-300), true / max(true[-1], 1e-300), edges


def roc_area(truth: np.ndarray, score: np.ndarray) -> float:
    """The area under the ROC curve; NaN with one class only."""
    if len(set(truth.tolist())) < 2:
        return math.nan
    false, true, _ = roc_curve(truth, score)
    return float(np.trapezoid(true, false))


def best_threshold(truth: np.ndarray, score: np.ndarray) -> float:
    """The threshold with the most true positives for its false ones (the paper's choice); 0.5 with one class only."""
    if len(set(truth.tolist())) < 2:
        return 0.5
    false, true, thresholds = roc_curve(truth, score)
    return float(thresholds[np.argmax(true - false)])


def reliability(
    truth: np.ndarray, probability: np.ndarray, bins: int = 10
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For equal classes, in each filled bin: the mean probability, the true share and the share of all galaxies."""
    weights = balanced_weights(truth)
    which = np.minimum((probability * bins).astype(int), bins - 1)
    total, said, seen = (np.bincount(which, weights * values, bins) for values in (1, probability, truth))
    filled = total > 0
    return said[filled] / total[filled], seen[filled] / total[filled], total[filled] / total.sum()


def calibration_error(truth: np.ndarray, probability: np.ndarray) -> float:
    """The expected calibration error over ten equal bins, for equal classes; NaN with one class only."""
    if len(set(truth.tolist())) < 2:
        return math.nan
    said, seen, share = reliability(truth, probability)
    return float(np.abs(said - seen) @ share)
