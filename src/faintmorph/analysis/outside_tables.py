"""Joining an outside table to the catalogue, and reading from it whatever quantities a check can use."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faintmorph.analysis.results import PHOTOMETRIC, REDSHIFTS, SPECTROSCOPIC, Results
from faintmorph.catalogs import columns
from faintmorph.catalogs.formats import TableLike, open_table
from faintmorph.catalogs.matching import read_positions, unique_pairs
from faintmorph.catalogs.reader import TableReader
from faintmorph.runtime.errors import InputError

#: The names under which each quantity is looked for, in order of preference.
_QUANTITIES = {
    "redshift": REDSHIFTS,
    "z_spec": SPECTROSCOPIC,
    "z_photo": PHOTOMETRIC,
    "absolute_magnitude": ["ABS_MAG_R", "MAG_ABS_R", "ABSMAG", "M_r", "absolute_magnitude"],
    "sersic_index": ["N_SERSIC_R", "SERSIC_N_R", "SERSIC_N", "N_SERSIC", "sersic_index", "sersic", "n_r", "n"],
    "ellipticity": ["ELLIPTICITY_SERSIC_R", "ELLIPTICITY_R", "ELLIPTICITY", "ellip", "eps"],
    "axis_ratio": ["AXIS_RATIO", "b/a", "ba", "q"],
    "fit_status": ["FIT_STATUS_R"],
    "fit_snr": ["SN_R"],
    "spectral_class": ["SPECTRAL_CLASS", "SPEC_CLASS", "FEM_CLASS", "VIPERS_CLASS"],
    "flag_ltg": ["FLAG_LTG"],
    "flag_edge_on": ["FLAG_EdgeOn"],
    **columns.LABELS,
}
_MATCH_ARCSEC = 2.0
_RUNNING_NUMBERS = ("ID", "NUMBER", "RECNO")  # these are alike in unrelated tables, so positions are trusted over them
_NO_ROW = -1


@dataclass(frozen=True)
class JoinedTable:
    """What an outside table says of some of the catalogue's galaxies."""

    name: str
    method: str  #: how it was joined, in words
    rows: np.ndarray  #: the catalogue's rows that it has
    quantities: dict[str, np.ndarray]  #: for those rows, by the keys of `_QUANTITIES`


@dataclass(frozen=True)
class _Match:
    method: str
    catalogue_rows: np.ndarray
    outside_rows: np.ndarray


def _read_ids(table: TableReader, name: str) -> pa.ChunkedArray:
    """A column of ids. Stamps are identified by their file names, without the folders."""
    column = table.read([name], [name])[name]
    if name.upper() == "FILE":
        return pc.replace_substring_regex(column.cast(pa.string()), r".*[/\\]", "")
    return columns.exact_ids(column, name, table)


def _rows_with_ids(ids: pa.ChunkedArray, outside_ids: pa.ChunkedArray) -> np.ndarray:
    """The row of `outside_ids` that has each id, or `_NO_ROW` if none has it, or more than one."""
    if ids.type != outside_ids.type:
        ids, outside_ids = ids.cast(pa.string()), outside_ids.cast(pa.string())
    encoded = outside_ids.combine_chunks().dictionary_encode()
    missing_code = len(encoded.dictionary)  # for a blank id, and for one that the outside table lacks
    outside_codes = encoded.indices.fill_null(missing_code).to_numpy()
    row_of_code = np.full(missing_code + 1, _NO_ROW)
    row_of_code[outside_codes] = np.arange(len(outside_codes))
    repeated = np.bincount(outside_codes, minlength=len(row_of_code)) > 1
    row_of_code[repeated] = row_of_code[missing_code] = _NO_ROW
    return row_of_code[pc.index_in(ids, encoded.dictionary).fill_null(missing_code).to_numpy()]


def _match(results: Results, outside: TableReader) -> _Match:
    """Match by id where both have the same id column, and by position where they do not, or no id is in both."""
    id_name = results.column_names.identifier
    outside_id_name = columns.find_column(outside, [id_name]) if id_name else None
    have_positions = columns.has_positions(outside) and np.isfinite(results.ra).any()
    if id_name and outside_id_name and not (have_positions and id_name.upper() in _RUNNING_NUMBERS):
        outside_rows = _rows_with_ids(_read_ids(results.catalogue, id_name), _read_ids(outside, outside_id_name))
        rows = np.flatnonzero(outside_rows != _NO_ROW)
        if rows.size:
            return _Match(f"by {id_name}", rows, outside_rows[rows])
    if have_positions:
        pairs = unique_pairs((results.ra, results.dec), read_positions(outside), _MATCH_ARCSEC)
        if pairs.first.size:
            return _Match(f'by position, within {_MATCH_ARCSEC:g}"', pairs.first, pairs.second)
    raise InputError(outside.name, f"shares no galaxy with the catalogue, by {id_name or 'id'} or by position")


def join(results: Results, table: TableLike) -> JoinedTable:
    """Join a table to the catalogue, by id or else by position. Repeated ids and ambiguous pairs are dropped."""
    outside = open_table(table)
    found = {key: columns.find_column(outside, aliases) for key, aliases in _QUANTITIES.items()}
    found["redshift"] = columns.find_redshift(outside, REDSHIFTS)
    names = {key: name for key, name in found.items() if name}
    if not names:
        cause = f"has no column that a check could use; its columns are {columns.list_columns(outside)}"
        raise InputError(outside.name, cause)
    match = _match(results, outside)
    parts: dict[str, list[np.ndarray]] = {key: [] for key in names}
    for batch in outside.batches(list(names.values())):
        for key, name in names.items():
            parts[key].append(columns.as_numbers(batch[name], name, outside).astype(np.float32))
    quantities = {key: np.concatenate(parts.pop(key))[match.outside_rows] for key in names}
    if "axis_ratio" in quantities:
        quantities.setdefault("ellipticity", 1 - quantities["axis_ratio"])
    return JoinedTable(Path(outside.name).name, match.method, match.catalogue_rows, quantities)
