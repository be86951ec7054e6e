"""The one way from pixels to a prediction: measure, cut, preprocess, predict.

Every mode of `classify` takes it, as do `evaluate` and the galaxies that `report` injects. They differ only in where
the positions come from.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from faintmorph.images.limits import MAX_RADIUS
from faintmorph.images.multiband import MultibandImage
from faintmorph.images.resampling import Stamp
from faintmorph.inference.batch import StampBatch
from faintmorph.inference.model import Model
from faintmorph.inference.prediction import empty_predictions, predict
from faintmorph.inference.status import Status
from faintmorph.measure.petrosian import Measurement
from faintmorph.measure.sources import Position, measure_source

_BATCH = 64  # galaxies: few enough for their stamps to stay in the processor's cache
_MIN_RADIUS = 0.5  # pixels
_NOMINAL_RADIUS = 4.0  # with no source to measure, a stamp cut by this still tells blank sky from a masked centre


@dataclass
class _Queue:
    """Galaxies with the same number of bands, cut and waiting to be predicted."""

    rows: list[int] = field(default_factory=list)
    stamps: list[list[Stamp]] = field(default_factory=list)
    radii: list[float] = field(default_factory=list)


class Classifier:
    """Takes galaxies one at a time, keeps only their small stamps, and predicts them in batches.

    `bands` are those that every image should have.
    """

    def __init__(self, model: Model, bands: Sequence[str] = ()) -> None:
        self._model, self._bands = model, bands
        self._statuses: list[int] = []
        self._magnitudes: list[float] = []
        self._queues: dict[int, _Queue] = {}
        self._finished: list[tuple[list[int], np.ndarray]] = []

    def skip(self, status: int, magnitude: float = math.nan) -> None:
        """Add a row that has nothing to look at."""
        self._statuses.append(status)
        self._magnitudes.append(magnitude)

    def add(
        self, image: MultibandImage, position: Position | None = None, radius: float | None = None, measure: bool = True
    ) -> Measurement:
        """Add the galaxy at `position`, or with none the one at the centre of a postage stamp.

        `radius` is its half-light radius in pixels, if a catalogue gives one. Then `measure` may be false, which leaves
        its magnitude unknown.
        """
        status = Status.MISSING_BAND if image.lacks_any(self._bands) else 0
        found = Measurement(*(position or (math.nan, math.nan)), math.nan, math.nan, math.nan)
        if radius is not None and not _MIN_RADIUS < radius <= min(MAX_RADIUS, max(image.shape)):
            self.skip(status | Status.BAD_RADIUS)
            return found
        if measure or radius is None:
            found = measure_source(image, position)
        if radius is not None:
            found = replace(found, radius=radius)

        settings = self._model.settings.input
        width = settings.field * (found.radius if found.radius > 0 else _NOMINAL_RADIUS)
        stamps = image.cut(found.x, found.y, width, settings.size)
        queue = self._queues.setdefault(len(stamps), _Queue())
        queue.rows.append(len(self._statuses))
        queue.stamps.append(stamps)
        queue.radii.append(found.radius if found.radius > 0 else math.nan)
        self.skip(status, image.magnitude(found.flux))
        if len(queue.rows) == _BATCH:
            self._predict(self._queues.pop(len(stamps)))
        return found

    def _predict(self, queue: _Queue) -> None:
        predictions = predict(self._model, StampBatch.of(queue.stamps, queue.radii))
        unmeasured = np.isnan(predictions["radius"]) & (predictions["status"] & Status.CENTRE_MASKED == 0)
        predictions["status"][unmeasured] = Status.BLANK_SKY
        predictions["answers"][unmeasured] = np.nan
        self._finished.append((queue.rows, predictions))

    def predictions(self) -> np.ndarray:
        """Every row so far, in order; see `empty_predictions`."""
        while self._queues:
            self._predict(self._queues.popitem()[1])
        predictions = empty_predictions(self._model.settings, len(self._statuses))
        for rows, part in self._finished:
            predictions[rows] = part
        predictions["status"] |= np.array(self._statuses, np.int32)
        predictions["magnitude"] = self._magnitudes
        return predictions


def classify_positions(
    model: Model,
    image: MultibandImage,
    x: np.ndarray,
    y: np.ndarray,
    radii: np.ndarray | None,
    *,
    measure: bool,
    bands: Sequence[str],
) -> np.ndarray:
    """Predictions for the galaxies of one tile. They are taken from the bottom up, so that each row is decoded once."""
    classifier = Classifier(model, bands)
    order = np.argsort(y if radii is None else y - radii * model.settings.input.field / 2)
    for row in order:
        classifier.add(image, (x[row], y[row]), None if radii is None else float(radii[row]), measure)
    return classifier.predictions()[np.argsort(order)]
