"""What a report learns from the images themselves: galleries, measured structure, and injected galaxies."""

import math
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure

from faintmorph.analysis.image_sample import TILES, ImageSample
from faintmorph.analysis.intervals import Fraction, wilson
from faintmorph.analysis.results import Results
from faintmorph.catalogs.matching import take_rows
from faintmorph.images.multiband import MultibandImage, open_tile
from faintmorph.images.tiles import Tile
from faintmorph.inference.flags import is_early, is_late
from faintmorph.inference.model import Model
from faintmorph.inference.prediction import answer_columns
from faintmorph.measure.shape import measure_structure
from faintmorph.pipeline.classifier import Classifier
from faintmorph.plotting import plots
from faintmorph.plotting.page import Gallery, Thumbnail, rows_table
from faintmorph.plotting.thumbnails import thumbnail_image
from faintmorph.redshifting.des_galaxies import TYPICAL_COLOURS, counts, draw_radii
from faintmorph.redshifting.psf import Moffat
from faintmorph.samples.mock_templates import draw_mock_templates, mock_templates

_LEAST_SECURE = 14
_INJECTED, _INJECTED_PER_TILE = 600, 300
_BINS = (18, 19, 20, 21, 21.5, 22)
_SIDE = 96
#: A row of pixels is decoded whole, so the places share a few heights: this many on a tile this wide.
_STRIPS, _FULL_WIDTH = 10, 10_000


@dataclass(frozen=True)
class Looked:
    """Figure 16, the least secure galaxies, and the structure of a random sample, whose rows are `rows`."""

    classes: Gallery
    least_secure: Gallery
    rows: np.ndarray
    concentration: np.ndarray
    ellipticity: np.ndarray


def _gallery_rows(
    results: Results, rows: np.ndarray, rng: np.random.Generator
) -> tuple[dict[str, list[int | None]], list[str]]:
    some = results[rows]
    ltg, edge_on = some.ltg, some.edge_on
    classes = {
        "Robust ETG": (ltg == 4) & (edge_on == 0),
        "Secure, intermediate": (ltg == 2) | (ltg == 3),
        "Robust LTG": (ltg == 5) & (edge_on == 0),
        "Robust edge-on": (edge_on == 3) & some.late,
        "Robust edge-on ETG": (edge_on == 3) & some.early,
    }
    by_magnitude = len(some) > 0 and np.isfinite(some.magnitude).mean() > 0.8
    measure, form = (some.magnitude, "mag {:.1f} to {:.1f}") if by_magnitude else (-some.snr, "S/N {:.0f} to {:.0f}")
    edges = np.nanquantile(measure, [0, 0.06, 0.16, 0.32, 0.52, 0.76, 1]) if len(some) else np.empty(0)
    bins = [(measure >= low) & (measure <= high) for low, high in pairwise(edges)]
    picks = {
        name: [int(rng.choice(rows[both])) if (both := marks & each).any() else None for each in bins]
        for name, marks in classes.items()
    }
    return picks, [form.format(abs(low), abs(high)) for low, high in pairwise(edges)]


def look(results: Results, images: ImageSample, rng: np.random.Generator) -> Looked:
    """One pass over the images, for the galleries and the measurements."""
    picks, titles = _gallery_rows(results, images.rows, rng)
    doubt = np.abs(results.p_ltg[images.rows] - 0.5) + results.secure[images.rows]
    doubtful = images.rows[np.argsort(doubt)[:_LEAST_SECURE]].tolist()
    shown = sorted({*doubtful, *(row for line in picks.values() for row in line if row is not None)})
    sample = images.sample(rng)
    id_name = results.column("id")
    ids = take_rows(results.source, np.array(shown, int), [id_name])[id_name].to_pylist() if id_name else shown
    names = {
        row: Path(str(each)).name if id_name == "FILE" else str(each) for row, each in zip(shown, ids, strict=True)
    }

    thumbnails: dict[int | None, Thumbnail] = {}
    structure = {}
    for row, galaxy, found in images.galaxies(np.union1d(sample, np.array(shown, int))):
        structure[row] = measure_structure(galaxy.arrays()[galaxy.reference], found)
        if row in names:
            known = {"mag": results.magnitude[row], "z": results.redshift[row]}
            where = ", ".join(
                f"{key} {value:.{1 + (key == 'z')}f}" for key, value in known.items() if math.isfinite(value)
            )
            chances = [f"P(LTG) {results.p_ltg[row]:.2f}", f"P(edge-on) {results.p_edge_on[row]:.2f}"]
            thumbnails[row] = Thumbnail(thumbnail_image(galaxy, found), [*filter(None, (names[row], where)), *chances])
    half = _LEAST_SECURE // 2
    least = {
        f"{at + 1} to {min(at + half, len(doubtful))}": list(map(thumbnails.get, doubtful[at : at + half]))
        for at in range(0, len(doubtful), half)
    }
    classes = Gallery({name: list(map(thumbnails.get, line)) for name, line in picks.items()}, titles)
    return Looked(classes, Gallery(least), sample, *np.array([structure[row] for row in sample]).reshape(-1, 2).T)


def inject(tiles: list[Tile], model: Model, etg_share: float, rng: np.random.Generator) -> Table:
    """Put mock galaxies of known class, one at a time, at random places on the images, and classify them.

    Each has a DES-like size for its magnitude, and the survey profile's seeing. Returns one row for each.
    """
    known = mock_templates()
    tiles = [tile for tile in tiles if all(plane.zero_point is not None for plane in tile.planes)][:TILES]
    batch, chosen, magnitudes = Classifier(model), [], []
    for tile in tiles:
        count, plane = min(_INJECTED // len(tiles), _INJECTED_PER_TILE), tile.reference
        which = rng.integers(len(known["ltg"]), size=count)
        bins = rng.integers(len(_BINS) - 1, size=count)
        magnitude = rng.uniform(np.take(_BINS, bins), np.take(_BINS, bins + 1))
        scale = plane.pixel_scale_arcsec or 1.0
        radii = np.minimum(draw_radii(magnitude, rng), _SIDE / 12 * scale)
        fakes = {
            each.band: draw_mock_templates(which, radii, Moffat(each.seeing_arcsec, 3.0), scale, _SIDE)
            * counts(magnitude + TYPICAL_COLOURS.get(each.band, 0), each.zero_point or 0)[:, None, None].astype("f4")
            for each in tile.planes
        }
        x, y = (rng.uniform(0.05, 0.95, count) * length for length in plane.shape[::-1])
        y = np.sort(np.resize(y[: max(1, _STRIPS * _FULL_WIDTH // plane.shape[1])], count))
        with open_tile(tile) as opened:
            for at in range(count):
                sky, _, _ = opened.crop(x[at], y[at], _SIDE)
                assert sky.tile is not None
                batch.add(
                    MultibandImage(
                        tuple(
                            image + fakes[each.band][at]
                            for image, each in zip(sky.arrays(), sky.tile.planes, strict=True)
                        )
                    )
                )
        chosen += which.tolist()
        magnitudes += magnitude.tolist()
    answers = answer_columns(batch.predictions(), model.settings, {"ltg": 1 - etg_share})
    flags = {name: answers[name].values for name in ("FLAG_LTG", "FLAG_EdgeOn")}
    return Table(
        {"magnitude": magnitudes, **{name: known[name][np.array(chosen, int)] for name in ("ltg", "edge_on")}, **flags}
    )


def recovery_table(injected: Table) -> Table:
    """The share of each class's injected galaxies that came back as that class, by magnitude. Unclassified is lost."""
    ltg, edge_on = injected["FLAG_LTG"], injected["FLAG_EdgeOn"]
    classes = {
        "ETG": (injected["ltg"] == 0, is_early(ltg)),
        "LTG": (injected["ltg"] == 1, is_late(ltg)),
        "edge-on": (injected["edge_on"] == 1, edge_on > 0),
        "not edge-on": (injected["edge_on"] == 0, edge_on == 0),
    }
    rows = []
    for name, (truth, found) in classes.items():
        for low, high in pairwise(_BINS):
            among = truth & (injected["magnitude"] >= low) & (injected["magnitude"] < high)
            share = wilson(np.sum(among & found), np.sum(among))
            rows.append(
                {
                    "Class": name,
                    "Magnitude": f"{low:g} to {high:g}",
                    "Injected": int(np.sum(among)),
                    **share.columns("Recovered"),
                }
            )
    return rows_table(rows)


def recovery_figure(recovery: Table) -> Figure:
    figure, axes = plots.panels(2)
    middles = np.convolve(_BINS, [0.5, 0.5], "valid")
    styles = (("ETG", plots.ETG), ("LTG", plots.LTG), ("edge-on", plots.EDGE_ON), ("not edge-on", plots.BLACK))
    for at, (name, colour) in enumerate(styles):
        rows = recovery[recovery["Class"] == name]
        shares = [Fraction(row["Recovered"], row["95% from"], row["to"]) for row in rows]
        plots.with_intervals(axes[at // 2], middles + 0.06 * (at % 2 - 0.5), shares, name, colour, "os"[at % 2])
    for each in axes:
        each.set(xlabel="r magnitude", ylabel="Share recovered", ylim=(0, 1.03))
        plots.legend(each, loc="lower left")
    return figure
