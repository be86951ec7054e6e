"""The command under signals, with nobody reading its output, and in a folder that has gone."""

import os
import signal
import subprocess
import sys

import pytest
from helpers import COMMAND
from output_helpers import names

#: The command, with a verb that stands still half way through a file. Like some libraries, it swallows one exception.
SLOW_VERB = """
import contextlib, time, faintmorph.cli
from faintmorph.runtime.atomic import atomic_write, locked_output
def demo(output, **_):
    with locked_output(output, []), atomic_write(output) as scratch:
        scratch.write_text("half")
        with contextlib.suppress(BaseException):
            print(flush=True)
            time.sleep(60)
        time.sleep(60)
faintmorph.demo = demo
faintmorph.cli.main()
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_is_a_clean_stop(tmp_path, number):
    with subprocess.Popen(
        [sys.executable, "-c", SLOW_VERB, "demo", "-o", tmp_path / "out"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # the tests may run under nohup
    ) as process:
        process.stdout.readline()
        assert len(names(tmp_path)) == 2
        process.send_signal(number)
        process.wait(30)  # the verb would wait for longer
        assert process.stderr.read() == f"faintmorph: stopped by {number.name}\n"
    assert (process.returncode, names(tmp_path)) == (128 + number, [])


def test_a_closed_pipe_does_not_fail_the_run(tmp_path):
    (tmp_path / "a.csv").write_text("ra,dec\n1,2\n")
    reading, writing = os.pipe()
    os.close(reading)
    command = [*COMMAND, "select", "a.csv", "--no-paper-cuts", "-o", "b.csv"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, cwd=tmp_path)
    os.close(writing)
    assert (done.returncode, done.stderr, (tmp_path / "b.csv").exists()) == (0, b"", True)


def test_a_deleted_current_folder_is_named(tmp_path):
    script = "import os, faintmorph.cli; os.rmdir(os.getcwd()); faintmorph.cli.main()"
    done = subprocess.run([sys.executable, "-c", script, "demo"], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 1
    assert done.stderr == "faintmorph: the current folder has been deleted; change to one that exists\n"
