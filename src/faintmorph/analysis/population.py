"""The true fraction of early types, which is not the fraction that is called so.

The model makes mistakes, and its prior may not suit the sample. Each model stores, for each sample that it was
validated on, how its probabilities p for equal classes are distributed for each true class at each S/N. The user's
distribution is a mixture of those two,

    P(p | S/N) = f P(p | S/N, ETG) + (1 - f) P(p | S/N, LTG),

and the weight f, which is fitted by maximum likelihood, is the fraction of early types.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure

from faintmorph.analysis.intervals import Fraction, wilson
from faintmorph.analysis.results import FAINTEST_MAGNITUDE, Results
from faintmorph.inference import flags
from faintmorph.inference.model import CONFUSION_SHAPE, confusion_cells
from faintmorph.plotting import plots
from faintmorph.plotting.table_text import rows_table

#: For each reference sample, its counts (S/N, true class, probability), as `ModelSettings.confusion` holds them.
Confusion = dict[str, list[list[list[int]]]]

FEWEST_GALAXIES = 20  #: in the user's sample
FEWEST_PER_CLASS = 100  #: in a reference sample

_TRIAL_FRACTIONS = np.linspace(0, 1, 401)
_PSEUDOCOUNT = 0.25  # added to each bin of a reference, so that an empty one does not make a galaxy impossible
_BOOTSTRAP_DRAWS = 200
_COPIES_PER_GALAXY = 2  # a reference counts each galaxy about this many times, and is worth that much less
_MISFIT_FACTOR, _MISFIT_MARGIN = 2, 0.01  # a reference fits nearly as well up to factor x best misfit + margin
_MAGNITUDE_EDGES = (0, 17, 18, 19, 20, 21, 21.5, FAINTEST_MAGNITUDE)
_FLAG_NAMES = {
    flags.ROBUST_ETG: "robust ETG",
    flags.SECURE_ETG: "secure ETG",
    flags.ETG: "ETG",
    flags.LTG: "LTG",
    flags.SECURE_LTG: "secure LTG",
    flags.ROBUST_LTG: "robust LTG",
}


@dataclass(frozen=True)
class MixtureFit:
    """The fraction of early types under one reference sample."""

    reference: str
    etg_fraction: Fraction
    misfit: float  #: the Kullback-Leibler divergence of the best mixture from the data, in nats for each galaxy
    p_etg: np.ndarray  #: the probability that a galaxy in each bin of (S/N, probability) is truly early type


def observed_counts(results: Results, rows: np.ndarray) -> np.ndarray:
    """The galaxies of `rows` in each bin of (S/N, probability), averaged over the ensemble's members."""
    snr_bin_count, _, p_bin_count = CONFUSION_SHAPE
    snr_bins, _ = confusion_cells(results.snr[rows], np.empty(0))
    counts = [
        np.bincount(snr_bins * p_bin_count + p_bins, minlength=snr_bin_count * p_bin_count)
        for p_bins in results.p_ltg_bins[rows].T
    ]
    return np.mean(counts, axis=0).reshape(snr_bin_count, p_bin_count)


def _class_distributions(reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """P(p | S/N, ETG) and P(p | S/N, LTG), from a reference's counts."""
    normalised = reference / reference.sum(axis=2, keepdims=True)
    return normalised[:, 0], normalised[:, 1]


def _likeliest_fraction(counts: np.ndarray, early: np.ndarray, late: np.ndarray) -> float:
    """The f that maximises the sum over bins of counts x log(f early + (1 - f) late)."""
    trials = _TRIAL_FRACTIONS[:, None]
    mixtures = trials * early.ravel() + (1 - trials) * late.ravel()
    log_likelihood = np.log(mixtures + 1e-12) @ counts.ravel()
    return float(_TRIAL_FRACTIONS[np.argmax(log_likelihood)])


def _bootstrap_fraction(counts: np.ndarray, reference: np.ndarray, rng: np.random.Generator) -> float:
    """The likeliest fraction after resampling both the user's galaxies and the reference's."""
    total = counts.sum()
    resampled_counts = rng.multinomial(round(total), counts.ravel() / total)
    resampled_reference = rng.gamma(reference / _COPIES_PER_GALAXY) + 1e-9  # once normalised, a Dirichlet draw
    return _likeliest_fraction(resampled_counts, *_class_distributions(resampled_reference))


def fit_mixture(counts: np.ndarray, reference: np.ndarray, name: str, rng: np.random.Generator) -> MixtureFit:
    """Fit `observed_counts` as a mixture of one reference's two classes, with a 95% bootstrap interval."""
    smoothed = reference + _PSEUDOCOUNT
    early, late = _class_distributions(smoothed)
    fraction = _likeliest_fraction(counts, early, late)
    draws = [_bootstrap_fraction(counts, smoothed, rng) for _ in range(_BOOTSTRAP_DRAWS)]
    low, high = np.quantile(draws, [0.025, 0.975])

    mixture = fraction * early + (1 - fraction) * late
    observed = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
    return MixtureFit(
        reference=name,
        etg_fraction=Fraction(fraction, min(low, fraction), max(high, fraction)),
        misfit=float(np.sum(counts * np.log((observed + 1e-12) / mixture)) / counts.sum()),
        p_etg=fraction * early / mixture,
    )


def fit_references(counts: np.ndarray, confusion: Confusion, rng: np.random.Generator) -> list[MixtureFit]:
    """Fit the fraction of early types under each reference sample that is large enough.

    Parameters
    ----------
    counts : array
        The user's galaxies, from `observed_counts`.
    confusion : dict
        The `settings.confusion` of the model that classified them.
    rng : numpy.random.Generator
        The generator for the bootstrap.

    Returns
    -------
    list of MixtureFit
        The best fit first. It is empty if there are fewer than 20 galaxies.
    """
    if counts.sum() < FEWEST_GALAXIES:
        return []
    fits = []
    for name, stored in confusion.items():
        reference = np.array(stored, float)
        if reference.sum(axis=(0, 2)).min() >= FEWEST_PER_CLASS:
            fits.append(fit_mixture(counts, reference, name, rng))
    return sorted(fits, key=lambda fit: fit.misfit)


def combined_fraction(fits: list[MixtureFit]) -> Fraction:
    """The best fit's fraction, in an interval that spans every reference that fits nearly as well."""
    best = fits[0]
    close = [fit.etg_fraction for fit in fits if fit.misfit <= _MISFIT_FACTOR * best.misfit + _MISFIT_MARGIN]
    return Fraction(best.etg_fraction.value, min(each.low for each in close), max(each.high for each in close))


def reference_table(fits: list[MixtureFit]) -> Table:
    """The fraction and the misfit under each reference."""
    return rows_table(
        [{"Reference": fit.reference, **fit.etg_fraction.columns("ETG share"), "Misfit": fit.misfit} for fit in fits]
    )


def _magnitude_bin_name(low: float, high: float) -> str:
    if low == _MAGNITUDE_EDGES[0]:
        return f"under {high:g}"
    if high == _MAGNITUDE_EDGES[-1]:
        return f"over {low:g}"
    return f"{low:g} to {high:g}"


def by_magnitude(results: Results, confusion: Confusion, rng: np.random.Generator) -> Table:
    """The fraction called ETG, and the corrected fraction, in each bin of magnitude that has enough galaxies."""
    rows = []
    for low, high in pairwise(_MAGNITUDE_EDGES):
        in_bin = results.classified & (results.magnitude >= low) & (results.magnitude < high)
        if fits := fit_references(observed_counts(results, in_bin), confusion, rng):
            count = int(in_bin.sum())
            rows.append(
                {
                    "Magnitude": _magnitude_bin_name(low, high),
                    "Galaxies": count,
                    "Called ETG": np.count_nonzero(in_bin & results.early) / count,
                    **combined_fraction(fits).columns("Corrected"),
                }
            )
    return rows_table(rows)


def share_figure(table: Table) -> Figure:
    """The table of `by_magnitude`, with its intervals."""
    figure, (axes,) = plots.panels(1)
    called = [wilson(row["Called ETG"] * row["Galaxies"], row["Galaxies"]) for row in table]
    corrected = [Fraction.from_row(row, "Corrected") for row in table]
    x = np.arange(len(table))
    plots.with_intervals(axes, x - 0.06, called, "called ETG", "0.45", "s")
    plots.with_intervals(axes, x + 0.06, corrected, "corrected", plots.ETG)
    axes.set_xticks(x, table["Magnitude"], fontsize=8)
    axes.set(xlabel="Magnitude", ylabel="Share of early types", ylim=(0, None))
    plots.legend(axes)
    return figure


def flag_purity(results: Results, fits: list[MixtureFit]) -> Table:
    """The expected fraction of each flag's galaxies that are of its class, under the best reference and under all."""
    rows = []
    for flag, name in _FLAG_NAMES.items():
        flagged = results.flag_ltg == flag
        if not flagged.any():
            continue
        counts = observed_counts(results, flagged)
        truly_early = np.array([np.sum(counts * fit.p_etg) / counts.sum() for fit in fits])
        purity = truly_early if flags.is_early(np.array(flag)) else 1 - truly_early
        rows.append(
            {
                "FLAG_LTG": f"{flag}: {name}",
                "Galaxies": int(flagged.sum()),
                "Purity": purity[0],
                "Lowest": purity.min(),
                "Highest": purity.max(),
            }
        )
    return rows_table(rows)
