"""Writing a table batch by batch, atomically, in the format that its name asks for."""

import gzip
import io
import json
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning
from pyarrow import parquet

from faintmorph.catalogs.arrow import field_metadata, is_text, to_astropy, to_numpy
from faintmorph.catalogs.binary import ASTROPY_METADATA
from faintmorph.catalogs.formats import sidecar
from faintmorph.runtime.atomic import atomic_write, check_output
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.paths import PathLike

#: A function that gives the rows afresh each time it is called: FITS needs to see the widths of text first.
Batches = Callable[[], Iterable[pa.Table]]
Meta = dict[str, Any]

MAX_VOTABLE_ROWS = 2_000_000

_FORMATS = {
    **dict.fromkeys((".fits", ".fit", ".fits.gz"), "fits"),
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".vot", ".votable", ".xml"), "votable"),
    ".csv": "csv",
    ".csv.gz": "csv",
    ".tsv": "tsv",
    ".ecsv": "ecsv",
}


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
    if _format(path) == "votable" and rows > MAX_VOTABLE_ROWS:
        raise InputError(path, f"would pass {MAX_VOTABLE_ROWS:,} rows, the limit for a VOTable; use FITS or Parquet")


def _survey(batches: Batches) -> tuple[pa.Schema, int, dict[str, int], set[str]]:
    """The schema, the number of rows, the widest text in each column, and the columns that have nulls."""
    rows, widths, nullable = 0, dict[str, int](), set()
    for batch in batches():
        rows += len(batch)
        for field, column in zip(batch.schema, batch.columns, strict=True):
            if column.null_count:
                nullable.add(field.name)
            if is_text(field.type):
                width = pc.max(pc.binary_length(column)).as_py() or 1
            elif pa.types.is_integer(field.type) or pa.types.is_floating(field.type):
                continue
            else:
                values = to_numpy(column, encoded=True)
                width = values.itemsize if values.dtype.kind == "S" else 0
            if width:
                widths[field.name] = max(width, widths.get(field.name, 1))
    return batch.schema, rows, widths, nullable


def _ascii(text: object) -> str:
    """Text that a FITS header can hold."""
    return "".join(each if " " <= each <= "~" else each.encode("unicode_escape").decode() for each in str(text))


def _write_fits(batches: Batches, stream: Any, meta: Meta) -> None:
    schema, rows, widths, nullable = _survey(batches)
    template = to_astropy(schema.empty_table(), encoded=True)
    for name, column in template.columns.items():
        kind = f"S{widths[name]}" if name in widths else "i2" if column.dtype == np.int8 else column.dtype
        template.replace_column(name, column.astype(kind))
        template[name].unit, template[name].description = None, _ascii(column.description or "") or None
    template.rename_columns(schema.names, list(map(_ascii, schema.names)))
    # Astropy writes the header of the empty table, with the comments in which it looks for descriptions.
    template.write(empty := io.BytesIO(), format="fits")
    hdu = fits.HDUList.fromstring(empty.getvalue())[1]
    header, layout = hdu.header, hdu.columns.dtype.newbyteorder(">")
    header["NAXIS2"] = rows
    for number, field in enumerate(schema, 1):
        for card, key in (("TUNIT", "unit"), ("TCOMM", "description")):
            if field_metadata(field, key):
                header[f"{card}{number}"] = _ascii(field_metadata(field, key))
        if field.name in nullable and pa.types.is_integer(field.type):
            header[f"TNULL{number}"] = _null(layout[number - 1], signed=pa.types.is_signed_integer(field.type))
    for key, value in meta.items():
        header[key] = value if isinstance(value, bool | int | float) else _ascii(value)
    stream.write(fits.PrimaryHDU().header.tostring().encode() + header.tostring().encode())
    for batch in batches():
        records = np.empty(len(batch), layout)
        for at, column in enumerate(batch.columns):
            values, stored = to_numpy(column, encoded=True), layout[at].base
            if values.dtype.kind == "b":
                values = np.ma.filled(np.ma.where(values, ord("T"), ord("F")), 0)
            elif values.dtype.kind in "iu":
                signed = values.dtype.kind == "i"
                if not signed and values.itemsize > 1:  # FITS stores unsigned integers offset by half their range
                    values = values ^ values.dtype.type(1 << (8 * values.itemsize - 1))
                stored = np.dtype(f">i{stored.itemsize}") if stored.itemsize > 1 else stored
                values = np.ma.filled(values.astype(stored), _null(stored, signed=signed))
            records[layout.names[at]] = np.ma.getdata(values)
        stream.write(records.data)
    stream.write(bytes(-rows * layout.itemsize % 2880))


def _null(stored: np.dtype, *, signed: bool) -> int:
    """The stored integer that marks a null: the least signed value, or the greatest unsigned one."""
    limits = np.iinfo(f"i{stored.itemsize}" if stored.itemsize > 1 else "u1")
    return int(limits.min if signed else limits.max)


def _write_parquet(batches: Batches, stream: Any, meta: Meta) -> None:
    from astropy.table.meta import get_yaml_from_table

    schema, _, widths, _ = _survey(batches)
    # Astropy looks for units, the header and the widths of text in these keys.
    notes = {f"table::len::{name}".encode(): str(width) for name, width in widths.items()}
    notes[ASTROPY_METADATA] = "\n".join(get_yaml_from_table(to_astropy(schema.empty_table(), meta)))
    text = [field.name for field in schema if is_text(field.type)]
    with parquet.ParquetWriter(stream, schema.with_metadata(notes), use_dictionary=text) as writer:
        for batch in batches():
            writer.write_table(batch)


def _as_text(batch: pa.Table, *, guard: bool) -> pa.Table:
    from faintmorph.catalogs.delimited import FORMULA

    columns = []
    for column in batch.columns:
        if pa.types.is_nested(column.type):
            column = pa.array([json.dumps(each, default=str) for each in column.to_pylist()], pa.string())
        elif pa.types.is_boolean(column.type):
            column = pc.if_else(column, "True", "False")
        elif guard and is_text(column.type):
            column = pc.replace_substring_regex(column, f"^({FORMULA})", r"'\1")
        columns.append(column)
    names = pa.array(batch.column_names)
    return pa.table(
        columns, (pc.replace_substring_regex(names, f"^({FORMULA})", r"'\1") if guard else names).to_pylist()
    )


def _write_text(batches: Batches, stream: Any, meta: Meta, kind: str) -> None:
    from pyarrow import csv

    for at, batch in enumerate(batches()):
        if not at and kind == "ecsv":
            header = io.StringIO()
            to_astropy(batch.slice(0, 0), meta).write(header, format="ascii.ecsv", delimiter=",")
            stream.write(header.getvalue().encode())
        first, delimiter = not at and kind != "ecsv", "\t" if kind == "tsv" else ","
        buffer = pa.BufferOutputStream()
        csv.write_csv(
            _as_text(batch, guard=kind != "ecsv"), buffer, csv.WriteOptions(include_header=first, delimiter=delimiter)
        )
        stream.write(buffer.getvalue())


def _write_votable(batches: Batches, stream: Any, meta: Meta) -> None:
    from astropy.io.votable import from_table
    from astropy.io.votable.tree import Param

    table = to_astropy(pa.concat_tables(batches()))
    wider = {"uint64": str, "uint32": "i8", "uint16": "i4", "int8": "i2"}  # VOTable lacks these types
    for name, column in table.columns.items():
        if column.dtype.name in wider:
            table.replace_column(name, column.astype(wider[column.dtype.name]))
    document = from_table(table)
    for key, value in meta.items():
        kind = {bool: "boolean", int: "long", float: "double"}.get(type(value))
        options = (
            {"datatype": kind, "value": value}
            if kind
            else {"datatype": "char", "arraysize": "*", "value": _ascii(value)}
        )
        document.get_first_table().params.append(Param(document, name=key, **options))
    document.to_xml(stream)


def write_table(batches: Batches, path: Path, meta: Meta | None = None) -> None:
    """Write all the batches, of which there must be at least one, to `path`, or leave it untouched."""
    kind, meta = _format(path), meta or {}

    def within_limit() -> Iterator[pa.Table]:
        rows = 0
        for batch in batches():
            rows += len(batch)
            check_row_limit(path, rows)
            yield batch

    with atomic_write(path) as scratch, warnings.catch_warnings(action="ignore", category=AstropyWarning):
        with gzip.open(scratch, "wb", 3) if path.suffix.lower() == ".gz" else scratch.open("wb") as stream:
            if kind in ("csv", "tsv", "ecsv"):
                _write_text(batches, stream, meta, kind)
            else:
                {"fits": _write_fits, "parquet": _write_parquet, "votable": _write_votable}[kind](
                    within_limit, stream, meta
                )
        if kind in ("csv", "tsv") and meta:
            with atomic_write(sidecar(path)) as header:
                header.write_text(json.dumps(meta, indent=1), "utf-8")
