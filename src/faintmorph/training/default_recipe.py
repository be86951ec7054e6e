"""The default recipe: five small many-headed members, trained side by side on copies that are made at every step."""

import time
from collections.abc import Sequence
from contextlib import closing

import numpy as np
import torch

from faintmorph.inference.model import WEIGHTS_FILE, ModelSettings
from faintmorph.inference.output_kinds import Output
from faintmorph.inference.preprocessing import InputSettings
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.progress import progress_bar
from faintmorph.samples import templates
from faintmorph.samples.labels import Labels
from faintmorph.training.export import read_weights
from faintmorph.training.loading import load_batches
from faintmorph.training.networks import AlignedMember, Ensemble, Member
from faintmorph.training.objectives import Objectives
from faintmorph.training.optimiser import ConvMuon
from faintmorph.training.sampling import StepBatch, StepBatches, weigh_sample
from faintmorph.training.steps import Stepper, is_replayed
from faintmorph.training.validation import validated_settings
from faintmorph.training.workspace import TrainingRun

STEPS, ADAPTING_STEPS = 12000, 250

_MUON_RATE, _MUON_WEIGHT_DECAY, _ADAM_RATE = 0.015, 0.03, 3e-3
_ADAPTING_RATE_FACTOR = 0.1
_WARM_UP_STEPS = 40
_DECAY_FRACTION = 0.7  # the learning rates fall linearly to zero over this last part of the run
_FEWEST_ROWS = 2  # batch normalisation needs a variance
_MOST_LOADERS = 16
_CHECKPOINT_SECONDS = 30


def _initial_ensemble(run: TrainingRun, objectives: Objectives) -> Ensemble:
    """The ensemble before training: the parent's weights, or else random ones."""
    parent = run.options.parent
    torch.manual_seed(run.options.seed)
    members = parent.settings.members if parent else run.options.folds
    network = AlignedMember if parent and not parent.settings.input.has_psf else Member
    ensemble = Ensemble([[network(objectives.heads)] for _ in range(members)], objectives.declared_heads)
    if parent:
        try:
            ensemble.load_state_dict(read_weights(parent.folder))
        except RuntimeError as error:
            raise InputError(parent.folder / WEIGHTS_FILE, "does not hold weights of the default recipe") from error
    return ensemble.to(run.device, memory_format=torch.channels_last)


def make_optimisers(ensemble: Ensemble) -> list[torch.optim.Optimizer]:
    """Muon for the weight matrices of hidden layers, and Adam for the output layers, biases and normalisations."""
    matrices, others = [], []
    for (member,) in ensemble.members:
        for weight in member.parameters():
            if weight.ndim > 1 and weight is not member.output_layer.weight:
                matrices.append(weight)
            else:
                others.append(weight)
    return [
        ConvMuon(matrices, lr=_MUON_RATE, weight_decay=_MUON_WEIGHT_DECAY),
        torch.optim.AdamW(others, lr=_ADAM_RATE, weight_decay=0, fused=True, capturable=is_replayed(others[0].device)),
    ]


def _rate_schedule(step: int, steps: int) -> float:
    """The learning rate over its peak: a linear rise, a plateau and a linear fall."""
    return min((step + 1) / _WARM_UP_STEPS, 1, (steps - step) / (_DECAY_FRACTION * steps))


def member_rows(folds: np.ndarray, member: int, *, fill: bool) -> tuple[np.ndarray, np.ndarray]:
    """The rows of a batch that are outside this member's fold, and each one's weight in their mean.

    With `fill`, some are repeated until they are as many as the batch has, since a replayed step has fixed shapes.
    """
    rows = np.flatnonzero(folds != member)
    usable = len(rows) >= _FEWEST_ROWS
    if not usable:
        rows = np.arange(len(folds))
    chosen = np.arange(len(folds)) * len(rows) // len(folds) if fill else np.arange(len(rows))
    return rows[chosen], (usable / (len(rows) * np.bincount(chosen)[chosen])).astype(np.float32)


class Learner:
    """Teaches an ensemble one batch at a time. Each member learns from the rows that are outside its own fold.

    In adapting, the `teacher` answers wherever there is no label, so that what is not being taught is not forgotten,
    and batch normalisation keeps the teacher's statistics.
    """

    def __init__(self, ensemble: Ensemble, teacher: Ensemble | None, objectives: Objectives) -> None:
        self.ensemble, self.teacher, self.objectives = ensemble.train(teacher is None), teacher, objectives
        self.optimisers = make_optimisers(ensemble)
        self._device = next(ensemble.parameters()).device
        self._stepper = Stepper(self._learn, self._device)

    def step(self, batch: StepBatch, rate_factor: float) -> None:
        """Learn from this batch, at this fraction of the peak learning rates."""
        members, fill = range(len(self.ensemble.members)), is_replayed(self._device)
        rows, shares = zip(*(member_rows(batch.folds, member, fill=fill) for member in members), strict=True)
        taught = np.concatenate(rows)
        self._stepper(
            np.array(rate_factor, np.float32),
            batch.network_input,
            batch.targets[taught],
            batch.weights[taught],
            np.concatenate(shares) * len(taught),
            *rows,
        )

    def _learn(
        self,
        rate_factor: torch.Tensor,
        network_input: torch.Tensor,
        targets: torch.Tensor,
        weights: torch.Tensor,
        shares: torch.Tensor,
        *rows: torch.Tensor,
    ) -> None:
        """`targets`, `weights` and `shares` hold the `rows` of each member in turn."""

        def logits(ensemble: Ensemble) -> torch.Tensor:
            return torch.cat([ensemble.member_logits(member, network_input[own]) for member, own in enumerate(rows)])

        self.ensemble.zero_grad()
        if self.teacher is not None:
            with torch.no_grad():
                targets, weights = self.objectives.filled_by_teacher(targets, weights, logits(self.teacher))
        self.objectives.loss(logits(self.ensemble), targets, weights * shares[:, None]).backward()
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * rate_factor
            optimiser.step()


def _fit(ensemble: Ensemble, batches: StepBatches, run: TrainingRun, steps: int, loaders: int) -> float:
    """Train the ensemble, going on from a checkpoint if there is one. Returns the seconds spent, in all sittings."""
    objectives, adapting = batches.sample.objectives, run.options.parent is not None
    learner = Learner(ensemble, _initial_ensemble(run, objectives).eval() if adapting else None, objectives)
    optimisers, peak_factor = learner.optimisers, _ADAPTING_RATE_FACTOR if adapting else 1

    counters = run.restore("checkpoint", [ensemble], optimisers)
    first_step, last_saved = int(counters.get("step", 0)), time.monotonic()
    began = last_saved - counters.get("seconds", 0)
    with (
        closing(load_batches(batches, range(first_step, steps), loaders)) as loaded,
        progress_bar("Training", steps, show=run.options.progress, done=first_step) as advance,
    ):
        for step, batch in enumerate(loaded, first_step):
            learner.step(batch, peak_factor * _rate_schedule(step, steps))
            if time.monotonic() - last_saved > _CHECKPOINT_SECONDS or step + 1 == steps:
                last_saved = time.monotonic()
                run.save("checkpoint", [ensemble], optimisers, step=step + 1, seconds=last_saved - began)
            advance(1)
    return time.monotonic() - began


def _load_templates(labels: Labels, _first_row: int) -> np.ndarray:
    return np.stack([templates.load_template(labels, row) for row in range(len(labels))])


def train_default(labels: Labels, run: TrainingRun, outputs: Sequence[Output]) -> tuple[Ensemble, ModelSettings]:
    """Train a model with these outputs, on galaxies that are all outside the test fifth."""
    options, objectives = run.options, Objectives(outputs)
    ensemble = _initial_ensemble(run, objectives)
    sample = weigh_sample(
        labels, run.cached_images("templates", labels, templates.TEMPLATE, _load_templates), objectives
    )
    # Making a batch costs about as much as learning from it, so the cores are split, unless a GPU learns.
    loaders = min(run.cores // 2 if run.device.type == "cpu" else run.cores - 1, _MOST_LOADERS)
    torch.set_num_threads(max(1, run.cores - loaders))
    settings = options.parent.settings.input if options.parent else InputSettings()
    batches = StepBatches(sample, options, settings, torch.device("cpu") if loaders else run.device)
    steps = options.steps or (ADAPTING_STEPS if options.parent else STEPS)
    seconds = _fit(ensemble, batches, run, steps, loaders)
    provenance: dict[str, object] = {
        "steps": steps,
        "faint_copies": options.faint,
        "files_with_no_galaxy": int((sample.chance == 0).sum()),
        "training_seconds": round(seconds),
    }
    return ensemble, validated_settings(ensemble, batches, run, provenance)
