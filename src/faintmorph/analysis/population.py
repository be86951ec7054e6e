"""The true share of early types, which is not the share that is called so.

The model was trained on equal classes and makes mistakes, so where early types are rare many of those called ETG are
not. Each model stores, for each sample that it was validated on, how its probabilities are distributed for each true
class at each S/N. The user's distribution is a mixture of those two, and the weight of the mixture is the share.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure

from faintmorph.analysis.intervals import Fraction, wilson
from faintmorph.analysis.results import Results
from faintmorph.inference.model import CONFUSION_SHAPE, confusion_cells
from faintmorph.plotting import plots
from faintmorph.plotting.page import rows_table

Confusion = dict[str, list[list[list[int]]]]

_DRAWS = 200
_FEWEST_PER_CLASS = 100  # in a reference sample
_FEWEST_GALAXIES = 20
_GRID = np.linspace(0, 1, 401)
_FLAGS = {4: "4: robust ETG", 2: "2: secure ETG", 0: "0: ETG", 1: "1: LTG", 3: "3: secure LTG", 5: "5: robust LTG"}


@dataclass(frozen=True)
class Fit:
    """The share under one reference sample. `misfit` is the divergence of the data from the best mixture."""

    reference: str
    share: Fraction
    misfit: float
    etg_chance: np.ndarray  #: for a galaxy in each bin of (S/N, probability)


def observed_counts(results: Results, rows: np.ndarray) -> np.ndarray:
    """Galaxies in each bin of (S/N, probability). Each of a galaxy's members places a part of it."""
    depth = confusion_cells(results.snr[rows], np.empty(0))[0] * CONFUSION_SHAPE[2]
    size, members = CONFUSION_SHAPE[0] * CONFUSION_SHAPE[2], results.cells[rows].T
    return np.mean([np.bincount(depth + cells, minlength=size) for cells in members], axis=0).reshape(
        CONFUSION_SHAPE[::2]
    )


def _best_share(counts: np.ndarray, early: np.ndarray, late: np.ndarray) -> float:
    mixtures = _GRID[:, None] * early.ravel() + (1 - _GRID[:, None]) * late.ravel()
    return float(_GRID[np.argmax(np.log(mixtures + 1e-12) @ counts.ravel())])


def fit_share(counts: np.ndarray, reference: np.ndarray, name: str, rng: np.random.Generator) -> Fit:
    """The most likely share, with an interval from resampling both the user's galaxies and the reference's."""

    def shapes(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        table = table / table.sum(axis=2, keepdims=True)
        return table[:, 0], table[:, 1]

    smoothed = reference + 0.25
    early, late = shapes(smoothed)
    share, total = _best_share(counts, early, late), counts.sum()
    # Each reference galaxy is counted in about two copies, so it is worth half as many independent ones.
    draws = [
        _best_share(rng.multinomial(round(total), counts.ravel() / total), *shapes(rng.gamma(smoothed / 2) + 1e-9))
        for _ in range(_DRAWS)
    ]
    low, high = np.quantile(draws, [0.025, 0.975])
    mixture = share * early + (1 - share) * late
    seen = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
    misfit = float(np.sum(counts * np.log((seen + 1e-12) / mixture)) / total)
    return Fit(name, Fraction(share, min(low, share), max(high, share)), misfit, share * early / mixture)


def fit_all(counts: np.ndarray, confusion: Confusion, rng: np.random.Generator) -> list[Fit]:
    """A fit under each reference sample that is large enough, the best first."""
    references = {name: np.array(table, float) for name, table in confusion.items()}
    usable = {name: table for name, table in references.items() if table.sum(axis=(0, 2)).min() >= _FEWEST_PER_CLASS}
    if counts.sum() < _FEWEST_GALAXIES:
        return []
    return sorted((fit_share(counts, table, name, rng) for name, table in usable.items()), key=lambda fit: fit.misfit)


def combined(fits: list[Fit]) -> Fraction:
    """The best fit's share, in an interval that spans every reference that fits nearly as well."""
    close = [fit.share for fit in fits if fit.misfit <= 2 * fits[0].misfit + 0.01]
    return Fraction(close[0].value, min(each.low for each in close), max(each.high for each in close))


def reference_table(fits: list[Fit]) -> Table:
    return rows_table(
        [
            {
                "Reference": fit.reference,
                **fit.share.columns("ETG share"),
                "Misfit": fit.misfit,
            }
            for fit in fits
        ]
    )


def by_magnitude(results: Results, confusion: Confusion, rng: np.random.Generator) -> Table:
    """The share called ETG, and the corrected share, in bins of magnitude."""
    rows = []
    for low, high in pairwise((0, 17, 18, 19, 20, 21, 21.5, 35)):
        among = results.classified & (results.magnitude >= low) & (results.magnitude < high)
        if fits := fit_all(observed_counts(results, among), confusion, rng):
            share, count = combined(fits), int(among.sum())
            name = f"under {high:g}" if not low else f"over {low:g}" if high == 35 else f"{low:g} to {high:g}"
            rows.append(
                {"Magnitude": name, "Galaxies": count, "Called ETG": np.count_nonzero(among & results.early) / count}
                | share.columns("Corrected")
            )
    return rows_table(rows)


def share_figure(table: Table) -> Figure:
    figure, (axes,) = plots.panels(1)
    called = [wilson(row["Called ETG"] * row["Galaxies"], row["Galaxies"]) for row in table]
    corrected = [Fraction(row["Corrected"], row["95% from"], row["to"]) for row in table]
    places = np.arange(len(table))
    plots.with_intervals(axes, places - 0.06, called, "called ETG", "0.45", "s")
    plots.with_intervals(axes, places + 0.06, corrected, "corrected", plots.ETG)
    axes.set_xticks(places, table["Magnitude"], fontsize=8)
    axes.set(xlabel="Magnitude", ylabel="Share of early types", ylim=(0, None))
    plots.legend(axes)
    return figure


def flag_purity(results: Results, fits: list[Fit]) -> Table:
    """The expected share of each flag's galaxies that are of its class, under the best reference and under all."""
    rows = []
    for flag, name in _FLAGS.items():
        among = results.ltg == flag
        if among.any():
            counts = observed_counts(results, among)
            purity = [abs(flag % 2 - float(np.sum(counts * fit.etg_chance) / counts.sum())) for fit in fits]
            rows.append(
                {
                    "FLAG_LTG": name,
                    "Galaxies": int(among.sum()),
                    "Purity": purity[0],
                    "Lowest": min(purity),
                    "Highest": max(purity),
                }
            )
    return rows_table(rows)
