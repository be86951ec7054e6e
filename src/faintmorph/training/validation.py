"""A trained ensemble's calibration, thresholds and confusion, from the fold that each member never saw."""

from dataclasses import replace

import numpy as np
import torch
from scipy.special import expit, logit

from faintmorph.evaluation.metrics import balanced_weights
from faintmorph.inference.model import CONFUSION_SHAPE, ModelSettings, confusion_cells
from faintmorph.inference.outputs import IMPOSTOR, SCHEME_NAMES, SCHEMES
from faintmorph.training.calibration import fit_calibration
from faintmorph.training.networks import EXPORTED, Ensemble
from faintmorph.training.sampling import BATCH, Steps
from faintmorph.training.workspace import Run

_GALAXIES_LOST_TO_IMPOSTORS = 0.004


def _held_out(ensemble: Ensemble, data: Steps, run: Run) -> tuple[np.ndarray, ...]:
    """Each galaxy as observed and twice faint, seen by the member that never trained on it.

    Returns the rows, logits, S/N, and whether each was a faint copy.
    """
    labels = data.sample.labels
    candidates = (data.sample.chance > 0) & (labels.fold < len(ensemble.members))
    rng = np.random.default_rng([run.seed, 0, 1])
    rows = rng.permutation(np.flatnonzero(candidates))[:20_000]
    parts = [(np.empty(0, int), np.empty((0, EXPORTED)), np.empty(0), np.empty(0, bool))]
    ensemble.eval()
    for faint in (False, True, True) if run.faint else (False,):
        for start in range(0, len(rows), BATCH):
            some = rows[start : start + BATCH]
            batch = data.draw(some, rng, float(faint), plain=True)
            views, logits = torch.from_numpy(batch.views).to(run.device), np.empty((len(some), EXPORTED))
            for fold in set(labels.fold[some]):
                with torch.no_grad():
                    own = labels.fold[some] == fold
                    logits[own] = ensemble.members[fold][0](views[own])[:, :EXPORTED].cpu().numpy()
            parts.append((some, logits, batch.snr, batch.faint))
    return tuple(np.concatenate(each) for each in zip(*parts, strict=True))


def validated_settings(ensemble: Ensemble, data: Steps, run: Run, provenance: dict[str, object]) -> ModelSettings:
    """Calibrate on the validation folds. Calibrated for equal classes, the best threshold is one half."""
    labels, parent = data.sample.labels, run.parent.settings if run.parent else None
    rows, logits, snr, faint = _held_out(ensemble, data, run)
    in_range = snr >= ModelSettings.min_snr
    real = in_range & (~labels.mock[rows] | labels.mock.all())  # mock galaxies are too easy to calibrate on
    calibration, validation = {}, {}
    for head, scheme in enumerate(SCHEME_NAMES):
        truth, weights = labels.targets[scheme][rows], np.zeros(len(rows))
        for name, dimmed in {*zip(labels.sample[rows], faint, strict=True)}:
            part = real & np.isfinite(truth) & (labels.sample[rows] == name) & (faint == dimmed)
            if len(set(truth[part])) == 2:
                weights[part] = balanced_weights(truth[part] == 1)
        used = weights > 0
        prior = parent.yes_no(scheme).calibration if parent else None
        calibration[scheme] = fit_calibration(logits[used, head], snr[used], truth[used], weights[used], prior)
        right = (calibration[scheme](logits[:, head, None], snr)[:, 0] > 0.5) == truth
        for name, part in (("as observed", used & ~faint), ("faint", used & faint)):
            if part.any():
                validation[f"{scheme}, {name}"] = round(float(np.average(right[part], weights=weights[part])), 4)
    confusion = {}
    cells = confusion_cells(snr, calibration["ltg"](logits[:, :1], snr)[:, 0])
    for name in sorted(set(labels.sample)):
        part, counts = (
            in_range & (labels.sample[rows] == name) & np.isfinite(labels.targets["ltg"][rows]),
            np.zeros(CONFUSION_SHAPE, int),
        )
        np.add.at(counts, (cells[0][part], labels.targets["ltg"][rows][part].astype(int), cells[1][part]), 1)
        confusion[name] = counts.tolist()
    # The median of five members errs less than the one member that judges here, so the real loss is smaller.
    floor = float(logit(parent.yes_no(IMPOSTOR.name).threshold)) if parent else 0.0
    cut = np.quantile(logits[in_range, 2], 1 - _GALAXIES_LOST_TO_IMPOSTORS) if in_range.any() else floor
    return ModelSettings(
        recipe="default",
        input=data.settings,
        members=len(ensemble.members),
        outputs=[
            *(replace(scheme, calibration=calibration[scheme.name]) for scheme in SCHEMES),
            replace(IMPOSTOR, threshold=float(expit(round(max(float(cut), floor), 4)))),
        ],
        confusion=confusion,
        provenance={**provenance, "validation_balanced_accuracy": validation},
    )
