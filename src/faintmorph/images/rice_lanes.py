"""Decoding the usual kind of Rice block in many streams of codes at once. `rice.py` describes the format.

numba widens every integer result to 64 bits, and leaves loops like these unvectorised. So the arithmetic is written on
LLVM's vectors, which become the widest instructions that the processor has.

That takes numba's intrinsics. Each is a function which numba calls while it compiles, with the types of the arguments,
and which returns a signature and `generate`. That in turn runs once, to write the code: its loops are unrolled, and
an operation on a `_Vector` becomes one instruction. Kernels call them as `_word_at`, `_windows` and `_transpose`.

Nothing here checks an index, unless NUMBA_BOUNDSCHECK is set. These facts keep each in bounds, whatever the codes are:
- A lane starts a block at most 4 bytes past its tile's end. A code moves it on by at most 64 bits, and a block has at
  most 32 codes, so its loads stay within the `rice.PADDING` that follows the last tile.
- The indices into `state`, `words` and `values` depend only on the block's length, by which they were sized.
- `store_values` checks each vector against its lane's room.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from faintmorph.runtime.compiled import kernel

LANES = 64
WINDOW_BITS = 57  # of the 64 that are loaded, since a position may lie 7 bits into its byte
CODES_IN_A_WINDOW = 4  # sky takes about 7 bits a code
VECTOR_LANES = 16

#: The lanes' state is one array of uint32, in which each of these columns takes `LANES` items: the position of the next
#: block and the value before it; the same as far as that block is decoded; its low bits, which are -1 if it is flat;
#: whether it is unusual; the position at which the tile ends; and the pixels still to decode, none if it is idle.
POSITION, VALUE, AHEAD, LATEST, _LOW_BITS, UNUSUAL, END, REMAINING, STATE_SIZE = range(0, 9 * LANES, LANES)


def _operator(instruction: str) -> Callable[[_Vector, _Vector | int], _Vector]:
    def apply(self: _Vector, other: _Vector | int) -> _Vector:
        operand = other.value if isinstance(other, _Vector) else self.value.type([other] * VECTOR_LANES)
        return _Vector(self.builder, getattr(self.builder, instruction)(self.value, operand))

    return apply


class _Vector:
    """An unsigned integer for each of `VECTOR_LANES` lanes. An operation on it writes the code of that operation."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    __add__, __sub__ = _operator("add"), _operator("sub")
    __lshift__, __rshift__ = _operator("shl"), _operator("lshr")
    __and__, __or__, __xor__ = _operator("and_"), _operator("or_"), _operator("xor")

    def resized(self, bits: int) -> _Vector:
        change = self.builder.zext if bits > self.value.type.element.width else self.builder.trunc
        return _Vector(self.builder, change(self.value, ir.VectorType(ir.IntType(bits), VECTOR_LANES)))

    def _call(self, name: str, *arguments: Any) -> _Vector:
        kind = ir.FunctionType(self.value.type, [each.type for each in (self.value, *arguments)])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}.v{VECTOR_LANES}i32")
        return _Vector(self.builder, self.builder.call(function, [self.value, *arguments]))

    def leading_zeros(self) -> _Vector:
        return self._call("ctlz", cgutils.false_bit)

    def followed_by(self, rest: _Vector, bits: _Vector) -> _Vector:
        """Shifted left by `bits` modulo 32, and filled with the highest bits of `rest`."""
        return self._call("fshl", rest.value, bits.value)

    def interleaved(self, other: _Vector, half: int) -> _Vector:
        """The first or the second half of this vector and of another, an item from each in turn."""
        order = [half * VECTOR_LANES // 2 + at // 2 + at % 2 * VECTOR_LANES for at in range(VECTOR_LANES)]
        return _Vector(self.builder, self.builder.shuffle_vector(self.value, other.value, self.value.type(order)))


class _Items:
    """The items of an array, from an index on, to load and store vectors at."""

    def __init__(self, context: Any, builder: Any, kind: Any, array: Any, first: Any) -> None:
        self._context, self._builder, self._first = context, builder, first
        self._array = context.make_array(kind)(context, builder, array)
        self._type = ir.VectorType(ir.IntType(kind.dtype.bitwidth), VECTOR_LANES)

    def address(self, offset: int, kind: Any) -> Any:
        """That of a value of this type, which may take several items."""
        index = self._builder.add(self._first, self._first.type(offset))
        if self._context.enable_boundscheck:
            items = 8 * self._context.get_abi_sizeof(kind) // self._type.element.width
            for checked in (index, self._builder.add(index, index.type(items - 1))):
                cgutils.do_boundscheck(self._context, self._builder, checked, self._array.nitems)
        return self._builder.bitcast(self._builder.gep(self._array.data, [index]), kind.as_pointer())

    def __getitem__(self, offset: int) -> _Vector:
        return _Vector(self._builder, self._builder.load(self.address(offset, self._type), align=1))

    def __setitem__(self, offset: int, vector: _Vector) -> None:
        self._builder.store(vector.value, self.address(offset, self._type), align=1)


def _decode_windows(_typing: Any, state_type: Any, words_type: Any, values_type: Any, _lane: Any, _at: Any) -> Any:
    """The type and the code of decoding the words of a vector of lanes, from `lane` on, into `values` from `at` on.

    It does for `CODES_IN_A_WINDOW` codes what `rice._any_block` does for each, with no branch. The window is held as
    two halves, since twice as many 32-bit numbers fit in a register, and each code is shifted out of `high` in turn.
    """

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        lane, at = arguments[3:]
        state = _Items(context, builder, state_type, arguments[0], lane)
        words = _Items(context, builder, words_type, arguments[1], lane)
        values = _Items(context, builder, values_type, arguments[2], at)
        start, value, low_bits, unusual = state[AHEAD], state[LATEST], state[_LOW_BITS], state[UNUSUAL]
        window = words[0] << (start & 7).resized(64)
        high, low = (window >> 32).resized(32), window.resized(32)
        total = any_length = nothing = start & 0
        coded = (low_bits >> 31) - 1  # all ones, or 0 for a flat block, which has no codes and differences of 0
        low_bits &= 31
        for code in range(CODES_IN_A_WINDOW):
            zeros = high.leading_zeros()
            length = (zeros + (low_bits + 1)) & coded
            bits = nothing.followed_by(high, length)  # the code's own: its low bits, and the one that ends its zeros
            number = (bits + ((zeros - 1) << low_bits)) & coded
            value += (number >> 1) ^ (nothing - (number & 1))  # 0, 1, 2, 3 and so on stand for 0, -1, 1, -2
            values[code * LANES] = value
            high, low = high.followed_by(low, length), low.followed_by(nothing, length)
            total, any_length = total + length, any_length | length
        over_31_bits, over_the_window = any_length >> 5, (total + (63 - WINDOW_BITS)) >> 6  # each is 0 if it is not
        state[UNUSUAL] = unusual | over_31_bits | over_the_window
        state[AHEAD], state[LATEST] = start + total, value

    return types.none(state_type, words_type, values_type, types.int64, types.int64), generate


def _transpose_square(_typing: Any, values_type: Any, _at: Any, out_type: Any, _places: Any) -> Any:
    """The type and the code of turning a square of `values`, whose corner is `at`, into rows at `places` in `out`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = _Items(context, builder, values_type, arguments[0], arguments[1])
        places = context.make_array(signature.args[3])(context, builder, arguments[3]).data
        rows, half = [values[pixel * LANES] for pixel in range(VECTOR_LANES)], VECTOR_LANES // 2
        for _ in range(half.bit_length()):  # each perfect shuffle moves one bit of the row's number to the column's
            rows = [rows[row // 2].interleaved(rows[row // 2 + half], row % 2) for row in range(VECTOR_LANES)]
        for lane, row in enumerate(rows):
            place = builder.load(builder.gep(places, [cgutils.intp_t(lane)]))
            _Items(context, builder, out_type, arguments[2], place)[0] = row

    return types.none(values_type, types.int64, out_type, types.int64[::1]), generate


def _load_big_endian(_typing: Any, heap_type: Any, _byte: Any) -> Any:
    """The type and the code of one load of the eight bytes at an index."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        address = _Items(context, builder, heap_type, *arguments).address(0, ir.IntType(64))
        return builder.bswap(builder.load(address, align=1))

    return types.uint64(heap_type, types.uint64), generate


_word_at: Any = intrinsic(_load_big_endian)
_windows: Any = intrinsic(_decode_windows)
_transpose: Any = intrinsic(_transpose_square)


@kernel
def window(heap: np.ndarray, position: Any) -> Any:
    """The bits from a position on. Eight bytes must remain."""
    return _word_at(heap, np.uint64(position >> 3)) << np.uint64(position & 7)


@kernel
def top(word: np.uint64, bits: int) -> Any:
    """The highest 1 to 64 bits of a word."""
    return np.int64(word >> np.uint64(-bits & 63))


@kernel
def usual_blocks(
    heap: np.ndarray,
    state: np.ndarray,
    words: np.ndarray,
    selector_bits: int,
    whole: int,
    block: int,
    values: np.ndarray,
) -> None:
    """Decode a block in every lane into `values` (pixel, lane), as if it had short codes and under `whole` low bits.

    Where it has not, the lane is marked `UNUSUAL`, and its results mean nothing. No code moves it on by over 64 bits.
    """
    for lane in range(LANES):
        position = np.int64(state[POSITION + lane])
        low_bits = top(window(heap, position), selector_bits) - 1
        state[_LOW_BITS + lane], state[UNUSUAL + lane] = low_bits, low_bits >= whole
        state[AHEAD + lane], state[LATEST + lane] = position + selector_bits, state[VALUE + lane]
    for pixel in range(0, block, CODES_IN_A_WINDOW):
        for lane in range(LANES):
            words[lane] = _word_at(heap, np.uint64(state[AHEAD + lane] >> 3))
        for lane in range(0, LANES, VECTOR_LANES):
            _windows(state, words, values, lane, pixel * LANES + lane)


@kernel
def store_values(
    values: np.ndarray, count: int, done: int, rooms: np.ndarray, out: np.ndarray, places: np.ndarray
) -> None:
    """Copy `count` pixels of `values` (pixel, lane) to `out`, after the `done` that each lane's room already holds.

    Lane n has the room from `rooms[n]` up to `rooms[n + 1]`. Whole vectors are written, and one that would not fit in
    its room goes to the very end of `out`. `places` is space for `VECTOR_LANES` indices.
    """
    for first in range(0, len(rooms) - 1, VECTOR_LANES):
        for pixel in range(0, count, VECTOR_LANES):
            for lane in range(VECTOR_LANES):
                places[lane] = len(out) - VECTOR_LANES
                if first + lane < len(rooms) - 1:
                    place = rooms[np.uint64(first + lane)] + done + pixel
                    if place + VECTOR_LANES <= rooms[np.uint64(first + lane + 1)]:
                        places[lane] = place
            _transpose(values, pixel * LANES + first, out, places)
