"""Reading back a catalogue that `classify` wrote, in this release or an earlier one."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from faintmorph.catalogs import columns
from faintmorph.catalogs.formats import TableLike, open_table
from faintmorph.catalogs.reader import TableReader
from faintmorph.inference.output_kinds import MAX_MEMBERS, YesNo
from faintmorph.inference.outputs import EDGE_ON, LATE_TYPE
from faintmorph.inference.priors import EQUAL, reweight
from faintmorph.pipeline.catalogue import EDGE_ON_PRIOR, ETG_PRIOR, FORMAT_VERSION
from faintmorph.runtime.errors import InputError

_ESSENTIAL = ["FLAG_LTG", "FLAG_EdgeOn", "MP_LTG", "MP_EdgeOn", "P1_LTG", "P1_EdgeOn"]


def open_catalogue(catalog: TableLike, required: tuple[str, ...] = ()) -> TableReader:
    """Open a catalogue that has its probabilities, its flags and these further columns."""
    catalogue = open_table(catalog)
    if (version := int(catalogue.meta.get("FMFORMAT", FORMAT_VERSION))) > FORMAT_VERSION:
        cause = f"has catalogue format {version}, and this faintmorph reads up to {FORMAT_VERSION}; upgrade it"
        raise InputError(catalogue.name, cause)
    if absent := [name for name in (*_ESSENTIAL, *required) if name not in catalogue.fields]:
        raise InputError(catalogue.name, f"is not a catalogue that classify wrote: it has no column {absent[0]}")
    return catalogue


def probability_columns(catalogue: TableReader) -> list[str]:
    """The columns that `StoredRows` needs for the probabilities, their priors and the flags."""
    members = [name for scheme in (LATE_TYPE, EDGE_ON) for name in _member_columns(catalogue, scheme)]
    return [name for name in (*_ESSENTIAL, *members, ETG_PRIOR, EDGE_ON_PRIOR) if name in catalogue.fields]


def _member_columns(catalogue: TableReader, output: YesNo) -> list[str]:
    names = (f"P{number}_{output.stem}" for number in range(1, MAX_MEMBERS + 1))
    return [name for name in names if name in catalogue.fields]


@dataclass(frozen=True)
class ColumnNames:
    """The columns whose names came from the user's own table. Each is None if the catalogue lacks it."""

    identifier: str | None
    magnitude: str | None
    radius: str | None

    @classmethod
    def of(cls, catalogue: TableReader) -> ColumnNames:
        """`classify` puts all three before P1_LTG. If they have since been moved, their usual names are tried."""
        names = list(catalogue.fields)
        match names[: names.index("P1_LTG")]:
            case [identifier, "RA", "DEC", magnitude, radius]:
                return cls(identifier, magnitude, radius)
        return cls(
            identifier=columns.find_column(catalogue, ["FILE", *columns.IDS]),
            magnitude=columns.find_column(catalogue, columns.MAGNITUDES),
            radius=columns.find_column(catalogue, columns.RADII),
        )


@dataclass(frozen=True)
class StoredRows:
    """Consecutive rows of a catalogue."""

    catalogue: TableReader
    table: pa.Table

    def floats(self, name: str | None, dtype: type = np.float32) -> np.ndarray:
        """A column, or NaN if `name` is None."""
        if name is None:
            return np.full(len(self.table), np.nan, dtype)
        return columns.as_numbers(self.table[name], name, self.catalogue).astype(dtype)

    def integers(self, name: str, dtype: type) -> np.ndarray:
        """A column, with -1 for a blank."""
        return np.nan_to_num(self.floats(name, float), nan=-1).astype(dtype)

    def members(self, output: YesNo) -> np.ndarray:
        """Probabilities (n, member). A smaller ensemble leaves its last columns NaN."""
        return np.stack([self.floats(name) for name in _member_columns(self.catalogue, output)], axis=1)

    def for_equal_classes(self, output: YesNo) -> np.ndarray:
        """`members` of `LATE_TYPE` or `EDGE_ON`, with the catalogue's prior undone."""
        if output.name == LATE_TYPE.name:
            return reweight(self.members(output), self._prior(ETG_PRIOR, "ETGSHARE"))
        return reweight(self.members(output), 1 - self._prior(EDGE_ON_PRIOR, "EDGSHARE"))

    def _prior(self, column: str, card: str) -> np.ndarray | float:
        """Format 1 has no such columns. Its header gives the share of early types, and its edge-on prior is equal."""
        meta = self.catalogue.meta
        if column in self.catalogue.fields:
            return self.floats(column)
        if card not in meta and int(meta.get("FMFORMAT", 1)) > 1:
            raise InputError(self.catalogue.name, f"has lost its column {column}, which its probabilities depend on")
        return float(meta.get(card, EQUAL))
