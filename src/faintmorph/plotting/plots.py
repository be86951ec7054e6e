"""What all figures share: colours that colour-blind readers can tell apart, and binning that is quick on 27M rows."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

# Okabe and Ito's palette.
ETG, LTG, MIDDLE, EDGE_ON, OTHER, BLACK = "#D55E00", "#0072B2", "#009E73", "#E69F00", "#CC79A7", "#000000"
SERIES = (LTG, ETG, MIDDLE, EDGE_ON, OTHER, "#56B4E9")

_CHUNK = 2_000_000


class Plot(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        return png(self)


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=120)
    return buffer.getvalue()


def panels(columns: int, rows: int = 1, *, height: float = 3.1) -> tuple[Figure, list[Any]]:
    """A figure of the page's width, or narrower for one panel, and its axes in reading order."""
    figure = Plot(figsize=(min(9.0, 4.6 * columns), height * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).ravel())


def legend(axes: Any, **options: Any) -> None:
    """A small legend, in which a user's text is not read as mathematics."""
    if axes.get_legend_handles_labels()[0]:
        for text in axes.legend(**{"fontsize": 8, "frameon": False, **options}).get_texts():
            text.set_parse_math(False)


def span(values: np.ndarray, bins: int, *, trim: float = 0.001) -> np.ndarray:
    """Equal bins over all but the extremes of the finite values."""
    sample = values[:: max(1, len(values) // 200_000)]
    sample = sample[np.isfinite(sample)]
    low, high = np.quantile(sample, [trim, 1 - trim] if len(sample) > 1000 else [0, 1]) if len(sample) else (0, 1)
    pad = (high - low) * 1e-4 or 0.5
    return np.linspace(low - pad, high + pad, bins + 1)


def tally(coordinates: list[np.ndarray], edges: list[np.ndarray], where: np.ndarray) -> np.ndarray:
    """A histogram, on equal bins in any number of dimensions, of the rows that `where` marks."""
    shape = [len(each) - 1 for each in edges]
    counts = np.zeros(np.prod(shape), np.int64)
    for start in range(0, len(where), _CHUNK):
        rows = slice(start, start + _CHUNK)
        inside, index = where[rows].copy(), 0.0
        for values, bins, length in zip(coordinates, edges, shape, strict=True):
            place = np.floor((values[rows] - float(bins[0])) / float(bins[1] - bins[0]))
            inside &= (place >= 0) & (place < length)
            index = index * length + np.where(inside, place, 0)  # type: ignore[assignment]
        counts += np.bincount(np.asarray(index)[inside].astype(np.intp), minlength=len(counts))
    return counts.reshape(shape)


def plane_bins(count: int) -> int:
    """Bins along each side of a map, so that a typical one holds a few galaxies."""
    return int(np.clip(np.sqrt(count / 8), 4, 60))


def plane(
    axes: Any, x: np.ndarray, y: np.ndarray, among: np.ndarray, marked: np.ndarray | None, labels: tuple[str, str, str]
) -> Any:
    """Map the number of the rows `among`, or the share of them that are `marked`. Labels are for x, y and colour."""
    edges = [span(values[among][:: max(1, len(among) // 500_000)], plane_bins(int(among.sum()))) for values in (x, y)]
    total = np.ma.masked_equal(tally([x, y], edges, among), 0)
    if marked is None:
        mesh = axes.pcolormesh(
            *edges, total.T, norm=LogNorm(1, max(10, total.filled(0).max())), cmap="viridis", rasterized=True
        )
    else:
        mesh = axes.pcolormesh(
            *edges, (tally([x, y], edges, among & marked) / total).T, vmin=0, vmax=1, cmap="cividis", rasterized=True
        )
    axes.set(xlabel=labels[0], ylabel=labels[1])
    axes.figure.colorbar(mesh, ax=axes, label=labels[2], location="top", pad=0.02)
    return mesh


def cumulative(axes: Any, values: np.ndarray, where: np.ndarray, edges: np.ndarray, label: str, **style: Any) -> None:
    """The cumulative distribution of the marked rows, with their number in the legend."""
    where = where & np.isfinite(values)
    if count := int(where.sum()):
        below = np.count_nonzero(where & (values < edges[0]))
        axes.plot(
            edges,
            (below + np.cumsum([0, *tally([values], [edges], where)])) / count,
            label=f"{label} ({count:,})",
            **style,
        )
    axes.set(ylabel="Cumulative share", ylim=(0, 1.02), xlim=(edges[0], edges[-1]))


def with_intervals(
    axes: Any, x: Any, fractions: Sequence[tuple[float, float, float]], label: str, colour: str, marker: str = "o"
) -> None:
    """Fractions, each a value and the two ends of its interval, as joined points."""
    value, low, high = np.array(fractions).reshape(-1, 3).T
    errors = np.maximum([value - low, high - value], 0)
    axes.errorbar(x, value, errors, color=colour, marker=marker, ms=4, lw=1, capsize=2, label=label)
