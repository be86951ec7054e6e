"""The headline: `classify --catalog` on full tiles, beside two baselines; then its stages, memory and detection."""

import os
import sys
import time
from collections import Counter
from functools import partial
from unittest.mock import patch

import numpy as np
import psutil
from astropy.io import fits
from astropy.table import Table
from common import COMMAND, PER_TILE, TILES, WORK, first_rows, python, scratch, show, survey, timed

from faintmorph.images import compressed, opening, planes
from faintmorph.inference.model import Model
from faintmorph.pipeline import classifier, vetting
from faintmorph.pipeline.catalog_mode import CatalogMode
from faintmorph.pipeline.footprints import build_index
from faintmorph.pipeline.options import Options
from faintmorph.pipeline.targets import ColumnChoices, read_targets
from faintmorph.runtime.executors import one_thread, run_tasks


def classify(catalog, *options):
    return timed(*COMMAND, "classify", survey() / "tiles", "--catalog", catalog, "-o", scratch("out.fits"), *options)


def headline():
    """The baseline's cost is the same for every tile, so it runs on one, and its start-up is not counted.

    Our run is ten times as short, and so more at the mercy of other work on the machine. It is the median of five.
    """
    catalog, total = survey() / "catalog.fits", TILES * PER_TILE
    repeats = [classify(catalog) for _ in range(2)]
    paper = timed(sys.executable, "paper_inference.py", survey() / "tiles", first_rows(PER_TILE))
    repeats += [classify(catalog) for _ in range(3)]
    ours, single = sorted(repeats, key=lambda run: run.seconds)[2], classify(catalog, "--workers", 1)
    runs = [
        ("The paper's inference", PER_TILE, float(paper.output.split()[-1]), paper.megabytes),
        ("faintmorph, one worker", total, single.seconds, single.megabytes),
        ("faintmorph", total, ours.seconds, ours.megabytes),
    ]
    if interpreter := os.environ.get("CUTANA_PYTHON"):
        cutana = timed(interpreter, "cutana_stamps.py", survey() / "tiles", catalog, scratch("cutana"))
        runs.insert(1, ("Cutana, stamps only", total, float(cutana.output.split()[-1]), cutana.megabytes))
    base = runs[0][1] / runs[0][2]
    rows = [
        (name, f"{n:,}", f"{s:.1f}", f"{n / s:,.0f}", f"{n / s / base:.1f}", f"{mb:,.0f}") for name, n, s, mb in runs
    ]
    show("Full tiles", ["", "Galaxies", "Seconds", "Galaxies/s", "Times the paper's", "MB a process"], rows)
    print(f"\nfaintmorph's five runs took {', '.join(f'{run.seconds:.1f}' for run in repeats)} s.")


def _tile_tasks():
    """The survey's index, and the task of each tile."""
    index = build_index([survey() / "tiles"], None, None, 1)
    targets = read_targets(survey() / "catalog.fits", ColumnChoices(), index.survey)
    mode = CatalogMode(targets, index, Options())
    return index, [mode.task(unit) for unit in mode.units]


def _clock(spent, owner, name, label):
    """Patch a method so that its seconds, less those of the clocked methods that it calls, add to `spent[label]`."""
    original = getattr(owner, name)

    def clocked(*arguments, **options):
        start, before = time.perf_counter(), spent.total()
        result = original(*arguments, **options)
        spent[label] += time.perf_counter() - start - (spent.total() - before)
        return result

    return patch.object(owner, name, clocked)


def stages():
    """One tile on one core. Each stage's time excludes that of the stages that it calls."""
    index, (task, another, *_) = _tile_tasks()
    spent = Counter()
    another()  # loads the compiled kernels and the model, but caches nothing of this tile
    with (
        one_thread(),
        _clock(spent, compressed.DecodedImage, "_decode", "Decoding and dequantising"),
        _clock(spent, planes.PlanePixels, "regions", "Masks, weights and gaps"),
        _clock(spent, opening, "require_undamaged", "Checksums"),
        _clock(spent, classifier, "measure_sources", "Measuring"),
        _clock(spent, classifier, "psfs_at", "The PSF"),
        _clock(spent, vetting, "vet", "Star or galaxy"),
        _clock(spent, classifier, "cut_bands", "Resampling"),
        _clock(spent, classifier, "predict", "Sky, bands and alignment"),
        _clock(spent, Model, "logits", "Five networks"),
    ):
        start = time.perf_counter()
        task()
        total = time.perf_counter() - start
    start = time.perf_counter()
    for plane in index.tiles[0].planes:
        fits.getdata(plane.science.path, "SCI")
    rows = [*spent.items(), ("Opening files, and the rest", total - spent.total()), ("**The whole tile**", total)]
    rows.append(("Astropy reading the three science planes, and nothing else", time.perf_counter() - start))
    show("One tile, by stage", ["Stage", "Core-seconds"], [(name, f"{seconds:.2f}") for name, seconds in rows])


def _memory_after(task):
    task()
    return psutil.Process().memory_info().rss / 1e6


def memory():
    """Forty tiles' tasks, which are the six tiles over again, on two workers."""
    _, tasks = _tile_tasks()
    start = time.perf_counter()
    sizes = [
        size for _, size in run_tasks(((at, partial(_memory_after, tasks[at % TILES])) for at in range(40)), workers=2)
    ]
    rate = 40 * PER_TILE / (time.perf_counter() - start)
    row = [f"{np.max(sizes[at : at + 10]):.0f}" for at in range(0, 40, 10)]
    show(
        "A worker's memory between tiles, in MB",
        ["Tiles 1 to 10", "11 to 20", "21 to 30", "31 to 40", "Galaxies/s"],
        [[*row, f"{rate:,.0f}"]],
    )


def detection():
    """`--detect` on one tile, beside sep alone and `--catalog` with and without radii."""
    name = Table.read(first_rows(PER_TILE))["TILENAME"][0]
    folder = next((survey() / "tiles").rglob(name))
    alone = python(
        f"import sep; from astropy.io import fits; image = fits.getdata({str(next(folder.rglob('*_r.fits.fz')))!r}); "
        "sky = sep.Background(image); sky.subfrom(image); sep.extract(image, 1.5, err=sky.globalrms)"
    )
    positions = WORK / "positions.fits"
    Table.read(first_rows(PER_TILE))["RA", "DEC"].write(positions, overwrite=True)
    runs = [("sep alone, on r", alone, "")]
    for name, options in (
        ("`--catalog`, with radii", ("--catalog", first_rows(PER_TILE))),
        ("`--catalog`, positions alone", ("--catalog", positions)),
        ("`--detect`", ("--detect",)),
    ):
        run = timed(*COMMAND, "classify", folder, *options, "-o", (output := scratch("out.fits")))
        flags = Table.read(output)["FLAG_LTG"]
        runs.append((name, run, f"{len(flags):,}; {np.sum(flags >= 0):,}"))
    show(
        "Positions and detection on one full tile",
        ["", "Rows; classified", "Seconds", "MB"],
        [(name, rows, f"{run.seconds:.1f}", f"{run.megabytes:,.0f}") for name, run, rows in runs],
    )
