"""The one way from pixels to a prediction: measure, vet, cut, preprocess, predict.

Every mode of `classify` takes it, as do `evaluate` and the galaxies that `report` injects. They differ only in where
the positions come from. Each step takes a whole batch of galaxies, which may lie on one image or on many.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from faintmorph.images.multiband import MultibandImage, cut_bands
from faintmorph.images.places import Places
from faintmorph.images.resampling import middle_of
from faintmorph.inference.batch import PsfDoubt, StampBatch
from faintmorph.inference.model import Model
from faintmorph.inference.output_kinds import Angle
from faintmorph.inference.prediction import empty_predictions, predict
from faintmorph.inference.status import Status
from faintmorph.measure.boxes import Position
from faintmorph.measure.seeing import GivenPsf, LocalPsfs, Origin, Seeing, psfs_at
from faintmorph.measure.sources import Sources, measure_sources, stamp_search_radii
from faintmorph.pipeline import vetting
from faintmorph.pipeline.orientation import OnSky
from faintmorph.runtime.checkpoints import Arrays
from faintmorph.runtime.errors import InputError

BATCH = 256  #: galaxies: enough to outweigh Python's work on a batch
_ZONE_PIXELS = 2**23  # a batch lies in whole rows of this many, which a compressed tile can keep at hand
_BATCH_PIXELS = 2**24  # of postage stamps that wait in memory for their batch to fill


class Galaxy(NamedTuple):
    """A galaxy on an image of its own, at a position or else at the centre. `fwhm` is a catalogue's, in pixels."""

    image: MultibandImage | None  #: None if it could not be read
    position: Position | None = None
    fwhm: float = math.nan


def _doubts(local: LocalPsfs) -> np.ndarray:
    known = np.where(local.exact, PsfDoubt.SEEN, PsfDoubt.STATED)
    return np.where(local.origin == Origin.ASSUMED, PsfDoubt.ASSUMED, known)


def _batches(galaxies: Iterable[Galaxy]) -> Iterator[dict[int, Galaxy]]:
    """The galaxies by number, in batches that agree in their number of bands and in whether they have positions."""
    waiting: dict[tuple[int, bool], dict[int, Galaxy]] = {}
    count = pixels = 0
    for number, galaxy in enumerate(galaxies):
        bands = galaxy.image.bands if galaxy.image else ()
        waiting.setdefault((len(bands), not galaxy.position), {})[number] = galaxy
        count, pixels = count + 1, pixels + sum(math.prod(band.shape) for band in bands)
        if count == BATCH or pixels > _BATCH_PIXELS:
            yield from waiting.values()
            waiting, count, pixels = {}, 0, 0
    yield from waiting.values()


class Classifier:
    """`bands` are those that every image should have, and `psf` is the user's, if any was given.

    A result has a row for each galaxy in "predictions" (see `empty_predictions`), and its "ra" and "dec" by the WCS.
    """

    def __init__(self, model: Model, bands: Sequence[str] = (), psf: GivenPsf | None = None) -> None:
        self._model, self._bands, self._given_psf = model, bands, psf
        self._latest_seeing: Seeing | None = None

    def refused(self, count: int, status: int = 0) -> Arrays:
        """The result of rows that have nothing to look at."""
        unknown = {name: np.full(count, np.nan) for name in ("ra", "dec")}
        return {"predictions": empty_predictions(self._model.settings, count, status), **unknown}

    def joined(self, results: Iterable[Arrays], order: Any = slice(None)) -> Arrays:
        """Results end to end, and then their rows in this order."""
        parts = [self.refused(0), *results]
        return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}

    def on_image(
        self, image: MultibandImage, x: np.ndarray, y: np.ndarray, radii: np.ndarray | None, fwhm: np.ndarray
    ) -> Arrays:
        """Galaxies at positions of one image. They are taken from the bottom up, so that its rows are decoded once.

        A catalogue's half-light `radii` are checked against the light, and its `fwhm` gives the PSF; both in pixels.
        """
        order, places, results = np.argsort(y, kind="stable"), Places.on(image, x, y), []
        zones = y[order] // max(_ZONE_PIXELS // image.shape[1], 1)
        for in_zone in np.split(order, np.flatnonzero(np.diff(zones)) + 1) if len(order) else ():
            for rows in np.array_split(in_zone, math.ceil(len(in_zone) / BATCH)):
                stated = None if radii is None else radii[rows]
                results.append(self.measured(places[rows], measure_sources(places[rows]), stated, fwhm[rows]))
        return self.joined(results, np.argsort(order))

    def each(self, galaxies: Iterable[Galaxy], errors: dict[int, InputError] | None = None) -> Arrays:
        """Galaxies on images of their own, which are let go as they are done. A centred one's position is measured.

        Given `errors`, a galaxy that raises one is `UNREADABLE`, and its error is kept there under its number.
        """
        numbers, results = list[int](), []
        for batch in _batches(galaxies):
            numbers += batch
            results.append(self._apart_if_need_be(batch, errors))
        return self.joined(results, np.argsort(np.array(numbers, int)))

    def _apart_if_need_be(self, batch: dict[int, Galaxy], errors: dict[int, InputError] | None) -> Arrays:
        try:
            return self._together(list(batch.values()))
        except InputError as error:
            if errors is None:
                raise
            if len(batch) == 1:
                errors[next(iter(batch))] = error
                return self.refused(1, Status.UNREADABLE)
        return self.joined(self._apart_if_need_be({number: galaxy}, errors) for number, galaxy in batch.items())

    def _together(self, galaxies: Sequence[Galaxy]) -> Arrays:
        images, positions, fwhm = zip(*galaxies, strict=True)
        if images[0] is None:
            return self.refused(len(images), Status.UNREADABLE)
        x, y = np.array([at or middle_of(image.shape) for image, at in zip(images, positions, strict=True)], float).T
        places, centred = Places(images, np.arange(len(images)), x.copy(), y.copy()), not positions[0]
        return self.measured(places, measure_sources(places, centred=centred), fwhm=np.array(fwhm), centred=centred)

    def _seeing(self, image: MultibandImage) -> Seeing:
        """It is kept, since more galaxies of this image may follow."""
        if not (self._latest_seeing and self._latest_seeing.image is image):
            self._latest_seeing = Seeing(image, self._given_psf)
        return self._latest_seeing

    def measured(
        self,
        places: Places[MultibandImage],
        sources: Sources,
        radii: np.ndarray | None = None,
        fwhm: np.ndarray | None = None,
        *,
        centred: bool = False,
    ) -> Arrays:
        """One batch, whose `sources` were measured at these places."""
        centres, rows = places.moved_to(sources.measured["x"], sources.measured["y"]), np.flatnonzero(sources.found)
        seeings = Places([self._seeing(image) for image in places.images], centres.image_of, centres.x, centres.y)
        local = psfs_at(seeings[rows], np.full(len(rows), np.nan) if fwhm is None else fwhm[rows])
        slack = stamp_search_radii(places.each(lambda image: image.shape))[rows] if centred else 0.0
        own_psfs = local.psfs[np.arange(len(rows)), sources.bands[rows]]
        meant = ~vetting.are_off_centre(sources.measured[rows], places[rows], own_psfs, slack)
        rows, local = rows[meant], local[meant]

        refusals = np.where(sources.found, Status.OFF_CENTRE, Status.BLANK_SKY)
        statuses = np.where(sources.centre_known, refusals, Status.CENTRE_MASKED)
        predictions = empty_predictions(self._model.settings, len(places), statuses)
        if rows.size:
            predictions[rows] = self._predict(sources, rows, centres[rows], local)
            if radii is not None:
                wrong = rows[vetting.radii_are_wrong(radii[rows], sources.measured[rows])]
                predictions["status"][wrong] |= Status.BAD_RADIUS
        if centred:
            places = places.moved_to(places.x, places.y)
            places.x[rows], places.y[rows] = centres.x[rows], centres.y[rows]
        return self._located(predictions, places)

    def _predict(
        self, sources: Sources, rows: np.ndarray, centres: Places[MultibandImage], local: LocalPsfs
    ) -> np.ndarray:
        """The predictions for these of the sources. `centres` and `local` are of these rows."""
        measured, bands, settings = sources.measured[rows], sources.bands[rows], self._model.settings.input
        own, vetted = local[np.arange(len(rows)), bands], vetting.vet(sources, rows, centres, local)
        stamps = cut_bands(centres, settings.field * measured["radius"], settings.size)
        batch = StampBatch(
            pixels=stamps.pixels,
            radii=np.array(measured["radius"]),
            clipped=stamps.clipped,
            masked=stamps.masked,
            psfs=local.psfs,
            measured_band=bands,
            psf_doubt=_doubts(own),
            from_picture=centres.each(lambda image: image.from_picture),
            status=vetted.status,
            resolved=vetted.resolved,
        )
        predictions = predict(self._model, batch)
        predictions["psf_origin"] = own.origin
        predictions["status"][own.origin == Origin.ASSUMED] |= Status.PSF_ASSUMED
        predictions["status"][centres.each(lambda image: image.lacks_any(self._bands))] |= Status.MISSING_BAND
        in_reference = bands == centres.each(lambda image: image.reference)
        magnitudes = centres.each(lambda image: image.zero_point) - 2.5 * np.log10(measured["flux"])
        predictions["magnitude"] = np.where(in_reference, magnitudes, np.nan)
        return predictions

    def _located(self, predictions: np.ndarray, places: Places[MultibandImage]) -> Arrays:
        """The result, with each row's position, and its angles on the sky."""
        for image, rows in places.by_image():
            predictions["x"][rows], predictions["y"][rows] = image.to_file_pixels(places.x[rows], places.y[rows])
        on_sky, answers = OnSky.at(places), predictions["answers"]
        for output in self._model.settings.outputs:
            if isinstance(output, Angle):
                answers[output.name] = on_sky.position_angles(answers[output.name])
        return {"predictions": predictions, "ra": on_sky.ra, "dec": on_sky.dec}
