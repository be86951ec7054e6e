"""CSV, TSV and their relatives, streamed through DuckDB. Fields are read as text, so no id passes through a float."""

import csv
import io
import re
import tempfile
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from faintmorph.catalogs.arrow import arrow_field
from faintmorph.catalogs.database import confined_database
from faintmorph.catalogs.dialect import RULE_CHARACTERS, SPACES, find_dialect, is_comment, split
from faintmorph.catalogs.reader import BATCH_BYTES, BATCH_ROWS, TableReader
from faintmorph.catalogs.sidecar import Notes
from faintmorph.catalogs.text_values import TYPES, narrowest_type, parse, without_thousands_commas
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.zipped import is_zipped, open_bytes

NOT_TEXT = "holds zero bytes, so it is damaged or is not UTF-8 text"

_MOST_COLUMNS = 10_000
_HEAD_LINES = 3000  # The header is looked for among these.
_TEXT_BYTES = BATCH_BYTES // 8  # The text of one batch, which is copied several times as it is trimmed and parsed.
_DUCKDB_BYTES = 16 * _TEXT_BYTES  # With no limit, DuckDB caches the whole file.
_QUOTED_CHARACTERS = 80  # An error quotes this much of a bad row.
_SIGN_COLUMN = "DE-"  # CDS gives the sign of Dec a column, in which a dash is no missing value.
_TOTALS = ("total", "totals", "grand total")
_ROW_COUNT = re.compile(r"\(\d+ rows?\)")  # PostgreSQL's last line
_DOS_END_OF_FILE = "\x1a"
#: What DuckDB would expand in a path, or cannot encode.
_SPECIAL_IN_PATH = re.compile(r"[*?\[\\\ud800-\udfff]")

# DuckDB guesses nothing here. It pads a short row with nulls and drops the end of a long one, so the query asks for one
# column more than the header has, and no field can be null by its text: the nulls then tell each row's true width.
_CSV_OPTIONS: dict[str, Any] = {
    "auto_detect": False,
    "hive_partitioning": False,
    "header": False,
    "quotechar": '"',
    "escapechar": '"',
    "strict_mode": False,  # Strict mode refuses mixed line endings.
    "null_padding": True,
    "na_values": "\n",
    "allow_quoted_nulls": False,
    "max_line_size": _TEXT_BYTES,
    "buffer_size": _TEXT_BYTES,
}


class _CommentedRowError(Exception):
    """A whole row begins with "#". Only the file's own text tells whether that is a comment or a quoted value."""


class DelimitedTable(TableReader):
    """A text table in a file. `content` is the table's own bytes, if it is only one part of that file.

    `notes` are what was written beside the file.
    """

    from_text = True

    def __init__(self, path: Path, notes: Notes | None = None, *, content: bytes | None = None) -> None:
        self._path, self._content, self._has_commented_rows = path, content, False
        head = self._head()
        self._dialect = dialect = find_dialect(head, path)
        if len(dialect.names) > _MOST_COLUMNS:
            raise InputError(path, f"has {len(dialect.names):,} columns; a text table may have {_MOST_COLUMNS:,}")
        self._preamble = head[: dialect.first_row]
        self._has_bare_returns = any(line.endswith("\r") for line in head)
        self._batch_rows = max(1, min(BATCH_ROWS, _TEXT_BYTES * len(head) // sum(map(len, head))))
        if repeated := [name for name in dialect.names if name and dialect.names.count(name) > 1]:
            raise InputError(path, f"has two columns named {repeated[0]}")
        notes = notes or Notes()
        self.text_columns = notes.text_columns
        fields = [
            arrow_field(name, pa.string(), unit or notes.units.get(name), notes.descriptions.get(name))
            for name, unit in zip(dialect.names, dialect.units, strict=True)
            if name
        ]
        super().__init__(path, fields, notes.header)

    def _batches(self, columns: list[str], verbatim: Collection[str]) -> Iterator[pa.Table]:
        as_text = {*verbatim, *self.text_columns, _SIGN_COLUMN}
        try:
            yield from self._typed_batches(columns, as_text)
        except _CommentedRowError:  # It is met on the first reading, before any batch has been given.
            self._has_commented_rows = True
            yield from self._typed_batches(columns, as_text)

    def _typed_batches(self, columns: list[str], verbatim: Collection[str]) -> Iterator[pa.Table]:
        with self._file_for_duckdb() as (path, skip):
            # The file is read twice, because its last row can change a column's type.
            types = {name: pa.string() if name in verbatim else TYPES[0] for name in columns}
            for text in self._text_batches(path, skip, columns):
                types = {
                    name: narrowest_type(self._for_type(text[name], dtype), dtype) for name, dtype in types.items()
                }
            schema = pa.schema(self.fields[name].with_type(dtype) for name, dtype in types.items())
            for text in self._text_batches(path, skip, columns):
                values = [parse(self._for_type(text[field.name], field.type), field.type) for field in schema]
                yield pa.table(values, schema=schema)
            yield schema.empty_table()

    def _for_type(self, text: pa.ChunkedArray, dtype: pa.DataType) -> pa.ChunkedArray:
        return without_thousands_commas(text) if self._dialect.groups_thousands and dtype != pa.string() else text

    def _lines(self) -> Generator[str]:
        stream = open_bytes(self._path) if self._content is None else io.BytesIO(self._content)
        with io.TextIOWrapper(stream, "utf-8-sig", newline="") as text:
            while line := text.readline(_TEXT_BYTES):
                if "\0" in line:
                    raise InputError(self._path, NOT_TEXT)
                if len(line) == _TEXT_BYTES:
                    raise InputError(self._path, f"has a line of over {_TEXT_BYTES >> 20} MB, so it is no table")
                yield line

    def _head(self) -> list[str]:
        """The first lines, up to a batch's worth of text."""
        head: list[str] = []
        size = 0
        with closing(self._lines()) as lines:
            while len(head) < _HEAD_LINES and size < _TEXT_BYTES and (line := next(lines, "")):
                head.append(line)
                size += len(line)
        return head

    def _data_lines(self) -> Iterator[str]:
        lines = islice(self._lines(), self._dialect.first_row, None)
        yield from _without_comments(lines, self._dialect.delimiter) if self._has_commented_rows else lines

    def _is_readable_in_place(self, path: Path) -> bool:
        """Whether DuckDB can open the file by this path, split its rows, and skip exactly the lines above them."""
        if self._content is not None or self._dialect.delimiter == SPACES or self._has_commented_rows:
            return False
        if _SPECIAL_IN_PATH.search(path.as_posix()) or self._path.suffix.lower() == ".bz2":
            return False
        # DuckDB miscounts lines after a bare carriage return, or after a title that leaves a quote open.
        records = csv.reader([*self._preamble, "\n"], delimiter=self._dialect.delimiter, skipinitialspace=True)
        if self._has_bare_returns or len(list(records)) <= len(self._preamble):
            return False
        return not is_zipped(path) or _quotes_pair_up(path)

    @contextmanager
    def _file_for_duckdb(self) -> Iterator[tuple[Path, int]]:
        """The file itself or else a temporary copy of its rows, and the number of lines to skip in it."""
        path = self._path.absolute()
        if self._is_readable_in_place(path):
            yield path, self._dialect.first_row
            return
        with tempfile.TemporaryDirectory(prefix="faintmorph-") as scratch:
            path = Path(scratch, "rows.csv")
            with path.open("w", encoding="utf-8", newline="") as copy:
                if self._dialect.delimiter == SPACES:
                    rows = (split(line, SPACES) for line in self._data_lines() if not is_comment(line))
                    csv.writer(copy).writerows(rows)
                else:
                    copy.writelines(line.rstrip("\r\n") + "\n" for line in self._data_lines())
            yield path, 0

    def _text_batches(self, path: Path, skip: int, columns: list[str]) -> Iterator[pa.Table]:
        """The rows of data in the wanted columns, as trimmed text."""
        import duckdb

        names, delimiter = self._dialect.names, self._dialect.delimiter
        try:
            with confined_database(path, memory_bytes=_DUCKDB_BYTES) as database:
                relation = database.read_csv(
                    str(path),
                    columns={f"field{number}": "VARCHAR" for number in range(len(names) + 1)},
                    delimiter="," if delimiter == SPACES else delimiter,
                    skiprows=skip,
                    compression="gzip" if is_zipped(path) else "none",
                    # Only the serial reader pads rows that hold line breaks, but it keeps all of a gzip file in memory.
                    parallel=is_zipped(path),
                    **_CSV_OPTIONS,
                )
                batches = (self._full_rows(pa.table(batch)) for batch in relation.to_arrow_reader(self._batch_rows))
                data = (_without_filler(rows, names) for rows in batches)
                for rows in _without_totals(data, self.meta.get("NROWS")):
                    yield pa.table({name: pc.utf8_trim_whitespace(rows.column(names.index(name))) for name in columns})
        except (duckdb.Error, OSError) as error:  # Arrow raises DuckDB's errors in later batches as OSError.
            if "Invalid unicode" in str(error):
                raise UnicodeError from error
            raise ValueError(str(error).partition("\n")[0]) from error

    def _full_rows(self, batch: pa.Table) -> pa.Table:
        """The rows that are as wide as the header. Any other is an error, unless it is blank, ruled or a comment."""
        width = len(self._dialect.names)
        is_full = pc.and_(batch.column(width - 1).is_valid(), batch.column(width).is_null())
        if not pc.all(is_full).as_py():
            for row in batch.filter(pc.invert(is_full)).to_pylist():
                fields = [field for field in row.values() if field is not None]
                text = "".join(fields).strip(f" \t{RULE_CHARACTERS}{_DOS_END_OF_FILE}")
                if text and not is_comment(fields[0]) and not _ROW_COUNT.fullmatch(text):
                    raise self._width_error(fields)
            batch = batch.filter(is_full)
        comments_are_gone = self._has_commented_rows or self._dialect.delimiter == SPACES
        if not comments_are_gone and pc.any(pc.starts_with(pc.ascii_ltrim_whitespace(batch.column(0)), "#")).as_py():
            raise _CommentedRowError
        return batch.remove_column(width)

    def _width_error(self, fields: list[str]) -> InputError:
        """The error for the row that begins with these fields."""
        delimiter, width = self._dialect.delimiter, len(self._dialect.names)
        if len(fields) > width:  # DuckDB has dropped the rest of the row.
            start = [field.strip() for field in fields]
            rows = (split(line, delimiter) for line in self._data_lines())
            fields = next((row for row in rows if row[: len(start)] == start), fields)
        quoted = delimiter.join(fields)[:_QUOTED_CHARACTERS]
        return InputError(self.name, f"has {len(fields)} fields, not {width}, in the row {quoted!r}")


def _quotes_pair_up(path: Path) -> bool:
    """Whether no line leaves a quote open. Reading to the end also verifies gzip's checksum, which DuckDB ignores."""
    other_bytes = bytes(byte for byte in range(256) if byte not in b'"\n')
    with open_bytes(path) as stream:
        while lines := stream.read(_TEXT_BYTES) + stream.readline(_TEXT_BYTES):
            if b'"' in lines.translate(None, other_bytes).replace(b'""', b""):
                return False
    return True


def _without_comments(lines: Iterable[str], delimiter: str) -> Iterator[str]:
    """The lines that are not comments. A line within a quoted field never is one."""
    record: list[str] = []

    def recorded() -> Iterator[str]:
        for line in lines:
            if record or not is_comment(line):
                record.append(line)
                yield line

    for _ in csv.reader(recorded(), delimiter=delimiter, skipinitialspace=True):
        yield from record
        record.clear()


def _without_totals(batches: Iterable[pa.Table], stated_rows: int | None) -> Iterator[pa.Table]:
    """The rows above a spreadsheet's closing totals. A table that has just the rows that its header counts has none."""
    rows, closing = 0, None
    for batch in batches:
        rows += len(batch)
        batch = batch if closing is None else pa.concat_tables([closing, batch])
        end = len(batch)
        while end and batch.column(0)[end - 1].as_py().strip(" :").lower() in _TOTALS:
            end -= 1
        closing = batch[end:]
        yield batch[:end]
    if closing and rows == stated_rows:
        yield closing


def _without_filler(rows: pa.Table, names: list[str]) -> pa.Table:
    """The rows that are not blank and do not repeat the header."""
    is_filler = pa.scalar(True)
    for name, column in zip(names, rows.columns, strict=True):
        is_filler = pc.and_(is_filler, pc.is_in(pc.utf8_trim_whitespace(column), pa.array(["", name])))
        if not pc.any(is_filler).as_py():
            return rows
    return rows.filter(pc.invert(is_filler))
