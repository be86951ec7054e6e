"""Running tasks here, in local processes or on Dask. A task that fails or kills its worker does not stop the others."""

import os
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager, suppress
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

from faintmorph.runtime.errors import FaintmorphError, InputError, SettingError, require_extra
from faintmorph.runtime.start_up import collect_garbage_seldom

Task = Callable[[], Any]
Outcomes = Iterator[tuple[Any, Any]]  #: each task's key, with its result or the exception that ended it

_BYTES_PER_WORKER = 2**30
_LARGEST_KEPT_BLOCK = 31 * 2**20  # bytes; just under the 32 MiB up to which glibc raises its mmap threshold
_ATTEMPTS = 2  # when a worker dies, which may not be the task's fault
_SINGLE_THREADED = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_SECONDS_BETWEEN_PARENT_CHECKS = 0.5
_DASK_CONNECT_SECONDS = 15
# A bounded queue keeps the scheduler's memory flat, and still lets an adaptive cluster grow.
_DASK_QUEUE, _DASK_QUEUE_PER_THREAD = 64, 4
_CGROUP_LIMIT_FILES = ("/sys/fs/cgroup/{}/memory.max", "/sys/fs/cgroup/memory/{}/memory.limit_in_bytes")  # v2, v1


def _cgroup_limits() -> list[int]:
    """The memory limits, in bytes, of this process's Linux control groups and of their parents."""
    try:
        lines = Path("/proc/self/cgroup").read_text().splitlines()
    except OSError:
        return []
    limits = []
    for line in lines:
        own = Path(line.split(":", 2)[2].lstrip("/"))
        for group, file in product((own, *own.parents), _CGROUP_LIMIT_FILES):
            with suppress(OSError, ValueError):  # the file is absent, or says "max"
                limits.append(int(Path(file.format(group)).read_text()))
    return limits


def _allowed_bytes() -> int:
    """Memory that this job may use, by the machine, its control groups and Slurm."""
    import psutil

    limits = [psutil.virtual_memory().available, *_cgroup_limits()]
    if megabytes := int(os.environ.get("SLURM_MEM_PER_NODE") or 0):
        limits.append(megabytes * 2**20)
    return int(min(limits))


def worker_count(workers: int | None, bytes_each: int = _BYTES_PER_WORKER) -> int:
    """The number asked for, or else as many as fit in the cores and memory that the job is really allowed."""
    if workers is not None:
        if workers < 1:
            raise SettingError(f"the number of workers must be 1 or more, not {workers}")
        return workers
    import loky

    cores = min(loky.cpu_count(), int(os.environ.get("SLURM_CPUS_PER_TASK") or loky.cpu_count()))
    return int(max(1, min(cores, _allowed_bytes() // bytes_each)))


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep OpenCV and BLAS to one thread. Stamps are small, so more would only compete with the other workers."""
    import cv2
    from threadpoolctl import threadpool_limits

    # Once glibc has freed one block this large, it stops handing smaller ones back to the system after each use.
    bytes(_LARGEST_KEPT_BLOCK)
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        cv2.setNumThreads(before)


def _attempt(task: Task) -> Any:
    """A task's result, or whatever ended it: damaged data can fail in ways that no reader foresees."""
    try:
        with one_thread():
            return task()
    except Exception as error:
        traceback.clear_frames(error.__traceback__)  # or the error would keep a tile's pixels alive
        return error


def _exit_when_orphaned(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_SECONDS_BETWEEN_PARENT_CHECKS)
    os._exit(1)


def _start_worker(parent: int, set_up: Callable[[], None] | None) -> None:
    collect_garbage_seldom()
    threading.Thread(target=_exit_when_orphaned, args=(parent,), daemon=True).start()
    if set_up:
        set_up()


def process_pool(workers: int, set_up: Callable[[], None] | None = None) -> Any:
    """Single-threaded workers that end when this process is killed, and do not run the user's script again."""
    import loky

    start = os.getpid(), set_up
    return loky.ProcessPoolExecutor(workers, initializer=_start_worker, initargs=start, env=_SINGLE_THREADED)


class _Submission(NamedTuple):
    """A task that a local worker has been given."""

    key: Any
    task: Task
    worker: Any
    attempt: int


class _LocalWorkers:
    """Worker processes. Each is a pool of its own, so that a death is traced to one task and breaks no other."""

    def __init__(self) -> None:
        self._workers: list[Any] = []
        self._running: dict[Future[Any], _Submission] = {}

    def _new_worker(self) -> Any:
        self._workers.append(process_pool(1))
        return self._workers[-1]

    def _submit(self, key: Any, task: Task, worker: Any = None, attempt: int = 1) -> None:
        """Give a task to an idle worker, or else to a new one."""
        if worker is None:
            worker = self._new_worker()
        try:
            self._running[worker.submit(_attempt, task)] = _Submission(key, task, worker, attempt)
        except BrokenExecutor:  # the worker died while it was idle
            self._submit(key, task, attempt=attempt)

    def run(self, tasks: Iterator[tuple[Any, Task]], count: int) -> Outcomes:
        """Keep `count` workers busy until the tasks run out."""
        try:
            for key, task in islice(tasks, count):
                self._submit(key, task)
            while self._running:
                for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                    ended = self._running.pop(future)
                    try:
                        outcome, idle = future.result(), ended.worker
                    except BrokenExecutor:
                        if ended.attempt < _ATTEMPTS:
                            self._submit(ended.key, ended.task, attempt=ended.attempt + 1)
                            continue
                        outcome, idle = FaintmorphError("its worker died, perhaps for lack of memory"), None
                    for key, task in islice(tasks, 1):
                        self._submit(key, task, idle)
                    yield ended.key, outcome
        finally:
            for worker in self._workers:
                worker.shutdown(wait=True, kill_workers=True)


class _DaskQueue:
    """The tasks that a Dask scheduler has been given, a limited number at a time."""

    def __init__(self, client: Any, tasks: Iterator[tuple[Any, Task]]) -> None:
        from distributed import as_completed

        self._client, self._tasks = client, tasks
        self._keys: dict[Any, Any] = {}  # by future
        self._futures = as_completed(loop=client.loop)

    def _top_up(self) -> None:
        limit = _DASK_QUEUE + _DASK_QUEUE_PER_THREAD * sum(self._client.nthreads().values())
        for key, task in islice(self._tasks, max(limit - len(self._keys), 0)):
            future = self._client.submit(_attempt, task, pure=False)
            self._keys[future] = key
            self._futures.add(future)

    def run(self) -> Outcomes:
        """Keep the queue full until the tasks run out."""
        from distributed import KilledWorker

        self._top_up()
        for future in self._futures:
            try:
                outcome = future.result()
            except KilledWorker:
                outcome = FaintmorphError("it killed several workers, perhaps for lack of memory")
            yield self._keys.pop(future), outcome
            future.release()
            self._top_up()


def _on_dask(tasks: Iterator[tuple[Any, Task]], scheduler: str) -> Outcomes:
    require_extra("cluster", "distributed")
    from distributed import Client

    try:
        client = Client(scheduler, timeout=_DASK_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(scheduler, f"no Dask scheduler answers there ({error})") from error
    with client:
        yield from _DaskQueue(client, tasks).run()


def run_tasks(tasks: Iterable[tuple[Any, Task]], *, workers: int, scheduler: str | None = None) -> Outcomes:
    """Run (key, task) pairs, taken only as they are needed, and yield outcomes in the order that they finish."""
    if scheduler:
        return _on_dask(iter(tasks), scheduler)
    if workers > 1:
        return _LocalWorkers().run(iter(tasks), workers)
    return ((key, _attempt(task)) for key, task in tasks)


def split_into_tasks(count: int, size: int) -> list[slice]:
    """Slices that cover `count` items in runs of `size`: one run for each task."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def map_in_order(
    tasks: Sequence[Task], *, workers: int, advance: Callable[[float], None] = lambda _: None
) -> Iterator[Any]:
    """Each task's result in the order given. The first failure is raised."""
    finished, next_number = {}, 0
    for number, outcome in run_tasks(enumerate(tasks), workers=min(workers, len(tasks))):
        if isinstance(outcome, BaseException):
            raise outcome
        advance(1)
        finished[number] = outcome
        while next_number in finished:
            yield finished.pop(next_number)
            next_number += 1
