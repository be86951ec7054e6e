"""Scores of a binary classifier. `truth` is 1 for the positive class, such as late type or edge-on, and 0 otherwise."""

import math
from typing import NamedTuple

import numpy as np

_RELIABILITY_BINS = 10


class RocCurve(NamedTuple):
    """The rates of `score > threshold`, from the strictest threshold to the loosest."""

    false_positive_rate: np.ndarray
    true_positive_rate: np.ndarray
    thresholds: np.ndarray


class Reliability(NamedTuple):
    """A reliability diagram for equal classes, over the bins of probability that hold a galaxy."""

    mean_probability: np.ndarray
    positive_fraction: np.ndarray
    weight: np.ndarray  #: the fraction of all galaxies that is in each bin


def has_both_classes(truth: np.ndarray) -> bool:
    """Whether there is at least one galaxy of each class."""
    return bool(0 < np.count_nonzero(truth) < len(truth))


def balanced_weights(truth: np.ndarray) -> np.ndarray:
    """Weights of mean 1 that give the two classes the same total. With one class only, they are all 1."""
    positive_fraction = float(np.mean(truth)) if len(truth) else 0.0
    if not 0 < positive_fraction < 1:
        return np.ones(len(truth))
    return np.where(truth, 0.5 / positive_fraction, 0.5 / (1 - positive_fraction))


def _cumulative_rate(ranks: np.ndarray, in_class: np.ndarray, rank_count: int) -> np.ndarray:
    """The fraction of a class that has a rank under 0, 1, ... `rank_count`. It is all zero if the class is empty."""
    counts = np.cumsum([0, *np.bincount(ranks, in_class, rank_count)])
    return counts / max(counts[-1], 1)


def roc_curve(truth: np.ndarray, score: np.ndarray) -> RocCurve:
    """The receiver operating characteristic, with a threshold midway between each two neighbouring scores."""
    negated, ranks = np.unique(-np.asarray(score, float), return_inverse=True)
    descending = -negated
    return RocCurve(
        false_positive_rate=_cumulative_rate(ranks, truth == 0, len(descending)),
        true_positive_rate=_cumulative_rate(ranks, truth == 1, len(descending)),
        thresholds=np.concatenate([descending[:1], (descending[1:] + descending[:-1]) / 2, descending[-1:] - 1e-9]),
    )


def roc_area(truth: np.ndarray, score: np.ndarray) -> float:
    """The area under the ROC curve; NaN with one class only."""
    if not has_both_classes(truth):
        return math.nan
    curve = roc_curve(truth, score)
    return float(np.trapezoid(curve.true_positive_rate, curve.false_positive_rate))


def best_threshold(truth: np.ndarray, score: np.ndarray) -> float:
    """The threshold that maximises TPR - FPR, as Vega-Ferrero et al. (2021) choose it; 0.5 with one class only."""
    if not has_both_classes(truth):
        return 0.5
    curve = roc_curve(truth, score)
    return float(curve.thresholds[np.argmax(curve.true_positive_rate - curve.false_positive_rate)])


def reliability(truth: np.ndarray, probability: np.ndarray) -> Reliability:
    """How often the answer is truly yes, in ten equal bins of its probability, with the classes weighted equally."""
    weights = balanced_weights(truth)
    bins = np.minimum((probability * _RELIABILITY_BINS).astype(int), _RELIABILITY_BINS - 1)
    total = np.bincount(bins, weights)
    occupied = total > 0
    return Reliability(
        mean_probability=np.bincount(bins, weights * probability)[occupied] / total[occupied],
        positive_fraction=np.bincount(bins, weights * truth)[occupied] / total[occupied],
        weight=total[occupied] / total.sum(),
    )


def calibration_error(truth: np.ndarray, probability: np.ndarray) -> float:
    """The expected calibration error: the mean distance of `reliability` from the diagonal. NaN with one class only."""
    if not has_both_classes(truth):
        return math.nan
    diagram = reliability(truth, probability)
    return float(np.abs(diagram.mean_probability - diagram.positive_fraction) @ diagram.weight)
