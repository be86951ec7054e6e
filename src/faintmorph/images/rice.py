"""Decoding the Rice codes of tile-compressed FITS (FITS Standard 4.0, section 10.4.1).

A tile begins with its first pixel. The differences between successive pixels follow, each folded into a number that is
not negative. They come in blocks, each led by a selector that says how many low bits of a number are stored as they
are. The rest of it goes before them in unary: that many zeros, then a one. Positions are in bits from the heap's start.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from faintmorph.runtime.compiled import kernel

Lanes = tuple[int, int, int, int]

_LANES = 4  # a code cannot be found until the one before it is read, so this many tiles are read side by side
_WINDOW_BITS = 57  # of the 64 that are loaded, since a position may lie 7 bits into its byte
_MOST_BYTES_A_PIXEL = 8  # in `_four_lanes`, selectors included, and as many as one load takes


def _count_leading_zeros(_typing: Any, _word: Any) -> Any:
    """The type and the code of the processor's own instruction. It gives 64 for a word of 0."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctlz(arguments[0], context.get_constant(types.boolean, False))

    return types.int64(types.uint64), generate


_leading_zeros: Any = intrinsic(_count_leading_zeros)


@kernel
def _window(heap: np.ndarray, position: int) -> np.uint64:
    """The bits from a position on. Eight bytes must remain. The compiler makes one load of this loop."""
    first, word = np.uint64(position >> 3), np.uint64(0)
    for byte in range(8):
        word = word << np.uint64(8) | np.uint64(heap[first + np.uint64(byte)])
    return word << np.uint64(position & 7)


@kernel
def _padded_window(heap: np.ndarray, position: int) -> np.uint64:
    """The same at any position, as if zeros followed the heap."""
    first, word = position >> 3, np.uint64(0)
    if first + 8 <= len(heap):
        return _window(heap, position)
    for byte in range(first, len(heap)):
        word |= np.uint64(heap[byte]) << np.uint64(56 - 8 * (byte - first))
    return word << np.uint64(position & 7)


@kernel
def _top(word: np.uint64, bits: int) -> Any:
    """The highest 1 to 64 bits of a word."""
    return np.int64(word >> np.uint64(-bits & 63))


@kernel
def _code(word: np.uint64, low_bits: int) -> tuple[int, int]:
    """The length of the code that begins a window, and its number, which is right only if the window holds it."""
    zeros = _leading_zeros(word)
    length = zeros + 1 + low_bits
    return length, _top(word, length) + ((zeros - 1) << low_bits)


@kernel
def _two_codes(heap: np.ndarray, position: int, low_bits: int, out: np.ndarray, at: int) -> int:
    """Store the numbers of two codes from one window, and return their joint length."""
    word = _window(heap, position)
    first_length, out[np.uint64(at)] = _code(word, low_bits)
    second_length, out[np.uint64(at + 1)] = _code(word << np.uint64(first_length & 63), low_bits)
    return first_length + second_length


@kernel
def _long_code(heap: np.ndarray, position: int, end: int, low_bits: int) -> tuple[int, int]:
    """The length and the number of a code of any length. The search for the end of its zeros stops at `end`."""
    zeros = 0
    while position + zeros < end and _padded_window(heap, position + zeros) == 0:
        zeros += _WINDOW_BITS
    zeros += _leading_zeros(_padded_window(heap, position + zeros))
    return zeros + 1 + low_bits, _top(_padded_window(heap, position + zeros), 1 + low_bits) + ((zeros - 1) << low_bits)


@kernel
def _selector_of(pixel_bytes: int) -> tuple[int, int]:
    """A selector's length, and the number of low bits that stands for numbers which are stored whole."""
    if pixel_bytes == 4:
        return 5, 25
    return (4, 14) if pixel_bytes == 2 else (3, 6)


@kernel
def _one_lane(heap: np.ndarray, position: int, end: int, pixel_bytes: int, block: int, out: np.ndarray) -> int:
    """Fill `out` with the numbers of blocks of any kind. Returns the next position, past `end` if they are damaged."""
    selector_bits, whole = _selector_of(pixel_bytes)
    low_bits = left_in_block = 0
    for pixel in range(len(out)):
        if left_in_block == 0:
            low_bits = _top(_padded_window(heap, position), selector_bits) - 1
            position, left_in_block = position + selector_bits, block
        if low_bits < 0:
            length, number = 0, 0
        elif low_bits < whole:
            length, number = _code(_padded_window(heap, position), low_bits)
            if length > _WINDOW_BITS:
                length, number = _long_code(heap, position, end, low_bits)
        elif low_bits == whole:
            length, number = 8 * pixel_bytes, _top(_padded_window(heap, position), 8 * pixel_bytes)
        else:
            return end + 1
        out[pixel], position, left_in_block = number, position + length, left_in_block - 1
    return position


@kernel
def _four_lanes(
    heap: np.ndarray, positions: Lanes, pixel_bytes: int, block: int, out: np.ndarray, at: Lanes, count: int
) -> Lanes:
    """Store `count` numbers of each lane in `out`, from the indices `at`, and return the next positions.

    The positions stay as they were unless all the blocks are plain ones of short codes, far from the heap's end.
    """
    selector_bits, whole = _selector_of(pixel_bytes)
    if (count | block) % 2 or (max(positions) >> 3) + _MOST_BYTES_A_PIXEL * (count + 1) > len(heap):
        return positions
    p0, p1, p2, p3 = positions
    for first in range(0, count, block):
        low0, low1 = _top(_window(heap, p0), selector_bits) - 1, _top(_window(heap, p1), selector_bits) - 1
        low2, low3 = _top(_window(heap, p2), selector_bits) - 1, _top(_window(heap, p3), selector_bits) - 1
        if min(low0, low1, low2, low3) < 0 or max(low0, low1, low2, low3) >= whole:
            return positions
        p0, p1, p2, p3 = p0 + selector_bits, p1 + selector_bits, p2 + selector_bits, p3 + selector_bits
        for pixel in range(first, min(first + block, count), 2):
            length0 = _two_codes(heap, p0, low0, out, at[0] + pixel)
            length1 = _two_codes(heap, p1, low1, out, at[1] + pixel)
            length2 = _two_codes(heap, p2, low2, out, at[2] + pixel)
            length3 = _two_codes(heap, p3, low3, out, at[3] + pixel)
            if max(length0, length1, length2, length3) > _WINDOW_BITS:
                return positions
            p0, p1, p2, p3 = p0 + length0, p1 + length1, p2 + length2, p3 + length3
    return p0, p1, p2, p3


@kernel
def _add_up(numbers: np.ndarray, value: int, pixel_bytes: int) -> None:
    """Turn numbers into pixels, in place. The numbers 0, 1, 2, 3 and so on stand for the differences 0, -1, 1, -2."""
    for index in range(len(numbers)):
        numbers[index] = (np.uint32(numbers[index]) >> 1) ^ -(numbers[index] & 1)
    for index in range(len(numbers)):
        value += numbers[index]
        numbers[index] = value
    if pixel_bytes < 4:  # sums wrap around; bytes are unsigned in FITS, and 16-bit integers signed
        for index in range(len(numbers)):
            numbers[index] = numbers[index] & 255 if pixel_bytes == 1 else np.int16(numbers[index])


@kernel
def _each(lanes: np.ndarray) -> Lanes:
    return lanes[0], lanes[1], lanes[2], lanes[3]


@kernel
def decode_rice(
    heap: np.ndarray,
    tiles: np.ndarray,
    runs: np.ndarray,
    out: np.ndarray,
    pixel_bytes: int,
    block: int,
    span: int,
    bookmarks: np.ndarray,
) -> int:
    """Decode runs of pixels into `out`. Returns the number of a damaged tile, or -1 if there is none.

    A row of `tiles` holds a tile's first byte in the heap, the byte after its last, and its number of pixels. A row of
    `runs` holds a tile's number, the first pixel wanted, the one after the last, and the index of the first in `out`.

    `bookmarks[tile, n]` is set to the position and the latest value at pixel `n * span`, so that a later run can begin
    there. `span` is a multiple of `block`. A tile is damaged unless its last pixel ends in its last byte.
    """
    positions, at, lane_tiles = np.empty(_LANES, np.int64), np.empty(_LANES, np.int64), np.empty(_LANES, np.int64)
    counts, marks = np.empty(_LANES, np.int64), np.empty(_LANES, np.int64)
    for group in range(0, len(runs), _LANES):
        for lane in range(_LANES):
            run = min(group + lane, len(runs) - 1)  # spare lanes repeat the last run
            tile, first = runs[run, 0], runs[run, 1]
            if first == 0:
                bookmarks[tile, 0, 0] = 8 * (tiles[tile, 0] + pixel_bytes)
                bookmarks[tile, 0, 1] = _top(_padded_window(heap, 8 * tiles[tile, 0]), 8 * pixel_bytes)
            lane_tiles[lane], marks[lane], counts[lane], at[lane] = (
                tile,
                first // span,
                runs[run, 2] - first,
                runs[run, 3],
            )
            positions[lane] = bookmarks[tile, marks[lane], 0]

        shortest, longest = min(_each(counts)), max(_each(counts))
        for done in range(0, longest, span):
            count, before = min(longest - done, span), _each(positions)
            in_step = done + count <= shortest
            after = _four_lanes(heap, before, pixel_bytes, block, out, _each(at), count) if in_step else before
            for lane in range(_LANES):
                tile, position = lane_tiles[lane], after[lane]
                if position == before[lane] and done < counts[lane]:
                    numbers = out[at[lane] : at[lane] + min(counts[lane] - done, span)]
                    position = _one_lane(heap, position, 8 * tiles[tile, 1], pixel_bytes, block, numbers)
                if position > 8 * tiles[tile, 1]:
                    return tile
                positions[lane], at[lane] = position, at[lane] + span
                if done + span < counts[lane]:
                    marks[lane] += 1
                    bookmarks[tile, marks[lane], 0] = position

        for run in range(group, min(group + _LANES, len(runs))):
            tile, first, stop, start = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
            if stop == tiles[tile, 2] and (positions[run - group] + 7) >> 3 != tiles[tile, 1]:
                return tile
            _add_up(out[start : start + stop - first], bookmarks[tile, first // span, 1], pixel_bytes)
            for mark in range(first // span + 1, marks[run - group] + 1):
                bookmarks[tile, mark, 1] = out[start + mark * span - first - 1]
    return -1
