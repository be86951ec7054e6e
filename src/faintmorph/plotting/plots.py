"""What all figures share: their size, their colours, and the kinds of panel that several of them draw."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from faintmorph.plotting.binning import bins_per_side, equal_bins, histogram

# Okabe and Ito's palette, whose colours colour-blind readers can tell apart.
ETG, LTG, INTERMEDIATE, EDGE_ON, BLACK = "#D55E00", "#0072B2", "#009E73", "#E69F00", "#000000"
SERIES = (LTG, ETG, INTERMEDIATE, EDGE_ON, "#CC79A7", "#56B4E9")

_PAGE_WIDTH, _PANEL_WIDTH = 9.0, 4.6  # inches
_ROWS_FOR_MAP_RANGE = 500_000


class NotebookFigure(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        return png(self)


def png(figure: Figure) -> bytes:
    """The figure as a PNG image."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=120)
    return buffer.getvalue()


def panels(columns: int, rows: int = 1, *, height: float = 3.1) -> tuple[Figure, list[Axes]]:
    """A figure of the page's width, or narrower for one panel, and its axes in reading order."""
    figure = NotebookFigure(figsize=(min(_PAGE_WIDTH, _PANEL_WIDTH * columns), height * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).ravel())


def legend(axes: Axes, **options: Any) -> None:
    """Add a small legend, in which a user's text is not read as mathematics."""
    handles, _ = axes.get_legend_handles_labels()
    if handles:
        for text in axes.legend(**{"fontsize": 8, "frameon": False, **options}).get_texts():
            text.set_parse_math(False)


def _map_edges(x: np.ndarray, y: np.ndarray, selected: np.ndarray) -> list[np.ndarray]:
    step = max(1, len(selected) // _ROWS_FOR_MAP_RANGE)
    return [equal_bins(values[selected][::step], bins_per_side(int(selected.sum()))) for values in (x, y)]


def _label_map(axes: Axes, mesh: Any, labels: tuple[str, str, str]) -> None:
    x_label, y_label, colour_label = labels
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.figure.colorbar(mesh, ax=axes, label=colour_label, location="top", pad=0.02)


def count_map(axes: Axes, x: np.ndarray, y: np.ndarray, selected: np.ndarray, labels: tuple[str, str, str]) -> None:
    """Map the number of the `selected` rows. The labels are those of x, y and the colour bar."""
    edges = _map_edges(x, y, selected)
    counts = histogram([x, y], edges, selected)
    scale = LogNorm(1, max(10, counts.max()))
    mesh = axes.pcolormesh(*edges, np.ma.masked_equal(counts, 0).T, norm=scale, cmap="viridis", rasterized=True)
    _label_map(axes, mesh, labels)


def fraction_map(
    axes: Axes, x: np.ndarray, y: np.ndarray, part: np.ndarray, whole: np.ndarray, labels: tuple[str, str, str]
) -> None:
    """Map the fraction of the rows `whole` that are also `part`. The labels are those of x, y and the colour bar."""
    edges = _map_edges(x, y, whole)
    fraction = histogram([x, y], edges, whole & part) / np.ma.masked_equal(histogram([x, y], edges, whole), 0)
    mesh = axes.pcolormesh(*edges, fraction.T, vmin=0, vmax=1, cmap="cividis", rasterized=True)
    _label_map(axes, mesh, labels)


def cumulative(
    axes: Axes, values: np.ndarray, selected: np.ndarray, edges: np.ndarray, label: str, **style: Any
) -> None:
    """Draw the cumulative distribution of the `selected` rows, with their number in the legend."""
    selected = selected & np.isfinite(values)
    if count := int(selected.sum()):
        below_range = np.count_nonzero(selected & (values < edges[0]))
        below_edge = below_range + np.cumsum([0, *histogram([values], [edges], selected)])
        axes.plot(edges, below_edge / count, label=f"{label} ({count:,})", **style)
    axes.set(ylabel="Cumulative share", ylim=(0, 1.02), xlim=(edges[0], edges[-1]))


def with_intervals(
    axes: Axes, x: Any, fractions: Sequence[tuple[float, float, float]], label: str, colour: str, marker: str = "o"
) -> None:
    """Draw fractions, each a value and the two ends of its interval, as joined points."""
    value, low, high = np.array(fractions).reshape(-1, 3).T
    errors = np.maximum([value - low, high - value], 0)
    axes.errorbar(x, value, errors, color=colour, marker=marker, ms=4, lw=1, capsize=2, label=label)


def save_figure(figure: Figure, path: Path, dpi: float | str = "figure") -> None:
    """Write a figure in the format of the file's ending. It is drawn first, as matplotlib garbles a disk's errors."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=path.suffix[1:].lower(), dpi=dpi)
    path.write_bytes(buffer.getvalue())
