"""A folder of bright mock galaxies in linear flux, with a label table that `train` and `evaluate` take."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import galsim
import numpy as np
from astropy.io import fits
from astropy.table import Table

from faintmorph.mocksky.galaxies import draw_galaxy, moffat, render
from faintmorph.redshifting.des_galaxies import DES_PIXEL_SCALE, DES_ZERO_POINT, counts
from faintmorph.redshifting.fourier import noise_field
from faintmorph.redshifting.noise import Noise
from faintmorph.runtime.executors import Task, map_in_order, split_into_tasks

_PER_TASK = 50
_CARDS = {"BAND": "r", "MAGZERO": DES_ZERO_POINT, "PIXSCALE": DES_PIXEL_SCALE, "ORIGIN": "faintmorph mock"}


def _write_galaxy(folder: Path, seed: int, number: int) -> tuple[Any, ...]:
    """Write one stamp, which depends only on the seed and its number, and return its row."""
    rng = np.random.default_rng([seed, 1, number])
    galaxy = draw_galaxy(bool(number % 2), rng)
    radius = rng.uniform(8, 13)
    seen = galsim.Convolve(galaxy.profile.dilate(radius), moffat(rng.uniform(2.2, 3.4), rng.choice([3.0, 4.0])))
    side = int(14 * radius)
    image = render(seen, side) * counts(rng.uniform(14.5, 17))
    image += noise_field(Noise(3.0, rng.uniform(0, 0.2)), (1, side, side), rng)[0]
    name = f"mock-{seed}-{number}"
    fits.writeto(folder / "images" / f"{name}.fits", image.astype(np.float32), fits.Header(_CARDS))
    return f"images/{name}.fits", name, galaxy.ltg, galaxy.edge_on, 1, galaxy.kind, galaxy.sersic_index


def _write_galaxies(folder: Path, seed: int, numbers: range) -> list[tuple[Any, ...]]:
    return [_write_galaxy(folder, seed, number) for number in numbers]


def write_labelled(folder: Path, count: int, seed: int, workers: int, advance: Callable[[float], None]) -> None:
    """Write images/*.fits and labels.csv, with as many early as late types."""
    (folder / "images").mkdir(parents=True)
    tasks: list[Task] = [
        partial(_write_galaxies, folder, seed, range(count)[span]) for span in split_into_tasks(count, _PER_TASK)
    ]
    parts = map_in_order(tasks, workers=workers, advance=lambda done: advance(done * count / len(tasks)))
    names = ("file", "id", "ltg", "edge_on", "mock", "kind", "sersic_index")
    table = Table(rows=list(chain.from_iterable(parts)), names=names, masked=True)
    for name in ("edge_on", "sersic_index"):
        table[name].mask = np.isnan(table[name])
    table.write(folder / "labels.csv")
