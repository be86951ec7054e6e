"""Mock galaxies of known class, added to the user's own images and classified."""

from itertools import pairwise

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure

from faintmorph.analysis import metrics, plots
from faintmorph.analysis.page import rows_table
from faintmorph.analysis.pixels import box_of_bands
from faintmorph.imaging.centred import Centred
from faintmorph.imaging.grid import Grid
from faintmorph.imaging.tiles import Tile
from faintmorph.inference.flags import is_early, is_late
from faintmorph.inference.judge import StampJudge
from faintmorph.inference.model import Model
from faintmorph.pipeline.catalogue import class_columns
from faintmorph.pipeline.tasks import open_tile
from faintmorph.redshifting.known import draw_known, known_galaxies
from faintmorph.redshifting.population import TYPICAL_COLOURS, counts, draw_radii
from faintmorph.redshifting.psf import Moffat

_TILES, _INJECTED, _INJECTED_PER_TILE = 4, 600, 300
_BINS = (18, 19, 20, 21, 21.5, 22)
_SIDE = 96


def inject(tiles: list[Tile], model: Model, etg_share: float, rng: np.random.Generator) -> Table:
    """Put mock galaxies of known class, one at a time, at random places on the images, and classify them.

    Each has a DES-like size for its magnitude, and the survey profile's seeing. Returns one row for each.
    """
    known = known_galaxies()
    tiles = [tile for tile in tiles if all(plane.zero_point is not None for plane in tile.planes)][:_TILES]
    batch, chosen, magnitudes = StampJudge(model), [], []
    for tile in tiles:
        count, plane = min(_INJECTED // len(tiles), _INJECTED_PER_TILE), tile.reference
        which = rng.integers(len(known["ltg"]), size=count)
        bins = rng.integers(len(_BINS) - 1, size=count)
        magnitude = rng.uniform(np.take(_BINS, bins), np.take(_BINS, bins + 1))
        scale = plane.pixel_scale_arcsec or 1.0
        radii = np.minimum(draw_radii(magnitude, rng), _SIDE / 12 * scale)
        fakes = {
            each.band: draw_known(which, radii, Moffat(each.seeing_arcsec, 3.0), scale, _SIDE)
            * counts(magnitude + TYPICAL_COLOURS.get(each.band, 0), each.zero_point or 0)[:, None, None].astype("f4")
            for each in tile.planes
        }
        x, y = (rng.uniform(0.05, 0.95, count) * length for length in plane.shape[::-1])
        with open_tile(tile, *Grid(plane.wcs, tile.name).to_sky(x, np.sort(y))) as opened:
            for at in range(count):
                sky, _, _ = box_of_bands(tile, opened.places(at), _SIDE)
                assert sky.tile is not None
                batch.add(
                    Centred(
                        tuple(
                            image + fakes[each.band][at] for image, each in zip(sky.bands, sky.tile.planes, strict=True)
                        )
                    )
                )
        chosen += which.tolist()
        magnitudes += magnitude.tolist()
    flags = {
        field.name: array.to_numpy() for field, array in class_columns(batch.verdicts(), model.settings, etg_share)[-2:]
    }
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
            share = metrics.wilson(np.sum(among & found), np.sum(among))
            rows.append(
                {
                    "Class": name,
                    "Magnitude": f"{low:g} to {high:g}",
                    "Injected": int(np.sum(among)),
                    "Recovered": share.value,
                    "95% from": share.low,
                    "to": share.high,
                }
            )
    return rows_table(rows)


def recovery_figure(recovery: Table) -> Figure:
    figure, axes = plots.panels(2)
    middles = np.convolve(_BINS, [0.5, 0.5], "valid")
    styles = (("ETG", plots.ETG), ("LTG", plots.LTG), ("edge-on", plots.EDGE_ON), ("not edge-on", plots.BLACK))
    for at, (name, colour) in enumerate(styles):
        rows = recovery[recovery["Class"] == name]
        shares = [metrics.Share(row["Recovered"], row["95% from"], row["to"]) for row in rows]
        plots.with_intervals(axes[at // 2], middles + 0.06 * (at % 2 - 0.5), shares, name, colour, "os"[at % 2])
    for each in axes:
        each.set(xlabel="r magnitude", ylabel="Share recovered", ylim=(0, 1.03))
        plots.legend(each, loc="lower left")
    return figure
