"""A trained ensemble's calibration, thresholds and confusion, from images that each member never saw."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.special import expit, logit

from faintmorph.evaluation.metrics import balanced_weights
from faintmorph.inference.model import CONFUSION_SHAPE, ModelSettings, confusion_cells
from faintmorph.inference.output_kinds import Measurements, Number, Output, YesNo
from faintmorph.inference.outputs import LATE_TYPE, STRUCTURE_NAMES, head_slices
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.executors import split_into_tasks
from faintmorph.training.calibration import fit_calibration, fit_widths
from faintmorph.training.networks import Ensemble
from faintmorph.training.sampling import BATCH, Mix, StepBatches
from faintmorph.training.workspace import TrainingRun

MOCKS = "mock population"  #: the name of the mocks, among those of the label tables

#: A galaxy's centre and radius come from one band, so the least S/N has to hold in that band alone.
_MIN_MEASURED_SNR = ModelSettings.min_snr

_MOST_GALAXIES = 12_000  # more would take longer and change little
_EQUAL_CLASSES_THRESHOLD = 0.5  # the best one for probabilities that are calibrated for equal classes
#: The fraction of galaxies that one member may take for impostors. The median of five errs less, and loses fewer.
_GALAXIES_LOST_TO_IMPOSTORS = 0.002


@dataclass(frozen=True)
class _HeldOut:
    """One row for each image of a galaxy, as seen by a member that never trained on that galaxy."""

    sample: np.ndarray  #: the name of its label table, or `MOCKS`
    faint: np.ndarray  #: it is not a labelled galaxy as observed
    truth: dict[str, np.ndarray]  #: by the name of the output
    logits: dict[str, np.ndarray]  #: (n, head), likewise
    measured: Measurements

    def probability(self, output: YesNo) -> np.ndarray:
        """The calibrated probability of yes."""
        return output.calibration(self.logits[output.name], self.measured.snr).ravel()


def _held_out(ensemble: Ensemble, batches: StepBatches, run: TrainingRun) -> _HeldOut:
    """Show each galaxy to its own fold's member, as observed and as a faint copy, and as many fresh mocks."""
    sample, labels = batches.sample, batches.sample.labels
    candidates = np.flatnonzero((sample.chance > 0) & (labels.fold < len(ensemble.members)))
    if not candidates.size:
        raise InputError(labels.table_names(), "has no galaxy in the folds that are kept for validation")
    rng = np.random.default_rng([run.options.seed, 0, 1])  # three numbers, so that it is no training step's stream
    galaxies = rng.permutation(candidates)[:_MOST_GALAXIES]
    parts = []
    ensemble.eval()
    for span in split_into_tasks(len(galaxies), BATCH // 3):
        rows = galaxies[span]
        copies = rows if batches.faint else rows[:0]
        mocks = len(copies) if not batches.adapting else 0  # an adapted model is calibrated for its new labels
        images = batches.draw(np.r_[rows, copies], Mix(len(rows), len(copies), mocks, 0), rng, damage=False)
        folds = np.r_[labels.fold[rows], labels.fold[copies], rng.integers(len(ensemble.members), size=mocks)]
        logits = np.empty((len(folds), sample.objectives.heads))
        for fold in set(folds):
            with torch.no_grad():
                own = torch.from_numpy(images.network_input[folds == fold]).to(run.device)
                logits[folds == fold] = ensemble.member_logits(fold, own).cpu().numpy()
        names = np.r_[labels.sample[rows], labels.sample[copies], np.full(mocks, MOCKS, object)]
        usable = (images.measured.snr >= _MIN_MEASURED_SNR) & [not scene.spoilt for scene in images.scenes]
        columns = (names, np.arange(len(folds)) >= len(rows), images.values, logits, *images.measured)
        parts.append([column[usable] for column in columns])
    names, faint, values, logits, *measured = (np.concatenate(column) for column in zip(*parts, strict=True))
    return _HeldOut(
        sample=names,
        faint=faint,
        truth={term.name: own for term, own in zip(sample.objectives, values.T, strict=True)},
        logits={name: logits[:, heads] for name, heads in head_slices(sample.objectives.outputs).items()},
        measured=Measurements(*measured),
    )


def _drawn_classes(held_out: _HeldOut, output: YesNo) -> np.ndarray:
    """1, 0 or NaN. A mock's label is a probability, from which its class is drawn."""
    truth = held_out.truth[output.name]
    return np.where(np.isnan(truth), np.nan, np.random.default_rng(0).random(len(truth)) < truth)


def _equal_class_weights(held_out: _HeldOut, truth: np.ndarray) -> np.ndarray:
    """Weights that balance the classes within each table, as observed and faint. A part with one class gets 0."""
    weights = np.zeros(len(truth))
    for table, faint in set(zip(held_out.sample, held_out.faint, strict=True)):
        part = np.isfinite(truth) & (held_out.sample == table) & (held_out.faint == faint)
        if len(set(truth[part])) == 2:
            weights[part] = balanced_weights(truth[part] == 1)
    return weights


def _calibrated(output: YesNo, held_out: _HeldOut) -> tuple[YesNo, dict[str, float]]:
    """The output with a new calibration, and its balanced accuracies. In adapting, the parent's is the prior."""
    truth = _drawn_classes(held_out, output)
    weights = _equal_class_weights(held_out, truth)
    used, logits = weights > 0, held_out.logits[output.name].ravel()
    calibration = fit_calibration(
        logits[used], held_out.measured.snr[used], truth[used], weights[used], output.calibration
    )
    output = replace(output, calibration=calibration, threshold=_EQUAL_CLASSES_THRESHOLD)

    right, mock = (held_out.probability(output) > output.threshold) == truth, held_out.sample == MOCKS
    parts = {"as observed": ~held_out.faint, "faint": held_out.faint & ~mock, "mock": mock}
    return output, {
        f"{output.name}, {name}": round(float(np.average(right[rows & used], weights=weights[rows & used])), 4)
        for name, rows in parts.items()
        if (rows & used).any()
    }


def _with_true_intervals(output: Number, held_out: _HeldOut) -> Number:
    """The output with intervals that hold 68% of the truths at each S/N.

    A mock's T-type is made up, and only a mock's structure is exactly known, so each is calibrated on what is truest.
    """
    centre, log_width = held_out.logits[output.name].T
    errors = np.abs(output.encode(held_out.truth[output.name], held_out.measured) - centre) / np.exp(log_width)
    mock = held_out.sample == MOCKS
    used = np.isfinite(errors) & (mock if output.name in STRUCTURE_NAMES else ~mock)
    return replace(output, calibration=fit_widths(errors[used], held_out.measured.snr[used], output.calibration))


def _with_impostor_threshold(output: YesNo, held_out: _HeldOut) -> YesNo:
    """The output with its threshold raised, if need be, until it rejects few enough of the labelled galaxies."""
    cut, galaxy_logits = float(logit(output.threshold)), held_out.logits[output.name][held_out.sample != MOCKS]
    if galaxy_logits.size:
        cut = max(cut, float(np.quantile(galaxy_logits, 1 - _GALAXIES_LOST_TO_IMPOSTORS)))
    return replace(output, threshold=float(expit(round(cut, 4))))


def _confusion(late_type: YesNo, held_out: _HeldOut, table: str) -> list[list[list[int]]]:
    """One table's counts by S/N, true type and probability of late type."""
    truth = _drawn_classes(held_out, late_type)
    rows = (held_out.sample == table) & np.isfinite(truth)
    snr_bin, probability_bin = confusion_cells(held_out.measured.snr[rows], held_out.probability(late_type)[rows])
    counts = np.zeros(CONFUSION_SHAPE, int)
    np.add.at(counts, (snr_bin, truth[rows].astype(int), probability_bin), 1)
    return counts.tolist()


def validated_settings(
    ensemble: Ensemble, batches: StepBatches, run: TrainingRun, provenance: dict[str, object]
) -> ModelSettings:
    """The model's settings, with each output calibrated on the validation folds."""
    held_out = _held_out(ensemble, batches, run)
    outputs: list[Output] = []
    accuracies: dict[str, float] = {}
    for output in batches.sample.objectives.outputs:
        if isinstance(output, YesNo) and output.sets_status:
            output = _with_impostor_threshold(output, held_out)
        elif isinstance(output, YesNo):
            output, own_accuracies = _calibrated(output, held_out)
            accuracies |= own_accuracies
        elif isinstance(output, Number):
            output = _with_true_intervals(output, held_out)
        outputs.append(output)
    settings = ModelSettings(
        recipe="default",
        input=batches.settings,
        members=len(ensemble.members),
        outputs=outputs,
        min_measured_snr=_MIN_MEASURED_SNR,
        provenance={**provenance, "validation_balanced_accuracy": accuracies},
    )
    late_type = settings.yes_no(LATE_TYPE.name)
    confusion = {table: _confusion(late_type, held_out, table) for table in sorted(set(held_out.sample))}
    return replace(settings, confusion=confusion)
