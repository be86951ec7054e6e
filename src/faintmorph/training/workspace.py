"""What a training run keeps on disk, beside its output, so that it can go on after a kill."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.lib.format import dtype_to_descr, write_array_header_1_0

from faintmorph.runtime.atomic import HIDDEN_PREFIX, atomic_write
from faintmorph.runtime.checkpoints import Arrays, FolderCheckpoints
from faintmorph.runtime.errors import InputError, OutputError
from faintmorph.runtime.executors import map_in_order, split_into_tasks
from faintmorph.runtime.folder_record import checksum
from faintmorph.runtime.progress import progress_bar, say
from faintmorph.samples.labels import Labels
from faintmorph.training.configuration import TrainingOptions

_ROWS_PER_TASK = 100
_FEWEST_TASKS_FOR_WORKERS = 5  # fewer are done before worker processes would have started


@dataclass(frozen=True)
class TrainingRun:
    """The options, the work folder and the hardware of one training run."""

    options: TrainingOptions
    checkpoints: FolderCheckpoints
    device: torch.device
    cores: int

    def cached_images(
        self, name: str, labels: Labels, dtype: np.dtype, prepare: Callable[[Labels, int], np.ndarray]
    ) -> np.ndarray:
        """An item of `dtype` for each galaxy, built once in parallel and mapped from disk, so it may exceed memory.

        `prepare` is given a run of the labels' rows and the number of the first, and returns their images.
        """
        file = self.checkpoints.folder / f"{name}.npy"
        saved = self._saved(f"{name}-checksum")
        if not (saved and file.is_file() and checksum(file) == str(saved["checksum"])):
            file.unlink(missing_ok=True)
            self._write_images(file, labels, dtype, prepare)
            self.checkpoints.put(f"{name}-checksum", {"checksum": np.array(checksum(file))})
        return np.load(file, mmap_mode="r")

    def _write_images(
        self, file: Path, labels: Labels, dtype: np.dtype, prepare: Callable[[Labels, int], np.ndarray]
    ) -> None:
        """They are written in order, and not through a map, by which a full disk would kill the process."""
        for leftover in file.parent.glob(f"{HIDDEN_PREFIX}*"):
            leftover.unlink()
        needed, free = len(labels) * dtype.itemsize, shutil.disk_usage(file.parent).free
        if needed > free:
            raise OutputError(file, f"needs {needed / 1e6:,.1f} MB, and its disk has {free / 1e6:,.1f} MB free")
        tasks = [partial(prepare, labels[span], span.start) for span in split_into_tasks(len(labels), _ROWS_PER_TASK)]
        workers = self.cores if len(tasks) >= _FEWEST_TASKS_FOR_WORKERS else 1
        header = {"descr": dtype_to_descr(dtype.base), "fortran_order": False, "shape": (len(labels), *dtype.shape)}
        with (
            atomic_write(file) as scratch,
            scratch.open("wb") as stream,
            progress_bar("Preparing", len(tasks), show=self.options.progress) as advance,
        ):
            write_array_header_1_0(stream, header)
            for images in map_in_order(tasks, workers=workers, advance=advance):
                stream.write(images.astype(dtype.base).tobytes())

    def _saved(self, name: str) -> Arrays | None:
        """A checkpoint. If it is damaged, the user is told now, and not after hours."""
        told = len(self.checkpoints.notes)
        arrays = self.checkpoints.get(name)
        say(self.options.progress, *self.checkpoints.notes[told:])
        return arrays

    def save(
        self,
        name: str,
        networks: Sequence[torch.nn.Module],
        optimisers: Sequence[torch.optim.Optimizer],
        **counters: float,
    ) -> None:
        """Write a checkpoint of plain arrays; nothing is pickled."""
        tensors: dict[str, torch.Tensor] = {}
        for index, network in enumerate(networks):
            tensors |= {f"net/{index}/{key}": value for key, value in network.state_dict().items()}
        for index, optimiser in enumerate(optimisers):
            for parameter, state in optimiser.state_dict()["state"].items():
                tensors |= {f"opt/{index}/{parameter}/{key}": value for key, value in state.items()}
        arrays = {key: value.detach().cpu().numpy() for key, value in tensors.items()}
        self.checkpoints.put(name, arrays | {key: np.array(value) for key, value in counters.items()})

    def restore(
        self, name: str, networks: Sequence[torch.nn.Module], optimisers: Sequence[torch.optim.Optimizer]
    ) -> dict[str, float]:
        """Load a checkpoint, if there is one, and return its counters."""
        arrays = self._saved(name)
        if arrays is None:
            return {}
        try:
            for index, network in enumerate(networks):
                network.load_state_dict(_tensors_under(f"net/{index}/", arrays))
            for index, optimiser in enumerate(optimisers):
                parameters = {int(key.split("/")[0]) for key in _tensors_under(f"opt/{index}/", arrays)}
                state = {parameter: _tensors_under(f"opt/{index}/{parameter}/", arrays) for parameter in parameters}
                optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
        except (RuntimeError, ValueError, TypeError, KeyError) as error:
            file = self.checkpoints.folder / f"{name}.npz"
            raise InputError(file, "is not a checkpoint of this run; remove it to train from the start") from error
        return {key: value.item() for key, value in arrays.items() if "/" not in key}


def _tensors_under(prefix: str, arrays: Arrays) -> dict[str, torch.Tensor]:
    return {key.removeprefix(prefix): torch.tensor(value) for key, value in arrays.items() if key.startswith(prefix)}
