"""Tables of the scores of outputs that are not yes or no: numbers, sizes, angles and categories."""

from typing import Any

import numpy as np
from astropy.stats import mad_std
from astropy.table import Table
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from faintmorph.analysis.intervals import wilson
from faintmorph.evaluation.answers import by_sample_and_version
from faintmorph.evaluation.predictions import answer_name
from faintmorph.evaluation.versions import OBSERVED
from faintmorph.inference.output_kinds import Angle, Category, Number, Output, Size
from faintmorph.plotting import plots
from faintmorph.plotting.table_text import rows_table


def errors_of(output: Output, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each answer less its label: in dex for a logarithmic number, and the shorter way round for an angle."""
    if isinstance(output, Angle):
        return (answers - labels + 90) % 180 - 90
    if isinstance(output, Number) and output.logarithmic:
        return np.log10(answers / labels)
    return answers - labels


def comparable_labels(output: Output, predictions: Table, labels: np.ndarray) -> np.ndarray:
    """A label for each prediction. A copy is shrunk and has no WCS, so it has none of size or angle."""
    if isinstance(output, Size | Angle):
        return np.where(predictions["view"] == OBSERVED, labels, np.nan)
    if isinstance(output, Number) and output.limits:
        return labels.clip(*output.limits)
    return labels


def _column(predictions: Table, name: str) -> np.ndarray:
    return np.asarray(predictions[answer_name(predictions, name)])


def _number_scores(output: Output, predictions: Table, labels: np.ndarray) -> dict[str, Any]:
    errors = errors_of(output, _column(predictions, output.stem), labels)
    answered = np.isfinite(errors)
    errors = errors[answered] if answered.any() else np.full(1, np.nan)
    scores = {
        "No answer": int(np.sum(~answered)),
        "Bias": float(np.median(errors)),
        "Scatter": float(mad_std(errors)),
        "RMS": float(np.sqrt(np.mean(errors**2))),
    }
    if isinstance(output, Number):
        low, high = (_column(predictions, output.stem + end) for end in ("_LO", "_HI"))
        inside = (low <= labels.astype(np.float32)) & (labels.astype(np.float32) <= high)
        scores |= wilson(int(np.sum(inside)), int(np.sum(answered))).columns("In the interval")
    return scores


def _category_scores(output: Category, predictions: Table, labels: np.ndarray) -> dict[str, Any]:
    answers = _column(predictions, output.stem)
    right = answers == np.take(output.values, labels.astype(int))
    return {"No answer": int(np.sum(answers == "")), **wilson(np.sum(right), len(right)).columns("Right")}


def score_table(output: Output, predictions: Table, labels: np.ndarray) -> Table:
    """A row for each sample and version. `labels` has a finite one for each prediction."""
    rows = []
    for (sample, version), group in by_sample_and_version(predictions).items():
        if isinstance(output, Category):
            scores = _category_scores(output, predictions[group], labels[group])
        else:
            scores = _number_scores(output, predictions[group], labels[group])
        rows.append({"Sample": sample, "View": version, "Galaxies": int(group.sum()), **scores})
    return rows_table(rows)


def answers_figure(output: Output, predictions: Table, labels: np.ndarray) -> Figure | None:
    """The answers against the labels, as observed; None if there are none."""
    answers = _column(predictions, output.stem)
    shown = (predictions["view"] == OBSERVED) & np.isfinite(answers)
    if not shown.any():
        return None
    figure, (axes,) = plots.panels(1)
    axes.plot(labels[shown], answers[shown], ".", color=plots.LTG, ms=4, alpha=0.6)
    ends = [min(labels[shown].min(), answers[shown].min()), max(labels[shown].max(), answers[shown].max())]
    axes.plot(ends, ends, color="0.6", lw=1, zorder=0)
    axes.set(xlabel=f"Label, {output.name}", ylabel=output.stem)
    if isinstance(output, Number) and output.logarithmic:
        axes.loglog()
        for axis in (axes.xaxis, axes.yaxis):
            axis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter())
    return figure
