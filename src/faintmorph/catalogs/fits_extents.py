"""Where each header of a FITS file ends, and how long its data are. Astropy trusts both, and may never finish."""

import math
import re
from typing import Any, BinaryIO, Protocol

from faintmorph.runtime.errors import InputError

CARD_BYTES, BLOCK_BYTES = 80, 2880
MAX_HEADER_CARDS = 100_000

_EXTENSIONS = ("IMAGE", "BINTABLE", "TABLE", "IUEIMAGE", "A3DTABLE", "FOREIGN", "DUMP")  # all that are registered
BITPIX = (8, 16, 32, 64, -32, -64)
MOST_AXES = 999
_END = re.compile(rb"(?s)(?:.{80})*?(?=END(?![A-Z0-9_-]))")
_ZERO_IN_KEYWORD = re.compile(rb"(?s)(?:.{80})*?.{0,9}\0")


class Cards(Protocol):
    """A header."""

    def own(self, key: str, default: Any = None) -> Any:
        """A card's value; `default` if it has none."""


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


def whole_number(
    header: Cards, key: str, default: int | None = None, *, least: float = 0, most: float = math.inf
) -> int:
    value = header.own(key, default)
    if type(value) is not int or not least <= value <= most:
        raise DamageError(f"has no {key}" if value is None else f"has {key} = {value!r}")
    return value


def require_among(header: Cards, key: str, allowed: tuple[Any, ...]) -> None:
    if (value := header.own(key)) not in allowed or type(value) is not type(allowed[0]):
        raise DamageError(f"has no {key}" if value is None else f"has {key} = {value!r}")


def axis_lengths(header: Cards, prefix: str, least: float = 0) -> list[int]:
    axes = range(1, whole_number(header, prefix, most=MOST_AXES) + 1)
    return [whole_number(header, f"{prefix}{axis}", least=least) for axis in axes]


def data_bytes(header: Cards, *, is_primary: bool) -> int:
    """The length of an HDU's data, without their padding."""
    if not is_primary:
        require_among(header, "XTENSION", _EXTENSIONS)
    require_among(header, "BITPIX", BITPIX)
    lengths = axis_lengths(header, "NAXIS")
    heap, groups = whole_number(header, "PCOUNT", 0), whole_number(header, "GCOUNT", 1) or 1
    if lengths[:1] == [0] and header.own("GROUPS"):
        del lengths[0]
    return abs(header.own("BITPIX")) // 8 * groups * (heap + math.prod(lengths)) if lengths else 0
