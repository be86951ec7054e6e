"""A model's answers on labelled galaxies, as observed and as faint copies."""

import math
from collections.abc import Iterator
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
from faintmorph.inference.output_kinds import Category
from faintmorph.inference.outputs import LATE_TYPE, reported
from faintmorph.inference.prediction import answer_columns, with_scaled_sizes
from faintmorph.inference.status import Status
from faintmorph.measure.boxes import Position
from faintmorph.measure.sources import measure_source
from faintmorph.pipeline.catalogue import as_table
from faintmorph.pipeline.classifier import Classifier, Galaxy
from faintmorph.pipeline.vetting import CENTRE_RADII
from faintmorph.redshifting.observation import Observation
from faintmorph.redshifting.simulation import Conditions
from faintmorph.runtime.errors import InputError, SettingError
from faintmorph.runtime.executors import map_in_order, split_into_tasks, worker_count
from faintmorph.runtime.progress import progress_bar
from faintmorph.samples import standard_copies
from faintmorph.samples.labelled_images import load_labelled, load_labelled_image
from faintmorph.samples.labels import Labels
from faintmorph.samples.paper_copies import OutOfRangeError, paper_pair

#: The versions of a galaxy, besides the "rnd" and "max" copies of Vega-Ferrero et al. (2021). Tables call them views.
OBSERVED, AT_21, CROWDED = "as observed", "at r = 21", "at r = 21, crowded"
FAINTEST = 21.5  #: Vega-Ferrero et al. (2021) train a magnitude deeper than this, but score only to here

_FAINTEST_ORIGINAL = 19.0  # a fainter galaxy has too much noise and seeing of its own to be copied

_GALAXIES_PER_TASK = 16
_MOST_IN_ONE_PROCESS = 100  # galaxies: for so few, starting workers takes longer than it saves


class Version(NamedTuple):
    """A galaxy as observed, or one faint copy of it."""

    image: MultibandImage | None  #: None if it could not be read or made
    magnitude: float = math.nan  #: the r magnitude that a copy was given
    position: Position | None = None  #: of the galaxy, if it is not at the centre
    fwhm: float = math.nan  #: of a copy's PSF, in pixels
    out_of_range: bool = False  #: it could not be made, since the galaxy's redshift or band has no k+e correction

    @classmethod
    def of_copy(cls, copy: Observation, magnitude: float) -> "Version":
        fwhm_arcsec = copy.fwhm_arcsec.get(copy.bands[copy.reference], math.nan)
        return cls(copy.centred(), magnitude, fwhm=fwhm_arcsec / (copy.pixel_scale_arcsec or math.nan))


class _ImageKey(NamedTuple):
    """Which image a prediction is of."""

    row: int  #: of the labels
    version: str
    magnitude: float
    pixel_scale_arcsec: float
    out_of_range: bool


def _can_be_copied(image: MultibandImage, position: Position | None) -> bool:
    """Not if the galaxy is faint already, or if what lies at its position is the edge of another."""
    source = measure_source(image, position)
    elsewhere = position is not None and math.dist(position, (source.x, source.y)) > CENTRE_RADII * source.radius
    return not (elsewhere or image.magnitude(source.flux) > _FAINTEST_ORIGINAL)


def galaxy_versions(labels: Labels, row: int, seed: int, *, faint: bool, colour: bool) -> dict[str, Version]:
    """A galaxy as observed and, with `faint`, at r = 21 and as its "rnd" and "max" copies, by those names.

    A galaxy that is faint already gets no copies. The random draws depend only on the seed and the id, so every model
    is scored on the same images.
    """
    versions = {OBSERVED: Version(None)}
    if faint:
        versions[AT_21] = versions[CROWDED] = Version(None, standard_copies.MAGNITUDE)
    try:
        image, position = load_labelled_image(labels, row, colour=colour)
        versions[OBSERVED] = Version(image, position=position)
        if faint and not _can_be_copied(image, position):
            return {OBSERVED: versions[OBSERVED]}
        if faint:
            original, rng = load_labelled(labels, row), np.random.default_rng([seed, *labels.id[row].encode()])
            for name, copy in zip((AT_21, CROWDED), standard_copies.standard_copies(original, rng), strict=True):
                versions[name] = Version.of_copy(copy, standard_copies.MAGNITUDE)
            pair = paper_pair(original, labels.z[row], labels.targets[LATE_TYPE.name][row], Conditions(), rng)
            for name, (copy, magnitude) in pair.items():
                if magnitude < FAINTEST:
                    versions[name] = Version.of_copy(copy, magnitude)
    except OutOfRangeError:
        versions["rnd"] = versions["max"] = Version(None, out_of_range=True)
    except (InputError, SettingError):
        pass  # a version that is left without an image is scored as unclassified
    return versions


def _predict_rows(
    labels: Labels, rows: np.ndarray, model_folder: Path, seed: int, faint: bool
) -> tuple[list[_ImageKey], np.ndarray]:
    """One task: the predictions for every version of these galaxies, which are these `rows` of all the labels."""
    model = load_model(model_folder)
    keys = []

    def galaxies() -> Iterator[Galaxy]:
        for row in range(len(labels)):
            versions = galaxy_versions(labels, row, seed, faint=faint, colour=model.settings.input.colour)
            for name, version in versions.items():
                scale = version.image.pixel_scale_arcsec if version.image else None
                keys.append(_ImageKey(int(rows[row]), name, version.magnitude, scale or math.nan, version.out_of_range))
                yield Galaxy(version.image, version.position, version.fwhm)

    return keys, Classifier(model).each(galaxies(), errors={})["predictions"]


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
    predictions["status"][out_of_range] = Status.OUT_OF_RANGE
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
    for file in dict.fromkeys(labels.file[labels.shares_file]):
        rows = np.flatnonzero(labels.shares_file & (labels.file == file))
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
