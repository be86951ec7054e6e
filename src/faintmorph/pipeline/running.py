"""Running a mode's tasks against its checkpoints, so that only what is unfinished is done."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from faintmorph.images.entries import UndecidedError
from faintmorph.pipeline.catalogue import CatalogueRows
from faintmorph.pipeline.mode import Mode, WorkUnit
from faintmorph.runtime.checkpoints import Arrays, Checkpoints, FolderCheckpoints
from faintmorph.runtime.errors import IncompleteRunError, SettingError, cause_of
from faintmorph.runtime.executors import Task, run_tasks, worker_count
from faintmorph.runtime.paths import PathLike
from faintmorph.runtime.progress import progress_bar
from faintmorph.runtime.remote.prefetch import Prefetcher, run_with_copies

_WORTH_WORKERS = 2.5  # seconds of work; starting a worker takes about one
_NAMED_FAILURES = 20


@dataclass(frozen=True)
class Shard:
    """One of `count` equal parts of a run. Numbers are taken modulo `count`, so job arrays may count from 0 or 1."""

    number: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str | tuple[int, int] | None) -> Shard:
        """The shard "I/N" or (I, N); with None, the whole run."""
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


def local_workers(mode: Mode, units: Sequence[WorkUnit], workers: int | None) -> int:
    """How many processes these units get. A small job stays in this one."""
    if workers is None and (len(units) < 2 or sum(unit.seconds for unit in units) < _WORTH_WORKERS):
        return 1
    return max(1, min(worker_count(workers, mode.bytes_per_worker), len(units)))


class Run:
    """One shard's work. `failures` gives, by name, why a tile has no result."""

    def __init__(self, mode: Mode, checkpoints: Checkpoints, shard: Shard) -> None:
        self.mode, self.checkpoints, self.shard = mode, checkpoints, shard
        self.failures = dict(mode.problems)
        self._changed: list[str] = []

    def _saved_result(self, unit: WorkUnit) -> Arrays | None:
        """A unit's result, if there is one that was made from the same files and holds all of its rows."""
        result = self.checkpoints.get(unit.key)
        if result is None:
            return None
        if str(result["digest"]) != unit.digest():
            self._changed.append(unit.name)
            return None
        if unit.rows is None or np.array_equal(result["rows"], unit.rows) or np.isin(unit.rows, result["rows"]).all():
            return result
        return None

    def _is_finished(self, unit: WorkUnit) -> bool:
        """A result in which some rows wait for a damaged tile serves for `--partial`, and is made again next time."""
        result = self._saved_result(unit)
        return result is not None and "awaited" not in result

    def save(self, unit: WorkUnit, result: Arrays, digest: str) -> None:
        """Keep a unit's result, with the digest that its files had before they were read."""
        rows = {} if unit.rows is None else {"rows": unit.rows}
        self.checkpoints.put(unit.key, {**result, **rows, "digest": np.array(digest)})

    def _task(self, unit: WorkUnit) -> Task:
        task = self.mode.task(unit)
        return partial(run_with_copies, unit.urls, task) if unit.urls else task

    def execute(self, *, workers: int | None, scheduler: str | None, progress: bool) -> None:
        """Do this shard's unfinished units."""
        mode, units = self.mode, self.mode.units[self.shard.number :: self.shard.count]
        self.checkpoints.remove(self.shard.marker(self.shard.number))
        unfinished = [unit for unit in units if not self._is_finished(unit)]
        if finished := len(units) - len(unfinished):
            mode.notes.append(f"Went on from an earlier run: {finished} of {len(units)} tiles were finished.")
        if self._changed:
            mode.notes.append(f"Redone because their files changed: {', '.join(self._changed)}.")

        processes = local_workers(mode, unfinished, workers)
        fetched = Prefetcher({unit: unit.urls for unit in unfinished}, 0 if scheduler else processes)
        tasks = (((unit, unit.digest()), self._task(unit)) for unit in fetched)
        outcomes = run_tasks(tasks, workers=processes, scheduler=scheduler)
        total, left = (sum(unit.galaxies for unit in each) for each in (units, unfinished))
        with fetched, progress_bar("Classifying", total, show=progress, done=total - left) as advance:
            for done, ((unit, digest), outcome) in enumerate(outcomes, 1):
                fetched.done(unit)
                if isinstance(outcome, UndecidedError):  # the other files are likely to be of the same kind
                    raise outcome
                if isinstance(outcome, BaseException):
                    self.failures[unit.name] = cause_of(outcome)
                else:
                    mode.inspect(unit, outcome, last=done == len(unfinished))
                    self.save(unit, outcome, digest)
                advance(unit.galaxies)

    def other_shards_pending(self) -> int:
        """Record that this shard has ended, and count those that have not. Call it with the checkpoints' lock held."""
        if self.shard.count == 1:
            return 0
        self.checkpoints.put(self.shard.marker(self.shard.number), {})
        return sum(self.checkpoints.get(self.shard.marker(number)) is None for number in range(self.shard.count))

    def _results(self) -> Iterator[tuple[WorkUnit, Arrays | None]]:
        for unit in self.mode.units:
            result = self._saved_result(unit)
            if result is None:
                self.failures.setdefault(unit.name, "failed in another shard, or its files changed during the run")
            elif "awaited" in result:
                self.failures.setdefault(*result["awaited"].tolist())
            yield unit, result

    def merge(self) -> CatalogueRows:
        """The rows, from every shard's results. A unit that has none is added to `failures`."""
        scratch = self.checkpoints.folder.parent if isinstance(self.checkpoints, FolderCheckpoints) else None
        return self.mode.merge(self._results(), scratch)

    def incomplete_error(self, written: PathLike | None = None) -> IncompleteRunError:
        """The error that names the failed tiles. `written` is the catalogue that was written without them, if any."""
        causes = [cause if name in cause else f"{name}: {cause}" for name, cause in self.failures.items()]
        named = causes[:_NAMED_FAILURES]
        if len(causes) > len(named):
            named.append(f"and {len(causes) - len(named)} more, which --dry-run lists")
        advice = f"{written} is incomplete" if written else "--partial writes the catalogue without them"
        if isinstance(self.checkpoints, FolderCheckpoints):
            advice = f"Finished tiles are kept, and the same command redoes only these; {advice}"
        return IncompleteRunError(f"{len(causes)} tile(s) failed: {'; '.join(named)}. {advice}")

    def require_complete(self) -> None:
        """Raise `IncompleteRunError` if any tile has failed."""
        if self.failures:
            raise self.incomplete_error()
