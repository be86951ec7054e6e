"""From stamps to network input: the one way, shared by training, evaluation and classification.

A stored model depends on every number here that shapes its input, so changing one needs a new `InputSettings.kind`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from faintmorph.inference.alignment import AlignedStamps, align
from faintmorph.inference.batch import StampBatch
from faintmorph.inference.merging import MergedStamps, merge_bands, rotated_180
from faintmorph.inference.profiles import PROFILE_NUMBERS, aligned_psfs, profile_numbers
from faintmorph.runtime.errors import SettingError, require_choice

PLANES = 5

_TINY_FLUX = np.float32(1e-30)  # the least divisor for a band in its own units, which may be of any size
_PROFILE_SIZE = 64  # `profile_numbers` is laid out for stamps of this side

# Each plane of the network's input is scaled to values of order 1.
_ASINH_SCALE = 0.5
_INNER_SOFTENING = 3  # times that of the whole stamp, whose plane is to show the faint outskirts
_ASYMMETRY_SCALE, _FINE_STRUCTURE_SCALE = 4, 10
_UNSHARP_KERNEL, _UNSHARP_SIGMA = (5, 5), 1.2  # pixels of the stamp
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
    """Merge and align the stamps. Training passes `mirror`, to flip each aligned stamp at random."""
    merged = merge_bands(batch.pixels, settings.field)
    if settings.colour:
        return Preprocessed(merged, _three_bands(merged), np.tile(np.eye(2), (len(batch), 1, 1)))
    aligned = align(merged.image, settings.field, mirror)
    planes = _galaxy_planes(aligned, settings)
    if not settings.has_psf:
        # Surveys sample their seeing with 3 or 4 pixels, so the radius says how much of the profile is the PSF's.
        radii = np.clip(np.nan_to_num(batch.radii), _UNRESOLVED_RADIUS, _RESOLVED_RADIUS)
        planes[:, -1] = (_RESOLUTION_SCALE / radii - _RESOLUTION_OFFSET)[:, None, None]
        return Preprocessed(merged, planes, aligned.axes)
    psfs = aligned_psfs(batch, merged.band_weights, aligned, settings.field)
    planes[:, -1] = _stretched_inner(psfs.images, settings)
    numbers = profile_numbers(batch, aligned, psfs, merged.snr)
    return Preprocessed(merged, np.hstack([planes.reshape(len(batch), -1), numbers]), aligned.axes)


def _stretched_inner(images: np.ndarray, settings: InputSettings) -> np.ndarray:
    return _ASINH_SCALE * np.arcsinh(images / (_INNER_SOFTENING * settings.softening))


def _galaxy_planes(aligned: AlignedStamps, settings: InputSettings) -> np.ndarray:
    """The five planes, with the last left for the caller to fill."""
    inner = _stretched_inner(aligned.inner, settings)
    smoothed = np.array([cv2.GaussianBlur(image, _UNSHARP_KERNEL, _UNSHARP_SIGMA) for image in inner])
    planes = np.empty((len(inner), PLANES, *inner.shape[1:]), np.float32)
    planes[:, 0] = inner
    planes[:, 1] = np.tanh(_ASYMMETRY_SCALE * (inner - rotated_180(inner)))
    planes[:, 2] = np.tanh(_FINE_STRUCTURE_SCALE * (inner - smoothed))
    planes[:, 3] = _ASINH_SCALE * np.arcsinh(aligned.whole / settings.softening)
    return planes


def _three_bands(merged: MergedStamps) -> np.ndarray:
    """The input of Vega-Ferrero et al. (2021): three bands, each divided by its maximum.

    Fewer than three usable bands are repeated; of more, the first, middle and last are taken.
    """
    planes = np.zeros((len(merged.bands), 3, *merged.bands.shape[-2:]), np.float32)
    for three, bands, usable in zip(planes, merged.bands, merged.usable, strict=True):
        if usable.any():
            present = bands[usable]
            three[:] = present[[0, len(present) // 2, -1]]
    return planes / np.maximum(planes.max(axis=(2, 3), keepdims=True), _TINY_FLUX)
