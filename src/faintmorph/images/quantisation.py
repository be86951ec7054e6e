"""Turning the integers of a tile-compressed image back into floats (FITS Standard 4.0, section 10.2)."""

from functools import cache

import numpy as np

from faintmorph.images.headers import Hdu
from faintmorph.runtime.compiled import kernel

METHODS = _NO_DITHER, _, _DITHER_KEEPING_ZEROS = ("NO_DITHER", "SUBTRACTIVE_DITHER_1", "SUBTRACTIVE_DITHER_2")
_RANDOMS, _LATEST_START = 10_000, 500
_EXACT_ZERO, _LOWEST_INTEGER = -2147483646, -(2**31)
_NO_SUCH_INTEGER = 2**31  # stands for a special value that an image does not have


@cache
def _dither_sequence() -> tuple[np.ndarray, np.ndarray]:
    """The random numbers that the standard prescribes, and the place among them that each one points to."""
    seeds = [1]
    for _ in range(_RANDOMS):
        seeds.append(seeds[-1] * 16807 % (2**31 - 1))
    randoms = (np.array(seeds[1:]) / (2**31 - 1)).astype(np.float32)
    return randoms, (randoms * np.float32(_LATEST_START)).astype(np.int64)


@kernel
def _dequantise(
    pieces: np.ndarray,
    places: np.ndarray,
    integers: np.ndarray,
    firsts: np.ndarray,
    terms: np.ndarray,
    dither: tuple[np.ndarray, np.ndarray],
    seed: int,
    exact_zero: int,
    out: np.ndarray,
) -> None:
    """A tile reads the random numbers from its own start, and goes on from the next tile's whenever they run out."""
    randoms, starts = dither
    for piece in range(len(pieces)):
        tile, done, stop, at = pieces[piece, 0], firsts[piece], firsts[piece] + pieces[piece, 2], places[piece]
        scale, zero, blank = terms[tile, 0], terms[tile, 1], terms[tile, 2]
        turn = (seed + tile) % _RANDOMS
        index = starts[turn] + pieces[piece, 1]
        while done < stop:
            while index >= _RANDOMS:
                turn = (turn + 1) % _RANDOMS
                index += starts[turn] - _RANDOMS
            count = min(stop - done, _RANDOMS - index)
            for pixel in range(count):
                level = np.float64(integers[np.uint64(done + pixel)])
                value = (level - randoms[np.uint64(index + pixel)] + 0.5) * scale + zero
                value = 0.0 if level == exact_zero else value
                out[np.uint64(at + pixel)] = np.nan if level == blank else value
            at, index, done = at + count, index + count, done + count


def method_of(hdu: Hdu) -> str:
    """How an image of floats was quantised."""
    return str(hdu.own("ZQUANTIZ", _NO_DITHER))


class Quantisation:
    """How the tiles of one plane were quantised.

    `table` holds their rows, from the HDU's row `first_tile` on. Those that are not `quantised` hold plain floats.
    """

    def __init__(self, hdu: Hdu, table: np.ndarray, first_tile: int, quantised: np.ndarray) -> None:
        self._quantised = quantised
        self._terms = np.empty((len(table), 3))
        defaults = {"ZSCALE": 1.0, "ZZERO": 0.0, "ZBLANK": hdu.own("BLANK", _NO_SUCH_INTEGER)}
        for column, (name, default) in zip(self._terms.T, defaults.items(), strict=True):
            column[:] = table[name] if name in (table.dtype.names or ()) else hdu.own(name, default)
        self._exact_zero = _EXACT_ZERO if method_of(hdu) == _DITHER_KEEPING_ZEROS else _NO_SUCH_INTEGER
        self._seed = (first_tile + int(hdu.own("ZDITHER0", 1)) - 1) % _RANDOMS
        randoms, starts = _dither_sequence()
        self._dither = (np.full_like(randoms, 0.5) if method_of(hdu) == _NO_DITHER else randoms), starts

    def undo(
        self,
        first_tile: int,
        pieces: np.ndarray,
        places: np.ndarray,
        integers: np.ndarray,
        firsts: np.ndarray,
        out: np.ndarray,
    ) -> None:
        """Put in their places in `out` the floats of some pieces, which begin at `firsts` in `integers`.

        See `Tiling.pieces`. Their tiles are numbered from `first_tile` of the plane.
        """
        terms, seed = self._terms[first_tile:], self._seed + first_tile
        _dequantise(pieces, places, integers, firsts, terms, self._dither, seed, self._exact_zero, out)

    def surely_positive(self) -> np.ndarray:
        """For each tile, whether the table shows that all its pixels are above 0.

        CFITSIO stores a tile's least value, zeros included, as one of the lowest integers. Any other choice of ZZERO
        only makes this bound too low. A tile that is not quantised, or that can hold NaN, is not vouched for.
        """
        scale, zero, blank = self._terms.T
        with np.errstate(over="ignore", invalid="ignore"):
            return (zero + scale * _LOWEST_INTEGER > 0) & self._quantised & (blank == _NO_SUCH_INTEGER)

    def largest_zero(self) -> np.ndarray:
        """For each tile, the most that a pixel of 0 can read as."""
        return np.where(self._quantised & (self._exact_zero != _EXACT_ZERO), self._terms[:, 0] / 2, 0.0)
