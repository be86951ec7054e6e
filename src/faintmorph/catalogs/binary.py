"""FITS and Parquet tables, streamed."""

import warnings
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning
from pyarrow import parquet

from faintmorph.catalogs.arrow import arrow_field, field_metadata, to_array
from faintmorph.catalogs.reader import BATCH_BYTES, BATCH_ROWS, TableReader
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.zipped import is_zipped

ASTROPY_METADATA = b"table_meta_yaml"


def fits_tables(path: Path) -> list[TableReader]:
    """Each table in a FITS file."""
    with warnings.catch_warnings(record=True) as caught, fits.open(path) as hdus:
        warnings.simplefilter("always", AstropyWarning)
        tables: list[TableReader] = [
            FitsTable(path, at, hdu) for at, hdu in enumerate(hdus) if type(hdu) in (fits.BinTableHDU, fits.TableHDU)
        ]
    if any("truncated" in str(warning.message) for warning in caught):
        raise InputError(path, "is cut short")
    if not tables:
        raise InputError(path, "holds no table, only images")
    return tables


class FitsTable(TableReader):
    def __init__(self, path: Path, index: int, hdu: Any) -> None:
        from astropy.io.fits.connect import REMOVE_KEYWORDS, is_column_keyword

        header = hdu.header
        fields = [
            arrow_field(
                column.name, pa.null(), column.unit, header.get(f"TCOMM{at + 1}", header.comments[f"TTYPE{at + 1}"])
            )
            for at, column in enumerate(hdu.columns)
        ]
        structural = (*REMOVE_KEYWORDS, "COMMENT", "HISTORY", "")
        keys = [key for key in header if key not in structural and not is_column_keyword(key) and key[:5] != "TCOMM"]
        super().__init__(path, fields, {key: header[key] for key in keys})
        self._path, self._index = path, index
        self._rows, self._step = header["NAXIS2"], max(1, min(BATCH_ROWS, BATCH_BYTES // max(header["NAXIS1"], 1)))

    def _batches(self, columns: list[str], verbatim: Collection[str]) -> Iterator[pa.Table]:
        starts = range(0, max(self._rows, 1), self._step)
        # A mapped file is opened afresh for each batch, which keeps the pages already read out of resident memory.
        for group in [starts] if is_zipped(self._path) else ([start] for start in starts):
            with warnings.catch_warnings(action="ignore", category=AstropyWarning), fits.open(
                self._path, character_as_bytes=True
            ) as hdus:  # fmt: skip
                hdu = hdus[self._index]
                for start in group:
                    rows = hdu.data[start : start + self._step]
                    arrays = [to_array(_values(rows, hdu.columns[name])) for name in columns]
                    fields = [
                        self.fields[name].with_type(array.type) for name, array in zip(columns, arrays, strict=True)
                    ]
                    yield pa.table(arrays, schema=pa.schema(fields))
                    del rows
                # On closing, astropy copies out every column that still refers to the map.
                for column in hdu.columns:
                    del column.array
                del hdu.data


def _values(rows: Any, column: fits.Column) -> np.ndarray:
    values = np.asarray(rows[column.name])
    if isinstance(column.null, int) and values.dtype.kind in "iu":
        return np.ma.array(values, mask=values == column.null + int(column.bzero or 0))
    return values


class ParquetTable(TableReader):
    def __init__(self, path: Path) -> None:
        self._path = path
        schema = parquet.read_schema(path)
        header: dict[str, Any] = {}
        if stored := (schema.metadata or {}).get(ASTROPY_METADATA):
            from astropy.table.meta import get_header_from_yaml

            header = get_header_from_yaml(stored.decode().splitlines())
        notes = {column["name"]: column for column in header.get("datatype", [])}
        fields = [
            arrow_field(
                field.name,
                field.type.value_type if pa.types.is_dictionary(field.type) else field.type,
                *(field_metadata(field, key) or notes.get(field.name, {}).get(key) for key in ("unit", "description")),
            )
            for field in schema
        ]
        meta = {key: value for key, value in dict(header.get("meta", {})).items() if not key.startswith("__")}
        super().__init__(path, fields, meta)

    def _batches(self, columns: list[str], verbatim: Collection[str]) -> Iterator[pa.Table]:
        schema = pa.schema(self.fields[name] for name in columns)
        rows = min(BATCH_ROWS, BATCH_BYTES // (8 * len(columns)))
        with parquet.ParquetFile(self._path, pre_buffer=False, buffer_size=2**20) as file:
            for batch in file.iter_batches(rows, columns=columns):
                yield pa.table([batch[name] for name in columns], schema=schema)
            if not file.metadata.num_rows:
                yield schema.empty_table()
