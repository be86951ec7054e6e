"""The catalogue by itself: Table 5, figures 11 and 12, statuses, and trends over the sky and with depth."""

from typing import Any

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from faintmorph.analysis.intervals import wilson
from faintmorph.analysis.results import Results
from faintmorph.inference.status import FATAL, MEANINGS, Status
from faintmorph.plotting import plots
from faintmorph.plotting.page import rows_table

_TABLE5 = (
    "Galaxies", "Secure, %", "ETG, % of secure", "Robust ETG", "LTG, % of secure", "Robust LTG",
    "Secure edge-on answer, %", "Edge-on, % of those", "Robust edge-on", "Both robust, % of robust ETG",
)  # fmt: skip
PAPER_TABLE5 = {
    "DES DR1": (26_971_945, 87, 12, 10, 88, 85, 73, 9, 6, 0.3),
    "structural parameters": (6_060_018, 89, 9, 7, 91, 88, 79, 7, 6, 0.3),
    "stellar mass": (137_956, 83, 48, 44, 52, 47, 86, 7, 6, 0.5),
    "VIPERS": (7_384, 81, 22, 20, 78, 76, 77, 2, 2, 0.1),
}
_ODD_TILE_SIGMA, _ODD_TILE_GAP = 5.0, 0.05


def percent(part: np.ndarray, whole: np.ndarray) -> float:
    """The percentage of the rows `whole` that are also `part`."""
    total = np.count_nonzero(whole)
    return 100 * np.count_nonzero(part & whole) / total if total else np.nan


def table5_row(name: str, results: Results, rows: np.ndarray | None = None) -> dict[str, Any]:
    """One sample's line of Table 5, over its classified galaxies."""
    among = results.classified if rows is None else results.classified & rows
    secure, sure_edge, ltg, edge_on = (
        among & results.secure,
        among & (results.edge_on_level > 0),
        results.ltg,
        results.edge_on,
    )
    shares = [
        percent(secure, among),
        *(percent(part, secure) for part in (results.early, ltg == 4, results.late, ltg == 5)),
        percent(sure_edge, among),
        *(percent(part, sure_edge) for part in (edge_on > 0, edge_on == 3)),
        percent(edge_on == 3, among & (ltg == 4)),
    ]
    return {"Sample": name, **dict(zip(_TABLE5, [int(among.sum()), *shares], strict=True))}


def table5(own: list[dict[str, Any]], papers: list[str]) -> Table:
    """Rows from `table5_row`, with the paper's samples of these names beneath."""
    rows = [{"Sample": f"Paper: {name}", **dict(zip(_TABLE5, PAPER_TABLE5[name], strict=True))} for name in papers]
    return rows_table(own + rows, ".1f")


def status_counts(results: Results) -> Table:
    """How many rows have each bit."""
    rows = [
        {"Status": "clean", "Rows": int(np.sum(results.status == 0)), "Classified": True, "Meaning": "No bit is set"}
    ]
    for bit in Status:
        if count := int(np.count_nonzero(results.status & bit)):
            rows.append(
                {
                    "Status": bit.name,
                    "Rows": count,
                    "Classified": not bit & FATAL,
                    "Meaning": MEANINGS[bit].replace("`", ""),
                }
            )
    return rows_table(rows)


def magnitude_figure(results: Results, samples: dict[str, np.ndarray]) -> Figure:
    """Figure 11: the catalogue and each compared sample; and beside it the classes. With no magnitudes, by S/N."""
    figure, (left, right) = plots.panels(2)
    known = np.isfinite(results.magnitude).any()
    brightness = results.magnitude if known else np.log10(np.maximum(results.snr, 1))
    label = "Magnitude" if known else "log S/N, as there are no magnitudes"
    edges = plots.span(brightness, min(30, 2 * plots.plane_bins(len(results))))
    for (name, rows), colour in zip(
        {"catalogue": results.classified, **samples}.items(), (plots.BLACK, *plots.SERIES), strict=False
    ):
        counts = plots.tally([brightness], [edges], rows)
        left.stairs(
            counts / max(counts.sum(), 1) / np.diff(edges),
            edges,
            color=colour,
            label=name,
            lw=1.5,
            ls="-" if name == "catalogue" else "--",
        )
    classes = (
        ("ETG", results.early, plots.ETG),
        ("LTG", results.late, plots.LTG),
        ("not classified", ~results.classified, "0.5"),
    )
    for name, rows, colour in classes:
        right.stairs(plots.tally([brightness], [edges], rows), edges, color=colour, label=name, lw=1.5)
    left.set(xlabel=label, ylabel=f"Share in one {'magnitude' if known else 'dex'}")
    right.set(xlabel=label, ylabel="Rows")
    for axes in (left, right):
        plots.legend(axes, loc="upper left" if known else "upper right")
    return figure


def redshift_figure(results: Results, redshift: np.ndarray) -> Figure:
    """Figure 12."""
    figure, axes = plots.panels(3, height=3.4)
    known = results.classified & (redshift >= 0) & np.isfinite(results.magnitude)
    secure = known & results.secure
    maps = (
        (secure, None, "Secure galaxies"),
        (known, results.secure, "Secure share"),
        (secure, results.late, "LTG share of secure"),
    )
    for each, (among, marked, label) in zip(axes, maps, strict=True):
        plots.plane(each, redshift, results.magnitude, among, marked, ("Redshift", "Magnitude", label))
    return figure


def trend_figure(results: Results) -> Figure:
    """The share called ETG over the sky, and against S/N."""
    placed = results.classified & np.isfinite(results.ra)
    figure, axes = plots.panels(2 if placed.any() else 1, height=3.5)
    if placed.any():
        # The map is cut at the widest empty range of RA, so that a field across RA = 0 stays in one piece.
        filled = np.flatnonzero(plots.tally([results.ra], [np.linspace(0, 360, 73)], placed)) * 5.0
        cut = filled[np.argmax(np.diff(filled, prepend=filled[-1] - 360))]
        ra = results.ra - 360 * (results.ra >= cut) if cut > filled[0] else results.ra
        plots.plane(axes[0], ra, results.dec, placed, results.early, ("RA (deg)", "Dec (deg)", "Share called ETG"))
        axes[0].invert_xaxis()
        axes[0].ticklabel_format(useOffset=False)
        axes[0].locator_params(nbins=5)
    log_snr = np.log10(np.where(results.classified, np.maximum(results.snr, 1), np.float32("nan")))
    edges = plots.span(log_snr, min(16, plots.plane_bins(len(results)) + 1))
    total = plots.tally([log_snr], [edges], results.classified)
    for label, rows, colour in (("called ETG", results.early, plots.ETG), ("secure", results.secure, plots.MIDDLE)):
        shares = list(map(wilson, plots.tally([log_snr], [edges], rows), total))
        plots.with_intervals(axes[-1], 10 ** ((edges[1:] + edges[:-1]) / 2), shares, label, colour)
    axes[-1].set(xscale="log", xlabel="S/N", ylabel="Share", ylim=(-0.02, 1.02))
    axes[-1].xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes[-1].xaxis.set(major_formatter="{x:g}", minor_formatter="")
    plots.legend(axes[-1])
    return figure


def odd_tiles(results: Results) -> Table:
    """Tiles whose share called ETG is far from the whole catalogue's, both statistically and in size; worst first."""
    total, early = (
        np.bincount(results.tile[rows], minlength=len(results.tile_names))
        for rows in (results.classified, results.early)
    )
    mean, share = early.sum() / max(total.sum(), 1), early / np.maximum(total, 1)
    sigma = (share - mean) * np.sqrt(total / max(mean * (1 - mean), 1e-9))
    odd = np.flatnonzero((np.abs(sigma) > _ODD_TILE_SIGMA) & (np.abs(share - mean) > _ODD_TILE_GAP) & (total >= 20))
    return rows_table(
        [
            {
                "Tile": results.tile_names[at],
                "Galaxies": int(total[at]),
                "Share called ETG": share[at],
                "All tiles": mean,
                "Sigma": sigma[at],
            }
            for at in odd[np.argsort(-np.abs(sigma[odd]))][:20]
        ]
    )
