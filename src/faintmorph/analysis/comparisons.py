"""Checks against outside tables (section 5): whichever their columns allow."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy.table import Table
from matplotlib.figure import Figure

from faintmorph.analysis.intervals import wilson
from faintmorph.analysis.overview import percent, table5, table5_row
from faintmorph.analysis.results import PHOTOMETRIC, REDSHIFTS, SPECTROSCOPIC, Results
from faintmorph.catalogs import columns
from faintmorph.catalogs.formats import TableLike, open_table
from faintmorph.catalogs.matching import read_positions, redshifts_agree, unique_pairs
from faintmorph.catalogs.reader import TableReader
from faintmorph.plotting import plots
from faintmorph.plotting.page import Item, Section, rows_table
from faintmorph.runtime.errors import InputError
from faintmorph.samples.labels import paper_edge_on, paper_ltg

#: The names under which each quantity is looked for, in order.
QUANTITIES = {
    "redshift": REDSHIFTS,
    "z_spec": SPECTROSCOPIC,
    "z_photo": PHOTOMETRIC,
    "absolute": ["ABS_MAG_R", "MAG_ABS_R", "ABSMAG", "M_r", "absolute_magnitude"],
    "sersic": ["N_SERSIC_R", "SERSIC_N_R", "SERSIC_N", "N_SERSIC", "sersic_index", "sersic", "n_r", "n"],
    "ellipticity": ["ELLIPTICITY_SERSIC_R", "ELLIPTICITY_R", "ELLIPTICITY", "ellip", "eps"],
    "axis_ratio": ["AXIS_RATIO", "b/a", "ba", "q"],
    "fit_status": ["FIT_STATUS_R"],
    "fit_snr": ["SN_R"],
    "spectral": ["SPECTRAL_CLASS", "SPEC_CLASS", "FEM_CLASS", "VIPERS_CLASS"],
    "flag_ltg": ["FLAG_LTG"],
    "flag_edge_on": ["FLAG_EdgeOn"],
    **columns.LABELS,
}
_MATCH_ARCSEC = 2.0


@dataclass(frozen=True)
class Comparison:
    """An outside table's quantities for the catalogue's `rows`. `how` says what they were joined by."""

    name: str
    how: str
    rows: np.ndarray
    values: dict[str, np.ndarray]


def _keys(source: TableReader, name: str) -> pa.ChunkedArray:
    column = source.read([name], [name])[name]
    if name.upper() == "FILE":
        return pc.replace_substring_regex(column.cast(pa.string()), r".*[/\\]", "")
    return columns.exact_ids(column, name, source)


def _by_id(results: Results, own: str, other: TableReader, theirs: str) -> tuple[np.ndarray, np.ndarray]:
    """Rows that share an id. An id that the other table repeats is ambiguous, and is dropped."""
    mine, keys = _keys(results.source, own), _keys(other, theirs)
    if mine.type != keys.type:
        mine, keys = mine.cast(pa.string()), keys.cast(pa.string())
    codes = keys.combine_chunks().dictionary_encode()
    which = codes.indices.fill_null(len(codes.dictionary)).to_numpy()
    row_of = np.full(len(codes.dictionary) + 1, -1)
    row_of[which] = np.arange(len(which))
    row_of[np.bincount(which, minlength=len(row_of)) > 1] = row_of[-1] = -1
    found = row_of[pc.index_in(mine, codes.dictionary).fill_null(len(codes.dictionary)).to_numpy()]
    return np.flatnonzero(found >= 0), found[found >= 0]


def join(results: Results, table: TableLike) -> Comparison:
    """Join by id where both have the same id column, and by position where they do not, or the ids share nothing."""
    other = open_table(table)
    named = {key: name for key, aliases in QUANTITIES.items() if (name := columns.find_column(other, aliases))}
    if not named:
        raise InputError(
            other.name, f"has no column that a check could use; its columns are {columns.list_columns(other)}"
        )
    own = results.column("id")
    theirs = own and columns.find_column(other, [own])
    placed = columns.has_positions(other) and np.isfinite(results.ra).any()
    rows = theirs_rows = np.empty(0, int)
    how = f"by {own}"
    # Running numbers are alike in unrelated tables, so positions are trusted over them.
    if own and theirs and not (placed and own.upper() in ("ID", "NUMBER", "RECNO")):
        rows, theirs_rows = _by_id(results, own, other, theirs)
    if not rows.size and placed:
        pairs = unique_pairs((results.ra, results.dec), read_positions(other), _MATCH_ARCSEC)
        rows, theirs_rows, how = pairs.first, pairs.second, f'by position, within {_MATCH_ARCSEC:g}"'
    if not rows.size:
        raise InputError(other.name, f"shares no galaxy with the catalogue, by {own or 'id'} or by position")
    parts: dict[str, list[np.ndarray]] = {key: [] for key in named}
    for batch in other.batches(list(named.values())):
        for key, name in named.items():
            parts[key].append(columns.as_numbers(batch[name], name, other).astype(np.float32))
    values = {key: np.concatenate(parts.pop(key))[theirs_rows] for key in named}
    if "axis_ratio" in values:
        values.setdefault("ellipticity", 1 - values["axis_ratio"])
    return Comparison(Path(other.name).name, how, rows, values)


def luminosity_figure(results: Results, redshift: np.ndarray, absolute: np.ndarray, among: np.ndarray) -> Figure:
    """Figure 13."""
    figure, axes = plots.panels(2, height=3.6)
    for each, marked, label in zip(axes, (None, results.late), ("Secure galaxies", "LTG share"), strict=True):
        plots.plane(each, redshift, absolute, among & results.secure, marked, ("Redshift", "Absolute magnitude", label))
        each.invert_yaxis()
    return figure


def structure_figure(
    results: Results, profile: np.ndarray, ellipticity: np.ndarray, label: str, divide: float
) -> Figure:
    """Figure 14. `profile` is the Sérsic index or the concentration, and `divide` the value between the classes."""
    figure, axes = plots.panels(3, 2, height=3.2)
    ltg, edge_on, shaped = results.ltg, results.edge_on, results.classified & np.isfinite(ellipticity)
    size = f"Half-light radius ({results.radius_unit})"
    among = shaped & results.secure & np.isfinite(profile)
    plots.plane(axes[0], profile, ellipticity, among, None, (label, "Ellipticity", "Secure galaxies"))
    plots.plane(axes[1], profile, ellipticity, among, results.late, (label, "Ellipticity", "LTG share"))
    plots.plane(axes[3], results.radius, ellipticity, shaped, None, (size, "Ellipticity", "Galaxies"))
    plots.plane(axes[4], results.radius, ellipticity, shaped, edge_on > 0, (size, "Ellipticity", "Edge-on share"))
    edges = plots.span(profile, 100)
    classes = (
        ("robust ETG", ltg == 4, plots.ETG),
        ("other secure", (ltg == 2) | (ltg == 3), plots.MIDDLE),
        ("robust LTG", ltg == 5, plots.LTG),
    )
    for name, rows, colour in classes:
        plots.cumulative(axes[2], profile, rows, edges, name, color=colour)
    robust = results.edge_on_level == 2
    for name, rows, colour in (("not edge-on", edge_on == 0, plots.BLACK), ("edge-on", edge_on > 0, plots.EDGE_ON)):
        plots.cumulative(axes[5], ellipticity, rows, np.linspace(0, 1, 101), name, color=colour, ls="--")
        plots.cumulative(axes[5], ellipticity, rows & robust, np.linspace(0, 1, 101), "robust", color=colour)
    for each, name, line in ((axes[2], label, divide), (axes[5], "Ellipticity", 0.5)):
        each.axvline(line, color="0.7", lw=1, zorder=0)
        each.set_xlabel(name)
        plots.legend(
            each, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, columnspacing=0.6, handlelength=1.3, fontsize=7
        )
    for each in axes:
        each.set_visible(each.has_data() and bool(np.isfinite(profile if each in axes[:3] else ellipticity).any()))
    return figure


def structure_table(
    results: Results, profile: np.ndarray, ellipticity: np.ndarray, symbol: str, divide: float
) -> Table:
    """The shares of section 5.2. The paper's values apply only to a fitted Sérsic index and ellipticity."""
    fitted, flat = symbol == "n", "\N{GREEK SMALL LETTER EPSILON}"
    checks = (
        (f"Robust ETGs with {symbol} > {divide:g}", profile > divide, (results.ltg == 4) & np.isfinite(profile), 88),
        (f"Robust LTGs with {symbol} < {divide:g}", profile < divide, (results.ltg == 5) & np.isfinite(profile), 87),
        (
            f"Robust face-on with {flat} < 0.5",
            ellipticity < 0.5,
            (results.edge_on == 0) & (results.edge_on_level == 2) & (ellipticity >= 0),
            87,
        ),
        (f"Robust edge-on with {flat} > 0.5", ellipticity > 0.5, (results.edge_on == 3) & (ellipticity >= 0), 100),
    )
    return rows_table(
        [
            {"Check": name, "Galaxies": int(among.sum()), "%": percent(holds, among)}
            | ({"Paper, %": paper} if fitted else {})
            for name, holds, among, paper in checks
        ],
        ".1f",
    )


def spectral_figure(results: Results, classes: np.ndarray) -> Figure:
    """Figure 15."""
    figure, (axes,) = plots.panels(1)
    edges = np.arange(0.5, 13)
    for name, rows, colour in (("ETG", results.early, plots.ETG), ("LTG", results.late, plots.LTG)):
        axes.stairs(plots.tally([classes], [edges], rows), edges, color=colour, label=name, lw=1.5)
    axes.set(xlabel="Spectral class", ylabel="Galaxies", xticks=range(1, 13))
    plots.legend(axes)
    return figure


def spectral_table(results: Results, classes: np.ndarray) -> Table:
    """Section 5.3: classes 1 to 3 are passive, and 4 to 11 are not."""
    passive, active = (results.classified & (classes >= low) & (classes <= high) for low, high in ((1, 3), (4, 11)))
    checks = (
        ("TN: classes 1 to 3 called ETG", results.early, passive, 89),
        ("TP: classes 4 to 11 called LTG", results.late, active, 97),
        ("Accuracy", np.where(passive, results.early, results.late), passive | active, 95),
    )
    return rows_table(
        [
            {"Check": name, "Galaxies": int(among.sum()), "%": percent(right, among), "Paper, %": paper}
            for name, right, among, paper in checks
        ],
        ".1f",
    )


def agreement_table(results: Results, values: dict[str, np.ndarray]) -> Table:
    """For each class of another morphology catalogue, the share to which ours gives the same class."""
    theirs: dict[str, tuple[np.ndarray, np.ndarray]] = {}
    early, late, face_on, edge_on = results.early, results.late, results.edge_on == 0, results.edge_on > 0
    if (flag := values.get("flag_ltg")) is not None:
        theirs |= {"ETG": (np.isin(flag, (0, 2, 4)), early), "robust ETG": (flag == 4, early)}
        theirs |= {"LTG": (np.isin(flag, (1, 3, 5)), late), "robust LTG": (flag == 5, late)}
    elif (label := values.get("ltg")) is not None:
        theirs |= {"ETG": (label == 0, early), "LTG": (label == 1, late)}
    elif (ttype := values.get("ttype")) is not None:
        label = np.where((ttype >= -7) & (ttype <= 11), paper_ltg(ttype), np.nan)
        theirs |= {"T < -0.5": (label == 0, early), "T > 0.5": (label == 1, late)}
    if (flag := values.get("flag_edge_on", values.get("edge_on"))) is not None:
        theirs |= {
            "not edge-on": (flag == 0, face_on),
            "edge-on": (flag > 0, edge_on),
            "robust edge-on": (flag == 3, edge_on),
        }
    elif (vote := values.get("p_edge_on")) is not None:
        label = np.where(vote >= 0, paper_edge_on(vote), np.nan)
        theirs |= {"P(edge-on) < 0.1": (label == 0, face_on), "P(edge-on) > 0.9": (label == 1, edge_on)}
    rows = []
    for name, (among, same) in theirs.items():
        if count := int(np.sum(among & results.classified)):
            share = wilson(np.sum(among & same), count)
            rows.append(
                {"Their class": name, "Galaxies": count, **share.columns("Same here")}
                | {"Also, unclassified here": int(np.sum(among & ~results.classified))}
            )
    return rows_table(rows)


def comparison_section(everything: Results, comparison: Comparison, prefix: str, *, quality_cuts: bool) -> Section:
    """Each check that the table's columns allow, with its rows of Table 5."""
    results, values = everything[comparison.rows], comparison.values
    unknown = np.full(len(results), np.nan, np.float32)
    text = [f"{len(results):,} of the catalogue's {len(everything):,} rows were joined {comparison.how}."]
    items, own, papers = [], [table5_row("all joined", results)], []

    def sample(name: str, paper: str, usable: np.ndarray, cuts: dict[str, np.ndarray]) -> np.ndarray:
        for rule, passes in cuts.items() if quality_cuts else ():
            text.append(f"For {name}, the paper's cut {rule} removed {np.sum(usable & ~passes):,}.")
            usable = usable & passes
        own.append(table5_row(name, results, usable))
        papers.append(paper)
        return usable

    if "absolute" in values and "redshift" in values:
        both = {"z_photo", "z_spec"} <= values.keys()
        cuts = {"|dz| / (1 + z) < 0.05": redshifts_agree(values["z_photo"], values["z_spec"])} if both else {}
        among = sample(
            "absolute magnitudes",
            "stellar mass",
            (values["redshift"] >= 0) & (np.abs(values["absolute"] + 15) < 15),
            cuts,
        )
        caption = "The paper's figure 13. Early types should dominate the brightest galaxies at each redshift."
        items.append(
            Item(
                f"{prefix}_figure13", caption, luminosity_figure(results, values["redshift"], values["absolute"], among)
            )
        )
    if values.keys() & {"sersic", "ellipticity"}:
        index, flatness = values.get("sersic", unknown), values.get("ellipticity", unknown)
        cuts = {
            "0 < n < 10 and 0 < ellipticity < 1": ~((index <= 0) | (index >= 10) | (flatness <= 0) | (flatness >= 1))
        }
        cuts |= {"FIT_STATUS_R = 1": values["fit_status"] == 1} if "fit_status" in values else {}
        cuts |= {"SN_R > 10": values["fit_snr"] > 10} if "fit_snr" in values else {}
        among = sample("structure", "structural parameters", np.isfinite(index) | np.isfinite(flatness), cuts)
        index, flatness = np.where(among, index, unknown), np.where(among, flatness, unknown)
        caption = "The paper's figure 14. Early types should have high Sérsic indices, and edge-on galaxies be flat."
        items.append(Item(f"{prefix}_figure14", caption, structure_figure(results, index, flatness, "Sérsic index", 2)))
        items.append(
            Item(
                f"{prefix}_structure",
                "The shares of the paper's section 5.2.",
                structure_table(results, index, flatness, "n", 2),
            )
        )
    if (classes := values.get("spectral")) is not None:
        sample("spectral classes", "VIPERS", (classes >= 1) & (classes <= 12), {})
        caption = "The paper's figure 15, for classes numbered as by Siudek et al. (2018)."
        items.append(Item(f"{prefix}_figure15", caption, spectral_figure(results, classes)))
        items.append(
            Item(f"{prefix}_spectral", "The shares of the paper's section 5.3.", spectral_table(results, classes))
        )
    if len(agreement := agreement_table(results, values)):
        items.append(Item(f"{prefix}_agreement", "Agreement with this table's own classes.", agreement))
    first = Item(f"{prefix}_table5", "This table's rows of the paper's Table 5.", table5(own, papers))
    return Section(f"Against {comparison.name}", text, [first, *items])
