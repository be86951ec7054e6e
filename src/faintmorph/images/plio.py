"""Decoding IRAF's run-length coded masks, PLIO (FITS Standard 4.0, section 10.4.3).

A tile is a list of 16-bit words: a header, then instructions, each with an operation in its top four bits.
"""

from typing import Any

import numpy as np

from faintmorph.runtime.compiled import kernel

_ZEROS, _SET, _RAISE, _LOWER, _FILL, _ZEROS_THEN_ONE, _RAISE_AND_STORE, _LOWER_AND_STORE = range(8)
_OLD_HEADER_WORDS, _HEADER_WORDS = 3, 7


@kernel
def _word(heap: np.ndarray, start: int, index: int) -> Any:
    return np.int64(heap[start + 2 * index]) << 8 | np.int64(heap[start + 2 * index + 1])


@kernel
def _first_instruction(heap: np.ndarray, start: int, words: int) -> int:
    """The length of a list's header, or -1 unless that header agrees that the list has this many words."""
    if words >= _OLD_HEADER_WORDS and 0 < _word(heap, start, 2) < 2**15:
        return _OLD_HEADER_WORDS if _word(heap, start, 2) == words else -1
    if words < _HEADER_WORDS or (_word(heap, start, 4) << 15) + _word(heap, start, 3) != words:
        return -1
    return _word(heap, start, 1) if _HEADER_WORDS <= _word(heap, start, 1) <= words else -1


@kernel
def _parse_list(heap: np.ndarray, start: int, words: int, size: int, runs: np.ndarray, count: int) -> int:
    """Add a tile's runs to the `count` in `runs`, and return the new count, or -1 if its list is damaged."""
    index, pixel, level = _first_instruction(heap, start, words), 0, 1
    if index < 0:
        return -1
    while index < words and pixel <= size:
        operation, amount = _word(heap, start, index) >> 12, _word(heap, start, index) & 4095
        index, zeros, filled = index + 1, 0, 0
        if operation == _ZEROS:
            zeros = amount
        elif operation == _FILL:
            filled = amount
        elif operation == _ZEROS_THEN_ONE and amount:
            zeros, filled = amount - 1, 1
        elif operation == _SET and index < words:
            index, level = index + 1, (_word(heap, start, index) << 12) + amount
        elif operation in (_RAISE, _RAISE_AND_STORE):
            level, filled = level + amount, int(operation == _RAISE_AND_STORE)
        elif operation in (_LOWER, _LOWER_AND_STORE):
            level, filled = level - amount, int(operation == _LOWER_AND_STORE)
        else:
            return -1
        pixel += zeros + filled
        if filled:
            runs[count, 0], runs[count, 1], runs[count, 2] = pixel - filled, pixel, level
            count += 1
    return count if pixel <= size else -1


@kernel
def parse_plio(heap: np.ndarray, edges: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The runs of marked pixels in some tiles, the index of each tile's first run, and whether each tile is sound.

    Tile n has `sizes[n]` pixels, and the bytes from `edges[n]` up to `edges[n + 1]`. A run is its first pixel, the one
    after its last, and their value. A list that ends early is followed by zeros, as in CFITSIO, which writes some so.
    """
    runs, first_runs = np.empty((len(heap) // 2, 3), np.int32), np.empty(len(edges), np.int64)
    sound, first_runs[0] = np.empty(len(sizes), np.bool_), 0
    for tile in range(len(sizes)):
        words = (edges[tile + 1] - edges[tile]) // 2
        count = _parse_list(heap, edges[tile], words, sizes[tile], runs, first_runs[tile])
        sound[tile], first_runs[tile + 1] = count >= 0, max(count, first_runs[tile])
    return runs, first_runs, sound


@kernel
def fill_from_runs(
    runs: np.ndarray, first_runs: np.ndarray, pieces: np.ndarray, places: np.ndarray, out: np.ndarray
) -> None:
    """Put pieces of tiles in their places in `out`, which must hold zeros to begin with. See `Tiling.pieces`."""
    for piece in range(len(pieces)):
        tile, first, stop = pieces[piece, 0], pieces[piece, 1], pieces[piece, 1] + pieces[piece, 2]
        run, beyond = first_runs[tile], first_runs[tile + 1]
        while run < beyond:  # find the first run that ends after the piece begins
            middle = (run + beyond) >> 1
            run, beyond = (middle + 1, beyond) if runs[middle, 1] <= first else (run, middle)
        while run < first_runs[tile + 1] and runs[run, 0] < stop:
            for pixel in range(max(np.int64(runs[run, 0]), first), min(np.int64(runs[run, 1]), stop)):
                out[np.uint64(places[piece] + pixel - first)] = runs[run, 2]
            run += 1
