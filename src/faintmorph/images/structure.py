"""The structure of an image's FITS file: its compressed blocks, its checksums, and what may follow the last HDU."""

import math
from typing import BinaryIO

from faintmorph.catalogs.fits_extents import BITPIX, BLOCK_BYTES, MOST_AXES, axis_lengths, require_among, whole_number
from faintmorph.catalogs.fits_extents import DamageError as DamageError
from faintmorph.catalogs.fits_extents import damaged as damaged
from faintmorph.catalogs.fits_extents import data_bytes as data_bytes
from faintmorph.catalogs.fits_extents import read_header as read_header
from faintmorph.images.cards import Header
from faintmorph.images.checksums import Seal, fewest_flips

MISFIT = "does not fit its compressed blocks"

_DESCRIPTOR_BYTES = 8  # the least that a table takes to point to a block
_SMALLEST_IMAGE_HDU = 2 * BLOCK_BYTES
_LONGEST_PADDING = 10 * BLOCK_BYTES  # the longest record of a FITS tape, to which some programs still fill a file


def block_shape(header: Header) -> tuple[int, ...]:
    """The shape of a whole block of a tile-compressed image, slowest axis first; empty for any other HDU."""
    if not header.compressed:
        if header.own("XTENSION") == "BINTABLE" and header.own("TTYPE1") == "COMPRESSED_DATA":
            raise DamageError("has compressed blocks but no ZIMAGE")
        return ()
    require_among(header, "ZBITPIX", BITPIX)
    whole_number(header, "TFIELDS", least=1, most=MOST_AXES)
    lengths = axis_lengths(header, "ZNAXIS", least=-math.inf)
    if not header.own("NAXIS2") and not (lengths and all(lengths)):
        return ()
    whole_number(header, "NAXIS1", least=_DESCRIPTOR_BYTES)
    sides = [header.own(f"ZTILE{axis}", whole if axis == 1 else 1) for axis, whole in enumerate(lengths, 1)]
    usable = lengths and all(type(side) is int and side > 0 for side in (*lengths, *sides))
    counts = [-(-length // side) for length, side in zip(lengths, sides, strict=True)] if usable else [-1]
    if math.prod(counts) != header.own("NAXIS2"):
        raise DamageError(MISFIT)
    return tuple(map(min, lengths[::-1], sides[::-1], strict=True))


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
