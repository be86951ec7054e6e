"""The catalogue by itself: its classes, its statuses, and its trends over the sky and with depth.

Tables and figures are numbered as in Vega-Ferrero et al. (2021).
"""

from typing import Any

import numpy as np
from astropy.table import Table
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from faintmorph.analysis.intervals import wilson
from faintmorph.analysis.results import Results
from faintmorph.inference import flags
from faintmorph.inference.status import FATAL, MEANINGS, Status
from faintmorph.plotting import plots
from faintmorph.plotting.binning import bins_per_side, equal_bins, histogram
from faintmorph.plotting.table_text import rows_table

_TABLE5_COLUMNS = (
    "Galaxies", "Secure, %", "ETG, % of secure", "Robust ETG", "LTG, % of secure", "Robust LTG",
    "Secure edge-on answer, %", "Edge-on, % of those", "Robust edge-on", "Both robust, % of robust ETG",
)  # fmt: skip
_PUBLISHED_TABLE5 = {
    "DES DR1": (26_971_945, 87, 12, 10, 88, 85, 73, 9, 6, 0.3),
    "structural parameters": (6_060_018, 89, 9, 7, 91, 88, 79, 7, 6, 0.3),
    "stellar mass": (137_956, 83, 48, 44, 52, 47, 86, 7, 6, 0.5),
    "VIPERS": (7_384, 81, 22, 20, 78, 76, 77, 2, 2, 0.1),
}

# On a full tile even a slight difference is significant, so an odd tile must also differ by a large amount.
ODD_TILE_SIGMAS, ODD_TILE_DIFFERENCE = 5.0, 0.05
_FEWEST_PER_TILE = 20  # galaxies: with fewer, the binomial distribution is far from Gaussian
_MOST_ODD_TILES = 20

_MOST_MAGNITUDE_BINS, _MOST_SNR_BINS = 30, 16
_RA_STEP = 5.0  # degrees: the narrowest empty range at which a map can be cut


def percent(part: np.ndarray, whole: np.ndarray) -> float:
    """The percentage of the rows `whole` that are also `part`, or NaN if there are none."""
    total = np.count_nonzero(whole)
    return 100 * np.count_nonzero(part & whole) / total if total else np.nan


def _named_row(name: str, cells: tuple[float, ...]) -> dict[str, Any]:
    return {"Sample": name, **dict(zip(_TABLE5_COLUMNS, cells, strict=True))}


def table5_row(name: str, results: Results, rows: np.ndarray | None = None) -> dict[str, Any]:
    """One sample's row of Table 5, over the classified galaxies among `rows`, which is a mask."""
    sample = results.classified if rows is None else results.classified & rows
    secure_type = sample & results.secure
    secure_orientation = sample & (results.edge_on_certainty >= flags.SECURE)
    cells = (
        int(sample.sum()),
        percent(secure_type, sample),
        percent(results.early, secure_type),
        percent(results.robust_early, secure_type),
        percent(results.late, secure_type),
        percent(results.robust_late, secure_type),
        percent(secure_orientation, sample),
        percent(results.edge_on, secure_orientation),
        percent(results.robust_edge_on, secure_orientation),
        percent(results.robust_edge_on, sample & results.robust_early),
    )
    return _named_row(name, cells)


def table5(own: list[dict[str, Any]], papers: list[str]) -> Table:
    """Table 5 of Vega-Ferrero et al. (2021): the percentage of each sample that is in each class.

    Parameters
    ----------
    own : list of dict
        Rows from `table5_row`.
    papers : list of str
        The published samples to put beneath them: "DES DR1", "structural parameters", "stellar mass" or "VIPERS".

    Returns
    -------
    astropy.table.Table
        One row for each sample.
    """
    return rows_table(own + [_named_row(f"Paper: {name}", _PUBLISHED_TABLE5[name]) for name in papers], ".1f")


def status_counts(results: Results) -> Table:
    """Count the rows that have each status bit.

    Parameters
    ----------
    results : Results
        The catalogue, from `read_results`.

    Returns
    -------
    astropy.table.Table
        A row for the clean galaxies, and one for each bit that occurs.
    """
    clean = int(np.sum(results.status == 0))
    rows = [{"Status": "clean", "Rows": clean, "Classified": True, "Meaning": "No bit is set"}]
    for bit in Status:
        if count := int(np.count_nonzero(results.status & bit)):
            meaning = MEANINGS[bit].replace("`", "")
            rows.append({"Status": bit.name, "Rows": count, "Classified": not bit & FATAL, "Meaning": meaning})
    return rows_table(rows)


def magnitude_figure(results: Results, samples: dict[str, np.ndarray]) -> Figure:
    """Figure 11 of Vega-Ferrero et al. (2021): the distribution of magnitudes, or of S/N if there are none.

    Parameters
    ----------
    results : Results
        The catalogue, from `read_results`.
    samples : dict of arrays
        A mask of the catalogue's rows for each further sample to draw, by name.

    Returns
    -------
    matplotlib.figure.Figure
        The catalogue and each sample on the left, and the classes on the right.
    """
    if np.isfinite(results.magnitude).any():
        brightness, label, unit, corner = results.magnitude, "Magnitude", "magnitude", "upper left"
    else:
        brightness = np.log10(np.maximum(results.snr, 1))
        label, unit, corner = "log S/N, as there are no magnitudes", "dex", "upper right"
    edges = equal_bins(brightness, min(_MOST_MAGNITUDE_BINS, 2 * bins_per_side(len(results))))
    figure, (left, right) = plots.panels(2)

    samples = {"catalogue": results.classified, **samples}
    for (name, rows), colour in zip(samples.items(), (plots.BLACK, *plots.SERIES), strict=False):
        counts = histogram([brightness], [edges], rows)
        density = counts / max(counts.sum(), 1) / np.diff(edges)
        left.stairs(density, edges, color=colour, label=name, lw=1.5, ls="-" if name == "catalogue" else "--")
    left.set(xlabel=label, ylabel=f"Share in one {unit}")

    for name, rows, colour in (
        ("ETG", results.early, plots.ETG),
        ("LTG", results.late, plots.LTG),
        ("not classified", ~results.classified, "0.5"),
    ):
        right.stairs(histogram([brightness], [edges], rows), edges, color=colour, label=name, lw=1.5)
    right.set(xlabel=label, ylabel="Rows")
    for axes in (left, right):
        plots.legend(axes, loc=corner)
    return figure


def redshift_figure(results: Results, redshift: np.ndarray) -> Figure:
    """Figure 12 of Vega-Ferrero et al. (2021): maps over redshift and magnitude.

    Parameters
    ----------
    results : Results
        The catalogue, from `read_results`.
    redshift : array
        Each row's redshift. Rows where it is NaN or negative are left out.

    Returns
    -------
    matplotlib.figure.Figure
        The number of secure galaxies, the fraction that is secure, and the fraction of those that is late type.
    """
    figure, (left, middle, right) = plots.panels(3, height=3.4)
    usable = results.classified & (redshift >= 0) & np.isfinite(results.magnitude)
    secure = usable & results.secure
    x, y, axis_labels = redshift, results.magnitude, ("Redshift", "Magnitude")
    plots.count_map(left, x, y, secure, (*axis_labels, "Secure galaxies"))
    plots.fraction_map(middle, x, y, results.secure, usable, (*axis_labels, "Secure share"))
    plots.fraction_map(right, x, y, results.late, secure, (*axis_labels, "LTG share of secure"))
    return figure


def _unwrapped_ra(ra: np.ndarray, selected: np.ndarray) -> np.ndarray:
    """RA, cut at its widest empty range, so that a field across RA = 0 stays in one piece."""
    edges = np.arange(0, 360 + _RA_STEP, _RA_STEP)
    occupied = edges[np.flatnonzero(histogram([ra], [edges], selected))]
    gap_before = np.diff(occupied, prepend=occupied[-1] - 360)
    cut = occupied[np.argmax(gap_before)]
    return np.where(ra >= cut, ra - 360, ra) if cut > occupied[0] else ra


def _draw_sky(axes: Axes, results: Results, selected: np.ndarray) -> None:
    labels = ("RA (deg)", "Dec (deg)", "Share called ETG")
    plots.fraction_map(axes, _unwrapped_ra(results.ra, selected), results.dec, results.early, selected, labels)
    axes.invert_xaxis()
    axes.ticklabel_format(useOffset=False)
    axes.locator_params(nbins=5)


def _draw_snr_trend(axes: Axes, results: Results) -> None:
    log_snr = np.log10(np.where(results.classified, np.maximum(results.snr, 1), np.float32("nan")))
    edges = equal_bins(log_snr, min(_MOST_SNR_BINS, bins_per_side(len(results)) + 1))
    centres = 10 ** ((edges[1:] + edges[:-1]) / 2)
    totals = histogram([log_snr], [edges], results.classified)
    for label, rows, colour in (
        ("called ETG", results.early, plots.ETG),
        ("secure", results.secure, plots.INTERMEDIATE),
    ):
        fractions = list(map(wilson, histogram([log_snr], [edges], rows), totals, strict=True))
        plots.with_intervals(axes, centres, fractions, label, colour)
    axes.set(xscale="log", xlabel="S/N", ylabel="Share", ylim=(-0.02, 1.02))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
    plots.legend(axes)


def trend_figure(results: Results) -> Figure:
    """Draw the fraction called ETG over the sky, and against S/N.

    Parameters
    ----------
    results : Results
        The catalogue, from `read_results`.

    Returns
    -------
    matplotlib.figure.Figure
        Two panels, or only the second if no classified galaxy has a position.
    """
    on_sky = results.classified & np.isfinite(results.ra)
    figure, axes = plots.panels(2 if on_sky.any() else 1, height=3.5)
    if on_sky.any():
        _draw_sky(axes[0], results, on_sky)
    _draw_snr_trend(axes[-1], results)
    return figure


def odd_tiles(results: Results) -> Table:
    """Find the tiles whose fraction called ETG is far from the whole catalogue's, both statistically and in size.

    Parameters
    ----------
    results : Results
        The catalogue, from `read_results`.

    Returns
    -------
    astropy.table.Table
        Up to 20 tiles, the worst first. It is empty if none stands out.
    """
    tile_count = len(results.tile_names)
    classified = np.bincount(results.tile[results.classified], minlength=tile_count)
    early = np.bincount(results.tile[results.early], minlength=tile_count)
    overall, fraction = early.sum() / max(int(classified.sum()), 1), early / np.maximum(classified, 1)
    binomial_variance = max(overall * (1 - overall), 1e-9)  # of one galaxy
    sigmas = (fraction - overall) * np.sqrt(classified / binomial_variance)
    odd = np.flatnonzero(
        (np.abs(sigmas) > ODD_TILE_SIGMAS)
        & (np.abs(fraction - overall) > ODD_TILE_DIFFERENCE)
        & (classified >= _FEWEST_PER_TILE)
    )
    worst = odd[np.argsort(-np.abs(sigmas[odd]))][:_MOST_ODD_TILES]
    return rows_table(
        [
            {
                "Tile": results.tile_names[tile],
                "Galaxies": int(classified[tile]),
                "Share called ETG": fraction[tile],
                "All tiles": overall,
                "Sigma": sigmas[tile],
            }
            for tile in worst
        ]
    )
