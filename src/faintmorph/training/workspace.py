"""What a training run keeps on disk, beside its output, so that it can go on after a kill."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.lib.format import open_memmap

from faintmorph.runtime.checkpoints import Arrays, FolderCheckpoints
from faintmorph.runtime.executors import map_in_order, split_into_tasks
from faintmorph.runtime.progress import progress_bar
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
        if not file.exists():
            unfinished = file.with_name(f".{file.name}")
            array = open_memmap(unfinished, "w+", dtype.base, (len(labels), *dtype.shape))
            spans = split_into_tasks(len(labels), _ROWS_PER_TASK)
            tasks = [partial(prepare, labels[span], span.start) for span in spans]
            workers = self.cores if len(tasks) >= _FEWEST_TASKS_FOR_WORKERS else 1
            with progress_bar("Preparing", len(tasks), show=self.options.progress) as advance:
                for span, images in zip(spans, map_in_order(tasks, workers=workers, advance=advance), strict=True):
                    array[span] = images
            array.flush()
            del array
            unfinished.replace(file)
        return np.load(file, mmap_mode="r")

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
        arrays = self.checkpoints.get(name)
        if arrays is None:
            return {}
        for index, network in enumerate(networks):
            network.load_state_dict(_tensors_under(f"net/{index}/", arrays))
        for index, optimiser in enumerate(optimisers):
            parameters = {int(key.split("/")[0]) for key in _tensors_under(f"opt/{index}/", arrays)}
            state = {parameter: _tensors_under(f"opt/{index}/{parameter}/", arrays) for parameter in parameters}
            optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
        return {key: value.item() for key, value in arrays.items() if "/" not in key}


def _tensors_under(prefix: str, arrays: Arrays) -> dict[str, torch.Tensor]:
    return {key.removeprefix(prefix): torch.tensor(value) for key, value in arrays.items() if key.startswith(prefix)}
