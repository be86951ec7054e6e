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
        torch.optim.AdamW(others, lr=_ADAM_RATE, weight_decay=0),
    ]


def _rate_schedule(step: int, steps: int) -> float:
    """The learning rate over its peak: a linear rise, a plateau and a linear fall."""
    return min((step + 1) / _WARM_UP_STEPS, 1, (steps - step) / (_DECAY_FRACTION * steps))


def _accumulate_gradients(
    ensemble: Ensemble, teacher: Ensemble | None, batch: StepBatch, objectives: Objectives
) -> None:
    """Each member learns from the rows of the batch that are outside its own fold."""
    for fold in range(len(ensemble.members)):
        rows = batch.folds != fold
        if rows.sum() < _FEWEST_ROWS:
            continue
        images = batch.network_input[rows]
        targets, weights = batch.targets[rows], batch.weights[rows]
        if teacher is not None:
            with torch.no_grad():
                targets, weights = objectives.filled_by_teacher(targets, weights, teacher.member_logits(fold, images))
        objectives.loss(ensemble.member_logits(fold, images), targets, weights).backward()


def _fit(ensemble: Ensemble, batches: StepBatches, run: TrainingRun, steps: int, loaders: int) -> float:
    """Train the ensemble, going on from a checkpoint if there is one. Returns the seconds spent, in all sittings."""
    objectives, adapting = batches.sample.objectives, run.options.parent is not None
    optimisers = make_optimisers(ensemble)
    peak_rates = [optimiser.defaults["lr"] * (_ADAPTING_RATE_FACTOR if adapting else 1) for optimiser in optimisers]
    # In adapting, the parent answers wherever there is no label, so that what is not being taught is not forgotten,
    # and batch normalisation keeps the parent's statistics.
    teacher = _initial_ensemble(run, objectives).eval() if adapting else None
    ensemble.train(not adapting)

    counters = run.restore("checkpoint", [ensemble], optimisers)
    first_step, last_saved = int(counters.get("step", 0)), time.monotonic()
    began = last_saved - counters.get("seconds", 0)
    with (
        closing(load_batches(batches, range(first_step, steps), loaders)) as loaded,
        progress_bar("Training", steps, show=run.options.progress, done=first_step) as advance,
    ):
        for step, arrays in enumerate(loaded, first_step):
            for optimiser, peak_rate in zip(optimisers, peak_rates, strict=True):
                optimiser.param_groups[0]["lr"] = peak_rate * _rate_schedule(step, steps)
            ensemble.zero_grad()
            batch = StepBatch(*(torch.as_tensor(array, device=run.device) for array in arrays))
            _accumulate_gradients(ensemble, teacher, batch, objectives)
            for optimiser in optimisers:
                optimiser.step()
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
