"""Ids with every digit: the marks that rounding leaves on them, and those that are unique only within a brick."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faintmorph.catalogs.arrow import FLOAT64_EXACT_BELOW, FLOAT_DIGITS

_FLOAT32_EXACT_BELOW = 2**24
_WHOLE_NUMBER = r"^(-?[1-9]\d*|0)([.,]0+)?$"
# The marks that rounding leaves on an id: 5.87723E+11, 587722983908441000 and 587722983908441024.0.
_SCIENTIFIC_ID = r"^\d([.,]\d+)?[eE]\+\d+$"
_ZERO_FILLED_ID = rf"^\d{{{FLOAT_DIGITS}}}00+$"
_LONG_FLOAT_ID = rf"^-?\d{{{FLOAT_DIGITS + 1},}}[.,]0+$"
# Marks between thousands. A lone point is not taken for one, since 12.345 may be an id as it stands.
_GROUPED_ID = r"^[1-9]\d{0,2}(([, \x{a0}\x{202f}]\d{3})*|(\.\d{3}){2,})$"
_TRIAL_ROWS = 2000  # Plain ids nearly always show within these, which spares matching the rest.
_MIN_ZERO_FILLED_IDS = 3  # One or two ids may end in zeros by chance.


def _matching(text: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return text.filter(pc.match_substring_regex(text, pattern))


def _all_match(text: pa.ChunkedArray, pattern: str) -> bool:
    """Whether there are values, and every one matches."""
    return bool(pc.all(pc.match_substring_regex(text, pattern), min_count=1).as_py())


def _is_printed_float(numeral: str) -> bool:
    """Whether printing a float gives this whole number: in full, in its shortest form, or as a spreadsheet does."""
    digits = re.split("[.,]", numeral)[0]
    value = float(digits)
    in_full, shortest = f"{value:.0f}", np.format_float_positional(value, trim="-")
    return digits in (in_full, shortest) or bool(re.match(_ZERO_FILLED_ID, digits))


def ungrouped(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text ids without the marks that a spreadsheet puts between thousands, if every one could have been so marked."""
    if _all_match(ids[:_TRIAL_ROWS], _GROUPED_ID) and _all_match(ids, _GROUPED_ID):
        return pc.replace_substring_regex(ids, r"\D", "")
    return ids


def rounded_float_id(ids: pa.ChunkedArray) -> float | None:
    """The largest of a column of floats, if it is too large for its last digits to have survived."""
    largest = pc.max(pc.abs(ids)).as_py() or 0
    return largest if largest >= (FLOAT64_EXACT_BELOW if ids.type == pa.float64() else _FLOAT32_EXACT_BELOW) else None


def rounded_text_id(ids: pa.ChunkedArray) -> str | None:
    """An id that was rounded before it was saved as text, if there is one."""
    for value in _matching(ids, _SCIENTIFIC_ID).to_pylist():
        mantissa, exponent = re.split("[eE]", value)
        digits = len(re.sub(r"\D", "", mantissa))
        if int(exponent) > FLOAT_DIGITS or digits <= int(exponent):
            return str(value)
    if len(ids) >= _MIN_ZERO_FILLED_IDS and _all_match(ids, _ZERO_FILLED_ID):
        return str(ids[0].as_py())
    # One id that no float could have given shows that ".0" was only added to the column.
    long = _matching(ids, _LONG_FLOAT_ID).to_pylist()
    at_risk = [value for value in long if abs(float(value.replace(",", "."))) >= FLOAT64_EXACT_BELOW]
    return at_risk[0] if at_risk and all(map(_is_printed_float, at_risk)) else None


def as_integers(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text as 64-bit integers if it is all whole numbers that fit, with no leading zeros; otherwise as it is."""
    if _all_match(ids, _WHOLE_NUMBER):
        integers = pc.replace_substring_regex(ids, r"[.,]0+$", "")
        for dtype in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                return integers.cast(dtype)
    return ids


def joined_ids(parts: pa.Table) -> pa.ChunkedArray:
    """One id from several columns, as in "9010_467899_17"."""
    return pc.binary_join_element_wise(*(column.cast(pa.string()) for column in parts.columns), "_")
