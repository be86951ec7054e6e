"""How size and magnitude change with redshift: eq. 1 and 2, the k+e tables, and the paper's limits."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from astropy.cosmology import FlatLambdaCDM
from scipy.optimize import brentq

from faintmorph.catalogs.formats import read_table
from faintmorph.runtime.errors import InputError, SettingError, require_choice
from faintmorph.runtime.paths import PathLike

PAPER_COSMOLOGY = FlatLambdaCDM(H0=70, Om0=0.3)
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


@dataclass(frozen=True)
class Limits:
    """How far the paper moves a galaxy (section 2.3)."""

    magnitude: float = 22.5
    side_pixels: float = 32
    z: float = 1.0


@dataclass(frozen=True, eq=False)
class Track:
    """One galaxy's path in redshift, from `z0`. `kind` is "etg" (an ageing burst) or "ltg" (constant star formation).

    `filters` are those it was observed in, and `target_filters` those it will be, if they differ.
    """

    z0: float
    kind: str
    filters: PathLike | KeTable = "decam"
    target_filters: PathLike | KeTable | None = None
    cosmology: Any = field(default_factory=lambda: PAPER_COSMOLOGY)

    def __post_init__(self) -> None:
        if not self.z0 > 0 or not np.isfinite(self.z0):
            raise SettingError(f"z0 must be above 0, not {self.z0}")
        require_choice("type", self.kind, KINDS)
        object.__setattr__(self, "filters", load_ke_table(self.filters))
        object.__setattr__(self, "target_filters", self.target_filters and load_ke_table(self.target_filters))

    @property
    def _target(self) -> KeTable:
        return load_ke_table(self.target_filters or self.filters)

    def _distance_ratio(self, z: Any) -> np.ndarray:
        if not np.all(np.asarray(z) >= self.z0):
            raise SettingError(f"z = {z} is below z0 = {self.z0}: a galaxy can only be moved farther away")
        return (self.cosmology.luminosity_distance(z) / self.cosmology.luminosity_distance(self.z0)).value

    def shrink(self, z: Any) -> np.ndarray:
        """Eq. 1: the angular size at `z` over that at z0."""
        return ((1 + np.asarray(z)) / (1 + self.z0)) ** 2 / self._distance_ratio(z)

    def k_plus_e(self, z: Any, band: str) -> np.ndarray:
        """The k-correction and evolution from z0 to `z`, in magnitudes."""
        return self._target.at(band, self.kind, z) - load_ke_table(self.filters).at(band, self.kind, self.z0)

    def dimming(self, z: Any, band: str) -> np.ndarray:
        """Eq. 2: the magnitude at `z` less that at z0."""
        return 5 * np.log10(self._distance_ratio(z)) + self.k_plus_e(z, band)

    def z_at_magnitude(self, magnitude: float, magnitude0: float, band: str = "r") -> float:
        """The redshift at which a galaxy of `magnitude0` has `magnitude`."""
        farthest = float(self._target.z[-1])
        near, far = (magnitude0 + float(self.dimming(z, band)) for z in (self.z0, farthest))
        if not near <= magnitude <= far:
            raise SettingError(
                f"magnitude {magnitude:g} is out of reach: this galaxy goes from {band} = {near:.2f} at z0 "
                f"to {far:.2f} at z = {farthest:g}"
            )
        return float(brentq(lambda z: magnitude0 + self.dimming(z, band) - magnitude, self.z0, farthest))

    def z_max(self, magnitude0: float, side_pixels: float, band: str = "r", limits: Limits | None = None) -> float:
        """The highest redshift within all the limits, for a stamp of this side; z0 if it is already past one."""
        limits = limits or Limits()

        def excess(z: float) -> float:
            faintness = magnitude0 + self.dimming(z, band) - limits.magnitude
            return float(max(faintness, limits.side_pixels - side_pixels * self.shrink(z)))

        if self.z0 >= limits.z or excess(self.z0) >= 0:
            return self.z0
        return limits.z if excess(limits.z) <= 0 else float(brentq(excess, self.z0, limits.z))
