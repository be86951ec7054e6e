"""Our recipe: five small many-headed members, trained side by side on copies that are made afresh at every step."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch.nn import functional

from faintmorph.analysis.metrics import balanced_weights
from faintmorph.catalogs.labels import SCHEMES, Labels
from faintmorph.errors import InputError
from faintmorph.imaging.views import InputSettings
from faintmorph.inference.model import CONFUSION_SHAPE, WEIGHTS_FILE, Model, ModelSettings, confusion_cells
from faintmorph.progress import progress_bar
from faintmorph.redshifting import sources
from faintmorph.training.calibration import fit_calibration
from faintmorph.training.copies import Batch, draw_batch
from faintmorph.training.networks import HEADS, Ensemble, Member
from faintmorph.training.optimiser import ConvMuon
from faintmorph.training.workspace import Run

STEPS, ADAPTING_STEPS = 6000, 250
BATCH = 160

_FAINT_SHARE = 0.68
_HEAD_WEIGHTS = np.array([1.0, 0.6, 0.5, 0.3], np.float32)
_CHECKPOINT_SECONDS = 30
_GALAXIES_LOST_TO_IMPOSTORS = 0.004
_EXPORTED = 3  # the T-type head only helps training


@dataclass(frozen=True)
class Sample:
    """The training galaxies. `chance` is that of being drawn; `targets` and `weights` are (galaxy, head)."""

    labels: Labels
    images: np.ndarray
    chance: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    trust_when_faint: np.ndarray


def _sample(labels: Labels, images: np.ndarray) -> Sample:
    """Small tables are drawn more than their share. Each has its classes balanced, so that its look tells nothing."""
    centre = sources.SIDE // 2
    usable = np.isfinite(images[:, centre, centre])
    targets = np.stack([labels.ltg, labels.edge_on, np.zeros(len(labels)), np.clip(labels.ttype, -5, 10) / 4], axis=1)
    known = np.isfinite(targets)
    chance, weights = np.zeros(len(labels)), known * _HEAD_WEIGHTS
    for name in set(labels.sample[usable]):
        rows = (labels.sample == name) & usable
        typed = rows & known[:, 0]
        chance[rows] = 0.6
        chance[typed] = balanced_weights(labels.ltg[typed] == 1) ** 0.7
        chance[rows & (labels.edge_on == 1)] *= 1.5
        chance[rows] *= rows.sum() ** 0.6 / chance[rows].sum()
        for head in range(len(SCHEMES)):
            told = rows & known[:, head]
            share = np.average(targets[told, head], weights=chance[told]) if told.any() else 0
            if 0 < share < 1:
                weights[told, head] *= np.where(targets[told, head] == 1, 0.5 / share, 0.5 / (1 - share))
    if not usable.any():
        raise InputError(labels.file[0], "shows no galaxy at its centre, nor does any other training file")
    # A faint galaxy's class rests on its profile. Mock profiles are exact, while pictures flatten cores, and a label
    # with no T-type behind it may call any featureless disc early type.
    trust = np.where(labels.mock, 2.0, np.where((labels.stretch != "") & np.isnan(labels.ttype), 0.6, 1.0))
    trust[labels.stretch == "legacy"] = 0.2  # its cores are burnt out
    targets, weights, trust = (np.nan_to_num(each).astype(np.float32) for each in (targets, weights, trust))
    return Sample(labels, images, chance / chance.sum(), targets, weights, trust)


class _Steps(torch.utils.data.Dataset):
    """A step's batch depends only on the seed and the step, so a resumed run sees what an unbroken one would."""

    def __init__(self, sample: Sample, run: Run, settings: InputSettings, device: torch.device) -> None:
        self.sample, self.seed, self.settings, self.device = sample, run.seed, settings, device
        self.faint_share = _FAINT_SHARE if run.faint else 0.0

    def draw(self, rows: np.ndarray, rng: np.random.Generator, faint_share: float, *, plain: bool = False) -> Batch:
        stretches = self.sample.labels.stretch[rows]
        options = {"faint_share": faint_share, "settings": self.settings, "rng": rng, "device": self.device}
        return draw_batch(self.sample.images[rows], stretches, plain=plain, **options)  # type: ignore[arg-type]

    def __getitem__(self, step: int) -> tuple[np.ndarray, ...]:
        rng = np.random.default_rng([self.seed, step])
        sample = self.sample
        rows = rng.choice(len(sample.chance), BATCH, p=sample.chance)
        batch = self.draw(rows, rng, self.faint_share)
        targets, weights = sample.targets[rows], sample.weights[rows]
        targets[:, 2] = batch.impostor
        weights[batch.faint, 0] *= sample.trust_when_faint[rows[batch.faint]]
        weights[batch.impostor] *= np.arange(len(HEADS)) == 2
        return batch.views, targets, weights, sample.labels.fold[rows]


def _loss(outputs: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    classes = functional.binary_cross_entropy_with_logits(outputs[:, :3], targets[:, :3], reduction="none")
    ttype = functional.smooth_l1_loss(outputs[:, 3:], targets[:, 3:], reduction="none")
    return (torch.cat([classes, ttype], 1) * weights).sum(1).mean()


def _ensemble(run: Run, parent: Model | None) -> Ensemble:
    torch.manual_seed(run.seed)
    ensemble = Ensemble([[Member()] for _ in range(parent.settings.members if parent else run.folds)], _EXPORTED)
    if parent:
        try:
            ensemble.load_state_dict(load_file(parent.folder / WEIGHTS_FILE))
        except (OSError, RuntimeError, SafetensorError) as error:
            raise InputError(parent.folder / WEIGHTS_FILE, "does not hold weights of the default recipe") from error
    return ensemble.to(run.device, memory_format=torch.channels_last)


def _fit(ensemble: Ensemble, data: _Steps, run: Run, steps: int, loaders: int) -> float:
    """Train every member on the rows of each batch that are outside its own fold. Returns the seconds spent."""
    matrices = [weight for weight in ensemble.parameters() if weight.ndim > 1 and len(weight) > len(HEADS)]
    others = [weight for weight in ensemble.parameters() if all(weight is not matrix for matrix in matrices)]
    optimisers = [ConvMuon(matrices, lr=0.02, weight_decay=0.03), torch.optim.AdamW(others, lr=4e-3, weight_decay=0)]
    peaks = [optimiser.param_groups[0]["lr"] * (0.1 if run.parent else 1) for optimiser in optimisers]
    # In adapting, the parent answers wherever there is no label, so that what is not being taught is not forgotten.
    teacher = _ensemble(run, run.parent).eval() if run.parent else None
    ensemble.train(teacher is None)
    counters = run.restore("checkpoint", [ensemble], optimisers)
    first, began, saved = int(counters.get("step", 0)), time.monotonic() - counters.get("seconds", 0), time.monotonic()
    batches: Iterator[list[torch.Tensor]] = iter(
        torch.utils.data.DataLoader(data, batch_size=None, sampler=range(first, steps), num_workers=loaders)
    )
    with progress_bar("Training", steps, show=run.progress, done=first) as advance:
        for step, batch in enumerate(batches, first):
            views, targets, weights, folds = (each.to(run.device) for each in batch)
            for optimiser, peak in zip(optimisers, peaks, strict=True):
                optimiser.param_groups[0]["lr"] = peak * min((step + 1) / 40, 1, (steps - step) / (0.7 * steps))
            ensemble.zero_grad()
            for fold, (member,) in enumerate(ensemble.members):
                rows = folds != fold
                if rows.sum() < 2:
                    continue
                seen = views[rows].contiguous(memory_format=torch.channels_last)
                wanted, trust = targets[rows], weights[rows]
                if teacher:
                    with torch.no_grad():
                        old = teacher.members[fold][0](seen)
                    wanted = torch.where(trust > 0, wanted, torch.cat([old[:, :3].sigmoid(), old[:, 3:]], 1))
                    trust = torch.where(trust > 0, trust, 0.5)
                _loss(member(seen), wanted, trust).backward()
            for optimiser in optimisers:
                optimiser.step()
            if time.monotonic() - saved > _CHECKPOINT_SECONDS or step + 1 == steps:
                saved = time.monotonic()
                run.save("checkpoint", [ensemble], optimisers, step=step + 1, seconds=saved - began)
            advance(1)
    return time.monotonic() - began


def _held_out(ensemble: Ensemble, data: _Steps, run: Run) -> tuple[np.ndarray, ...]:
    """Each galaxy as observed and twice faint, seen by the member that never trained on it.

    Returns the rows, logits, S/N, and whether each was a faint copy.
    """
    labels = data.sample.labels
    candidates = (data.sample.chance > 0) & (labels.fold < len(ensemble.members))
    rng = np.random.default_rng([run.seed, 0, 1])
    rows = rng.permutation(np.flatnonzero(candidates))[:20_000]
    parts = [(np.empty(0, int), np.empty((0, _EXPORTED)), np.empty(0), np.empty(0, bool))]
    ensemble.eval()
    for faint in (False, True, True) if run.faint else (False,):
        for start in range(0, len(rows), BATCH):
            some = rows[start : start + BATCH]
            batch = data.draw(some, rng, float(faint), plain=True)
            views, logits = torch.from_numpy(batch.views).to(run.device), np.empty((len(some), _EXPORTED))
            for fold in set(labels.fold[some]):
                with torch.no_grad():
                    own = labels.fold[some] == fold
                    logits[own] = ensemble.members[fold][0](views[own])[:, :_EXPORTED].cpu().numpy()
            parts.append((some, logits, batch.snr, batch.faint))
    return tuple(np.concatenate(each) for each in zip(*parts, strict=True))


def _settings(ensemble: Ensemble, data: _Steps, run: Run, provenance: dict[str, object]) -> ModelSettings:
    """Calibrate on the validation folds. Calibrated for equal classes, the best threshold is one half."""
    labels, parent = data.sample.labels, run.parent.settings if run.parent else None
    rows, logits, snr, faint = _held_out(ensemble, data, run)
    in_range = snr >= ModelSettings.min_snr
    real = in_range & (~labels.mock[rows] | labels.mock.all())  # mock galaxies are too easy to calibrate on
    calibration, validation = {}, {}
    for head, scheme in enumerate(SCHEMES):
        truth, weights = getattr(labels, scheme)[rows], np.zeros(len(rows))
        for name, dimmed in {*zip(labels.sample[rows], faint, strict=True)}:
            part = real & np.isfinite(truth) & (labels.sample[rows] == name) & (faint == dimmed)
            if len(set(truth[part])) == 2:
                weights[part] = balanced_weights(truth[part] == 1)
        used = weights > 0
        prior = parent.calibration[scheme] if parent else None
        calibration[scheme] = fit_calibration(logits[used, head], snr[used], truth[used], weights[used], prior)
        right = (calibration[scheme](logits[:, head, None], snr)[:, 0] > 0.5) == truth
        for name, part in (("as observed", used & ~faint), ("faint", used & faint)):
            if part.any():
                validation[f"{scheme}, {name}"] = round(float(np.average(right[part], weights=weights[part])), 4)
    confusion = {}
    cells = confusion_cells(snr, calibration["ltg"](logits[:, :1], snr)[:, 0])
    for name in sorted(set(labels.sample)):
        part, counts = (
            in_range & (labels.sample[rows] == name) & np.isfinite(labels.ltg[rows]),
            np.zeros(CONFUSION_SHAPE, int),
        )
        np.add.at(counts, (cells[0][part], labels.ltg[rows][part].astype(int), cells[1][part]), 1)
        confusion[name] = counts.tolist()
    # The median of five members errs less than the one member that judges here, so the real loss is smaller.
    floor = parent.thresholds["impostor"] if parent else 0.0
    cut = np.quantile(logits[in_range, 2], 1 - _GALAXIES_LOST_TO_IMPOSTORS) if in_range.any() else floor
    return ModelSettings(
        recipe="default",
        input=data.settings,
        members=len(ensemble.members),
        heads=list(HEADS[:_EXPORTED]),
        thresholds={**dict.fromkeys(SCHEMES, 0.5), "impostor": round(max(float(cut), floor), 4)},
        calibration=calibration,
        confusion=confusion,
        provenance={**provenance, "validation_balanced_accuracy": validation},
    )


def _load_sources(files: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    return np.stack(list(map(sources.load_source, files, stretches)))


def train_default(labels: Labels, run: Run) -> tuple[Ensemble, ModelSettings]:
    """Train on galaxies that are all outside the test fifth."""
    ensemble = _ensemble(run, run.parent)
    images = run.cached(
        "sources",
        (sources.SIDE, sources.SIDE),
        len(labels),
        lambda span: partial(_load_sources, labels.file[span], labels.stretch[span]),
    )
    # Making a batch costs about as much as learning from it, so the cores are split, unless a GPU learns.
    loaders = min(run.cores // 2 if run.device.type == "cpu" else run.cores - 1, 16)
    torch.set_num_threads(max(1, run.cores - loaders))
    settings = run.parent.settings.input if run.parent else InputSettings()
    data = _Steps(_sample(labels, images), run, settings, torch.device("cpu") if loaders else run.device)
    steps = run.steps or (ADAPTING_STEPS if run.parent else STEPS)
    seconds = _fit(ensemble, data, run, steps, loaders)
    provenance: dict[str, object] = {
        "steps": steps,
        "faint_copies": run.faint,
        "files_with_no_galaxy": int((data.sample.chance == 0).sum()),
        "training_seconds": round(seconds),
    }
    return ensemble, _settings(ensemble, data, run, provenance)
