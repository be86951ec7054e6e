"""Planning, and runs that survive kills, bad tiles, shards and Dask."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest
from astropy.table import Table
from helpers import COMMAND, run, same_answers, tan, write
from hypothesis import given
from hypothesis import strategies as st

import faintmorph
from faintmorph import IncompleteRunError, InputError, Status
from faintmorph.images.tiles import Layer, Plane, Tile
from faintmorph.images.wcs import Grid
from faintmorph.pipeline import footprints, tasks
from faintmorph.pipeline.assignment import assign_tiles
from faintmorph.runtime.executors import run_tasks, worker_count


@given(centre=st.sampled_from([(0.0, 0.0), (359.9, -64.0), (40.0, 89.9), (200.0, -89.7)]), seed=st.integers(0, 99))
def test_each_position_goes_to_the_tile_that_it_is_deepest_in(centre, seed):
    rng = np.random.default_rng(seed)
    around = Grid(tan((1, 1), *centre, scale=3600), "sky")
    cards = [
        tan((80, 100), *map(float, around.to_sky(*rng.normal(0, 0.3, 2))), 30, rng.uniform(0, 360), rng.random() < 0.5)
        for _ in range(5)
    ]
    tiles = [
        footprints.footprint_of(Tile("t", (Plane("r", (80, 100), Layer("t", 0), wcs=each, pixel_scale_arcsec=30),)))
        for each in cards
    ]
    ra, dec = around.to_sky(*rng.normal(0, 0.6, (2, 400)))
    depths = np.array(
        [
            np.min([x + 0.5, 99.5 - x, y + 0.5, 79.5 - y], axis=0)
            for x, y in (Grid(each, "t").to_pixels(ra, dec) for each in cards)
        ]
    )
    assert (
        assign_tiles(tiles, ra % 360, dec).tolist()
        == np.where(depths.max(axis=0) >= 0, depths.argmax(axis=0), -1).tolist()
    )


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
    names, original = [], tasks.classify_rows
    monkeypatch.setattr(tasks, "classify_rows", lambda tile, *rest: names.append(tile.name) or original(tile, *rest))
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
    assert np.count_nonzero(faintmorph.classify(**arguments)["STATUS"] & Status.MISSING_BAND) >= 70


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
    import json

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


def test_a_large_folders_index_is_cached_until_a_file_changes(tmp_path, monkeypatch):
    files = [write(tmp_path / f"t{at}_r.fits", np.ones((8, 8), "f4"), **tan((8, 8), ra=at)) for at in range(110)]
    first = footprints.build_index([tmp_path], None, None, 1)
    described, original = [], footprints.describe
    monkeypatch.setattr(
        footprints, "describe", lambda group, survey: described.append(group.name) or original(group, survey)
    )
    os.utime(files[7], (0, 0))
    assert footprints.build_index([tmp_path], None, None, 1) == first
    assert described == ["t7"]
