"""Writing a table batch by batch, atomically, in the format that its name asks for."""

import gzip
import io
import json
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy.io import fits
from astropy.table.meta import get_yaml_from_table
from astropy.utils.exceptions import AstropyWarning
from pyarrow import csv, parquet

from faintmorph.catalogs.arrow import field_metadata, is_text, to_astropy, to_numpy
from faintmorph.catalogs.binary import ASTROPY_METADATA
from faintmorph.catalogs.formats import sidecar
from faintmorph.catalogs.text_values import guard_formulas
from faintmorph.runtime.atomic import atomic_write, check_output
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.paths import PathLike

#: A function that gives the rows afresh each time it is called: FITS needs to see the widths of text first.
Batches = Callable[[], Iterable[pa.Table]]
Meta = dict[str, Any]

MAX_VOTABLE_ROWS = 2_000_000  #: A VOTable is built in memory.

_FITS_BLOCK_BYTES = 2880
_GZIP_LEVEL = 3  # Higher levels take much longer, and gain little on numbers.
#: The types that a VOTable lacks, and those that hold their values.
_VOTABLE_SUBSTITUTES = {"uint64": "str", "uint32": "int64", "uint16": "int32", "int8": "int16"}
_VOTABLE_PARAM_TYPES = {bool: "boolean", int: "long", float: "double"}

_FORMATS = {
    **dict.fromkeys((".fits", ".fit", ".fits.gz"), "fits"),
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".vot", ".votable", ".xml"), "votable"),
    ".csv": "csv",
    ".csv.gz": "csv",
    ".tsv": "tsv",
    ".ecsv": "ecsv",
}
_DELIMITERS = {"csv": ",", "tsv": "\t"}


def _format(path: Path) -> str:
    for ending, name in _FORMATS.items():
        if path.name.lower().endswith(ending):
            return name
    raise InputError(path, "has an ending that names no table format; use .fits, .parquet, .csv, .tsv, .ecsv or .vot")


def check_table_output(path: PathLike, *, overwrite: bool) -> Path:
    """Check the format and that nothing would be replaced, before any work is done."""
    _format(Path(path))
    return check_output(path, overwrite=overwrite)


def check_row_limit(path: Path, rows: int) -> None:
    """Raise if the file's format cannot take this many rows."""
    if _format(path) == "votable" and rows > MAX_VOTABLE_ROWS:
        raise InputError(path, f"would pass {MAX_VOTABLE_ROWS:,} rows, the limit for a VOTable; use FITS or Parquet")


@dataclass(frozen=True)
class _Summary:
    """What a file's header has to say about rows that are written after it."""

    schema: pa.Schema
    rows: int
    text_widths: dict[str, int]  #: The most bytes in a value, for each column that is stored as text.
    nullable: set[str]  #: The columns that hold nulls.


def _text_width(column: pa.ChunkedArray) -> int:
    """The most bytes in a value, or 0 if the column is not stored as text."""
    if is_text(column.type):
        return pc.max(pc.binary_length(column)).as_py() or 1
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return 0
    values = to_numpy(column, encoded=True)
    return values.itemsize if values.dtype.kind == "S" else 0


def _summarise(batches: Batches) -> _Summary:
    rows = 0
    text_widths: dict[str, int] = {}
    nullable = set()
    for batch in batches():
        rows += len(batch)
        for name, column in zip(batch.column_names, batch.columns, strict=True):
            if column.null_count:
                nullable.add(name)
            if width := _text_width(column):
                text_widths[name] = max(width, text_widths.get(name, 0))
    return _Summary(batch.schema, rows, text_widths, nullable)


def _ascii(text: object) -> str:
    """Text that a FITS header can hold, with escapes for any other characters."""
    return "".join(each if " " <= each <= "~" else each.encode("unicode_escape").decode() for each in str(text))


def _empty_hdu(summary: _Summary) -> fits.BinTableHDU:
    """An HDU with the table's columns and no rows, as astropy writes it."""
    template = to_astropy(summary.schema.empty_table(), encoded=True)
    for name, column in template.columns.items():
        if name in summary.text_widths:
            template.replace_column(name, column.astype(f"S{summary.text_widths[name]}"))
        elif column.dtype == np.int8:  # FITS has no signed byte.
            template.replace_column(name, column.astype(np.int16))
        template[name].unit = None  # Astropy would drop a unit that the FITS standard lacks.
        template[name].description = _ascii(column.description or "") or None
    template.rename_columns(summary.schema.names, [_ascii(name) for name in summary.schema.names])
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


def _write_fits(batches: Batches, stream: Any, meta: Meta) -> None:
    """Astropy writes only tables that are whole in memory, so it makes the header and the rows are appended here."""
    summary = _summarise(batches)
    hdu = _empty_hdu(summary)
    header, layout = hdu.header, hdu.columns.dtype.newbyteorder(">")
    header["NAXIS2"] = summary.rows
    for number, field in enumerate(summary.schema, 1):
        for keyword, key in (("TUNIT", "unit"), ("TCOMM", "description")):
            if text := field_metadata(field, key):
                header[f"{keyword}{number}"] = _ascii(text)
        if field.name in summary.nullable and pa.types.is_integer(field.type):
            signed = pa.types.is_signed_integer(field.type)
            header[f"TNULL{number}"] = _fits_null(layout[number - 1].itemsize, signed=signed)
    for key, value in meta.items():
        header[key] = value if isinstance(value, bool | int | float) else _ascii(value)

    stream.write(fits.PrimaryHDU().header.tostring().encode() + header.tostring().encode())
    for batch in batches():
        records = np.empty(len(batch), layout)
        for name, column in zip(layout.names, batch.columns, strict=True):
            records[name] = _fits_values(column, layout[name].base.itemsize)
        stream.write(records.data)
    padding = -(summary.rows * layout.itemsize) % _FITS_BLOCK_BYTES
    stream.write(bytes(padding))


def _write_parquet(batches: Batches, stream: Any, meta: Meta) -> None:
    summary = _summarise(batches)
    schema = summary.schema
    # Astropy looks for units, the header and the widths of text in these keys.
    notes = {f"table::len::{name}".encode(): str(width) for name, width in summary.text_widths.items()}
    notes[ASTROPY_METADATA] = "\n".join(get_yaml_from_table(to_astropy(schema.empty_table(), meta)))
    text_columns = [field.name for field in schema if is_text(field.type)]
    with parquet.ParquetWriter(stream, schema.with_metadata(notes), use_dictionary=text_columns) as writer:
        for batch in batches():
            writer.write_table(batch)


def _as_text(batch: pa.Table, *, for_spreadsheet: bool) -> pa.Table:
    """The batch with vectors as JSON and booleans as words. For a spreadsheet, no text can be taken for a formula."""
    columns = []
    for column in batch.columns:
        if pa.types.is_nested(column.type):
            column = pa.array([json.dumps(each, default=str) for each in column.to_pylist()], pa.string())
        elif pa.types.is_boolean(column.type):
            column = pc.if_else(column, "True", "False")
        elif for_spreadsheet and is_text(column.type):
            column = guard_formulas(column)
        columns.append(column)
    names = batch.column_names
    if for_spreadsheet:
        names = guard_formulas(pa.array(names)).to_pylist()
    return pa.table(columns, names)


def _write_rows(text: pa.Table, stream: Any, *, delimiter: str, header: bool) -> None:
    buffer = pa.BufferOutputStream()
    csv.write_csv(text, buffer, csv.WriteOptions(include_header=header, delimiter=delimiter))
    stream.write(buffer.getvalue())


def _write_delimited(batches: Batches, stream: Any, delimiter: str) -> None:
    for number, batch in enumerate(batches()):
        _write_rows(_as_text(batch, for_spreadsheet=True), stream, delimiter=delimiter, header=number == 0)


def _write_ecsv(batches: Batches, stream: Any, meta: Meta) -> None:
    for number, batch in enumerate(batches()):
        if number == 0:
            header = io.StringIO()
            to_astropy(batch.slice(0, 0), meta).write(header, format="ascii.ecsv", delimiter=",")
            stream.write(header.getvalue().encode())
        _write_rows(_as_text(batch, for_spreadsheet=False), stream, delimiter=",", header=False)


def _gathered(batches: Batches, path: Path) -> pa.Table:
    """All the batches as one table. Raises as soon as they pass the limit of the file's format."""
    parts, rows = [], 0
    for batch in batches():
        rows += len(batch)
        check_row_limit(path, rows)
        parts.append(batch)
    return pa.concat_tables(parts)


def _write_votable(rows: pa.Table, stream: Any, meta: Meta) -> None:
    from astropy.io.votable import from_table
    from astropy.io.votable.tree import Param

    table = to_astropy(rows)
    for name, column in table.columns.items():
        if substitute := _VOTABLE_SUBSTITUTES.get(column.dtype.name):
            table.replace_column(name, column.astype(substitute))
    document = from_table(table)
    for key, value in meta.items():
        if datatype := _VOTABLE_PARAM_TYPES.get(type(value)):
            param = Param(document, name=key, datatype=datatype, value=value)
        else:
            param = Param(document, name=key, datatype="char", arraysize="*", value=_ascii(value))
        document.get_first_table().params.append(param)
    document.to_xml(stream)


def write_table(batches: Batches, path: Path, meta: Meta | None = None) -> None:
    """Write all the batches, of which there must be at least one, to `path`, or leave it untouched."""
    format_name, meta = _format(path), meta or {}
    with atomic_write(path) as scratch, warnings.catch_warnings(action="ignore", category=AstropyWarning):
        with gzip.open(scratch, "wb", _GZIP_LEVEL) if path.suffix.lower() == ".gz" else scratch.open("wb") as stream:
            if format_name == "fits":
                _write_fits(batches, stream, meta)
            elif format_name == "parquet":
                _write_parquet(batches, stream, meta)
            elif format_name == "votable":
                _write_votable(_gathered(batches, path), stream, meta)
            elif format_name == "ecsv":
                _write_ecsv(batches, stream, meta)
            else:
                _write_delimited(batches, stream, _DELIMITERS[format_name])
        if format_name in _DELIMITERS and meta:
            with atomic_write(sidecar(path)) as header:
                header.write_text(json.dumps(meta, indent=1), "utf-8")
