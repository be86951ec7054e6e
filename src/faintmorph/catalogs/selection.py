"""`select`: the paper's sample (section 2.1), streamed from any number of tables."""

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from faintmorph.catalogs.arrow import to_astropy
from faintmorph.catalogs.columns import find_column, listing, numbers
from faintmorph.catalogs.positions import Positions
from faintmorph.catalogs.skymask import SkyMask
from faintmorph.catalogs.source import Source
from faintmorph.catalogs.tables import TableLike, open_table, table_files
from faintmorph.catalogs.writing import claim_table, write_table
from faintmorph.errors import InputError, SettingError
from faintmorph.outputs import PathLike, as_list
from faintmorph.progress import progress_bar, say


@dataclass(frozen=True)
class Cut:
    """`keeps` says which rows of a batch pass. It reads only `columns`, or with None any of them."""

    name: str
    columns: list[str] | None
    keeps: Callable[[pa.Table], np.ndarray]


def extended_class(spread: np.ndarray, error: np.ndarray) -> np.ndarray:
    """DR1's EXTENDED_CLASS_COADD, from 0 for a sure star to 3 for a sure galaxy, from the i-band spread model."""
    return (spread + 3 * error > 0.005).astype(int) + (spread + error > 0.003) + (spread - error > 0.003)


def _paper_cuts(source: Source, max_magnitude: float, min_radius: float) -> list[Cut]:
    def need(alias: str) -> str:
        if name := find_column(source, [alias]):
            return name
        raise InputError(
            source.name,
            f"has no column {alias}, which the paper's cuts need; for another survey pass --no-paper-cuts and --where. "
            f"Its columns are {listing(source)}",
        )

    def on(name: str, columns: list[str], rule: Callable[..., np.ndarray]) -> Cut:
        return Cut(name, columns, lambda batch: rule(*(numbers(batch[each], each, source) for each in columns)))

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


def _where(expression: str, source: Source) -> Cut:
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
    return Cut(expression, named or None, keeps)


def _on_sky(mask: SkyMask, inside: bool, positions: Positions) -> Cut:
    name = f"{'inside' if inside else 'outside'} {mask.name}"
    return Cut(name, positions.columns, lambda batch: mask.covers(*positions(batch)) == inside)


def _common_schema(schemas: dict[str, pa.Schema]) -> pa.Schema:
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


def select(
    tables: TableLike | Sequence[TableLike],
    output: PathLike | None = None,
    *,
    mask: PathLike | Sequence[PathLike] = (),
    veto: PathLike | Sequence[PathLike] = (),
    where: str | None = None,
    columns: str | Sequence[str] = (),
    paper_cuts: bool = True,
    max_magnitude: float = 21.5,
    min_radius: float = 2.8,
    overwrite: bool = False,
    progress: bool = False,
    load: bool = True,
) -> Any:
    """Keep the rows that pass the paper's cuts, lie inside each `mask` and outside each `veto`, and satisfy `where`.

    `tables` are files, folders or tables in memory. Returns an astropy table whose header counts the rows that each cut
    removed, in order; with `load=False` it has the header alone. `columns` limits what is kept.
    """
    target = claim_table(output, overwrite=overwrite) if output is not None else None
    files = [file for table in as_list(tables) for file in table_files(table)]
    files = [
        file for file in files if not (target and isinstance(file, Path) and file.resolve() == target.resolve())
    ] or files
    maps = [(SkyMask(path), inside) for paths, inside in ((mask, True), (veto, False)) for path in as_list(paths)]
    removed: dict[str, int] = {}
    schemas: dict[str, pa.Schema] = {}
    total = 0
    with tempfile.TemporaryDirectory(prefix=".select-", dir=target and target.parent) as scratch:
        # Rows wait on disk, because the output's schema and counts are known only once every file is read.
        with progress_bar("Selecting", len(files), show=progress) as advance:
            for number, file in enumerate(files):
                source = open_table(file)
                cuts = _paper_cuts(source, max_magnitude, min_radius) if paper_cuts else []
                cuts += [_on_sky(sky, inside, Positions(source)) for sky, inside in maps]
                cuts += [_where(where, source)] if where else []
                kept = [str(find_column(source, [], name)) for name in as_list(columns, split=True)] or list(
                    source.fields
                )
                writer = None
                for batch in source.batches([*kept, *(name for cut in cuts for name in cut.columns or source.fields)]):
                    total += len(batch)
                    for cut in cuts:
                        passed = cut.keeps(batch)
                        removed[cut.name] = removed.get(cut.name, 0) + len(batch) - int(passed.sum())
                        batch = batch if passed.all() else batch.filter(passed)
                    batch = batch.select(kept)
                    writer = writer or pa.ipc.new_stream(f"{scratch}/{number}", batch.schema)
                    writer.write_table(batch)
                    if len(batch) or not schemas:
                        schemas.setdefault(source.name, batch.schema)
                assert writer is not None
                writer.close()
                advance(1)
        batches = partial(
            _stored, [Path(scratch, str(number)) for number in range(len(files))], _common_schema(schemas)
        )
        meta: dict[str, Any] = {"NREAD": total, "NROWS": total - sum(removed.values())}
        for number, (name, count) in enumerate(removed.items(), 1):
            meta |= {f"CUT{number}": name, f"NCUT{number}": count}
        if target:
            write_table(batches, target, meta)
        result = to_astropy(pa.concat_tables(batches()) if load else pa.table({}), meta)
    lines = [f"{total:>13,} rows read", *(f"{count:>13,} removed by {name}" for name, count in removed.items())]
    say(progress, *lines, f"{meta['NROWS']:>13,} kept" + (f", in {target}" if target else ""))
    return result


def _stored(files: list[Path], schema: pa.Schema) -> Iterator[pa.Table]:
    yield schema.empty_table()
    for file in files:
        with pa.OSFile(str(file)) as stream:
            for batch in filter(len, pa.ipc.open_stream(stream)):
                try:
                    yield pa.Table.from_batches([batch]).select(schema.names).cast(schema)
                except pa.ArrowInvalid as error:
                    raise InputError("the tables", f"hold one column as integers and as floats ({error})") from error
