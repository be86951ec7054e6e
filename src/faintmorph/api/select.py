"""`select`: the galaxies to classify, streamed from any number of tables."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
from astropy.table import Table

from faintmorph.api.inputs import tables_and_sidecars
from faintmorph.catalogs.arrow import to_astropy
from faintmorph.catalogs.columns import find_column
from faintmorph.catalogs.formats import TableLike, open_table, table_files
from faintmorph.catalogs.selection import MaskCut, Selection, SqlCut, des_cuts
from faintmorph.catalogs.skymask import SkyMask
from faintmorph.catalogs.writing import check_table_limits, claim_table, write_table
from faintmorph.runtime.atomic import real_path, scratch_beside
from faintmorph.runtime.guard import guarded, protect_inputs
from faintmorph.runtime.paths import PathLike, as_list
from faintmorph.runtime.progress import progress_bar, say

_AMONG_INPUTS = "INFOLDER"  # the header card of a selection that was written into a folder that it was made from


@guarded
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
    given, mask_files, veto_files = as_list(tables), as_list(mask), as_list(veto)
    inputs, is_among_inputs = _inputs(given, output)
    protect_inputs(tables_and_sidecars([*inputs, *mask_files, *veto_files]))
    target = claim_table(output, overwrite=overwrite) if output is not None else None
    masks, vetoes = list(map(SkyMask, mask_files)), list(map(SkyMask, veto_files))
    with scratch_beside(target or Path(tempfile.gettempdir(), "selection")) as scratch:
        scratch.mkdir(0o700)
        selection = Selection(scratch)
        with progress_bar("Selecting", len(inputs), show=progress) as advance:
            for table in inputs:
                reader = open_table(table)
                cuts = des_cuts(reader, max_magnitude, min_radius) if paper_cuts else []
                cuts += [MaskCut(reader, sky_mask, inside=True) for sky_mask in masks]
                cuts += [MaskCut(reader, sky_mask, inside=False) for sky_mask in vetoes]
                if where:
                    cuts.append(SqlCut(reader, where))
                chosen = [str(find_column(reader, [], name)) for name in as_list(columns, split=True)]
                chosen = chosen or list(reader.fields)
                if target:
                    check_table_limits(target, chosen)
                selection.add(reader, cuts, chosen)
                advance(1)
        selection.unify_columns()
        header = selection.header() | ({_AMONG_INPUTS: True} if is_among_inputs else {})
        if target:
            write_table(selection.batches, target, header)
        result = to_astropy(pa.concat_tables(selection.batches()) if load else pa.table({}), header)
    say(progress, *_report(selection, target))
    return result


def _inputs(tables: Sequence[TableLike], output: PathLike | None) -> tuple[list[TableLike], bool]:
    """Each table or file to read, less an earlier selection from its own folder; and whether the output is in one."""
    inputs, is_among_inputs = [], False
    target = None if output is None else real_path(Path(output))
    for table in tables:
        files = table_files(table)
        if target and files[0] is not table and target.is_relative_to(real_path(Path(table))):
            is_among_inputs = True
            if target.is_file() and open_table(target).meta.get(_AMONG_INPUTS):
                files = [file for file in files if not target.samefile(file)] or files
        inputs += files
    return inputs, is_among_inputs


def _report(selection: Selection, target: Path | None) -> list[str]:
    """The lines that tell the user what became of the rows."""
    return [
        f"{selection.rows_read:>13,} rows read",
        *(f"{count:>13,} removed by {name}" for name, count in selection.removed.items()),
        f"{selection.rows_kept:>13,} kept" + (f", in {target}" if target else ""),
    ]
