"""From stamps to network input: the one way, shared by training, evaluation and classification.

A stored model depends on every number here that shapes its input, so changing one needs a new `InputSettings.kind`.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from faintmorph.images.smoothing import blur, gaussian_taps
from faintmorph.inference.alignment import align
from faintmorph.inference.batch import StampBatch
from faintmorph.inference.merging import MergedStamps, merge_bands
from faintmorph.inference.profiles import PROFILE_NUMBERS, aligned_psfs, profile_numbers
from faintmorph.runtime.compiled import kernel
from faintmorph.runtime.errors import SettingError, require_choice

PLANES = 5

_TINY_FLUX = np.float32(1e-30)  # the least divisor for a band in its own units, which may be of any size
_PROFILE_SIZE = 64  # `profile_numbers` is laid out for stamps of this side
_SIZES = range(16, 257, 4)  # a stamp is binned by 4; a batch of larger ones would take gigabytes
_LEAST_FIELD, _LEAST_RADIUS = 4, 4  # half-light radii and pixels: with less, a ring that gives a status bit is empty
_SOFTENING_LIMITS = (1e-6, 1e6)

# Each plane of the network's input is scaled to values of order 1.
_ASINH_SCALE = 0.5
_INNER_SOFTENING = 3  # times that of the whole stamp, whose plane is to show the faint outskirts
_ASYMMETRY_SCALE, _FINE_STRUCTURE_SCALE = np.float32(4), np.float32(10)
_UNSHARP_TAPS = gaussian_taps(5, 1.2)  # in pixels of the stamp
_RESOLUTION_SCALE, _RESOLUTION_OFFSET = 7.4, 1.5
_UNRESOLVED_RADIUS, _RESOLVED_RADIUS = 1.5, 8.0  # pixels; the network is told of no radius outside this range


@dataclass(frozen=True)
class InputSettings:
    """How a model wants its input. Stored in the model folder.

    A stamp is `field` half-light radii across and `size` pixels on a side. There are three kinds of input:

    - "with PSF": the bands are merged and turned so that the major axis lies along x. The network sees five planes of
      half the stamp's size: the inner half, its departure from point symmetry, its fine structure, the whole stamp
      binned, and the PSF. They are flattened, and followed by `profile_numbers`.
    - "aligned": the five planes alone, with a constant that tells how few pixels the galaxy spans in place of the PSF.
    - "paper": three bands, each divided by its maximum.
    """

    kind: str = "with PSF"
    size: int = 64
    field: float = 11.4
    softening: float = 0.1

    def __post_init__(self) -> None:
        require_choice("kind of network input", self.kind, ("with PSF", "aligned", "paper"))
        if self.has_psf and self.size != _PROFILE_SIZE:
            raise SettingError(f"the input {self.kind!r} needs stamps of {_PROFILE_SIZE} pixels, not {self.size}")
        if self.size not in _SIZES:
            raise SettingError(f"size must be a multiple of {_SIZES.step} from {_SIZES[0]} to {_SIZES[-1]} pixels")
        if not _LEAST_FIELD <= self.field <= self.size / _LEAST_RADIUS:
            raise SettingError(f"field must be from {_LEAST_FIELD} to {self.size // _LEAST_RADIUS} half-light radii")
        if not _SOFTENING_LIMITS[0] <= self.softening <= _SOFTENING_LIMITS[1]:
            raise SettingError(f"softening must be from {_SOFTENING_LIMITS[0]:g} to {_SOFTENING_LIMITS[1]:g}")

    @property
    def colour(self) -> bool:
        """Whether the network sees the bands apart."""
        return self.kind == "paper"

    @property
    def has_psf(self) -> bool:
        """Whether the network is told the PSF."""
        return self.kind == "with PSF"

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one galaxy's input."""
        side = self.size // 2
        if self.has_psf:
            return (PLANES * side * side + PROFILE_NUMBERS,)
        return (3, self.size, self.size) if self.colour else (PLANES, side, side)


class Preprocessed(NamedTuple):
    """A batch of n galaxies, ready for the networks."""

    merged: MergedStamps
    network_input: np.ndarray  #: float32, shaped (n, *settings.shape)
    axes: np.ndarray  #: (n, 2, 2): its columns are the x and y axes of what the networks see, on the image


def preprocess(batch: StampBatch, settings: InputSettings, mirror: np.random.Generator | None = None) -> Preprocessed:
    """Merge and align all the stamps. Training passes `mirror`, to flip each aligned stamp at random."""
    merged = merge_stamps(batch, settings)
    return Preprocessed(merged, *input_of_rows(batch, merged, np.arange(len(batch)), settings, mirror))


def merge_stamps(batch: StampBatch, settings: InputSettings) -> MergedStamps:
    """The first step, which gives the S/N and all that the status bits need."""
    return merge_bands(batch.pixels, settings.field, keep_bands=settings.colour)


def input_of_rows(
    batch: StampBatch,
    merged: MergedStamps,
    rows: np.ndarray,
    settings: InputSettings,
    mirror: np.random.Generator | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The second step, for those rows that the networks are to see: the input and the axes of `Preprocessed`."""
    if settings.colour:
        return _three_bands(merged, rows), np.tile(np.eye(2), (len(rows), 1, 1))
    aligned = align(merged, rows, settings.field, mirror)
    values = np.empty((len(rows), math.prod(settings.shape)), np.float32)
    area = aligned.inner[0].size
    inner, asymmetry, fine_structure, whole, last = (values[:, at * area : (at + 1) * area] for at in range(PLANES))
    _stretch(aligned.inner, _INNER_SOFTENING * settings.softening, inner)
    _add_details(values, aligned.inner.shape[-1])
    np.tanh(asymmetry, out=asymmetry)
    np.tanh(fine_structure, out=fine_structure)
    _stretch(aligned.whole, settings.softening, whole)
    if settings.has_psf:
        psfs = aligned_psfs(batch, merged, rows, aligned, settings.field)
        _stretch(psfs.images, _INNER_SOFTENING * settings.softening, last)
        values[:, PLANES * area :] = profile_numbers(batch, merged, rows, aligned, psfs)
    else:
        # Surveys sample their seeing with 3 or 4 pixels, so the radius says how much of the profile is the PSF's.
        radii = np.clip(np.nan_to_num(batch.radii[rows]), _UNRESOLVED_RADIUS, _RESOLVED_RADIUS)
        last[:] = (_RESOLUTION_SCALE / radii - _RESOLUTION_OFFSET)[:, None]
    return values.reshape(len(rows), *settings.shape), aligned.axes


def _stretch(images: np.ndarray, softening: float, out: np.ndarray) -> None:
    """Fill `out`, which is (n, pixel), with the stretched images."""
    scaled = images.reshape(out.shape) * np.float32(1 / softening)
    np.multiply(np.arcsinh(scaled, out=scaled), _ASINH_SCALE, out=out)


@kernel
def _add_details(values: np.ndarray, side: int) -> None:
    """From the first plane of each row, fill the next two: its asymmetry and its fine structure, before their tanh."""
    area = side * side
    inner, smoothed = np.empty((side, side), np.float32), np.empty((side, side), np.float32)
    for galaxy in range(len(values)):
        planes = values[galaxy]
        for row in range(side):
            for column in range(side):
                inner[row, column] = planes[np.uintp(row * side + column)]
        blur(inner, _UNSHARP_TAPS, smoothed)
        for row in range(side):
            for column in range(side):
                value, opposite = inner[row, column], inner[side - 1 - row, np.uintp(side - 1 - column)]
                at = row * side + column
                planes[np.uintp(area + at)] = _ASYMMETRY_SCALE * (value - opposite)
                planes[np.uintp(2 * area + at)] = _FINE_STRUCTURE_SCALE * (value - smoothed[row, column])


def _three_bands(merged: MergedStamps, rows: np.ndarray) -> np.ndarray:
    """The input of Vega-Ferrero et al. (2021): three bands, each divided by its maximum.

    Fewer than three usable bands are repeated; of more, the first, middle and last are taken.
    """
    assert merged.bands is not None
    usable = merged.usable[rows]
    count = usable.sum(axis=1)
    usable_first = np.argsort(~usable, axis=1, stable=True)
    chosen = np.take_along_axis(usable_first, np.column_stack([0 * count, count // 2, count - 1]), axis=1)
    planes = merged.bands[rows[:, None], chosen]  # with no usable band, all are 0
    return planes / np.maximum(planes.max(axis=(2, 3), keepdims=True), _TINY_FLUX)
