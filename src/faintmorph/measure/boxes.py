"""The box of pixels that a source is measured in: binned if asked, with its sky removed and its sources marked."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faintmorph.images.gaps import bridge_gaps, is_known_at
from faintmorph.images.regions import Pixels
from faintmorph.images.resampling import read_binned
from faintmorph.measure import segmentation
from faintmorph.measure.background import BLOCK, NOISE_FLOOR, Background, measure_background, pixel_noise
from faintmorph.measure.segmentation import SMOOTHED_NOISE, Segmentation

Position = tuple[float, float]  #: (x, y), in 0-based pixels

BOX = 96  # pixels a side
_SKY_FRACTION = 0.3
_SKY_CLIP, _SKY_PASSES = 3.0, 2  # smoothed pixels this many sigma above an uneven sky are left out, this many times
_UNEVEN_SIGMA = 3.0  # a sky whose blocks scatter this much more than its noise has light on it


@dataclass(frozen=True)
class Box:
    """The sky-subtracted pixels around a position, `step` image pixels to each, and the sources in them."""

    pixels: np.ndarray
    left: float  #: where the centre of the first pixel lies on the image
    bottom: float
    step: int
    background: Background
    segments: Segmentation
    centre_known: bool
    image: Pixels  #: the band that it was cut from

    @cached_property
    def pixel_noise(self) -> float:
        """See `background.pixel_noise`. Where that is 0, as in an image of coarse levels, it is the blocks'."""
        return pixel_noise(self.pixels) or self.background.noise

    def from_image(self, x: float, y: float) -> Position:
        """An image position in the box's own pixels."""
        return (x - self.left) / self.step, (y - self.bottom) / self.step


def _corner(x: float, y: float, step: int) -> tuple[int, int]:
    """Where the box about a position begins. Boxes lie on a lattice, so near positions share theirs."""
    lattice, half = BLOCK * step, step * BOX // 2
    return lattice * round(x / lattice) - half, lattice * round(y / lattice) - half


def same_box(one: Position, other: Position) -> bool:
    """Whether the boxes about two positions, at the image's own resolution, hold the same pixels."""
    return _corner(*one, 1) == _corner(*other, 1)


def _read_box(image: Pixels, x: float, y: float, step: int) -> tuple[np.ndarray, float, float]:
    """The box's pixels, and the position of the first."""
    left, bottom = _corner(x, y, step)
    rows = slice(max(bottom, 0), min(max(bottom + step * BOX, 0), image.shape[0]))
    columns = slice(max(left, 0), min(max(left + step * BOX, 0), image.shape[1]))
    return read_binned(image, rows, columns, step), columns.start + (step - 1) / 2, rows.start + (step - 1) / 2


def _sky_between_sources(pixels: np.ndarray, smoothed: np.ndarray, noise: float) -> np.float32:
    """How far the true sky lies above the level that was subtracted, where a neighbour covers the box's outskirts."""
    values, level = np.sort(smoothed[::2, ::2][np.isfinite(pixels[::2, ::2])]), np.float32(0)
    for _ in range(_SKY_PASSES):
        below = int(np.searchsorted(values, level + _SKY_CLIP * SMOOTHED_NOISE * noise))
        level = values[below // 2] if below else level
    return level


def is_uneven(background: Background) -> bool:
    """Whether a box's sky has light on it, from a gradient or a neighbour."""
    return background.unevenness > _UNEVEN_SIGMA * background.noise / BLOCK


def look(image: Pixels, x: float, y: float, step: int) -> tuple[Box, np.ndarray]:
    """The box about a position, and its smoothed pixels."""
    pixels, left, bottom = _read_box(image, x, y, step)
    position = (x - left) / step, (y - bottom) / step
    background = measure_background(pixels, position, sky_fraction=_SKY_FRACTION)
    centre_known = is_known_at(pixels, *position)
    pixels -= np.float32(background.sky)
    bridge_gaps(pixels)
    smoothed = segmentation.smooth(pixels) if pixels.size else pixels
    noise = max(background.noise, NOISE_FLOOR * float(smoothed.max(initial=0)))
    background = background._replace(noise=noise)
    if is_uneven(background):
        excess = _sky_between_sources(pixels, smoothed, noise)
        pixels, smoothed = pixels - excess, smoothed - excess
        background = background._replace(sky=background.sky + float(excess))
    segments = segmentation.segment(smoothed, noise)
    return Box(pixels, left, bottom, step, background, segments, centre_known, image), smoothed
