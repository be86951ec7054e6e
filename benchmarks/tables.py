"""A whole survey's tables: select, plan, merge, match and report, at 2.7 and 27 million rows.

The tiles are those of the CSV file that DES_TILES names (tilename;rall;decll;raur;decur), or else a grid of as many.
They have no pixels: each tile's result is drawn at random, so that only the table work is timed.
"""

import os
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from common import COMMAND, WORK, show, timed

from faintmorph.catalogs.formats import read_table
from faintmorph.catalogs.writing import write_table
from faintmorph.images.surveys import built_in
from faintmorph.images.tiles import Layer, Plane, Tile
from faintmorph.inference.output_kinds import MAX_MEMBERS
from faintmorph.inference.outputs import AXIS_RATIO, EDGE_ON, LATE_TYPE, SERSIC_INDEX
from faintmorph.inference.prediction import empty_predictions
from faintmorph.inference.priors import Priors
from faintmorph.pipeline.catalog_mode import CatalogMode
from faintmorph.pipeline.catalogue import Catalogue
from faintmorph.pipeline.footprints import TileIndex, footprint_of
from faintmorph.pipeline.options import Options
from faintmorph.pipeline.running import Run, Shard
from faintmorph.pipeline.targets import ColumnChoices, read_targets
from faintmorph.runtime.checkpoints import FolderCheckpoints

SIDE_DEG, FILES = 0.7305, 10


def centres():
    """The RA and Dec of each tile."""
    if not os.environ.get("DES_TILES"):
        row, column = np.divmod(np.arange(10_169), 120)
        dec = -62 + 0.714 * row
        return (column - 30) * 0.714 / np.cos(np.radians(dec)) % 360, dec
    bounds = read_table(os.environ["DES_TILES"])
    ra = bounds["rall"] + (bounds["raur"] - bounds["rall"]) % 360 / 2
    return np.array(ra % 360), np.array(bounds["decll"] + bounds["decur"]) / 2


def objects(count, first, rng):
    """Rows in no order, which all pass the cuts of Vega-Ferrero et al. (2021): the most that select can write."""
    ra, dec = centres()
    tile = rng.integers(len(ra), size=count)
    dx, dy = rng.uniform(-0.48 * SIDE_DEG, 0.48 * SIDE_DEG, (2, count))
    columns = {"COADD_OBJECT_ID": first + np.arange(count), "DEC": dec[tile] + dy}
    columns["RA"] = (ra[tile] + dx / np.cos(np.radians(dec[tile]))) % 360
    columns["MAG_AUTO_R"] = (21.49 - rng.exponential(1.1, count).clip(0, 9)).astype("f4")
    columns["FLUX_RADIUS_R"] = (2.81 + rng.exponential(1.5, count)).astype("f4")
    columns["EXTENDED_CLASS_COADD"], columns["IMAFLAGS_ISO_R"] = np.full(count, 3, "i2"), np.zeros(count, "i2")
    return pa.table(columns)


def footprint(number, ra, dec):
    """The footprint of a DES tile that has no file."""
    cards = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": ra, "CRVAL2": dec}
    cards |= {"CRPIX1": 5000.5, "CRPIX2": 5000.5, "CD1_1": -SIDE_DEG / 1e4, "CD2_2": SIDE_DEG / 1e4}
    plane = Plane("r", (10_000, 10_000), Layer(f"{number}", 1), wcs=cards)
    return footprint_of(Tile(f"DES{number:09}_r2577p01", (plane,)))


def planned(folder):
    """What `classify` does before its first task, given the index of the images."""
    footprints = [footprint(number, ra, dec) for number, (ra, dec) in enumerate(zip(*centres(), strict=True))]
    targets = read_targets(folder / "selected.fits", ColumnChoices(), built_in()["des"])
    mode = CatalogMode(targets, TileIndex(footprints, {}, ["r"]), Options())
    return Run(mode, FolderCheckpoints(folder / "classes.fits", mode.identity(), restart=True), Shard())


def random_predictions(settings, count, rng):
    """Members that nearly agree, on galaxies that are mostly late types and seldom edge-on."""
    predictions = empty_predictions(settings, count)
    uniform = 0.9 * rng.random((count, 2, 1)) + 0.1 * rng.random((count, 2, MAX_MEMBERS))
    predictions["answers"][LATE_TYPE.name] = uniform[:, 0] ** 0.4
    predictions["answers"][EDGE_ON.name] = uniform[:, 1] ** 3
    for output in (SERSIC_INDEX, AXIS_RATIO):
        predictions["answers"][output.name] = rng.uniform(*output.limits, (count, 1))
    predictions["snr"] = rng.lognormal(4.3, 0.6, count)
    return predictions


def merge(folder):
    """Print the seconds from the last task's end to the finished catalogue."""
    run, rng = planned(folder), np.random.default_rng(0)
    model = run.mode.options.model
    for unit in run.mode.units:
        predictions = random_predictions(model.settings, len(unit.rows), rng)
        run.save(
            unit, {"predictions": predictions, "moved": np.array([], int), "moved_to": np.array([], str)}, unit.digest()
        )
    start = time.perf_counter()
    catalogue = Catalogue(run.merge(), model, Priors())
    write_table(catalogue.batches, folder / "classes.fits", catalogue.header({}, run.failures))
    run.checkpoints.discard()
    print(time.perf_counter() - start)


def at_size(count):
    """The seconds and the megabytes of each step, for a survey of this many rows."""
    folder, rng = WORK / "tables", np.random.default_rng(count)
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "main").mkdir(parents=True)
    for at in range(FILES):
        table = objects(count // FILES, at * count, rng)
        write_table(lambda table=table: [table], folder / "main" / f"{at}.{'fits' if at % 2 else 'parquet'}")
    write_table(lambda: [table[: count // 27]], folder / "small.fits")
    runs = {
        "`select`": timed(*COMMAND, "select", folder / "main", "-o", folder / "selected.fits"),
        "Reading and planning": timed(sys.executable, "tables.py", "plan", folder),
        "Merging, to FITS": timed(sys.executable, "tables.py", "merge", folder),
        "`match`, 1 row to 27": timed(
            *COMMAND, "match", folder / "small.fits", folder / "selected.fits", "-o", folder / "m.fits"
        ),
        "`report`": timed(*COMMAND, "report", folder / "classes.fits", "-o", WORK / "large.html", "--overwrite"),
    }
    shutil.rmtree(folder)
    seconds = {name: float(run.output) if name.startswith("Merg") else run.seconds for name, run in runs.items()}
    return {name: (f"{seconds[name]:.1f}", f"{run.megabytes:,.0f}") for name, run in runs.items()}


def whole_survey():
    small, large = at_size(2_700_000), at_size(27_000_000)
    show(
        "Tables",
        ["", "2.7M rows, s", "MB", "27M rows, s", "MB"],
        [(name, *small[name], *large[name]) for name in small],
    )
    print(f"\nThe page for 27M rows is {(WORK / 'large.html').stat().st_size / 1e6:.1f} MB.")


if __name__ == "__main__":
    {"plan": planned, "merge": merge}[sys.argv[1]](Path(sys.argv[2]))
