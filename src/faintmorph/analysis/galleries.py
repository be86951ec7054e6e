"""Which galaxies a report shows, and what it writes under each."""

import math
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from faintmorph.analysis.results import Results
from faintmorph.catalogs.matching import take_rows
from faintmorph.plotting.page import Gallery, Thumbnail
from faintmorph.runtime.executors import split_into_tasks

#: The edges of figure 16's columns. The bright ones are narrow, since most of a catalogue lies near its limit.
_BRIGHTNESS_QUANTILES = (0, 0.06, 0.16, 0.32, 0.52, 0.76, 1)
_ENOUGH_WITH_MAGNITUDES = 0.8  # below this fraction, the columns go by S/N
_LEAST_SECURE_COUNT, _LEAST_SECURE_PER_LINE = 14, 7


@dataclass(frozen=True)
class GalleryLayout:
    """A gallery before its pixels are read: under each heading, rows of the catalogue, with None for a gap."""

    lines: dict[str, list[int | None]]
    column_titles: list[str]

    @property
    def rows(self) -> set[int]:
        """Every row of the catalogue that it shows."""
        return {row for line in self.lines.values() for row in line if row is not None}

    def filled(self, thumbnails: dict[int, Thumbnail]) -> Gallery:
        """The gallery, from a thumbnail for each row."""
        lines = {
            heading: [None if row is None else thumbnails.get(row) for row in line]
            for heading, line in self.lines.items()
        }
        return Gallery(lines, self.column_titles)


def _brightness_bins(galaxies: Results) -> list[tuple[str, np.ndarray]]:
    """The title and the mask of each bin, from the brightest."""
    if not len(galaxies):
        return []
    if np.isfinite(galaxies.magnitude).mean() > _ENOUGH_WITH_MAGNITUDES:
        faintness, title = galaxies.magnitude, "mag {:.1f} to {:.1f}"
    else:
        faintness, title = -galaxies.snr, "S/N {:.0f} to {:.0f}"
    edges = np.nanquantile(faintness, _BRIGHTNESS_QUANTILES)
    bin_of = np.where(np.isfinite(faintness), np.digitize(faintness, edges[1:-1]), -1)
    return [(title.format(abs(low), abs(high)), bin_of == at) for at, (low, high) in enumerate(pairwise(edges))]


def _random_row(rows: np.ndarray, rng: np.random.Generator) -> int | None:
    return int(rng.choice(rows)) if rows.size else None


def by_class(results: Results, rows: np.ndarray, rng: np.random.Generator) -> GalleryLayout:
    """Figure 16 of Vega-Ferrero et al. (2021): a random one of `rows` for each class and bin of brightness."""
    galaxies = results[rows]
    classes = {
        "Robust ETG": galaxies.robust_early & galaxies.not_edge_on,
        "Secure, intermediate": galaxies.secure_not_robust,
        "Robust LTG": galaxies.robust_late & galaxies.not_edge_on,
        "Robust edge-on": galaxies.robust_edge_on & galaxies.late,
        "Robust edge-on ETG": galaxies.robust_edge_on & galaxies.early,
    }
    bins = _brightness_bins(galaxies)
    lines = {
        name: [_random_row(rows[in_class & in_bin], rng) for _, in_bin in bins] for name, in_class in classes.items()
    }
    return GalleryLayout(lines, [title for title, _ in bins])


def least_secure(results: Results, rows: np.ndarray) -> GalleryLayout:
    """The galaxies among `rows` whose P(LTG) is nearest to a half, with those that are not secure first."""
    confidence = np.abs(results.p_ltg[rows] - 0.5) + results.secure[rows]
    chosen = rows[np.argsort(confidence)[:_LEAST_SECURE_COUNT]].tolist()
    lines = split_into_tasks(len(chosen), _LEAST_SECURE_PER_LINE)
    return GalleryLayout({f"{line.start + 1} to {line.stop}": chosen[line] for line in lines}, [])


def _galaxy_names(results: Results, rows: list[int]) -> list[str]:
    """Each one's id, or the name of its file, or with neither its row number."""
    column = results.column_names.identifier
    if column is None:
        return list(map(str, rows))
    ids = take_rows(results.catalogue, np.array(rows, int), [column])[column].to_pylist()
    return [Path(str(each)).name if column == "FILE" else str(each) for each in ids]


def captions(results: Results, rows: list[int]) -> dict[int, list[str]]:
    """The lines of text under each of these rows, which must be in order."""
    lines_of_row = {}
    for row, name in zip(rows, _galaxy_names(results, rows), strict=True):
        measured = []
        if math.isfinite(results.magnitude[row]):
            measured.append(f"mag {results.magnitude[row]:.1f}")
        if math.isfinite(results.redshift[row]):
            measured.append(f"z {results.redshift[row]:.2f}")
        probabilities = [f"P(LTG) {results.p_ltg[row]:.2f}", f"P(edge-on) {results.p_edge_on[row]:.2f}"]
        lines_of_row[row] = [line for line in (name, ", ".join(measured), *probabilities) if line]
    return lines_of_row
