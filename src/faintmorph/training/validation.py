"""A trained ensemble's calibration, thresholds and confusion, from the fold that each member never saw."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.special import expit, logit

from faintmorph.evaluation.metrics import balanced_weights
from faintmorph.inference.model import CONFUSION_SHAPE, ModelSettings, confusion_cells
from faintmorph.inference.outputs import LATE_TYPE, Output, YesNo, head_slices
from faintmorph.runtime.executors import split_into_tasks
from faintmorph.samples.labels import Labels
from faintmorph.training.calibration import fit_calibration
from faintmorph.training.networks import Ensemble
from faintmorph.training.sampling import BATCH, StepBatches
from faintmorph.training.workspace import TrainingRun

_MOST_GALAXIES = 20_000  # more would take longer and change little
_FAINT_COPIES = 2
_EQUAL_CLASSES_THRESHOLD = 0.5  # the best one for probabilities that are calibrated for equal classes
#: The fraction of galaxies that one member may take for impostors. The median of five errs less, and loses fewer.
_GALAXIES_LOST_TO_IMPOSTORS = 0.004


@dataclass(frozen=True)
class _HeldOut:
    """One row for each image of a galaxy, as seen by the member that never trained on that galaxy."""

    labels: Labels
    logits: dict[str, np.ndarray]  #: (n, head), by the name of the output
    snr: np.ndarray
    faint: np.ndarray  #: a faint copy, not the galaxy as observed

    @property
    def in_range(self) -> np.ndarray:
        """The rows whose S/N is within a model's valid range."""
        return self.snr >= ModelSettings.min_snr

    def probability(self, output: YesNo) -> np.ndarray:
        """The calibrated probability of yes."""
        return output.calibration(self.logits[output.name], self.snr).ravel()


def _held_out(ensemble: Ensemble, batches: StepBatches, run: TrainingRun) -> _HeldOut:
    """Show each galaxy to its own fold's member, as observed and as faint copies."""
    sample = batches.sample
    candidates = np.flatnonzero((sample.chance > 0) & (sample.labels.fold < len(ensemble.members)))
    rng = np.random.default_rng([run.options.seed, 0, 1])  # three numbers, so that it is no training step's stream
    galaxies = rng.permutation(candidates)[:_MOST_GALAXIES]
    faint_fractions = [0.0]
    if run.options.faint:
        faint_fractions += [1.0] * _FAINT_COPIES

    shape = (len(faint_fractions), len(galaxies))
    logits, snr, faint = np.empty((*shape, sample.objectives.heads)), np.empty(shape), np.empty(shape, bool)
    ensemble.eval()
    for copy, faint_fraction in enumerate(faint_fractions):
        for span in split_into_tasks(len(galaxies), BATCH):
            batch = batches.draw(galaxies[span], rng, faint_fraction, damage=False)
            snr[copy, span], faint[copy, span] = batch.snr, batch.faint
            images, folds = torch.from_numpy(batch.network_input).to(run.device), sample.labels.fold[galaxies[span]]
            for fold in set(folds):
                with torch.no_grad():
                    own = ensemble.member_logits(fold, images[folds == fold])
                logits[copy, span][folds == fold] = own.cpu().numpy()
    by_image = logits.reshape(-1, sample.objectives.heads)
    return _HeldOut(
        labels=sample.labels[np.tile(galaxies, len(faint_fractions))],
        logits={name: by_image[:, heads] for name, heads in head_slices(sample.objectives.outputs).items()},
        snr=snr.ravel(),
        faint=faint.ravel(),
    )


def _equal_class_weights(held_out: _HeldOut, output: YesNo, eligible: np.ndarray) -> np.ndarray:
    """Weights that balance the classes within each table, as observed and faint. A part with one class gets 0."""
    truth, tables = held_out.labels.targets[output.name], held_out.labels.sample
    weights = np.zeros(len(truth))
    for table, faint in set(zip(tables, held_out.faint, strict=True)):
        part = eligible & np.isfinite(truth) & (tables == table) & (held_out.faint == faint)
        if len(set(truth[part])) == 2:
            weights[part] = balanced_weights(truth[part] == 1)
    return weights


def _calibrated(output: YesNo, held_out: _HeldOut, weights: np.ndarray) -> YesNo:
    """The output with a new calibration. The one that it has, which in adapting is the parent's, is the prior."""
    used = weights > 0
    logits, truth = held_out.logits[output.name].ravel(), held_out.labels.targets[output.name]
    calibration = fit_calibration(logits[used], held_out.snr[used], truth[used], weights[used], output.calibration)
    return replace(output, calibration=calibration, threshold=_EQUAL_CLASSES_THRESHOLD)


def _balanced_accuracies(output: YesNo, held_out: _HeldOut, weights: np.ndarray) -> dict[str, float]:
    right = (held_out.probability(output) > output.threshold) == held_out.labels.targets[output.name]
    parts = {"as observed": (weights > 0) & ~held_out.faint, "faint": (weights > 0) & held_out.faint}
    return {
        f"{output.name}, {name}": round(float(np.average(right[rows], weights=weights[rows])), 4)
        for name, rows in parts.items()
        if rows.any()
    }


def _with_impostor_threshold(output: YesNo, held_out: _HeldOut) -> YesNo:
    """The output with its threshold raised, if need be, until it rejects few enough galaxies."""
    cut = float(logit(output.threshold))
    if held_out.in_range.any():
        galaxy_logits = held_out.logits[output.name][held_out.in_range]
        cut = max(cut, float(np.quantile(galaxy_logits, 1 - _GALAXIES_LOST_TO_IMPOSTORS)))
    return replace(output, threshold=float(expit(round(cut, 4))))


def _confusion(late_type: YesNo, held_out: _HeldOut, table: str) -> list[list[list[int]]]:
    """One table's counts by S/N, true type and probability of late type."""
    truth = held_out.labels.targets[late_type.name]
    rows = held_out.in_range & (held_out.labels.sample == table) & np.isfinite(truth)
    snr_bin, probability_bin = confusion_cells(held_out.snr[rows], held_out.probability(late_type)[rows])
    counts = np.zeros(CONFUSION_SHAPE, int)
    np.add.at(counts, (snr_bin, truth[rows].astype(int), probability_bin), 1)
    return counts.tolist()


def validated_settings(
    ensemble: Ensemble, batches: StepBatches, run: TrainingRun, provenance: dict[str, object]
) -> ModelSettings:
    """The model's settings, with each yes/no output calibrated on the validation folds."""
    labels, held_out = batches.sample.labels, _held_out(ensemble, batches, run)
    eligible = held_out.in_range
    if not labels.mock.all():
        eligible = eligible & ~held_out.labels.mock  # mock galaxies are too easy to calibrate on
    outputs: list[Output] = []
    accuracies: dict[str, float] = {}
    for output in batches.sample.objectives.outputs:
        if isinstance(output, YesNo) and output.sets_status:
            output = _with_impostor_threshold(output, held_out)
        elif isinstance(output, YesNo):
            weights = _equal_class_weights(held_out, output, eligible)
            output = _calibrated(output, held_out, weights)
            accuracies |= _balanced_accuracies(output, held_out, weights)
        outputs.append(output)
    settings = ModelSettings(
        recipe="default",
        input=batches.settings,
        members=len(ensemble.members),
        outputs=outputs,
        provenance={**provenance, "validation_balanced_accuracy": accuracies},
    )
    late_type = settings.yes_no(LATE_TYPE.name)
    confusion = {table: _confusion(late_type, held_out, table) for table in sorted(set(labels.sample))}
    return replace(settings, confusion=confusion)
