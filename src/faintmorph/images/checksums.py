"""The CHECKSUM and DATASUM cards (FITS Standard 4.0, section 4.4.2.7).

Both rest on the ones' complement sum of 32-bit words, which is their sum modulo 2**32 - 1. DATASUM is that of an HDU's
data, and CHECKSUM brings that of the whole HDU to 0. Most programs that edit a file leave both cards as they were, so a
wrong sum is not in itself damage.
"""

from typing import NamedTuple

import numpy as np

from faintmorph.images.cards import Header
from faintmorph.runtime.compiled import kernel

MODULUS = 2**32 - 1
_WORD_BITS = 32
_FEW_WORDS = 2**14  # as in a header, which is not worth loading numba for


@kernel
def _swapped_sum(words: np.ndarray) -> int:
    """The sum of 32-bit words, each with its bytes reversed. NumPy takes longer over this than over reading them."""
    total = np.int64(0)
    for at in range(len(words)):
        word = words[at]
        total += np.uint32(word >> 24 | word >> 8 & 0xFF00 | word << 8 & 0xFF0000 | word << 24)
    return int(total)


def word_sum(content: bytes | memoryview) -> int:
    """The sum of under 8 GB, whose last word is filled up with zeros."""
    words = np.frombuffer(memoryview(content).toreadonly(), "<u4", len(content) // 4)
    last = int.from_bytes(bytes(content[words.nbytes :]).ljust(4, b"\0"))
    total = _swapped_sum(words) if len(words) > _FEW_WORDS else int(words.view(">u4").sum(dtype=np.int64))
    return (total + last) % MODULUS


def rotations(difference: int) -> list[int]:
    """The sizes that a difference between two sums has, with either sign, when each of its bits is made the lowest."""
    return [(sign * difference << shift) % MODULUS for sign in (1, -1) for shift in range(_WORD_BITS)]


def fewest_flips(difference: int) -> int:
    """The fewest flipped bits that change a sum by this much. Each adds or takes away a power of 2."""
    # The bits in which n and 3n differ count the terms of n's non-adjacent form, which is its shortest.
    return min((size ^ 3 * size).bit_count() for size in rotations(difference))


class Seal(NamedTuple):
    """What a header's checksums say."""

    data_sum: int | None = None  #: the sum that the data should have
    header_error: int | None = None  #: how far the header's own sum is off; None if the cards do not tell


def seal_of(header: Header, blocks: bytes, *, has_data: bool) -> Seal:
    """`blocks` is the header as it is stored."""
    stated = str(header.own("DATASUM", "" if has_data else 0)).strip()
    data_sum = int(stated) % MODULUS if stated.isdecimal() else None
    if not header.own("CHECKSUM"):
        return Seal(data_sum)
    if data_sum is None:
        return Seal(-word_sum(blocks) % MODULUS)
    return Seal(data_sum, (word_sum(blocks) + data_sum) % MODULUS)
