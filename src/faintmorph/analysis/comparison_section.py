"""The report's section on one outside table: each check that its columns allow, after the published quality cuts."""

from dataclasses import replace

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure

from faintmorph.analysis import comparisons
from faintmorph.analysis.outside_tables import JoinedTable
from faintmorph.analysis.overview import table5, table5_row
from faintmorph.analysis.results import Results
from faintmorph.catalogs.matching import redshifts_agree
from faintmorph.plotting.page import Item, Section

_BRIGHTEST_ABSOLUTE_MAGNITUDE = -30  # a value beyond this, or a positive one, is a catalogue's mark for none

# The cuts that Vega-Ferrero et al. (2021) make on Sérsic fits.
_HIGHEST_SERSIC_INDEX = 10
_GOOD_FIT_STATUS = 1
_LOWEST_FIT_SNR = 10


def sersic_items(results: Results, index: np.ndarray, ellipticity: np.ndarray) -> list[Item]:
    """The classes against these Sérsic indices and ellipticities, as a figure and a table."""
    divide = comparisons.SERSIC_DIVIDE
    return [
        Item(
            "figure14",
            "The paper's figure 14. Early types should have high Sérsic indices, and edge-on galaxies be flat.",
            comparisons.structure_figure(results, index, ellipticity, "Sérsic index", divide),
        ),
        Item(
            "structure",
            "The shares of the paper's section 5.2.",
            comparisons.structure_table(results, index, ellipticity, comparisons.SERSIC_SYMBOL, divide),
        ),
    ]


class _SectionBuilder:
    """Gathers the text, the items and the rows of Table 5, as one check after another is added."""

    def __init__(self, catalogue: Results, joined: JoinedTable, prefix: str, quality_cuts: bool) -> None:
        self._results, self._quantities = catalogue[joined.rows], joined.quantities
        self._title, self._prefix, self._quality_cuts = f"Against {joined.name}", prefix, quality_cuts
        self._text = [f"{len(self._results):,} of the catalogue's {len(catalogue):,} rows were joined {joined.method}."]
        self._items: list[Item] = []
        self._table5_rows = [table5_row("all joined", self._results)]
        self._published_samples: list[str] = []

    def _add_item(self, name: str, caption: str, content: Table | Figure) -> None:
        self._items.append(Item(f"{self._prefix}_{name}", caption, content))

    def _add_sample(self, name: str, published: str, usable: np.ndarray, cuts: dict[str, np.ndarray]) -> np.ndarray:
        """Add the rows that pass the cuts to Table 5, with the `published` sample beneath, and return their mask."""
        if self._quality_cuts:
            for rule, passes in cuts.items():
                self._text.append(f"For {name}, the paper's cut {rule} removed {np.sum(usable & ~passes):,}.")
                usable = usable & passes
        self._table5_rows.append(table5_row(name, self._results, usable))
        self._published_samples.append(published)
        return usable

    def add_luminosities(self) -> None:
        quantities = self._quantities
        if not {"absolute_magnitude", "redshift"} <= quantities.keys():
            return
        redshift, absolute = quantities["redshift"], quantities["absolute_magnitude"]
        cuts = {}
        if {"z_photo", "z_spec"} <= quantities.keys():
            cuts["|dz| / (1 + z) < 0.05"] = redshifts_agree(quantities["z_photo"], quantities["z_spec"])
        usable = (redshift >= 0) & (absolute > _BRIGHTEST_ABSOLUTE_MAGNITUDE) & (absolute < 0)
        selected = self._add_sample("absolute magnitudes", "stellar mass", usable, cuts)
        self._add_item(
            "figure13",
            "The paper's figure 13. Early types should dominate the brightest galaxies at each redshift.",
            comparisons.luminosity_figure(self._results, redshift, absolute, selected),
        )

    def add_structure(self) -> None:
        results, quantities = self._results, self._quantities
        if not quantities.keys() & {"sersic_index", "ellipticity"}:
            return
        unknown = np.full(len(results), np.nan, np.float32)
        index, ellipticity = quantities.get("sersic_index", unknown), quantities.get("ellipticity", unknown)
        # An unknown value is not out of range, so that a table with only one of the two can still be used.
        out_of_range = (index <= 0) | (index >= _HIGHEST_SERSIC_INDEX) | (ellipticity <= 0) | (ellipticity >= 1)
        cuts = {f"0 < n < {_HIGHEST_SERSIC_INDEX} and 0 < ellipticity < 1": ~out_of_range}
        if "fit_status" in quantities:
            cuts[f"FIT_STATUS_R = {_GOOD_FIT_STATUS}"] = quantities["fit_status"] == _GOOD_FIT_STATUS
        if "fit_snr" in quantities:
            cuts[f"SN_R > {_LOWEST_FIT_SNR}"] = quantities["fit_snr"] > _LOWEST_FIT_SNR
        usable = np.isfinite(index) | np.isfinite(ellipticity)
        selected = self._add_sample("structure", "structural parameters", usable, cuts)
        index, ellipticity = np.where(selected, index, unknown), np.where(selected, ellipticity, unknown)
        for item in sersic_items(results, index, ellipticity):
            self._items.append(replace(item, name=f"{self._prefix}_{item.name}"))

    def add_spectral_classes(self) -> None:
        classes = self._quantities.get("spectral_class")
        if classes is None:
            return
        self._add_sample("spectral classes", "VIPERS", comparisons.within(classes, comparisons.SPECTRAL_CLASSES), {})
        self._add_item(
            "figure15",
            "The paper's figure 15, for classes numbered as by Siudek et al. (2018).",
            comparisons.spectral_figure(self._results, classes),
        )
        self._add_item(
            "spectral", "The shares of the paper's section 5.3.", comparisons.spectral_table(self._results, classes)
        )

    def add_agreement(self) -> None:
        agreement = comparisons.agreement_table(self._results, self._quantities)
        if len(agreement):
            self._add_item("agreement", "Agreement with this table's own classes.", agreement)

    def section(self) -> Section:
        table = table5(self._table5_rows, self._published_samples)
        first = Item(f"{self._prefix}_table5", "This table's rows of the paper's Table 5.", table)
        return Section(self._title, self._text, [first, *self._items])


def comparison_section(results: Results, joined: JoinedTable, prefix: str, *, quality_cuts: bool) -> Section:
    """Each check that the table's columns allow, with its rows of Table 5. The items' names start with `prefix`."""
    builder = _SectionBuilder(results, joined, prefix, quality_cuts)
    builder.add_luminosities()
    builder.add_structure()
    builder.add_spectral_classes()
    builder.add_agreement()
    return builder.section()
