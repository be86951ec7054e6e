"""Running tasks here, in local processes or on Dask. A task that fails or kills its worker does not stop the others."""

import os
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from faintmorph.runtime.errors import FaintmorphError, InputError, SettingError, require_extra

Task = Callable[[], Any]
Outcomes = Iterator[tuple[Any, Any]]  #: each task's key, with its result or the exception that ended it

_BYTES_PER_WORKER = 2**30
_LARGEST_KEPT_BLOCK = 31 * 2**20
_ATTEMPTS = 2  # when a worker dies, which may not be the task's fault
_SINGLE_THREADED = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def _allowed_bytes() -> int:
    """Memory that this job may use, by the machine, its control groups and Slurm."""
    import psutil

    limits = [psutil.virtual_memory().available]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            own = Path(line.split(":", 2)[2].lstrip("/"))
            for group in (own, *own.parents):
                for file in (
                    f"/sys/fs/cgroup/{group}/memory.max",
                    f"/sys/fs/cgroup/memory/{group}/memory.limit_in_bytes",
                ):
                    with suppress(OSError, ValueError):
                        limits.append(int(Path(file).read_text()))
    if megabytes := int(os.environ.get("SLURM_MEM_PER_NODE") or 0):
        limits.append(megabytes * 2**20)
    return int(min(limits))


def worker_count(workers: int | None, bytes_each: int = _BYTES_PER_WORKER) -> int:
    """The number asked for, or else as many as the cores and memory that the job is really allowed will carry."""
    if workers is not None:
        if workers < 1:
            raise SettingError(f"the number of workers must be 1 or more, not {workers}")
        return workers
    import loky

    cores = min(loky.cpu_count(), int(os.environ.get("SLURM_CPUS_PER_TASK") or loky.cpu_count()))
    return int(max(1, min(cores, _allowed_bytes() // bytes_each)))


@contextmanager
def one_thread() -> Iterator[None]:
    """The products here are small, so library threads only fight each other and the other workers."""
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


def _follow_parent(parent: int) -> None:
    """End this worker when its parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _in_processes(tasks: Iterator[tuple[Any, Task]], workers: int) -> Outcomes:
    """Each worker is a pool of its own, so that a death is traced to one task and breaks no other."""
    import loky

    pools: list[Any] = []
    running: dict[Any, tuple[Any, Task, Any, int]] = {}

    def start(key: Any, task: Task, pool: Any = None, attempt: int = 1) -> None:
        if pool is None:
            pool = loky.ProcessPoolExecutor(
                1, initializer=_follow_parent, initargs=(os.getpid(),), env=_SINGLE_THREADED
            )
            pools.append(pool)
        try:
            running[pool.submit(_attempt, task)] = (key, task, pool, attempt)
        except BrokenExecutor:  # it died while idle
            start(key, task, None, attempt)

    try:
        for key, task in islice(tasks, workers):
            start(key, task)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                key, task, pool, attempt = running.pop(future)
                try:
                    outcome = future.result()
                except BrokenExecutor:
                    if attempt < _ATTEMPTS:
                        start(key, task, None, attempt + 1)
                        continue
                    outcome, pool = FaintmorphError("its worker died, perhaps for lack of memory"), None
                for following in islice(tasks, 1):
                    start(*following, pool)
                yield key, outcome
    finally:
        for pool in pools:
            pool.shutdown(wait=True, kill_workers=True)


def _on_dask(tasks: Iterator[tuple[Any, Task]], scheduler: str) -> Outcomes:
    require_extra("cluster", "distributed")
    from distributed import Client, KilledWorker, as_completed

    try:
        client = Client(scheduler, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(scheduler, f"no Dask scheduler answers there ({error})") from error
    with client:
        keys: dict[Any, Any] = {}
        finished = as_completed(loop=client.loop)

        def top_up() -> None:
            # A bounded queue keeps the scheduler's memory flat, and still lets an adaptive cluster grow.
            room = 64 + 4 * sum(client.nthreads().values()) - len(keys)
            for key, task in islice(tasks, max(room, 0)):
                future = client.submit(_attempt, task, pure=False)
                keys[future] = key
                finished.add(future)

        top_up()
        for future in finished:
            try:
                outcome = future.result()
            except KilledWorker:
                outcome = FaintmorphError("it killed several workers, perhaps for lack of memory")
            yield keys.pop(future), outcome
            future.release()
            top_up()


def run_tasks(tasks: Iterable[tuple[Any, Task]], *, workers: int, scheduler: str | None = None) -> Outcomes:
    """Run (key, task) pairs, taken only as they are needed, and yield outcomes in the order that they finish."""
    if scheduler:
        return _on_dask(iter(tasks), scheduler)
    if workers > 1:
        return _in_processes(iter(tasks), workers)
    return ((key, _attempt(task)) for key, task in tasks)


def split_into_tasks(count: int, size: int) -> list[slice]:
    """Slices that cover `count` items in runs of `size`: one run for each task."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def map_in_order(
    tasks: Sequence[Task], *, workers: int, advance: Callable[[float], None] = lambda _: None
) -> Iterator[Any]:
    """Each task's result in the order given. The first failure is raised."""
    early, wanted = {}, 0
    for at, outcome in run_tasks(enumerate(tasks), workers=min(workers, len(tasks))):
        if isinstance(outcome, BaseException):
            raise outcome
        advance(1)
        early[at] = outcome
        while wanted in early:
            yield early.pop(wanted)
            wanted += 1
