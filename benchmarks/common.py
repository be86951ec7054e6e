"""Timing commands, and the mock inputs that the benchmarks share."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import psutil

HERE = Path(__file__).parent
WORK = Path(os.environ.get("FAINTMORPH_BENCHMARKS", HERE / "work"))
COMMAND = [sys.executable, "-m", "faintmorph"]
TILES, PER_TILE = 6, 2600


@dataclass(frozen=True)
class Timed:
    seconds: float
    megabytes: float  # the peak of the largest process
    output: str


def timed(*command):
    """Run a command to its end, start-up included."""
    with tempfile.TemporaryFile("w+") as output:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, cwd=HERE)
        while True:
            try:
                status = process.wait(0.1)
                break
            except psutil.TimeoutExpired:
                with suppress(psutil.Error):
                    peak = max(peak, *(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        seconds = time.perf_counter() - start
        output.seek(0)
        text = output.read()
    if status:
        raise RuntimeError(f"{command} failed:\n{text[-3000:]}")
    return Timed(seconds, peak / 1e6, text)


def python(code):
    return timed(sys.executable, "-c", code)


def scratch(name):
    """A path that does not exist yet."""
    folder = WORK / "scratch"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder / name


def made(name, *arguments):
    """What a verb writes, made once and kept between runs."""
    if not (WORK / name).exists():
        timed(*COMMAND, *arguments, "-o", WORK / name)
    return WORK / name


def survey():
    """Six full mock tiles, read once so that the disk cache is warm."""
    folder = made("survey", "mock", "--tiles", TILES, "--seed", 100)
    for file in folder.rglob("*.fz"):
        file.read_bytes()
    return folder


def first_rows(count):
    """The first rows of the survey's catalogue, which lie on its first tiles."""
    from astropy.table import Table

    path = WORK / f"rows-{count}.fits"
    if not path.exists():
        Table.read(survey() / "catalog.fits")[:count].write(path)
    return path


def show(title, header, rows):
    """Print a Markdown table, each row as soon as it is ready."""
    print(f"\n### {title}\n")
    for line in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, line)) + " |", flush=True)
