"""CSV, TSV and their relatives, streamed. Fields are read as text first, so no integer passes through a float."""

import csv
import io
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from faintmorph.catalogs.arrow import arrow_field, plain_numerals
from faintmorph.catalogs.dialect import SPACES, sniff, split
from faintmorph.catalogs.reader import BATCH_BYTES, TableReader
from faintmorph.runtime.errors import InputError

#: Text that a spreadsheet would run as a formula. It is written to CSV behind an apostrophe, which reading removes.
FORMULA = r"'*(?:[=@\t\r]|[-+].*[(|!])"

_BLANKS = pa.array(["", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "--", "-", "---", "nan", "NaN", "NAN"])
_KINDS = (pa.int64(), pa.uint64(), pa.float64(), pa.bool_(), pa.string())
_TOTALS = pa.array(["Total", "TOTAL", "Totals", "Grand Total"])
_HEAD_LINES = 3000


def parse(text: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """Text as values of `kind`. Raises `ArrowInvalid` if any of it would be misread."""
    if kind == pa.string():
        return pc.replace_substring_regex(pc.if_else(pc.equal(text, ""), None, text), f"^'({FORMULA})", r"\1")
    text = pc.if_else(pc.is_in(text, _BLANKS), None, text)
    digits = pc.ascii_is_decimal(text)
    length = pc.binary_length(text.filter(digits))
    padded = pc.and_(pc.starts_with(text.filter(digits), "0"), pc.greater(length, 1))
    if pc.any(padded).as_py() or (kind == pa.float64() and (pc.max(length).as_py() or 0) > 15):
        raise pa.ArrowInvalid("leading zeros, or a whole number too long for a float")
    if kind == pa.float64():
        try:
            return text.cast(kind)
        except pa.ArrowInvalid:
            text = plain_numerals(text)
    return text.cast(kind)


def narrowest(text: pa.ChunkedArray, start: int = 0) -> int:
    """The index of the first type, from `start`, that holds all of this text."""
    for at in range(start, len(_KINDS) - 1):
        try:
            parse(text[:100], _KINDS[at])
            parse(text, _KINDS[at])
        except pa.ArrowInvalid:
            continue
        return at
    return len(_KINDS) - 1


class Delimited(TableReader):
    from_text = True

    def __init__(self, name: object, opener: Callable[[], Any], meta: dict[str, Any] | None = None) -> None:
        self._open = opener
        with io.TextIOWrapper(opener(), "utf-8-sig") as text:
            self._dialect = dialect = sniff(list(islice(text, _HEAD_LINES)), name)
        if repeated := [each for each in dialect.names if each and dialect.names.count(each) > 1]:
            raise InputError(name, f"has two columns named {repeated[0]}")
        pairs = zip(dialect.names, dialect.units, strict=True)
        super().__init__(name, [arrow_field(each, pa.string(), unit) for each, unit in pairs if each], meta)

    def _stream(self) -> tuple[Any, str, int]:
        """The bytes, their delimiter and the lines to skip. Columns aligned with spaces are rewritten with commas."""
        if self._dialect.delimiter != SPACES:
            return self._open(), self._dialect.delimiter, self._dialect.first_row
        rewritten = io.StringIO()
        with io.TextIOWrapper(self._open(), "utf-8-sig") as text:
            lines = (line for line in islice(text, self._dialect.first_row, None) if not line.lstrip().startswith("#"))
            csv.writer(rewritten).writerows(split(line, SPACES) for line in lines)
        return io.BytesIO(b"\n" + rewritten.getvalue().encode()), ",", 1

    def _text(self, columns: list[str]) -> Iterator[pa.Table]:
        names = [name or f" {at}" for at, name in enumerate(self._dialect.names)]
        stream, delimiter, skip = self._stream()
        empty = pa.table({name: pa.array([], pa.string()) for name in columns})
        ragged = []

        def on_ragged(row: Any) -> str:
            if not row.text.strip(f" \t{delimiter}\x1a") or row.text.lstrip().startswith("#"):
                return "skip"
            ragged.append(f"has {row.actual_columns} fields, not {row.expected_columns}, in the row {row.text[:80]!r}")
            return "error"

        try:
            with stream:
                reader = arrow_csv.open_csv(
                    stream,
                    arrow_csv.ReadOptions(column_names=names, skip_rows=skip, block_size=BATCH_BYTES // 8),
                    arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=on_ragged),
                    arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
                )
                for batch in reader:
                    yield _without_filler(pa.Table.from_batches([batch]), columns)
        except pa.ArrowInvalid as error:
            if "UTF8" in str(error):
                raise UnicodeError from error
            if ragged or not ("Empty CSV" in str(error) or "Could not skip" in str(error)):
                raise InputError(self.name, ragged[0] if ragged else error) from error
        yield empty

    def _batches(self, columns: list[str], verbatim: Collection[str]) -> Iterator[pa.Table]:
        kinds = {name: len(_KINDS) - 1 if name in verbatim else 0 for name in columns}
        for text in self._text(columns):
            kinds = {name: narrowest(text[name], start) for name, start in kinds.items()}
        schema = pa.schema(self.fields[name].with_type(_KINDS[kinds[name]]) for name in columns)
        for text in self._text(columns):
            yield pa.table([parse(text[field.name], field.type) for field in schema], schema=schema)


def _without_filler(table: pa.Table, columns: list[str]) -> pa.Table:
    """The wanted columns, trimmed, without rows that are blank, repeat the header or give a total."""
    if pc.any(total := pc.is_in(table.column(0), _TOTALS)).as_py():
        table = table.filter(pc.invert(total))
    filler = None
    for name, column in zip(table.column_names, table.columns, strict=True):
        here = pc.is_in(pc.utf8_trim_whitespace(column), pa.array(["", name]))
        filler = here if filler is None else pc.and_(filler, here)
        if not pc.any(filler).as_py():
            break
    else:
        table = table.filter(pc.invert(filler))
    return pa.table({name: pc.utf8_trim_whitespace(table[name]) for name in columns})
