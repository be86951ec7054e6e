"""`match`: two catalogues joined by position (section 3.2.1 of Vega-Ferrero et al. 2021)."""

from typing import Any

import numpy as np
import pyarrow as pa
from astropy.table import Table

from faintmorph.api.inputs import tables_and_sidecars
from faintmorph.catalogs.arrow import arrow_field, to_astropy
from faintmorph.catalogs.columns import as_numbers, find_column, unused_name
from faintmorph.catalogs.formats import TableLike, open_table
from faintmorph.catalogs.matching import Pairs, RaDec, read_positions, redshifts_agree, take_rows, unique_pairs
from faintmorph.catalogs.reader import InMemory, TableReader
from faintmorph.catalogs.writing import check_table_limits, claim_table, write_table
from faintmorph.runtime.errors import InputError, SettingError
from faintmorph.runtime.guard import guarded, protect_inputs
from faintmorph.runtime.paths import PathLike, as_list
from faintmorph.runtime.progress import say


@guarded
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
) -> Table:
    """Join the rows of two tables that are each other's only neighbour on the sky.

    Parameters
    ----------
    first, second : path or table
        Files, or tables in memory, with sky positions.
    output : path, optional
        The file to write. Its ending chooses the format.
    radius_arcsec : float
        The greatest separation, at most 3600. A row with several neighbours within it is dropped, as are they.
    flag : str or list of str
        Columns of the joined table that must be 0, such as SDSS's ``ZWARNING``.
    z_photo, z_spec : str, optional
        Columns of the joined table with a photometric and a spectroscopic redshift, which must agree. Give both or
        neither.
    z_tolerance : float
        The limit on ``|z_photo - z_spec| / (1 + z_spec)``.
    overwrite : bool
        Whether to replace `output` if it exists.
    progress : bool
        Whether to print how many pairs were found, and how many each condition removed.
    load : bool
        If False, the result has the header alone.

    Returns
    -------
    astropy.table.Table
        The pairs, in the first table's order, with the columns of both tables and ``SEPARATION`` in arcsec. A column
        whose name is already taken gets the suffix ``_2``. The header gives ``RADIUS``, and counts the pairs found
        (``NPAIRS``), the first table's rows dropped as multiple identifications (``NMULTI``) and the rows kept
        (``NROWS``).
    """
    if bool(z_photo) != bool(z_spec):
        raise SettingError("--z-photo and --z-spec go together")
    if not z_tolerance > 0:
        raise SettingError(f"--z-tolerance must be above 0, not {z_tolerance}")
    protect_inputs(tables_and_sidecars([first, second]))
    target = claim_table(output, overwrite=overwrite) if output is not None else None
    left, right = open_table(first), open_table(second)
    if target:
        check_table_limits(target, [*left.fields, *right.fields])
    pairs = unique_pairs(_positions(left), _positions(right), radius_arcsec)
    table, name = _joined(left, right, pairs), f"{left.name} and {right.name}"
    meta: dict[str, Any] = {"RADIUS": radius_arcsec, "NPAIRS": len(table), "NMULTI": pairs.ambiguous}
    lines = [f'{len(table):,} pairs within {radius_arcsec:g}"; {pairs.ambiguous:,} dropped as multiple identifications']

    for column in as_list(flag, split=True):
        passed = _numbers(table, name, column) == 0
        table = table.filter(passed)
        lines.append(f"{np.sum(~passed):,} removed by {column} = 0")
    if z_photo and z_spec:
        passed = redshifts_agree(_numbers(table, name, z_photo), _numbers(table, name, z_spec), z_tolerance)
        table = table.filter(passed)
        lines.append(f"{np.sum(~passed):,} removed by |{z_photo} - {z_spec}| / (1 + {z_spec}) < {z_tolerance:g}")
    meta["NROWS"] = len(table)

    if target:
        write_table(InMemory(name, table).batches, target, meta)
    say(progress, *lines, f"{len(table):,} kept" + (f", in {target}" if target else ""))
    return to_astropy(table if load else pa.table({}), meta)


def _positions(reader: TableReader) -> RaDec:
    ra, dec = read_positions(reader)
    if len(ra) and np.isnan(ra).all():
        raise InputError(reader.name, "has no row with an RA and a Dec, which matching needs")
    return ra, dec


def _joined(left: TableReader, right: TableReader, pairs: Pairs) -> pa.Table:
    """The paired rows side by side, followed by their separation."""
    table = take_rows(left, pairs.first)
    separation = arrow_field("SEPARATION", pa.float64(), "arcsec", "Between the two positions")
    added = take_rows(right, pairs.second).append_column(separation, [pairs.separation_arcsec])
    for field, column in zip(added.schema, added.columns, strict=True):
        table = table.append_column(field.with_name(unused_name(field.name, table.column_names, "_2")), column)
    return table


def _numbers(table: pa.Table, table_name: str, chosen: str) -> np.ndarray:
    """The column that the user named, as floats."""
    reader = InMemory(table_name, table)
    name = find_column(reader, [], chosen)
    if name is None:
        raise InputError(table_name, f"has no column {chosen}")
    return as_numbers(table[name], name, reader)
