"""Medians and sorting, for kernels. numba's own take seconds to compile, and several times as long to run."""

import numpy as np

from faintmorph.runtime.compiled import kernel

_LOWEST, _HIGHEST = -(2**31), 2**31 - 1
_VECTOR = 64  # keys are padded to a multiple of this, so that none is left over to be counted singly
_DIGIT_BITS = 8


@kernel
def _flipped(bits: np.int32) -> np.int32:
    """Turns the bits of a float32 into an integer that is in the same order as the floats are, and back again."""
    return np.int32(bits ^ (np.int32(bits >> 31) & _HIGHEST))


@kernel
def count_known(values: np.ndarray) -> int:
    """The number of values that are not NaN."""
    count = 0
    for index in range(len(values)):
        count += values[index] == values[index]
    return count


@kernel
def ranked(values: np.ndarray, rank: int) -> tuple[float, float]:
    """The float32 value of this rank, counted from 0, and the next. NaN comes last.

    The range of values is halved until it parts the two. Counting has no branches, so many are compared at a time.
    """
    keys, bits = np.empty(-(-len(values) // _VECTOR) * _VECTOR, np.int32), values.view(np.int32)
    for index in range(len(keys)):
        keys[index] = _HIGHEST
    for index in range(len(values)):
        keys[index] = _flipped(bits[index]) if values[index] == values[index] else np.int32(_HIGHEST)
    low, high, parted = _LOWEST, _HIGHEST, False
    while low < high and not parted:
        middle, count = (low + high) >> 1, np.int32(0)
        for index in range(len(keys)):
            count = np.int32(count + np.int32(keys[index] <= np.int32(middle)))
        low, high, parted = low if count > rank else middle + 1, middle if count > rank else high, count == rank + 1
    below, above, limit = np.int32(_LOWEST), np.int32(_HIGHEST), np.int32(high)
    for index in range(len(keys)):
        below = max(below, keys[index] if keys[index] <= limit else np.int32(_LOWEST))
        above = min(above, keys[index] if keys[index] > limit else np.int32(_HIGHEST))
    value, following = np.int32(_flipped(below)), np.int32(_flipped(above if parted else below))
    return np.float64(value.view(np.float32)), np.float64(following.view(np.float32))


@kernel
def median(values: np.ndarray) -> float:
    """The median of the float32 values that are not NaN; 0 if there are none."""
    count = count_known(values)
    if count == 0:
        return 0.0
    middle, following = ranked(values, (count - 1) // 2)
    return middle if count % 2 else (middle + following) / 2


@kernel
def sort_descending(indices: np.ndarray, values: np.ndarray) -> None:
    """Put int32 indices, in place, in order of the positive float32 `values` that they point to. It is a radix sort."""
    bits, spare, starts = values.view(np.int32), np.empty(len(indices), np.int32), np.empty(2**_DIGIT_BITS, np.int32)
    for shift in range(0, 32, _DIGIT_BITS):
        for digit in range(len(starts)):
            starts[digit] = 0
        for index in indices:
            starts[np.uint8(~bits[np.uint32(index)] >> shift)] += 1
        total = 0
        for digit in range(len(starts)):
            starts[digit], total = total, total + starts[digit]
        for index in indices:
            own = np.uint8(~bits[np.uint32(index)] >> shift)
            spare[np.uint32(starts[own])] = index
            starts[own] += 1
        indices, spare = spare, indices
