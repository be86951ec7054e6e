"""Between astropy tables and Arrow tables, which carry units and descriptions as field metadata."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy.table import Column, MaskedColumn, Table


def arrow_field(name: str, kind: pa.DataType, unit: object = None, description: str | None = None) -> pa.Field:
    """A field with its unit and description."""
    notes = {"unit": str(unit or "").strip(), "description": description or ""}
    return pa.field(name, kind, metadata={key: value for key, value in notes.items() if value} or None)


def field_metadata(field: pa.Field, key: str) -> str:
    """A field's "unit" or "description"; "" if it has none."""
    return str((field.metadata or {}).get(key.encode(), b"").decode())


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def plain_numerals(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Numbers as people write them, with decimal points, ASCII signs and digits, and no marks between thousands.

    Thousands are recognised only beside a decimal mark of the other kind: 1,234 alone is taken for 1.234.
    """
    text = pc.replace_substring(pc.utf8_normalize(pc.utf8_trim_whitespace(text), "NFKC"), "\N{MINUS SIGN}", "-")
    text = pc.replace_substring_regex(text, r"^([-+]?\d{1,3})(?:,(\d{3})\.|[. ](\d{3}),)(\d+)$", r"\1\2\3.\4")
    return pc.replace_substring(text, ",", ".")


def to_array(values: Any) -> pa.Array:
    """A NumPy or astropy column as an Arrow array: masked values become nulls, and vectors fixed-size lists."""
    mask = np.ma.getmaskarray(values) if np.ma.is_masked(values) else None
    data = np.asarray(values)
    if data.ndim > 1:
        flat = np.ma.array(data, mask=False if mask is None else mask).ravel()
        return pa.FixedSizeListArray.from_arrays(to_array(flat), math.prod(data.shape[1:]))
    if data.dtype.kind == "S":
        return pc.utf8_rtrim(pa.array(np.ascontiguousarray(data), pa.binary(), mask=mask).cast(pa.string()), " ")
    if data.dtype.kind == "O":
        return pa.array([each.tolist() if isinstance(each, np.ndarray) else each for each in data], mask=mask)
    return pa.array(np.array(data, data.dtype.newbyteorder("=")), mask=mask)


def from_astropy(table: Table) -> pa.Table:
    """Sky coordinates become the columns `<name>.ra` and `<name>.dec`."""
    from astropy.table import represent_mixins_as_columns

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
    kind = array.type
    if pa.types.is_fixed_size_list(kind):
        return to_numpy(array.flatten(), encoded=encoded).reshape(len(array), kind.list_size)
    if pa.types.is_floating(kind):
        return np.array(array.to_numpy(zero_copy_only=False))
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        values = np.array(array.fill_null(pa.scalar(0).cast(kind)).to_numpy(zero_copy_only=False))
    else:
        text = pa.array(map(str, array.to_pylist())) if pa.types.is_nested(kind) else array.cast(pa.string())
        codes = text.fill_null("").dictionary_encode()
        words = [word.encode() if encoded else word for word in codes.dictionary.to_pylist()]
        values = np.array(words, "S" if encoded else "U")[codes.indices.to_numpy()]
    return np.ma.array(values, mask=array.is_null().to_numpy(zero_copy_only=False)) if array.null_count else values


def to_floats(array: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Numbers as float64, with NaN for nulls."""
    return np.asarray(array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def to_astropy(table: pa.Table, meta: dict[str, Any] | None = None, *, encoded: bool = False) -> Table:
    from astropy.units import Unit

    result = Table(meta=meta)
    for field, array in zip(table.schema, table.columns, strict=True):
        values = to_numpy(array, encoded=encoded)
        unit = Unit(field_metadata(field, "unit"), parse_strict="silent") if field_metadata(field, "unit") else None
        column = MaskedColumn if np.ma.isMaskedArray(values) else Column
        result.add_column(
            column(values, field.name, unit=unit, description=field_metadata(field, "description") or None, copy=False),
            copy=False,
        )
    return result
