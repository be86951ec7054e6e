"""A header's celestial WCS as standard FITS cards, which can be compared, stored and written into a stamp."""

import math
import re
import warnings
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any

import numpy as np
from astropy.io import fits

from faintmorph.catalogs.units import ARCSEC_IN, unit_name

_SIP = re.compile(r"[AB]P?_(ORDER|DMAX|\d+_\d+)")
_NUMBERS = re.compile(
    r"(CRVAL|CRPIX|CDELT|CROTA)[12]|(CD|PC)[12]_[12]|PC00[12]00[12]|PV[12]_\d+|L(ON|AT)POLE|EQUINOX|" + _SIP.pattern
)
_STANDARD = re.compile(r"(CTYPE|CUNIT)[12]|RADEC?SYS|" + _NUMBERS.pattern)
_USUAL_PROJECTIONS = ("RA---TAN", "RA---TAN-SIP", "RA---TPV", "RA---SIN")
#: A card from each convention that alters what the standard cards say: DSS plates, distortions, and early drafts.
_OTHER_CONVENTIONS = ("PLTRAH", "CPDIS1", "CQDIS1", "CD001001", "PROJP1")
#: HST's look-up tables lie in other extensions, and move a position by a fraction of a pixel.
_LOOK_UP_TABLE = re.compile(r"(CPDIS|CPERR|DP)\d.*|D2IM.*|AXISCORR")
_FURTHER_AXES = re.compile(
    r"WCSAXES|NAXIS\d*|(CRVAL|CRPIX|CDELT|CROTA|CTYPE|CUNIT)(#)|(CD|PC)(\d+_(#)|(#)_\d+|00\d00[3-9]|00[3-9]00\d)"
    r"|P[VS](#)_\d+".replace("#", r"[3-9]|[1-9]\d")
)
_TEXTS = re.compile(r"(CTYPE|CUNIT|C[PQ]DIS)\d|RADEC?SYS")
#: The least and the most that cards which count something may say. wcslib and astropy size and index arrays by them.
_COUNTS = {
    re.compile(r"[AB]P?_ORDER"): (0, 30),
    re.compile(r"D[PQ]\d\.(NAXES|AXIS\.\d+)"): (0, 2),
    re.compile(r"D[PQ]\d\.(NTERMS|NAUX)"): (0, 1000),
}
_DATE = re.compile(r"M?JD.*|DATE.*|TIME.*")  # These differ between the bands of one grid.
_EXACTLY_SQUARE = 1e-7  # Rounding leaves a computed grid's pixels this square. A fitted solution's never are.
_PAIRS = [(i, j) for i in (1, 2) for j in (1, 2)]
#: The cards that give the size and the direction of pixels.
STEP_CARDS = ("CDELT1", "CDELT2", *(f"{matrix}{i}_{j}" for matrix in ("CD", "PC") for i, j in _PAIRS))
_READ_FOR_STEPS = (*STEP_CARDS, *(f"PC00{i}00{j}" for i, j in _PAIRS), "CUNIT1")


def sky_steps(cards: dict[str, Any]) -> np.ndarray | None:
    """The CD matrix in arcsec, but for any rotation by CROTA2, without the cost of building a WCS. It is read-only."""
    return _sky_steps(*map(cards.get, _READ_FOR_STEPS))


@lru_cache
def _sky_steps(*values: Any) -> np.ndarray | None:
    """It is kept, since every band of every stamp in a folder is likely to have the same."""
    cards = {key: value for key, value in zip(_READ_FOR_STEPS, values, strict=True) if value is not None}
    if any(f"CD{i}_{j}" in cards for i, j in _PAIRS) and not any(f"PC{i}_{j}" in cards for i, j in _PAIRS):
        steps = [float(cards.get(f"CD{i}_{j}", 0)) for i, j in _PAIRS]
    elif any(key.startswith(("CDELT", "PC")) for key in cards):
        steps = [
            float(cards.get(f"CDELT{i}", 1)) * float(cards.get(f"PC{i}_{j}", cards.get(f"PC00{i}00{j}", i == j)))
            for i, j in _PAIRS
        ]
    else:
        return None
    if steps[0] * steps[3] == steps[1] * steps[2]:
        return None
    matrix = np.reshape(steps, (2, 2)) * ARCSEC_IN.get(unit_name(str(cards.get("CUNIT1"))), ARCSEC_IN["deg"])
    matrix.setflags(write=False)
    return matrix


def _has_square_pixels(cards: dict[str, Any]) -> bool:
    steps = sky_steps(cards)
    return steps is not None and math.isclose(*np.linalg.svd(steps, compute_uv=False), rel_tol=_EXACTLY_SQUARE)


def _with_sip_settled(cards: dict[str, Any]) -> dict[str, Any]:
    """The cards with no SIP coefficients, or else with the "-SIP" in CTYPE that calls for them.

    Coefficients without it are stale in a drizzled or otherwise resampled image, whose pixels are exactly square. In a
    cutout of a detector's frame they still hold, and only the suffix was lost, as `WCS.to_header` loses it.
    """
    if "A_ORDER" not in cards or str(cards.get("CTYPE1")).endswith("-SIP"):
        return cards
    if not str(cards.get("CTYPE1")).endswith("-TAN") or "PV1_5" in cards or _has_square_pixels(cards):
        return {key: value for key, value in cards.items() if not _SIP.fullmatch(key)}
    return cards | {key: f"{cards.get(key)}-SIP" for key in ("CTYPE1", "CTYPE2")}


def _is_standard(cards: dict[str, Any], keywords: Collection[str]) -> bool:
    """Whether these standard cards are well formed, and are all that a header with these keywords says of its WCS."""
    return (
        cards.get("CTYPE1") in _USUAL_PROJECTIONS
        and cards.get("CUNIT1", "deg") == cards.get("CUNIT2", "deg") == "deg"
        and not any(key in keywords for key in _OTHER_CONVENTIONS)
        and ("EQUINOX" in cards or "EPOCH" not in keywords)
        and not any(isinstance(value, str) and _NUMBERS.fullmatch(key) for key, value in cards.items())
    )


def _as_number(key: str, value: Any) -> Any:
    """A number that was written as text, such as '150.1' or 'J2000', which astropy would pass over."""
    is_numeral = isinstance(value, str) and re.fullmatch(r"[JB]?[-+]?\d+\.?\d*([eE][-+]?\d+)?", value.strip())
    return float(value.strip().lstrip("JB")) if is_numeral and (_NUMBERS.fullmatch(key) or key == "EPOCH") else value


def _has_absurd_count(cards: dict[str, Any]) -> bool:
    """Whether a distortion has an order, an axis or a number of terms that would hang or crash the libraries."""
    counts = ((key, _as_number(key, cards[key])) for key in cards if key.endswith("_ORDER") or "." in key)
    return any(
        pattern.fullmatch(key) and not (isinstance(count, int | float) and least <= count <= most)
        for key, count in counts
        for pattern, (least, most) in _COUNTS.items()
    )


def _through_astropy(header: dict[str, Any]) -> dict[str, Any]:
    """The WCS that astropy finds in the first two axes of a whole header, as astropy writes it."""
    from astropy.wcs import WCS

    tables = str(header.get("CPDIS1")).lower() == "lookup" or "D2IMDIS1" in header or "AXISCORR" in header
    kept = {
        key: _as_number(key, value)
        for key, value in header.items()
        if not (_FURTHER_AXES.fullmatch(key) or (tables and _LOOK_UP_TABLE.fullmatch(key)))
    }
    wcs = WCS(fits.Header(list(_with_sip_settled(kept).items())))
    wcs.wcs.name = ""  # wcslib names a DSS plate that has no PLATEID with bytes that are not text.
    written = wcs.to_header(relax=True)
    return {key: value for key, value in written.items() if not _DATE.fullmatch(key)}


@lru_cache
def _standard_keywords(keywords: tuple[str, ...]) -> list[str]:
    """They are kept, since a folder's stamps are likely to have the same."""
    return [key for key in keywords if _STANDARD.fullmatch(key)]


def celestial_cards(keywords: Collection[str], value_of: Callable[[str], Any]) -> dict[str, Any]:
    """The WCS of a header that has these keywords; empty if none is usable. `value_of` gives None for a blank.

    Astropy is given the whole header. That takes milliseconds, which count in a folder of stamps, so a WCS that is
    already in standard cards is taken as it stands.
    """
    if "PLTRAH" not in keywords and not re.match(r"RA--|DEC-|.LON|.LAT", str(value_of("CTYPE1"))):
        return {}

    def values(keys: Collection[str]) -> dict[str, Any]:
        found = ((key, value) for key in sorted(keys) if (value := value_of(key)) is not None)
        return {key: str(value) if _TEXTS.fullmatch(key) else value for key, value in found}

    cards = values(_standard_keywords(tuple(keywords)))
    if _is_standard(cards, keywords):
        cards = _with_sip_settled(cards)
        return {} if _has_absurd_count(cards) else cards
    header = values([key for key in keywords if re.fullmatch(r"[\w-]{1,8}|D[PQ]\d\..+", key)])
    if _has_absurd_count(header):
        return {}
    try:
        with warnings.catch_warnings(action="ignore"):
            found = _through_astropy(header)
    except ValueError, TypeError, LookupError, MemoryError:  # wcslib reports some bad cards as a lack of memory.
        # Only positions need a WCS, so the fault is reported when a grid is made of these cards.
        return cards if "CTYPE1" in cards else {}
    return found if "CTYPE1" in found else {}
