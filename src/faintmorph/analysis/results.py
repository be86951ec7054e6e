"""A finished catalogue, read into the few compact arrays that a report needs."""

import json
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from faintmorph.catalogs import columns
from faintmorph.catalogs.arrow import field_metadata
from faintmorph.catalogs.formats import TableLike, open_table
from faintmorph.catalogs.reader import TableReader
from faintmorph.inference import flags
from faintmorph.inference.model import confusion_cells
from faintmorph.inference.outputs import EDGE_ON, LATE_TYPE, MAX_MEMBERS, YesNo
from faintmorph.inference.priors import reweight
from faintmorph.pipeline.catalogue import require_known_format
from faintmorph.runtime.errors import InputError

# The names of redshift columns, in order of preference.
SPECTROSCOPIC = ["z_spec", "specz", "SPEC_Z"]
PHOTOMETRIC = ["z_photo", "z_phot", "photoz", "PHOTO_Z", "DNF_ZMEAN_SOF", "DNF_Z", "z_phot_median"]
REDSHIFTS = [*SPECTROSCOPIC, *PHOTOMETRIC, "redshift", "z"]

FAINTEST_MAGNITUDE = 35  #: catalogues write 37.5 or 99, or a negative number, for a magnitude that they lack

_REQUIRED = ["FLAG_LTG", "FLAG_EdgeOn", "MP_LTG", "MP_EdgeOn", "SNR", "STATUS", "RA", "DEC", "P1_LTG", "P1_EdgeOn"]


@dataclass(frozen=True)
class ColumnNames:
    """The columns whose names came from the user's own table. Each is None if the catalogue lacks it."""

    identifier: str | None
    magnitude: str | None
    radius: str | None
    redshift: str | None

    @classmethod
    def of(cls, catalogue: TableReader) -> "ColumnNames":
        """`classify` puts the first three before P1_LTG. If they have since been moved, their usual names are tried."""
        names = list(catalogue.fields)
        redshift = columns.find_redshift(catalogue, REDSHIFTS)
        match names[: names.index("P1_LTG")]:
            case [identifier, "RA", "DEC", magnitude, radius]:
                return cls(identifier, magnitude, radius, redshift)
        return cls(
            identifier=columns.find_column(catalogue, ["FILE", *columns.IDS]),
            magnitude=columns.find_column(catalogue, columns.MAGNITUDES),
            radius=columns.find_column(catalogue, columns.RADII),
            redshift=redshift,
        )


@dataclass(frozen=True)
class Results:
    """A catalogue's rows as parallel arrays, with NaN for what is not known. Index it to take some of the rows."""

    catalogue: TableReader
    column_names: ColumnNames
    tile_names: list[str]
    ra: np.ndarray
    dec: np.ndarray
    magnitude: np.ndarray
    radius: np.ndarray  #: the half-light radius, in `radius_unit`
    redshift: np.ndarray
    snr: np.ndarray
    status: np.ndarray
    tile: np.ndarray  #: an index into `tile_names`
    flag_ltg: np.ndarray
    flag_edge_on: np.ndarray
    edge_on_certainty: np.ndarray  #: `INSECURE`, `SECURE` or `ROBUST`, which FLAG_EdgeOn gives only for a yes
    p_ltg: np.ndarray
    p_edge_on: np.ndarray
    p_ltg_bins: np.ndarray  #: (n, member): where `confusion_cells` bins each member's P(LTG), for equal classes

    def __len__(self) -> int:
        return len(self.flag_ltg)

    def __getitem__(self, rows: Any) -> "Results":
        arrays: dict[str, Any] = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, **{name: array[rows] for name, array in arrays.items()})

    @property
    def classified(self) -> np.ndarray:
        return self.flag_ltg >= flags.ETG

    @property
    def secure(self) -> np.ndarray:
        """Where the type is secure or robust."""
        return self.flag_ltg >= flags.SECURE_ETG

    @property
    def secure_not_robust(self) -> np.ndarray:
        return (self.flag_ltg == flags.SECURE_ETG) | (self.flag_ltg == flags.SECURE_LTG)

    @property
    def early(self) -> np.ndarray:
        return flags.is_early(self.flag_ltg)

    @property
    def late(self) -> np.ndarray:
        return flags.is_late(self.flag_ltg)

    @property
    def robust_early(self) -> np.ndarray:
        return self.flag_ltg == flags.ROBUST_ETG

    @property
    def robust_late(self) -> np.ndarray:
        return self.flag_ltg == flags.ROBUST_LTG

    @property
    def edge_on(self) -> np.ndarray:
        return self.flag_edge_on >= flags.EDGE_ON

    @property
    def not_edge_on(self) -> np.ndarray:
        """Where the galaxy is classified, and is not edge-on."""
        return self.flag_edge_on == flags.NOT_EDGE_ON

    @property
    def robust_edge_on(self) -> np.ndarray:
        return self.flag_edge_on == flags.ROBUST_EDGE_ON

    @property
    def options(self) -> dict[str, Any]:
        """What `classify` was called with."""
        return dict(json.loads(self.catalogue.meta.get("OPTIONS") or "{}"))

    @property
    def etg_share(self) -> float:
        """The fraction of early types that the probabilities assume."""
        return _etg_share(self.catalogue)

    @property
    def radius_unit(self) -> str:
        if self.column_names.radius is None:
            return "pix"
        return field_metadata(self.catalogue.fields[self.column_names.radius], "unit") or "pix"


def _etg_share(catalogue: TableReader) -> float:
    return float(catalogue.meta.get("ETGSHARE", 0.5))


def _member_columns(catalogue: TableReader, output: YesNo) -> list[str]:
    names = (f"P{number}_{output.stem}" for number in range(1, MAX_MEMBERS + 1))
    return [name for name in names if name in catalogue.fields]


@dataclass(frozen=True)
class _Batch:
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
        """Probabilities (n, member). A smaller ensemble leaves columns empty, and its first member fills them."""
        members = np.stack([self.floats(name) for name in _member_columns(self.catalogue, output)], axis=1)
        return np.where(np.isnan(members), members[:, :1], members)

    def tiles(self, numbers: dict[str, int]) -> np.ndarray:
        """The number of each row's tile. Tiles that are not yet in `numbers` are added to it."""
        names = self.table["TILE"].combine_chunks() if "TILE" in self.catalogue.fields else pa.nulls(len(self.table))
        encoded = names.cast(pa.string()).fill_null("").dictionary_encode()
        distinct = [numbers.setdefault(name, len(numbers)) for name in encoded.dictionary.to_pylist()]
        return np.array(distinct, np.int32)[encoded.indices.to_numpy()]

    def arrays(self, names: ColumnNames, tile_numbers: dict[str, int]) -> dict[str, np.ndarray]:
        """The arrays of `Results`, each in the smallest type that will do."""
        magnitude = self.floats(names.magnitude)
        _, _, edge_on_certainty = flags.grade(self.members(EDGE_ON), EDGE_ON.threshold)
        # The catalogue's prior of LTG was 1 - etg_share, and the opposite prior undoes it.
        for_equal_classes = reweight(self.members(LATE_TYPE), _etg_share(self.catalogue))
        _, p_ltg_bins = confusion_cells(np.empty(0), np.nan_to_num(for_equal_classes))
        return {
            "ra": self.floats("RA", float),
            "dec": self.floats("DEC", float),
            "magnitude": np.where((magnitude > 0) & (magnitude < FAINTEST_MAGNITUDE), magnitude, np.float32("nan")),
            "radius": self.floats(names.radius),
            "redshift": self.floats(names.redshift, np.float32 if names.redshift else np.float16),
            "snr": self.floats("SNR"),
            "status": self.integers("STATUS", np.int32),
            "tile": self.tiles(tile_numbers),
            "flag_ltg": self.integers("FLAG_LTG", np.int8),
            "flag_edge_on": self.integers("FLAG_EdgeOn", np.int8),
            "edge_on_certainty": edge_on_certainty.astype(np.int8),
            "p_ltg": self.floats("MP_LTG"),
            "p_edge_on": self.floats("MP_EdgeOn", np.float16),
            "p_ltg_bins": p_ltg_bins.astype(np.uint8),
        }


def read_results(catalog: TableLike) -> Results:
    """Read a catalogue that `classify` wrote. From P1_LTG on, its columns are found by name alone."""
    catalogue = open_table(catalog)
    require_known_format(catalogue)
    if absent := [name for name in _REQUIRED if name not in catalogue.fields]:
        raise InputError(catalogue.name, f"is not a catalogue that classify wrote: it has no column {absent[0]}")
    names = ColumnNames.of(catalogue)
    wanted = {*_REQUIRED, *_member_columns(catalogue, LATE_TYPE), *_member_columns(catalogue, EDGE_ON)}
    wanted |= {name for name in (names.magnitude, names.radius, names.redshift, "TILE") if name}

    tile_numbers: dict[str, int] = {}
    parts = defaultdict(list)
    for table in catalogue.batches([name for name in catalogue.fields if name in wanted], ["TILE"]):
        for name, array in _Batch(catalogue, table).arrays(names, tile_numbers).items():
            parts[name].append(array)
    # Each array's parts are let go as soon as they are joined, so that the catalogue is never in memory twice.
    arrays = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    return Results(catalogue, names, list(tile_numbers), **arrays)
