"""Finding damage in the pixels that a result rests on: by DATASUM, and by the zeros that a broken download leaves.

A file that is gzipped or bzipped as a whole is not looked at, since unpacking it checks a sum of its own.
"""

import bisect
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import lru_cache
from io import BufferedIOBase

import numpy as np

from faintmorph.catalogs.fits_extents import BLOCK_BYTES
from faintmorph.images.checksums import MODULUS, fewest_flips, rotations, word_sum
from faintmorph.images.headers import Hdu, fits_errors, read_headers
from faintmorph.images.planes import LayerReader
from faintmorph.images.structure import damaged
from faintmorph.images.tiles import Layer, layer_of
from faintmorph.runtime.paths import Location, files_digest, located
from faintmorph.runtime.remote.copies import is_read_in_parts
from faintmorph.runtime.remote.urls import Url
from faintmorph.runtime.zipped import is_zipped, open_bytes

_MOST = 0.5  # of an HDU's rows; once these have been read, summing all of it adds little
_SMALL_BYTES = 2**23  # an HDU that is summed in a millisecond
_CHUNK_BYTES = 2**18  # read at a time; they stay in the processor's cache
_FEW_FLIPS = 3  # of the sums that an edit may leave, 1 in 100,000 is this near to the stated one
_NAN_WORD, _MOST_NANS = 0x7FC00000, 2**16
_NOISY_BITS = 20  # of the 32 in a word; floats that between them use fewer are round numbers
_SECTOR_BYTES = 512  # the least that a disk loses
_WILD_EXPONENT = 80  # of 2: a third of all random bytes, read as floats, are beyond it on one side or the other
_KEPT_VERDICTS = 64
_MOST_DOUBLINGS = 10  # of an image that is multiplied or divided by a power of 2


def _chunks(stream: BufferedIOBase, start: int, length: int) -> Iterator[memoryview]:
    """Each is overwritten by the next."""
    stream.seek(start)
    buffer = memoryview(bytearray(min(_CHUNK_BYTES, length)))
    for done in range(0, length, _CHUNK_BYTES):
        yield buffer[: stream.readinto(buffer[: length - done])]


def _row_bytes(hdu: Hdu) -> int:
    return hdu.shape[-1] * abs(hdu.bitpix) // 8


def _has_gap(stream: BufferedIOBase, hdu: Hdu, start: int, stop: int) -> bool:
    """Whether the pixels between these bytes of the data are half zeros, or have one at a side of the image."""
    size, width = abs(hdu.bitpix) // 8, hdu.shape[-1]
    pixels = np.arange(max(start, 0) // size, min(stop, hdu.data_bytes) // size)
    stream.seek(hdu.offset + max(start, 0) // size * size)
    zeros = pixels[np.frombuffer(stream.read(len(pixels) * size), f"u{size}") == 0]
    return 2 * len(zeros) > len(pixels) or bool(np.isin(zeros % width, (0, width - 1)).any())


def _is_torn(stream: BufferedIOBase, hdu: Hdu, start: int, stop: int) -> bool:
    """Whether a run of zero bytes in the data takes no heed of the image's rows.

    Zeros that mark a gap in the sky fill whole rows, or go on in the row above or below.
    """
    row, size = _row_bytes(hdu), abs(hdu.bitpix) // 8
    in_mid_row = any(size <= edge % row <= row - size for edge in (start, stop))
    before, after = (start - row, min(stop - row, start)), (max(start + row, stop), stop + row)
    return in_mid_row and not any(_has_gap(stream, hdu, *beside) for beside in (before, after))


def _ends_in_torn_zeros(stream: BufferedIOBase, hdu: Hdu) -> bool:
    """Whether the data turn to zeros within a row and stay so. Only a few rows are read."""
    length = _row_bytes(hdu)

    def row(number: int) -> bytes:
        stream.seek(hdu.offset + number * length)
        return stream.read(length).rstrip(b"\0")

    rows = range(hdu.data_bytes // length)
    if row(rows[-1]) or not (first_blank := bisect.bisect_left(rows, True, key=lambda number: not row(number))):
        return False
    return _is_torn(stream, hdu, (first_blank - 1) * length + len(row(first_blank - 1)), hdu.data_bytes)


def _decode_last_row(path: Location, hdu: Hdu) -> None:
    """Raise if it cannot be decoded. Nothing else may have needed it, as a weight map seldom has to be decoded."""
    layer = layer_of(path, hdu, (*(length - 1 for length in hdu.shape[:-2]), None, None))
    with ExitStack() as stack:
        LayerReader(stack).pixels(layer, (hdu.shape[-2], hdu.shape[-1]))[hdu.shape[-2] - 1 :, :]


def _zero_runs(stream: BufferedIOBase, hdu: Hdu) -> list[tuple[int, int]]:
    """Where each run of zero bytes that could be a lost sector starts and stops, to the nearest pixel."""
    size, runs = abs(hdu.bitpix) // 8, list[tuple[int, int]]()
    for number, chunk in enumerate(_chunks(stream, hdu.offset, hdu.data_bytes)):
        changes = np.diff(np.frombuffer(chunk, f"u{size}") == 0, prepend=False, append=False)
        edges = size * np.flatnonzero(changes).reshape(-1, 2)
        kept = (edges[:, 1] - edges[:, 0] >= _SECTOR_BYTES - size) | (edges[:, 0] == 0) | (edges[:, 1] == len(chunk))
        for start, stop in (edges[kept] + number * _CHUNK_BYTES).tolist():
            runs.append((runs.pop()[0] if runs and runs[-1][1] == start else start, stop))
    return [(start, stop) for start, stop in runs if stop - start >= _SECTOR_BYTES - size]


def _holds_random_bytes(stream: BufferedIOBase, hdu: Hdu) -> bool:
    """Whether floats that lie near each other take several absurdly large values, and several absurdly small ones."""
    for chunk in _chunks(stream, hdu.offset, hdu.data_bytes):
        with np.errstate(invalid="ignore"):
            exponents = np.frexp(np.frombuffer(chunk, f">f{-hdu.bitpix // 8}"))[1]
        if all(len(np.unique(exponents[sign * exponents > _WILD_EXPONENT])) > 2 for sign in (1, -1)):
            return True
    return False


def _is_small_change(difference: int) -> bool:
    """Whether a few flipped bits or one changed byte account for a wrong sum, and no usual edit of noisy data does."""
    nans = difference * pow(_NAN_WORD, -1, MODULUS) % MODULUS
    if min(nans, MODULUS - nans) < _MOST_NANS:  # zeros were put for NaN, or the reverse
        return False
    return fewest_flips(difference) <= _FEW_FLIPS or min(rotations(difference)[::8]) < 2**8


def _is_rescaled(stream: BufferedIOBase, hdu: Hdu, difference: int) -> bool:
    """Whether floats were multiplied by a power of 2 or its negative, which moves their sum by a round number."""
    kind, numbers, signs = np.finfo(f"f{-hdu.bitpix // 8}"), 0, 0
    for chunk in _chunks(stream, hdu.offset, hdu.data_bytes):
        values = np.frombuffer(chunk, kind.dtype.newbyteorder(">"))
        values = values[~np.isnan(values)]
        numbers += int(np.count_nonzero(values[np.isfinite(values)]))
        signs += 2 * int(np.count_nonzero(np.signbit(values))) - len(values)
    doubling, negation = numbers << kind.nmant, signs << (kind.bits - 1)
    powers = range(-_MOST_DOUBLINGS, _MOST_DOUBLINGS + 1)
    return any((power * doubling + sign) % MODULUS == difference for power in powers for sign in (0, negation))


def _is_small_accident(stream: BufferedIOBase, hdu: Hdu, difference: int) -> bool:
    """Whether a few flipped bits, or one changed byte, are likelier than an edit to have changed plain pixels."""
    if not _is_small_change(difference):
        return False
    bits_in_use = 0
    for chunk in _chunks(stream, hdu.offset, hdu.data_bytes + -hdu.data_bytes % 4):
        bits_in_use |= int(np.bitwise_or.reduce(np.frombuffer(chunk, ">u4", len(chunk) // 4), initial=0))
    # Marking pixels in a mask, or in a map of round weights, moves its sum by little too. So there only one bit counts,
    # and only one that some pixel has.
    is_round = hdu.bitpix > 0 or bits_in_use.bit_count() < _NOISY_BITS
    flipped = min(difference, MODULUS - difference, key=int.bit_count)  # whether it was set or cleared
    if is_round and not (flipped.bit_count() == 1 and flipped & bits_in_use):
        return False
    return hdu.bitpix > 0 or not _is_rescaled(stream, hdu, difference)


def _is_damage(stream: BufferedIOBase, hdu: Hdu, difference: int) -> bool:
    """Whether data that miss their stated sum by this much were damaged, and not edited."""
    if hdu.compressed:  # no program changes such pixels and leaves the header just as it was
        return hdu.seal.header_error == 0 or _is_small_change(difference)
    if hdu.seal.header_error:  # the header was changed, or is that of the image that this one was cut from
        return False
    if _is_small_accident(stream, hdu, difference):
        return True
    if hdu.seal.header_error is None:
        return False
    runs = _zero_runs(stream, hdu)
    if hdu.bitpix < 0 and (runs == [(0, hdu.data_bytes)] or _holds_random_bytes(stream, hdu)):
        return True
    return any(_is_torn(stream, hdu, *run) for run in runs)


@lru_cache(maxsize=_KEPT_VERDICTS)
def _damage_in(
    path: Location, _digest: str, index: int, checksum: tuple[int, int, int] | None, ends_in_zeros: bool
) -> str:
    """What shows an HDU's data to be damaged; "" if nothing does. It is kept, as a stack's galaxies come one by one."""
    with open_bytes(path) as stream:
        difference = 0
        if checksum:
            start, length, stated = checksum
            chunks = _chunks(stream, start, length + -length % BLOCK_BYTES)
            if not (difference := (sum(map(word_sum, chunks)) - stated) % MODULUS):
                return ""
        hdu = read_headers(path)[index]
        if difference and _is_damage(stream, hdu, difference):
            return f"the data of HDU {index} fail their checksum (if they were edited, save them with a new one)"
        if ends_in_zeros and hdu.compressed:
            _decode_last_row(path, hdu)
        elif ends_in_zeros and _ends_in_torn_zeros(stream, hdu):
            advice = "if it was made so, save it with checksums"
            return f"HDU {index} turns to zeros in the middle of a row, as after a broken download ({advice})"
    return ""


def require_undamaged(fractions_read: Mapping[Layer, float]) -> None:
    """Raise `InputError` if one of these layers is damaged. A large one is summed only if most of it was read."""
    for layer, fraction in fractions_read.items():
        is_cheap = layer.checksum and layer.checksum[1] <= _SMALL_BYTES
        is_cheap = is_cheap and not (isinstance(layer.path, Url) and is_read_in_parts(layer.path))
        summed = layer.checksum and (fraction >= _MOST or is_cheap)
        if (summed or layer.ends_in_zeros) and not is_zipped(path := located(layer.path)):
            checksum = layer.checksum if summed else None
            with fits_errors(path):
                if cause := _damage_in(path, files_digest([path]), layer.hdu, checksum, layer.ends_in_zeros):
                    raise damaged(path, cause)
