"""Reading boxes from tile-compressed FITS images, decoding each row once and only when it is needed.

Astropy reads any compressed image, but spends longer on each row's bookkeeping than on decoding it. The two layouts
that DES ships therefore go straight to the codecs.
"""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import imagecodecs
import numpy as np
from astropy.io import fits
from astropy.io.fits.hdu.compressed._compression import decompress_plio_1_c

from faintmorph.images.headers import Hdu
from faintmorph.runtime.compiled import kernel

_RING_BYTES, _MIN_RING_ROWS = 24 * 2**20, 640
_LARGEST_RING_BYTES = 96 * 2**20
_HEADROOM = 1.25  # a ring that a box outgrows becomes this many times as tall as the box
_RANDOMS, _LATEST_START = 10_000, 500
_EXACT_ZERO, _LOWEST_INTEGER = -2147483646, -(2**31)
_DITHERS = ("SUBTRACTIVE_DITHER_1", "SUBTRACTIVE_DITHER_2")


class RowCache:
    """An image whose rows are decoded on demand into a ring. Boxes taken in order of y decode no row twice.

    Rows are decoded in blocks of `block`. A slice may be a view of the ring, so copy it before taking another.
    """

    def __init__(self, shape: tuple[int, ...], dtype: Any, block: int = 1) -> None:
        self.shape, self._block = shape, block
        self._ring, self._held = np.empty((0, shape[1]), dtype), list[int]()
        self._run = (0, 0)  # rows known to be in the ring, which saves looking at each
        self._grow(max(_MIN_RING_ROWS, _RING_BYTES // (4 * shape[1])))

    def _grow(self, rows: int) -> None:
        """Make room for about this many rows, and keep those that are held."""
        block, old, held = self._block, self._ring, self._held
        blocks = min(-(-self.shape[0] // block), max(3, rows // block))
        if blocks <= len(held):
            return
        self._ring, self._held, self._run = np.empty((blocks * block, self.shape[1]), old.dtype), [-1] * blocks, (0, 0)
        for slot, row in enumerate(held):
            if row >= 0:
                self._ring[row % len(self._ring) :][:block] = old[slot * block :][:block]
                self._held[row // block % blocks] = row

    def _decode(self, top: int, out: np.ndarray) -> None:
        """Fill `out` with the rows from `top`."""
        raise NotImplementedError

    def _finish(self, raw: np.ndarray, top: int, left: int) -> np.ndarray:
        return raw

    def _rows(self, top: int, bottom: int) -> np.ndarray:
        """Decoded rows that do not pass the end of the ring."""
        block, held = self._block, self._held
        start = top - top % len(self._ring)
        low, high = self._run if start <= self._run[0] <= top <= self._run[1] else (top, top)
        for row in range(high - high % block, bottom, block):
            slot = row - start
            if held[slot // block] != row:
                self._decode(row, self._ring[slot : min(slot + block, self.shape[0] - start)])
                held[slot // block] = row
        self._run = (low, max(high, bottom))
        return self._ring[top - start : max(bottom, top) - start]

    def __getitem__(self, box: tuple[slice, slice]) -> np.ndarray:
        top, bottom, _ = box[0].indices(self.shape[0])
        left, right, _ = box[1].indices(self.shape[1])
        if bottom - top > len(self._ring):
            self._grow(min(int(_HEADROOM * (bottom - top)), _LARGEST_RING_BYTES // (4 * self.shape[1])))
        wrap = (top // len(self._ring) + 1) * len(self._ring)
        if bottom > wrap:
            return np.concatenate([self[top:wrap, box[1]].copy(), self[wrap:bottom, box[1]]])
        return self._finish(self._rows(top, bottom)[:, left:right], top, left)


class SectionRows(RowCache):
    """Any compressed image, through astropy."""

    def __init__(self, hdu: fits.CompImageHDU, leading: tuple[Any, ...]) -> None:
        self._section, self._leading = hdu.section, leading
        tile_rows = int(hdu.tile_shape[-2])
        super().__init__(
            hdu.shape[-2:], self._section[(*self._leading, slice(0, 1))].dtype, -(-16 // tile_rows) * tile_rows
        )

    def _decode(self, top: int, out: np.ndarray) -> None:
        out[:] = self._section[(*self._leading, slice(top, top + len(out)))]


class _HeapRows(RowCache):
    """An image compressed a row at a time. `general` opens it through astropy, for the odd row stored another way."""

    def __init__(self, path: str, hdu: Hdu, table: np.ndarray, general: Callable[[], SectionRows]) -> None:
        super().__init__(hdu.shape, np.int32)
        heap = hdu.offset + hdu.own("THEAP", hdu.own("NAXIS1") * len(table))
        self._heap = np.asarray(np.memmap(path, mode="r", offset=heap))
        self._lengths, self._offsets = table["COMPRESSED_DATA"].T.tolist()
        self._open_general = general

    @cached_property
    def _general(self) -> SectionRows:
        return self._open_general()


class PlioRows(_HeapRows):
    """Run-length coded masks."""

    _last: tuple[bytes, np.ndarray] = (b"", np.empty(0))

    def _decode(self, top: int, out: np.ndarray) -> None:
        words = self._heap[self._offsets[top] : self._offsets[top] + 2 * self._lengths[top]].tobytes()
        if not words or len(words) != 2 * self._lengths[top]:
            raise ValueError(f"row {top} of the mask lies outside the file")
        if words != self._last[0]:  # a mask's rows often repeat
            native = np.frombuffer(words, ">i2").astype(np.int16).tobytes()
            self._last = words, np.frombuffer(decompress_plio_1_c(native, self.shape[1]), np.int32)
        out[0] = self._last[1]


@cache
def _dither_sequence() -> np.ndarray:
    """The random numbers that the FITS standard prescribes for subtractive dithering."""
    seeds = [pow(16807, step, 2**31 - 1) for step in range(1, _RANDOMS + 1)]
    return (np.array(seeds) / (2**31 - 1)).astype(np.float32)


@kernel
def _dequantise(
    raw: np.ndarray, left: int, starts: np.ndarray, randoms: np.ndarray, scale: np.ndarray, zero: np.ndarray
) -> np.ndarray:
    """The floats that a box of integers stands for. The box begins at column `left`, and its rows at the arrays' first.

    A row reads the random numbers from its own start, and goes on from the next row's start whenever they run out.
    """
    values = np.empty(raw.shape, np.float32)
    for row in range(raw.shape[0]):
        turn, index, done = row, starts[row] + left, 0
        while done < raw.shape[1]:
            while index >= _RANDOMS:
                turn += 1
                index += starts[turn] - _RANDOMS
            run = min(raw.shape[1] - done, _RANDOMS - index)
            integers, dither, out = raw[row, done:], randoms[index:], values[row, done:]
            for column in range(run):
                out[column] = (integers[column] - dither[column] + 0.5) * scale[row] + zero[row]
            index, done = index + run, done + run
    return values


class RiceRows(_HeapRows):
    """Dithered floats. Only the pixels asked for are dequantised, and they equal astropy's bit for bit."""

    def __init__(self, path: str, hdu: Hdu, table: np.ndarray, general: Callable[[], SectionRows]) -> None:
        super().__init__(path, hdu, table, general)
        self._scale, self._zero = table["ZSCALE"].astype(float), table["ZZERO"].astype(float)
        self._special = {_EXACT_ZERO: 0.0} if hdu.own("ZQUANTIZ") == _DITHERS[1] else {}
        self._special |= {} if hdu.own("ZBLANK") is None else {hdu.own("ZBLANK"): np.nan}
        self._highest_special = max(self._special, default=-(2**31) - 1)
        # CFITSIO stores a row's least value, zeros included, as one of the lowest integers. Any other choice of ZZERO
        # only makes this bound too low. A row with no quantised data, or a file that can hold NaN, is not vouched for.
        least = self._zero + self._scale * _LOWEST_INTEGER
        self._positive = (least > 0) & (np.array(self._lengths) > 0) & (hdu.own("ZBLANK") is None)
        self._pixels_a_block = _option(hdu, "BLOCKSIZE", 32)
        self._randoms = _dither_sequence().astype(float)
        seeds = np.arange(len(table) + self.shape[1] // 9000 + 2) + hdu.own("ZDITHER0", 1) - 1
        self._starts = (_dither_sequence() * np.float32(_LATEST_START)).astype(np.intp)[seeds % _RANDOMS]

    def _decode(self, top: int, out: np.ndarray) -> None:
        if length := self._lengths[top]:
            start = self._offsets[top]
            imagecodecs.rcomp_decode(self._heap[start : start + length], nblock=self._pixels_a_block, out=out[0])

    def surely_positive(self, rows: slice) -> bool:
        """Whether every pixel of these rows is above 0, as far as the table tells without decoding them."""
        return bool(self._positive[rows].all())

    def largest_zero(self, rows: slice) -> np.ndarray | float:
        """The most that a pixel of 0 can read as, in each of these rows. Only the second dither keeps zeros exact."""
        if _EXACT_ZERO in self._special:
            return 0.0
        return np.where(self._lengths[rows], self._scale[rows] / 2, 0).reshape(-1, 1)

    def _finish(self, raw: np.ndarray, top: int, left: int) -> np.ndarray:
        bottom, right = top + raw.shape[0], left + raw.shape[1]
        raw = np.ascontiguousarray(raw)  # one layout, so that one compiled kernel serves
        values = _dequantise(raw, left, self._starts[top:], self._randoms, self._scale[top:], self._zero[top:])
        if raw.size and int(raw.min()) <= self._highest_special:
            for code, value in self._special.items():
                values[raw == code] = value
        if 0 in self._lengths[top:bottom]:  # rows that could not be quantised, such as constant ones
            for row in range(top, bottom):
                if not self._lengths[row]:
                    values[row - top] = self._general[row : row + 1, left:right]
        return values


def _option(hdu: Hdu, name: str, default: int) -> int:
    values = {hdu.own(f"ZNAME{index}"): hdu.own(f"ZVAL{index}") for index in range(1, 5)}
    return int(values.get(name, default))


def direct_reader(hdu: Hdu) -> type[_HeapRows] | None:
    """The class that reads this HDU's heap directly, if its layout has one."""
    columns = {hdu.own(f"TTYPE{index + 1}") for index in range(hdu.own("TFIELDS"))}
    by_row = len(hdu.shape) == 2 and (hdu.own("ZTILE2", 1), hdu.own("ZTILE1", hdu.shape[1])) == (1, hdu.shape[1])
    if not by_row or (hdu.own("BSCALE", 1), hdu.own("BZERO", 0), hdu.own("BLANK")) != (1, 0, None):
        return None
    if hdu.own("ZCMPTYPE") == "PLIO_1" and columns == {"COMPRESSED_DATA"}:
        return PlioRows
    rice = hdu.own("ZCMPTYPE") in ("RICE_1", "RICE_ONE") and _option(hdu, "BYTEPIX", 4) == 4
    dithered = hdu.own("ZBITPIX") == -32 and hdu.own("ZQUANTIZ") in _DITHERS
    plain = columns - {"GZIP_COMPRESSED_DATA"} == {"COMPRESSED_DATA", "ZSCALE", "ZZERO"}
    return RiceRows if rice and dithered and plain else None
