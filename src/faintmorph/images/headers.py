"""FITS headers without their pixels, and what their dialects say of band, zero point and position."""

import math
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from faintmorph.images.limits import MAX_IMAGE_SIDE, MAX_UNPACKED_BYTES
from faintmorph.images.surveys import Survey
from faintmorph.images.wcs_header import celestial_cards
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.zipped import is_zipped, open_bytes

_SEEING_UNIT = re.compile(r"(?i)(?P<arcsec>arc.?sec|\basec|\")|(?P<pix>\bpix|\bpx\b)")
_UNIT_ZERO_POINTS = {"nanomaggy": 22.5, "nanomaggies": 22.5, "nmgy": 22.5, "njy": 31.4, "ujy": 23.9, "jy": 8.9}
_AB_OF_FLAMBDA = -2.408  # the AB magnitude of 1 erg/s/cm2/A at a wavelength of 1 A
_AB_OF_MJY_PER_SR = 20.472  # over one square arcsecond
_WCS_TOLERANCE = 1e-7  # relative; two programs print one WCS with different numbers of digits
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
    except Exception as error:
        usual = OSError, EOFError, ValueError, TypeError, LookupError, RuntimeError, zlib.error, fits.VerifyError
        if not isinstance(error, usual) and type(error).__name__ != "CfitsioException":  # which astropy keeps private
            raise
        raise InputError(path, f"is not a readable FITS file ({error})") from error


class Hdu:
    """One header, with the file's primary one behind it, and where its data lie.

    Astropy takes long over each look-up, and a folder of stamps needs millions, so each card is parsed only once.
    """

    def __init__(self, index: int, header: fits.Header, primary: "Hdu | None", offset: int) -> None:
        self.index, self.primary, self.offset = index, primary or self, offset
        self.cards = {card.keyword.upper(): card for card in reversed(header.cards)}  # of duplicates, the first
        self._values: dict[str, Any] = {}

    def own(self, key: str, default: Any = None) -> Any:
        """A card's value; `default` if it is absent, blank or cannot be parsed."""
        key = key.upper()
        if key not in self.cards:
            return default
        if key not in self._values:
            try:
                value = self.cards[key].value
            except fits.VerifyError:
                value = None
            self._values[key] = None if value == "" or value is fits.card.UNDEFINED else value
        return default if (value := self._values[key]) is None else value

    def card(self, key: str) -> Any:
        """A card's value from this header, else from the primary one."""
        key = key.upper()
        return self.own(key, self.primary.own(key)) if key in self.cards or key in self.primary.cards else None

    def number(self, key: str) -> float | None:
        """A card's value, if it is a finite number."""
        try:
            value = float(self.card(key))
        except (TypeError, ValueError):
            return None
        return value if math.isfinite(value) else None

    @property
    def compressed(self) -> bool:
        # Cutouts often keep their parent tile's ZIMAGE card, so that alone does not tell.
        return self.own("XTENSION") == "BINTABLE" and bool(self.own("ZIMAGE"))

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

    @property
    def name(self) -> str:
        return str(self.own("EXTNAME", self.own("EXTTYPE", ""))).upper()


def is_npy(path: Path | str) -> bool:
    return str(path).lower().endswith(".npy")


def _npy_header(path: Path) -> Hdu:
    """A NumPy file, described as if it were a primary HDU. One that holds no plain numbers has no axes."""
    try:
        array = np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise InputError(path, f"is not a readable .npy array of numbers ({error})") from error
    shape = array.shape if array.dtype.kind in "fiub" else ()
    bitpix = 8 * array.itemsize * (-1 if array.dtype.kind == "f" else 1)
    lengths = {f"NAXIS{axis}": length for axis, length in enumerate(reversed(shape), 1)}
    hdu = Hdu(0, fits.Header({"BITPIX": bitpix, "NAXIS": len(shape), **lengths}), None, array.offset)
    hdu.dtype = array.dtype.str if array.flags.c_contiguous else None
    return hdu


def read_headers(path: Path) -> list[Hdu]:
    """Every header of a file. A file that is cut short or over the limits of size is refused without unpacking it."""
    if is_npy(path):
        return [_npy_header(path)]
    hdus: list[Hdu] = []
    with fits_errors(path), open_bytes(path) as stream:
        while (start := stream.read(8)) == (b"XTENSION" if hdus else b"SIMPLE  "):
            stream.seek(-8, 1)
            header = fits.Header.fromfile(stream)
            hdu = Hdu(len(hdus), header, hdus[0] if hdus else None, stream.tell())
            if (side := max(hdu.shape[-2:], default=0)) > MAX_IMAGE_SIDE:
                raise InputError(path, f"is {side} pixels across, and the limit is {MAX_IMAGE_SIDE}")
            end = hdu.offset + header.data_size
            if is_zipped(path) and end > MAX_UNPACKED_BYTES:
                raise InputError(path, f"unpacks to over {MAX_UNPACKED_BYTES >> 30} GB, the limit; unpack it first")
            stream.seek(end - 1)
            if not stream.read(1):
                raise InputError(path, f"is cut short: HDU {hdu.index} should end at byte {end:,}")
            stream.read(-end % 2880)
            hdus.append(hdu)
    if not hdus:
        raise InputError(path, "is not a FITS file" if start else "is empty")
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
            card = hdu.cards.get(key.upper()) or hdu.primary.cards[key.upper()]
            named = _SEEING_UNIT.search(card.comment)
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
