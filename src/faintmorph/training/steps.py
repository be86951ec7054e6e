"""Taking a step of learning on any device.

The networks and their batches are small, so a GPU spends most of a step waiting for Python to launch the next kernel.
There the step is recorded once, as a CUDA graph, and then replayed on each new batch.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch

_STEPS_BEFORE_RECORDING = 3  # in which the optimisers make their state, and CUDA's libraries their work space


def is_replayed(device: torch.device) -> bool:
    """Whether steps are replayed on this device. Its optimisers must then be `capturable`."""
    return device.type == "cuda"


class Stepper:
    """Gives arrays to `learn`, as tensors on the device.

    `learn` must clear the gradients first. It must not branch on a tensor's value, and must take whatever changes from
    step to step, such as the learning rate, as an argument. Arrays of other shapes than the recording's, as in
    the last batch of an epoch, are learnt from without it.
    """

    def __init__(self, learn: Callable[..., None], device: torch.device) -> None:
        self._learn, self._device = learn, device
        self._inputs: Sequence[torch.Tensor] = ()
        self._graph: torch.cuda.CUDAGraph | None = None
        self._steps_taken = 0

    def __call__(self, *arrays: np.ndarray) -> None:
        tensors = [torch.as_tensor(array) for array in arrays]
        if [tensor.shape for tensor in tensors] != [held.shape for held in self._inputs]:
            if self._graph or not is_replayed(self._device):
                self._learn(*(tensor.to(self._device) for tensor in tensors))
                return
            self._inputs, self._steps_taken = [torch.empty_like(each, device=self._device) for each in tensors], 0
        with torch.cuda.device(self._device):
            for held, tensor in zip(self._inputs, tensors, strict=True):
                held.copy_(tensor, non_blocking=True)
            if self._steps_taken < _STEPS_BEFORE_RECORDING:
                self._warm_up()
            else:
                self._graph = self._graph or self._record()
                self._graph.replay()
        self._steps_taken += 1

    def _warm_up(self) -> None:
        """A real step, on a stream of its own, as the recording will be."""
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self._learn(*self._inputs)
        torch.cuda.current_stream().wait_stream(stream)

    def _record(self) -> torch.cuda.CUDAGraph:
        """Recording runs nothing, so it is not a step."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.Stream()):
            self._learn(*self._inputs)
        return graph
