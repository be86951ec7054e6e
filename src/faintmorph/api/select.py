"""`select`: the galaxies to classify, streamed from any number of tables."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from faintmorph.catalogs.arrow import to_astropy
from faintmorph.catalogs.columns import find_column
from faintmorph.catalogs.coordinates import Positions
from faintmorph.catalogs.formats import TableLike, open_table, table_files
from faintmorph.catalogs.selection import common_schema, des_cuts, mask_cut, sql_cut, stored_batches
from faintmorph.catalogs.skymask import SkyMask
from faintmorph.catalogs.writing import check_table_output, write_table
from faintmorph.runtime.paths import PathLike, as_list
from faintmorph.runtime.progress import progress_bar, say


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
    target = check_table_output(output, overwrite=overwrite) if output is not None else None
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
                cuts = des_cuts(source, max_magnitude, min_radius) if paper_cuts else []
                cuts += [mask_cut(sky, inside, Positions(source)) for sky, inside in maps]
                cuts += [sql_cut(where, source)] if where else []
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
            stored_batches, [Path(scratch, str(number)) for number in range(len(files))], common_schema(schemas)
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
