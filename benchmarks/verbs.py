"""Every verb, by command and by Python, on one galaxy, a usual job and ten times that."""

import shutil

from astropy.table import Table
from common import COMMAND, WORK, first_rows, made, python, scratch, show, survey, timed

POSITIONAL = ("images", "tables", "first", "second", "labels", "stamp")


def both(verb, output, **options):
    """The seconds of the whole command, those of the Python call once imported, and the peak memory."""
    words = []
    for name, value in options.items():
        positional = (name in POSITIONAL and verb != "report") or (verb, name) == ("report", "catalog")
        flag = "--from" if name == "from_model" else f"--{name.replace('_', '-')}"
        words += [value] if positional else [flag] if value is True else [flag, value]
    command = timed(*COMMAND, verb, *words, "-o", scratch(output))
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
    return made(f"stamps-{count}", "cutouts", survey() / "tiles", "--catalog", first_rows(count))


def labelled(count):
    return made(f"labelled-{count}", "mock", "--stamps", count, "--seed", 101)


def field(side):
    return made(f"field-{side}", "mock", "--size", side, "--seed", 102) / "tiles"


def classes(count):
    return made(f"classes-{count}.fits", "classify", survey() / "tiles", "--catalog", first_rows(count))


def bright_stamp(side):
    path = WORK / f"stamp-{side}"
    if not path.exists():
        rows = Table.read(first_rows(1500))
        rows[[rows["MAG_AUTO_R"].argmin()]].write(one := WORK / "brightest.fits", overwrite=True)
        made(path.name, "cutouts", survey() / "tiles", "--catalog", one, "--size", side)
    return next(path.rglob("*.fits"))


def jobs():
    tiles = survey() / "tiles"
    for count in (1, 1500, 15_000):
        yield (
            "classify --catalog",
            f"{count:,} galaxies",
            both("classify", "o.fits", images=tiles, catalog=first_rows(count)),
        )
    for count in (1, 500, 5000):
        yield (
            "classify --stamps",
            f"{count:,} gri cubes",
            both("classify", "o.fits", images=stamps(count) / "images", stamps=True),
        )
    for side in (200, 1500, 4750):
        yield "classify --detect", f"{side:,} px", both("classify", "o.fits", images=field(side), detect=True)
    for count in (1, 250, 2500):
        yield "cutouts", f"{count:,} galaxies", both("cutouts", "o", images=tiles, catalog=first_rows(count))
    for count in (1, 15_000):
        yield "select", f"{count:,} rows", both("select", "o.fits", tables=first_rows(count))
        yield "match", f"{count:,} rows", both("match", "o.fits", first=first_rows(count), second=first_rows(count))
    for side in (100, 316, 1000):
        yield (
            "redshift",
            f"{side:,} px, gri",
            both("redshift", "o.fits", stamp=bright_stamp(side), z0=0.1, z=0.3, type="ltg"),
        )
    for count in (1, 1500, 15_000):
        yield "report --images", f"{count:,} rows", both("report", "o.html", catalog=classes(count), images=tiles)
    for count in (1, 40, 400):
        yield "evaluate", f"{count:,} galaxies", both("evaluate", "o", labels=labelled(count))
    for count, steps in ((40, 3), (400, 30)):
        yield (
            "train --from",
            f"{count:,} galaxies, {steps} steps",
            both("train", "o", labels=labelled(count), from_model="shipped", steps=steps),
        )
    for side, count in ((200, 1), (1000, 26), (3160, 260)):
        yield "mock", f"{side:,} px, {count} galaxies", both("mock", "o", size=side, galaxies=count)
    yield "demo", "110 galaxies", both("demo", "o")


def every_verb():
    rows = sorted(((f"`{verb}`", size, *cells) for verb, size, cells in jobs()), key=lambda row: row[0])
    show("Every verb", ["Verb", "Job", "Command, s", "Python call, s", "MB"], rows)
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
