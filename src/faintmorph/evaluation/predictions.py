"""A model's answers on labelled galaxies, as observed and as faint copies."""

import math
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.table import Table

from faintmorph.catalogs.arrow import to_astropy
from faintmorph.catalogs.columns import unused_name
from faintmorph.images.files import ImageFile
from faintmorph.images.multiband import MultibandImage
from faintmorph.images.stretches import require_stretch
from faintmorph.inference.model import Model, ModelSettings, load_model
from faintmorph.inference.outputs import LATE_TYPE, Category, reported
from faintmorph.inference.prediction import answer_columns
from faintmorph.inference.status import Status
from faintmorph.measure.boxes import Position
from faintmorph.pipeline.catalogue import as_table
from faintmorph.pipeline.classifier import Classifier
from faintmorph.redshifting.simulation import Conditions
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.executors import map_in_order, split_into_tasks, worker_count
from faintmorph.runtime.progress import progress_bar
from faintmorph.samples import standard_copies
from faintmorph.samples.labelled_images import load_labelled, load_labelled_image
from faintmorph.samples.labels import Labels
from faintmorph.samples.paper_copies import paper_pair

#: The versions of a galaxy, besides the "rnd" and "max" copies of Vega-Ferrero et al. (2021). Tables call them views.
OBSERVED, AT_21, CROWDED = "as observed", "at r = 21", "at r = 21, crowded"
FAINTEST = 21.5  #: Vega-Ferrero et al. (2021) train a magnitude deeper than this, but score only to here

_GALAXIES_PER_TASK = 16
_MOST_IN_ONE_PROCESS = 100  # galaxies: for so few, starting workers takes longer than it saves


class Version(NamedTuple):
    """A galaxy as observed, or one faint copy of it."""

    image: MultibandImage | None  #: None if it could not be read or made
    magnitude: float = math.nan  #: the r magnitude that a copy was given
    position: Position | None = None  #: of the galaxy, if it is not at the centre


class _ImageKey(NamedTuple):
    """Which image a prediction is of."""

    row: int  #: of the labels
    version: str
    magnitude: float


def galaxy_versions(labels: Labels, row: int, seed: int, *, faint: bool, colour: bool) -> dict[str, Version]:
    """A galaxy as observed and, with `faint`, at r = 21 and as its "rnd" and "max" copies, by those names.

    The random draws depend only on the seed and the id, so every model is scored on the same images.
    """
    versions = {OBSERVED: Version(None)}
    if faint:
        versions[AT_21] = versions[CROWDED] = Version(None, standard_copies.MAGNITUDE)
    try:
        image, position = load_labelled_image(labels, row, colour=colour)
        versions[OBSERVED] = Version(image, position=position)
        if faint:
            original, rng = load_labelled(labels, row), np.random.default_rng([seed, *labels.id[row].encode()])
            for name, copy in zip((AT_21, CROWDED), standard_copies.standard_copies(original, rng), strict=True):
                versions[name] = Version(copy.centred(), standard_copies.MAGNITUDE)
            pair = paper_pair(original, labels.z[row], labels.targets[LATE_TYPE.name][row], Conditions(), rng)
            for name, (copy, magnitude) in pair.items():
                if magnitude < FAINTEST:
                    versions[name] = Version(copy.centred(), magnitude)
    except InputError:
        pass  # a version that is left without an image is scored as unclassified
    return versions


def _predict_rows(
    labels: Labels, first_row: int, model_folder: Path, seed: int, faint: bool
) -> tuple[list[_ImageKey], np.ndarray]:
    """One task: the predictions for every version of these galaxies, which start at `first_row` of all the labels."""
    model = load_model(model_folder)
    classifier, keys = Classifier(model), []
    for row in range(len(labels)):
        versions = galaxy_versions(labels, row, seed, faint=faint, colour=model.settings.input.colour)
        for name, version in versions.items():
            keys.append(_ImageKey(first_row + row, name, version.magnitude))
            if version.image is None:
                classifier.skip(Status.UNREADABLE)
            else:
                classifier.add(version.image, version.position)
    return keys, classifier.predictions()


def _label_columns(labels: Labels, settings: ModelSettings) -> dict[str, np.ndarray]:
    """Each output's labels, and the T-types. A category's are its values, as text."""
    columns = {}
    for output in reported(settings.outputs):
        values = labels.targets[output.name]
        if isinstance(output, Category):
            values = np.array([output.values[int(index)] if math.isfinite(index) else "" for index in values])
        columns[output.name] = values
    columns.setdefault("ttype", labels.ttype)
    return columns


def _prediction_table(labels: Labels, keys: list[_ImageKey], predictions: np.ndarray, settings: ModelSettings) -> Table:
    """The table of `predict_labelled`."""
    rows, versions, magnitudes = map(np.array, zip(*keys, strict=True))
    labels = labels[rows]
    leading = {
        "id": labels.id.astype(str),
        "sample": labels.sample.astype(str),
        "survey": labels.survey.astype(str),
        "row": rows,
        "view": versions,
        "mag_r": np.where(np.isnan(magnitudes), predictions["magnitude"], magnitudes),
    }
    trailing = {"radius": predictions["radius"], "SNR": predictions["snr"], "STATUS": predictions["status"]}

    # Users name their own outputs, and FITS does not tell names apart by letter case.
    answers: dict[str, Any] = {}
    for column in to_astropy(as_table(answer_columns(predictions, settings).values())).itercols():
        answers[unused_name(column.name, [*leading, *trailing, *answers], "_ANSWER")] = column
    truths: dict[str, np.ndarray] = {}
    for name, values in _label_columns(labels, settings).items():
        truths[unused_name(name, [*leading, *trailing, *answers, *truths], "_LABEL")] = values
    return Table({**leading, **truths, **answers, **trailing})


def predict_labelled(
    labels: Labels, model: Model, *, seed: int, faint: bool, workers: int | None, progress: bool
) -> Table:
    """One row for each version of each galaxy, with each output's label and its columns of the catalogue.

    The column `row` indexes `labels`. A label whose name is taken, as a number's is by its answer, ends in `_LABEL`.
    An answer whose name is that of one of the table's fixed columns, such as `radius`, ends in `_ANSWER`.
    """
    for file, stretch in zip(labels.file, labels.stretch, strict=True):
        if ImageFile(Path(file)).is_picture:
            require_stretch(file, stretch)
    tasks: list[Any] = [
        partial(_predict_rows, labels[rows], rows.start, model.folder, seed, faint)
        for rows in split_into_tasks(len(labels), _GALAXIES_PER_TASK)
    ]
    processes = worker_count(workers) if workers or len(labels) > _MOST_IN_ONE_PROCESS else 1
    keys, parts = [], []
    with progress_bar("Scoring", len(tasks), show=progress) as advance:
        for task_keys, predictions in map_in_order(tasks, workers=processes, advance=advance):
            keys += task_keys
            parts.append(predictions)
    return _prediction_table(labels, keys, np.concatenate(parts), model.settings)
