"""Smoothing small images, and filling their gaps. These are kernels, for float32 arrays (y, x) in C order."""

import math

import numpy as np

from faintmorph.runtime.compiled import kernel, vector_kernel


def gaussian_taps(count: int, sigma: float) -> np.ndarray:
    """An odd `count` of weights for `blur`, which add up to 1."""
    taps = np.exp(-0.5 * ((np.arange(count) - count // 2) / sigma) ** 2)
    return (taps / taps.sum()).astype(np.float32)


_FILLING_TAPS = gaussian_taps(9, 1.5)
_LEAST_WEIGHT = 0.1  # of known pixels around a gap; with less, what fills it fades to the sky


@vector_kernel
def blur(image: np.ndarray, taps: np.ndarray, out: np.ndarray) -> None:
    """Convolve with `taps` along both axes. Beyond its edges the image is mirrored about its outermost pixels."""
    (height, width), reach = image.shape, len(taps) // 2
    line = np.empty(width + 2 * reach, np.float32)
    for row in range(height):
        for column in range(len(line)):
            line[column] = 0
        for tap in range(len(taps)):
            source, weight = max(height - 1 - abs(height - 1 - abs(row + tap - reach)), 0), taps[tap]
            for column in range(width):
                line[np.uintp(reach + column)] += weight * image[source, column]
        for step in range(1, reach + 1):
            inward, end = min(step, width - 1), reach + width - 1
            line[reach - step], line[end + step] = line[reach + inward], line[end - inward]
        for column in range(width):
            out[row, column] = 0
        for tap in range(len(taps)):
            weight = taps[tap]
            for column in range(width):
                out[row, column] += weight * line[np.uintp(tap + column)]


@kernel
def fill_gaps(stamp: np.ndarray) -> None:
    """Fill NaN pixels, in place, from the point opposite, else from the pixels around, else with sky."""
    height, width = stamp.shape
    left = 0
    for row in range(height):
        for column in range(width):
            if math.isnan(stamp[row, column]):
                stamp[row, column] = stamp[height - 1 - row, width - 1 - column]
                left += math.isnan(stamp[row, column])
    if not left:
        return
    known = np.empty(stamp.shape, np.float32)
    light, weight = np.empty(stamp.shape, np.float32), np.empty(stamp.shape, np.float32)
    for row in range(height):
        for column in range(width):
            known[row, column] = not math.isnan(stamp[row, column])
            if not known[row, column]:
                stamp[row, column] = 0
    taps = _FILLING_TAPS.copy()  # a kernel's constants are read-only, for which `blur` would be compiled again
    blur(stamp, taps, light)
    blur(known, taps, weight)
    for row in range(height):
        for column in range(width):
            if not known[row, column]:
                stamp[row, column] = light[row, column] / max(weight[row, column], _LEAST_WEIGHT)
