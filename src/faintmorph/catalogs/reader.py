"""An opened table, whatever its format: a schema, and rows on request."""

import csv
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
from astropy.io.fits import VerifyError

from faintmorph.runtime.errors import InputError, printable

# A batch is large enough to hide the cost of Python's loops, and small enough for a laptop's memory.
BATCH_ROWS = 500_000
BATCH_BYTES = 96 * 2**20
_USUAL_ERRORS = OSError, EOFError, ValueError, TypeError, LookupError, OverflowError


@contextmanager
def table_errors(table_name: object) -> Iterator[None]:
    """Report whatever a damaged table makes the libraries raise as one `InputError`."""
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(table_name, "does not fit in memory; FITS, Parquet and CSV tables are streamed") from error
    except UnicodeError as error:
        raise InputError(table_name, "is not UTF-8 text or a table format that is known; save it as UTF-8") from error
    except (*_USUAL_ERRORS, csv.Error, pa.ArrowException, VerifyError) as error:
        raise InputError(table_name, f"cannot be read as a table ({error})") from error


class TableReader:
    """A table that is read in batches of rows.

    `fields` gives each column's unit and description, by name; a column's type is final only in the batches. `name` is
    what messages call the table, and `meta` is its header.
    """

    from_text = False  #: Whether `verbatim` columns come as they were typed.
    text_columns: Collection[str] = ()  #: Those of a text file that were written as text, whatever they look like.

    def __init__(self, name: object, fields: Sequence[pa.Field], meta: dict[str, Any] | None = None) -> None:
        self.name = printable(name)
        self.fields = {field.name: field for field in fields}
        self.meta = meta or {}

    def _batches(self, columns: list[str], verbatim: Collection[str]) -> Iterator[pa.Table]:
        raise NotImplementedError

    def batches(self, columns: Sequence[str] | None = None, verbatim: Collection[str] = ()) -> Iterator[pa.Table]:
        """The rows in order, as one or more tables of one schema. In a text file, `verbatim` columns stay text."""
        with table_errors(self.name):
            yield from self._batches(list(dict.fromkeys(columns or self.fields)), verbatim)

    def read(self, columns: Sequence[str] | None = None, verbatim: Collection[str] = ()) -> pa.Table:
        """All the rows of `batches`, as one table."""
        return pa.concat_tables(self.batches(columns, verbatim))


class InMemory(TableReader):
    """A table that is already in memory."""

    def __init__(self, name: object, table: pa.Table, meta: dict[str, Any] | None = None) -> None:
        super().__init__(name, list(table.schema), meta)
        self._table = table

    def _batches(self, columns: list[str], verbatim: Collection[str]) -> Iterator[pa.Table]:
        for start in range(0, max(len(self._table), 1), BATCH_ROWS):
            yield self._table.select(columns).slice(start, BATCH_ROWS)
