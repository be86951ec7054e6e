"""Giving a column of text the narrowest type that loses nothing.

DuckDB's own detection looks only at a sample of rows, and leaves a column as text for one "NA" or a decimal comma.
"""

import pyarrow as pa
import pyarrow.compute as pc

from faintmorph.catalogs.arrow import FLOAT64_EXACT_BELOW, FLOAT_DIGITS, plain_numerals

#: The types that a column may take, in the order in which they are tried.
TYPES = (pa.int64(), pa.uint64(), pa.float64(), pa.bool_(), pa.string())

_FORMULA = r"'*(?:[=@\t\r]|[-+].*[(|!])"  # Text that a spreadsheet would run.
_BLANKS = [
    "", "NA", "N/A", "n/a", "null", "NULL", "None", "--", "-", "---", "~", "nan", "NaN", "NAN", "\\N",
    "#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!",
]  # fmt: skip
#: A whole number with commas between its thousands. Whether 1,234 is one depends on the table's decimal mark.
GROUPED_BY_COMMAS = r"^[-+]?[1-9]\d{0,2}(,\d{3})+$"
_LONG_WHOLE_NUMBER = rf"^[-+]?\d{{{FLOAT_DIGITS + 1},20}}([.,]0*)?$"  # A 64-bit id has up to 20 digits.
_TRIAL_ROWS = 100  # A wrong type nearly always fails within these, which spares converting the rest.


def guard_formulas(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """The text with an apostrophe before whatever a spreadsheet would run as a formula. `parse` removes it again."""
    return pc.replace_substring_regex(text, f"^({_FORMULA})", r"'\1")


def without_blanks(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """The values that are neither null nor a mark for a missing value."""
    return text.filter(pc.invert(pc.is_in(text, pa.array(_BLANKS)))).drop_null()


def without_thousands_commas(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.match_substring_regex(text, GROUPED_BY_COMMAS), pc.replace_substring(text, ",", ""), text)


def _parse_floats(text: pa.ChunkedArray) -> pa.ChunkedArray:
    try:
        values = text.cast(pa.float64())
    except pa.ArrowInvalid:
        values = plain_numerals(text).cast(pa.float64())
    large = text.filter(pc.greater_equal(pc.abs(values), float(FLOAT64_EXACT_BELOW)))
    if pc.any(pc.match_substring_regex(large, _LONG_WHOLE_NUMBER)).as_py():
        raise pa.ArrowInvalid("a whole number would be rounded")
    return values


def parse(text: pa.ChunkedArray, dtype: pa.DataType) -> pa.ChunkedArray:
    """Text as values of `dtype`, with nulls for blanks. Raises `ArrowInvalid` if any of it would be misread."""
    if dtype == pa.string():
        text = pc.if_else(pc.equal(text, ""), None, text)
        return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1")
    text = pc.if_else(pc.is_in(text, pa.array(_BLANKS)), None, text)
    integers = text.filter(pc.ascii_is_decimal(text))
    digits = pc.binary_length(integers)
    if pc.any(pc.and_(pc.starts_with(integers, "0"), pc.greater(digits, 1))).as_py():
        raise pa.ArrowInvalid("a number would lose its leading zeros")
    if dtype != pa.float64():
        return text.cast(dtype)
    if pc.any(pc.greater(digits, FLOAT_DIGITS)).as_py():
        raise pa.ArrowInvalid("a whole number is too long for a float")
    return _parse_floats(text)


def narrowest_type(text: pa.ChunkedArray, at_least: pa.DataType) -> pa.DataType:
    """The first of `TYPES`, from `at_least` onwards, that holds all of this text."""
    for dtype in TYPES[TYPES.index(at_least) : -1]:
        try:
            parse(text[:_TRIAL_ROWS], dtype)
            parse(text, dtype)
        except pa.ArrowInvalid:
            continue
        return dtype
    return pa.string()
