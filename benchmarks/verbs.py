"""Every verb, by command and by Python, on one galaxy, a usual job and ten times that."""

import shutil
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from astropy.table import Table
from common import COMMAND, WORK, first_rows, made, python, scratch, show, survey, timed
from tables import objects

from faintmorph.catalogs.writing import write_table

POSITIONAL = ("images", "tables", "first", "second", "labels", "stamp")


def command_words(verb, options):
    """A function's options as the words of its command."""
    positional = ("catalog",) if verb in ("report", "reweight") else POSITIONAL
    words = []
    for name, value in options.items():
        flag = "--from" if name == "from_model" else f"--{name.replace('_', '-')}"
        if name in positional:
            words.append(value)
        elif value is True:
            words.append(flag)
        else:
            words += [flag, value]
    return words


def both(verb, output, **options):
    """The seconds of the whole command, those of the Python call once imported, and the peak memory."""
    command = timed(*COMMAND, verb, *command_words(verb, options), "-o", scratch(output))
    arguments = {name: value if isinstance(value, int | float) else str(value) for name, value in options.items()}
    call = python(
        f"import time; from faintmorph import {verb}; start = time.perf_counter(); "
        f"{verb}(output={str(scratch(output))!r}, **{arguments!r}); print(time.perf_counter() - start)"
    )
    return (
        f"{command.seconds:.1f}",
        f"{float(call.output.split()[-1]):.2f}",
        f"{max(command.megabytes, call.megabytes):,.0f}",
    )


def stamps(count):
    """Three-band FITS cubes, cut from the mock tiles."""
    return made(f"stamps-{count}", "cutouts", tiles(), "--catalog", first_rows(count))


def labelled(count):
    return made(f"labelled-{count}", "mock", "--stamps", count, "--seed", 101)


def field(side):
    return made(f"field-{side}", "mock", "--size", side, "--seed", 102) / "tiles"


def classes(count):
    return made(f"classes-{count}.fits", "classify", tiles(), "--catalog", first_rows(count))


def bright_stamp(side):
    path = WORK / f"stamp-{side}"
    if not path.exists():
        rows = Table.read(first_rows(1500))
        rows[[rows["MAG_AUTO_R"].argmin()]].write(one := WORK / "brightest.fits", overwrite=True)
        made(path.name, "cutouts", tiles(), "--catalog", one, "--size", side)
    return next(path.rglob("*.fits"))


def rows(count):
    """A main table with DES's columns."""
    path = WORK / f"objects-{count}.fits"
    if not path.exists():
        write_table(lambda: [objects(count, 0, np.random.default_rng(count))], path)
    return path


def tiles():
    return survey() / "tiles"


class Job(NamedTuple):
    """One verb, to be timed at several sizes."""

    name: str  #: the verb, then any option that sets this job apart
    output: str
    unit: str  #: what its sizes count
    sizes: tuple[int, ...]
    options: Callable[[int], dict]  #: its options at a size


JOBS = [
    Job(
        "classify --catalog",
        "o.fits",
        "galaxies",
        (1, 1500, 15_000),
        lambda n: {"images": tiles(), "catalog": first_rows(n)},
    ),
    Job(
        "classify --stamps",
        "o.fits",
        "gri cubes",
        (1, 500, 5000),
        lambda n: {"images": stamps(n) / "images", "stamps": True},
    ),
    Job("reweight", "o.fits", "rows", (1, 1500, 15_000), lambda n: {"catalog": classes(n), "etg_share": 0.3}),
    Job("classify --detect", "o.fits", "px a side", (200, 1500, 4750), lambda n: {"images": field(n), "detect": True}),
    Job("report --images", "o.html", "rows", (1, 1500, 15_000), lambda n: {"catalog": classes(n), "images": tiles()}),
    Job("select", "o.fits", "rows", (1, 300_000, 3_000_000), lambda n: {"tables": rows(n)}),
    Job("match", "o.fits", "rows each", (1, 300_000, 3_000_000), lambda n: {"first": rows(n), "second": rows(n)}),
    Job("cutouts", "o", "galaxies", (1, 250, 2500), lambda n: {"images": tiles(), "catalog": first_rows(n)}),
    Job(
        "redshift",
        "o.fits",
        "px a side",
        (100, 316, 1000),
        lambda n: {"stamp": bright_stamp(n), "z0": 0.1, "z": 0.3, "type": "ltg"},
    ),
    Job(
        "train --from",
        "o",
        "galaxies (10 steps)",
        (40, 400),
        lambda n: {"labels": labelled(n), "from_model": "shipped", "steps": 10},
    ),
    Job("evaluate", "o", "galaxies", (1, 40, 400), lambda n: {"labels": labelled(n)}),
    Job("mock", "o", "px a side", (200, 1000, 3160), lambda n: {"size": n, "galaxies": round(2.6e-5 * n * n)}),
    Job("mock --stamps", "o", "galaxies", (1, 100, 1000), lambda n: {"stamps": n}),
    Job("demo", "o", "galaxies", (110,), lambda n: {}),
]


def every_verb():
    lines = (
        (f"`{job.name}`", job.unit, f"{size:,}", *both(job.name.split()[0], job.output, **job.options(size)))
        for job in JOBS
        for size in job.sizes
    )
    show("Every verb", ["Verb", "Size in", "Size", "Command, s", "Python call, s", "MB"], lines)
    shutil.rmtree(WORK / "scratch")


def start_up():
    """The best of five."""
    commands = {
        "Importing astropy's fits, table and wcs": lambda: python("import astropy.io.fits, astropy.table, astropy.wcs"),
        "`--help`": lambda: timed(*COMMAND, "--help"),
        "Classifying one stamp": lambda: timed(
            *COMMAND, "classify", stamps(1) / "images", "--stamps", "-o", scratch("o.fits")
        ),
    }
    show(
        "Start-up",
        ["", "Seconds"],
        [(name, f"{min(run().seconds for _ in range(5)):.2f}") for name, run in commands.items()],
    )
