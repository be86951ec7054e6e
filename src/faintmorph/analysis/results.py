"""A finished catalogue, read into the few compact arrays that a report needs."""

import json
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from faintmorph.catalogs import columns
from faintmorph.catalogs.arrow import field_metadata
from faintmorph.catalogs.formats import TableLike
from faintmorph.catalogs.reader import TableReader
from faintmorph.inference import flags
from faintmorph.inference.model import confusion_cells
from faintmorph.inference.outputs import AXIS_RATIO, EDGE_ON, LATE_TYPE, SERSIC_INDEX
from faintmorph.inference.priors import EQUAL, Priors
from faintmorph.pipeline.stored import ColumnNames, StoredRows, open_catalogue, probability_columns

# The names of redshift columns, in order of preference.
SPECTROSCOPIC = ["z_spec", "specz", "SPEC_Z"]
PHOTOMETRIC = ["z_photo", "z_phot", "photoz", "PHOTO_Z", "DNF_ZMEAN_SOF", "DNF_Z", "z_phot_median"]
REDSHIFTS = [*SPECTROSCOPIC, *PHOTOMETRIC, "redshift", "z"]

FAINTEST_MAGNITUDE = 35  #: catalogues write 37.5 or 99, or a negative number, for a magnitude that they lack

_REQUIRED = ("SNR", "STATUS", "RA", "DEC")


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
    psf_fwhm: np.ndarray  #: in arcsec
    sersic_index: np.ndarray
    ellipticity: np.ndarray  #: 1 - AXIS_RATIO
    p_ltg_bins: np.ndarray  #: (n, member): where `confusion_cells` bins each member's P(LTG), for equal classes

    def __len__(self) -> int:
        return len(self.flag_ltg)

    def __getitem__(self, rows: Any) -> Results:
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
    def priors(self) -> Priors:
        """Those that the probabilities assume. Format 1 always stated the first, and had equal classes for edge-on."""
        meta = self.catalogue.meta
        return Priors(meta.get("ETGSHARE"), meta.get("EDGSHARE", EQUAL if "ETGSHARE" in meta else None))

    @property
    def radius_unit(self) -> str:
        if self.column_names.radius is None:
            return "pix"
        return field_metadata(self.catalogue.fields[self.column_names.radius], "unit") or "pix"


def _further_columns(catalogue: TableReader) -> dict[str, str | None]:
    """The columns that a catalogue may lack. One with no interval beside it is the user's own, and not a model's."""
    has_arcsec = "PSF_FWHM" in catalogue.fields and field_metadata(catalogue.fields["PSF_FWHM"], "unit") == "arcsec"
    return {
        "redshift": columns.find_redshift(catalogue, REDSHIFTS),
        "psf_fwhm": "PSF_FWHM" if has_arcsec else None,
        "sersic_index": SERSIC_INDEX.stem if f"{SERSIC_INDEX.stem}_LO" in catalogue.fields else None,
        "axis_ratio": AXIS_RATIO.stem if f"{AXIS_RATIO.stem}_LO" in catalogue.fields else None,
    }


def _with_every_member(members: np.ndarray) -> np.ndarray:
    """A smaller ensemble leaves columns empty, and its first member fills them."""
    return np.where(np.isnan(members), members[:, :1], members)


def _tile_numbers(rows: StoredRows, numbers: dict[str, int]) -> np.ndarray:
    """The number of each row's tile. Tiles that are not yet in `numbers` are added to it."""
    names = rows.table["TILE"].combine_chunks() if "TILE" in rows.catalogue.fields else pa.nulls(len(rows.table))
    encoded = names.cast(pa.string()).fill_null("").dictionary_encode()
    distinct = [numbers.setdefault(name, len(numbers)) for name in encoded.dictionary.to_pylist()]
    return np.array(distinct, np.int32)[encoded.indices.to_numpy()]


def _arrays(rows: StoredRows, names: ColumnNames, further: dict[str, str | None]) -> dict[str, np.ndarray]:
    """The arrays of `Results` but for `tile`, each in the smallest type that will do."""
    magnitude = rows.floats(names.magnitude)
    _, _, edge_on_certainty = flags.grade(_with_every_member(rows.members(EDGE_ON)), EDGE_ON.threshold)
    _, p_ltg_bins = confusion_cells(np.empty(0), np.nan_to_num(_with_every_member(rows.for_equal_classes(LATE_TYPE))))
    return {
        "ra": rows.floats("RA", float),
        "dec": rows.floats("DEC", float),
        "magnitude": np.where((magnitude > 0) & (magnitude < FAINTEST_MAGNITUDE), magnitude, np.float32("nan")),
        "radius": rows.floats(names.radius),
        "redshift": rows.floats(further["redshift"], np.float32 if further["redshift"] else np.float16),
        "snr": rows.floats("SNR"),
        "status": rows.integers("STATUS", np.int32),
        "flag_ltg": rows.integers("FLAG_LTG", np.int8),
        "flag_edge_on": rows.integers("FLAG_EdgeOn", np.int8),
        "edge_on_certainty": edge_on_certainty.astype(np.int8),
        "p_ltg": rows.floats("MP_LTG"),
        "p_edge_on": rows.floats("MP_EdgeOn", np.float16),
        "psf_fwhm": rows.floats(further["psf_fwhm"], np.float16),
        "sersic_index": rows.floats(further["sersic_index"], np.float16),
        "ellipticity": 1 - rows.floats(further["axis_ratio"], np.float16),
        "p_ltg_bins": p_ltg_bins.astype(np.uint8),
    }


def read_results(catalog: TableLike) -> Results:
    """Read a catalogue that `classify` wrote. From P1_LTG on, its columns are found by name alone."""
    catalogue = open_catalogue(catalog, _REQUIRED)
    names, further = ColumnNames.of(catalogue), _further_columns(catalogue)
    wanted = {*_REQUIRED, *probability_columns(catalogue), names.magnitude, names.radius, "TILE", *further.values()}

    tile_numbers: dict[str, int] = {}
    parts = defaultdict(list)
    for table in catalogue.batches([name for name in catalogue.fields if name in wanted], ["TILE"]):
        rows = StoredRows(catalogue, table)
        for name, array in (_arrays(rows, names, further) | {"tile": _tile_numbers(rows, tile_numbers)}).items():
            parts[name].append(array)
    # Each array's parts are let go as soon as they are joined, so that the catalogue is never in memory twice.
    arrays = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    return Results(catalogue, names, list(tile_numbers), **arrays)
