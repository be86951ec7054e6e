"""`evaluate`: a model's scores on labelled galaxies that it has never seen."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from faintmorph.catalogs.arrow import from_astropy
from faintmorph.catalogs.writing import write_table
from faintmorph.evaluation.evaluation_page import further_checks, scheme_section
from faintmorph.evaluation.predictions import predict_labelled
from faintmorph.evaluation.scores import Scored
from faintmorph.inference.model import Model, load_model
from faintmorph.inference.outputs import SCHEME_NAMES
from faintmorph.plotting.page import Page
from faintmorph.runtime.atomic import atomic_write, check_output
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.paths import PathLike, as_list
from faintmorph.runtime.progress import say
from faintmorph.samples.folds import TEST
from faintmorph.samples.labels import Labels, read_labels


def _unseen(labels: Labels, model: Model, test_fifth: bool, names: str) -> tuple[Labels, list[str]]:
    seen = np.isin(labels.fingerprints(), model.trained_on()).any(axis=1)
    kept = ~seen & ((labels.fold == TEST) | (not test_fifth))
    if not kept.any():
        cause = "has only galaxies that this model was trained on" if seen.all() else "has no galaxy in the test fifth"
        raise InputError(names, f"{cause}, so there is nothing fair to score it on")
    return labels[kept], [f"{seen.sum():,} galaxies that the model was trained on were left out."] * bool(seen.any())


def evaluate(
    labels: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    *,
    model: PathLike | None = None,
    faint: bool = True,
    test_fifth: bool = False,
    stretch: str | None = None,
    seed: int = 0,
    workers: int | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Page:
    """Score a model on labelled galaxies, as observed and, with `faint`, as DES-like faint copies.

    Galaxies that it was trained on are left out, and if there are no others it is refused. The folder `output` gets
    report.html, predictions.fits, each table as ECSV and LaTeX, and each figure as PDF.
    """
    folder = check_output(output, overwrite=overwrite, folder=True) if output is not None else None
    opened, tables = load_model(model), as_list(labels)
    sample, notices = _unseen(read_labels(tables, stretch=stretch), opened, test_fifth, ", ".join(map(str, tables)))
    predictions = predict_labelled(sample, opened, seed=seed, faint=faint, workers=workers, progress=progress)
    scored = {scheme: Scored.of(predictions, scheme, opened.settings) for scheme in SCHEME_NAMES}
    sections = [scheme_section(each, sample, seed) for each in scored.values() if len(each)]
    summary = [
        f"{section.title}, {row['Sample']}, {row['View']}: balanced accuracy {row['Balanced accuracy']:.3f} "
        f"({row['95% from']:.3f} to {row['to']:.3f}) on {row['Galaxies']:,} galaxies."
        for section in sections
        for row in section.items[0].content  # type: ignore[union-attr]
        if np.isfinite(row["Balanced accuracy"])
    ]
    mock = sorted(set(sample.sample[sample.mock]))
    notices += [f"These samples are mock galaxies, not real ones: {', '.join(mock)}."] * bool(mock)
    notices += [
        "Every view but 'as observed' is an artificial copy of a bright galaxy, in DES's seeing and noise."
    ] * faint
    page = Page(
        "Evaluation of a faintmorph model",
        notices,
        [f"{len(sample):,} galaxies were scored. An unclassified one counts as wrong. Intervals are 95%.", *summary],
        [*sections, further_checks(predictions, scored)],
        {
            "Model": opened.hash,
            "Recipe": opened.settings.recipe,
            "Samples": ", ".join(dict.fromkeys(sample.sample)),
            "Seed": seed,
        },
    )
    if folder:
        with atomic_write(folder) as scratch:
            page.export(scratch)
            page.write(scratch / "report.html")
            write_table(lambda: [from_astropy(predictions)], scratch / "predictions.fits", {"MODEL": opened.hash})
    say(progress, *notices, *page.summary, *([f"Wrote {Path(folder, 'report.html')}"] if folder else []))
    return page
