"""`train`: label tables to a model folder."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from faintmorph.api.image_inputs import model_files
from faintmorph.images.files import ImageFile
from faintmorph.images.stretches import STRETCHES, require_stretch
from faintmorph.inference.model import SETTINGS_FILE, Model, load_model
from faintmorph.runtime.errors import InputError, SettingError, require_choice, require_extra
from faintmorph.runtime.guard import claim_folder, guarded, protect_inputs
from faintmorph.runtime.paths import PathLike, as_list
from faintmorph.samples.folds import FOLDS, TEST
from faintmorph.samples.labels import Labels, read_labels
from faintmorph.training.configuration import MODEL_KIND, TrainingOptions

_FEWEST_GALAXIES = 20


def _open_parent(folder: PathLike) -> Model:
    from faintmorph.training.export import read_weights

    parent = load_model(folder)
    if parent.settings.recipe != "default":
        raise InputError(parent.folder / SETTINGS_FILE, "is not of the default recipe, so it cannot be adapted")
    read_weights(parent.folder)  # a damaged file is reported now, and not after the work
    parent.trained_on()
    return parent


def _check_sample(labels: Labels, tables: Sequence[PathLike]) -> None:
    """Raise unless there are enough galaxies to train on, and each JPEG or PNG image among them has a stretch."""
    sample = labels[labels.fold != TEST]
    if len(sample) < _FEWEST_GALAXIES:
        names = ", ".join(os.fspath(table) for table in tables)
        raise InputError(names, f"has {len(sample)} galaxies outside the test fifth; training needs {_FEWEST_GALAXIES}")
    for file, stretch in zip(sample.file, sample.stretch, strict=True):
        if ImageFile(Path(file)).is_picture:
            require_choice("stretch", require_stretch(file, stretch), STRETCHES)


@guarded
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

    A killed run goes on when it is called again with the same arguments.

    Parameters
    ----------
    labels : path or list of paths
        Label tables, or folders that hold a labels.csv.
    output : path
        The model folder to write.
    recipe : {"default", "paper"}
        "paper" is that of Vega-Ferrero et al. (2021).
    from_model : path, optional
        A model of the default recipe to adapt; "shipped" names the one in the package. The new model has the same
        outputs and members.
    steps : int, optional
        The length of training. By default 12,000 steps, 250 in adapting, or up to 50 epochs of the "paper" recipe.
    minutes : float, optional
        A time limit for each network of the "paper" recipe.
    folds : int
        Train only this many of the five members.
    faint : bool
        Train on faint copies too.
    stretch : {"sdss", "legacy", "efigi", "linear"}, optional
        How JPEG or PNG images were stretched for display, where the table does not say.
    seed : int
        The seed of every random draw.
    device : str, optional
        A torch device, such as "cpu" or "cuda". By default, a GPU if there is one.
    workers : int, optional
        Cores. By default, as many as the job's cores and memory allow.
    overwrite : bool
        Replace an existing output, or an unfinished run that had other arguments.
    progress : bool
        Show a progress bar, and print the validation scores.

    Returns
    -------
    pathlib.Path
        The model folder.
    """
    options = TrainingOptions(
        recipe=recipe,
        steps=steps,
        minutes=minutes,
        folds=folds,
        faint=faint,
        seed=seed,
        device=device,
        workers=workers,
        overwrite=overwrite,
        progress=progress,
    )
    if (recipe == "paper" and from_model) or (recipe == "default" and minutes):
        raise SettingError("--from is for the default recipe, and --minutes for the paper's")
    require_extra("train", "torch", "onnx", "onnxscript", "safetensors")
    tables = as_list(labels)
    protect_inputs(tables, model_files(from_model) if from_model else ())
    claim_folder(output, MODEL_KIND, overwrite=overwrite)
    options = replace(options, parent=_open_parent(from_model) if from_model else None)
    outputs = options.default_outputs()
    galaxies = read_labels(tables, outputs, stretch=stretch)
    protect_inputs(galaxies.paths())
    _check_sample(galaxies, tables)

    from faintmorph.training.trainer import train_model

    return train_model(galaxies, output, options, outputs)
