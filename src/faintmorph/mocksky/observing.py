"""What observing does to a mock scene: noise, saturation, bad columns and holes in coverage."""

from typing import NamedTuple

import numpy as np

from faintmorph.images.surveys import built_in
from faintmorph.mocksky.psf_field import PsfField
from faintmorph.mocksky.scene import Scene
from faintmorph.mocksky.tile_recipe import BANDS
from faintmorph.redshifting.des_galaxies import DES_PIXEL_SCALE, DES_ZERO_POINT
from faintmorph.redshifting.fourier import noise_field
from faintmorph.redshifting.noise import Noise
from faintmorph.redshifting.simulation import depth_sigma
from faintmorph.runtime.executors import split_into_tasks

Box = tuple[slice, slice]

_NOISE_SCATTER = 0.85, 1.15  # of one coadd's noise, relative to the survey's median
_STRIP_ROWS = 1000  # noise is drawn in strips, to save memory
_PIXELS_PER_BAD_COLUMN, _WIDEST_BAD_COLUMN = 400, 3
_BAD_COLUMN_LENGTH = 1 / 20, 1 / 3  # of the tile's side
_HOLES, _HOLE_HEIGHT, _HOLE_WIDTH = 3, 1 / 25, 1 / 30
# Real weights vary smoothly, with fine scatter, which is what makes them slow to decompress.
_WEIGHT_SCATTER, _WEIGHT_RIPPLE, _RIPPLE_PIXELS_PER_RADIAN = 0.004, 0.03, 700


class Planes(NamedTuple):
    """One band of a coadd: SCI, MSK and WGT."""

    science: np.ndarray
    mask: np.ndarray
    weight: np.ndarray


def pixel_noise(depth: float | None, psf_field: PsfField, rng: np.random.Generator) -> dict[str, float]:
    """The scatter of one pixel in each band.

    A `depth` in r holds at the tile's central seeing. With none, the noise is near DES's, whatever the seeing.
    """
    des, sigma = built_in()["des"], {}
    for band in BANDS:
        if depth is None:
            median = depth_sigma(des.band_depth[band], des.band_seeing_arcsec[band] / DES_PIXEL_SCALE, DES_ZERO_POINT)
            sigma[band] = median * rng.uniform(*_NOISE_SCATTER)
        else:
            band_depth = depth + des.band_depth[band] - des.band_depth["r"]
            sigma[band] = depth_sigma(band_depth, psf_field.central_fwhm_arcsec[band] / DES_PIXEL_SCALE, DES_ZERO_POINT)
    return sigma


def draw_holes(side: int, rng: np.random.Generator) -> list[Box]:
    """Boxes that no exposure covers."""
    height, width = int(side * _HOLE_HEIGHT), int(side * _HOLE_WIDTH)
    return [(slice(y, y + height), slice(x, x + width)) for y, x in rng.integers(0, side, (_HOLES, 2))]


def _interpolate_bad_columns(science: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> None:
    side = len(science)
    for _ in range(max(1, side // _PIXELS_PER_BAD_COLUMN)):
        x, y = rng.integers(1, side - _WIDEST_BAD_COLUMN - 1), rng.integers(0, side)
        rows = slice(y, y + int(side * rng.uniform(*_BAD_COLUMN_LENGTH)))
        columns = slice(x, x + rng.integers(1, _WIDEST_BAD_COLUMN + 1))
        mask[rows, columns] = 1
        science[rows, columns] = (science[rows, x - 1, None] + science[rows, columns.stop, None]) / 2


def _weight_map(side: int, sigma: float, rng: np.random.Generator) -> np.ndarray:
    weight = rng.random((side, side), np.float32)
    weight *= _WEIGHT_SCATTER / sigma**2
    weight += (1 + _WEIGHT_RIPPLE * np.sin(np.arange(side, dtype=np.float32) / _RIPPLE_PIXELS_PER_RADIAN)) / sigma**2
    return weight


def observe(scene: Scene, band: str, holes: list[Box], rng: np.random.Generator) -> Planes:
    """One band's planes. To save memory, its noiseless image is taken out of the scene."""
    science = scene.images.pop(band)
    noise = Noise(scene.sigma[band], built_in()["des"].noise_correlation)
    for rows in split_into_tasks(scene.side, _STRIP_ROWS):
        science[rows] += noise_field(noise, (1, rows.stop - rows.start, scene.side), rng)[0]
    mask = np.zeros(science.shape, np.int32)
    for core in scene.saturated_cores[band]:
        if core.flat:
            science[core.pixels] = scene.saturation_level[band]
        if core.masked:
            mask[core.pixels] = 1
    _interpolate_bad_columns(science, mask, rng)
    weight = _weight_map(scene.side, scene.sigma[band], rng)
    for hole in holes:
        science[hole] = weight[hole] = mask[hole] = 0
    return Planes(science, mask, weight)
