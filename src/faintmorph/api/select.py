"""`select`: the galaxies to classify, streamed from any number of tables."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
from astropy.table import Table

from faintmorph.catalogs.arrow import to_astropy
from faintmorph.catalogs.columns import find_column
from faintmorph.catalogs.formats import TableLike, open_table, table_files
from faintmorph.catalogs.selection import MaskCut, Selection, SqlCut, des_cuts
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
) -> Table:
    """Choose the galaxies to classify from any number of tables, which are streamed.

    Parameters
    ----------
    tables : path, table, or a list of them
        Files, folders of files (HATS catalogues too), or tables in memory.
    output : path, optional
        The file to write. Its ending chooses the format.
    mask : path or list of paths
        HEALPix maps. A row is kept only where every one is above 0.
    veto : path or list of paths
        HEALPix maps. A row is dropped where any one is above 0.
    where : str, optional
        A further condition, in SQL.
    columns : str or list of str
        The columns to keep. By default all are kept.
    paper_cuts : bool
        Whether to apply the cuts in section 2.1 of Vega-Ferrero et al. (2021), which need DES's columns.
    max_magnitude : float
        Those cuts keep ``MAG_AUTO_R`` below this.
    min_radius : float
        Those cuts keep ``FLUX_RADIUS_R`` above this, in pixels.
    overwrite : bool
        Whether to replace `output` if it exists.
    progress : bool
        Whether to show a progress bar, and print how many rows each cut removed.
    load : bool
        If False, the result has the header alone.

    Returns
    -------
    astropy.table.Table
        The rows that pass every cut, in their original order. The header counts the rows read (``NREAD``) and kept
        (``NROWS``). For each cut in turn, ``CUTn`` names it and ``NCUTn`` counts the rows that it removed.
    """
    target = check_table_output(output, overwrite=overwrite) if output is not None else None
    inputs = _inputs(tables, target)
    masks = [SkyMask(path) for path in as_list(mask)]
    vetoes = [SkyMask(path) for path in as_list(veto)]
    with tempfile.TemporaryDirectory(prefix=".select-", dir=target.parent if target else None) as scratch:
        selection = Selection(Path(scratch))
        with progress_bar("Selecting", len(inputs), show=progress) as advance:
            for table in inputs:
                reader = open_table(table)
                cuts = des_cuts(reader, max_magnitude, min_radius) if paper_cuts else []
                cuts += [MaskCut(reader, sky_mask, inside=True) for sky_mask in masks]
                cuts += [MaskCut(reader, sky_mask, inside=False) for sky_mask in vetoes]
                if where:
                    cuts.append(SqlCut(reader, where))
                chosen = [str(find_column(reader, [], name)) for name in as_list(columns, split=True)]
                selection.add(reader, cuts, chosen or list(reader.fields))
                advance(1)
        selection.unify_columns()
        if target:
            write_table(selection.batches, target, selection.header())
        result = to_astropy(pa.concat_tables(selection.batches()) if load else pa.table({}), selection.header())
    say(progress, *_report(selection, target))
    return result


def _inputs(tables: TableLike | Sequence[TableLike], target: Path | None) -> list[TableLike]:
    """Each table or file to read. An earlier output among them is left out, unless there is nothing else."""
    inputs = [file for table in as_list(tables) for file in table_files(table)]
    if target is None:
        return inputs
    others = [each for each in inputs if not (isinstance(each, Path) and each.resolve() == target.resolve())]
    return others or inputs


def _report(selection: Selection, target: Path | None) -> list[str]:
    """The lines that tell the user what became of the rows."""
    return [
        f"{selection.rows_read:>13,} rows read",
        *(f"{count:>13,} removed by {name}" for name, count in selection.removed.items()),
        f"{selection.rows_kept:>13,} kept" + (f", in {target}" if target else ""),
    ]
