"""`select`: the paper's sample (section 2.1), streamed from any number of tables."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from faintmorph.catalogs.columns import as_numbers, find_column, list_columns
from faintmorph.catalogs.coordinates import Positions
from faintmorph.catalogs.reader import TableReader
from faintmorph.catalogs.skymask import SkyMask
from faintmorph.runtime.errors import InputError, SettingError


@dataclass(frozen=True)
class SelectionCut:
    """`keeps` says which rows of a batch pass. It reads only `columns`, or with None any of them."""

    name: str
    columns: list[str] | None
    keeps: Callable[[pa.Table], np.ndarray]


def extended_class(spread: np.ndarray, error: np.ndarray) -> np.ndarray:
    """DR1's EXTENDED_CLASS_COADD, from 0 for a sure star to 3 for a sure galaxy, from the i-band spread model."""
    return (spread + 3 * error > 0.005).astype(int) + (spread + error > 0.003) + (spread - error > 0.003)


def des_cuts(source: TableReader, max_magnitude: float, min_radius: float) -> list[SelectionCut]:
    def need(alias: str) -> str:
        if name := find_column(source, [alias]):
            return name
        raise InputError(
            source.name,
            f"has no column {alias}, which the paper's cuts need; for another survey pass --no-paper-cuts and --where. "
            f"Its columns are {list_columns(source)}",
        )

    def on(name: str, columns: list[str], rule: Callable[..., np.ndarray]) -> SelectionCut:
        return SelectionCut(
            name, columns, lambda batch: rule(*(as_numbers(batch[each], each, source) for each in columns))
        )

    if not find_column(source, ["EXTENDED_CLASS_COADD"]) and find_column(source, ["SPREAD_MODEL_I"]):
        columns, extended = [need("SPREAD_MODEL_I"), need("SPREADERR_MODEL_I")], lambda s, e: extended_class(s, e) > 1
    else:
        columns, extended = [need("EXTENDED_CLASS_COADD")], lambda value: value > 1  # type: ignore[assignment,misc]
    flags = [name for band in "GRI" if (name := find_column(source, [f"IMAFLAGS_ISO_{band}"]))] or [
        need("IMAFLAGS_ISO_R")
    ]
    return [
        on("EXTENDED_CLASS_COADD > 1", columns, extended),
        on(
            f"MAG_AUTO_R < {max_magnitude:g}",
            [need("MAG_AUTO_R")],
            lambda value: (value < max_magnitude) & (value > -9),
        ),
        on(f"FLUX_RADIUS_R > {min_radius:g}", [need("FLUX_RADIUS_R")], lambda value: value > min_radius),
        on("IMAFLAGS_ISO = 0", flags, lambda *values: np.all(np.equal(values, 0), axis=0)),
    ]


def sql_cut(expression: str, source: TableReader) -> SelectionCut:
    """A SQL condition, in a database that can reach nothing but the batch."""
    import duckdb

    database = duckdb.connect(config={"enable_external_access": False, "lock_configuration": True, "threads": 1})

    def keeps(batch: pa.Table) -> np.ndarray:
        try:
            result = database.from_arrow(batch).select(duckdb.SQLExpression(expression)).to_arrow_table()
        except duckdb.Error as error:
            raise InputError(source.name, f"--where {expression!r} fails: {str(error).split('LINE 1')[0]}") from error
        if result.shape != (len(batch), 1) or not pa.types.is_boolean(result.schema.types[0]):
            raise SettingError(f"--where {expression!r} must be true or false for each row")
        return np.asarray(result.column(0).fill_null(False))

    named = [name for name in source.fields if re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", expression)]
    return SelectionCut(expression, named or None, keeps)


def mask_cut(mask: SkyMask, inside: bool, positions: Positions) -> SelectionCut:
    name = f"{'inside' if inside else 'outside'} {mask.name}"
    return SelectionCut(name, positions.columns, lambda batch: mask.covers(*positions(batch)) == inside)


def common_schema(schemas: dict[str, pa.Schema]) -> pa.Schema:
    """One schema for all the files, widening types only where no value could change."""
    (first, result), *others = schemas.items()
    for name, schema in others:
        if odd := set(schema.names) ^ set(result.names):
            raise InputError(name, f"differs from {first} in the column {min(odd)}; choose shared ones with --columns")
        try:
            result = pa.unify_schemas([result, schema], promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(name, f"has column types that do not fit those of {first} ({error})") from error
    return result


def stored_batches(files: list[Path], schema: pa.Schema) -> Iterator[pa.Table]:
    yield schema.empty_table()
    for file in files:
        with pa.OSFile(str(file)) as stream:
            for batch in filter(len, pa.ipc.open_stream(stream)):
                try:
                    yield pa.Table.from_batches([batch]).select(schema.names).cast(schema)
                except pa.ArrowInvalid as error:
                    raise InputError("the tables", f"hold one column as integers and as floats ({error})") from error
