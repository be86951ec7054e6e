"""Reading boxes from tile-compressed FITS images, decoding each row once and only when it is needed."""

from functools import cache
from typing import Any

import imagecodecs
import numpy as np
from astropy.io import fits

from faintmorph.imaging.headers import Hdu

_RING_BYTES = 24 * 2**20
_RANDOMS = 10_000
_EXACT_ZERO = -2147483646
_DITHERS = ("SUBTRACTIVE_DITHER_1", "SUBTRACTIVE_DITHER_2")


class RowCache:
    """An image whose rows are decoded on demand into a ring. Boxes taken in order of y decode no row twice."""

    def __init__(self, shape: tuple[int, ...], dtype: Any) -> None:
        self.shape = shape
        rows = min(shape[0], max(640, _RING_BYTES // (4 * shape[1])))
        self._ring = np.empty((rows, shape[1]), dtype)
        self._held = np.full(rows, -1)

    def _decode(self, rows: np.ndarray) -> None:
        """Fill the ring's slots for these rows."""
        raise NotImplementedError

    def _finish(self, raw: np.ndarray, rows: np.ndarray, left: int) -> np.ndarray:
        return raw

    def __getitem__(self, box: tuple[slice, slice]) -> np.ndarray:
        top, bottom, _ = box[0].indices(self.shape[0])
        left, right, _ = box[1].indices(self.shape[1])
        size = len(self._ring)
        if bottom - top > size:
            return np.concatenate([self[at : min(at + size, bottom), box[1]] for at in range(top, bottom, size)])
        rows = np.arange(top, bottom)
        slots = rows % size
        absent = rows[self._held[slots] != rows]
        if absent.size:
            self._decode(absent)
            self._held[slots] = rows
        return self._finish(self._ring[slots, left:right], rows, left)


class SectionRows(RowCache):
    """Any compressed image, through astropy."""

    def __init__(self, hdu: fits.CompImageHDU, leading: tuple[int, ...]) -> None:
        self._section, self._leading = hdu.section, leading
        self._block = max(32, int(hdu.tile_shape[-2]))
        super().__init__(hdu.shape[-2:], self._section[(*leading, slice(0, 1))].dtype)
        if self._block * 2 > len(self._ring):
            self._ring, self._held = np.empty(self.shape, self._ring.dtype), np.full(self.shape[0], -1)

    def _decode(self, rows: np.ndarray) -> None:
        # Reading on to the end of a block spreads astropy's cost for each call, if the ring has room.
        stop = min(-(-(rows[-1] + 1) // self._block) * self._block, self.shape[0])
        rows = np.arange(rows[0], stop if stop - rows[0] <= len(self._ring) // 8 else rows[-1] + 1)
        if len(self._ring) == self.shape[0]:
            rows = np.arange(rows[0] // self._block * self._block, stop)
        slots = rows % len(self._ring)
        self._ring[slots] = self._section[(*self._leading, slice(int(rows[0]), int(rows[-1]) + 1))]
        self._held[slots] = rows


@cache
def _dither_sequence() -> np.ndarray:
    """The random numbers that the FITS standard (section 10.2, appendix I) prescribes."""
    seeds = [pow(16807, step, 2**31 - 1) for step in range(1, _RANDOMS + 1)]
    return (np.array(seeds) / (2**31 - 1)).astype(np.float32)


class RiceRows(RowCache):
    """Dithered floats, Rice-coded a row at a time, as DES ships them. Only the pixels asked for are dequantised.

    The values equal astropy's bit for bit.
    """

    def __init__(self, path: str, hdu: Hdu, table: fits.FITS_rec, fallback: SectionRows) -> None:
        super().__init__(hdu.shape, np.int32)
        heap = hdu.offset + hdu.own("THEAP", hdu.own("NAXIS1") * len(table))
        self._heap = np.asarray(np.memmap(path, mode="r", offset=heap))
        raw = table.view(np.ndarray)
        self._spans = raw["COMPRESSED_DATA"].astype(np.int64)
        self._scale, self._zero = raw["ZSCALE"].astype(float), raw["ZZERO"].astype(float)
        self._fallback = fallback
        self._blank = hdu.own("ZBLANK")
        self._keeps_zeros = hdu.own("ZQUANTIZ") == _DITHERS[1]
        self._block = _option(hdu, "BLOCKSIZE", 32)
        self._seeds = (np.arange(len(table)) + hdu.own("ZDITHER0", 1) - 1) % _RANDOMS
        self._randoms = _dither_sequence().astype(float)
        self._starts = (_dither_sequence() * np.float32(500)).astype(np.intp)

    @staticmethod
    def reads(hdu: Hdu) -> bool:
        """Whether an HDU has this layout."""
        columns = {hdu.own(f"TTYPE{index + 1}") for index in range(hdu.own("TFIELDS"))}
        return (
            hdu.own("ZCMPTYPE") in ("RICE_1", "RICE_ONE")
            and hdu.own("ZBITPIX") == -32
            and hdu.own("ZQUANTIZ") in _DITHERS
            and len(hdu.shape) == 2
            and (hdu.own("ZTILE2", 1), hdu.own("ZTILE1", hdu.shape[1])) == (1, hdu.shape[1])
            and _option(hdu, "BYTEPIX", 4) == 4
            and (hdu.own("BSCALE", 1), hdu.own("BZERO", 0)) == (1, 0)
            and columns - {"GZIP_COMPRESSED_DATA"} == {"COMPRESSED_DATA", "ZSCALE", "ZZERO"}
        )

    def _decode(self, rows: np.ndarray) -> None:
        for slot, (length, start) in zip((rows % len(self._ring)).tolist(), self._spans[rows].tolist(), strict=True):
            if length:
                row = self._ring[slot]
                imagecodecs.rcomp_decode(self._heap[start : start + length], nblock=self._block, out=row)

    def _dither(self, rows: np.ndarray, left: int, width: int) -> np.ndarray:
        """Each row reads the sequence from its own start, and moves to the next row's start whenever it runs out."""
        seeds = self._seeds[rows]
        index = (self._starts[seeds] + left)[:, None] + np.arange(width)
        while index.size and index.max() >= _RANDOMS:
            seeds = (seeds + 1) % _RANDOMS
            index += (index >= _RANDOMS) * (self._starts[seeds] - _RANDOMS)[:, None]
        return self._randoms.take(index)

    def _finish(self, raw: np.ndarray, rows: np.ndarray, left: int) -> np.ndarray:
        exact = raw - self._dither(rows, left, raw.shape[1])
        exact += 0.5
        exact *= self._scale[rows, None]
        exact += self._zero[rows, None]
        values = exact.astype(np.float32)
        if self._keeps_zeros:
            values[raw == _EXACT_ZERO] = 0
        if self._blank is not None:
            values[raw == self._blank] = np.nan
        lengths = self._spans[rows, 0]
        if not lengths.all():  # rows that could not be quantised, such as constant ones, are stored another way
            for at in np.flatnonzero(lengths == 0):
                values[at] = self._fallback[rows[at] : rows[at] + 1, left : left + raw.shape[1]]
        return values


def _option(hdu: Hdu, name: str, default: int) -> int:
    values = {hdu.own(f"ZNAME{index}"): hdu.own(f"ZVAL{index}") for index in range(1, 5)}
    return int(values.get(name, default))
