"""From a batch of stamps to each galaxy's answers, S/N and status bits."""

from collections.abc import Container, Mapping

import numpy as np

from faintmorph.inference import flags
from faintmorph.inference.batch import PsfDoubt, StampBatch
from faintmorph.inference.merging import MergedStamps
from faintmorph.inference.model import Model, ModelSettings
from faintmorph.inference.output_kinds import Column, Measurements, Size, YesNo
from faintmorph.inference.outputs import head_slices, reported
from faintmorph.inference.preprocessing import input_of_rows, merge_stamps
from faintmorph.inference.priors import EQUAL, reweight
from faintmorph.inference.status import FATAL, Status

_MEASURED = ("x", "y", "radius", "magnitude", "snr", "psf_fwhm")  # lengths are in pixels

_BLANK_BELOW = 5.0  # sigma
#: Where the PSF is only assumed, no star has been refused against it, and stars are far commoner than in training.
#: This multiplies their odds by 4.
_UNCHECKED_STAR_PRIOR = 0.8


def empty_predictions(settings: ModelSettings, count: int, status: int | np.ndarray = 0) -> np.ndarray:
    """Rows with nothing but a status, as the record array that result files hold.

    Its fields are those of `_MEASURED`; `status`; `psf_origin`, an `Origin` or 0; and `answers`, with one field for
    each of the model's outputs. Probabilities are for equal classes.
    """
    answers = [(output.name, "f4", output.shape) for output in reported(settings.outputs)]
    measured = [(name, "f4") for name in _MEASURED]
    predictions = np.zeros(count, [("answers", answers), *measured, ("status", "i4"), ("psf_origin", "u1")])
    for name in ("answers", *_MEASURED):
        predictions[name] = np.nan
    predictions["status"] = status
    return predictions


def _stamp_status(batch: StampBatch, merged: MergedStamps, settings: ModelSettings) -> np.ndarray:
    """The status bits that the pixels alone give."""
    seen = merged.usable.any(axis=1)
    blank = seen & (merged.snr * (1 - merged.surround) < _BLANK_BELOW)
    source = seen & ~blank
    # Each band's weight is its part of the squared S/N.
    measured_snr = merged.snr * np.sqrt(merged.band_weights[np.arange(len(batch)), batch.measured_band])
    too_faint = (merged.snr < settings.min_snr) | (measured_snr < settings.min_measured_snr)
    conditions = {
        Status.CENTRE_MASKED: ~seen,
        Status.BLANK_SKY: blank,
        Status.OUT_OF_RANGE: source & (too_faint | (batch.radii < settings.min_radius_pixels)),
        Status.CLIPPED: batch.clipped.any(axis=1),
        Status.NEIGHBOUR: source & merged.neighbour,
        Status.MISSING_BAND: seen & ~merged.usable.all(axis=1),
        Status.MASKED_PIXELS: (batch.masked & merged.usable).any(axis=1),
    }
    return batch.status | np.sum([bit.value * applies for bit, applies in conditions.items()], axis=0)


def _impostor_probability(
    probability: np.ndarray, batch: StampBatch, rows: np.ndarray, settings: ModelSettings
) -> np.ndarray:
    """The networks' probability that these rows are no galaxies, given what their PSFs do or do not show."""
    unchecked = (batch.psf_doubt[rows] == PsfDoubt.ASSUMED) & ~batch.from_picture[rows] & settings.input.has_psf
    probability = reweight(probability, np.where(unchecked, _UNCHECKED_STAR_PRIOR, EQUAL))
    return np.where(batch.resolved[rows], 0, probability)


def predict(model: Model, batch: StampBatch) -> np.ndarray:
    """A row of `empty_predictions` for each galaxy. The networks see only those that may be galaxies."""
    settings = model.settings
    merged = merge_stamps(batch, settings.input)
    predictions = empty_predictions(settings, len(batch), _stamp_status(batch, merged, settings))
    predictions["radius"] = batch.radii
    predictions["snr"] = np.where(merged.usable.any(axis=1), merged.snr, np.nan)

    if batch.psfs:
        predictions["psf_fwhm"] = np.sum(merged.band_weights * batch.psfs.fwhm, axis=1)

    nothing_there = predictions["status"] & (Status.CENTRE_MASKED | Status.BLANK_SKY) != 0
    rows = np.flatnonzero(~nothing_there & (batch.status == 0))
    if not rows.size:
        return predictions
    network_input, axes = input_of_rows(batch, merged, rows, settings.input)
    logits, heads = model.logits(network_input), head_slices(settings.outputs)
    measured = Measurements(merged.snr[rows], batch.radii[rows], axes)
    for output in settings.outputs:
        with np.errstate(over="ignore"):  # the end of a very wide interval is infinite
            answers = output.decode(logits[..., heads[output.name]], measured).astype(np.float32)
        if output.needs_linear_flux:
            answers[batch.from_picture[rows]] = np.nan
        if isinstance(output, YesNo) and output.sets_status:
            probability = flags.median(answers[:, : settings.members])
            if Status[output.sets_status] == Status.NOT_A_GALAXY:
                probability = _impostor_probability(probability, batch, rows, settings)
            applies = probability > output.threshold
            predictions["status"][rows[applies]] |= Status[output.sets_status]
        else:
            predictions["answers"][output.name][rows] = answers
    return predictions


def answer_columns(
    predictions: np.ndarray,
    settings: ModelSettings,
    priors: Mapping[str, np.ndarray] | None = None,
    *,
    only: Container[str] | None = None,
) -> dict[str, Column]:
    """The catalogue's columns for every output, or `only` for those of these names, by name and in order.

    `priors` gives, for a yes/no output's name, each galaxy's prior probability of a yes.
    """
    trusted = predictions["status"] & FATAL == 0
    columns = []
    for output in reported(settings.outputs):
        if only is not None and output.name not in only:
            continue
        answers = predictions["answers"][output.name]
        if priors and output.name in priors:
            answers = reweight(answers, priors[output.name])
        columns += output.columns(answers, trusted, settings.members)
    return {column.name: column for column in columns}


def with_scaled_sizes(
    columns: Mapping[str, Column], settings: ModelSettings, scales: np.ndarray, unit: str
) -> dict[str, Column]:
    """`answer_columns` gives lengths in pixels. This multiplies them by each row's scale, which is in `unit`."""
    sizes = [output.stem + end for output in settings.outputs if isinstance(output, Size) for end in ("", "_LO", "_HI")]
    scaled = {name: columns[name]._replace(values=columns[name].values * scales, unit=unit) for name in sizes}
    return {**columns, **scaled}
