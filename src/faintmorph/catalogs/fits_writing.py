"""Writing a FITS table batch by batch."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from astropy.io import fits
from astropy.table import Column

from faintmorph.catalogs.arrow import elements, field_metadata, is_varying, to_astropy, to_numpy
from faintmorph.catalogs.fits_extents import BLOCK_BYTES
from faintmorph.catalogs.fits_text import LONGEST_NAME, header_text, name_length
from faintmorph.catalogs.table_summary import Batches, Meta, Summary, row_lengths

_MOST_COLUMNS = 999
_HEAP_FORMATS = {"b1": "L", "u1": "B", "i2": "I", "i4": "J", "i8": "K", "f4": "E", "f8": "D"}


def why_not_fits_columns(names: Sequence[str]) -> str:
    """Why a FITS table cannot have columns of these names, and what to do; "" if it can."""
    if len(names) > _MOST_COLUMNS:
        return f"would have {len(names):,} columns, and FITS allows {_MOST_COLUMNS}; choose fewer"
    for name in names:
        if (length := name_length(name)) > LONGEST_NAME:
            takes = f"its name takes {length} ASCII characters, and FITS allows {LONGEST_NAME}"
            return f"cannot hold the column {name}: {takes}; rename it"
    return ""


def _empty_hdu(summary: Summary) -> fits.BinTableHDU:
    """An HDU with the table's columns and no rows, as astropy writes it."""
    template = to_astropy(summary.schema.empty_table(), encoded=True)
    for name, column in template.columns.items():
        if name in summary.longest:  # The row holds the number of values, and where they lie in the heap.
            template.replace_column(name, Column(np.empty((0, 2), np.int64), description=column.description))
        elif name in summary.text_widths:
            template.replace_column(name, column.astype(f"S{summary.text_widths[name]}"))
        elif column.dtype == np.int8:  # FITS has no signed byte.
            template.replace_column(name, column.astype(np.int16))
        template[name].unit = None  # Astropy would drop a unit that the FITS standard lacks.
        template[name].description = header_text(column.description or "") or None
    template.rename_columns(summary.schema.names, [header_text(name) for name in summary.schema.names])
    # Writing the table adds the comments in which astropy looks for descriptions.
    buffer = io.BytesIO()
    template.write(buffer, format="fits")
    return fits.HDUList.fromstring(buffer.getvalue())[1]


def _fits_integer_type(itemsize: int) -> np.dtype:
    """The type in which FITS stores an integer of this many bytes. Only a single byte is unsigned."""
    return np.dtype("u1" if itemsize == 1 else f">i{itemsize}")


def _fits_null(itemsize: int, *, signed: bool) -> int:
    """The stored integer that marks a null: the least value of a signed column, or the greatest of an unsigned one."""
    limits = np.iinfo(_fits_integer_type(itemsize))
    return int(limits.min if signed else limits.max)


def _fits_values(column: pa.ChunkedArray, itemsize: int) -> np.ndarray:
    """A column's values as FITS stores them, in a field of `itemsize` bytes."""
    values = to_numpy(column, encoded=True)
    if values.dtype.kind == "b":
        return np.ma.filled(np.ma.where(values, ord("T"), ord("F")), 0)
    if values.dtype.kind not in "iu":
        return np.ma.getdata(values)
    signed = values.dtype.kind == "i"
    if not signed and values.itemsize > 1:  # FITS stores unsigned integers offset by half their range.
        values = values ^ values.dtype.type(1 << (8 * values.itemsize - 1))
    return np.ma.filled(values.astype(_fits_integer_type(itemsize)), _fits_null(itemsize, signed=signed))


def _element_type(dtype: pa.DataType) -> np.dtype:
    """The type in which FITS stores the values of a column of variable length. Only bytes stay unsigned."""
    native = to_numpy(pa.array([], dtype.value_type)).dtype
    holders = (np.dtype(code) for code in _HEAP_FORMATS if (code[0] == "f") == (native.kind == "f"))
    return next((holder for holder in holders if np.can_cast(native, holder)), np.dtype("i8"))


def _heap_values(column: pa.ChunkedArray) -> np.ndarray:
    """All the values of a column of variable length, as FITS stores them."""
    dtype = _element_type(column.type)
    values = _fits_values(elements(column).cast(pa.from_numpy_dtype(dtype)), dtype.itemsize)
    return values.astype("u1" if dtype.kind == "b" else dtype.newbyteorder(">"))


def _describe_column(header: fits.Header, number: int, summary: Summary, itemsize: int) -> None:
    """Add the cards that the empty table lacks. `number` counts from 1."""
    field = summary.schema.field(number - 1)
    for keyword, key in (("TUNIT", "unit"), ("TCOMM", "description")):
        if text := field_metadata(field, key):
            header[f"{keyword}{number}"] = header_text(text)
    dtype = elements(pa.array([], field.type)).type
    if field.name in summary.longest:
        stored = _element_type(field.type)
        dtype, itemsize = pa.from_numpy_dtype(stored), stored.itemsize
        header[f"TFORM{number}"] = f"1Q{_HEAP_FORMATS[stored.str[1:]]}({summary.longest[field.name]})"
        header.remove(f"TDIM{number}", ignore_missing=True)
    if field.name in summary.nullable and pa.types.is_integer(dtype):
        header[f"TNULL{number}"] = _fits_null(itemsize, signed=pa.types.is_signed_integer(dtype))


def write_fits(batches: Batches, summary: Summary, stream: Any, meta: Meta) -> None:
    """Astropy writes only tables that are whole in memory, so it makes the header and the rows are appended here."""
    hdu = _empty_hdu(summary)
    header, layout = hdu.header, hdu.columns.dtype.newbyteorder(">")
    heap_bytes = sum(
        count * _element_type(summary.schema.field(name).type).itemsize for name, count in summary.value_counts.items()
    )
    header["NAXIS2"], header["PCOUNT"] = summary.rows, heap_bytes
    for index in range(len(summary.schema)):
        _describe_column(header, index + 1, summary, layout[index].base.itemsize)
    for key, value in meta.items():
        is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
        header[key] = value if is_number else header_text(value)

    stream.write(fits.PrimaryHDU().header.tostring().encode() + header.tostring().encode())
    heap_offset = 0
    for batch in batches():
        records = np.empty(len(batch), layout)
        for name, column in zip(layout.names, batch.columns, strict=True):
            if is_varying(column.type):
                lengths = row_lengths(column)
                sizes = lengths * _element_type(column.type).itemsize
                records[name] = np.column_stack([lengths, heap_offset + np.cumsum(sizes) - sizes])
                heap_offset += int(sizes.sum())
            else:
                records[name] = _fits_values(column, layout[name].base.itemsize)
        stream.write(records.data)
    for batch in batches() if heap_bytes else ():
        for name in summary.longest:
            stream.write(_heap_values(batch[name]).data)
    padding = -(summary.rows * layout.itemsize + heap_bytes) % BLOCK_BYTES
    stream.write(bytes(padding))
