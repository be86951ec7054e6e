"""Tables of the k-correction plus evolution, "k+e": the shipped ones, and a user's own."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from faintmorph.catalogs.formats import read_table
from faintmorph.runtime.errors import InputError, SettingError, require_choice
from faintmorph.runtime.paths import PathLike

KINDS = ("etg", "ltg")
FILTER_SETS = ("decam", "hsc", "lsst", "sdss")

_FOLDER = Path(__file__).parents[1] / "data" / "kcorrections"


@dataclass(frozen=True, eq=False)
class KeTable:
    """For each band and class, the magnitude of a model galaxy less the distance modulus, against redshift."""

    name: str
    z: np.ndarray
    columns: dict[str, np.ndarray]

    def at(self, band: str, kind: str, z: Any) -> np.ndarray:
        """The table's value in this band for an "etg" or an "ltg", interpolated linearly to `z`."""
        require_choice("type", kind, KINDS)
        column = f"{band}_{kind}".lower()
        if column not in self.columns:
            bands = ", ".join(name.removesuffix(f"_{kind}") for name in self.columns if name.endswith(f"_{kind}"))
            raise SettingError(f"unknown filter {band!r}: the k+e table {self.name} has {bands or 'none'} for {kind}")
        if np.min(z) < self.z[0] or np.max(z) > self.z[-1]:
            raise SettingError(f"the k+e table {self.name} covers z = {self.z[0]:g} to {self.z[-1]:g}, not {z}")
        return np.interp(z, self.z, self.columns[column])


def load_ke_table(filters: PathLike | KeTable) -> KeTable:
    """A shipped table by the name of its filter set, or a user's file with columns z, <band>_etg and <band>_ltg."""
    if isinstance(filters, KeTable):
        return filters
    if Path(filters).is_file():
        return _read_ke_table(Path(filters), str(filters))
    require_choice("filter set", str(filters).lower(), FILTER_SETS)
    return _shipped(str(filters).lower())


@cache
def _shipped(name: str) -> KeTable:
    return _read_ke_table(_FOLDER / f"{name}.csv", name)


def _read_ke_table(path: Path, name: str) -> KeTable:
    table = read_table(path)
    wanted = [column for column in table.colnames if column.lower().endswith(("_etg", "_ltg")) or column in ("z", "Z")]
    if any(table[column].dtype.kind not in "fiu" for column in wanted):
        raise InputError(path, "a k+e table must hold only numbers")
    columns: dict[str, np.ndarray] = {
        column.lower(): np.ma.filled(np.ma.asarray(table[column], float), np.nan) for column in wanted
    }
    if "z" not in columns or len(table) < 2 or not np.isfinite(list(columns.values())).all():
        raise InputError(path, "a k+e table needs two or more rows of z, <band>_etg and <band>_ltg, with no blanks")
    z = columns.pop("z")
    order = np.argsort(z)
    return KeTable(name, z[order], {column: values[order] for column, values in columns.items()})
