"""The output catalogue: Table 6 of Vega-Ferrero et al. (2021), with S/N, tile and status."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from faintmorph._version import __version__
from faintmorph.catalogs.arrow import arrow_field, field_metadata
from faintmorph.catalogs.columns import unused_name
from faintmorph.catalogs.reader import BATCH_ROWS, TableReader
from faintmorph.inference import flags
from faintmorph.inference.model import Model
from faintmorph.inference.outputs import EDGE_ON, LATE_TYPE, Column
from faintmorph.inference.prediction import answer_columns
from faintmorph.inference.status import FATAL
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.executors import split_into_tasks

FORMAT_VERSION = 1


def as_table(columns: Iterable[Column]) -> pa.Table:
    """An Arrow table, with each column's unit and description."""
    arrays, fields = [], []
    for name, values, unit, description in columns:
        array = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(np.ascontiguousarray(values))
        arrays.append(array)
        fields.append(arrow_field(name, array.type, unit, description))
    return pa.table(arrays, schema=pa.schema(fields))


def as_columns(table: pa.Table) -> list[Column]:
    """The inverse of `as_table`."""
    return [
        Column(field.name, values, field_metadata(field, "unit"), field_metadata(field, "description"))
        for field, values in zip(table.schema, table.columns, strict=True)
    ]


def running_number(count: int) -> Column:
    """The identifier of rows that have none of their own."""
    return Column("ID", np.arange(1, count + 1), None, "Row number, from 1")


@dataclass(frozen=True)
class CatalogueRows:
    """What a mode knows of every row. `magnitude` and `radius` are the user's own, which replace the measured ones."""

    identifier: Column
    ra: np.ndarray
    dec: np.ndarray
    predictions: np.ndarray
    tile_names: list[str]
    tile_of: np.ndarray  #: an index into `tile_names`, or -1
    pixel_scales: Sequence[float | None]  #: in arcsec, for each of `tile_names`
    magnitude: Column | None = None
    radius: Column | None = None
    kept: Sequence[Column] = ()  #: further columns of the user's table


@dataclass(frozen=True)
class Catalogue:
    """The rows, with the model and the prior that turn their predictions into columns."""

    rows: CatalogueRows
    model: Model
    etg_share: float

    def _spans(self) -> list[slice]:
        return split_into_tasks(max(len(self.rows.predictions), 1), BATCH_ROWS)

    def _answers(self, span: slice) -> dict[str, Column]:
        return answer_columns(self.rows.predictions[span], self.model.settings, {LATE_TYPE.name: 1 - self.etg_share})

    def _angle_scales(self) -> tuple[np.ndarray, str]:
        """What multiplies each tile's lengths in pixels, and the unit: arcsec, unless no tile has a scale."""
        scales = np.array([*self.rows.pixel_scales, None], np.float32)  # the last serves the rows that have no tile
        return (scales, "arcsec") if np.isfinite(scales).any() else (np.ones_like(scales), "pix")

    def batches(self) -> Iterator[pa.Table]:
        """The table, a part at a time, so that its columns never have to fit in memory."""
        rows, measured = self.rows, self.rows.predictions
        band = "measured in r, or else the middle band"
        leading = [
            rows.identifier,
            Column("RA", rows.ra, "deg", "Right ascension (ICRS)"),
            Column("DEC", rows.dec, "deg", "Declination (ICRS)"),
            rows.magnitude
            or Column("MAG_AUTO_R", measured["magnitude"], "mag", f"Magnitude {band}; NaN with no zero point"),
            rows.radius or Column("FLUX_RADIUS_R", measured["radius"], "pix", f"Half-light radius {band}"),
        ]
        tile_names = pa.array(["", *rows.tile_names], pa.string())
        scales, angle_unit = self._angle_scales()
        for span in self._spans():
            part = measured[span]
            columns = [
                *(column._replace(values=column.values[span]) for column in leading),
                *self._answers(span).values(),
                Column("SNR", part["snr"], None, "Signal-to-noise ratio within the half-light radius, all bands"),
                Column("TILE", tile_names.take(rows.tile_of[span] + 1), None, "The image that the galaxy was cut from"),
                Column("STATUS", part["status"], None, "Bits; 0 = clean"),
                Column("X", part["x"], "pix", "The position's column on TILE's reference band, from 0"),
                Column("Y", part["y"], "pix", "The position's row on TILE's reference band, from 0"),
                Column(
                    "PSF_FWHM",
                    part["psf_fwhm"] * scales[rows.tile_of[span]],
                    angle_unit,
                    "FWHM of the PSF, with the bands weighted as the galaxy's are",
                ),
            ]
            for column in rows.kept:
                name = unused_name(column.name, (other.name for other in columns), "_IN")
                columns.append(column._replace(name=name, values=column.values[span]))
            yield as_table(columns)

    def _counts(self) -> dict[str, int]:
        totals: Counter[str] = Counter()
        for span in self._spans():
            answers = self._answers(span)
            ltg, edge_on = answers["FLAG_LTG"].values, answers["FLAG_EdgeOn"].values
            totals["NROWS"] += len(ltg)
            totals["NETG"] += int(flags.is_early(ltg).sum())
            totals["NLTG"] += int(flags.is_late(ltg).sum())
            totals["NEDGEON"] += int((edge_on > 0).sum())
            totals["NUNCLASS"] += int((ltg == flags.UNCLASSIFIED).sum())
        return dict(totals)

    def header(self, options: Mapping[str, Any], failed_tiles: Iterable[str]) -> dict[str, Any]:
        """The header. `options` are those that affect the result."""
        settings, failed = self.model.settings, ", ".join(failed_tiles)
        prior = "ETG and LTG are equally common" if self.etg_share == 0.5 else f"a share of {self.etg_share:g} is ETG"
        header = {
            "CREATOR": "faintmorph",
            "VERSION": __version__,
            "FMFORMAT": FORMAT_VERSION,
            "MODEL": self.model.hash,
            "RECIPE": settings.recipe,
            "THR_LTG": settings.yes_no(LATE_TYPE.name).threshold,
            "THR_EDGE": settings.yes_no(EDGE_ON.name).threshold,
            "ETGSHARE": self.etg_share,
            "PRIOR": f"Probabilities assume that {prior}, and that edge-on and not edge-on are equally common",
            "OPTIONS": json.dumps(options, default=str),
            "COMPLETE": not failed,
        }
        if failed:
            header["FAILED"] = f"INCOMPLETE: these tiles are missing or failed: {failed}"
        return header | self._counts()

    def refusals(self) -> dict[str, int]:
        """How many rows have each status bit that sets the flags to -1."""
        status = self.rows.predictions["status"]
        return {str(bit.name): count for bit in FATAL if (count := int(np.count_nonzero(status & bit)))}


def require_known_format(table: TableReader) -> None:
    """Refuse a catalogue that a later release wrote in a format that this one does not know."""
    if (version := int(table.meta.get("FMFORMAT", FORMAT_VERSION))) > FORMAT_VERSION:
        cause = f"has catalogue format {version}, and this faintmorph reads up to {FORMAT_VERSION}; upgrade it"
        raise InputError(table.name, cause)
