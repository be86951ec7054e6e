"""Between astropy tables and Arrow tables, which carry units and descriptions as field metadata."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy.table import Column, MaskedColumn, Table, represent_mixins_as_columns
from astropy.units import Unit

FLOAT_DIGITS = 15  #: The decimal digits that a float64, and so a spreadsheet, always keeps.
FLOAT64_EXACT_BELOW = 2**53  #: From here on, a float64 no longer holds every whole number.


def open_arrow_file(path: Path, mode: str = "r") -> pa.NativeFile:
    """A file for Arrow, which takes a name that is not UTF-8 only as bytes."""
    return pa.OSFile(os.fsencode(path), mode)


def arrow_field(name: str, kind: pa.DataType, unit: object = None, description: str | None = None) -> pa.Field:
    """A field with its unit and description."""
    notes = {"unit": str(unit or "").strip(), "description": description or ""}
    return pa.field(name, kind, metadata={key: value for key, value in notes.items() if value} or None)


def field_metadata(field: pa.Field, key: str) -> str:
    """A field's "unit" or "description"; "" if it has none."""
    return str((field.metadata or {}).get(key.encode(), b"").decode())


def is_text(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_string(dtype) or pa.types.is_large_string(dtype))


def is_number(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_integer(dtype) or pa.types.is_floating(dtype) or pa.types.is_decimal(dtype))


def plain_numerals(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Numbers as people write them, with decimal points, ASCII signs and digits, and no marks between thousands.

    Thousands are recognised only beside a decimal mark of the other kind: 1,234 alone is taken for 1.234.
    """
    text = pc.replace_substring(pc.utf8_normalize(pc.utf8_trim_whitespace(text), "NFKC"), "\N{MINUS SIGN}", "-")
    text = pc.replace_substring_regex(text, r"^([-+]?\d{1,3})(?:,(\d{3})\.|[. ](\d{3}),)(\d+)$", r"\1\2\3.\4")
    return pc.replace_substring(text, ",", ".")


def is_varying(dtype: pa.DataType) -> bool:
    """Whether each row holds its own count of numbers or booleans."""
    is_list = pa.types.is_list(dtype) or pa.types.is_large_list(dtype)
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    return bool(is_list and any(is_kind(dtype.value_type) for is_kind in kinds))


def elements(array: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """The single values in a column of vectors or matrices; any other column as it is."""
    while pa.types.is_fixed_size_list(array.type) or is_varying(array.type):
        array = pc.list_flatten(array)
    return array


def to_varying(rows: Sequence[np.ndarray], values: np.ndarray, mask: np.ndarray | None = None) -> pa.Array:
    """A column whose rows have the sizes of `rows`, and between them hold `values`."""
    offsets = pa.array(np.cumsum([0, *(row.size for row in rows)]), pa.int32())
    return pa.ListArray.from_arrays(offsets, to_array(values), mask=None if mask is None else pa.array(mask))


def to_array(values: Any) -> pa.Array:
    """A NumPy or astropy column as an Arrow array: masked values become nulls, and each further axis a list."""
    mask = np.ma.getmaskarray(values) if np.ma.is_masked(values) else None
    data = np.asarray(values)
    if data.dtype.kind == "c":  # Arrow has no complex numbers.
        return to_array(np.stack([data.real, data.imag], axis=-1))
    if data.ndim > 1:
        array = to_array(np.ma.array(data, mask=False if mask is None else mask).ravel())
        if 0 in data.shape[1:]:
            return pa.nulls(len(data), array.type)
        for length in data.shape[:0:-1]:
            array = pa.FixedSizeListArray.from_arrays(array, length)
        return array
    if data.dtype.kind == "S":
        padded = pa.array(np.ascontiguousarray(data), pa.binary(), mask=mask).cast(pa.string())
        return pc.utf8_rtrim(padded, " ")
    if data.dtype.kind == "O":
        if len(data) and all(isinstance(each, np.ndarray) for each in data):
            return to_varying(list(data), np.ma.concatenate([each.ravel() for each in data]), mask)
        return pa.array([each.tolist() if isinstance(each, np.ndarray) else each for each in data], mask=mask)
    return pa.array(np.array(data, data.dtype.newbyteorder("=")), mask=mask)


def from_astropy(table: Table) -> pa.Table:
    """An astropy table as an Arrow table. Sky coordinates become the columns `<name>.ra` and `<name>.dec`."""
    if any(not isinstance(column, Column | np.ndarray) for column in table.itercols()):
        table = table.copy(copy_data=False)
        for name in [name for name in table.colnames if hasattr(table[name], "icrs")]:
            table[name] = table[name].icrs
        table = represent_mixins_as_columns(table)
    arrays = [to_array(getattr(column, "value", column)) for column in table.itercols()]
    fields = [
        arrow_field(column.info.name, array.type, column.info.unit, column.info.description)
        for column, array in zip(table.itercols(), arrays, strict=True)
    ]
    return pa.table(arrays, schema=pa.schema(fields))


def to_numpy(array: pa.Array | pa.ChunkedArray, *, encoded: bool = False) -> np.ndarray:
    """A NumPy array, masked if there are nulls. Integers stay integers. Text is UTF-8 bytes if `encoded`."""
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    dtype = array.type
    if pa.types.is_fixed_size_list(dtype):
        if array.null_count:
            array = array.fill_null(pa.scalar([None] * dtype.list_size, dtype))
        values = to_numpy(array.flatten(), encoded=encoded)
        return values.reshape(len(array), dtype.list_size, *values.shape[1:])
    if is_varying(dtype):
        values, ends = to_numpy(array.flatten()), np.cumsum(pc.list_value_length(array).fill_null(0))
        return np.fromiter(np.split(values, ends), object, len(array))
    if pa.types.is_floating(dtype):
        return np.array(array.to_numpy(zero_copy_only=False))
    if pa.types.is_integer(dtype) or pa.types.is_boolean(dtype):
        values = np.array(array.fill_null(pa.scalar(0).cast(dtype)).to_numpy(zero_copy_only=False))
    else:
        values = _to_strings(array, encoded=encoded)
    if array.null_count:
        return np.ma.array(values, mask=array.is_null().to_numpy(zero_copy_only=False))
    return values


def _to_strings(array: pa.Array, *, encoded: bool) -> np.ndarray:
    """Any values as NumPy strings of one width. Only the distinct values pass through Python."""
    text = pa.array(map(str, array.to_pylist())) if pa.types.is_nested(array.type) else array.cast(pa.string())
    codes = text.fill_null("").dictionary_encode()
    words = codes.dictionary.to_pylist()
    distinct = np.array([word.encode() for word in words], "S") if encoded else np.array(words, "U")
    return distinct[codes.indices.to_numpy()]


def to_floats(array: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Numbers as float64, with NaN for nulls."""
    return np.asarray(array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def to_astropy(table: pa.Table, meta: dict[str, Any] | None = None, *, encoded: bool = False) -> Table:
    """An Arrow table as an astropy table, with its units and descriptions. Text is UTF-8 bytes if `encoded`."""
    result = Table(meta=meta)
    for field, array in zip(table.schema, table.columns, strict=True):
        values = to_numpy(array, encoded=encoded)
        unit = field_metadata(field, "unit")
        column_class = MaskedColumn if np.ma.isMaskedArray(values) else Column
        column = column_class(
            values,
            field.name,
            unit=Unit(unit, parse_strict="silent") if unit else None,
            description=field_metadata(field, "description") or None,
            copy=False,
        )
        result.add_column(column, copy=False)
    return result
