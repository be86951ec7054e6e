"""`evaluate`: a model's scores on labelled galaxies that it has never seen."""

import numpy as np
from astropy.table import Table

from faintmorph.analysis.intervals import wilson
from faintmorph.evaluation import scores
from faintmorph.evaluation.predictions import AT_21, OBSERVED, galaxy_versions
from faintmorph.evaluation.scores import Scored
from faintmorph.inference.flags import is_early
from faintmorph.plotting.page import Gallery, Item, Section, Thumbnail, rows_table
from faintmorph.plotting.thumbnails import thumbnail_image
from faintmorph.samples.labels import Labels

_TITLES = {"ltg": "Early against late type", "edge_on": "Edge-on against the rest"}
_PAPER = {"ltg": (1, 2, 3, 4, 5, 6), "edge_on": (3, 4, 7, 8, 9, 10)}  # two tables, then four figures
_DES_ETG_SHARE = 0.12
_MISTAKES = 7


def _mistakes(scored: Scored, labels: Labels, seed: int) -> Gallery:
    """The wrong answers that the model was surest of."""
    rows: dict[str, list[Thumbnail | None]] = {}
    names = scores.CLASSES[scored.scheme]
    for kind in (0, 1):
        for view in (OBSERVED, AT_21):
            wrong = scored[(scored.truth == kind) & (scored.called == 1 - kind) & (scored.column("view") == view)]
            for at in np.argsort(-np.abs(wrong.median - kind))[:_MISTAKES]:
                row = int(wrong.column("row")[at])
                galaxy, _ = galaxy_versions(labels, row, seed, faint=view != OBSERVED, colour=True)[view]
                assert galaxy is not None
                lines = [labels.id[row], f"P({names[1]}) = {wrong.median[at]:.2f}"]
                rows.setdefault(f"Labelled {names[kind]}, {view}", []).append(Thumbnail(thumbnail_image(galaxy), lines))
    return Gallery(rows)


def scheme_section(scored: Scored, labels: Labels, seed: int) -> Section:
    scheme, paper = scored.scheme, scored.papers_sample()
    number = _PAPER[scheme]
    by_magnitude = scores.binned_table(paper, scores.magnitude_bins(paper))
    pool = "All samples together: the originals, with their rnd and max copies to r = 21.5."
    items = [
        Item(
            f"{scheme}_headline",
            "The mean of the two classes' completeness, and the expected calibration error.",
            scores.headline_table(scored),
        ),
        Item(
            f"{scheme}_classes",
            "Each class. Purity is for the sample's own mix of classes.",
            scores.class_table(scored),
        ),
        Item(
            f"table{number[0]}",
            f"The paper's Table {number[0]}. {pool} The threshold is the model's own.",
            scores.member_table(paper),
        ),
        Item(f"table{number[1]}", f"The paper's Table {number[1]}: the median, by r magnitude.", by_magnitude),
        Item(
            f"{scheme}_by_size",
            "The same by measured half-light radius.",
            scores.binned_table(paper, scores.radius_bins(paper)),
        ),
        Item(
            f"{scheme}_secure",
            "Secure: the members are within 0.3. Robust: all below 0.3 or all above 0.7.",
            scores.security_table(paper),
        ),
        Item(
            f"figure{number[2]}",
            f"The paper's figure {number[2]}: the scored images that have a magnitude.",
            scores.magnitude_figure(paper),
        ),
        Item(
            f"figure{number[3]}",
            f"The paper's figure {number[3]}, and the reliability diagram.",
            scores.probability_figure(paper),
        ),
        Item(
            f"figure{number[4]}",
            f"The paper's figure {number[4]}: ROC curves and the confusion matrix.",
            scores.roc_figure(paper),
        ),
        Item(f"figure{number[5]}", f"The paper's figure {number[5]}.", scores.trend_figure(by_magnitude)),
    ]
    if (gallery := _mistakes(scored, labels, seed)).rows:
        items.append(
            Item(f"{scheme}_mistakes", "The worst mistakes. Some will be wrong labels; none was dropped.", gallery)
        )
    return Section(_TITLES[scheme], [], items)


def further_checks(predictions: Table, scored: dict[str, Scored]) -> Section:
    checks = []
    for view in (OBSERVED, AT_21):
        rows = predictions[predictions["view"] == view]
        ltg, edge_on = np.asarray(rows["FLAG_LTG"]), np.asarray(rows["FLAG_EdgeOn"])
        early, between = is_early(ltg), np.abs(rows["ttype"]) <= 0.5
        lenticular = (rows["ltg"] == 0) & (rows["edge_on"] == 1)
        for name, among, hit in (
            ("Unclassified, of all galaxies", ltg == ltg, ltg < 0),
            ("Called edge-on, of those called ETG", early, edge_on > 0),
            ("Robust edge-on, of robust ETGs", ltg == 4, edge_on == 3),
            ("Called ETG, of edge-on lenticulars", lenticular, early),
            ("Called edge-on, of edge-on lenticulars", lenticular, edge_on > 0),
            ("Secure, of intermediate T-types (|T| up to 0.5)", between, ltg >= 2),
            ("Called ETG, of intermediate T-types", between, early),
            ("Robust ETG, of intermediate T-types", between, ltg == 4),
            ("Robust LTG, of intermediate T-types", between, ltg == 5),
        ):
            if count := int(np.sum(among)):
                share = wilson(np.sum(hit[among]), count)
                checks.append({"Check": name, "View": view, "Galaxies": count, **share.columns("Share")})
    items = [
        Item(
            "checks",
            "Only discs can be edge-on, so an edge-on ETG should be rare, and a lenticular.",
            rows_table(checks),
        )
    ]
    population = [
        {"Sample": name, "View": view, **scores.robust_early_types(part, _DES_ETG_SHARE)}
        for (name, view), part in scores.groups(scored["ltg"]).items()
        if 0 < part.truth.sum() < len(part)
    ]
    if population:
        caption = "FLAG_LTG = 4 with --etg-share 0.12, when each sample is reweighted to 12% early types, as DES has."
        items.append(Item("population", caption, rows_table(population)))
    return Section("Further checks", [], items)
