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
def decode_plio(heap: np.ndarray, tiles: np.ndarray, runs: np.ndarray, out: np.ndarray) -> int:
    """Decode runs of pixels into `out`, as `decode_rice` does. Returns the number of a damaged tile, or -1.

    A list that ends early is followed by zeros, as in CFITSIO, which writes some so.
    """
    for run in range(len(runs)):
        tile, first, stop, shift = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3] - runs[run, 1]
        start, words = tiles[tile, 0], (tiles[tile, 1] - tiles[tile, 0]) // 2
        index, pixel, level = _first_instruction(heap, start, words), 0, 1
        if index < 0:
            return tile
        for blank in range(first, stop):
            out[np.uint64(shift + blank)] = 0
        while index < words:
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
                return tile
            for marked in range(max(pixel + zeros, first), min(pixel + zeros + filled, stop)):
                out[np.uint64(shift + marked)] = level
            pixel += zeros + filled
        if pixel > tiles[tile, 2]:
            return tile
    return -1
