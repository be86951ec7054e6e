"""What a file's name, and its folder's, suggest of its field, band and role. Headers and pixels have the last word."""

import os
import re
from functools import lru_cache
from typing import NamedTuple

from faintmorph.images.filters import MICRONS, band_name, wavelength
from faintmorph.images.roles import PLAIN_WORDS, ROLE_OF_WORD, Role
from faintmorph.images.surveys import Survey

SEPARATORS = "-_. "
_LONG_ROLE_WORDS = "|".join(word for word in PLAIN_WORDS if len(word) > 2)
#: What lies between separators, but NIR-Y and 3.6um are one word each, and psf12 is two.
_WORDS = re.compile(
    rf"(?i)((?:(?:nir|nisp)[-_][yjh]|{MICRONS})(?![a-z0-9])|[nf]d(?=-)"
    rf"|(?=[a-z]+\d+(?![a-z0-9]))(?:{_LONG_ROLE_WORDS})s?(?=\d)|[^-_. ]+)"
)
_SIMPLE_WORDS = re.compile(r"([^-_. ]+)")
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_DES_ATTEMPT = re.compile(r"(?<=DES\d{4}[-+]\d{4})_r\d+p\d+")
_SURE_LETTERS = "ugrizy"
_GALEX = {"nd": "NUV", "fd": "FUV"}
_BAND_WORD = re.compile(
    r"(?i)(sdss|des|decam|hsc|lsst|ps1|2mass)?([ugrizybvjhk]|ks)(band|sdss)?|[nf]uv|uv[wm][12]|w[1-4]|irac[1-4]|vis"
    r"|(nir|nisp)[-_]?[yjh]|f\d{3,4}(w2?|m|n|lp|x)|halpha|j0\d{3}|" + MICRONS
)
#: These count only if the same name is there in another band too.
_DOUBTFUL_BAND_WORD = re.compile(r"[bvjhk]|(?i:[ri][c2]|[ugriz]p|zs|vis|ha|f\d{3})")
#: The bands of one galaxy often come from several of these, so after its name they do not tell its files apart.
_INSTRUMENTS = {
    *("sdss", "des", "decam", "hsc", "lsst", "ps1", "2mass", "vista", "ukidss", "galex", "wise", "spitzer"),
    *("hst", "acs", "wfc", "wfc3", "uvis", "ir", "wfpc2", "jwst", "nircam"),
}
#: A role word at the end of a longer word, as in G1sigma or G1mskim. Short ones would end too many other words.
_GLUED_ROLE = re.compile(
    rf"(?i)(?:(?<=\d)({_LONG_ROLE_WORDS})|(sigma|mask|weight|psf|segmap|segim|model|resid|residual))(?:s|im|img|map)?$"
)
#: The science words that a field's name leaves out. Others, such as "cutout", are ignored only in matching files.
_UNSHOWN = {"sci", "science", "image", "img", "fitim", "drz", "drc"}


class Name(NamedTuple):
    """What a path suggests."""

    family: tuple[str, str]  #: the folder and the name, less every word for a band, a role or an instrument
    field: str  #: what to call its field, if it is a science image
    band: str = ""
    role: Role = Role.SCIENCE
    role_word: str = ""
    firm: bool = False  #: the role word ends the name, or an archive's own pattern gave the role
    by_archive: bool = False
    doubtful_band: bool = False  #: it counts only if the same name is there in another band too
    letter: str = ""  #: a last word of one letter, which may be a band or may number the members of a series


@lru_cache(maxsize=65_536)
def _band_of(word: str) -> tuple[str, bool]:
    """The band that a word names, if any, and whether such a word often means something else."""
    if word.lower() in _GALEX:
        return _GALEX[word.lower()], False
    doubtful = bool(_DOUBTFUL_BAND_WORD.fullmatch(word))
    if not (doubtful or _BAND_WORD.fullmatch(word)) or not wavelength(band := band_name(word)):
        return "", False
    return band, doubtful


def _role_word(words: list[str]) -> str:
    """The word that counts among several for roles: the last that is not for science, but a PSF model is a PSF."""
    sides = [word for word in words if ROLE_OF_WORD[word] is not Role.SCIENCE]
    psfs = [word for word in sides if ROLE_OF_WORD[word] is Role.PSF]
    return psfs[-1] if psfs and ROLE_OF_WORD[sides[-1]] is Role.OTHER else "".join(sides[-1:])


@lru_cache(maxsize=4096)
def _parse_folder(folder: str, bands: bool) -> tuple[str, str, bool, str]:
    """A folder without its last parts that name a band or a role; that band; whether it is doubtful; the role word."""
    parent, last = os.path.split(folder)
    words = _WORDS.findall(last)
    roles = [word.lower() for word in words if word.lower() in ROLE_OF_WORD]
    others = [word for word in words if word.lower() not in ROLE_OF_WORD]
    filters = [word for word in others if word.lower() != "band" and word.lower() not in _INSTRUMENTS]
    band, doubtful = _band_of(filters[0]) if bands and len(filters) == 1 else ("", False)
    if not words or (others and not band):
        return folder, "", False, ""
    parent, outer_band, outer_doubtful, outer_word = _parse_folder(parent, bands and not band)
    word = _role_word(roles) if roles else outer_word
    if band:
        return parent, band, doubtful or band not in _SURE_LETTERS, word
    return parent, outer_band, outer_doubtful, word


@lru_cache(maxsize=4096)
def _word_pattern(template: bytes) -> re.Pattern[str]:
    """The quickest pattern that splits names rightly, if they differ from this one only in their digits."""
    name = os.fsdecode(template)
    return _SIMPLE_WORDS if _SIMPLE_WORDS.split(name) == _WORDS.split(name) else _WORDS


def _split_glued(parts: list[str]) -> bool:
    """Make a word of its own of a role or a band at the end of the last word. Returns whether there was one."""
    word = parts[-2]
    if word[-1].isdigit() or word.lower() in ROLE_OF_WORD or _band_of(word)[0]:
        return False
    if word.lower().endswith("fitim"):
        parts[-2:] = [word[:-5], "", "fitim", ""]
    elif (glued := _GLUED_ROLE.search(word)) and glued.start():
        parts[-2:] = [word[: glued.start()], "", (glued[1] or glued[2]).lower().replace("segim", "seg"), ""]
    elif word[-2:-1].isdigit():
        parts[-2:] = [word[:-1], "", word[-1], ""]
    else:
        return False
    return True


def _without(parts: list[str], places: list[int]) -> str:
    """The name less some of its words, each with the separator before it."""
    kept = parts.copy() if places else parts
    for at in places:
        kept[at - 1] = kept[at] = ""
    return "".join(kept).strip(SEPARATORS)


def _parse_words(folder: str, stem: str, bands: bool) -> Name:
    stem = _DES_ATTEMPT.sub("", stem) if "DES" in stem else stem
    parts = _word_pattern(os.fsencode(stem).translate(_DIGITS_AS_ZERO)).split(stem)  # the words are at the odd places
    glued = len(parts) > 1 and _split_glued(parts)
    band, doubtful, band_at, role_at, instrument_at, plain_at, side_at = "", False, [], [], [], 0, 0
    for at in range(1, len(parts), 2):
        word = parts[at]
        if word.isdigit():
            plain_at = at
        elif role := ROLE_OF_WORD.get(lower := word.lower()):
            role_at.append(at)
            side_at = side_at if role is Role.SCIENCE else at
        elif bands and (found := _band_of(word))[0]:
            stuck = not parts[at - 1] and at > 1
            outranked = band and band in _SURE_LETTERS and (stuck or found[0][0] in "BVJHKW")  # as the field W1
            if not outranked and not (band and found[1] and not doubtful):
                band, doubtful, band_at = found[0], found[1] or stuck, [at]
        elif lower == "band" and band_at == [at - 2]:
            band_at.append(at)
        elif plain_at and lower in _INSTRUMENTS:
            instrument_at.append(at)
        else:
            plain_at = at

    base, folder_band, folder_doubtful, folder_word = _parse_folder(folder, bands)
    if folder_band and band not in ("", folder_band):
        base, folder_band, folder_doubtful, folder_word = _parse_folder(folder, False)
    if not band:
        band, doubtful = folder_band, folder_doubtful
    role_word = _role_word([parts[at].lower() for at in role_at]) if side_at else folder_word
    unshown = [at for at in role_at if at > 1 and parts[at].lower() in _UNSHOWN]
    last = max(plain_at, *band_at[:1], 0)
    letter = parts[last].lower() if last and len(parts[last]) == 1 and parts[last].isalpha() else ""
    return Name(
        family=(base, _without(parts, band_at + role_at + (instrument_at if band else []))),
        field=_without(parts, band_at + unshown),
        band=band,
        role=ROLE_OF_WORD.get(role_word, Role.SCIENCE),
        role_word=role_word,
        firm=side_at > plain_at and not (glued and not parts[side_at - 2][-1:].isdigit()),
        doubtful_band=doubtful,
        letter=letter,
    )


def parse_name(folder: str, stem: str, archive: Survey | None = None, *, bands: bool = True) -> Name:
    """Read a file's name without its ending. `archive` is the profile whose `file_names` it matches, if any.

    Without `bands`, no word is taken for one.
    """
    match = re.match(archive.file_names, stem) if archive and archive.file_names else None
    if not (archive and match):
        return _parse_words(folder, stem, bands)
    if "field" in match.groupdict():
        field = match["field"] + stem[match.end() :]
        name = Name((folder, field), field, band_name(match.groupdict().get("band") or ""))
    else:
        name = _parse_words(folder, stem, bands)
    for pattern, role in archive.side_files.items():
        if found := re.search(pattern, stem):
            return name._replace(role=Role(role), role_word=found[0].strip(SEPARATORS), firm=True, by_archive=True)
    return name
