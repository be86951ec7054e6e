"""`evaluate`: a model's scores on labelled galaxies that it has never seen."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from faintmorph.api.image_inputs import model_files
from faintmorph.catalogs.arrow import from_astropy
from faintmorph.catalogs.writing import write_table
from faintmorph.evaluation.evaluation_page import build_evaluation
from faintmorph.evaluation.predictions import predict_labelled
from faintmorph.inference.model import Model, load_model
from faintmorph.plotting.page import Page
from faintmorph.runtime.errors import InputError, require_seed
from faintmorph.runtime.folders import write_folder
from faintmorph.runtime.guard import claim_folder, guarded, protect_inputs
from faintmorph.runtime.paths import PathLike, as_list
from faintmorph.runtime.progress import say
from faintmorph.samples.folds import TEST
from faintmorph.samples.labels import Labels, read_labels

_KIND = "evaluation"
_ROW_NUMBER_DIGITS = 4  # so short a number is an id in countless tables, and names no galaxy outside its own


def _unseen(labels: Labels, model: Model, test_fifth: bool, table_names: str) -> tuple[Labels, int]:
    """The galaxies that it is fair to score the model on, and the number that it was trained on."""
    same_id, same_file = np.isin(labels.fingerprints(), model.trained_on()).T
    row_number = np.array([name.isdigit() and len(name) <= _ROW_NUMBER_DIGITS for name in labels.id])
    seen = same_file | (same_id & ~row_number)
    fair = ~seen & (labels.fold == TEST) if test_fifth else ~seen
    if not fair.any():
        cause = "has only galaxies that this model was trained on" if seen.all() else "has no galaxy in the test fifth"
        raise InputError(table_names, f"{cause}, so there is nothing fair to score it on")
    return labels[fair], int(seen.sum())


@guarded
def evaluate(
    labels: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    *,
    images: PathLike | Sequence[PathLike] = (),
    model: PathLike | None = None,
    faint: bool = True,
    test_fifth: bool = False,
    stretch: str | None = None,
    seed: int = 0,
    workers: int | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Page:
    """Score a model on labelled galaxies, as observed and as DES-like faint copies.

    Galaxies that it was trained on are left out, and if there are no others it is refused. Each of its outputs that
    has labels is scored.

    Parameters
    ----------
    labels : path or list of paths
        Label tables, or folders that hold a labels.csv.
    output : path, optional
        A folder for report.html, predictions.fits, each table as ECSV and LaTeX, and each figure as PDF.
    images : path or list of paths
        The fields, for a table that has positions and no column of files. By default, the folder `images` beside it.
    model : path, optional
        A model folder. The default is the shipped model.
    faint : bool
        Score faint copies too, of the galaxies that are not faint already.
    test_fifth : bool
        Score only the test fifth, even of tables that the model was never trained on.
    stretch : {"sdss", "legacy", "efigi", "linear"}, optional
        The stretch of JPEG and PNG images, where their table does not give it.
    seed : int
        The seed of the faint copies.
    workers : int, optional
        The number of processes. The default is one for each core, or one in all for up to 100 galaxies.
    overwrite : bool
        Replace `output` if it exists.
    progress : bool
        Show a progress bar, and print the summary.

    Returns
    -------
    Page
        Its `items` holds every table and figure by name. A notebook shows it as it is.
    """
    require_seed(seed)
    tables, fields = as_list(labels), as_list(images)
    protect_inputs(tables, fields, model_files(model))
    folder = claim_folder(output, _KIND, overwrite=overwrite) if output is not None else None
    opened = load_model(model)
    labelled = read_labels(tables, opened.settings.outputs, stretch=stretch, images=fields)
    protect_inputs(labelled.paths())
    sample, left_out = _unseen(labelled, opened, test_fifth, ", ".join(map(str, tables)))
    predictions = predict_labelled(sample, opened, seed=seed, faint=faint, workers=workers, progress=progress)
    page = build_evaluation(predictions, sample, opened, left_out=left_out, seed=seed)
    lines = [*page.notices, *page.summary]
    if folder:
        with write_folder(folder, _KIND) as scratch:
            page.export(scratch)
            page.write(scratch / "report.html")
            write_table(lambda: [from_astropy(predictions)], scratch / "predictions.fits", {"MODEL": opened.hash})
        lines.append(f"Wrote {Path(folder, 'report.html')}")
    say(progress, *lines)
    return page
