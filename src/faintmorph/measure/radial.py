"""Drawing a profile that is constant on ellipses, in real or in Fourier space, from a table of its values."""

import math

import numpy as np

from faintmorph.runtime.compiled import kernel

_STEPS = 64  # of a table, for each unit of the square root of the radius
#: The radii at which a table gives its profile. They crowd towards 0, where profiles change fastest.
TABLE_RADII = (np.arange(16 * _STEPS) / _STEPS) ** 2


@kernel
def radial_image(table: np.ndarray, xx: float, xy: float, yy: float, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    """`draw_radial`, for other kernels to call."""
    image = np.empty((len(ys), len(xs)), np.float32)
    last = np.float32(len(table) - 1.001)
    for row in range(len(ys)):
        line, constant, linear = image[row], np.float32(yy * ys[row] ** 2), np.float32(2 * xy * ys[row])
        for column in range(len(xs)):  # apart from the look-up, so that the square roots are taken many at a time
            squared = abs((np.float32(xx) * xs[column] + linear) * xs[column] + constant)
            line[column] = math.sqrt(math.sqrt(squared)) * np.float32(_STEPS)
        for column in range(len(xs)):
            place = line[column] if line[column] < last else last
            index = np.uint32(place)  # unsigned, so that numba does not check for an index from the end
            line[column] = table[index] + (place - np.float32(index)) * (table[index + np.uint32(1)] - table[index])
    return image


def draw_radial(table: np.ndarray, form: tuple[float, float, float], ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    """The profile on the grid of these float32 coordinates, shaped (y, x).

    `table` holds its float32 values at `TABLE_RADII`. With `form` = (a, b, c), the radius is given by
    r² = a x² + 2 b x y + c y². Beyond the table the profile keeps its last value.
    """
    return radial_image(table, float(form[0]), float(form[1]), float(form[2]), ys, xs)
