"""FITS and Parquet tables, streamed."""

import os
import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from astropy.io import fits
from astropy.table.meta import get_header_from_yaml
from astropy.utils.exceptions import AstropyWarning
from pyarrow import parquet

from faintmorph.catalogs.arrow import arrow_field, field_metadata, open_arrow_file, to_array, to_varying
from faintmorph.catalogs.fits_extents import BLOCK_BYTES, DamageError, damaged, data_bytes, read_header
from faintmorph.catalogs.reader import BATCH_BYTES, BATCH_ROWS, TableReader
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.zipped import is_zipped, open_bytes

ASTROPY_METADATA = b"table_meta_yaml"  #: The key under which astropy keeps units and the header in a Parquet file.

#: FITS keywords that describe a table's layout or one of its columns, or are commentary, and so are not metadata.
_NOT_METADATA = re.compile(
    r"XTENSION|BITPIX|NAXIS[12]?|[PG]COUNT|TFIELDS|THEAP|COMMENT|HISTORY|TCOMM.*|"
    r"T(TYPE|FORM|UNIT|NULL|SCAL|ZERO|DISP|BCOL|DIM|CTYP|CUNI|CRPX|CRVL|CDLT|RPOS)\d.*"
)
_BYTES_PER_VALUE = 8  # That of a float64, for sizing a batch of Parquet rows.
_PARQUET_BUFFER_BYTES = 2**20  # With no buffer, a column of a whole row group is read at once.


class _Header(fits.Header):
    own = fits.Header.get


def _count_hdus(path: Path) -> int:
    """How many HDUs astropy may be asked for. A file with a header that is endless or malformed is refused."""
    count = 0
    with open_bytes(path) as stream:
        try:
            while (block := stream.read(BLOCK_BYTES)).startswith(b"XTENSION" if count else b"SIMPLE"):
                blocks, length = read_header(stream, block)
                size = data_bytes(_Header.fromstring(blocks[:length].decode("latin-1")), is_primary=not count)
                stream.seek(size + -size % BLOCK_BYTES, os.SEEK_CUR)
                count += 1
        except DamageError as error:
            raise damaged(path, f"the header of HDU {count} {error}") from error
    return count


def fits_tables(path: Path) -> list[TableReader]:
    """Each table in a FITS file."""
    tables: list[TableReader] = []
    if (count := _count_hdus(path)) > 1:
        with warnings.catch_warnings(record=True) as caught, fits.open(path) as hdus:
            warnings.simplefilter("always", AstropyWarning)
            for index, hdu in enumerate(islice(hdus, count)):
                if type(hdu) in (fits.BinTableHDU, fits.TableHDU):
                    tables.append(FitsTable(path, index, hdu))
        if any("truncated" in str(warning.message) for warning in caught):
            raise InputError(path, "is cut short")
    if not tables:
        raise InputError(path, "holds no table, only images")
    return tables


class FitsTable(TableReader):
    """One table HDU of a FITS file."""

    def __init__(self, path: Path, index: int, hdu: Any) -> None:
        header = hdu.header
        fields = []
        for number, column in enumerate(hdu.columns, 1):
            description = header.get(f"TCOMM{number}", header.comments[f"TTYPE{number}"])
            fields.append(arrow_field(column.name, pa.null(), column.unit, description))
        meta = {key: header[key] for key in header if key and not _NOT_METADATA.fullmatch(key)}
        super().__init__(path, fields, meta)
        self._path, self._index = path, index
        self._rows, self._in_ascii = header["NAXIS2"], isinstance(hdu, fits.TableHDU)
        row_bytes = max(header["NAXIS1"], 1)
        self._batch_rows = max(1, min(BATCH_ROWS, BATCH_BYTES // row_bytes))

    def _batches(self, columns: list[str], verbatim: Collection[str]) -> Iterator[pa.Table]:
        starts = range(0, max(self._rows, 1), self._batch_rows)
        if is_zipped(self._path):
            yield from self._read_from(starts, columns)
            return
        # A mapped file is opened afresh for each batch, which keeps the pages already read out of resident memory.
        for start in starts:
            yield from self._read_from([start], columns)

    def _read_from(self, starts: Iterable[int], columns: list[str]) -> Iterator[pa.Table]:
        """Open the file once, and give the batch that begins at each of these rows."""
        with (
            warnings.catch_warnings(action="ignore", category=AstropyWarning),
            fits.open(self._path, character_as_bytes=True) as hdus,
        ):
            hdu = hdus[self._index]
            for start in starts:
                rows = hdu.data[start : start + self._batch_rows]
                arrays = [_column(rows, hdu.columns[name], in_ascii=self._in_ascii) for name in columns]
                fields = [self.fields[name].with_type(array.type) for name, array in zip(columns, arrays, strict=True)]
                yield pa.table(arrays, schema=pa.schema(fields))
                del rows
            # On closing, astropy copies out every column that still refers to the map.
            for column in hdu.columns:
                del column.array
            del hdu.data


def _stored_values(rows: Any, column: fits.Column) -> np.ndarray:
    """A column as it lies in the file, before any scaling or parsing."""
    return np.asarray(rows.view(np.ndarray)[column.name])


def _ascii_column(rows: Any, column: fits.Column) -> pa.Array:
    """A column of an ASCII table, where a null is a blank number or the text of TNULL."""
    text = np.char.strip(_stored_values(rows, column))
    is_null = text == str(column.null or "").strip().encode()
    if column.format.format == "A":
        return to_array(np.ma.array(_stored_values(rows, column), mask=is_null & (text != b"")))
    return to_array(np.ma.array(np.asarray(rows[column.name]), mask=is_null | (text == b"")))


def _varying_column(rows: Any, column: fits.Column) -> pa.Array:
    """A column of variable length, whose type is the same whatever rows there are."""
    cells = [np.asarray(cell) for cell in rows[column.name]]
    kind = column.format.p_format
    if kind == "A":
        return pa.array([b"".join(cell.astype("S")).decode().rstrip() for cell in cells], pa.string())
    if kind == "L":  # Astropy 7 leaves these as the letters T and F.
        cells = [cell if cell.dtype == bool else cell == ord("T") for cell in cells]
    dtype = bool if kind == "L" else fits.Column("", kind).dtype
    values = np.concatenate([np.empty(0, dtype), *(cell.ravel() for cell in cells)])
    return to_varying(cells, np.ma.masked_equal(values, column.null) if isinstance(column.null, int) else values)


def _column(rows: Any, column: fits.Column, *, in_ascii: bool) -> pa.Array:
    """A column's values, with its nulls. FITS marks those in the stored values, before TSCAL and TZERO are applied."""
    if in_ascii:
        return _ascii_column(rows, column)
    if column.format.p_format:
        return _varying_column(rows, column)
    values, stored = np.asarray(rows[column.name]), _stored_values(rows, column)
    null = 0 if column.format.format == "L" else column.null
    if isinstance(null, int) and stored.dtype.kind in "iu":
        return to_array(np.ma.array(values, mask=(stored == null).reshape(values.shape)))
    return to_array(values)


class ParquetTable(TableReader):
    """A Parquet file, with the units and descriptions that Arrow's fields or astropy's header give."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with open_arrow_file(path) as stream:
            schema = parquet.read_schema(stream)
        header: dict[str, Any] = {}
        if stored := (schema.metadata or {}).get(ASTROPY_METADATA):
            header = get_header_from_yaml(stored.decode().splitlines())
        astropy_columns = {column["name"]: column for column in header.get("datatype", [])}
        fields = []
        for field in schema:
            notes = astropy_columns.get(field.name, {})
            dtype = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
            unit = field_metadata(field, "unit") or notes.get("unit")
            description = field_metadata(field, "description") or notes.get("description")
            fields.append(arrow_field(field.name, dtype, unit, description))
        meta = {key: value for key, value in dict(header.get("meta", {})).items() if not key.startswith("__")}
        super().__init__(path, fields, meta)

    def _batches(self, columns: list[str], verbatim: Collection[str]) -> Iterator[pa.Table]:
        schema = pa.schema(self.fields[name] for name in columns)
        batch_rows = min(BATCH_ROWS, BATCH_BYTES // (_BYTES_PER_VALUE * len(columns)))
        with (
            open_arrow_file(self._path) as stream,
            parquet.ParquetFile(stream, pre_buffer=False, buffer_size=_PARQUET_BUFFER_BYTES) as file,
        ):
            for batch in file.iter_batches(batch_rows, columns=columns):
                yield pa.table([batch[name] for name in columns], schema=schema)
            if not file.metadata.num_rows:
                yield schema.empty_table()
