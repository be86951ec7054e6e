"""The page that `evaluate` writes: a section for each output that has labels, and further checks."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure

from faintmorph.analysis.intervals import Fraction, wilson
from faintmorph.evaluation import metrics, number_scores, score_figures, scores
from faintmorph.evaluation.answers import NO, YES, LabelledAnswers
from faintmorph.evaluation.versions import AT_21, FAINTEST, OBSERVED, faint_versions, observed_version
from faintmorph.inference import flags
from faintmorph.inference.model import Model
from faintmorph.inference.output_kinds import Category, Number, Output, YesNo
from faintmorph.inference.outputs import EDGE_ON, LATE_TYPE, reported
from faintmorph.inference.priors import Priors
from faintmorph.measure.sources import measure_source
from faintmorph.plotting.page import Gallery, Item, Page, Section, Thumbnail
from faintmorph.plotting.table_text import rows_table
from faintmorph.plotting.thumbnails import thumbnail_image
from faintmorph.samples.labels import Labels

_DES_ETG_FRACTION = 0.12  # of the secure galaxies in Table 5 of Vega-Ferrero et al. (2021)
_INTERMEDIATE_TTYPE = 0.5  # up to this |T|, Vega-Ferrero et al. (2021) give a galaxy neither label
_MISTAKES_PER_LINE = 7


@dataclass(frozen=True)
class _PaperScheme:
    """One of the two classifications of Vega-Ferrero et al. (2021), with the numbers of its tables and figures."""

    output: YesNo
    title: str
    first_table: int  #: of two
    first_figure: int  #: of four


_PAPER_SCHEMES = (
    _PaperScheme(LATE_TYPE, "Early against late type", first_table=1, first_figure=3),
    _PaperScheme(EDGE_ON, "Edge-on against the rest", first_table=3, first_figure=7),
)


def _worst_mistakes(answers: LabelledAnswers, labels: Labels, seed: int) -> Gallery:
    """The wrong answers that the model was surest of."""
    lines: dict[str, list[Thumbnail | None]] = {}
    class_names = answers.output.classes
    for label, opposite in ((NO, YES), (YES, NO)):
        for version in (OBSERVED, AT_21):
            wrong = answers[(answers.truth == label) & (answers.predicted == opposite) & (answers.version == version)]
            worst = wrong[np.argsort(-np.abs(wrong.median - label))[:_MISTAKES_PER_LINE]]
            for row, probability in zip(worst.column("row").tolist(), worst.median, strict=True):
                if version == OBSERVED:
                    seen = observed_version(labels, row, colour=True)
                else:
                    seen = faint_versions(labels, row, seed, paper=False)[version]
                assert seen.image is not None  # it was classified
                picture = thumbnail_image(seen.image, measure_source(seen.image, seen.position))
                caption = [labels.id[row], f"P({class_names[YES]}) = {probability:.2f}"]
                heading = f"Labelled {class_names[label]}, {version}"
                lines.setdefault(heading, []).append(Thumbnail(picture, caption))
    return Gallery(lines)


def _paper_table(number: int, rest_of_caption: str, table: Table) -> Item:
    return Item(f"table{number}", f"The paper's Table {number}{rest_of_caption}", table)


def _paper_figure(number: int, rest_of_caption: str, figure: Figure) -> Item:
    return Item(f"figure{number}", f"The paper's figure {number}{rest_of_caption}", figure)


def _paper_items(scheme: _PaperScheme, answers: LabelledAnswers, labels: Labels, seed: int) -> list[Item]:
    """What only the two published classifications get: their numbered tables and figures, and their mistakes."""
    name, table, figure = scheme.output.name, scheme.first_table, scheme.first_figure
    sample = answers.paper_sample()
    by_magnitude = scores.binned_table(sample, scores.magnitude_bins(sample))
    by_size = scores.binned_table(sample, scores.radius_bins(sample))
    pooled = f"All samples together: the originals, with their rnd and max copies to r = {FAINTEST}."
    certainties = (
        f"Secure: the members are within {flags.SECURE_SPREAD}. "
        f"Robust: all below {flags.ROBUST_BELOW} or all above {flags.ROBUST_ABOVE}."
    )
    items = [
        _paper_table(table, f". {pooled} The threshold is the model's own.", scores.member_table(sample)),
        _paper_table(table + 1, ": the median, by r magnitude.", by_magnitude),
        Item(f"{name}_by_size", "The same by measured half-light radius.", by_size),
        Item(f"{name}_secure", certainties, scores.security_table(sample)),
        _paper_figure(figure, ": the scored images that have a magnitude.", score_figures.magnitude_figure(sample)),
        _paper_figure(figure + 1, ", and the reliability diagram.", score_figures.probability_figure(sample)),
        _paper_figure(figure + 2, ": ROC curves and the confusion matrix.", score_figures.roc_figure(sample)),
        _paper_figure(figure + 3, ".", score_figures.trend_figure(by_magnitude)),
    ]
    mistakes = _worst_mistakes(answers, labels, seed)
    if mistakes.rows:
        caption = "The worst mistakes. Some will be wrong labels; none was dropped."
        items.append(Item(f"{name}_mistakes", caption, mistakes))
    return items


def _default_prior_items(answers: LabelledAnswers, title: str) -> tuple[list[Item], list[str]]:
    """What `classify` would give with no options, and lines on it for the page's summary."""
    name, accuracy = answers.output.name, scores.accuracy_table(answers)
    priors = "With the priors that classify uses by default, which suit a magnitude-limited sample"
    items = [
        Item(f"{name}_default_accuracy", f"{priors}. AUC and Right are of the classified galaxies.", accuracy),
        Item(
            f"{name}_default_flags",
            f"{priors}. Purity is for the sample's own mix of classes; completeness counts the unclassified too.",
            scores.flag_table(answers),
        ),
    ]
    lines = [
        f"{title}, {row['Sample']}, with the default priors: {row['Classified']:.1%} classified, and of those "
        f"{row['Right']:.1%} right; AUC {row['AUC']:.3f}."
        for row in accuracy
        if row["View"] == OBSERVED and math.isfinite(row["AUC"])
    ]
    return items, lines


def _other_section(output: Output, predictions: Table, labels: np.ndarray) -> tuple[Section, list[str]]:
    """The section of an output that is not yes or no, and its lines for the page's summary."""
    table = number_scores.score_table(output, predictions, labels)
    if isinstance(output, Category):
        items = [Item(f"{output.name}_scores", "A galaxy with no answer counts as wrong.", table)]
        results = [f"{row['Right']:.1%} right" for row in table]
    else:
        unit = " dex" if isinstance(output, Number) and output.logarithmic else ""
        caption = (
            f"Answers less labels{unit and ', in dex'}. The bias is the median, and the scatter 1.48 times the median "
            "absolute deviation. A label has errors of its own, so fewer than 68% may lie in the interval."
        )
        items = [Item(f"{output.name}_scores", caption, table)]
        if figure := number_scores.answers_figure(output, predictions, labels):
            items.append(Item(f"{output.name}_figure", "The galaxies as observed.", figure))
        results = [
            f"bias {row['Bias']:+.3f}, scatter {row['Scatter']:.3f}, rms {row['RMS']:.3f}{unit}" for row in table
        ]
    lines = [
        f"{output.stem}, {row['Sample']}: {result}, on {row['Galaxies'] - row['No answer']:,} galaxies."
        for row, result in zip(table, results, strict=True)
        if row["View"] == OBSERVED and row["No answer"] < row["Galaxies"]
    ]
    return Section(output.stem, [], items), lines


def _output_section(
    answers: LabelledAnswers, by_default: LabelledAnswers | None, labels: Labels, seed: int
) -> tuple[Section, list[str]]:
    """One yes/no output's section, and its lines for the page's summary. `answers` are for equal classes."""
    name, headline = answers.output.name, scores.headline_table(answers)
    items = [
        Item(
            f"{name}_headline",
            "For equal classes, as below unless it says otherwise: the mean of the two classes' completeness, "
            "and the expected calibration error.",
            headline,
        ),
        Item(
            f"{name}_classes", "Each class. Purity is for the sample's own mix of classes.", scores.class_table(answers)
        ),
    ]
    title = name
    default_lines: list[str] = []
    for scheme in _PAPER_SCHEMES:
        if scheme.output.name == name and by_default is not None:
            title = scheme.title
            default_items, default_lines = _default_prior_items(by_default, title)
            items += default_items + _paper_items(scheme, answers, labels, seed)

    summary = []
    for row in headline:
        accuracy = Fraction.from_row(row, "Balanced accuracy")
        if math.isfinite(accuracy.value):
            summary.append(
                f"{title}, {row['Sample']}, {row['View']}: balanced accuracy {accuracy.value:.3f} "
                f"({accuracy.low:.3f} to {accuracy.high:.3f}) on {row['Galaxies']:,} galaxies."
            )
    return Section(title, [], items), summary + default_lines


def _checks_table(predictions: Table, labels: Labels) -> Table:
    """How the two published classifications agree with each other, and what they make of galaxies between classes."""
    rows = []
    for version in (OBSERVED, AT_21):
        images = predictions[predictions["view"] == version]
        galaxies = labels[np.asarray(images["row"])]
        flag_ltg, flag_edge_on = np.asarray(images["FLAG_LTG"]), np.asarray(images["FLAG_EdgeOn"])
        early, robust_early = flags.is_early(flag_ltg), flag_ltg == flags.ROBUST_ETG
        edge_on = flag_edge_on >= flags.EDGE_ON
        lenticular = (galaxies.targets[LATE_TYPE.name] == NO) & (galaxies.targets[EDGE_ON.name] == YES)
        intermediate = np.abs(galaxies.ttype) <= _INTERMEDIATE_TTYPE
        for name, part, whole in (
            ("Unclassified, of all galaxies", flag_ltg == flags.UNCLASSIFIED, np.ones(len(images), bool)),
            ("Called edge-on, of those called ETG", edge_on, early),
            ("Robust edge-on, of robust ETGs", flag_edge_on == flags.ROBUST_EDGE_ON, robust_early),
            ("Called ETG, of edge-on lenticulars", early, lenticular),
            ("Called edge-on, of edge-on lenticulars", edge_on, lenticular),
            ("Secure, of intermediate T-types (|T| up to 0.5)", flag_ltg >= flags.SECURE_ETG, intermediate),
            ("Called ETG, of intermediate T-types", early, intermediate),
            ("Robust ETG, of intermediate T-types", robust_early, intermediate),
            ("Robust LTG, of intermediate T-types", flag_ltg == flags.ROBUST_LTG, intermediate),
        ):
            if count := int(np.sum(whole)):
                fraction = wilson(np.sum(part & whole), count)
                rows.append({"Check": name, "View": version, "Galaxies": count, **fraction.columns("Share")})
    return rows_table(rows)


def _further_checks(predictions: Table, labels: Labels, types: LabelledAnswers) -> Section:
    caption = "Only discs can be edge-on, so an edge-on ETG should be rare, and a lenticular."
    items = [Item("checks", caption, _checks_table(predictions, labels))]
    population = [
        {"Sample": sample, "View": version, **scores.robust_early_types(group, _DES_ETG_FRACTION)}
        for (sample, version), group in types.by_sample_and_version().items()
        if metrics.has_both_classes(group.truth)
    ]
    if population:
        caption = (
            f"FLAG_LTG = {flags.ROBUST_ETG} with --etg-share {_DES_ETG_FRACTION}, when each sample is reweighted to "
            f"{_DES_ETG_FRACTION:.0%} early types, as DES has."
        )
        items.append(Item("population", caption, rows_table(population)))
    return Section("Further checks", [], items)


def _notices(labels: Labels, left_out: int, has_copies: bool) -> list[str]:
    notices = []
    if left_out:
        notices.append(f"{left_out:,} galaxies that the model was trained on were left out.")
    if mock_samples := sorted(set(labels.sample[labels.mock])):
        notices.append(f"These samples are mock galaxies, not real ones: {', '.join(mock_samples)}.")
    if has_copies:
        notices.append(
            f"Every view but '{OBSERVED}' is an artificial copy of a bright galaxy, in DES's seeing and noise."
        )
    return notices


def build_evaluation(predictions: Table, labels: Labels, model: Model, *, left_out: int, seed: int) -> Page:
    """The page for what `predict_labelled` gave. `left_out` counts the galaxies that the model was trained on."""
    settings, label_rows = model.settings, np.asarray(predictions["row"])
    priors = Priors().for_recipe(settings.recipe).of_yes(np.asarray(predictions["mag_r"]))
    answers, parts = {}, []
    for output in reported(settings.outputs):
        truth = labels.targets[output.name][label_rows]
        if isinstance(output, YesNo):
            labelled = partial(LabelledAnswers.of, predictions, truth, output, settings.members)
            answers[output.name] = labelled()
            if len(answers[output.name]):
                by_default = labelled(priors[output.name]) if output.name in priors else None
                parts.append(_output_section(answers[output.name], by_default, labels, seed))
        elif (known := np.isfinite(truth := number_scores.comparable_labels(output, predictions, truth))).any():
            parts.append(_other_section(output, predictions[known], truth[known]))
    sections = [section for section, _ in parts]
    summary = [
        f"{len(labels):,} galaxies were scored. Balanced accuracies are for equal classes, and count an unclassified "
        "galaxy as wrong. Intervals are 95%.",
        *(line for _, lines in parts for line in lines),
    ]
    return Page(
        title="Evaluation of a faintmorph model",
        notices=_notices(labels, left_out, bool(np.any(predictions["view"] != OBSERVED))),
        summary=summary,
        sections=[*sections, _further_checks(predictions, labels, answers[LATE_TYPE.name])],
        provenance={
            "Model": model.hash,
            "Recipe": settings.recipe,
            "Samples": ", ".join(dict.fromkeys(labels.sample)),
            "Seed": seed,
        },
    )
