"""A model's answers on labelled galaxies, as observed and as faint copies."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

from faintmorph.catalogs.arrow import to_astropy
from faintmorph.images.files import ImageFile
from faintmorph.images.multiband import MultibandImage, load_file
from faintmorph.images.stretches import require_stretch
from faintmorph.inference.model import Model, load_model
from faintmorph.inference.prediction import answer_columns
from faintmorph.inference.status import Status
from faintmorph.pipeline.catalogue import as_table
from faintmorph.pipeline.classifier import Classifier
from faintmorph.redshifting.simulation import Conditions
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.executors import map_in_order, worker_count
from faintmorph.runtime.progress import progress_bar
from faintmorph.samples import standard_copies
from faintmorph.samples.labels import Labels
from faintmorph.samples.paper_copies import load_labelled, paper_pair

OBSERVED, AT_21, CROWDED = "as observed", "at r = 21", "at r = 21, crowded"
FAINTEST = 21.5  #: the paper trains a magnitude deeper than it scores

_GALAXIES_PER_TASK = 16


def galaxy_versions(
    labels: Labels, row: int, seed: int, *, faint: bool, colour: bool
) -> dict[str, tuple[MultibandImage | None, float]]:
    """A galaxy as observed, as the paper's `rnd` and `max` copies, and at r = 21, each with its magnitude if known.

    The draws depend only on the seed and the id, so every model is scored on the same images. None could not be made.
    """
    result: dict[str, tuple[MultibandImage | None, float]] = {OBSERVED: (None, math.nan)}
    result |= dict.fromkeys((AT_21, CROWDED), (None, standard_copies.MAGNITUDE)) if faint else {}
    try:
        result[OBSERVED] = (load_file(Path(labels.file[row]), stretch=labels.stretch[row], colour=colour), math.nan)
        if faint:
            source, rng = load_labelled(labels, row), np.random.default_rng([seed, *labels.id[row].encode()])
            for name, copy in zip((AT_21, CROWDED), standard_copies.standard_copies(source, rng), strict=True):
                result[name] = (copy.centred(), standard_copies.MAGNITUDE)
            pair = paper_pair(source, labels.z[row], labels.targets["ltg"][row], Conditions(), rng)
            result |= {name: (copy.centred(), mag) for name, (copy, mag) in pair.items() if mag < FAINTEST}
    except InputError:
        pass  # what is missing stays None, and is scored as unclassified
    return result


def _predict_rows(labels: Labels, first: int, folder: Path, seed: int, faint: bool) -> tuple[list[Any], np.ndarray]:
    model = load_model(folder)
    batch, rows = Classifier(model), []
    for row in range(len(labels)):
        for name, (galaxy, magnitude) in galaxy_versions(
            labels, row, seed, faint=faint, colour=model.settings.input.colour
        ).items():
            rows.append((first + row, name, magnitude))
            if galaxy is None:
                batch.skip(Status.UNREADABLE)
            else:
                batch.add(galaxy)
    return rows, batch.predictions()


def predict_labelled(
    labels: Labels, model: Model, *, seed: int, faint: bool, workers: int | None, progress: bool
) -> Table:
    """One row for each view of each galaxy: its labels beside the catalogue's columns. `row` indexes `labels`."""
    for file, stretch in zip(labels.file, labels.stretch, strict=True):
        if ImageFile(Path(file)).is_picture:
            require_stretch(file, stretch)
    starts = range(0, len(labels), _GALAXIES_PER_TASK)
    tasks: list[Any] = [
        partial(_predict_rows, labels[at : at + _GALAXIES_PER_TASK], at, model.folder, seed, faint) for at in starts
    ]
    with progress_bar("Scoring", len(tasks), show=progress) as advance:
        count = worker_count(workers) if workers or len(labels) > 100 else 1
        parts = list(map_in_order(tasks, workers=count, advance=advance))
    row, view, magnitude = map(np.array, zip(*(each for rows, _ in parts for each in rows), strict=True))
    predictions, own = np.concatenate([predictions for _, predictions in parts]), labels[row]
    table = Table({name: getattr(own, name).astype(str) for name in ("id", "sample", "survey")})
    table.update(
        {"row": row, "view": view, "mag_r": np.where(np.isnan(magnitude), predictions["magnitude"], magnitude)}
    )
    table.update({**own.targets, "ttype": own.ttype})
    table.update(to_astropy(as_table(answer_columns(predictions, model.settings).values())))
    table.update({"radius": predictions["radius"], "SNR": predictions["snr"], "STATUS": predictions["status"]})
    return table
