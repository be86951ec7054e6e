"""Figures 3 to 10 of Vega-Ferrero et al. (2021): four for the early and late types, and the same four for edge-on."""

from typing import Any

import numpy as np
from astropy.table import Table
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from faintmorph.evaluation import metrics
from faintmorph.evaluation.answers import NO, YES, LabelledAnswers
from faintmorph.evaluation.versions import OBSERVED
from faintmorph.inference import flags
from faintmorph.plotting import plots

_MAGNITUDE_EDGES = np.linspace(10, 28, 37)
_PROBABILITY_EDGES = np.linspace(0, 1, 21)


def _draw_histogram(axes: Axes, values: np.ndarray, edges: np.ndarray, **style: Any) -> None:
    counts, _ = np.histogram(values, edges)
    axes.stairs(counts, edges, **style)


def magnitude_figure(answers: LabelledAnswers) -> Figure:
    """Figures 3 and 7: the magnitudes of the test sample."""
    figure, (axes,) = plots.panels(1)
    answers = answers[np.isfinite(answers.column("mag_r"))]
    magnitude = answers.column("mag_r")
    for version, colour in zip((OBSERVED, "rnd", "max"), plots.SERIES, strict=False):
        rows = answers.version == version
        if rows.any():
            _draw_histogram(axes, magnitude[rows], _MAGNITUDE_EDGES, color=colour, label=version, lw=1.5)
    _draw_histogram(axes, magnitude, _MAGNITUDE_EDGES, color=plots.BLACK, ls="--", label="all")
    axes.set(
        xlabel="r magnitude", ylabel="Images", xlim=(magnitude.min(initial=17) - 1, magnitude.max(initial=21.5) + 0.5)
    )
    plots.legend(axes)
    return figure


def _draw_probabilities(axes: Axes, answers: LabelledAnswers, name: str) -> None:
    for number, (member, colour) in enumerate(zip(answers.members.T, plots.SERIES, strict=False), 1):
        _draw_histogram(axes, member, _PROBABILITY_EDGES, color=colour, lw=0.8, label=f"p{number}")
    secure = answers.certainty >= flags.SECURE
    _draw_histogram(axes, answers.median, _PROBABILITY_EDGES, color=plots.BLACK, lw=1.5, label="median")
    _draw_histogram(axes, answers.median[secure], _PROBABILITY_EDGES, color=plots.BLACK, ls="--", label="secure")
    axes.set(xlabel=name, ylabel="Images")
    plots.legend(axes, ncols=2, loc="upper center")


def _draw_reliability(axes: Axes, answers: LabelledAnswers, name: str) -> None:
    axes.plot([0, 1], [0, 1], color="0.6", lw=1)
    observed = answers.version == OBSERVED
    for label, rows, colour in ((OBSERVED, observed, plots.LTG), ("faint copies", ~observed, plots.ETG)):
        if rows.any():
            diagram = metrics.reliability(answers.truth[rows], answers.median[rows])
            axes.plot(diagram.mean_probability, diagram.positive_fraction, "o-", color=colour, label=label, ms=4)
    axes.set(xlabel=f"Median {name}", ylabel="True share, for equal classes")
    plots.legend(axes)


def probability_figure(answers: LabelledAnswers) -> Figure:
    """Figures 4 and 8: the distribution of the probabilities, with the reliability diagram beside it."""
    figure, (left, right) = plots.panels(2)
    classified, name = answers[answers.classified], f"P({answers.output.classes[YES]})"
    _draw_probabilities(left, classified, name)
    _draw_reliability(right, classified, name)
    return figure


def _draw_roc_curve(axes: Axes, truth: np.ndarray, probability: np.ndarray, **style: Any) -> None:
    curve = metrics.roc_curve(truth, probability)
    axes.plot(curve.false_positive_rate, curve.true_positive_rate, **style)


def _draw_confusion_matrix(axes: Axes, answers: LabelledAnswers) -> None:
    counts = np.array(
        [
            [np.sum((answers.predicted == predicted) & (answers.truth == label)) for label in (NO, YES)]
            for predicted in (NO, YES, flags.UNCLASSIFIED)
        ]
    )
    fractions = counts / np.maximum(counts.sum(axis=0), 1)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if fractions[row, column] > 0.5 else "black"
        axes.text(column, row, f"{count:,} ({fractions[row, column]:.0%})", ha="center", va="center", color=colour)
    axes.set_xticks([0, 1], answers.output.classes)
    axes.set_yticks([0, 1, 2], [*answers.output.classes, "unclassified"])
    axes.set(xlabel="Label", ylabel="Answer")


def roc_figure(answers: LabelledAnswers) -> Figure:
    """Figures 5 and 9: the ROC curves of the members and of their median, and the confusion matrix."""
    figure, (left, right) = plots.panels(2)
    classified = answers[answers.classified]
    if len(classified):
        for number, (member, colour) in enumerate(zip(classified.members.T, plots.SERIES, strict=False), 1):
            _draw_roc_curve(left, classified.truth, member, ls="--", color=colour, lw=0.8, label=f"p{number}")
        _draw_roc_curve(left, classified.truth, classified.median, color=plots.BLACK, label="median")
    left.set(xlabel="False positive rate", ylabel="True positive rate")
    plots.legend(left, loc="lower right")
    _draw_confusion_matrix(right, answers)
    return figure


def trend_figure(by_magnitude: Table) -> Figure:
    """Figures 6 and 10: the scores of Tables 2 and 4 against magnitude."""
    figure, (axes,) = plots.panels(1)
    bins = by_magnitude[by_magnitude["Bin"] != "all"]
    names = [name.replace(" to ", "\N{EN DASH}").replace(" with no magnitude", "") for name in bins["Bin"]]
    markers = {"ROC AUC": "o", "Precision": "s", "Recall": "D", "Accuracy": "^"}
    for (score, marker), colour in zip(markers.items(), plots.SERIES, strict=False):
        axes.plot(names, bins[score], marker=marker, color=colour, label=score, ms=4)
    axes.set(xlabel="r magnitude", ylabel="Score")
    axes.tick_params(axis="x", labelsize=8)
    plots.legend(axes)
    return figure
