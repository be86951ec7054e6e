"""A folder of bright mock galaxies in linear flux, with a label table that `train` and `evaluate` take."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import galsim
import numpy as np
from astropy.io import fits
from astropy.table import Table

from faintmorph.images.stamp_files import stamp_header
from faintmorph.mocksky.galaxies import draw_galaxy
from faintmorph.mocksky.rendering import moffat, render
from faintmorph.mocksky.truth import ORIGIN
from faintmorph.redshifting.des_galaxies import DES_PIXEL_SCALE, DES_ZERO_POINT, counts
from faintmorph.redshifting.fourier import noise_field
from faintmorph.redshifting.noise import Noise
from faintmorph.runtime.executors import Task, map_in_order, split_into_tasks

_STAMPS_PER_TASK = 50
_RANDOM_STREAM = 1  # tiles have another
# Bright, well-resolved galaxies, from which fainter copies can be made. Each pair is the range of a uniform draw.
_RADIUS_PIXELS, _FWHM_PIXELS, _MAGNITUDE = (8, 13), (2.2, 3.4), (14.5, 17)
_MOFFAT_BETAS = 3.0, 4.0
_NOISE_SIGMA, _NOISE_CORRELATION = 3.0, (0, 0.2)
_SIDE_IN_RADII = 14


class _Label(NamedTuple):
    """A row of labels.csv."""

    file: str
    id: str
    ltg: int
    edge_on: float
    mock: int
    kind: str
    sersic_index: float


def _write_galaxy(folder: Path, seed: int, number: int) -> _Label:
    """Write one stamp, which depends only on the seed and its number, and return its row."""
    rng = np.random.default_rng([seed, _RANDOM_STREAM, number])
    galaxy = draw_galaxy(bool(number % 2), rng)
    radius = rng.uniform(*_RADIUS_PIXELS)
    psf = moffat(rng.uniform(*_FWHM_PIXELS), rng.choice(_MOFFAT_BETAS))
    side = int(_SIDE_IN_RADII * radius)
    image = render(galsim.Convolve(galaxy.profile.dilate(radius), psf), side) * counts(rng.uniform(*_MAGNITUDE))
    image += noise_field(Noise(_NOISE_SIGMA, rng.uniform(*_NOISE_CORRELATION)), (1, side, side), rng)[0]
    name = f"mock-{seed}-{number}"
    file = f"images/{name}.fits"
    header = stamp_header(image, ["r"], zero_point=DES_ZERO_POINT, pixel_scale_arcsec=DES_PIXEL_SCALE)
    header["ORIGIN"] = ORIGIN
    fits.writeto(folder / file, image.astype(np.float32), header)
    return _Label(file, name, galaxy.ltg, galaxy.edge_on, mock=1, kind=galaxy.kind, sersic_index=galaxy.sersic_index)


def _write_galaxies(folder: Path, seed: int, numbers: range) -> list[_Label]:
    return [_write_galaxy(folder, seed, number) for number in numbers]


def write_labelled(folder: Path, count: int, seed: int, workers: int, advance: Callable[[float], None]) -> None:
    """Write images/*.fits and labels.csv, with as many early as late types."""
    (folder / "images").mkdir(parents=True)
    tasks: list[Task] = [
        partial(_write_galaxies, folder, seed, range(count)[span]) for span in split_into_tasks(count, _STAMPS_PER_TASK)
    ]
    parts = map_in_order(tasks, workers=workers, advance=lambda done: advance(done * count / len(tasks)))
    table = Table(rows=list(chain.from_iterable(parts)), names=_Label._fields, masked=True)
    for name in ("edge_on", "sersic_index"):
        table[name].mask = np.isnan(table[name])
    table.write(folder / "labels.csv")
