"""`match`: two catalogues joined by position (section 3.2.1 of Vega-Ferrero et al. 2021)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from faintmorph.catalogs.arrow import arrow_field, to_astropy
from faintmorph.catalogs.columns import as_numbers, find_column, unused_name
from faintmorph.catalogs.formats import TableLike, open_table
from faintmorph.catalogs.matching import (
    read_positions,
    redshifts_agree,
    take_rows,
    unique_pairs,
)
from faintmorph.catalogs.reader import BATCH_ROWS, TableReader
from faintmorph.catalogs.writing import check_table_output, write_table
from faintmorph.runtime.errors import InputError, SettingError
from faintmorph.runtime.paths import PathLike, as_list
from faintmorph.runtime.progress import say


def match(
    first: TableLike,
    second: TableLike,
    output: PathLike | None = None,
    *,
    radius_arcsec: float = 2.0,
    flag: str | list[str] | tuple[str, ...] = (),
    z_photo: str | None = None,
    z_spec: str | None = None,
    z_tolerance: float = 0.05,
    overwrite: bool = False,
    progress: bool = False,
    load: bool = True,
) -> Any:
    """Join rows that are each other's only neighbour within the radius, in the first table's order.

    A column of the second table whose name the first has too gets "_2". Each `flag` column, such as SDSS's ZWARNING,
    must be 0, and `z_photo` and `z_spec` must agree. Returns an astropy table; with `load=False`, its header alone.
    """
    if bool(z_photo) != bool(z_spec):
        raise SettingError("--z-photo and --z-spec go together")
    target = check_table_output(output, overwrite=overwrite) if output is not None else None
    sources = open_table(first), open_table(second)
    pairs = unique_pairs(read_positions(sources[0]), read_positions(sources[1]), radius_arcsec)
    table, right = take_rows(sources[0], pairs.first), take_rows(sources[1], pairs.second)
    right = right.append_column(
        arrow_field("SEPARATION", pa.float64(), "arcsec", "Between the two positions"), [pairs.separation_arcsec]
    )
    for field, column in zip(right.schema, right.columns, strict=True):
        table = table.append_column(field.with_name(unused_name(field.name, table.column_names, "_2")), column)
    joined = TableReader(f"{sources[0].name} and {sources[1].name}", list(table.schema))

    def values(chosen: str) -> np.ndarray:
        name = find_column(joined, [], chosen)
        if name is None:
            raise InputError(joined.name, f"has no column {chosen}")
        return as_numbers(table[name], name, joined)

    meta: dict[str, Any] = {"RADIUS": radius_arcsec, "NPAIRS": len(table), "NMULTI": pairs.ambiguous}
    lines = [f'{len(table):,} pairs within {radius_arcsec:g}"; {pairs.ambiguous:,} dropped as multiple identifications']
    for name in as_list(flag, split=True):
        before, table = len(table), table.filter(values(name) == 0)
        lines.append(f"{before - len(table):,} removed by {name} = 0")
    if z_photo and z_spec:
        before, table = len(table), table.filter(redshifts_agree(values(z_photo), values(z_spec), z_tolerance))
        lines.append(f"{before - len(table):,} removed by |{z_photo} - {z_spec}| / (1 + {z_spec}) < {z_tolerance:g}")
    meta["NROWS"] = len(table)

    def batches() -> Iterator[pa.Table]:
        return (table.slice(start, BATCH_ROWS) for start in range(0, max(len(table), 1), BATCH_ROWS))

    if target:
        write_table(batches, target, meta)
    say(progress, *lines, f"{len(table):,} kept" + (f", in {target}" if target else ""))
    return to_astropy(table if load else pa.table({}), meta)
