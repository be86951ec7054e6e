"""The one table of filters: their names, their wavelengths, and which of them galaxies are classified in."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache

#: Central wavelengths in nm. They only order the bands and tell optical from infrared, so one serves every survey's g.
WAVELENGTHS = {
    **{"FUV": 153, "NUV": 230, "UVW2": 193, "UVM2": 225, "UVW1": 260},  # GALEX and Swift
    **{"u": 355, "B": 440, "g": 475, "V": 550, "r": 625, "i": 770, "z": 900, "y": 1000},
    **{"Ha": 656},
    **{"VIS": 715, "NIR_Y": 1080},  # Euclid
    **{"F062": 620, "F087": 870, "F106": 1060, "F129": 1290, "F146": 1460, "F158": 1580, "F184": 1840, "F213": 2130},
    **{"J": 1250, "H": 1650, "Ks": 2150, "K": 2200},  # 2MASS, VISTA, UKIDSS and Euclid
    **{"W1": 3400, "W2": 4600, "W3": 12_000, "W4": 22_000},  # WISE
    **{"IRAC1": 3600, "IRAC2": 4500, "IRAC3": 5800, "IRAC4": 8000, "MIPS1": 24_000},  # Spitzer
}
#: Telescopes and cameras whose headers give the band as a number, counted from 1.
NUMBERED = {
    "WISE": ("W1", "W2", "W3", "W4"),
    "GALEX": ("NUV", "FUV"),
    "IRAC": ("IRAC1", "IRAC2", "IRAC3", "IRAC4"),
    "MIPS": ("MIPS1",),
}
OPTICAL_NM = (300, 1030)  #: from the atmosphere's cut-off to the y band
REDDEST_NM = 2000  #: up to here a galaxy's light is still that of its stars, at a resolution near the optical one

_BY_LOWER_CASE = {name.lower(): name for name in WAVELENGTHS} | {"nir_j": "J", "nir_h": "H", "kshort": "Ks"}
_BY_LOWER_CASE |= {"halpha": "Ha", "h-alpha": "Ha"}
_PREFIX = re.compile(
    r"(?i)^(hsc|sdss|sloan|decam|des|lsst|ps1|panstarrs|megacam|cfis|wishes|ocam|omegacam|kids|splus|2mass|vista|ukidss"
    r"|wise|galex|euclid|johnson|cousins|bessell?|harris|gunn|ztf|w-[scj](?=-))[-_ ./]?"
)
_DECORATED = re.compile(r"(?i)([ugrizybvjhk]|ks|vis)(2|'|\*|\+|[pcs]|_\w+|[-_]?band|-?sdss|prime|java)?")
#: A wavelength in microns, as 3.6um, or behind an infrared telescope's name, as DustPedia's WISE_3.4 and PACS_100.
MICRONS = r"(?:wise|spitzer|irac|mips|pacs|spire)[-_](?:\d\.\d|\d{2,3})|\d+(?:\.\d+)?um"
_CAMERA_FILTER = re.compile(r"(?i)F(\d{3,4})(W2?|M|N|LP|X|C)")  # as HST and JWST name them
_NARROW_FILTER = re.compile(r"(?i)(?:J0|NB?0?|I[AB]|F)(\d{3})")  # as S-PLUS, DECam and Subaru name them, in nm
#: JWST counts in units of 10 nm. Above 2 microns its numbers run through those of HST's filters, which are in nm.
_JWST_RED = re.compile(
    r"F((200|277|356|444|560|770)W|322W2|(210|250|300|335|360|380|410|430|460|480)M|(212|323|405|466|470)N)"
)
_BLUEST_IN_NM = 200  # a lower number is an infrared filter's, in units of 10 nm
_OPEN_WHEEL = re.compile(r"(?i)clear\w*|none|open|n/a|unknown|empty")


@lru_cache(maxsize=4096)
def _short_name(text: str) -> str:
    if re.fullmatch(MICRONS, text.lower()):
        return re.sub(r"[^\d.]", "", text) + "um"
    text = re.sub(r"(?i)^(?:nir|nisp)[-_ ]?([yjh])", r"nir_\1", _PREFIX.sub("", text.strip()) or text)
    word = re.split(r"[\s.]", re.sub(r"(?i)^irac[-_ .]?(?:ch)?", "irac", text))[0]
    if word.lower() in _BY_LOWER_CASE:
        return _BY_LOWER_CASE[word.lower()]
    if decorated := _DECORATED.fullmatch(word):
        return _BY_LOWER_CASE[decorated[1].lower()]
    if wheels := [match[0] for match in _CAMERA_FILTER.finditer(word)]:
        return wheels[-1].upper()
    return "" if _OPEN_WHEEL.fullmatch(word) else word


def band_name(text: object) -> str:
    """A filter's short name: "r" for "R", "HSC-R2", "r.MP9601" or "r DECam SDSS c0002"; "" for an open wheel."""
    return _short_name(str(text))


def band_list(text: object) -> list[str]:
    """The bands named by "gri", "g,r,i", "F606W F814W" or a list; none for None."""
    text = ",".join(text) if isinstance(text, list | tuple) else str(text or "").strip()
    words = list(text) if re.fullmatch(r"(?i)[ugrizybvjhk]+", text) else re.split(r"[\s,]+", text)
    return [band_name(word) for word in words if word]


@lru_cache(maxsize=4096)
def wavelength(band: str) -> float | None:
    """In nm, for a short name that is in the table or that states its own wavelength."""
    if band in WAVELENGTHS:
        return WAVELENGTHS[band]
    if camera := _CAMERA_FILTER.fullmatch(band):
        number = int(camera[1])
        in_tens = len(camera[1]) == 4 or (number < _BLUEST_IN_NM and camera[2] != "LP") or _JWST_RED.fullmatch(band)
        return number * 10 if in_tens else number
    if re.fullmatch(r"\d+(\.\d+)?um", band):
        return 1000 * float(band.removesuffix("um"))
    narrow = _NARROW_FILTER.fullmatch(band)
    return int(narrow[1]) if narrow and int(narrow[1]) >= OPTICAL_NM[0] else None


def band_order(band: str) -> tuple[float, str]:
    """A sort key, from blue to red. Bands of unknown wavelength come last."""
    return wavelength(band) or math.inf, band


def is_optical(band: str) -> bool:
    """Whether a band is known to be optical."""
    return OPTICAL_NM[0] <= (wavelength(band) or 0) <= OPTICAL_NM[1]


def _is_narrow(band: str) -> bool:
    return band == "Ha" or band.endswith("N") or (band not in WAVELENGTHS and bool(_NARROW_FILTER.fullmatch(band)))


def is_near_infrared(band: str) -> bool:
    """Whether a band is redder than the optical ones, and can still be classified."""
    return OPTICAL_NM[1] < (wavelength(band) or 0) <= REDDEST_NM


def is_out_of_range(band: str) -> bool:
    """Whether a band is known to be too blue or too red to classify galaxies in."""
    return wavelength(band) is not None and not (is_optical(band) or is_near_infrared(band))


def default_bands(present: Iterable[str]) -> list[str]:
    """The bands to use if the user names none.

    They are the first of these that are there: Euclid's VIS, which is far sharper than the ground-based bands that come
    with it; all of g, r and i; broad optical bands; narrow ones, which show gas more than stars; bands of unknown
    wavelength; near-infrared bands.
    """
    named = sorted(set(present) - {""}, key=band_order)
    for favourites in (["VIS"], ["g", "r", "i"]):
        if set(favourites) <= set(named):
            return favourites
    optical, unknown = list(filter(is_optical, named)), [band for band in named if wavelength(band) is None]
    broad = [band for band in optical if not _is_narrow(band)]
    return broad or optical or unknown or list(filter(is_near_infrared, named))
