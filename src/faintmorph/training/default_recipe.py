"""Our recipe: five small many-headed members, trained side by side on copies that are made afresh at every step."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch.nn import functional

from faintmorph.inference.model import WEIGHTS_FILE, Model, ModelSettings
from faintmorph.inference.preprocessing import InputSettings
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.progress import progress_bar
from faintmorph.samples import templates
from faintmorph.samples.labels import Labels
from faintmorph.training.networks import EXPORTED, HEADS, Ensemble, Member
from faintmorph.training.optimiser import ConvMuon
from faintmorph.training.sampling import Steps, weigh
from faintmorph.training.validation import validated_settings
from faintmorph.training.workspace import Run

STEPS, ADAPTING_STEPS = 7000, 250

_CHECKPOINT_SECONDS = 30


def _loss(outputs: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    classes = functional.binary_cross_entropy_with_logits(outputs[:, :3], targets[:, :3], reduction="none")
    ttype = functional.smooth_l1_loss(outputs[:, 3:], targets[:, 3:], reduction="none")
    return (torch.cat([classes, ttype], 1) * weights).sum(1).mean()


def _ensemble(run: Run, parent: Model | None) -> Ensemble:
    torch.manual_seed(run.seed)
    ensemble = Ensemble([[Member()] for _ in range(parent.settings.members if parent else run.folds)], EXPORTED)
    if parent:
        try:
            ensemble.load_state_dict(load_file(parent.folder / WEIGHTS_FILE))
        except (OSError, RuntimeError, SafetensorError) as error:
            raise InputError(parent.folder / WEIGHTS_FILE, "does not hold weights of the default recipe") from error
    return ensemble.to(run.device, memory_format=torch.channels_last)


def _fit(ensemble: Ensemble, data: Steps, run: Run, steps: int, loaders: int) -> float:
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


def _load_sources(files: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    return np.stack(list(map(templates.load_template, files, stretches)))


def train_default(labels: Labels, run: Run) -> tuple[Ensemble, ModelSettings]:
    """Train on galaxies that are all outside the test fifth."""
    ensemble = _ensemble(run, run.parent)
    images = run.cached(
        "sources",
        (templates.SIDE, templates.SIDE),
        len(labels),
        lambda span: partial(_load_sources, labels.file[span], labels.stretch[span]),
    )
    # Making a batch costs about as much as learning from it, so the cores are split, unless a GPU learns.
    loaders = min(run.cores // 2 if run.device.type == "cpu" else run.cores - 1, 16)
    torch.set_num_threads(max(1, run.cores - loaders))
    settings = run.parent.settings.input if run.parent else InputSettings()
    data = Steps(weigh(labels, images), run, settings, torch.device("cpu") if loaders else run.device)
    steps = run.steps or (ADAPTING_STEPS if run.parent else STEPS)
    seconds = _fit(ensemble, data, run, steps, loaders)
    provenance: dict[str, object] = {
        "steps": steps,
        "faint_copies": run.faint,
        "files_with_no_galaxy": int((data.sample.chance == 0).sum()),
        "training_seconds": round(seconds),
    }
    return ensemble, validated_settings(ensemble, data, run, provenance)
