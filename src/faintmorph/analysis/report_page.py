"""`report`: the evidence that a catalogue's classes can be trusted, on one page."""

from pathlib import Path

import numpy as np

from faintmorph.analysis import comparisons, overview, population
from faintmorph.analysis.results import Results
from faintmorph.catalogs.formats import TableLike
from faintmorph.images.surveys import Survey
from faintmorph.inference.model import Model, load_model
from faintmorph.plotting.page import Item, Page, Section
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.executors import one_thread
from faintmorph.runtime.paths import PathLike

_TESTED_MAGNITUDE, _TESTED_SNR, _TESTED_RADIUS = 21.5, 25.0, 2.8
_WORTH_A_NOTICE = 5.0  # percent
_USUAL_CONCENTRATION = 3.0
_HEADER = {"VERSION": "Catalogue made by version", "MODEL": "Model", "RECIPE": "Recipe", "THR_LTG": "LTG threshold"}
_HEADER |= {"THR_EDGE": "Edge-on threshold", "PRIOR": "Prior", "OPTIONS": "Options"}


def _notices(results: Results) -> list[str]:
    """Where the user's galaxies lie outside what models are tested on."""
    meta, notices = results.source.meta, []
    if not meta.get("COMPLETE", True):
        notices.append(str(meta.get("FAILED", "This catalogue is incomplete.")))
    outside = {
        f"fainter than r = {_TESTED_MAGNITUDE}": results.magnitude > _TESTED_MAGNITUDE,
        f"below a S/N of {_TESTED_SNR:g}": results.snr < _TESTED_SNR,
        f"under {_TESTED_RADIUS} pixels in half-light radius": (results.radius < _TESTED_RADIUS)
        & (results.radius_unit == "pix"),
    }
    for where, rows in outside.items():
        if (share := overview.percent(rows, results.classified)) >= _WORTH_A_NOTICE:
            notices.append(
                f"{share:.0f}% of the classified galaxies are {where}, outside what the model was tested on."
            )
    if odd := sorted(set(filter(None, str(results.options.get("bands", "")).split(","))) - set("griz")):
        notices.append(f"The model was not tested on these bands: {', '.join(odd)}.")
    return notices


def _catalogue_section(results: Results, joined: list[comparisons.Comparison]) -> Section:
    own = [overview.table5_row("this catalogue", results)]
    items = [
        Item(
            "table5",
            "The paper's Table 5, for the classified galaxies. Robust shares are of the secure ones.",
            overview.table5(own, ["DES DR1"]),
        ),
        Item("status", "Rows with each status bit. A row may have several.", overview.status_counts(results)),
    ]
    samples = {each.name: (np.bincount(each.rows, minlength=len(results)) > 0) & results.classified for each in joined}
    caption = "The paper's figure 11, and the same by class."
    items.append(Item("figure11", caption, overview.magnitude_figure(results, samples)))
    if np.isfinite(results.magnitude).any():
        redshift = results.redshift.astype(np.float32)
        for each in joined:
            if "redshift" in each.values:
                redshift[each.rows] = np.where(
                    np.isnan(redshift[each.rows]), each.values["redshift"], redshift[each.rows]
                )
        if np.any((redshift >= 0) & results.secure):
            items.append(Item("figure12", "The paper's figure 12.", overview.redshift_figure(results, redshift)))
    if results.classified.any():
        caption = "A patch or a trend here may be a bad tile or an effect of depth. Bars are 95% intervals."
        items.append(Item("trends", caption, overview.trend_figure(results)))
    if len(odd := overview.odd_tiles(results)):
        items.append(
            Item("odd_tiles", "Tiles whose share stands out, by 5 sigma and by 0.05. Look at their images.", odd)
        )
    return Section("The catalogue", [], items)


def _population_section(results: Results, model: Model | None, rng: np.random.Generator) -> tuple[Section, list[str]]:
    title = "The true share of early types"
    confusion = model.settings.confusion if model else {}
    fits = population.fit_all(population.observed_counts(results, results.classified), confusion, rng)
    if not fits:
        why = "it needs 20 classified galaxies, and a default-recipe model validated on 100 of each class"
        return Section(
            title, [f"Not estimated: {why if model else 'pass the model that made this catalogue as --model'}."]
        ), []
    share = population.combined(fits)
    line = (
        f"Corrected for the model's confusion, {share.value:.1%} are early types "
        f"({share.low:.1%} to {share.high:.1%}). For probabilities that suit this population, classify with "
        f"--etg-share {np.clip(share.value, 0.01, 0.99):.2f}."
    )
    method = (
        "The model errs, and was trained on equal classes, so the share called ETG is not the true one. The "
        "distribution of probabilities at each S/N is fitted as a mixture of those of known early and late types, "
        "once for each sample that the model was validated on. The value is from the best fit, and the interval "
        "spans all that fit nearly as well. The references are bright galaxies made faint, or mocks; real faint "
        "galaxies may differ from all of them."
    )
    items = [
        Item(
            "share_references",
            "The estimate under each reference. A lower misfit is a closer match.",
            population.reference_table(fits),
        )
    ]
    if len(table := population.by_magnitude(results, confusion, rng)):
        items.append(Item("share_by_magnitude", "Bins with at least 20 galaxies.", table))
        items.append(Item("share_figure", "The same, with 95% intervals.", population.share_figure(table)))
    caption = "The expected share of each flag's galaxies that are of its class: the best fit, and the range of all."
    return Section(
        title, [line, method], [*items, Item("flag_purity", caption, population.flag_purity(results, fits))]
    ), [line]


def _image_sections(
    results: Results, paths: list[PathLike], survey: Survey | None, model: Model | None, rng: np.random.Generator
) -> list[Section]:
    from faintmorph.analysis import pixels
    from faintmorph.analysis.image_sample import ImageSample

    images = ImageSample(results, paths, survey, rng)
    if not images.rows.size:
        return []
    looked = pixels.look(results, images, rng)
    sample = (results[looked.rows], looked.concentration, looked.ellipticity)
    # Seeing shifts every concentration, so no fixed value parts the classes at all sizes.
    classes = [looked.concentration[(sample[0].ltg == flag) & np.isfinite(looked.concentration)] for flag in (4, 5)]
    divide = round(float(np.mean([np.median(each) if each.size else _USUAL_CONCENTRATION for each in classes])), 2)
    galleries = [
        Item(
            "figure16",
            "The paper's figure 16: a random galaxy of each class, 10 half-light radii across, with its probabilities.",
            looked.classes,
        ),
        Item("least_secure", "The galaxies whose type is most in doubt.", looked.least_secure),
    ]
    structure = [
        Item(
            "measured_figure14",
            "After the paper's figure 14.",
            comparisons.structure_figure(*sample, "Concentration", divide),
        ),
        Item(
            "measured_structure",
            "After the paper's section 5.2. C is divided midway between the classes' medians, so 50% is no separation.",
            comparisons.structure_table(*sample, "C", divide),
        ),
    ]
    about = (
        f"Concentration, C = 5 log(r80 / r20), and ellipticity were measured on {len(looked.rows):,} random galaxies. "
        "Early types should be more concentrated, and edge-on galaxies flatter. Seeing is not removed: it makes "
        "small galaxies rounder and draws the classes together, so expect lower shares than from fitted profiles."
    )
    sections = [Section("Galaxies by class", [], galleries), Section("Measured structure", [about], structure)]
    injected = pixels.inject(images.tiles, model, float(results.source.meta.get("ETGSHARE", 0.5)), rng) if model else []
    if len(injected):
        recovery = pixels.recovery_table(injected)
        about = (
            f"{len(injected):,} mock galaxies of known class were shrunk, dimmed, given the survey profile's seeing, "
            "added to these images at random places, and classified. This tests the images' noise, masks and "
            "crowding. Mock galaxies are easier than real ones, so these shares are upper limits. An unclassified "
            "one counts as lost."
        )
        items = [
            Item("recovery_figure", "With 95% intervals.", pixels.recovery_figure(recovery)),
            Item("recovery", "The same as numbers.", recovery),
        ]
        return [*sections, Section("Injected galaxies", [about], items)]
    return [
        *sections,
        Section(
            "Injected galaxies",
            ["Not done: it needs images with a WCS and a zero point, and the catalogue's own model."],
        ),
    ]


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
    """The page, not yet written."""
    meta, rng = results.source.meta, np.random.default_rng(seed)
    opened = load_model(model)
    if model and meta.get("MODEL", opened.hash) != opened.hash:
        raise InputError(model, f"is model {opened.hash}, but {results.source.name} was made by {meta['MODEL']}")
    own = opened if model or meta.get("MODEL") == opened.hash else None
    joined = [comparisons.join(results, table) for table in compare]
    shares, lines = _population_section(results, own, rng)
    sections = [_catalogue_section(results, joined), shares]
    if images:
        with one_thread():
            sections += _image_sections(results, images, survey, own, rng)
    sections += [
        comparisons.comparison_section(results, each, f"compare{at}", quality_cuts=quality_cuts)
        for at, each in enumerate(joined, 1)
    ]
    classified = results.classified
    early, late, edge_on, secure = (
        overview.percent(rows, classified)
        for rows in (results.early, results.late, results.edge_on > 0, results.secure)
    )
    summary = [f"{classified.sum():,} of {len(results):,} rows were classified."]
    if classified.any():
        summary.append(
            f"Of those, {early:.1f}% are called early type, {late:.1f}% late type and {edge_on:.1f}% edge-on; "
            f"{secure:.1f}% of the types are secure."
        )
    name = Path(results.source.name).name
    provenance = {"Catalogue": name, **{label: meta[key] for key, label in _HEADER.items() if key in meta}}
    return Page(f"Morphology report: {name}", _notices(results), summary + lines, sections, provenance)
