"""Decoding the Rice codes of tile-compressed FITS (FITS Standard 4.0, section 10.4.1).

A tile begins with its first pixel. The differences between successive pixels follow, each folded into a number that is
not negative. They come in blocks, each led by a selector that says how many low bits of a number are stored as they
are. The rest of it goes before them in unary: that many zeros, then a one.

A code cannot be found until the one before it is read. So a tile is walked through once, which checks it and leaves
bookmarks, and the pixels that are wanted are decoded from the nearest bookmark. Both steps follow many streams of codes
side by side, in lanes. Positions are in bits.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from faintmorph.images.rice_lanes import (
    AHEAD,
    CODES_IN_A_WINDOW,
    END,
    LANES,
    LATEST,
    POSITION,
    REMAINING,
    STATE_SIZE,
    UNUSUAL,
    VALUE,
    VECTOR_LANES,
    WINDOW_BITS,
    store_values,
    top,
    usual_blocks,
    window,
)
from faintmorph.runtime.compiled import kernel

_LONGEST_USUAL_BLOCK = 32  # the longest in the standard
#: The bytes that must follow the last tile. A lane is checked after each block, and cannot stray this far in one.
PADDING = 16 * _LONGEST_USUAL_BLOCK
_FEWEST_LANES = 6  # fewer are quicker one at a time
_CACHE_LINE = 64  # bytes

Lanes = tuple[np.ndarray, np.ndarray, np.ndarray]  #: their state, their words, and a block's values (pixel, lane)


def _count_leading_zeros(_typing: Any, _word: Any) -> Any:
    """The type and the code of the processor's own instruction. It gives 64 for a word of 0."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctlz(arguments[0], context.get_constant(types.boolean, False))

    return types.int64(types.uint64), generate


_leading_zeros: Any = intrinsic(_count_leading_zeros)


def new_lanes(block: int) -> Lanes:
    """Room for `walk_rice` and `decode_rice` to work in. It is aligned, so that no vector lies across two lines."""
    room = np.zeros(4 * (STATE_SIZE + (2 + block + VECTOR_LANES) * LANES) + _CACHE_LINE, np.uint8)
    room = room[-room.ctypes.data % _CACHE_LINE :][: len(room) - _CACHE_LINE].view(np.uint32)
    return room[:STATE_SIZE], room[STATE_SIZE:][: 2 * LANES].view(np.uint64), room[STATE_SIZE + 2 * LANES :]


@kernel
def _selector_of(pixel_bytes: int) -> tuple[int, int]:
    """A selector's length, and the number of low bits that stands for numbers which are stored whole."""
    if pixel_bytes == 4:
        return 5, 25
    return (4, 14) if pixel_bytes == 2 else (3, 6)


@kernel
def _any_block(
    heap: np.ndarray, state: np.ndarray, lane: int, pixel_bytes: int, count: Any, values: np.ndarray
) -> None:
    """Decode `count` pixels of one lane's block, of any kind. If it is damaged, `AHEAD` lies past the tile's end."""
    selector_bits, whole = _selector_of(pixel_bytes)
    position, end, value = np.int64(state[POSITION + lane]), np.int64(state[END + lane]), np.int64(state[VALUE + lane])
    low_bits = top(window(heap, position), selector_bits) - 1
    position = position + selector_bits if low_bits <= whole else end + 1
    for pixel in range(count):
        if position > end:
            break
        number = 0
        if low_bits == whole:
            number, position = top(window(heap, position), 8 * pixel_bytes), position + 8 * pixel_bytes
        elif low_bits >= 0:
            start, word = position, window(heap, position)
            zeros = _leading_zeros(word)
            while zeros + 1 + low_bits > WINDOW_BITS and position <= end:
                position += zeros if zeros < WINDOW_BITS else WINDOW_BITS
                word = window(heap, position)
                zeros = _leading_zeros(word)
            number = top(word, zeros + 1 + low_bits) + ((position - start + zeros - 1) << low_bits)
            position += zeros + 1 + low_bits
        value += (np.uint32(number) >> 1) ^ -(number & 1)  # 0, 1, 2, 3 and so on stand for 0, -1, 1, -2
        values[np.uint64(pixel * LANES + lane)] = value
    state[AHEAD + lane], state[LATEST + lane] = position, value


@kernel
def _next_blocks(heap: np.ndarray, lanes: Lanes, pixel_bytes: int, block: int) -> bool:
    """Decode a block in each busy lane, and say whether any was. A damaged lane stops, one bit past its tile's end."""
    (state, words, values), busy = lanes, 0
    for lane in range(LANES):
        busy += state[REMAINING + lane] > 0
    together = busy >= _FEWEST_LANES and block % CODES_IN_A_WINDOW == 0 and block <= _LONGEST_USUAL_BLOCK
    if together:
        selector_bits, whole = _selector_of(pixel_bytes)
        usual_blocks(heap, state, words, selector_bits, whole, block, values)
    for lane in range(LANES):
        remaining = np.int64(state[REMAINING + lane])
        if remaining:
            count = block if block < remaining else remaining
            if state[UNUSUAL + lane] or count < block or not together:
                _any_block(heap, state, lane, pixel_bytes, count, values)
            state[POSITION + lane], state[VALUE + lane] = state[AHEAD + lane], state[LATEST + lane]
            state[REMAINING + lane] = remaining - count
            if state[POSITION + lane] > state[END + lane]:
                state[POSITION + lane], state[REMAINING + lane] = state[END + lane] + 1, 0
    return busy > 0


@kernel
def _empty(state: np.ndarray) -> None:
    for index in range(STATE_SIZE):
        state[index] = 0


@kernel
def walk_rice(
    heap: np.ndarray,
    edges: np.ndarray,
    sizes: np.ndarray,
    coding: tuple[int, int, int],
    lanes: Lanes,
    bookmarks: np.ndarray,
) -> np.ndarray:
    """Go through whole tiles, and say of each whether it is sound: whether its last pixel ends in its last byte.

    Tile n has `sizes[n]` pixels, and the bytes from `edges[n]` up to `edges[n + 1]`. `coding` holds the bytes of a
    pixel, the pixels of a block, and a multiple of those, the span. `bookmarks[m, n]` is set to the tile's position and
    latest value after m spans.
    """
    (pixel_bytes, block, span), state, sound = coding, lanes[0], np.empty(len(sizes), np.bool_)
    for first in range(0, len(sizes), LANES):
        used = min(LANES, len(sizes) - first)
        _empty(state)
        for lane in range(used):
            start, stop = edges[first + lane], edges[first + lane + 1]
            state[POSITION + lane], state[END + lane] = 8 * (start + pixel_bytes), 8 * stop
            state[VALUE + lane] = top(window(heap, 8 * start), 8 * pixel_bytes)
            state[REMAINING + lane] = sizes[first + lane]
        for mark in range(len(bookmarks)):
            for lane in range(used):
                bookmarks[mark, first + lane, 0] = state[POSITION + lane]
                bookmarks[mark, first + lane, 1] = state[VALUE + lane]
            for _ in range(span // block):
                if not _next_blocks(heap, lanes, pixel_bytes, block):
                    break
        for lane in range(used):
            sound[first + lane] = (state[POSITION + lane] + 7) >> 3 == edges[first + lane + 1]
    return sound


@kernel
def decode_rice(
    pieces: np.ndarray,
    heap: np.ndarray,
    edges: np.ndarray,
    sizes: np.ndarray,
    coding: tuple[int, int, int],
    lanes: Lanes,
    bookmarks: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Decode pieces of tiles that `walk_rice` found sound. Returns integers, and where in them each piece begins.

    A row of `pieces` holds a tile's number, the first pixel that is wanted, and the number of pixels. Only the lowest
    bytes of an integer count, as many as a pixel has.
    """
    (pixel_bytes, block, span), (state, _, values) = coding, lanes
    rooms, firsts = np.empty(len(pieces) + 1, np.int64), np.empty(len(pieces), np.int64)
    rooms[0] = 0
    for piece in range(len(pieces)):  # its room holds all from its bookmark on, and the overhang of a vector
        firsts[piece] = rooms[piece] + pieces[piece, 1] % span
        rooms[piece + 1] = (firsts[piece] + pieces[piece, 2] + 2 * (VECTOR_LANES - 1)) // VECTOR_LANES * VECTOR_LANES
    integers, places = np.empty(rooms[-1] + VECTOR_LANES, np.int32), np.empty(VECTOR_LANES, np.int64)
    for first in range(0, len(pieces), LANES):
        used = min(LANES, len(pieces) - first)
        _empty(state)
        for lane in range(used):
            tile, pixel, count = pieces[first + lane, 0], pieces[first + lane, 1], pieces[first + lane, 2]
            mark = pixel // span
            state[POSITION + lane], state[VALUE + lane] = bookmarks[mark, tile, 0], bookmarks[mark, tile, 1]
            state[END + lane] = 8 * edges[tile + 1]
            state[REMAINING + lane] = min((pixel + count + block - 1) // block * block, sizes[tile]) - mark * span
        done, own_rooms = 0, rooms[first : first + used + 1]
        while _next_blocks(heap, lanes, pixel_bytes, block):
            store_values(values, block, done, own_rooms, integers, places)
            done += block
    return integers, firsts
