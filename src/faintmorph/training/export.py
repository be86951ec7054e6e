"""Writing a trained ensemble as a model folder, and reading its weights back."""

import contextlib
import io
import logging
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from faintmorph.inference.model import ONNX_FILE, TRAINED_ON_FILE, WEIGHTS_FILE, ModelSettings
from faintmorph.runtime.errors import InputError
from faintmorph.training.networks import Ensemble


def write_model(folder: Path, ensemble: Ensemble, settings: ModelSettings, fingerprints: np.ndarray) -> None:
    """Make the folder. `fingerprints` are those of every id and file that the ensemble has learnt from."""
    folder.mkdir()
    ensemble = ensemble.cpu().eval().to(memory_format=torch.contiguous_format)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program = torch.onnx.export(
            ensemble,
            (torch.zeros(2, *settings.input.shape),),
            input_names=["images"],
            output_names=["logits"],
            dynamic_shapes=({0: torch.export.Dim("galaxies")},),
            opset_version=18,
            dynamo=True,
        )
    graph = program.model_proto
    # The exporter's notes hold stack traces, and so the paths of the machine that trained the model.
    for part in (graph, graph.graph, *graph.graph.node, *graph.graph.value_info, *graph.graph.initializer):
        del part.metadata_props[:]
    onnx.save(graph, folder / ONNX_FILE)
    (folder / WEIGHTS_FILE).write_bytes(save({key: value.contiguous() for key, value in ensemble.state_dict().items()}))
    np.save(folder / TRAINED_ON_FILE, np.unique(fingerprints))
    settings.write(folder)


def read_weights(folder: Path) -> dict[str, torch.Tensor]:
    """The ensemble's state, as `write_model` stored it."""
    try:
        weights = load_file(folder / WEIGHTS_FILE)
    except (OSError, SafetensorError) as error:
        raise InputError(folder / WEIGHTS_FILE, f"cannot be read ({error})") from error
    for name, values in weights.items():
        if not values.float().isfinite().all():
            raise InputError(folder / WEIGHTS_FILE, f"is damaged: {name} holds values that are not finite")
    return weights
