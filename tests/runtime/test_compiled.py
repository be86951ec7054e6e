"""Compiling once, and from an install that cannot be written to."""

import os
import subprocess
import sys

import pytest

MODULE = """
import time
from pathlib import Path
from numba.core import event
from faintmorph.runtime.compiled import kernel

@kernel
def inner(x):
    return x + 1

@kernel
def outer(x):
    return 2 * inner(x)

def run(processes):
    import os
    Path(f"{os.getpid()}.ready").touch()
    while len(list(Path().glob("*.ready"))) < processes:
        time.sleep(0.01)
    with event.install_recorder("numba:run_pass") as passes:
        print(outer(1), bool(passes.buffer))
"""


def start(folder, processes, **variables):
    """What each of several processes that start together answers, and whether it compiled."""
    (folder / "kernels.py").write_text(MODULE)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")} | variables
    command = [sys.executable, "-c", f"import kernels; kernels.run({processes})"]
    options = {"cwd": folder, "env": environment, "stdout": subprocess.PIPE, "text": True}
    started = [subprocess.Popen(command, **options) for _ in range(processes)]
    return sorted(process.communicate()[0].strip() for process in started)


def test_of_processes_that_start_together_only_one_compiles(tmp_path):
    assert start(tmp_path, 3) == ["4 False", "4 False", "4 True"]


@pytest.mark.skipif(sys.platform != "linux", reason="the user's cache is elsewhere")
@pytest.mark.parametrize("has_cache", [True, False])
def test_kernels_run_where_the_package_cannot_be_written_to(tmp_path, has_cache):
    """A file in a folder's place stops even root."""
    (tmp_path / "__pycache__").touch()
    cache = tmp_path / ("cache" if has_cache else "__pycache__")
    assert start(tmp_path, 1, XDG_CACHE_HOME=str(cache)) == ["4 True"]
    assert any(tmp_path.rglob("*.nbi")) == has_cache


def test_the_kernels_of_a_folder_that_cannot_be_locked_still_compile(tmp_path):
    (tmp_path / "__pycache__").mkdir()
    (tmp_path / "__pycache__" / "compiling.turn").touch()
    assert start(tmp_path, 1) == ["4 True"]


def test_a_kernel_is_compiled_again_when_what_it_takes_from_another_module_changes(tmp_path):
    header = "from faintmorph.runtime.compiled import kernel\n"
    (tmp_path / "caller.py").write_text(
        header + "from called import STEP, inner\n@kernel\ndef outer(x):\n    return inner(x) + STEP\n"
    )
    answers = []
    for step, factor in ((1, 2), (10, 2), (10, 300)):
        (tmp_path / "called.py").write_text(
            header + f"STEP = {step}\n@kernel\ndef inner(x):\n    return {factor} * x\n"
        )
        command = [sys.executable, "-c", "import caller; print(caller.outer(1))"]
        answers.append(int(subprocess.check_output(command, cwd=tmp_path)))
    assert answers == [3, 12, 310]
