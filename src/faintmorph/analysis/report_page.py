"""The page that `report` writes: its sections, its summary, and the notices above them."""

from pathlib import Path

import numpy as np

from faintmorph.analysis import overview, population
from faintmorph.analysis.comparison_section import comparison_section, sersic_items
from faintmorph.analysis.intervals import Fraction
from faintmorph.analysis.outside_tables import JoinedTable, join
from faintmorph.analysis.results import Results
from faintmorph.catalogs.formats import TableLike
from faintmorph.images.surveys import Survey
from faintmorph.inference.model import Model, load_model
from faintmorph.plotting.page import Item, Page, Section
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.executors import one_thread
from faintmorph.runtime.paths import PathLike

# The limits of the real galaxies that the shipped model was checked on.
_TESTED_MAGNITUDE, _TESTED_SNR = 24, 20
_TESTED_BANDS = {"g", "r", "i", "z"}
_PERCENT_WORTH_A_NOTICE = 5.0

_HEADER_LABELS = {
    "VERSION": "Catalogue made by version",
    "MODEL": "Model",
    "RECIPE": "Recipe",
    "THR_LTG": "LTG threshold",
    "THR_EDGE": "Edge-on threshold",
    "PRIOR": "Prior",
    "OPTIONS": "Options",
}
_POPULATION_METHOD = (
    "The model errs, and its answers lean towards its prior, so the share called ETG is not the true one. The "
    "distribution of probabilities at each S/N is fitted as a mixture of those of known early and late types, "
    "once for each sample that the model was validated on. The value is from the best fit, and the interval "
    "spans all that fit nearly as well. The references are bright galaxies made faint, or mocks; real faint "
    "galaxies may differ from all of them."
)


def _notices(results: Results) -> list[str]:
    """Whether the catalogue is incomplete, and where its galaxies lie outside what models are tested on."""
    header, notices = results.catalogue.meta, []
    if not header.get("COMPLETE", True):
        notices.append(str(header.get("FAILED", "This catalogue is incomplete.")))
    untested = {
        f"fainter than r = {_TESTED_MAGNITUDE}": results.magnitude > _TESTED_MAGNITUDE,
        f"below a S/N of {_TESTED_SNR:g}": results.snr < _TESTED_SNR,
    }
    for condition, rows in untested.items():
        percent = overview.percent(rows, results.classified)
        if percent >= _PERCENT_WORTH_A_NOTICE:
            notices.append(
                f"{percent:.0f}% of the classified galaxies are {condition}, outside what the model was tested on."
            )
    bands = set(str(results.options.get("bands", "")).split(",")) - {""}
    if untested_bands := sorted(bands - _TESTED_BANDS):
        notices.append(f"The model was not tested on these bands: {', '.join(untested_bands)}.")
    return notices


def _summary(results: Results) -> list[str]:
    classified = results.classified
    lines = [f"{classified.sum():,} of {len(results):,} rows were classified."]
    if classified.any():
        early, late, edge_on, secure = (
            overview.percent(rows, classified)
            for rows in (results.early, results.late, results.edge_on, results.secure)
        )
        lines.append(
            f"Of those, {early:.1f}% are called early type, {late:.1f}% late type and {edge_on:.1f}% edge-on; "
            f"{secure:.1f}% of the types are secure."
        )
    return lines


def _redshifts(results: Results, joined: list[JoinedTable]) -> np.ndarray:
    """Each row's redshift: the catalogue's own, or else that of the first outside table that has one."""
    redshift = results.redshift.astype(np.float32)
    for table in joined:
        if "redshift" in table.quantities:
            so_far = redshift[table.rows]
            redshift[table.rows] = np.where(np.isnan(so_far), table.quantities["redshift"], so_far)
    return redshift


def _classified_in(results: Results, table: JoinedTable) -> np.ndarray:
    """The mask of the classified rows that an outside table has."""
    mask = np.zeros(len(results), bool)
    mask[table.rows] = True
    return mask & results.classified


def _catalogue_section(results: Results, joined: list[JoinedTable]) -> Section:
    samples = {table.name: _classified_in(results, table) for table in joined}
    items = [
        Item(
            "table5",
            "The paper's Table 5, for the classified galaxies. Robust shares are of the secure ones.",
            overview.table5([overview.table5_row("this catalogue", results)], ["DES DR1"]),
        ),
        Item("status", "Rows with each status bit. A row may have several.", overview.status_counts(results)),
        Item("figure11", "The paper's figure 11, and the same by class.", overview.magnitude_figure(results, samples)),
    ]
    if np.isfinite(results.magnitude).any():
        redshift = _redshifts(results, joined)
        if np.any((redshift >= 0) & results.secure):
            items.append(Item("figure12", "The paper's figure 12.", overview.redshift_figure(results, redshift)))
    if results.classified.any():
        caption = "A patch or a trend here may be a bad tile or an effect of depth. Bars are 95% intervals."
        items.append(Item("trends", caption, overview.trend_figure(results)))
    odd_tiles = overview.odd_tiles(results)
    if len(odd_tiles):
        caption = (
            f"Tiles whose share stands out, by {overview.ODD_TILE_SIGMAS:g} sigma and by "
            f"{overview.ODD_TILE_DIFFERENCE:g}. Look at their images."
        )
        items.append(Item("odd_tiles", caption, odd_tiles))
    return Section("The catalogue", [], items)


def _structure_sections(results: Results) -> list[Section]:
    """The classes against the catalogue's own Sérsic indices and axis ratios, if it has any."""
    if not np.isfinite(results.ellipticity).any():
        return []
    text = (
        "The Sérsic index and the ellipticity are the catalogue's own, corrected for seeing. They come from the same "
        "networks as the classes, so they show what the classes mean, and are no independent check on them."
    )
    return [Section("Structure", [text], sersic_items(results, results.sersic_index, results.ellipticity))]


def _corrected_fraction_sentence(fraction: Fraction) -> str:
    return (
        f"Corrected for the model's confusion, {fraction.value:.1%} are early types "
        f"({fraction.low:.1%} to {fraction.high:.1%}). For probabilities that assume that share, run reweight with "
        f"--etg-share {np.clip(fraction.value, 0.01, 0.99):.2f}."
    )


def _population_section(results: Results, model: Model | None, rng: np.random.Generator) -> tuple[Section, list[str]]:
    """The section, and its lines for the page's summary."""
    title = "The true share of early types"
    if model is None:
        return Section(title, ["Not estimated: pass the model that made this catalogue as --model."]), []
    confusion = model.settings.confusion
    fits = population.fit_references(population.observed_counts(results, results.classified), confusion, rng)
    if not fits:
        reason = (
            f"Not estimated: it needs {population.FEWEST_GALAXIES} classified galaxies, and a default-recipe model "
            f"validated on {population.FEWEST_PER_CLASS} of each class."
        )
        return Section(title, [reason]), []

    caption = "The estimate under each reference. A lower misfit is a closer match."
    items = [Item("share_references", caption, population.reference_table(fits))]
    by_magnitude = population.by_magnitude(results, confusion, rng)
    if len(by_magnitude):
        items += [
            Item("share_by_magnitude", f"Bins with at least {population.FEWEST_GALAXIES} galaxies.", by_magnitude),
            Item("share_figure", "The same, with 95% intervals.", population.share_figure(by_magnitude)),
        ]
    caption = "The expected share of each flag's galaxies that are of its class: the best fit, and the range of all."
    items.append(Item("flag_purity", caption, population.flag_purity(results, fits)))
    conclusion = _corrected_fraction_sentence(population.combined_fraction(fits))
    return Section(title, [conclusion, _POPULATION_METHOD], items), [conclusion]


def _model_of_catalogue(results: Results, folder: PathLike | None) -> Model | None:
    """The model that made the catalogue: the one given, or else the shipped one if the header names it."""
    model, made_by = load_model(folder), results.catalogue.meta.get("MODEL")
    if not folder:
        return model if made_by == model.hash else None
    if made_by not in (None, model.hash):
        raise InputError(folder, f"is model {model.hash}, but {results.catalogue.name} was made by {made_by}")
    return model


def build_report(
    results: Results,
    *,
    images: list[PathLike],
    compare: list[TableLike],
    quality_cuts: bool = True,
    model: PathLike | None = None,
    survey: Survey | None = None,
    seed: int = 0,
) -> Page:
    """The page, not yet written. The options are those of `faintmorph.report`."""
    rng = np.random.default_rng(seed)
    own_model = _model_of_catalogue(results, model)
    joined = [join(results, table) for table in compare]
    population_section, population_summary = _population_section(results, own_model, rng)
    sections = [_catalogue_section(results, joined), *_structure_sections(results), population_section]
    if images:
        from faintmorph.analysis.image_sections import image_sections  # a report without images starts sooner

        with one_thread():
            sections += image_sections(results, images, survey, own_model, rng)
    for number, table in enumerate(joined, 1):
        sections.append(comparison_section(results, table, f"compare{number}", quality_cuts=quality_cuts))

    name, header = Path(results.catalogue.name).name, results.catalogue.meta
    return Page(
        title=f"Morphology report: {name}",
        notices=_notices(results),
        summary=_summary(results) + population_summary,
        sections=sections,
        provenance={
            "Catalogue": name,
            **{label: header[key] for key, label in _HEADER_LABELS.items() if key in header},
        },
    )
