"""Giving a column of text the narrowest type that loses nothing.

DuckDB's own detection looks only at a sample of rows, and leaves a column as text for one "NA" or a decimal comma.
"""

import pyarrow as pa
import pyarrow.compute as pc

from faintmorph.catalogs.arrow import FLOAT_DIGITS, plain_numerals

#: The types that a column may take, in the order in which they are tried.
TYPES = (pa.int64(), pa.uint64(), pa.float64(), pa.bool_(), pa.string())

_FORMULA = r"'*(?:[=@\t\r]|[-+].*[(|!])"  # Text that a spreadsheet would run.
_BLANKS = pa.array(["", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "--", "-", "---", "nan", "NaN", "NAN"])
_TRIAL_ROWS = 100  # A wrong type nearly always fails within these, which spares converting the rest.


def guard_formulas(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """The text with an apostrophe before whatever a spreadsheet would run as a formula. `parse` removes it again."""
    return pc.replace_substring_regex(text, f"^({_FORMULA})", r"'\1")


def parse(text: pa.ChunkedArray, dtype: pa.DataType) -> pa.ChunkedArray:
    """Text as values of `dtype`, with nulls for blanks. Raises `ArrowInvalid` if any of it would be misread."""
    if dtype == pa.string():
        text = pc.if_else(pc.equal(text, ""), None, text)
        return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1")
    text = pc.if_else(pc.is_in(text, _BLANKS), None, text)
    integers = text.filter(pc.ascii_is_decimal(text))
    digits = pc.binary_length(integers)
    if pc.any(pc.and_(pc.starts_with(integers, "0"), pc.greater(digits, 1))).as_py():
        raise pa.ArrowInvalid("a number would lose its leading zeros")
    if dtype != pa.float64():
        return text.cast(dtype)
    if pc.any(pc.greater(digits, FLOAT_DIGITS)).as_py():
        raise pa.ArrowInvalid("a whole number is too long for a float")
    try:
        return text.cast(dtype)
    except pa.ArrowInvalid:
        return plain_numerals(text).cast(dtype)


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
