"""The filter under which sources are sought, and bridging the narrow gaps that would cut them in two."""

import numpy as np

from faintmorph.runtime.compiled import INFINITY, NAN, kernel

#: The filter is (1, 4, 6, 4, 1) / 16 along each axis: a sigma of 1 pixel, near enough to any survey's stars.
#: It multiplies the scatter of white noise by this.
SMOOTHED_NOISE = 70 / 256
_WIDEST_BRIDGE = 20  # pixels


@kernel
def _mirrored(index: int, length: int) -> np.uint64:
    """An index up to 2 beyond either end, reflected in the end pixel."""
    index = abs(index)
    return np.uint64(index if index < length else min(abs(2 * length - 2 - index), length - 1))


@kernel
def _known(value: np.float32) -> np.float32:
    return value if abs(value) < INFINITY else np.float32(0)


@kernel
def _binomial(a: np.float32, b: np.float32, c: np.float32, d: np.float32, e: np.float32) -> np.float32:
    return (a + e) * np.float32(1 / 16) + (b + d) * np.float32(4 / 16) + c * np.float32(6 / 16)


@kernel
def smooth_into(image: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with a sky-subtracted float32 image, smoothed. Unknown pixels count as sky."""
    height, width = image.shape
    line = np.empty(width + 4, np.float32)
    for row in range(height if width else 0):
        a, b = _mirrored(row - 2, height), _mirrored(row - 1, height)
        d, e = _mirrored(row + 1, height), _mirrored(row + 2, height)
        for x in range(width):
            line[x + 2] = _binomial(
                _known(image[a, x]),
                _known(image[b, x]),
                _known(image[row, x]),
                _known(image[d, x]),
                _known(image[e, x]),
            )
        for beyond in (-2, -1, width, width + 1):
            line[beyond + 2] = line[np.int64(_mirrored(beyond, width)) + 2]
        for x in range(width):
            out[row, x] = _binomial(line[x], line[x + 1], line[x + 2], line[x + 3], line[x + 4])


def smooth(image: np.ndarray) -> np.ndarray:
    """The same, as a new array."""
    smoothed = np.empty(image.shape, np.float32)
    smooth_into(np.require(image, np.float32, ["C", "W"]), smoothed)
    return smoothed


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
