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
from faintmorph.pipeline.tasks import Options

from faintmorph.catalogs.formats import read_table
from faintmorph.catalogs.writing import write_table
from faintmorph.images.surveys import built_in
from faintmorph.images.tiles import Layer, Plane, Tile
from faintmorph.inference.model import load_model
from faintmorph.inference.prediction import no_verdicts
from faintmorph.pipeline import jobs
from faintmorph.pipeline.catalogue import Catalogue
from faintmorph.pipeline.footprints import TileIndex, footprint_of
from faintmorph.pipeline.running import stored_result
from faintmorph.pipeline.targets import ColumnChoices, read_targets
from faintmorph.runtime.checkpoints import FolderCheckpoints

SIDE_DEG, FILES = 0.7305, 10


def centres():
    if not os.environ.get("DES_TILES"):
        row, column = np.divmod(np.arange(10_169), 120)
        dec = -62 + 0.714 * row
        return (column - 30) * 0.714 / np.cos(np.radians(dec)) % 360, dec
    bounds = read_table(os.environ["DES_TILES"])
    ra = bounds["rall"] + (bounds["raur"] - bounds["rall"]) % 360 / 2
    return np.array(ra % 360), np.array(bounds["decll"] + bounds["decur"]) / 2


def objects(count, first, rng):
    """Rows in no order, all of which pass the paper's cuts: the most that select can have to write."""
    ra, dec = centres()
    tile = rng.integers(len(ra), size=count)
    dx, dy = rng.uniform(-0.48 * SIDE_DEG, 0.48 * SIDE_DEG, (2, count))
    columns = {"COADD_OBJECT_ID": first + np.arange(count), "DEC": dec[tile] + dy}
    columns["RA"] = (ra[tile] + dx / np.cos(np.radians(dec[tile]))) % 360
    columns["MAG_AUTO_R"] = (21.49 - rng.exponential(1.1, count).clip(0, 9)).astype("f4")
    columns["FLUX_RADIUS_R"] = (2.81 + rng.exponential(1.5, count)).astype("f4")
    columns["EXTENDED_CLASS_COADD"], columns["IMAFLAGS_ISO_R"] = np.full(count, 3, "i2"), np.zeros(count, "i2")
    return pa.table(columns)


def planned(folder):
    """What `classify` does before its first task, given the index of the images."""
    tiles = []
    for at, (ra, dec) in enumerate(zip(*centres(), strict=True)):
        cards = {
            "CTYPE1": "RA---TAN",
            "CTYPE2": "DEC--TAN",
            "CRVAL1": ra,
            "CRVAL2": dec,
            "CRPIX1": 5000.5,
            "CRPIX2": 5000.5,
        }
        cards |= {"CD1_1": -SIDE_DEG / 1e4, "CD2_2": SIDE_DEG / 1e4}
        tiles.append(
            footprint_of(Tile(f"DES{at:09}_r2577p01", (Plane("r", (10_000, 10_000), Layer(f"{at}", 1), wcs=cards),)))
        )
    galaxies = read_targets(folder / "selected.fits", ColumnChoices(), built_in()["des"])
    job = jobs.catalog_job(galaxies, TileIndex(tiles, {}, ["r"]), Options())
    return job, FolderCheckpoints(folder / "classes.fits", job.identity, restart=True)


def merge(folder):
    """Prints the seconds from the last task's end to the finished catalogue."""
    job, store = planned(folder)
    rng, model = np.random.default_rng(0), load_model()
    for unit in job.units:
        verdicts = no_verdicts(len(unit.rows))
        verdicts["p"] = (0.9 * rng.random((len(unit.rows), 2, 1)) + 0.1 * rng.random(verdicts["p"].shape)) ** [
            [0.4],
            [3],
        ]
        verdicts["snr"] = rng.lognormal(4.3, 0.6, len(verdicts))
        store.put(unit.key, {"verdicts": verdicts, "rows": unit.rows, "stamp": np.array(unit.stamp)})
    start = time.perf_counter()
    *parts, kept = job.merge((unit, stored_result(unit, store)) for unit in job.units)
    catalogue = Catalogue(*parts, model.settings, 0.5, kept)
    write_table(catalogue.batches, folder / "classes.fits", {"MODEL": model.hash, **catalogue.counts()})
    store.discard()
    print(time.perf_counter() - start)


def at_size(count):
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
