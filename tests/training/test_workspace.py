"""Training's work folder on a full disk and after damage, and its workers in a script with no guard."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from output_helpers import files_limited_to

import faintmorph
from faintmorph import InputError
from faintmorph.runtime.checkpoints import FolderCheckpoints
from faintmorph.samples.labels import read_labels
from faintmorph.training.configuration import TrainingOptions
from faintmorph.training.workspace import TrainingRun

UNGUARDED = """
import multiprocessing, signal, sys
import faintmorph
from faintmorph.runtime.executors import map_in_order
multiprocessing.set_start_method("spawn", force=True)
print("began", flush=True)
handlers = list(map(signal.getsignal, signal.valid_signals()))
faintmorph.train(sys.argv[1], "model", steps=3, folds=1, faint=False, workers=2)
assert list(map(signal.getsignal, signal.valid_signals())) == handlers
print(list(map_in_order([lambda: 1, lambda: 2], workers=2)))  # as every other verb starts its workers
"""


@pytest.fixture
def run(tmp_path):
    checkpoints = FolderCheckpoints(tmp_path / "m", {}, restart=False)
    return TrainingRun(TrainingOptions(progress=True), checkpoints, torch.device("cpu"), 1)


def test_a_disk_that_is_or_becomes_full(labelled, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"templates\.npy: cannot be written"), files_limited_to(100_000):
        faintmorph.train(labelled, tmp_path / "m", workers=1)
    usage = shutil.disk_usage(tmp_path)._replace(free=100_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(InputError, match=r"templates\.npy: needs .* has 0.1 MB free"):
        faintmorph.train(labelled, tmp_path / "m", workers=1)


@pytest.mark.parametrize("damage", [lambda _: b"", lambda whole: whole[:-9], lambda whole: whole[:-999] + bytes(999)])
def test_damaged_saved_state_is_made_again(run, labelled, damage, capsys):
    def images():
        return run.cached_images("a", labels, np.dtype(("f4", (50,))), lambda some, _: np.ones((len(some), 50)))

    labels, network = read_labels([labelled]), torch.nn.Linear(30, 30)
    images()
    run.save("b", [network], [], step=5)
    for file in (run.checkpoints.folder / name for name in ("a.npy", "b.npz")):
        file.write_bytes(damage(file.read_bytes()))
    np.testing.assert_array_equal(images(), np.ones((len(labels), 50)))
    assert run.restore("b", [network], []) == {}
    assert "b.npz was damaged" in capsys.readouterr().out


def test_another_networks_checkpoint_is_named(run):
    run.save("b", [torch.nn.Linear(2, 2)], [])
    with pytest.raises(InputError, match=r"b\.npz: is not a checkpoint of this run"):
        run.restore("b", [torch.nn.Linear(3, 3)], [])


def test_workers_do_not_run_an_unguarded_script_again(labelled, tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    command = [sys.executable, "script.py", labelled]
    assert subprocess.check_output(command, cwd=tmp_path, text=True, timeout=200) == "began\n[1, 2]\n"
