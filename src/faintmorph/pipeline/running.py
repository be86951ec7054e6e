"""Running a job's tasks against a store, so that only what is unfinished is done."""

from dataclasses import dataclass

import numpy as np

from faintmorph.pipeline.jobs import Job, Unit
from faintmorph.pipeline.tasks import Result
from faintmorph.runtime.checkpoints import Checkpoints
from faintmorph.runtime.errors import FaintmorphError, SettingError
from faintmorph.runtime.executors import run_tasks, worker_count
from faintmorph.runtime.progress import progress_bar

_WORTH_WORKERS = 2.5  # seconds of work; starting a worker takes about one


@dataclass(frozen=True)
class Shard:
    """One of `count` equal parts of a run. Numbers are taken modulo `count`, so job arrays may count from 0 or 1."""

    number: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str | tuple[int, int] | None) -> "Shard":
        try:
            number, count = map(int, text.split("/") if isinstance(text, str) else text or (0, 1))
        except ValueError:
            number = count = -1
        if count < 1 or not 0 <= number <= count:
            raise SettingError(f"a shard is I/N, with I from 0 to N - 1 or from 1 to N, not {text!r}")
        return cls(number % count, count)

    def marker(self, number: int) -> str:
        """The key under which a shard records that it has ended."""
        return f"shard-{number}-of-{self.count}"


def stored_result(unit: Unit, store: Checkpoints, changed: list[str] | None = None) -> Result | None:
    """A unit's result, if there is one that was made from the same files and holds all of its rows."""
    result = store.get(unit.key)
    if result is None:
        return None
    if str(result["stamp"]) != unit.stamp:
        if changed is not None:
            changed.append(unit.name)
        return None
    if unit.rows is None or np.array_equal(result["rows"], unit.rows) or np.isin(unit.rows, result["rows"]).all():
        return result
    return None


def local_workers(job: Job, units: list[Unit], workers: int | None) -> int:
    """How many processes these units get. A small job stays in this one."""
    if workers is None and (len(units) < 2 or sum(unit.seconds for unit in units) < _WORTH_WORKERS):
        return 1
    return max(1, min(worker_count(workers, job.bytes_per_worker), len(units)))


def run_job(
    job: Job, store: Checkpoints, shard: Shard, *, workers: int | None, scheduler: str | None, progress: bool
) -> dict[str, str]:
    """Do this shard's unfinished units. Returns, by name, why any of them failed."""
    mine = job.units[shard.number :: shard.count]
    store.remove(shard.marker(shard.number))
    changed: list[str] = []
    todo = [unit for unit in mine if stored_result(unit, store, changed) is None]
    if len(todo) < len(mine):
        job.notes.append(f"Went on from an earlier run: {len(mine) - len(todo)} of {len(mine)} tiles were finished.")
    if changed:
        job.notes.append(f"Redone because their files changed: {', '.join(changed)}.")

    failures = {}
    # The files are stamped before they are read, so that one that changes meanwhile is redone next time.
    tasks = (((unit, unit.stamp), unit.make()) for unit in todo)
    total = sum(unit.size for unit in mine)
    with progress_bar("Classifying", total, show=progress, done=total - sum(unit.size for unit in todo)) as advance:
        for (unit, stamp), outcome in run_tasks(tasks, workers=local_workers(job, todo, workers), scheduler=scheduler):
            if isinstance(outcome, BaseException):
                failures[unit.name] = str(outcome) if isinstance(outcome, FaintmorphError) else repr(outcome)
            else:
                store.put(
                    unit.key,
                    {**outcome, "stamp": np.array(stamp), **({} if unit.rows is None else {"rows": unit.rows})},
                )
            advance(unit.size)
    return failures


def other_shards_pending(store: Checkpoints, shard: Shard) -> int:
    """Record that this shard has ended, and count those that have not. Call it with the store's lock held."""
    if shard.count == 1:
        return 0
    store.put(shard.marker(shard.number), {})
    return sum(store.get(shard.marker(number)) is None for number in range(shard.count))
