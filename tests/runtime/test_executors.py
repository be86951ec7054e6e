"""Local workers, and how many there are."""

import signal
from functools import partial

from faintmorph.runtime.executors import run_tasks, worker_count


def test_a_dead_local_worker_fails_only_its_own_task():
    work = {
        "before": partial(abs, -1),
        "fatal": partial(signal.raise_signal, signal.SIGKILL),
        "after": partial(abs, -3),
    }
    outcomes = dict(run_tasks(work.items(), workers=2))
    assert (outcomes["before"], outcomes["after"]) == (1, 3)
    assert "worker died" in str(outcomes["fatal"])


def test_workers_follow_what_slurm_allows(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1500")
    assert worker_count(None) == 1
