"""The tables and figures of section 3, from a table of predictions. An unclassified galaxy counts as wrong."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure

from faintmorph.analysis.intervals import Fraction, mean_fraction, wilson
from faintmorph.evaluation import metrics
from faintmorph.evaluation.predictions import AT_21, CROWDED, FAINTEST, OBSERVED
from faintmorph.inference import flags
from faintmorph.inference.model import ModelSettings
from faintmorph.inference.priors import reweight
from faintmorph.plotting import plots
from faintmorph.plotting.page import rows_table

CLASSES = {"ltg": ("ETG", "LTG"), "edge_on": ("not edge-on", "edge-on")}
MAGNITUDE_BINS = (17, 18, 19, 20, FAINTEST)
RADIUS_BINS = (0, 3.5, 4.5, 6, 10, np.inf)


@dataclass(frozen=True)
class Scored:
    """One scheme's answers on the rows that have its label. `called` is 1, 0, or -1 for unclassified."""

    table: Table
    scheme: str
    settings: ModelSettings

    @classmethod
    def of(cls, predictions: Table, scheme: str, settings: ModelSettings) -> "Scored":
        return cls(predictions[np.isfinite(predictions[scheme])], scheme, settings)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: Any) -> "Scored":
        return Scored(self.table[np.asarray(rows)], self.scheme, self.settings)

    def column(self, name: str) -> np.ndarray:
        return np.asarray(self.table[name])

    @property
    def truth(self) -> np.ndarray:
        return self.column(self.scheme) == 1

    @property
    def members(self) -> np.ndarray:
        return np.stack(
            [self.column(f"P{n + 1}_{self.settings.yes_no(self.scheme).stem}") for n in range(self.settings.members)],
            axis=1,
        )

    @property
    def median(self) -> np.ndarray:
        return self.column(f"MP_{self.settings.yes_no(self.scheme).stem}")

    @property
    def called(self) -> np.ndarray:
        flag = self.column(f"FLAG_{self.settings.yes_no(self.scheme).stem}")
        return np.where(flag < 0, -1, flags.is_late(flag) if self.scheme == "ltg" else flag > 0)

    @property
    def level(self) -> np.ndarray:
        """0, 1 for secure or 2 for robust; -1 for unclassified."""
        return np.where(self.called < 0, -1, flags.grade(self.members, 0.5)[2])

    def papers_sample(self) -> "Scored":
        """The originals with their rnd and max copies."""
        return self[~np.isin(self.column("view"), (AT_21, CROWDED))]


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan


def _paper_row(
    truth: np.ndarray, score: np.ndarray, called: np.ndarray, weights: np.ndarray | None = None
) -> dict[str, float]:
    weights = np.ones(len(truth)) if weights is None else weights
    hits = weights[truth & (called == 1)].sum()
    return {
        "ROC AUC": metrics.roc_area(truth[called >= 0], score[called >= 0]),
        "Precision": _ratio(hits, weights[called == 1].sum()),
        "Recall": _ratio(hits, weights[truth].sum()),
        "Accuracy": _ratio(weights[called == truth].sum(), weights.sum()),
    }


def member_table(scored: Scored) -> Table:
    """Tables 1 and 3: each member and the median, at the model's own threshold."""
    threshold = scored.settings.yes_no(scored.scheme).threshold
    columns = [(f"p{n + 1}", p, np.where(scored.called < 0, -1, p > threshold)) for n, p in enumerate(scored.members.T)]
    columns.append(("median", scored.median, scored.called))
    return rows_table(
        [{"Model": name, "Threshold": threshold, **_paper_row(scored.truth, p, called)} for name, p, called in columns]
    )


def binned_table(scored: Scored, bins: dict[str, np.ndarray]) -> Table:
    """Tables 2 and 4. The balanced columns weight the classes equally, which is what a balanced subsample estimates."""
    rows = []
    for name, where in bins.items():
        if where.any():
            part = scored[where]
            plain = _paper_row(part.truth, part.median, part.called)
            even = _paper_row(part.truth, part.median, part.called, metrics.balanced_weights(part.truth))
            both = 0 < part.truth.sum() < len(part)
            balanced = {f"Balanced {key.lower()}": even[key] if both else np.nan for key in ("Precision", "Accuracy")}
            rows.append({"Bin": name, "Images": len(part), **plain, **balanced})
    return rows_table(rows)


def magnitude_bins(scored: Scored) -> dict[str, np.ndarray]:
    magnitude = scored.column("mag_r")
    bins = {
        "all": np.ones(len(scored), bool),
        "originals with no magnitude": np.isnan(magnitude),
        "r < 17": magnitude < 17,
    }
    return bins | {
        f"{low:g} to {high:g}": (magnitude >= low) & (magnitude < high) for low, high in pairwise(MAGNITUDE_BINS)
    }


def radius_bins(scored: Scored) -> dict[str, np.ndarray]:
    radius = scored.column("radius")
    names = [f"{low:g} to {high:g} px" if high < np.inf else f"over {low:g} px" for low, high in pairwise(RADIUS_BINS)]
    return {
        name: (radius >= low) & (radius < high) for name, (low, high) in zip(names, pairwise(RADIUS_BINS), strict=True)
    }


def groups(scored: Scored) -> dict[tuple[str, str], Scored]:
    """Each sample, and each survey within one, as observed and at r = 21."""
    sample, survey, view = (scored.column(name) for name in ("sample", "survey", "view"))
    result: dict[tuple[str, str], Scored] = {}
    for name in dict.fromkeys(sample.tolist()):
        parts = {name: sample == name}
        parts |= {
            f"{name}: {each}": (sample == name) & (survey == each)
            for each in sorted(set(survey[sample == name]) - {""})
        }
        result |= {
            (key, seen): scored[rows & (view == seen)]
            for key, rows in parts.items()
            for seen in (OBSERVED, AT_21, CROWDED)
        }
    return {key: part for key, part in result.items() if len(part)}


def _completeness(scored: Scored, kind: int) -> Fraction:
    return wilson(np.sum(scored.called[scored.truth == kind] == kind), np.sum(scored.truth == kind))


def headline_table(scored: Scored) -> Table:
    """Balanced accuracy and calibration error."""
    rows = []
    for (name, view), part in groups(scored).items():
        kept = part.called >= 0
        accuracy = mean_fraction(_completeness(part, 0), _completeness(part, 1))
        rows.append(
            {"Sample": name, "View": view, "Galaxies": len(part), "Unclassified": int(np.sum(~kept))}
            | accuracy.columns("Balanced accuracy")
            | {"Calibration error": metrics.calibration_error(part.truth[kept], part.median[kept])}
        )
    return rows_table(rows)


def class_table(scored: Scored) -> Table:
    """Each class's completeness and purity, with intervals."""
    rows = []
    for (name, view), part in groups(scored).items():
        for kind, label in enumerate(CLASSES[scored.scheme]):
            if count := int(np.sum(part.truth == kind)):
                purity = wilson(np.sum(part.truth[part.called == kind] == kind), np.sum(part.called == kind))
                rows.append(
                    {"Sample": name, "View": view, "Class": label, "Galaxies": count}
                    | _completeness(part, kind).columns("Completeness")
                    | {"Purity": purity.value, "Purity from": purity.low, "Purity to": purity.high}
                )
    return rows_table(rows)


def security_table(scored: Scored) -> Table:
    """The shares that are secure and robust, and how often those are right."""
    level, called, (negative, positive) = scored.level, scored.called, CLASSES[scored.scheme]
    parts = {
        "secure": level >= 1,
        f"robust {negative}": (level == 2) & (called == 0),
        f"robust {positive}": (level == 2) & (called == 1),
        "secure but not robust": level == 1,
        "not secure": level == 0,
        "unclassified": level < 0,
    }
    right = called == scored.truth
    return rows_table(
        [
            {
                "Answers": name,
                "Images": int(rows.sum()),
                "Share": _ratio(rows.sum(), len(rows)),
                "Right": _ratio(right[rows].sum(), rows.sum()),
            }
            for name, rows in parts.items()
        ]
    )


def robust_early_types(scored: Scored, etg_share: float) -> dict[str, Any]:
    """The purity and completeness of FLAG_LTG = 4 in a population with this share, under that `--etg-share`."""
    _, late, level = flags.grade(reweight(scored.members, 1 - etg_share), scored.settings.yes_no("ltg").threshold)
    chosen = (level == 2) & ~late & (scored.called >= 0)
    found, false = (_ratio(chosen[rows].sum(), rows.sum()) for rows in (~scored.truth, scored.truth))
    purity = _ratio(etg_share * found, etg_share * found + (1 - etg_share) * false)
    return {"Robust ETGs": int(chosen.sum()), "Purity": purity, "Completeness": found}


def magnitude_figure(scored: Scored) -> Figure:
    """Figures 3 and 7, for the test sample."""
    figure, (axes,) = plots.panels(1)
    magnitude, edges = scored.column("mag_r"), np.arange(10, 22.1, 0.5)
    for view, colour in zip((OBSERVED, "rnd", "max"), plots.SERIES, strict=False):
        if (rows := (scored.column("view") == view) & np.isfinite(magnitude)).any():
            axes.stairs(np.histogram(magnitude[rows], edges)[0], edges, color=colour, label=view, lw=1.5)
    axes.stairs(
        np.histogram(magnitude[np.isfinite(magnitude)], edges)[0], edges, color=plots.BLACK, ls="--", label="all"
    )
    axes.set(xlabel="r magnitude", ylabel="Images", xlim=(np.nanmin(magnitude, initial=17) - 1, 22))
    plots.legend(axes)
    return figure


def probability_figure(scored: Scored) -> Figure:
    """Figures 4 and 8, with the reliability diagram beside them."""
    figure, (left, right) = plots.panels(2)
    scored, edges = scored[scored.called >= 0], np.linspace(0, 1, 21)
    for number, member in enumerate(scored.members.T):
        left.stairs(np.histogram(member, edges)[0], edges, color=plots.SERIES[number], lw=0.8, label=f"p{number + 1}")
    left.stairs(np.histogram(scored.median, edges)[0], edges, color=plots.BLACK, lw=1.5, label="median")
    left.stairs(
        np.histogram(scored.median[scored.level > 0], edges)[0], edges, color=plots.BLACK, ls="--", label="secure"
    )
    name = f"P({CLASSES[scored.scheme][1]})"
    left.set(xlabel=name, ylabel="Images")
    plots.legend(left, ncols=2, loc="upper center")
    right.plot([0, 1], [0, 1], color="0.6", lw=1)
    for label, rows, colour in ((OBSERVED, True, plots.LTG), ("faint copies", False, plots.ETG)):
        if len(part := scored[(scored.column("view") == OBSERVED) == rows]):
            right.plot(*metrics.reliability(part.truth, part.median)[:2], "o-", color=colour, label=label, ms=4)
    right.set(xlabel=f"Median {name}", ylabel="True share, for equal classes")
    plots.legend(right)
    return figure


def roc_figure(scored: Scored) -> Figure:
    """Figures 5 and 9."""
    figure, (left, right) = plots.panels(2)
    kept = scored[scored.called >= 0]
    if len(kept):
        for number, member in enumerate(kept.members.T):
            left.plot(
                *metrics.roc_curve(kept.truth, member)[:2],
                "--",
                color=plots.SERIES[number],
                lw=0.8,
                label=f"p{number + 1}",
            )
        left.plot(*metrics.roc_curve(kept.truth, kept.median)[:2], color=plots.BLACK, label="median")
    left.set(xlabel="False positive rate", ylabel="True positive rate")
    plots.legend(left, loc="lower right")
    counts = np.array(
        [[np.sum((scored.called == call) & (scored.truth == kind)) for kind in (0, 1)] for call in (0, 1, -1)]
    )
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    right.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.5 else "black"
        right.text(column, row, f"{count:,} ({shares[row, column]:.0%})", ha="center", va="center", color=colour)
    right.set_xticks([0, 1], CLASSES[scored.scheme])
    right.set_yticks([0, 1, 2], [*CLASSES[scored.scheme], "unclassified"])
    right.set(xlabel="Label", ylabel="Answer")
    return figure


def trend_figure(by_magnitude: Table) -> Figure:
    """Figures 6 and 10."""
    figure, (axes,) = plots.panels(1)
    rows = by_magnitude[1:]
    names = [name.replace(" to ", "\N{EN DASH}").replace(" with no magnitude", "") for name in rows["Bin"]]
    for name, colour, marker in zip(("ROC AUC", "Precision", "Recall", "Accuracy"), plots.SERIES, "osD^", strict=False):
        axes.plot(names, rows[name], marker=marker, color=colour, label=name, ms=4)
    axes.set(xlabel="r magnitude", ylabel="Score")
    axes.tick_params(axis="x", labelsize=8)
    plots.legend(axes)
    return figure
