"""Tables of a yes/no output's scores. An unclassified galaxy counts as wrong.

The numbered tables are those of Vega-Ferrero et al. (2021).
"""

from itertools import pairwise
from typing import Any

import numpy as np
from astropy.table import Table

from faintmorph.analysis.intervals import Fraction, mean_fraction, wilson
from faintmorph.evaluation import metrics
from faintmorph.evaluation.answers import NO, YES, LabelledAnswers
from faintmorph.evaluation.versions import FAINTEST, OBSERVED
from faintmorph.inference import flags
from faintmorph.inference.priors import reweight
from faintmorph.plotting.table_text import rows_table

ALL_SAMPLES = "all samples"

_MAGNITUDE_EDGES = (17, 18, 19, 20, FAINTEST)
_RADIUS_EDGES = (0, 3.5, 4.5, 6, 10, np.inf)  # pixels


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan


def _standard_scores(
    truth: np.ndarray, probability: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None
) -> dict[str, float]:
    """The four scores of Tables 1 to 4. The ROC area is of the classified galaxies, and takes no weights."""
    if weights is None:
        weights = np.ones(len(truth))
    classified = predicted != flags.UNCLASSIFIED
    true_positives = weights[truth & (predicted == YES)].sum()
    return {
        "ROC AUC": metrics.roc_area(truth[classified], probability[classified]),
        "Precision": _ratio(true_positives, weights[predicted == YES].sum()),
        "Recall": _ratio(true_positives, weights[truth].sum()),
        "Accuracy": _ratio(weights[predicted == truth].sum(), weights.sum()),
    }


def member_table(answers: LabelledAnswers) -> Table:
    """Tables 1 and 3: each member and the median, at the model's own threshold."""
    threshold, scores = answers.output.threshold, {}
    for number, probability in enumerate(answers.members.T, 1):
        predicted = np.where(answers.classified, probability > threshold, flags.UNCLASSIFIED)
        scores[f"p{number}"] = _standard_scores(answers.truth, probability, predicted)
    scores["median"] = _standard_scores(answers.truth, answers.median, answers.predicted)
    return rows_table([{"Model": name, "Threshold": threshold, **row} for name, row in scores.items()])


def binned_table(answers: LabelledAnswers, bins: dict[str, np.ndarray]) -> Table:
    """Tables 2 and 4. The balanced columns weight the classes equally, which is what a balanced subsample estimates."""
    rows = []
    for name, in_bin in bins.items():
        if not in_bin.any():
            continue
        part = answers[in_bin]
        balanced = {"Precision": np.nan, "Accuracy": np.nan}
        if metrics.has_both_classes(part.truth):
            balanced = _standard_scores(part.truth, part.median, part.predicted, metrics.balanced_weights(part.truth))
        rows.append(
            {
                "Bin": name,
                "Images": len(part),
                **_standard_scores(part.truth, part.median, part.predicted),
                "Balanced precision": balanced["Precision"],
                "Balanced accuracy": balanced["Accuracy"],
            }
        )
    return rows_table(rows)


def magnitude_bins(answers: LabelledAnswers) -> dict[str, np.ndarray]:
    """Masks for `binned_table`: first all the images, and then by r magnitude."""
    magnitude, brightest = answers.column("mag_r"), _MAGNITUDE_EDGES[0]
    bins = {
        "all": np.ones(len(answers), bool),
        "originals with no magnitude": np.isnan(magnitude),
        f"r < {brightest}": magnitude < brightest,
    }
    for low, high in pairwise(_MAGNITUDE_EDGES):
        bins[f"{low:g} to {high:g}"] = (magnitude >= low) & (magnitude < high)
    return bins | {f"r > {FAINTEST:g}": magnitude >= FAINTEST}


def radius_bins(answers: LabelledAnswers) -> dict[str, np.ndarray]:
    """Masks for `binned_table`, by measured half-light radius."""
    radius, bins = answers.column("radius"), {}
    for low, high in pairwise(_RADIUS_EDGES):
        name = f"{low:g} to {high:g} px" if high < np.inf else f"over {low:g} px"
        bins[name] = (radius >= low) & (radius < high)
    return bins


def _completeness(answers: LabelledAnswers, label: int) -> Fraction:
    """Of the galaxies that have this label, the fraction that is classified as it."""
    labelled = answers.truth == label
    return wilson(np.sum(answers.predicted[labelled] == label), np.sum(labelled))


def _purity(answers: LabelledAnswers, label: int) -> Fraction:
    """Of the galaxies that are classified as this label, the fraction that has it."""
    predicted = answers.predicted == label
    return wilson(np.sum(answers.truth[predicted] == label), np.sum(predicted))


def headline_table(answers: LabelledAnswers) -> Table:
    """The balanced accuracy, which is the mean of the two classes' completeness, and the calibration error."""
    rows = []
    for (sample, version), group in answers.by_sample_and_version().items():
        classified = group[group.classified]
        rows.append(
            {
                "Sample": sample,
                "View": version,
                "Galaxies": len(group),
                "Unclassified": len(group) - len(classified),
                **mean_fraction(_completeness(group, NO), _completeness(group, YES)).columns("Balanced accuracy"),
                "Calibration error": metrics.calibration_error(classified.truth, classified.median),
            }
        )
    return rows_table(rows)


def class_table(answers: LabelledAnswers) -> Table:
    """Each class's completeness and purity, with intervals."""
    rows = []
    for (sample, version), group in answers.by_sample_and_version().items():
        for label, class_name in enumerate(answers.output.classes):
            if count := int(np.sum(group.truth == label)):
                purity = _purity(group, label)
                rows.append(
                    {"Sample": sample, "View": version, "Class": class_name, "Galaxies": count}
                    | _completeness(group, label).columns("Completeness")
                    | {"Purity": purity.value, "Purity from": purity.low, "Purity to": purity.high}
                )
    return rows_table(rows)


def _with_all_samples(answers: LabelledAnswers) -> dict[tuple[str, str], LabelledAnswers]:
    """The groups of `by_sample_and_version`, and then all the galaxies as observed, if they are of several samples."""
    groups, observed = answers.by_sample_and_version(), answers[answers.version == OBSERVED]
    if len(set(observed.column("sample"))) > 1:
        groups[ALL_SAMPLES, OBSERVED] = observed
    return groups


def accuracy_table(answers: LabelledAnswers) -> Table:
    """The fraction that is classified, and of those the ROC area and the plain fraction that is right."""
    rows = []
    for (sample, version), group in _with_all_samples(answers).items():
        classified = group[group.classified]
        rows.append(
            {
                "Sample": sample,
                "View": version,
                "Galaxies": len(group),
                "Classified": len(classified) / len(group),
                "AUC": metrics.roc_area(classified.truth, classified.median),
                **wilson(np.sum(classified.predicted == classified.truth), len(classified)).columns("Right"),
            }
        )
    return rows_table(rows)


def flag_table(answers: LabelledAnswers) -> Table:
    """Each flag's purity, and the fraction of all the galaxies of its class that have it."""
    output, rows = answers.output, []
    assert output.flag is not None
    for (sample, version), group in _with_all_samples(answers).items():
        values = flags.CODINGS[output.flag].encode(group.predicted == YES, group.certainty, group.classified)
        for value in sorted(set(values[group.classified].tolist())):
            flagged = values == value
            label = int(group.predicted[flagged][0])
            right = np.sum(flagged & (group.truth == label))
            purity = wilson(right, np.sum(flagged))
            rows.append(
                {"Sample": sample, "View": version, "Flag": value, "Class": output.classes[label]}
                | {"Galaxies": int(flagged.sum()), **purity.columns("Purity")}
                | {"Completeness": _ratio(right, np.sum(group.truth == label))}
            )
    return rows_table(rows)


def security_table(answers: LabelledAnswers) -> Table:
    """The fractions that are secure and robust, and how often those are right."""
    certainty, predicted, class_names = answers.certainty, answers.predicted, answers.output.classes
    groups = {
        "secure": certainty >= flags.SECURE,
        f"robust {class_names[NO]}": (certainty == flags.ROBUST) & (predicted == NO),
        f"robust {class_names[YES]}": (certainty == flags.ROBUST) & (predicted == YES),
        "secure but not robust": certainty == flags.SECURE,
        "not secure": certainty == flags.INSECURE,
        "unclassified": ~answers.classified,
    }
    right = predicted == answers.truth
    return rows_table(
        [
            {
                "Answers": name,
                "Images": int(rows.sum()),
                "Share": _ratio(rows.sum(), len(rows)),
                "Right": _ratio(right[rows].sum(), rows.sum()),
            }
            for name, rows in groups.items()
        ]
    )


def robust_early_types(types: LabelledAnswers, etg_fraction: float) -> dict[str, Any]:
    """The purity and completeness of robust ETGs, where this fraction is early type and `--etg-share` says so."""
    _, late, certainty = flags.grade(reweight(types.members, 1 - etg_fraction), types.output.threshold)
    selected = (certainty == flags.ROBUST) & ~late & types.classified
    truly_early, truly_late = ~types.truth, types.truth
    completeness = _ratio(selected[truly_early].sum(), truly_early.sum())
    false_positive_rate = _ratio(selected[truly_late].sum(), truly_late.sum())
    right, wrong = etg_fraction * completeness, (1 - etg_fraction) * false_positive_rate
    return {"Robust ETGs": int(selected.sum()), "Purity": _ratio(right, right + wrong), "Completeness": completeness}
