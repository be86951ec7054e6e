"""What must be known of all the rows before the header of a file can be written."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faintmorph.catalogs.arrow import elements, is_text, is_varying, to_numpy

#: A function that gives the rows afresh each time it is called: FITS needs to see the widths of text first.
Batches = Callable[[], Iterable[pa.Table]]
Meta = dict[str, Any]


@dataclass(frozen=True)
class Summary:
    """What a file's header has to say about rows that are written after it."""

    schema: pa.Schema
    rows: int
    text_widths: dict[str, int]  #: The most bytes in a value, for each column that is stored as text.
    nullable: set[str]  #: The columns that hold nulls.
    longest: dict[str, int]  #: The most values in a row, for each column of variable length.
    value_counts: Counter[str]  #: The values in all the rows of each such column.


def _text_width(column: pa.ChunkedArray) -> int:
    """The most bytes in a value, or 0 if the column is not stored as text."""
    column = elements(column)
    if is_text(column.type):
        return pc.max(pc.binary_length(column)).as_py() or 1
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return 0
    values = to_numpy(column, encoded=True)
    return values.itemsize if values.dtype.kind == "S" else 0


def row_lengths(column: pa.ChunkedArray) -> np.ndarray:
    """The number of values in each row of a column of variable length."""
    return np.asarray(pc.list_value_length(column).fill_null(0), np.int64)


def summarise(batches: Batches) -> Summary:
    rows = 0
    text_widths: dict[str, int] = {}
    longest: dict[str, int] = {}
    value_counts: Counter[str] = Counter()
    nullable = set()
    for batch in batches():
        rows += len(batch)
        for name, column in zip(batch.column_names, batch.columns, strict=True):
            if column.null_count or elements(column).null_count:
                nullable.add(name)
            if is_varying(column.type):
                longest[name] = max(int(row_lengths(column).max(initial=0)), longest.get(name, 0))
                value_counts[name] += int(row_lengths(column).sum())
            if width := _text_width(column):
                text_widths[name] = max(width, text_widths.get(name, 0))
    return Summary(batch.schema, rows, text_widths, nullable, longest, value_counts)
