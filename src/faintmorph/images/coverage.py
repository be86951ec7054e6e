"""Whether an image has data at a position."""

import math

import numpy as np

from faintmorph.images.regions import Pixels
from faintmorph.runtime.compiled import kernel

_REACH, _MOSTLY = 2, 0.7


@kernel
def centre_is_known(image: np.ndarray, x: float, y: float) -> bool:
    """Whether most of the 5 x 5 pixels about a position are known."""
    known = count = 0
    for row in range(max(int(y + 0.5) - _REACH, 0), min(int(y + 0.5) + _REACH + 1, image.shape[0])):
        for column in range(max(int(x + 0.5) - _REACH, 0), min(int(x + 0.5) + _REACH + 1, image.shape[1])):
            known, count = known + math.isfinite(image[row, column]), count + 1
    return known > _MOSTLY * count


def is_known_at(image: Pixels, x: float, y: float) -> bool:
    """The same for an image that is not in memory, or not float32."""
    left, bottom = (max(int(at) - _REACH, 0) for at in (x, y))  # not `read_box`: what is off the image does not count
    part = np.array(image[bottom : bottom + 2 * _REACH + 2, left : left + 2 * _REACH + 2], np.float32, order="C")
    return centre_is_known(part, float(x - left), float(y - bottom))
