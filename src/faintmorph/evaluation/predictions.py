"""A model's answers on labelled galaxies, as observed and as faint copies."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.table import Table

from faintmorph.catalogs.arrow import to_astropy
from faintmorph.catalogs.columns import unused_name
from faintmorph.evaluation.versions import OBSERVED, UNMADE, Version, can_be_copied, faint_versions, observed_version
from faintmorph.images.files import ImageFile
from faintmorph.images.places import Places
from faintmorph.images.resampling import middle_of
from faintmorph.images.stretches import require_stretch
from faintmorph.inference.model import Model, ModelSettings, load_model
from faintmorph.inference.output_kinds import Category
from faintmorph.inference.outputs import reported
from faintmorph.inference.prediction import answer_columns, with_scaled_sizes
from faintmorph.inference.status import Status
from faintmorph.measure.sources import measure_sources
from faintmorph.pipeline.catalogue import as_table
from faintmorph.pipeline.classifier import BATCH, Classifier, Galaxy
from faintmorph.pipeline.vetting import band_status
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.executors import map_in_order, split_into_tasks, worker_count
from faintmorph.runtime.progress import progress_bar
from faintmorph.samples.labels import Labels

_GALAXIES_PER_TASK = 16
_MOST_IN_ONE_PROCESS = 100  # galaxies: for so few, starting workers takes longer than it saves


class _ImageKey(NamedTuple):
    """Which image a prediction is of."""

    row: int  #: of the labels
    version: str
    magnitude: float
    pixel_scale_arcsec: float
    out_of_range: bool

    @classmethod
    def of(cls, row: int, name: str, version: Version) -> _ImageKey:
        scale = version.image.pixel_scale_arcsec if version.image else None
        return cls(int(row), name, version.magnitude, scale or math.nan, version.out_of_range)


def _predict_batch(classifier: Classifier, observed: Sequence[Version]) -> tuple[np.ndarray, np.ndarray]:
    """The predictions for galaxies of one `_kind`, and whether each can be copied. One measurement serves for both."""
    images = [version.image for version in observed if version.image]
    if images:
        numbers = {image: number for number, image in enumerate(dict.fromkeys(images))}
        x, y = np.array(
            [each.position or middle_of(image.shape) for each, image in zip(observed, images, strict=True)]
        ).T
        places, centred = (
            Places(list(numbers), np.array([numbers[image] for image in images]), x.copy(), y.copy()),
            not observed[0].position,
        )
        with suppress(InputError):
            sources = measure_sources(places, centred=centred)
            copyable = can_be_copied(places, sources.measured, centred=centred)
            return classifier.measured(places, sources, centred=centred)["predictions"], copyable
    if len(observed) == 1:
        return classifier.refused(1, Status.UNREADABLE)["predictions"], np.ones(1, bool)
    predictions, copyable_each = zip(*(_predict_batch(classifier, [version]) for version in observed), strict=True)
    return np.concatenate(predictions), np.concatenate(copyable_each)


def _kind(version: Version) -> tuple[int, bool]:
    """Galaxies are classified together if they agree in their number of bands, and in whether they have positions."""
    return len(version.image.bands) if version.image else 0, not version.position


def _predict_rows(
    labels: Labels, rows: np.ndarray, model_folder: Path, seed: int, faint: bool
) -> tuple[list[_ImageKey], np.ndarray]:
    """One task: the predictions for every version of these galaxies, which are these `rows` of all the labels."""
    model = load_model(model_folder)
    classifier, colour = Classifier(model), model.settings.input.colour
    observed = [observed_version(labels, row, colour=colour) for row in range(len(labels))]
    runs = [list(run) for _, run in groupby(observed, _kind)]
    batches = [run[span] for run in runs for span in split_into_tasks(len(run), BATCH)]
    parts, copyable = zip(*(_predict_batch(classifier, batch) for batch in batches), strict=True)
    keys = [_ImageKey.of(row, OBSERVED, version) for row, version in zip(rows, observed, strict=True)]

    def copies() -> Iterator[Galaxy]:
        for row in np.flatnonzero(np.concatenate(copyable) & faint).tolist():
            versions = faint_versions(labels, row, seed) if observed[row].image else UNMADE
            for name, version in versions.items():
                keys.append(_ImageKey.of(rows[row], name, version))
                yield Galaxy(version.image, version.position, version.fwhm)

    predictions = np.concatenate([*parts, classifier.each(copies(), errors={})["predictions"]])
    # A copy of an infrared image shows infrared light, whatever its own bands are called.
    bits = {
        row: band_status(each.image.band_names if each.image else ()) for row, each in zip(rows, observed, strict=True)
    }
    predictions["status"] |= np.array([bits[key.row] for key in keys], predictions["status"].dtype)
    return keys, predictions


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
    rows, versions, magnitudes, scales, out_of_range = map(np.array, zip(*keys, strict=True))
    labels = labels[rows]
    predictions["status"][out_of_range] ^= Status.UNREADABLE | Status.OUT_OF_RANGE  # they had no image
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
    columns = with_scaled_sizes(answer_columns(predictions, settings), settings, scales.astype(np.float32), "arcsec")
    for column in to_astropy(as_table(columns.values())).itercols():
        answers[unused_name(column.name, [*leading, *trailing, *answers], "_ANSWER")] = column
    truths: dict[str, np.ndarray] = {}
    for name, values in _label_columns(labels, settings).items():
        truths[unused_name(name, [*leading, *trailing, *answers, *truths], "_LABEL")] = values
    return Table({**leading, **truths, **answers, **trailing})[np.argsort(rows, kind="stable")]


def answer_name(predictions: Table, column: str) -> str:
    """What a column of the catalogue is called in the table of `predict_labelled`."""
    return renamed if (renamed := f"{column}_ANSWER") in predictions.colnames else column


def _task_rows(labels: Labels) -> list[np.ndarray]:
    """A field's galaxies make one task, so that its stars are measured once, and go from the bottom up."""
    stamps = np.flatnonzero(~labels.shares_file)
    tasks = [stamps[span] for span in split_into_tasks(len(stamps), _GALAXIES_PER_TASK)]
    fields = defaultdict(list)
    for row in np.flatnonzero(labels.shares_file):
        fields[labels.file[row], labels.tile[row] and labels.tile[row].name].append(row)  # a file may hold several
    for rows in map(np.array, fields.values()):
        tasks.append(rows[np.lexsort((labels.dec[rows], labels.y[rows]))])
    return tasks


def predict_labelled(
    labels: Labels, model: Model, *, seed: int, faint: bool, workers: int | None, progress: bool
) -> Table:
    """One row for each version of each galaxy, with each output's label and its columns of the catalogue.

    Probabilities and flags are for equal classes. The column `row` indexes `labels`. A label whose name is taken,
    as a number's is by its answer, ends in `_LABEL`. An answer whose name is that of one of the table's fixed columns,
    such as `radius`, ends in `_ANSWER`.
    """
    for file, stretch in zip(labels.file, labels.stretch, strict=True):
        if ImageFile(Path(file)).is_picture:
            require_stretch(file, stretch)
    tasks: list[Any] = [
        partial(_predict_rows, labels[rows], rows, model.folder, seed, faint) for rows in _task_rows(labels)
    ]
    processes = worker_count(workers) if workers or len(labels) > _MOST_IN_ONE_PROCESS else 1
    keys, parts = [], []
    with progress_bar("Scoring", len(tasks), show=progress) as advance:
        for task_keys, predictions in map_in_order(tasks, workers=processes, advance=advance):
            keys += task_keys
            parts.append(predictions)
    return _prediction_table(labels, keys, np.concatenate(parts), model.settings)
