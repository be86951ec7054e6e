"""Checking the table of a tile-compressed image that astropy will decode.

Astropy follows the table wherever it points, and a flipped bit there can crash the interpreter.
"""

import re
from functools import reduce
from typing import BinaryIO

import astropy
import numpy as np
from astropy.io import fits
from astropy.utils import minversion

from faintmorph.images.cards import Header
from faintmorph.images.limits import MAX_BLOCK_TABLE_BYTES
from faintmorph.images.structure import DamageError, block_grid

_POINTER = re.compile(r"1?[PQ]([BIJKED])")
_ITEM_BYTES = {"B": 1, "I": 2, "J": 4, "K": 8, "E": 4, "D": 8}
_CHECKS_HCOMPRESS = "8.0.3"  # an astropy that is known to refuse a block of the wrong size; 7.1 overruns its memory
_HARMLESS_GZIP_BYTES = 2**18  # gzip unpacks to at most 1,032 times its length
_WIDEST_PIXEL = 8


def has_survey_layout(header: Header) -> bool:
    """Whether it is a 2-D image in Rice or PLIO as surveys write it. Our decoders check such a table."""
    columns = {header.own(f"TTYPE{number}") for number in range(1, header.own("TFIELDS") + 1)}
    bitpix = header.own("ZBITPIX")
    if bitpix < 0:
        usual = "ZSCALE" in columns and header.own("ZQUANTIZ") != "NONE"
    else:
        usual = bitpix < 64 and columns.isdisjoint(("ZSCALE", "ZBLANK"))
    return usual and header.own("ZNAXIS") == 2 and header.own("ZCMPTYPE") in ("RICE_1", "RICE_ONE", "PLIO_1")


def _extents(header: Header, table: np.ndarray) -> dict[str, np.ndarray]:
    """For each column that points into the heap, where each block starts and stops. An empty one is at 0."""
    found, at = {}, 0
    for number in range(1, header.own("TFIELDS") + 1):
        form = str(header.own(f"TFORM{number}"))
        width = fits.Column("any", form).dtype.itemsize
        if match := _POINTER.match(form):
            lengths, starts = table[:, at : at + width].copy().view(f">u{width // 2}").astype(float).T
            starts[lengths == 0] = 0
            found[header.own(f"TTYPE{number}")] = np.column_stack([starts, starts + lengths * _ITEM_BYTES[match[1]]])
        at += width
    if at != table.shape[1] or "COMPRESSED_DATA" not in found:
        raise DamageError("does not describe the columns of a compressed image")
    return found


def _require_no_gzip_bomb(stream: BinaryIO, extents: np.ndarray, block_pixels: int) -> None:
    for stop in np.unique(extents[extents[:, 1] - extents[:, 0] > _HARMLESS_GZIP_BYTES, 1]):
        stream.seek(int(stop) - 4)  # gzip ends with the length of what it holds
        if int.from_bytes(stream.read(4), "little") > _WIDEST_PIXEL * block_pixels:
            raise DamageError("has a compressed block that unpacks to more than its pixels")


def _require_hcompress_sizes(stream: BinaryIO, extents: np.ndarray, header: Header) -> None:
    """Each block states its own size, after two bytes that mark its start."""
    along_axes = [np.diff([*range(0, whole, side), whole]) for whole, side in zip(*block_grid(header), strict=True)]
    for (start, stop), pixels in zip(extents.tolist(), reduce(np.outer, along_axes[::-1]).ravel(), strict=True):
        if start < stop:
            stream.seek(int(start) + 2)
            if int.from_bytes(stream.read(4)) * int.from_bytes(stream.read(4)) != pixels:
                raise DamageError("has a compressed block of the wrong size")


def require_sound_table(stream: BinaryIO, header: Header, block_pixels: int) -> None:
    """Read the table that comes next, and refuse it if its blocks lie outside the heap or unpack to too much."""
    width, rows, table_start = header.own("NAXIS1"), header.own("NAXIS2"), stream.tell()
    heap_start, end = header.own("THEAP", width * rows), width * rows + header.own("PCOUNT", 0)
    if width * rows > MAX_BLOCK_TABLE_BYTES:
        raise DamageError(f"has a table of over {MAX_BLOCK_TABLE_BYTES >> 20} MB, the limit")
    if not width * rows <= heap_start <= end:
        raise DamageError(f"has THEAP = {heap_start}")
    if len(content := stream.read(width * rows)) < width * rows:
        return  # the file is cut short, which its reader is about to find
    method = str(header.own("ZCMPTYPE"))
    for name, extents in _extents(header, np.frombuffer(content, np.uint8).reshape(rows, width)).items():
        if extents.max() > end - heap_start:
            raise DamageError("has a compressed block that lies outside the HDU")
        if "GZIP" in f"{name} {method}":
            _require_no_gzip_bomb(stream, extents + table_start + heap_start, block_pixels)
        elif name == "COMPRESSED_DATA" and method == "HCOMPRESS_1" and not minversion(astropy, _CHECKS_HCOMPRESS):
            _require_hcompress_sizes(stream, extents + table_start + heap_start, header)
