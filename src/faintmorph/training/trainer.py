"""One training run, from labels to a model folder."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import torch

from faintmorph._version import __version__
from faintmorph.inference.output_kinds import Output
from faintmorph.inference.outputs import check_outputs, reported
from faintmorph.runtime.checkpoints import FolderCheckpoints
from faintmorph.runtime.errors import InputError, SettingError
from faintmorph.runtime.executors import one_thread, worker_count
from faintmorph.runtime.folders import write_folder
from faintmorph.runtime.paths import PathLike
from faintmorph.runtime.progress import say
from faintmorph.samples.folds import TEST
from faintmorph.samples.labels import Labels
from faintmorph.training.configuration import CLASSES_ONLY, DEFAULT_OUTPUTS, MODEL_KIND, TrainingOptions
from faintmorph.training.default_recipe import train_default
from faintmorph.training.export import write_model
from faintmorph.training.paper_recipe import train_paper
from faintmorph.training.workspace import TrainingRun


def _device(name: str | None) -> torch.device:
    try:
        return torch.empty(0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise SettingError(f"the device {name!r} cannot be used: {str(error).splitlines()[0]}") from error


def _check_trainable(outputs: Sequence[Output], labels: Labels, options: TrainingOptions) -> None:
    """Raise unless these labels and options can teach these outputs."""
    check_outputs(outputs)
    if options.recipe == "paper" and tuple(outputs) != CLASSES_ONLY:
        raise SettingError("the paper's recipe trains only ltg and edge_on")
    if options.parent and list(outputs) != options.parent.settings.outputs:
        raise SettingError("an adapted model has the outputs of the model that it is adapted from")
    for output in reported(outputs):
        if output.name not in labels.targets:
            raise SettingError(f"the labels were not read for the output {output.name}")
        if not options.parent and output not in DEFAULT_OUTPUTS and not np.isfinite(labels.targets[output.name]).any():
            raise InputError(labels.table_names(), f"has no {output.name} labels outside the test fifth")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _labels_digest(labels: Labels, fingerprints: np.ndarray) -> str:
    """It changes with any label or pixel, but not when the files are moved."""
    names = [field.name for field in fields(labels) if field.name not in ("file", "tile", "targets")]
    columns = [*(getattr(labels, name) for name in names), *labels.targets.values()]
    return _digest(repr([column.tolist() for column in columns]).encode() + fingerprints.tobytes())


def train_model(
    labels: Labels, destination: PathLike, options: TrainingOptions, outputs: Sequence[Output] | None = None
) -> Path:
    """Train a model on the galaxies outside the test fifth, and write its folder.

    Parameters
    ----------
    labels : Labels
        As `read_labels` gives them for `outputs`.
    destination : path
        The model folder. A model that is already there is replaced. Checkpoints are kept beside it until it is written.
    options : TrainingOptions
    outputs : sequence of Output, optional
        What the model is to answer. In adapting, these must be the parent's.

    Returns
    -------
    pathlib.Path
        The model folder, as an absolute path.
    """
    folder, sample = Path(destination).absolute(), labels[labels.fold != TEST]
    outputs = outputs or options.default_outputs()
    _check_trainable(outputs, sample, options)
    device, fingerprints = _device(options.device), sample.fingerprints()
    manifest = {
        "version": __version__,
        "labels": _labels_digest(sample, fingerprints),
        "outputs": _digest(repr(list(outputs)).encode()),
        **options.recorded(),
    }
    checkpoints = FolderCheckpoints(folder, manifest, restart=options.overwrite)
    say(
        options.progress,
        *checkpoints.notes,
        f"Training on {len(sample):,} galaxies ({device.type}); {len(labels) - len(sample):,} are kept for testing.",
    )

    run = TrainingRun(options, checkpoints, device, worker_count(options.workers))
    threads = torch.get_num_threads()
    try:
        with one_thread():
            if options.recipe == "paper":
                ensemble, settings = train_paper(sample, run)
            else:
                ensemble, settings = train_default(sample, run, outputs)
    finally:
        torch.set_num_threads(threads)

    provenance = {
        "faintmorph": __version__,
        "options": options.recorded(),
        "galaxies": dict(Counter(sample.sample)),
        **settings.provenance,
    }
    trained_on = fingerprints.ravel()
    if options.parent:
        trained_on = np.concatenate([trained_on, options.parent.trained_on()])
    with write_folder(folder, MODEL_KIND) as scratch:
        write_model(scratch, ensemble, replace(settings, provenance=provenance), trained_on)
    checkpoints.discard()
    for name, score in settings.provenance.get("validation_balanced_accuracy", {}).items():
        say(options.progress, f"Validation balanced accuracy, {name}: {score:.3f}")
    say(options.progress, f"Wrote {destination}")
    return folder
