"""Writing a table batch by batch, atomically, in the format that its name asks for."""

import gzip
import io
import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from astropy.table.meta import get_yaml_from_table
from astropy.utils.exceptions import AstropyWarning
from pyarrow import csv, parquet

from faintmorph.catalogs.arrow import elements, is_text, to_astropy
from faintmorph.catalogs.binary import ASTROPY_METADATA
from faintmorph.catalogs.fits_text import header_text
from faintmorph.catalogs.fits_writing import why_not_fits_columns, write_fits
from faintmorph.catalogs.sidecar import sidecar, write_notes
from faintmorph.catalogs.table_summary import Batches, Meta, summarise
from faintmorph.catalogs.text_values import guard_formulas
from faintmorph.runtime.atomic import atomic_write, require_still_locked
from faintmorph.runtime.errors import InputError, printable
from faintmorph.runtime.guard import claim_file
from faintmorph.runtime.paths import PathLike

MAX_VOTABLE_ROWS = 2_000_000  #: A VOTable is built in memory.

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


def claim_table(output: PathLike, *, overwrite: bool, shard: tuple[int, int] = (0, 1)) -> Path:
    """Check the format, and `claim_file` the table with its sidecar."""
    path = Path(output)
    companions = [sidecar(path)] if _format(path) in _DELIMITERS else []
    return claim_file(path, overwrite=overwrite, companions=companions, shard=shard)


def check_table_limits(path: Path, names: Sequence[str], rows: int = 0) -> None:
    """Raise if the file's format cannot take columns of these names, or this many rows."""
    if _format(path) == "fits" and (cause := why_not_fits_columns(names)):
        raise InputError(path, f"{cause}, or write Parquet or CSV")
    if _format(path) == "votable" and rows > MAX_VOTABLE_ROWS:
        raise InputError(path, f"would pass {MAX_VOTABLE_ROWS:,} rows, the limit for a VOTable; use FITS or Parquet")


def _write_parquet(batches: Batches, stream: Any, meta: Meta) -> None:
    summary = summarise(batches)
    schema = summary.schema
    # Astropy looks for units, the header and the widths of text in these keys.
    notes = {f"table::len::{name}".encode(): str(width) for name, width in summary.text_widths.items()}
    notes[ASTROPY_METADATA] = "\n".join(get_yaml_from_table(to_astropy(schema.empty_table(), meta)))
    text_columns = [field.name for field in schema if is_text(field.type)]
    with parquet.ParquetWriter(stream, schema.with_metadata(notes), use_dictionary=text_columns) as writer:
        for batch in batches():
            writer.write_table(batch)


def _as_json(column: pa.ChunkedArray) -> pa.Array:
    return pa.array([json.dumps(each, default=str) for each in column.to_pylist()], pa.string())


def _as_text(batch: pa.Table, *, for_spreadsheet: bool) -> pa.Table:
    """The batch with vectors as JSON and booleans as words. For a spreadsheet, no text can be taken for a formula."""
    columns = []
    for column in batch.columns:
        if pa.types.is_nested(column.type):
            column = _as_json(column)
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


def _write_delimited(batches: Batches, stream: Any, delimiter: str) -> pa.Schema:
    for number, batch in enumerate(batches()):
        _write_rows(_as_text(batch, for_spreadsheet=True), stream, delimiter=delimiter, header=number == 0)
    return batch.schema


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
        check_table_limits(path, [], rows)
        parts.append(batch)
    return pa.concat_tables(parts)


def _write_votable(rows: pa.Table, stream: Any, meta: Meta) -> None:
    from astropy.io.votable import from_table
    from astropy.io.votable.tree import Param

    for index, field in enumerate(rows.schema):
        if pa.types.is_nested(field.type) and is_text(elements(rows[index]).type):  # Astropy writes no arrays of text.
            rows = rows.set_column(index, field.with_type(pa.string()), _as_json(rows[index]))
    table = to_astropy(rows)
    for name, column in table.columns.items():
        if substitute := _VOTABLE_SUBSTITUTES.get(column.dtype.name):
            table.replace_column(name, column.astype(substitute))
    document = from_table(table)
    for element, column in zip(document.get_first_table().fields, table.itercols(), strict=True):
        if column.ndim > 2:  # A VOTable lists the fastest axis first, and astropy writes it last.
            element.arraysize = "x".join(map(str, column.shape[:0:-1]))
    for key, value in meta.items():
        if datatype := _VOTABLE_PARAM_TYPES.get(type(value)):
            param = Param(document, name=key, datatype=datatype, value=value)
        else:
            param = Param(document, name=key, datatype="char", arraysize="*", value=header_text(value))
        document.get_first_table().params.append(param)
    document.to_xml(stream)


def write_table(batches: Batches, path: Path, meta: Meta | None = None) -> None:
    """Write all the batches, of which there must be at least one, to `path`, or leave it untouched."""
    format_name = _format(path)
    meta = {key: printable(value) if isinstance(value, str) else value for key, value in (meta or {}).items()}
    with atomic_write(path) as scratch, warnings.catch_warnings(action="ignore", category=AstropyWarning):
        with gzip.open(scratch, "wb", _GZIP_LEVEL) if path.suffix.lower() == ".gz" else scratch.open("wb") as stream:
            if format_name == "fits":
                summary = summarise(batches)
                check_table_limits(path, summary.schema.names)
                write_fits(batches, summary, stream, meta)
            elif format_name == "parquet":
                _write_parquet(batches, stream, meta)
            elif format_name == "votable":
                _write_votable(_gathered(batches, path), stream, meta)
            elif format_name == "ecsv":
                _write_ecsv(batches, stream, meta)
            else:
                schema = _write_delimited(batches, stream, _DELIMITERS[format_name])
        if format_name in _DELIMITERS:
            require_still_locked(path)
            write_notes(path, meta, schema)
