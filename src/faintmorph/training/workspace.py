"""What a training run keeps on disk, beside its output, so that it can go on after a kill."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.lib.format import open_memmap

from faintmorph.inference.model import Model
from faintmorph.runtime.checkpoints import FolderCheckpoints
from faintmorph.runtime.executors import map_in_order, split_into_tasks
from faintmorph.runtime.progress import progress_bar

_ROWS_PER_TASK = 100


@dataclass(frozen=True)
class Run:
    """The settings and the work folder of one training run."""

    store: FolderCheckpoints
    seed: int
    folds: int
    device: torch.device
    cores: int
    progress: bool
    steps: int | None = None
    minutes: float | None = None
    faint: bool = True
    parent: Model | None = None

    def cached(
        self, name: str, shape: tuple[int, ...], count: int, maker: Callable[[slice], Callable[[], np.ndarray]]
    ) -> np.ndarray:
        """A float16 array (count, *shape) on disk, built once in parallel and then mapped, so it may exceed memory."""
        file = self.store.folder / f"{name}.npy"
        if not file.exists():
            unfinished = file.with_name(f".{file.name}")
            array = open_memmap(unfinished, "w+", np.float16, (count, *shape))
            spans = split_into_tasks(count, _ROWS_PER_TASK)
            with progress_bar("Preparing", len(spans), show=self.progress) as advance:
                workers = self.cores if len(spans) > 4 else 1
                for span, part in zip(
                    spans, map_in_order(list(map(maker, spans)), workers=workers, advance=advance), strict=True
                ):
                    array[span] = part
            array.flush()
            del array
            unfinished.replace(file)
        return np.load(file, mmap_mode="r")

    def save(
        self, name: str, networks: Sequence[torch.nn.Module], optimisers: Iterable[Any], **counters: float
    ) -> None:
        """A checkpoint of plain arrays; nothing is pickled."""
        state = {f"net/{at}/{key}": value for at, net in enumerate(networks) for key, value in net.state_dict().items()}
        for at, optimiser in enumerate(optimisers):
            for number, values in optimiser.state_dict()["state"].items():
                state |= {f"opt/{at}/{number}/{key}": value for key, value in values.items()}
        arrays = {key: value.detach().cpu().numpy() for key, value in state.items()}
        self.store.put(name, arrays | {key: np.array(value) for key, value in counters.items()})

    def restore(self, name: str, networks: Sequence[torch.nn.Module], optimisers: Iterable[Any]) -> dict[str, float]:
        """Load a checkpoint, if there is one, and return its counters."""
        arrays = self.store.get(name)
        if arrays is None:
            return {}
        within = partial(_within, arrays)
        for at, net in enumerate(networks):
            net.load_state_dict(within(f"net/{at}/"))
        for at, optimiser in enumerate(optimisers):
            numbers = {int(key.split("/")[0]) for key in within(f"opt/{at}/")}
            state = {number: within(f"opt/{at}/{number}/") for number in numbers}
            optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
        return {key: value.item() for key, value in arrays.items() if "/" not in key}


def _within(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, torch.Tensor]:
    return {key.removeprefix(prefix): torch.tensor(value) for key, value in arrays.items() if key.startswith(prefix)}
