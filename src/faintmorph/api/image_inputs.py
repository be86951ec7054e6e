"""The image and model files behind a verb's arguments, which `protect_inputs` keeps from being written."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from faintmorph.catalogs.formats import open_table
from faintmorph.images.files import find_groups
from faintmorph.inference.model import SHIPPED
from faintmorph.runtime.atomic import real_path
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.paths import PathLike
from faintmorph.runtime.remote.urls import is_url

_MODEL_ENDINGS = (".json", ".onnx", ".safetensors", ".npy")


def model_files(model: PathLike | None) -> Iterator[Path]:
    """A model's folder, and its files."""
    folder = SHIPPED if model is None or str(model) == "shipped" else Path(model)
    yield folder
    yield from (file for file in folder.glob("*") if file.suffix in _MODEL_ENDINGS)


def _is_catalogue(path: PathLike) -> bool:
    with suppress(InputError):
        return open_table(path).meta.get("CREATOR") == "faintmorph"
    return False


def image_files(images: Sequence[PathLike]) -> Iterator[PathLike]:
    """Every file that these files, folders and inventories lead to. No output can be one that is on a server."""
    yield from (local := [image for image in images if not is_url(image)])
    for group in find_groups(local) if local else ():
        yield from group.paths


def without_earlier_catalogue(paths: Iterable[PathLike], output: PathLike | None) -> Iterator[PathLike]:
    """The files that were found, less an earlier catalogue that lies among the images and is the `output` again."""
    target = real_path(Path(output or ""))
    for path in paths:
        if not (os.fspath(path).endswith(target.name) and real_path(Path(path)) == target and _is_catalogue(path)):
            yield path
