"""The output catalogue: Table 6 of the paper, with S/N, tile and status."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from faintmorph.catalogs.arrow import arrow_field
from faintmorph.catalogs.columns import unused_name
from faintmorph.catalogs.reader import BATCH_ROWS, TableReader
from faintmorph.inference import flags
from faintmorph.inference.model import ModelSettings
from faintmorph.inference.priors import reweight
from faintmorph.inference.status import FATAL
from faintmorph.runtime.errors import InputError

FORMAT_VERSION = 1
SUFFIXES = {"ltg": "LTG", "edge_on": "EdgeOn"}

_MEANING = {"ltg": "late type", "edge_on": "edge-on"}
_FLAGS = {
    "ltg": (flags.ltg_flags, "0, 2, 4 = ETG, secure, robust; 1, 3, 5 = LTG, secure, robust; -1 = not classified"),
    "edge_on": (flags.edge_on_flags, "0 = not edge-on; 1, 2, 3 = edge-on, secure, robust; -1 = not classified"),
}
_Columns = list[tuple[pa.Field, Any]]


def column(name: str, values: Any, unit: str | None, description: str) -> tuple[pa.Field, Any]:
    array = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(np.ascontiguousarray(values))
    return arrow_field(name, array.type, unit, description), array


def position_columns(ra: np.ndarray, dec: np.ndarray) -> _Columns:
    return [column("RA", ra, "deg", "Right ascension (ICRS)"), column("DEC", dec, "deg", "Declination (ICRS)")]


def running_number(count: int) -> tuple[pa.Field, Any]:
    return column("ID", np.arange(1, count + 1), None, "Row number, from 1")


def measured_magnitude(verdicts: np.ndarray) -> tuple[pa.Field, Any]:
    about = "Magnitude measured in r, or else the middle band; NaN with no zero point"
    return column("MAG_AUTO_R", verdicts["magnitude"], "mag", about)


def measured_radius(verdicts: np.ndarray) -> tuple[pa.Field, Any]:
    return column(
        "FLUX_RADIUS_R", verdicts["radius"], "pix", "Half-light radius measured in r, or else the middle band"
    )


def as_table(columns: _Columns) -> pa.Table:
    return pa.table([array for _, array in columns], schema=pa.schema(field for field, _ in columns))


def class_columns(verdicts: np.ndarray, settings: ModelSettings, etg_share: float) -> _Columns:
    """The probabilities, their medians and the flags."""
    trusted = verdicts["status"] & FATAL == 0
    probabilities, flagged = [], []
    for at, (scheme, suffix) in enumerate(SUFFIXES.items()):
        members = reweight(verdicts["p"][:, at], etg_share) if scheme == "ltg" else verdicts["p"][:, at]
        median, positive, level = flags.grade(members[:, : settings.members], settings.thresholds[scheme])
        about = f"probability of being {_MEANING[scheme]}"
        probabilities += [
            column(f"P{n + 1}_{suffix}", p, None, f"Member {n + 1}'s {about}") for n, p in enumerate(members.T)
        ]
        probabilities.append(column(f"MP_{suffix}", median, None, f"Median {about}"))
        rule, legend = _FLAGS[scheme]
        flagged.append(column(f"FLAG_{suffix}", rule(positive, level, trusted), None, legend))
    return probabilities + flagged


@dataclass(frozen=True)
class Catalogue:
    """Everything that the rows are made from. `leading` goes before the classes and `kept` after them."""

    leading: pa.Table
    verdicts: np.ndarray
    tile_names: list[str]
    tile_of: np.ndarray  #: an index into `tile_names`, or -1
    settings: ModelSettings
    etg_share: float
    kept: pa.Table

    def batches(self) -> Iterator[pa.Table]:
        names = pa.array(["", *self.tile_names], pa.string())
        for start in range(0, max(len(self.verdicts), 1), BATCH_ROWS):
            rows = slice(start, start + BATCH_ROWS)
            verdicts = self.verdicts[rows]
            results = [
                *class_columns(verdicts, self.settings, self.etg_share),
                column("SNR", verdicts["snr"], None, "Signal-to-noise ratio within the half-light radius, all bands"),
                column("TILE", names.take(self.tile_of[rows] + 1), None, "The image that the galaxy was cut from"),
                column("STATUS", verdicts["status"], None, "Bits; 0 = clean"),
            ]
            leading = self.leading[rows]
            columns = [*zip(leading.schema, leading.columns, strict=True), *results]
            kept = self.kept[rows]
            for field, values in zip(kept.schema, kept.columns, strict=True):
                name = unused_name(field.name, (other.name for other, _ in columns), "_IN")
                columns.append((field.with_name(name), values))
            yield as_table(columns)

    def counts(self) -> dict[str, int]:
        """The header's counts of rows by class."""
        totals = dict.fromkeys(("NROWS", "NETG", "NLTG", "NEDGEON", "NUNCLASS"), 0)
        for start in range(0, len(self.verdicts), BATCH_ROWS):
            found = class_columns(self.verdicts[start : start + BATCH_ROWS], self.settings, self.etg_share)
            ltg, edge_on = (array.to_numpy() for _, array in found[-2:])
            marks = (ltg == ltg, flags.is_early(ltg), flags.is_late(ltg), edge_on > 0, ltg < 0)
            totals = {key: total + int(mark.sum()) for (key, total), mark in zip(totals.items(), marks, strict=True)}
        return totals

    def reasons(self) -> dict[str, int]:
        """How many rows each fatal status bit has."""
        status = self.verdicts["status"]
        return {str(bit.name): count for bit in FATAL if (count := int(np.count_nonzero(status & bit)))}


def require_known_format(source: TableReader) -> None:
    """Refuse a catalogue that a later release wrote in a format that this one does not know."""
    if (version := int(source.meta.get("FMFORMAT", FORMAT_VERSION))) > FORMAT_VERSION:
        raise InputError(
            source.name, f"has catalogue format {version}, and this faintmorph reads up to {FORMAT_VERSION}; upgrade it"
        )
