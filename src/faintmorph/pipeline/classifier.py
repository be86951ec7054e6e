"""The one way from pixels to a prediction: measure, vet, cut, preprocess, predict.

Every mode of `classify` takes it, as do `evaluate` and the galaxies that `report` injects. They differ only in where
the positions come from.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from faintmorph.images.multiband import MultibandImage
from faintmorph.images.resampling import Stamp, middle_of
from faintmorph.inference.batch import PsfDoubt, StampBatch
from faintmorph.inference.model import Model
from faintmorph.inference.output_kinds import Angle
from faintmorph.inference.prediction import empty_predictions, predict
from faintmorph.inference.status import Status
from faintmorph.measure.boxes import Position
from faintmorph.measure.seeing import GivenPsf, LocalPsf, Origin, Seeing
from faintmorph.measure.sources import Source, measure_source, stamp_search_radius
from faintmorph.pipeline import vetting
from faintmorph.pipeline.orientation import Orientations
from faintmorph.pipeline.vetting import Vetting

_BATCH = 64  # galaxies: few enough for their stamps to stay in the processor's cache
_ROW = np.dtype([("status", "i4"), ("x", "f4"), ("y", "f4"), ("magnitude", "f4"), ("psf_origin", "u1")])


@dataclass
class _Queue:
    """Galaxies with the same number of bands, cut and waiting to be predicted."""

    rows: list[int] = field(default_factory=list)
    stamps: list[list[Stamp]] = field(default_factory=list)
    radii: list[float] = field(default_factory=list)
    psfs: list[list[LocalPsf]] = field(default_factory=list)
    measured_bands: list[int] = field(default_factory=list)
    psf_doubts: list[PsfDoubt] = field(default_factory=list)
    from_picture: list[bool] = field(default_factory=list)
    vettings: list[Vetting] = field(default_factory=list)

    def batch(self) -> StampBatch:
        return StampBatch.of(
            self.stamps,
            self.radii,
            psfs=[[local.psf for local in bands] for bands in self.psfs],
            measured_band=self.measured_bands,
            psf_doubt=self.psf_doubts,
            from_picture=self.from_picture,
            status=[each.status for each in self.vettings],
            resolved=[each.resolved for each in self.vettings],
        )


def _doubt(local: LocalPsf) -> PsfDoubt:
    if local.origin == Origin.ASSUMED:
        return PsfDoubt.ASSUMED
    return PsfDoubt.SEEN if local.exact else PsfDoubt.STATED


class Classifier:
    """Takes galaxies one at a time, keeps only their small stamps, and predicts them in batches.

    `bands` are those that every image should have, and `psf` is the user's, if any was given.
    """

    def __init__(self, model: Model, bands: Sequence[str] = (), psf: GivenPsf | None = None) -> None:
        self._model, self._bands, self._given_psf = model, bands, psf
        self._seeing: Seeing | None = None
        self._rows: list[tuple[int, float, float, float, int]] = []
        self._orientations = Orientations()
        self._queues: dict[int, _Queue] = {}
        self._finished: list[tuple[list[int], np.ndarray]] = []

    def skip(self, status: int, position: Position = (math.nan, math.nan)) -> None:
        """Add a row that has nothing to look at."""
        self._rows.append((status, *position, math.nan, 0))

    def add(
        self,
        image: MultibandImage,
        position: Position | None = None,
        *,
        radius: float | None = None,
        fwhm: float = math.nan,
        source: Source | None = None,
    ) -> Position:
        """Add the galaxy at `position`, or with none the one at a postage stamp's centre. Returns the row's position.

        A catalogue's half-light `radius` is checked against the light, and its `fwhm` gives the PSF. Both are in
        pixels. `source` is the measurement at that position, if it has been made already.
        """
        source = source or measure_source(image, position)
        x, y = position or middle_of(image.shape)
        seeing = self._seeing if self._seeing and self._seeing.image is image else Seeing(image, self._given_psf)
        if position:  # more galaxies of this image may follow
            self._seeing = seeing
        psfs = seeing.at(source.x, source.y, fwhm) if source.found else []
        slack = 0 if position else stamp_search_radius(image.shape)
        if not source.found or vetting.is_off_centre(source, x, y, psfs[source.band], slack):
            refusal = Status.OFF_CENTRE if source.found else Status.BLANK_SKY
            self.skip(refusal if source.finest_box.centre_known else Status.CENTRE_MASKED, image.to_file_pixels(x, y))
            return x, y

        x, y = position or (source.x, source.y)
        origin = psfs[source.band].origin
        status = Status.PSF_ASSUMED if origin == Origin.ASSUMED else 0
        if image.lacks_any(self._bands):
            status |= Status.MISSING_BAND
        if radius is not None and vetting.radius_is_wrong(radius, source):
            status |= Status.BAD_RADIUS
        magnitude = image.magnitude(source.flux) if source.band == image.reference else math.nan

        settings = self._model.settings.input
        queue = self._queues.setdefault(len(image.bands), _Queue())
        queue.rows.append(len(self._rows))
        queue.stamps.append(image.cut(source.x, source.y, settings.field * source.radius, settings.size))
        queue.radii.append(source.radius)
        queue.psfs.append(psfs)
        queue.measured_bands.append(source.band)
        queue.psf_doubts.append(_doubt(psfs[source.band]))
        queue.from_picture.append(image.from_picture)
        self._orientations.add(len(self._rows), image, source.x, source.y)
        others = [vetting.Band(image.bands[band], psfs[band]) for band in image.same_grid if band != source.band]
        queue.vettings.append(vetting.vet(source, psfs[source.band], others, from_picture=image.from_picture))
        self._rows.append((status, *image.to_file_pixels(x, y), magnitude, origin))
        if len(queue.rows) == _BATCH:
            self._predict(self._queues.pop(len(image.bands)))
        return x, y

    def _predict(self, queue: _Queue) -> None:
        self._finished.append((queue.rows, predict(self._model, queue.batch())))

    def predictions(self) -> np.ndarray:
        """Every row so far, in order; see `empty_predictions`."""
        while self._queues:
            self._predict(self._queues.popitem()[1])
        rows = np.array(self._rows, _ROW)
        predictions = empty_predictions(self._model.settings, len(rows))
        for numbers, part in self._finished:
            predictions[numbers] = part
        predictions["status"] |= rows["status"]
        for name in ("x", "y", "magnitude", "psf_origin"):
            predictions[name] = rows[name]
        for output in self._model.settings.outputs:
            if isinstance(output, Angle):
                self._orientations.turn_to_sky(predictions["answers"][output.name])
        return predictions
