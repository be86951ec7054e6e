"""The output catalogue: Table 6 of Vega-Ferrero et al. (2021), and then our own columns."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from faintmorph._version import __version__
from faintmorph.catalogs.arrow import arrow_field, field_metadata, to_floats
from faintmorph.catalogs.columns import unused_name
from faintmorph.inference import flags
from faintmorph.inference.model import Model
from faintmorph.inference.output_kinds import Column
from faintmorph.inference.outputs import EDGE_ON, LATE_TYPE, SCHEMES
from faintmorph.inference.prediction import answer_columns, with_scaled_sizes
from faintmorph.inference.priors import Priors
from faintmorph.inference.status import FATAL
from faintmorph.pipeline.gathering import GatheredPredictions, spans_of

FORMAT_VERSION = 2

ETG_PRIOR, EDGE_ON_PRIOR = "ETG_PRIOR", "EDGE_ON_PRIOR"
THRESHOLD_CARDS = {LATE_TYPE.name: "THR_LTG", EDGE_ON.name: "THR_EDGE"}

#: The answers that Table 6 has, in its order.
_TABLE_6 = [
    *(f"{prefix}_{scheme.stem}" for scheme in SCHEMES for prefix in ("P1", "P2", "P3", "P4", "P5", "MP")),
    *(f"FLAG_{scheme.stem}" for scheme in SCHEMES),
]
_CLASS_NAMES = ["", *LATE_TYPE.classes]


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


def _part_of(column: Column, span: slice) -> Column:
    return column._replace(values=column.values[span])


def running_number(count: int) -> Column:
    """The identifier of rows that have none of their own."""
    return Column("ID", np.arange(1, count + 1), None, "Row number, from 1")


def class_and_priors(flag_ltg: np.ndarray, priors: Priors, magnitudes: np.ndarray) -> list[Column]:
    """The class in words, and the priors that the probabilities were weighted by."""
    names = pa.array(_CLASS_NAMES).take(flags.is_early(flag_ltg) + 2 * flags.is_late(flag_ltg))
    edge_on = np.full(len(magnitudes), priors.edge_on_fraction, np.float32)
    return [
        Column("CLASS", names, None, "ETG or LTG; empty if not classified"),
        Column(ETG_PRIOR, priors.etg_fractions(magnitudes), None, "The share of early types that P_LTG assumes"),
        Column(EDGE_ON_PRIOR, edge_on, None, "The share of edge-on galaxies that P_EdgeOn assumes"),
    ]


def count_classes(parts: Iterable[Mapping[str, Column]]) -> dict[str, int]:
    """The header's counts, from each part's columns of flags."""
    totals: Counter[str] = Counter()
    for answers in parts:
        ltg, edge_on = answers["FLAG_LTG"].values, answers["FLAG_EdgeOn"].values
        totals["NROWS"] += len(ltg)
        totals["NETG"] += int(flags.is_early(ltg).sum())
        totals["NLTG"] += int(flags.is_late(ltg).sum())
        totals["NEDGEON"] += int((edge_on > 0).sum())
        totals["NUNCLASS"] += int((ltg == flags.UNCLASSIFIED).sum())
    return dict(totals)


@dataclass(frozen=True)
class CatalogueRows:
    """What a mode knows of every row. `magnitude` and `radius` are the user's own, which replace the measured ones."""

    identifier: Column
    ra: np.ndarray
    dec: np.ndarray
    predictions: np.ndarray | GatheredPredictions
    tile_names: list[str]
    tile_of: np.ndarray  #: an index into `tile_names`, or -1
    pixel_scales: Sequence[float | None]  #: in arcsec, for each of `tile_names`
    magnitude: Column | None = None
    radius: Column | None = None
    kept: Sequence[Column] = ()  #: further columns of the user's table


@dataclass(frozen=True)
class Catalogue:
    """The rows, with the model and the priors that turn their predictions into columns."""

    rows: CatalogueRows
    model: Model
    priors: Priors

    def _parts(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Each span of rows, with its predictions and the magnitudes that its priors depend on."""
        stated = self.rows.magnitude
        for span in spans_of(len(self.rows.predictions)):
            part = self.rows.predictions[span]
            yield span, part, part["magnitude"] if stated is None else to_floats(stated.values[span])

    def _angle_scales(self) -> tuple[np.ndarray, str]:
        """What multiplies each tile's lengths in pixels, and the unit: arcsec, unless no tile has a scale."""
        scales = np.array([*self.rows.pixel_scales, None], np.float32)  # the last serves the rows that have no tile
        return (scales, "arcsec") if np.isfinite(scales).any() else (np.ones_like(scales), "pix")

    def batches(self) -> Iterator[pa.Table]:
        """The table, a part at a time, so that its columns never have to fit in memory."""
        rows, settings = self.rows, self.model.settings
        band = "measured in r, or else the middle band"
        tile_names = pa.array(["", *rows.tile_names], pa.string())
        scales, angle_unit = self._angle_scales()
        for span, part, magnitudes in self._parts():
            scale = scales[rows.tile_of[span]]
            answers = answer_columns(part, settings, self.priors.of_yes(magnitudes))
            answers = with_scaled_sizes(answers, settings, scale, angle_unit)
            table_6 = {name: answers.pop(name) for name in _TABLE_6}
            columns = [
                _part_of(rows.identifier, span),
                Column("RA", rows.ra[span], "deg", "Right ascension (ICRS)"),
                Column("DEC", rows.dec[span], "deg", "Declination (ICRS)"),
                _part_of(rows.magnitude, span)
                if rows.magnitude
                else Column("MAG_AUTO_R", part["magnitude"], "mag", f"Magnitude {band}; NaN with no zero point"),
                _part_of(rows.radius, span)
                if rows.radius
                else Column("FLUX_RADIUS_R", part["radius"], "pix", f"Half-light radius {band}"),
                *table_6.values(),
                Column("SNR", part["snr"], None, "Signal-to-noise ratio within the half-light radius, all bands"),
                Column("TILE", tile_names.take(rows.tile_of[span] + 1), None, "The image that the galaxy was cut from"),
                Column("STATUS", part["status"], None, "Bits; 0 = clean"),
                Column("X", part["x"], "pix", "The position's column on TILE's reference band, from 0"),
                Column("Y", part["y"], "pix", "The position's row on TILE's reference band, from 0"),
                Column(
                    "PSF_FWHM",
                    part["psf_fwhm"] * scale,
                    angle_unit,
                    "FWHM of the PSF, with the bands weighted as the galaxy's are",
                ),
                *class_and_priors(table_6["FLAG_LTG"].values, self.priors, magnitudes),
                *answers.values(),
            ]
            for place in (0, 3, 4):  # the identifier, the magnitude and the radius may have the user's own names
                others = (other.name for other in columns if other is not columns[place])
                columns[place] = columns[place]._replace(name=unused_name(columns[place].name, others, "_IN"))
            for column in rows.kept:
                name = unused_name(column.name, (other.name for other in columns), "_IN")
                columns.append(_part_of(column, span)._replace(name=name))
            yield as_table(columns)

    def header(self, options: Mapping[str, Any], failed_tiles: Iterable[str]) -> dict[str, Any]:
        """The header. `options` are those that affect the result."""
        settings, failed = self.model.settings, ", ".join(failed_tiles)
        header = {
            "CREATOR": "faintmorph",
            "VERSION": __version__,
            "FMFORMAT": FORMAT_VERSION,
            "MODEL": self.model.hash,
            "RECIPE": settings.recipe,
            **{card: settings.yes_no(name).threshold for name, card in THRESHOLD_CARDS.items()},
            **self.priors.header(),
            "OPTIONS": json.dumps(options, default=str),
            "COMPLETE": not failed,
        }
        if failed:
            header["FAILED"] = f"INCOMPLETE: these tiles are missing or failed: {failed}"
        return header | count_classes(
            answer_columns(part, settings, self.priors.of_yes(magnitudes), only=THRESHOLD_CARDS)
            for _, part, magnitudes in self._parts()
        )

    def refusals(self) -> dict[str, int]:
        """How many rows have each status bit that sets the flags to -1."""
        status = self.rows.predictions["status"]
        return {str(bit.name): count for bit in FATAL if (count := int(np.count_nonzero(status & bit)))}
