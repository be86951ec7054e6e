"""Locks that need no flock, among live and dead processes on this host and others."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from output_helpers import names

from faintmorph import InputError
from faintmorph.runtime import locks
from faintmorph.runtime.atomic import atomic_write, locked_output
from faintmorph.runtime.locks import BusyError, Lock, take_turn

WRITER = """
import pathlib, sys
from faintmorph.runtime.atomic import atomic_write, locked_output
with locked_output(out := pathlib.Path(sys.argv[1]), []), atomic_write(out) as scratch:
    scratch.write_text("half")
    print(flush=True)
    input()
"""


def test_a_live_run_is_refused_and_what_a_killed_one_left_is_cleared(tmp_path):
    out, pipes = tmp_path / "out.csv", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER, out], **pipes) as process:
        process.stdout.readline()
        with pytest.raises(InputError, match=f"out.csv: .*another run .process {process.pid} "), locked_output(out, []):
            pass
        assert len(names(tmp_path)) == 2
        process.kill()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # it is a zombie, whose id still exists
        with locked_output(out, []):
            pass
    assert names(tmp_path) == []


def test_of_many_that_start_together_exactly_one_has_the_lock(tmp_path):
    start, end = Barrier(6), Barrier(6)

    def attempt(_):
        start.wait()
        try:
            with Lock(tmp_path / "lock").held():
                end.wait()
                return True
        except BusyError:
            end.wait()
            return False

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(attempt, range(6))) == 1


def test_turns_do_not_overlap_and_may_be_nested(tmp_path):
    inside = []

    def work(number):
        with take_turn(tmp_path / "lock"), take_turn(tmp_path / "lock"):
            inside.append(number)
            time.sleep(0.005)
            inside.append(number)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert (inside[::2], names(tmp_path)) == (inside[1::2], [])


@pytest.mark.parametrize("other", [(0, 3), (0, 1), (1, 2)])
def test_only_different_shards_of_one_count_share(tmp_path, other):
    with Lock(tmp_path / "lock", (0, 3)).held(), Lock(tmp_path / "lock", (1, 3)).held():
        with pytest.raises(BusyError), Lock(tmp_path / "lock", other).held():
            pass
        assert len(names(tmp_path / "lock")) == 2


def test_a_run_on_another_host_is_alive_while_it_touches_its_file(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "_SECONDS_BETWEEN_TOUCHES", 0.02)
    with Lock(tmp_path / "lock").held():
        monkeypatch.setattr(locks, "_machine", lambda: "another")
        with pytest.raises(BusyError), Lock(tmp_path / "lock").held():
            pass


@pytest.mark.parametrize(("age", "silence"), [(60, 15), (-3600, 0.1)], ids=["long dead", "just dead, fast clock"])
def test_a_silent_run_on_another_host_loses_its_output(tmp_path, monkeypatch, age, silence):
    monkeypatch.setattr(locks, "_SECONDS_BETWEEN_TOUCHES", 600)
    monkeypatch.setattr(locks, "_SECONDS_OF_SILENCE", silence)
    with locked_output(tmp_path / "out", []):
        (file,) = tmp_path.glob("*/*")
        os.utime(file, (time.time() - age,) * 2)
        monkeypatch.setattr(locks, "_machine", lambda: "another")
        with Lock(file.parent).held(), pytest.raises(InputError, match="taken over"):  # noqa: SIM117
            with atomic_write(tmp_path / "out") as scratch:
                scratch.write_text("late")
    assert names(tmp_path) == []
