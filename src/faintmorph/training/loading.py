"""Making each step's batch ahead of its need, in worker processes.

torch's `DataLoader` would run the user's script again in each worker wherever processes are spawned, as on macOS.
"""

from collections import deque
from collections.abc import Generator
from concurrent.futures import BrokenExecutor
from functools import partial
from itertools import islice

import torch

from faintmorph.runtime.errors import FaintmorphError
from faintmorph.runtime.executors import one_thread, process_pool
from faintmorph.training.sampling import StepBatch, StepBatches

_AHEAD_PER_WORKER = 2  # batches

_batches: StepBatches  # in a worker


def _start_loader(batches: StepBatches) -> None:
    global _batches
    torch.set_num_threads(1)
    _batches = batches


def _make_batch(step: int) -> StepBatch:
    with one_thread():
        return _batches[step]


def load_batches(batches: StepBatches, steps: range, workers: int) -> Generator[StepBatch]:
    """The batch of each step in turn. With no `workers` they are made here. Closing this ends the workers."""
    if not (workers and steps):
        yield from (batches[step] for step in steps)
        return
    pool = process_pool(workers, partial(_start_loader, batches))
    try:
        submitted = (pool.submit(_make_batch, step) for step in steps)
        ahead = deque(islice(submitted, _AHEAD_PER_WORKER * workers))
        while ahead:
            ahead.extend(islice(submitted, 1))
            yield ahead.popleft().result()
    except BrokenExecutor as error:
        raise FaintmorphError("a worker died, perhaps for lack of memory; the same command goes on") from error
    finally:
        pool.shutdown(wait=True, kill_workers=True)
