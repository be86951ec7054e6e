"""Cuts on a catalogue's rows, among them those in section 2.1 of Vega-Ferrero et al. (2021)."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from faintmorph.catalogs.arrow import open_arrow_file
from faintmorph.catalogs.columns import as_numbers, find_column, list_columns
from faintmorph.catalogs.coordinates import Positions
from faintmorph.catalogs.database import confined_database
from faintmorph.catalogs.reader import TableReader
from faintmorph.catalogs.skymask import SkyMask
from faintmorph.runtime.errors import InputError, SettingError, printable

# The two limits on SPREAD_MODEL by which DES DR1 defines EXTENDED_CLASS_COADD.
_LOOSE_SPREAD_LIMIT, _SPREAD_LIMIT = 0.005, 0.003
_LIKELY_STAR = 1  # The classes above this one are likely and sure galaxies.
_MISSING_MAGNITUDE = -9  # Catalogues mark a missing magnitude with this value or a lower one, such as -99.


class SelectionCut(Protocol):
    """A condition on the rows of one table."""

    name: str  #: What the header and the report call the cut.
    columns: list[str]  #: The columns that the cut reads.

    def keeps(self, batch: pa.Table) -> np.ndarray:
        """Whether each row of the batch passes."""


def extended_class(spread: np.ndarray, error: np.ndarray) -> np.ndarray:
    """DES DR1's EXTENDED_CLASS_COADD, from 0 for a sure star to 3 for a sure galaxy, from the i-band spread model."""
    tests = [spread + 3 * error > _LOOSE_SPREAD_LIMIT, spread + error > _SPREAD_LIMIT, spread - error > _SPREAD_LIMIT]
    return np.sum(tests, axis=0)


class _DesCut:
    """A cut on DES columns of numbers, all of which the table must have."""

    def __init__(self, reader: TableReader, name: str, aliases: list[str]) -> None:
        self._reader = reader
        self.name = name
        self.columns = [self._require(alias) for alias in aliases]

    def _require(self, alias: str) -> str:
        if name := find_column(self._reader, [alias]):
            return name
        raise InputError(
            self._reader.name,
            f"has no column {alias}, which the cuts of Vega-Ferrero et al. (2021) need; for another survey pass "
            f"--no-paper-cuts and --where. Its columns are {list_columns(self._reader)}",
        )

    def _values(self, batch: pa.Table) -> list[np.ndarray]:
        return [as_numbers(batch[name], name, self._reader) for name in self.columns]


class _GalaxyCut(_DesCut):
    """Keeps extended sources. DR1's tables lack the class, so it is computed there from the spread model."""

    def __init__(self, reader: TableReader) -> None:
        has_class = find_column(reader, ["EXTENDED_CLASS_COADD"]) is not None
        self._from_spread = not has_class and find_column(reader, ["SPREAD_MODEL_I"]) is not None
        aliases = ["SPREAD_MODEL_I", "SPREADERR_MODEL_I"] if self._from_spread else ["EXTENDED_CLASS_COADD"]
        super().__init__(reader, f"EXTENDED_CLASS_COADD > {_LIKELY_STAR}", aliases)

    def keeps(self, batch: pa.Table) -> np.ndarray:
        values = self._values(batch)
        classes = extended_class(*values) if self._from_spread else values[0]
        return classes > _LIKELY_STAR


class _RangeCut(_DesCut):
    """Keeps the rows whose value lies strictly above `low`, and strictly below `high` if that is given."""

    def __init__(self, reader: TableReader, name: str, alias: str, low: float, high: float | None = None) -> None:
        super().__init__(reader, name, [alias])
        self._low, self._high = low, high

    def keeps(self, batch: pa.Table) -> np.ndarray:
        (values,) = self._values(batch)
        if self._high is None:
            return values > self._low
        return (values > self._low) & (values < self._high)


class _ImageFlagCut(_DesCut):
    """Keeps the sources with no flagged pixel in any of g, r and i that the table has."""

    def __init__(self, reader: TableReader) -> None:
        aliases = [f"IMAFLAGS_ISO_{band}" for band in "GRI"]
        present = [alias for alias in aliases if find_column(reader, [alias])]
        super().__init__(reader, "IMAFLAGS_ISO = 0", present or ["IMAFLAGS_ISO_R"])

    def keeps(self, batch: pa.Table) -> np.ndarray:
        return np.all(np.equal(self._values(batch), 0), axis=0)


def des_cuts(reader: TableReader, max_magnitude: float, min_radius: float) -> list[SelectionCut]:
    """The cuts of Vega-Ferrero et al. (2021), in the order in which they are applied. `min_radius` is in pixels."""
    if np.isnan([max_magnitude, min_radius]).any():
        raise SettingError("--max-magnitude and --min-radius must be numbers, not NaN")
    galaxies, unflagged = _GalaxyCut(reader), _ImageFlagCut(reader)
    bright = _RangeCut(reader, f"MAG_AUTO_R < {max_magnitude:g}", "MAG_AUTO_R", _MISSING_MAGNITUDE, max_magnitude)
    resolved = _RangeCut(reader, f"FLUX_RADIUS_R > {min_radius:g}", "FLUX_RADIUS_R", min_radius)
    return [galaxies, bright, resolved, unflagged]


class SqlCut:
    """Keeps the rows that satisfy a SQL condition, in a database that can reach nothing but the batch."""

    def __init__(self, reader: TableReader, expression: str) -> None:
        if printable(expression) != expression:
            raise SettingError(f"--where {printable(expression)} is not UTF-8 text")
        self._table_name, self._database = reader.name, confined_database()
        self.name = expression
        named = [name for name in reader.fields if re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", expression)]
        self.columns = named or list(reader.fields)

    def keeps(self, batch: pa.Table) -> np.ndarray:
        import duckdb

        try:
            result = self._database.from_arrow(batch).select(duckdb.SQLExpression(self.name)).to_arrow_table()
        except duckdb.Error as error:
            cause = str(error).partition("LINE 1")[0]
            raise InputError(self._table_name, f"--where {self.name!r} fails: {cause}") from error
        if result.shape != (len(batch), 1) or not pa.types.is_boolean(result.schema.types[0]):
            raise SettingError(f"--where {self.name!r} must be true or false for each row")
        return np.asarray(result.column(0).fill_null(False))


class MaskCut:
    """Keeps the rows that lie inside a sky mask, or else those that do not."""

    def __init__(self, reader: TableReader, mask: SkyMask, *, inside: bool) -> None:
        self._positions, self._mask, self._inside = Positions(reader), mask, inside
        self.name = f"inside {mask.name}" if inside else f"outside {mask.name}"
        self.columns = self._positions.columns

    def keeps(self, batch: pa.Table) -> np.ndarray:
        covered = self._mask.covers(*self._positions(batch))
        return covered if self._inside else ~covered


class Selection:
    """The rows that have passed their cuts, from any number of tables.

    They wait in `folder`, because the output's column types and counts are known only once every table is read. Call
    `add` for each table, then `unify_columns`, and then `batches` gives the rows.
    """

    def __init__(self, folder: Path) -> None:
        self.rows_read = 0
        self.removed: Counter[str] = Counter()  #: The rows that each cut removed, in the order of the cuts.
        self._folder = folder
        self._files: list[Path] = []
        self._schemas: dict[str, pa.Schema] = {}
        self._schema = pa.schema([])

    @property
    def rows_kept(self) -> int:
        return self.rows_read - self.removed.total()

    def add(self, reader: TableReader, cuts: list[SelectionCut], columns: list[str]) -> None:
        """Store these columns of the table's rows that pass every cut."""
        file = self._folder / f"{len(self._files)}.arrow"
        self._files.append(file)
        needed = columns + [name for cut in cuts for name in cut.columns]
        with ExitStack() as stack:
            for number, batch in enumerate(reader.batches(needed)):
                kept = self._apply(cuts, batch).select(columns)
                if number == 0:
                    stream = stack.enter_context(open_arrow_file(file, "w"))
                    writer = stack.enter_context(pa.ipc.new_stream(stream, kept.schema))
                writer.write_table(kept)
                # A later table that gives no rows has no say in the column types.
                if len(kept) or not self._schemas:
                    self._schemas.setdefault(reader.name, kept.schema)

    def _apply(self, cuts: list[SelectionCut], batch: pa.Table) -> pa.Table:
        self.rows_read += len(batch)
        for cut in cuts:
            passed = cut.keeps(batch)
            self.removed[cut.name] += len(batch) - int(passed.sum())
            if not passed.all():
                batch = batch.filter(passed)
        return batch

    def unify_columns(self) -> None:
        """Settle on one schema for all the tables, widening types only where no value could change."""
        (first, common), *others = self._schemas.items()
        for name, schema in others:
            if unshared := set(schema.names) ^ set(common.names):
                raise InputError(
                    name, f"differs from {first} in the column {min(unshared)}; choose shared ones with --columns"
                )
            try:
                common = pa.unify_schemas([common, schema], promote_options="permissive")
            except pa.ArrowException as error:
                raise InputError(name, f"has column types that do not fit those of {first} ({error})") from error
        self._schema = common

    def batches(self) -> Iterator[pa.Table]:
        """The stored rows in order, as one or more tables of one schema."""
        yield self._schema.empty_table()
        for file in self._files:
            with open_arrow_file(file) as stream:
                for batch in filter(len, pa.ipc.open_stream(stream)):
                    yield self._with_common_types(pa.Table.from_batches([batch]))

    def _with_common_types(self, batch: pa.Table) -> pa.Table:
        try:
            return batch.select(self._schema.names).cast(self._schema)
        except pa.ArrowInvalid as error:
            raise InputError("the tables", f"hold one column as integers and as floats ({error})") from error

    def header(self) -> dict[str, Any]:
        """The header cards that count the rows read, kept, and removed by each cut."""
        cards: dict[str, Any] = {"NREAD": self.rows_read, "NROWS": self.rows_kept}
        for number, (name, count) in enumerate(self.removed.items(), 1):
            cards |= {f"CUT{number}": name, f"NCUT{number}": count}
        return cards
