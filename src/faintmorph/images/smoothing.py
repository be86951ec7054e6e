"""Smoothing small images, and filling their gaps. These are kernels, for float32 arrays (y, x) in C order."""

import math

import numpy as np

from faintmorph.runtime.compiled import INFINITY, NAN, kernel, vector_kernel


def gaussian_taps(count: int, sigma: float) -> tuple[np.float32, ...]:
    """An odd `count` of weights for `blur`, which add up to 1."""
    taps = np.exp(-0.5 * ((np.arange(count) - count // 2) / sigma) ** 2)
    return tuple((taps / taps.sum()).astype(np.float32))


_FILLING_TAPS = gaussian_taps(9, 1.5)
_LEAST_WEIGHT = 0.1  # of known pixels around a gap; with less, what fills it fades to the sky
_WIDEST_BRIDGE = 20  # pixels


@kernel
def _mirrored(index: int, length: int) -> int:
    """An index a little beyond either end, reflected in the end pixel."""
    return min(abs(length - 1 - abs(length - 1 - abs(index))), length - 1)


@vector_kernel
def blur(image: np.ndarray, taps: tuple[np.float32, ...], out: np.ndarray) -> None:
    """Convolve with `taps` along both axes. Unknown pixels count as 0, and beyond its edges the image is mirrored."""
    (height, width), reach = image.shape, len(taps) // 2
    line = np.empty(width + 2 * reach, np.float32)
    for row in range(height if width else 0):
        for column in range(width):
            total = np.float32(0)
            for tap in range(len(taps)):
                value = image[np.uintp(_mirrored(row + tap - reach, height)), column]
                total += taps[tap] * (value if abs(value) < INFINITY else np.float32(0))
            line[column + reach] = total
        for step in range(1, reach + 1):
            line[reach - step] = line[reach + _mirrored(-step, width)]
            line[reach + width - 1 + step] = line[reach + _mirrored(width - 1 + step, width)]
        for column in range(width):
            total = np.float32(0)
            for tap in range(len(taps)):
                total += taps[tap] * line[column + tap]
            out[row, column] = total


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
    blur(stamp, _FILLING_TAPS, light)
    blur(known, _FILLING_TAPS, weight)
    for row in range(height):
        for column in range(width):
            if not known[row, column]:
                stamp[row, column] = light[row, column] / max(weight[row, column], _LEAST_WEIGHT)


@kernel
def bridge_gaps(image: np.ndarray) -> None:
    """Interpolate, in place, across unknown pixels along their row or column, whichever gap is shorter.

    A masked column then no longer cuts a source in two. Wide gaps, and those that reach the edge, are left as NaN.
    """
    (height, width), values = image.shape, image.reshape(image.size)
    shortest = np.empty(image.size, np.uint8)  # the gap that each pixel was bridged across; 0 if it was known
    for index in range(len(values)):
        is_known = abs(values[index]) < INFINITY
        shortest[index], values[index] = (0, values[index]) if is_known else (_WIDEST_BRIDGE, NAN)
    for lines, length, across, along in ((height, width, width, np.int64(1)), (width, height, np.int64(1), width)):
        for line in range(lines):
            start, last = line * across, -1
            for end in range(length):
                if shortest[np.uint64(start + end * along)]:
                    continue
                if last >= 0 and 1 < end - last < _WIDEST_BRIDGE:
                    first = values[start + last * along]
                    slope = (values[start + end * along] - first) / (end - last)
                    for gap in range(last + 1, end):
                        at = start + gap * along
                        if end - last < shortest[at]:
                            values[at], shortest[at] = first + slope * (gap - last), end - last
                last = end
