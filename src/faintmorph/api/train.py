"""`train`: label tables to a model folder."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from faintmorph._version import __version__
from faintmorph.images.files import ImageFile
from faintmorph.images.stretches import STRETCHES, require_stretch
from faintmorph.inference.model import SETTINGS_FILE, load_model
from faintmorph.runtime.atomic import atomic_write, check_output
from faintmorph.runtime.checkpoints import FolderCheckpoints
from faintmorph.runtime.errors import InputError, SettingError, require_choice, require_extra
from faintmorph.runtime.executors import one_thread, worker_count
from faintmorph.runtime.paths import PathLike, as_list
from faintmorph.runtime.progress import say
from faintmorph.samples.folds import FOLDS, TEST
from faintmorph.samples.labels import Labels, read_labels

_FEWEST_GALAXIES = 20


def _digest(labels: Labels, fingerprints: np.ndarray) -> str:
    columns = [
        getattr(labels, field.name).tolist() for field in fields(labels) if field.name not in ("file", "targets")
    ]
    columns += [values.tolist() for values in labels.targets.values()]
    return hashlib.sha256(repr(columns).encode() + fingerprints.tobytes()).hexdigest()[:16]


def train(
    labels: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    recipe: str = "default",
    from_model: PathLike | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    folds: int = FOLDS,
    faint: bool = True,
    stretch: str | None = None,
    seed: int = 0,
    device: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Path:
    """Train a model on label tables, leaving out their test fifth, and return its folder.

    `from_model` adapts a model of the default recipe; "shipped" names the one in the package. `steps` sets the length
    of training, and `minutes` caps each of the paper recipe's networks. `folds` trains only the first few members.
    `faint=False` makes no faint copies. A killed run goes on when it is called again with the same arguments.
    """
    require_choice("recipe", recipe, ("default", "paper"))
    if not 1 <= folds <= FOLDS or seed < 0 or any(limit is not None and limit <= 0 for limit in (steps, minutes)):
        raise SettingError(f"folds must be from 1 to {FOLDS}, steps and minutes above 0, and the seed 0 or more")
    if (recipe == "paper" and from_model) or (recipe == "default" and minutes):
        raise SettingError("--from is for the default recipe, and --minutes for the paper's")
    require_extra("train", "torch", "onnx", "onnxscript", "safetensors")
    folder = check_output(output, overwrite=overwrite, folder=True).absolute()
    parent = load_model(from_model) if from_model else None
    if parent and parent.settings.recipe != "default":
        raise InputError(parent.folder / SETTINGS_FILE, "is not of the default recipe, so it cannot be adapted")
    everything = read_labels(as_list(labels), stretch=stretch)
    sample = everything[everything.fold != TEST]
    if len(sample) < _FEWEST_GALAXIES:
        names = ", ".join(map(os.fspath, as_list(labels)))
        raise InputError(names, f"has {len(sample)} galaxies outside the test fifth; training needs {_FEWEST_GALAXIES}")
    for file, own in zip(sample.file, sample.stretch, strict=True):
        if ImageFile(Path(file)).is_picture:
            require_choice("stretch", require_stretch(file, own), STRETCHES)

    import torch

    from faintmorph.training.default_recipe import train_default
    from faintmorph.training.export import write_model
    from faintmorph.training.paper_recipe import train_paper
    from faintmorph.training.workspace import Run

    try:
        where = torch.empty(0, device=device or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError) as error:
        raise SettingError(f"the device {device!r} cannot be used: {str(error).splitlines()[0]}") from error
    fingerprints = sample.fingerprints()
    chosen = {"recipe": recipe, "from": parent and parent.hash, "steps": steps, "minutes": minutes, "folds": folds}
    chosen |= {"faint": faint, "seed": seed}
    store = FolderCheckpoints(
        folder, {"version": __version__, "labels": _digest(sample, fingerprints), **chosen}, restart=overwrite
    )
    say(
        progress,
        *store.notes,
        f"Training on {len(sample):,} galaxies ({where.type}); {len(everything) - len(sample):,} are kept for testing.",
    )
    run = Run(store, seed, folds, where, worker_count(workers), progress, steps, minutes, faint, parent)
    threads = torch.get_num_threads()
    try:
        with one_thread():
            ensemble, settings = (train_paper if recipe == "paper" else train_default)(sample, run)
    finally:
        torch.set_num_threads(threads)

    provenance = {
        "faintmorph": __version__,
        "options": chosen,
        "galaxies": dict(Counter(sample.sample)),
        **settings.provenance,
    }
    seen = np.concatenate([fingerprints.ravel(), *([parent.trained_on()] if parent else [])])
    with atomic_write(folder) as scratch:
        write_model(scratch, ensemble, replace(settings, provenance=provenance), seen)
    store.discard()
    scores = provenance.get("validation_balanced_accuracy", {})
    say(
        progress,
        *(f"Validation balanced accuracy, {name}: {score:.3f}" for name, score in scores.items()),
        f"Wrote {output}",
    )
    return folder
