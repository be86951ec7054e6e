"""FITS headers without their pixels, and what their dialects say of band, zero point and position."""

import math
import re
import tokenize
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from faintmorph.catalogs.fits_extents import BLOCK_BYTES, CARD_BYTES
from faintmorph.images import limits, structure
from faintmorph.images.cards import Header
from faintmorph.images.checksums import Seal, seal_of
from faintmorph.images.surveys import Survey
from faintmorph.images.wcs_header import celestial_cards
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.paths import Location, size_of
from faintmorph.runtime.zipped import is_zipped, open_bytes

_SEEING_UNIT = re.compile(r"(?i)(?P<arcsec>arc.?sec|\basec|\")|(?P<pix>\bpix|\bpx\b)")
_UNIT_ZERO_POINTS = {"nanomaggy": 22.5, "nanomaggies": 22.5, "nmgy": 22.5, "njy": 31.4, "ujy": 23.9, "jy": 8.9}
_AB_OF_FLAMBDA = -2.408  # the AB magnitude of 1 erg/s/cm2/A at a wavelength of 1 A
_AB_OF_MJY_PER_SR = 20.472  # over one square arcsecond
_WCS_TOLERANCE = 1e-7  # relative; two programs print one WCS with different numbers of digits
_LAST_BYTES = 8  # of an HDU's data: one pixel of any type
_LONGEST_FILE = 2**43  # bytes; file systems refuse to seek much further
_PLACING_CARD = re.compile(r"(CRVAL|CRPIX|CDELT)[12]|(CD|PC)[12]_[12]")


@contextmanager
def fits_errors(path: object) -> Iterator[None]:
    """Turn whatever a damaged FITS file makes the libraries raise into one `InputError`, and quieten astropy."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AstropyWarning)
            yield
    except InputError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(path, error.strerror) from error
    except MemoryError as error:
        raise InputError(path, "needs more memory than there is") from error
    except Exception as error:
        usual = OSError, EOFError, ValueError, TypeError, LookupError, RuntimeError, ArithmeticError, AssertionError
        is_private = type(error).__name__ == "CfitsioException"  # astropy does not export it
        if not (is_private or isinstance(error, (*usual, zlib.error, fits.VerifyError))):
            raise
        raise InputError(path, f"is not a readable FITS file ({error})") from error


class Hdu(Header):
    """One header, with the file's primary one behind it, and where its data lie."""

    data_bytes = 0
    block_shape: tuple[int, ...] = ()  #: of a tile-compressed image
    ends_in_zeros = False  #: it is the file's last, and the last bytes of its data are 0
    seal = Seal()

    def __init__(self, index: int, cards: bytes, primary: Hdu | None, offset: int) -> None:
        super().__init__(cards)
        self.index, self.primary, self.offset = index, primary or self, offset

    def card(self, key: str) -> Any:
        """A card's value from this header, else from the primary one."""
        value = self.own(key)
        return self.primary.own(key) if value is None and self.index else value

    def number(self, key: str) -> float | None:
        """A card's value, if it is a finite number."""
        if (value := self.card(key)) is None:
            return None
        try:
            value = float(value)
        except TypeError, ValueError:
            return None
        return value if math.isfinite(value) else None

    @property
    def bitpix(self) -> int:
        """The type of the image's pixels, as FITS codes it."""
        return self.own("ZBITPIX" if self.compressed else "BITPIX")

    @cached_property
    def dtype(self) -> str | None:
        """The NumPy type of pixels that are stored just as they are; None if they are compressed or scaled."""
        scaling = self.own("BSCALE", 1), self.own("BZERO", 0), self.own("BLANK") if self.bitpix > 0 else None
        if self.compressed or scaling != (1, 0, None):
            return None
        return "u1" if self.bitpix == 8 else f">{'i' if self.bitpix > 0 else 'f'}{abs(self.bitpix) // 8}"

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The image's shape, slowest axis first; empty for a table."""
        if not self.compressed and self.own("XTENSION", "IMAGE") != "IMAGE":
            return ()
        prefix = "ZNAXIS" if self.compressed else "NAXIS"
        return tuple(int(self.own(f"{prefix}{axis}")) for axis in range(self.own(prefix, 0), 0, -1))

    @cached_property
    def name(self) -> str:
        return str(self.own("EXTNAME", self.own("EXTTYPE", ""))).upper()


def is_npy(path: Path | str) -> bool:
    return str(path).lower().endswith(".npy")


def _npy_header(path: Location) -> Hdu:
    """A NumPy file, described as if it were a primary HDU. One that holds no plain numbers has no axes."""
    try:
        with warnings.catch_warnings(action="ignore"):
            array = np.lib.format.open_memmap(str(path), mode="r")
    except (OSError, ValueError, EOFError, TypeError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        raise InputError(path, f"is not a readable .npy array of numbers ({error})") from error
    shape = array.shape if array.dtype.kind in "fiub" else ()
    bitpix = 8 * array.itemsize * (-1 if array.dtype.kind == "f" else 1)
    lengths = {f"NAXIS{axis}": length for axis, length in enumerate(reversed(shape), 1)}
    limits.require_image_size(path, shape)
    cards = fits.Header({"BITPIX": bitpix, "NAXIS": len(shape), **lengths}).tostring(endcard=False, padding=False)
    hdu = Hdu(0, cards.encode(), None, array.offset)
    hdu.dtype = array.dtype.str if array.flags.c_contiguous else None
    return hdu


def _read_hdu(path: Location, stream: BinaryIO, first_block: bytes, earlier: list[Hdu]) -> Hdu:
    """Read the header that starts with this block, and pass over its data."""
    blocks, length = structure.read_header(stream, first_block)
    hdu = Hdu(len(earlier), blocks[:length], earlier[0] if earlier else None, stream.tell())
    hdu.data_bytes = structure.data_bytes(hdu, is_primary=not earlier)
    hdu.seal = seal_of(hdu, blocks, has_data=hdu.data_bytes > 0)
    structure.require_intact_header(blocks[:length], hdu.seal)
    hdu.block_shape = structure.block_shape(hdu)
    limits.require_image_size(path, hdu.shape)
    limits.require_block_size(path, math.prod(hdu.block_shape))
    end = hdu.offset + hdu.data_bytes
    if end > limits.MAX_TIGHTLY_PACKED_BYTES and is_zipped(path):
        limits.require_unpacked_size(path, end, size_of(path))
    if earlier:
        earlier[-1].ends_in_zeros = False  # as this header follows them, they are no broken download
    if wanted := min(hdu.data_bytes, _LAST_BYTES):
        stream.seek(min(end, _LONGEST_FILE) - wanted)
        if len(last := stream.read(wanted + -end % BLOCK_BYTES)) < wanted:
            raise InputError(path, f"is cut short: HDU {hdu.index} should end at byte {end:,}")
        hdu.ends_in_zeros = not any(last[:wanted])
    return hdu


def read_headers(path: Location) -> list[Hdu]:
    """Every header of a file. One that is cut short, malformed or over the limits of size is refused.

    Of each HDU's data only the last bytes are read.
    """
    if is_npy(path):
        return [_npy_header(path)]
    hdus: list[Hdu] = []
    header_bytes = 0
    with fits_errors(path), open_bytes(path) as stream:
        try:
            while (block := stream.read(BLOCK_BYTES)).startswith(b"XTENSION" if hdus else b"SIMPLE  "):
                start = stream.tell() - len(block)
                hdus.append(_read_hdu(path, stream, block, hdus))
                header_bytes += hdus[-1].offset - start
                limits.require_header_count(path, len(hdus), header_bytes // CARD_BYTES)
            if not hdus:
                raise InputError(path, "is not a FITS file" if block else "is empty")
            structure.require_clean_end(stream, block, data_end_in_zeros=hdus[-1].ends_in_zeros)
        except structure.DamageError as error:
            raise structure.damaged(path, f"the header of HDU {len(hdus)} {error}") from error
    return hdus


def zero_point(hdu: Hdu, survey: Survey, pixel_scale_arcsec: float | None = None) -> float | None:
    """The magnitude of one count, if the header or the profile tells."""
    for key in survey.zero_point_cards:
        if (value := hdu.number(key)) is not None:
            return value
    if (flux := hdu.number("FLUXMAG0") or 0) > 0:
        return 2.5 * math.log10(flux)
    if (unit := str(hdu.card("BUNIT")).lower()) in _UNIT_ZERO_POINTS:
        return _UNIT_ZERO_POINTS[unit]
    if unit.replace(" ", "") == "mjy/sr" and pixel_scale_arcsec:
        return _AB_OF_MJY_PER_SR - 5 * math.log10(pixel_scale_arcsec)
    if (response := hdu.number("PHOTFLAM") or 0) > 0 and (pivot := hdu.number("PHOTPLAM") or 0) > 0:
        seconds = hdu.number("EXPTIME") or 0 if unit in ("electrons", "counts") else 1  # PHOTFLAM is for a rate
        return _AB_OF_FLAMBDA - 2.5 * math.log10(response * pivot**2 / seconds) if seconds > 0 else None
    if survey.zero_point is not None and survey.zero_point_per_second:
        seconds = hdu.number("EXPTIME") or 0
        return survey.zero_point + 2.5 * math.log10(seconds) if seconds > 0 else None
    return survey.zero_point


def mask_planes(hdu: Hdu) -> dict[str, int]:
    """The value of each bit that a mask's header names, in the manner of Rubin's DP1 or DP2 or of Pan-STARRS."""
    planes = {}
    for key in hdu.cards:
        if key.startswith("MP_") and isinstance(bit := hdu.own(key), int) and 0 <= bit < 63:
            planes[key.removeprefix("MP_")] = 1 << bit
        elif key.startswith("MSKN"):
            value = hdu.own(key.replace("MSKNAM", "MSKVAL").replace("MSKN", "MSKM"))
            if isinstance(value, int) and key != "MSKNUM":
                planes[str(hdu.own(key)).upper()] = value
    return planes


def same_wcs(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """Whether two sets of WCS cards put pixels in the same places, though they may differ in digits and in extras."""
    if one == other:
        return True
    shared = [key for key in one.keys() & other.keys() if _PLACING_CARD.fullmatch(key)]
    with suppress(TypeError):
        return bool(shared) and all(math.isclose(one[key], other[key], rel_tol=_WCS_TOLERANCE) for key in shared)
    return False


def stated_fwhm(hdu: Hdu, plane: int, survey: Survey) -> tuple[float, str] | None:
    """The seeing that a card gives for this plane of an HDU, and its unit.

    The unit is the one in the card's comment, or else the profile's. A card that has neither is passed over.
    """
    for key, usual_unit in {f"PSFFWHM{plane}": "arcsec", **survey.seeing_cards}.items():
        if (fwhm := hdu.number(key) or 0) > 0:
            named = _SEEING_UNIT.search((hdu if key.upper() in hdu.cards else hdu.primary).comment(key))
            if unit := (named.lastgroup if named else usual_unit):
                return fwhm, unit
    return None


def wcs_cards(hdu: Hdu) -> dict[str, Any]:
    """The cards of the celestial WCS; empty if there is none."""
    hdu = hdu if hdu.own("CTYPE1") or "PLTRAH" in hdu.cards else hdu.primary
    return celestial_cards(hdu.cards, hdu.own)


def has_parent_wcs(hdu: Hdu) -> bool:
    """Whether a cutout still carries the WCS of the tile that it came from, with the tile's own reference pixel."""
    parent = [hdu.own(f"ZNAXIS{axis}", 0) for axis in (1, 2)]
    return (
        not hdu.compressed
        and all(parent)
        and parent[::-1] != list(hdu.shape[-2:])
        and [hdu.own(f"CRPIX{axis}") for axis in (1, 2)] == [(length + 1) / 2 for length in parent]
    )
