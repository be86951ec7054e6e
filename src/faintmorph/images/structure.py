"""The structure of a FITS file: where each header ends, how long its data are, and what may follow the last HDU."""

import math
import re
from typing import Any, BinaryIO

from faintmorph.images.cards import BLOCK_BYTES, CARD_BYTES, Header
from faintmorph.images.checksums import Seal, fewest_flips
from faintmorph.images.limits import MAX_HEADER_CARDS
from faintmorph.runtime.errors import InputError

MISFIT = "does not fit its compressed blocks"

_EXTENSIONS = ("IMAGE", "BINTABLE", "TABLE", "IUEIMAGE", "A3DTABLE", "FOREIGN", "DUMP")  # all that are registered
_BITPIX = (8, 16, 32, 64, -32, -64)
_MOST_AXES = 999
_DESCRIPTOR_BYTES = 8  # the least that a table takes to point to a block
_END = re.compile(rb"(?s)(?:.{80})*?(?=END(?![A-Z0-9_-]))")
_ZERO_IN_KEYWORD = re.compile(rb"(?s)(?:.{80})*?.{0,9}\0")
_SMALLEST_IMAGE_HDU = 2 * BLOCK_BYTES
_LONGEST_PADDING = 10 * BLOCK_BYTES  # the longest record of a FITS tape, to which some programs still fill a file


class DamageError(Exception):
    """What is wrong with a file, as a clause. Whoever knows the file's name raises `damaged` for it."""


def damaged(path: object, cause: object) -> InputError:
    """The error for a damaged file."""
    return InputError(path, f"is damaged: {cause}; fetch the file again")


def read_header(stream: BinaryIO, first_block: bytes) -> tuple[bytes, int]:
    """A header's blocks, and the length of its cards before END."""
    blocks, block = list[bytes](), first_block
    while len(blocks) * BLOCK_BYTES < MAX_HEADER_CARDS * CARD_BYTES:
        if len(block) < BLOCK_BYTES:
            raise DamageError("is cut short, or has no END card")
        blocks.append(block)
        end = _END.match(block)
        cards = block[: end.end()] if end else block
        if b"\0" in cards and _ZERO_IN_KEYWORD.match(cards):
            raise DamageError("runs into zeros or data, with no END card before them")
        if end:
            return b"".join(blocks), (len(blocks) - 1) * BLOCK_BYTES + len(cards)
        if (block := stream.read(BLOCK_BYTES)).startswith(b"XTENSION"):
            raise DamageError("has no END card")
    raise DamageError(f"has no END card within {MAX_HEADER_CARDS:,} cards, the limit")


def _count(header: Header, key: str, default: int | None = None, *, least: float = 0, most: float = math.inf) -> int:
    value = header.own(key, default)
    if type(value) is not int or not least <= value <= most:
        raise DamageError(f"has no {key}" if value is None else f"has {key} = {value!r}")
    return value


def _require_among(header: Header, key: str, allowed: tuple[Any, ...]) -> None:
    if (value := header.own(key)) not in allowed or type(value) is not type(allowed[0]):
        raise DamageError(f"has no {key}" if value is None else f"has {key} = {value!r}")


def _lengths(header: Header, prefix: str, least: float = 0) -> list[int]:
    axes = range(1, _count(header, prefix, most=_MOST_AXES) + 1)
    return [_count(header, f"{prefix}{axis}", least=least) for axis in axes]


def data_bytes(header: Header, *, is_primary: bool) -> int:
    """The length of an HDU's data, without their padding."""
    if not is_primary:
        _require_among(header, "XTENSION", _EXTENSIONS)
    _require_among(header, "BITPIX", _BITPIX)
    lengths = _lengths(header, "NAXIS")
    heap, groups = _count(header, "PCOUNT", 0), _count(header, "GCOUNT", 1) or 1
    if lengths[:1] == [0] and header.own("GROUPS"):
        del lengths[0]
    return abs(header.own("BITPIX")) // 8 * groups * (heap + math.prod(lengths)) if lengths else 0


def block_shape(header: Header) -> tuple[int, ...]:
    """The shape of a whole block of a tile-compressed image, slowest axis first; empty for any other HDU."""
    if not header.compressed:
        if header.own("XTENSION") == "BINTABLE" and header.own("TTYPE1") == "COMPRESSED_DATA":
            raise DamageError("has compressed blocks but no ZIMAGE")
        return ()
    _require_among(header, "ZBITPIX", _BITPIX)
    _count(header, "TFIELDS", least=1, most=_MOST_AXES)
    lengths = _lengths(header, "ZNAXIS", least=-math.inf)
    if not header.own("NAXIS2") and not (lengths and all(lengths)):
        return ()
    _count(header, "NAXIS1", least=_DESCRIPTOR_BYTES)
    sides = [header.own(f"ZTILE{axis}", whole if axis == 1 else 1) for axis, whole in enumerate(lengths, 1)]
    usable = lengths and all(type(side) is int and side > 0 for side in (*lengths, *sides))
    counts = [-(-length // side) for length, side in zip(lengths, sides, strict=True)] if usable else [-1]
    if math.prod(counts) != header.own("NAXIS2"):
        raise DamageError(MISFIT)
    return tuple(map(min, lengths[::-1], sides[::-1]))


def require_intact_header(cards: bytes, seal: Seal) -> None:
    """Refuse a header whose CHECKSUM is wrong in a way that editing seldom makes it."""
    if seal.header_error and b"\0" in cards:
        raise DamageError("holds zeros, and fails its CHECKSUM")
    if seal.header_error and fewest_flips(seal.header_error) == 1:
        raise DamageError("fails its CHECKSUM by one bit (if it was edited, save it with new checksums)")


def require_clean_end(stream: BinaryIO, first_block: bytes, *, data_end_in_zeros: bool) -> None:
    """Refuse what follows the last HDU if it may be all that is left of another. A little padding is harmless."""
    tail = first_block + stream.read(_LONGEST_PADDING) if len(first_block) == BLOCK_BYTES else first_block
    if tail and b"XTENSION".startswith(tail):
        raise DamageError("is cut short")
    if len(tail) < _SMALLEST_IMAGE_HDU or tail.startswith(b"SIMPLE  "):
        return
    if tail.strip(b"\0 "):
        raise DamageError("is missing, or does not start with XTENSION")
    if len(tail) > _LONGEST_PADDING or data_end_in_zeros:
        raise DamageError("is all zeros, as after a broken download")
