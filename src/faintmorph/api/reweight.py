"""`reweight`: a catalogue's probabilities and flags for other priors, with no pixels."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from astropy.table import Table

from faintmorph.api.inputs import tables_and_sidecars
from faintmorph.catalogs.arrow import to_astropy
from faintmorph.catalogs.columns import unused_name
from faintmorph.catalogs.formats import TableLike
from faintmorph.catalogs.reader import TableReader
from faintmorph.catalogs.writing import check_table_limits, claim_table, write_table
from faintmorph.inference import flags, priors
from faintmorph.inference.output_kinds import Column
from faintmorph.inference.outputs import SCHEMES
from faintmorph.inference.priors import Priors
from faintmorph.pipeline import catalogue as layout
from faintmorph.pipeline.stored import ColumnNames, StoredRows, open_catalogue, probability_columns
from faintmorph.pipeline.summary import classes_text
from faintmorph.runtime.guard import guarded, protect_inputs
from faintmorph.runtime.paths import PathLike
from faintmorph.runtime.progress import say


@dataclass(frozen=True)
class _Reweighted:
    """A stored catalogue, seen through new priors."""

    stored: TableReader
    priors: Priors

    def _answers(self, table: pa.Table) -> dict[str, Column]:
        rows = StoredRows(self.stored, table)
        magnitudes = rows.floats(ColumnNames.of(self.stored).magnitude)
        new_priors, columns = self.priors.of_yes(magnitudes), []
        for scheme in SCHEMES:
            probabilities = priors.reweight(rows.for_equal_classes(scheme), new_priors[scheme.name])
            members = max(int(np.isfinite(probabilities).any(axis=0).sum()), 1)
            trusted = rows.integers(f"FLAG_{scheme.stem}", np.int16) != flags.UNCLASSIFIED
            threshold = float(self.stored.meta.get(layout.THRESHOLD_CARDS[scheme.name], scheme.threshold))
            columns += replace(scheme, threshold=threshold).columns(probabilities, trusted, members)
        answers = {column.name: column for column in columns}
        added = layout.class_and_priors(answers["FLAG_LTG"].values, self.priors, magnitudes)
        return answers | {column.name: column for column in added}

    def batches(self) -> Iterator[pa.Table]:
        for table in self.stored.batches(verbatim=["TILE"]):
            answers, columns = self._answers(table), []
            for column in layout.as_columns(table):
                # Format 1 has no CLASS, so a column of that name is the user's own.
                if column.name.upper() == "CLASS" and layout.ETG_PRIOR not in self.stored.fields:
                    columns.append(column._replace(name=unused_name(column.name, [*self.stored.fields], "_IN")))
                else:
                    columns.append(answers.pop(column.name, column))
            yield layout.as_table([*columns, *answers.values()])

    def header(self) -> dict[str, Any]:
        header = {key: value for key, value in self.stored.meta.items() if key != "ETGSHARE"}
        if "OPTIONS" in header:
            header["OPTIONS"] = json.dumps(json.loads(header["OPTIONS"]) | vars(self.priors))
        needed = [*probability_columns(self.stored), *filter(None, [ColumnNames.of(self.stored).magnitude])]
        counts = layout.count_classes(map(self._answers, self.stored.batches(needed)))
        return header | {"FMFORMAT": layout.FORMAT_VERSION} | self.priors.header() | counts


@guarded
def reweight(
    catalog: TableLike,
    output: PathLike | None = None,
    *,
    etg_share: float | None = None,
    edge_on_share: float | None = None,
    overwrite: bool = False,
    progress: bool = False,
    load: bool = True,
) -> Table:
    """Give a catalogue the probabilities and flags that `classify` would have given with these shares.

    Parameters
    ----------
    catalog : path or table
        A catalogue that `classify` or `reweight` wrote, of any release. Its other columns are kept.
    output : path, optional
        The catalogue to write. Its ending picks the format.
    etg_share, edge_on_share : float, optional
        The fractions of early types and of edge-on galaxies to assume. One that is left out is that of a
        magnitude-limited survey, whatever the catalogue had.
    overwrite : bool
        Replace an existing output.
    progress : bool
        Print how many galaxies have each class.
    load : bool
        If false, the table has the header but no rows, which saves memory when they go to `output`.

    Returns
    -------
    astropy.table.Table
        The new catalogue.
    """
    chosen = Priors(etg_share, edge_on_share)
    protect_inputs(tables_and_sidecars([catalog]))
    target = claim_table(output, overwrite=overwrite) if output is not None else None
    stored = open_catalogue(catalog)
    if target:
        check_table_limits(target, list(stored.fields))
    catalogue = _Reweighted(stored, chosen.for_recipe(stored.meta.get("RECIPE", "default")))
    header = catalogue.header()
    result = to_astropy(pa.concat_tables(catalogue.batches()), header) if load else Table(meta=header)
    if target:
        write_table(catalogue.batches, target, header)
    say(progress, f"{header['NROWS']:,} rows: {classes_text(header)}.", *([f"Wrote {target}"] if target else []))
    return result
