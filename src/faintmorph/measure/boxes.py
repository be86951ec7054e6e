"""The box of pixels that a source is measured in: binned if asked, and with its sky removed."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from faintmorph.images.coverage import centre_is_known
from faintmorph.images.places import Places, clipped_bounds
from faintmorph.images.pyramid import Pyramid, read_at_scale
from faintmorph.images.smoothing import blur, bridge_gaps
from faintmorph.measure.background import BLOCK, NOISE_FLOOR, Background, background_of, pixel_noise
from faintmorph.measure.ranks import ranked
from faintmorph.measure.segmentation import SMOOTHED_NOISE, SMOOTHING
from faintmorph.runtime.compiled import INFINITY, kernel

Position = tuple[float, float]  #: (x, y), in 0-based pixels

BOX = 96  # pixels a side
_SKY_FRACTION = 0.3
_SKY_CLIP, _SKY_PASSES = 3.0, 2  # smoothed pixels this many sigma above an uneven sky are left out, this many times
_UNEVEN_SIGMA = 3.0  # a sky whose blocks scatter this much more than its noise has light on it

#: What is known of a box beside its pixels; see `Box`. It is `uneven` if its sky has a gradient or a neighbour on it.
FRAME = np.dtype(
    [
        *[(name, "f8") for name in ("left", "bottom", *Background._fields, "pixel_noise")],
        *[(name, "i8") for name in ("step", "height", "width")],
        *[(name, "?") for name in ("centre_known", "uneven")],
    ],
    align=True,
)


@dataclass(frozen=True)
class Box:
    """The sky-subtracted pixels around a position, `step` image pixels to each."""

    pixels: np.ndarray
    left: float  #: where the centre of the first pixel lies on the image
    bottom: float
    step: int
    background: Background
    pixel_noise: float  #: see `background.pixel_noise`. Where that is 0, as in an image of coarse levels, the blocks'
    image: Pyramid  #: the band that it was cut from

    def from_image(self, x: float, y: float) -> Position:
        """An image position in the box's own pixels."""
        return (x - self.left) / self.step, (y - self.bottom) / self.step


@kernel
def shaped(pixels: np.ndarray, frame: np.void) -> np.ndarray:
    """A box's pixels (y, x), from its row of `Boxes.pixels` or of an array like it."""
    return pixels[: frame["height"] * frame["width"]].reshape(frame["height"], frame["width"])


@kernel
def in_box(frame: np.void, x: float, y: float) -> Position:
    """An image position in a box's own pixels."""
    return (x - frame["left"]) / frame["step"], (y - frame["bottom"]) / frame["step"]


@dataclass(frozen=True)
class Boxes:
    """The boxes about n places. One that is cut by its image's edge fills only the start of its row of `pixels`."""

    places: Places[Pyramid]
    frames: np.ndarray  #: a `FRAME` for each
    pixels: np.ndarray  #: (n, BOX * BOX)

    def __getitem__(self, row: int) -> Box:
        frame, image = self.frames[row], self.places.images[self.places.image_of[row]]
        left, bottom, sky, noise, unevenness, single, step, height, width, *_ = frame.tolist()
        pixels = self.pixels[row, : height * width].reshape(height, width)
        return Box(pixels, left, bottom, step, Background(sky, noise, unevenness), single, image)

    def take(self, rows: np.ndarray) -> Boxes:
        """A copy of these rows."""
        return Boxes(self.places[rows], self.frames[rows], self.pixels[rows])

    def put(self, rows: np.ndarray, other: Boxes, chosen: np.ndarray) -> None:
        """Replace these rows by the `chosen` ones of other boxes, which are of the same list of images."""
        self.places.image_of[rows] = other.places.image_of[chosen]
        self.frames[rows], self.pixels[rows] = other.frames[chosen], other.pixels[chosen]


def corner(at: Any, step: int = 1) -> Any:
    """Where the box about an x, or a y, begins. Boxes lie on a lattice, so near positions share theirs."""
    return BLOCK * step * np.rint(at / (BLOCK * step)) - step * BOX // 2


@kernel
def _sky_between_sources(pixels: np.ndarray, smoothed: np.ndarray, noise: float) -> float:
    """How far the true sky lies above the level that was subtracted, where a neighbour covers the box's outskirts."""
    values, count, level = np.empty(pixels.size, np.float32), 0, 0.0
    for row in range(0, pixels.shape[0], 2):
        for column in range(0, pixels.shape[1], 2):
            values[count] = smoothed[row, column]
            count += math.isfinite(pixels[row, column])
    for _ in range(_SKY_PASSES):
        below = 0
        for index in range(count):
            below += values[index] < level + _SKY_CLIP * SMOOTHED_NOISE * noise
        level = ranked(values[:count], below // 2)[0] if below else level
    return level


@kernel
def _subtract(values: np.ndarray, level: float) -> bool:
    """Subtract a level in place, and say whether any value is unknown."""
    gaps = False
    for index in range(len(values)):
        values[index] -= np.float32(level)
        gaps |= not abs(values[index]) < INFINITY
    return gaps


@kernel
def _brightest(values: np.ndarray) -> float:
    """The largest value, or 0. Positive floats are in the order of their bits, which are quicker to compare."""
    bits, largest = values.view(np.int32), np.int32(0)
    for index in range(len(bits)):
        largest = max(largest, bits[index])
    return np.float64(np.int32(largest).view(np.float32))


@kernel
def _subtract_skies(boxes: np.ndarray, frames: np.ndarray, xs: np.ndarray, ys: np.ndarray, out: np.ndarray) -> None:
    """Subtract each box's sky in place, and complete its frame. `out` is filled with the smoothed pixels."""
    for row, frame in enumerate(frames):
        pixels, smoothed, (x, y) = shaped(boxes[row], frame), shaped(out[row], frame), in_box(frame, xs[row], ys[row])
        sky, noise, frame["unevenness"] = background_of(pixels, x, y, _SKY_FRACTION, 0.0)
        frame["centre_known"] = centre_is_known(pixels, x, y)
        if _subtract(boxes[row][: pixels.size], sky):
            bridge_gaps(pixels)
        blur(pixels, SMOOTHING, smoothed)
        noise = max(noise, NOISE_FLOOR * _brightest(out[row][: pixels.size]))
        frame["uneven"] = frame["unevenness"] > _UNEVEN_SIGMA * noise / BLOCK
        if frame["uneven"]:
            excess = _sky_between_sources(pixels, smoothed, noise)
            _subtract(boxes[row][: pixels.size], excess)
            blur(pixels, SMOOTHING, smoothed)
            sky += excess
        single = pixel_noise(pixels)
        frame["sky"], frame["noise"], frame["pixel_noise"] = sky, noise, single if single else noise


def look(places: Places[Pyramid], step: int = 1) -> tuple[Boxes, np.ndarray]:
    """The box about each place, and their smoothed pixels."""
    shapes, side = places.each(lambda image: image.shape), step * BOX
    bounds = clipped_bounds(shapes, corner(places.x, step), corner(places.y, step), side, side)
    pixels, smoothed = (np.empty((len(places), BOX * BOX), np.float32) for _ in range(2))
    frames = np.zeros(len(places), FRAME)
    frames["height"], frames["width"] = read_at_scale(places, bounds, step, pixels).T
    frames["step"], (frames["bottom"], frames["left"]) = step, bounds[:, ::2].T + (step - 1) / 2
    _subtract_skies(pixels, frames, places.x, places.y, smoothed)
    return Boxes(places[np.arange(len(places))], frames, pixels), smoothed
