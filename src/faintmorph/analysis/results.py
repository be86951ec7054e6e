"""A finished catalogue, read into the few compact arrays that a report needs."""

import json
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pyarrow as pa

from faintmorph.catalogs import columns
from faintmorph.catalogs.arrow import field_metadata
from faintmorph.catalogs.formats import TableLike, open_table
from faintmorph.catalogs.reader import TableReader
from faintmorph.inference import flags
from faintmorph.inference.model import confusion_cells
from faintmorph.inference.priors import reweight
from faintmorph.pipeline.catalogue import require_known_format
from faintmorph.runtime.errors import InputError

SPECTROSCOPIC = ["z_spec", "specz", "SPEC_Z"]
PHOTOMETRIC = ["z_photo", "z_phot", "photoz", "PHOTO_Z", "DNF_ZMEAN_SOF", "DNF_Z", "z_phot_median"]
REDSHIFTS = [*SPECTROSCOPIC, *PHOTOMETRIC, "redshift", "z"]
_NEEDED = ["FLAG_LTG", "FLAG_EdgeOn", "MP_LTG", "MP_EdgeOn", "SNR", "STATUS", "RA", "DEC"]


@dataclass(frozen=True)
class Results:
    """Parallel arrays, with NaN for what is not known. Index it to take some of the rows."""

    source: TableReader
    tile_names: list[str]
    ra: np.ndarray
    dec: np.ndarray
    magnitude: np.ndarray
    radius: np.ndarray
    redshift: np.ndarray
    snr: np.ndarray
    status: np.ndarray
    tile: np.ndarray
    ltg: np.ndarray  #: FLAG_LTG
    edge_on: np.ndarray  #: FLAG_EdgeOn
    edge_on_level: np.ndarray  #: 0, 1 for secure or 2 for robust, whichever the class
    p_ltg: np.ndarray
    p_edge_on: np.ndarray
    cells: np.ndarray  #: (n, member): each member's bin of probability, for equal classes

    def __len__(self) -> int:
        return len(self.ltg)

    def __getitem__(self, rows: Any) -> "Results":
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)[2:]})

    @property
    def classified(self) -> np.ndarray:
        return self.ltg >= 0

    @property
    def secure(self) -> np.ndarray:
        return self.ltg >= 2

    @property
    def late(self) -> np.ndarray:
        return flags.is_late(self.ltg)

    @property
    def early(self) -> np.ndarray:
        return flags.is_early(self.ltg)

    @property
    def options(self) -> dict[str, Any]:
        """What `classify` was called with."""
        return dict(json.loads(self.source.meta.get("OPTIONS") or "{}"))

    def column(self, role: str) -> str | None:
        """The name of the "id", "magnitude" or "radius" column, which `classify` puts at fixed places."""
        names = list(self.source.fields)
        if names[1:3] == ["RA", "DEC"] and names[5:6] == ["P1_LTG"]:
            return names[{"id": 0, "magnitude": 3, "radius": 4}[role]]
        aliases = {"id": ["FILE", *columns.IDS], "magnitude": columns.MAGNITUDES, "radius": list(columns.RADII)}
        return columns.find_column(self.source, aliases[role])

    @property
    def radius_unit(self) -> str:
        name = self.column("radius")
        return field_metadata(self.source.fields[name], "unit") or "pix" if name else "pix"


def read_results(catalog: TableLike) -> Results:
    """Read a catalogue that `classify` wrote."""
    source = open_table(catalog)
    require_known_format(source)
    if absent := [name for name in [*_NEEDED, "P1_LTG", "P1_EdgeOn"] if name not in source.fields]:
        raise InputError(source.name, f"is not a catalogue that classify wrote: it has no column {absent[0]}")
    blank = Results(source, [], *[np.empty(0)] * (len(fields(Results)) - 2))
    optional = {role: blank.column(role) for role in ("magnitude", "radius")}
    optional["redshift"] = columns.find_column(source, REDSHIFTS)
    members = {
        suffix: [f"P{n}_{suffix}" for n in range(1, 6) if f"P{n}_{suffix}" in source.fields]
        for suffix in ("LTG", "EdgeOn")
    }
    wanted = [
        *_NEEDED,
        *members["LTG"],
        *members["EdgeOn"],
        *filter(None, optional.values()),
        *({"TILE"} & set(source.fields)),
    ]
    undo = float(source.meta.get("ETGSHARE", 0.5))
    tiles: dict[str, int] = {}
    parts: dict[str, list[np.ndarray]] = {}

    for batch in source.batches(wanted, ["TILE"]):

        def values(name: str | None, kind: Any = np.float32, batch: pa.Table = batch) -> np.ndarray:
            if name is None:
                return np.full(len(batch), np.nan, kind)
            found = columns.as_numbers(batch[name], name, source)
            return (np.nan_to_num(found, nan=-1) if np.dtype(kind).kind == "i" else found).astype(kind)

        p = {suffix: np.stack(list(map(values, names)), axis=1) for suffix, names in members.items()}
        # A model of fewer than five members leaves the others' columns empty; their places go to its first member.
        p = {suffix: np.where(np.isnan(each), each[:, :1], each) for suffix, each in p.items()}
        names = batch["TILE"].combine_chunks() if "TILE" in source.fields else pa.nulls(len(batch))
        codes = names.cast(pa.string()).fill_null("").dictionary_encode()
        numbers = np.array([tiles.setdefault(name, len(tiles)) for name in codes.dictionary.to_pylist()], np.int32)
        magnitude = values(optional["magnitude"])
        arrays = {
            "ra": values("RA", float),
            "dec": values("DEC", float),
            "magnitude": np.where((magnitude > 0) & (magnitude < 35), magnitude, np.float32("nan")),
            "radius": values(optional["radius"]),
            "redshift": values(optional["redshift"], np.float16 if optional["redshift"] is None else np.float32),
            "snr": values("SNR"),
            "status": values("STATUS", np.int32),
            "tile": numbers[codes.indices.to_numpy()],
            "ltg": values("FLAG_LTG", np.int8),
            "edge_on": values("FLAG_EdgeOn", np.int8),
            "edge_on_level": flags.grade(p["EdgeOn"], 0.5)[2].astype(np.int8),
            "p_ltg": values("MP_LTG"),
            "p_edge_on": values("MP_EdgeOn", np.float16),
            "cells": confusion_cells(np.empty(0), np.nan_to_num(reweight(p["LTG"], undo)))[1].astype(np.uint8),
        }
        for name, array in arrays.items():
            parts.setdefault(name, []).append(array)
    return Results(source, list(tiles), **{name: np.concatenate(parts.pop(name)) for name in list(parts)})
