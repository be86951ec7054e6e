"""The classes against independent measurements: the checks of section 5 of Vega-Ferrero et al. (2021)."""

from typing import NamedTuple

import numpy as np
from astropy.table import Table
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from faintmorph.analysis.intervals import wilson
from faintmorph.analysis.overview import percent
from faintmorph.analysis.results import Results
from faintmorph.inference import flags
from faintmorph.plotting import plots
from faintmorph.plotting.binning import equal_bins, histogram
from faintmorph.plotting.table_text import rows_table
from faintmorph.samples.labels import paper_edge_on, paper_ltg

SERSIC_SYMBOL = "n"
SERSIC_DIVIDE = 2  #: section 5.2 expects early types above this Sérsic index, and late types below it
_ELLIPTICITY_DIVIDE = 0.5  # and edge-on galaxies above this ellipticity

# The spectral classes of Siudek et al. (2018), each as its first and its last.
SPECTRAL_CLASSES, _PASSIVE, _NOT_PASSIVE = (1, 12), (1, 3), (4, 11)

_TTYPE_RANGE = (-7, 11)  # a value outside it is a catalogue's mark for a galaxy with no T-type


class _Check(NamedTuple):
    """Of the galaxies in `sample`, those in `agrees` are as expected."""

    name: str
    sample: np.ndarray
    agrees: np.ndarray
    published_percent: int | None = None


def within(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    """Where the values lie between the two limits, or on one."""
    return (values >= limits[0]) & (values <= limits[1])


def _percent_table(checks: list[_Check], *, with_published: bool) -> Table:
    rows = []
    for check in checks:
        row = {"Check": check.name, "Galaxies": int(check.sample.sum()), "%": percent(check.agrees, check.sample)}
        if with_published:
            row["Paper, %"] = check.published_percent
        rows.append(row)
    return rows_table(rows, ".1f")


def luminosity_figure(results: Results, redshift: np.ndarray, absolute: np.ndarray, selected: np.ndarray) -> Figure:
    """Figure 13: the secure galaxies among those `selected`, over redshift and absolute magnitude."""
    figure, (left, right) = plots.panels(2, height=3.6)
    secure, axis_labels = selected & results.secure, ("Redshift", "Absolute magnitude")
    plots.count_map(left, redshift, absolute, secure, (*axis_labels, "Secure galaxies"))
    plots.fraction_map(right, redshift, absolute, results.late, secure, (*axis_labels, "LTG share"))
    left.invert_yaxis()
    right.invert_yaxis()
    return figure


def _finish_cumulative(axes: Axes, label: str, divide: float) -> None:
    axes.axvline(divide, color="0.7", lw=1, zorder=0)
    axes.set_xlabel(label)
    plots.legend(
        axes, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, columnspacing=0.6, handlelength=1.3, fontsize=7
    )


def _draw_types(
    axes: list[Axes], results: Results, profile: np.ndarray, ellipticity: np.ndarray, label: str, divide: float
) -> None:
    """The upper row of figure 14: early and late types against the light profile."""
    left, middle, right = axes
    secure = results.secure & np.isfinite(ellipticity) & np.isfinite(profile)
    plots.count_map(left, profile, ellipticity, secure, (label, "Ellipticity", "Secure galaxies"))
    plots.fraction_map(middle, profile, ellipticity, results.late, secure, (label, "Ellipticity", "LTG share"))
    edges = equal_bins(profile, 100)
    plots.cumulative(right, profile, results.robust_early, edges, "robust ETG", color=plots.ETG)
    plots.cumulative(right, profile, results.secure_not_robust, edges, "other secure", color=plots.INTERMEDIATE)
    plots.cumulative(right, profile, results.robust_late, edges, "robust LTG", color=plots.LTG)
    _finish_cumulative(right, label, divide)


def _draw_orientations(axes: list[Axes], results: Results, ellipticity: np.ndarray) -> None:
    """The lower row of figure 14: edge-on galaxies against ellipticity."""
    left, middle, right = axes
    measured = results.classified & np.isfinite(ellipticity)
    axis_labels = (f"Half-light radius ({results.radius_unit})", "Ellipticity")
    plots.count_map(left, results.radius, ellipticity, measured, (*axis_labels, "Galaxies"))
    plots.fraction_map(middle, results.radius, ellipticity, results.edge_on, measured, (*axis_labels, "Edge-on share"))
    edges, robust = np.linspace(0, 1, 101), results.edge_on_certainty == flags.ROBUST
    for name, rows, colour in (
        ("not edge-on", results.not_edge_on, plots.BLACK),
        ("edge-on", results.edge_on, plots.EDGE_ON),
    ):
        plots.cumulative(right, ellipticity, rows, edges, name, color=colour, ls="--")
        plots.cumulative(right, ellipticity, rows & robust, edges, "robust", color=colour)
    _finish_cumulative(right, "Ellipticity", _ELLIPTICITY_DIVIDE)


def structure_figure(
    results: Results, profile: np.ndarray, ellipticity: np.ndarray, label: str, divide: float
) -> Figure:
    """Figure 14 of Vega-Ferrero et al. (2021): the classes against the light profile and the ellipticity.

    Parameters
    ----------
    results : Results
        The galaxies, from `read_results`.
    profile, ellipticity : array
        Each one's Sérsic index or concentration, and its 1 - b/a. They are NaN where unknown.
    label : str
        The name of `profile`, for its axes.
    divide : float
        The value of `profile` that lies between the early and the late types.

    Returns
    -------
    matplotlib.figure.Figure
        A row of three panels for each quantity. A row is hidden if its quantity is wholly unknown.
    """
    figure, axes = plots.panels(3, 2, height=3.2)
    upper, lower = axes[:3], axes[3:]
    _draw_types(upper, results, profile, ellipticity, label, divide)
    _draw_orientations(lower, results, ellipticity)
    for row, values in ((upper, profile), (lower, ellipticity)):
        for panel in row:
            panel.set_visible(panel.has_data() and bool(np.isfinite(values).any()))
    return figure


def structure_table(
    results: Results, profile: np.ndarray, ellipticity: np.ndarray, symbol: str, divide: float
) -> Table:
    """Section 5.2 of Vega-Ferrero et al. (2021): how often each robust class has the structure expected of it.

    Parameters
    ----------
    results, profile, ellipticity, divide
        As for `structure_figure`.
    symbol : str
        The symbol of `profile`. With "n", for a fitted Sérsic index, the published percentages are given too.

    Returns
    -------
    astropy.table.Table
        One row each for the robust early types, late types, face-on galaxies and edge-on galaxies.
    """
    has_profile, has_ellipticity = np.isfinite(profile), ellipticity >= 0
    early, late = results.robust_early & has_profile, results.robust_late & has_profile
    face_on = results.not_edge_on & (results.edge_on_certainty == flags.ROBUST) & has_ellipticity
    edge_on = results.robust_edge_on & has_ellipticity
    epsilon, flat = "\N{GREEK SMALL LETTER EPSILON}", _ELLIPTICITY_DIVIDE
    checks = [
        _Check(f"Robust ETGs with {symbol} > {divide:g}", early, profile > divide, published_percent=88),
        _Check(f"Robust LTGs with {symbol} < {divide:g}", late, profile < divide, published_percent=87),
        _Check(f"Robust face-on with {epsilon} < {flat}", face_on, ellipticity < flat, published_percent=87),
        _Check(f"Robust edge-on with {epsilon} > {flat}", edge_on, ellipticity > flat, published_percent=100),
    ]
    return _percent_table(checks, with_published=symbol == SERSIC_SYMBOL)


def spectral_figure(results: Results, classes: np.ndarray) -> Figure:
    """Figure 15: the spectral classes of the early and the late types."""
    figure, (axes,) = plots.panels(1)
    first, last = SPECTRAL_CLASSES
    edges = np.arange(first - 0.5, last + 1)
    for name, rows, colour in (("ETG", results.early, plots.ETG), ("LTG", results.late, plots.LTG)):
        axes.stairs(histogram([classes], [edges], rows), edges, color=colour, label=name, lw=1.5)
    axes.set(xlabel="Spectral class", ylabel="Galaxies", xticks=range(first, last + 1))
    plots.legend(axes)
    return figure


def spectral_table(results: Results, classes: np.ndarray) -> Table:
    """Section 5.3: how often passive galaxies are called early type, and the others late type."""
    passive = results.classified & within(classes, _PASSIVE)
    not_passive = results.classified & within(classes, _NOT_PASSIVE)
    right = np.where(passive, results.early, results.late)
    checks = [
        _Check("TN: classes 1 to 3 called ETG", passive, results.early, published_percent=89),
        _Check("TP: classes 4 to 11 called LTG", not_passive, results.late, published_percent=97),
        _Check("Accuracy", passive | not_passive, right, published_percent=95),
    ]
    return _percent_table(checks, with_published=True)


def _type_checks(results: Results, quantities: dict[str, np.ndarray]) -> list[_Check]:
    """An outside table's early and late types, from its flags, or else its labels, or else its T-types."""
    early, late = results.early, results.late
    if (flag := quantities.get("flag_ltg")) is not None:
        return [
            _Check("ETG", np.isin(flag, (flags.ETG, flags.SECURE_ETG, flags.ROBUST_ETG)), early),
            _Check("robust ETG", flag == flags.ROBUST_ETG, early),
            _Check("LTG", np.isin(flag, (flags.LTG, flags.SECURE_LTG, flags.ROBUST_LTG)), late),
            _Check("robust LTG", flag == flags.ROBUST_LTG, late),
        ]
    if (label := quantities.get("ltg")) is not None:
        return [_Check("ETG", label == 0, early), _Check("LTG", label == 1, late)]
    if (ttype := quantities.get("ttype")) is not None:
        label = np.where(within(ttype, _TTYPE_RANGE), paper_ltg(ttype), np.nan)
        return [_Check("T < -0.5", label == 0, early), _Check("T > 0.5", label == 1, late)]
    return []


def _orientation_checks(results: Results, quantities: dict[str, np.ndarray]) -> list[_Check]:
    """An outside table's edge-on galaxies, from its flags, or else its labels, or else its probabilities."""
    not_edge_on, edge_on = results.not_edge_on, results.edge_on
    # A label of 0 or 1 reads as a FLAG_EdgeOn that is never robust.
    if (flag := quantities.get("flag_edge_on", quantities.get("edge_on"))) is not None:
        return [
            _Check("not edge-on", flag == flags.NOT_EDGE_ON, not_edge_on),
            _Check("edge-on", flag > flags.NOT_EDGE_ON, edge_on),
            _Check("robust edge-on", flag == flags.ROBUST_EDGE_ON, edge_on),
        ]
    if (probability := quantities.get("p_edge_on")) is not None:
        label = np.where(probability >= 0, paper_edge_on(probability), np.nan)
        return [_Check("P(edge-on) < 0.1", label == 0, not_edge_on), _Check("P(edge-on) > 0.9", label == 1, edge_on)]
    return []


def agreement_table(results: Results, quantities: dict[str, np.ndarray]) -> Table:
    """For each class of another morphology catalogue, the fraction that has the same class in this one."""
    rows = []
    for check in _type_checks(results, quantities) + _orientation_checks(results, quantities):
        if count := int(np.sum(check.sample & results.classified)):
            rows.append(
                {
                    "Their class": check.name,
                    "Galaxies": count,
                    **wilson(np.sum(check.sample & check.agrees), count).columns("Same here"),
                    "Also, unclassified here": int(np.sum(check.sample & ~results.classified)),
                }
            )
    return rows_table(rows)
