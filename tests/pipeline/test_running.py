"""Runs that survive kills, bad tiles, shards and Dask."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest
from astropy.table import Table
from helpers import COMMAND, run, same_answers

import faintmorph
from faintmorph import IncompleteRunError, InputError, Status
from faintmorph.pipeline import catalog_mode


@pytest.fixture
def copy(survey, tmp_path):
    """Arguments for a run on tiles that the test may damage, and the tiles' r-band files."""
    shutil.copytree(survey / "tiles", tmp_path / "tiles")
    arguments = {
        "images": tmp_path / "tiles",
        "output": tmp_path / "out.fits",
        "catalog": survey / "catalog.fits",
        "workers": 1,
    }
    return arguments, sorted((tmp_path / "tiles").rglob("*_r.fits.fz"))


@pytest.fixture
def tiles_read(monkeypatch):
    names, original = [], catalog_mode.classify_tile
    monkeypatch.setattr(
        catalog_mode, "classify_tile", lambda tile, *rest: names.append(tile.name) or original(tile, *rest)
    )
    return names


def _scramble(file):
    content = bytearray(file.read_bytes())
    content[8640:30_000] = b"\x7f" * (30_000 - 8640)
    file.write_bytes(content)


DAMAGE = {
    "cut short": lambda file: file.write_bytes(file.read_bytes()[:200_000]),
    "not fits": lambda file: file.write_text("<html>"),
    "scrambled": _scramble,
    "absent": lambda file: shutil.rmtree(file.parent),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_tile_is_named_and_only_it_is_redone(copy, survey, classified, tiles_read, damage):
    arguments, files = copy
    name = files[1].name.split("_")[0]
    DAMAGE[damage](files[1])
    with pytest.raises(IncompleteRunError, match=f"1 tile.*{name}"):
        faintmorph.classify(**arguments)
    assert not arguments["output"].exists()

    shutil.copytree(
        survey / files[1].parent.relative_to(arguments["images"].parent), files[1].parent, dirs_exist_ok=True
    )
    tiles_read.clear()
    same_answers(faintmorph.classify(**arguments), classified)
    assert [each.split("_")[0] for each in tiles_read] == [name]
    assert sorted(file.name for file in arguments["output"].parent.iterdir()) == ["out.fits", "tiles"]


def test_an_incomplete_catalogue_only_on_request_and_it_says_so(copy, truth):
    arguments, files = copy
    DAMAGE["not fits"](files[0])
    command = ["classify", arguments["images"], "--catalog", arguments["catalog"], "-o", arguments["output"]]
    dry = run(*command, "--dry-run")
    assert (dry.returncode, files[0].name in dry.stdout, "Estimated time" in dry.stdout) == (1, True, True)
    assert [file.name for file in arguments["output"].parent.iterdir()] == ["tiles"]
    assert run(*command, "--partial").returncode == 1
    table = Table.read(arguments["output"])
    assert (table.meta["COMPLETE"], table.meta["FAILED"][:10]) == (False, "INCOMPLETE")
    assert ((table["STATUS"] == Status.NOT_RUN) == (truth["TILENAME"] == files[0].name.split("_")[0])).all()


def test_a_missing_band_is_listed_and_sets_a_bit(copy):
    arguments, files = copy
    files[2].unlink()
    assert faintmorph.classify(**arguments, dry_run=True)["PROBLEM"].tolist().count("lacks band r") == 1
    result = faintmorph.classify(**arguments)
    on_tile = result[np.char.startswith(np.asarray(result["TILE"], str), files[2].name.split("_")[0])]
    measured = on_tile[on_tile["STATUS"] & Status.OFF_CENTRE == 0]
    assert len(on_tile) >= 70
    assert len(measured) > 0.9 * len(on_tile)
    assert np.all(measured["STATUS"] & Status.MISSING_BAND)


def test_changes_are_noticed_and_named(copy, truth, tiles_read, capsys):
    arguments, files = copy
    faintmorph.classify(**arguments, shard="0/2")
    with pytest.raises(InputError, match=r"bands \(g,r,i -> r\)"):
        faintmorph.classify(**arguments, bands="r")
    truth["FLUX_RADIUS_R"][0] += 1
    with pytest.raises(InputError, match="catalogue"):
        faintmorph.classify(**arguments | {"catalog": truth})
    os.utime(files[0], (0, 0))
    tiles_read.clear()
    faintmorph.classify(**arguments, progress=True)
    assert len(tiles_read) == 2
    assert f"files changed: {files[0].name.split('_')[0]}" in capsys.readouterr().out


def test_a_full_disk_loses_no_finished_work(copy, classified, tiles_read, monkeypatch):
    arguments, _ = copy
    original = np.savez

    def fill_up(file, **arrays):
        if len(tiles_read) == 3:
            file.write_bytes(b"half")
            raise OSError(28, "No space left on device")
        original(file, **arrays)

    monkeypatch.setattr(np, "savez", fill_up)
    with pytest.raises(InputError, match="No space left"):
        faintmorph.classify(**arguments)
    same_answers(faintmorph.classify(**arguments), classified)
    assert len(tiles_read) == 4


@pytest.mark.parametrize("shards", [["0/2", "1/2"], ["5/5", "2/5", "1/5", "3/5", "4/5"]])
def test_the_last_shard_merges(copy, classified, tiles_read, shards):
    arguments, _ = copy
    for shard in shards:
        assert not arguments["output"].exists()
        faintmorph.classify(**arguments, shard=shard)
    same_answers(Table.read(arguments["output"]), classified)
    assert len(tiles_read) == 3


@pytest.fixture
def long_run(survey, truth, classified, tmp_path):
    """A command that takes a few seconds, and the catalogue that it must give."""
    rows = np.tile(np.arange(len(truth)), 8)
    truth[rows].write(tmp_path / "long.fits")
    return [
        *COMMAND,
        "classify",
        survey / "tiles",
        "--catalog",
        tmp_path / "long.fits",
        "-o",
        tmp_path / "out.fits",
    ], classified[rows]


def wait_for_a_tile(folder, process):
    deadline = time.monotonic() + 120
    while not list(folder.glob("*.work/[!.]*.npz")):
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_killed_run_goes_on(long_run, tmp_path):
    command, expected = long_run
    with subprocess.Popen([*command, "--workers", "1"]) as process:
        wait_for_a_tile(tmp_path, process)
        process.kill()
    assert not (tmp_path / "out.fits").exists()
    assert "Went on from an earlier run" in subprocess.check_output([*command, "--workers", "2"], text=True)
    same_answers(Table.read(tmp_path / "out.fits"), expected)


def test_a_killed_dask_worker_costs_nothing(long_run, tmp_path):
    command, expected = long_run
    dask, address_file = [sys.executable, "-m", "dask"], tmp_path / "scheduler.json"
    shared = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        address_file,
    ]
    with ExitStack() as stack:

        def start(*arguments):
            process = stack.enter_context(subprocess.Popen(arguments, stderr=subprocess.DEVNULL, cwd=tmp_path))
            stack.callback(process.kill)
            return process

        start(*dask, "scheduler", "--port", "0", *shared)
        worker = [*dask, "worker", "--nthreads", "1", "--no-nanny", *shared]
        first = start(*worker)
        for _ in range(600):
            if address_file.exists() and address_file.stat().st_size:
                break
            time.sleep(0.1)
        process = start(*command, "--scheduler", json.loads(address_file.read_text())["address"])
        wait_for_a_tile(tmp_path, process)
        first.kill()
        assert not (tmp_path / "out.fits").exists()
        start(*worker)
        assert process.wait(120) == 0
    same_answers(Table.read(tmp_path / "out.fits"), expected)
