"""Running `cutouts` again: it goes on where it stopped, and what the user has typed is kept."""

import csv
import shutil

import numpy as np
import pytest
from cutout_server import ROWS, stand_in_service
from helpers import tan, write
from output_helpers import contents, names
from small_tiles import catalogue, change, write_tile

import faintmorph
from faintmorph import IncompleteRunError, InputError
from faintmorph.images.headers import read_headers
from faintmorph.samples import cutout_service, extraction

RAS = (10.123456789, 20.0, 30.0)


@pytest.fixture
def cut(tmp_path):
    """Cuts the galaxies of these numbers, of which each has a tile of its own, into `out`."""
    for number, ra in enumerate(RAS):
        write(tmp_path / "tiles" / f"{number}.fits", np.ones((40, 40), np.float32), **tan((40, 40), ra, 2.0))

    def run(numbers=(0, 1, 2), columns=None, output="out", **options):
        rows = {"ra": [RAS[number] for number in numbers], "dec": [2.0] * len(numbers), **(columns or {})}
        return faintmorph.cutouts(tmp_path / "tiles", tmp_path / output, catalog=rows, **{"size": 9} | options)

    return run


@pytest.fixture
def opened(monkeypatch):
    tiles, original = [], extraction.open_tile
    monkeypatch.setattr(extraction, "open_tile", lambda tile, **how: tiles.append(tile.name) or original(tile, **how))
    return tiles


def read(file):
    return list(csv.DictReader(file.read_text().splitlines()))


def save_as_a_spreadsheet(file, rows):
    with file.open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.DictWriter(stream, dict.fromkeys(name for row in rows for name in row), delimiter=";")
        writer.writeheader()
        writer.writerows(row | {"ra": f"{float(row['ra']):.4f}".replace(".", ",")} for row in rows)


def test_after_a_failed_tile_only_it_is_cut_and_typed_labels_stay(cut, tmp_path, opened):
    tile, labels = tmp_path / "tiles" / "1.fits", tmp_path / "out" / "labels.csv"
    whole = tile.read_bytes()
    tile.write_bytes(whole[:3000])
    with pytest.raises(IncompleteRunError):
        cut()
    first, third = read(labels)
    save_as_a_spreadsheet(labels, [third | {"ltg": "0", "note": "a ring, = nice"}, first | {"ltg": "1"}])
    tile.write_bytes(whole)
    opened.clear()
    assert cut()["ltg"].tolist() == [1, None, 0]
    assert opened == ["1"]
    assert [(row["ra"], row["note"]) for row in read(labels)] == [
        ("10.123456789", ""),
        ("20", ""),
        ("30", "a ring, = nice"),
    ]
    assert (names(tmp_path), names(tmp_path / "out" / "images")) == (["out", "tiles"], ["1.fits", "2.fits", "3.fits"])


@pytest.mark.parametrize("killed", [False, True])
def test_stamps_of_a_tile_that_then_fails_its_checksum_are_never_kept(tmp_path, monkeypatch, killed):
    file = write_tile(tmp_path / "tiles", compression=None)[1]
    sound, out = file.read_bytes(), tmp_path / "out"

    def cut(output):
        return faintmorph.cutouts(tmp_path / "tiles", output, catalog=catalogue(), size=61, workers=1)

    def kill(*_):
        raise KeyboardInterrupt

    cut(tmp_path / "clean")
    change(file, read_headers(file)[0].offset + 4 * (30 * 183 + 30) + 1, 0x10)
    if killed:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr("faintmorph.images.opening.require_undamaged", kill)
            cut(out)
    with pytest.raises(IncompleteRunError, match="checksum"):
        cut(out)
    assert (list(tmp_path.glob("*out*/**/*.fits")), read(out / "labels.csv")) == ([], [])
    file.write_bytes(sound)
    assert len(cut(out)) == 3
    assert contents(out / "images") == contents(tmp_path / "clean" / "images")


def test_with_fewer_rows_old_stamps_go_and_labels_follow_their_galaxies(cut, tmp_path):
    out = tmp_path / "out"
    cut()
    save_as_a_spreadsheet(
        out / "labels.csv", [row | {"ltg": ltg} for row, ltg in zip(read(out / "labels.csv"), "110", strict=True)]
    )
    (out / "images" / "mine.fits").write_text("mine")
    (row,) = cut([2], overwrite=True)
    assert (row["file"], row["ltg"], names(out / "images")) == ("images/1.fits", 0, ["1.fits", "mine.fits"])
    assert [row["ltg"] for row in read(out / "set-aside.csv")] == ["1", "1"]
    assert cut(overwrite=True)["ltg"].tolist() == [1, 1, 0]
    assert not (out / "set-aside.csv").exists()


def test_only_what_was_typed_outranks_the_catalogue(cut, tmp_path):
    labels = tmp_path / "out" / "labels.csv"
    cut(columns={"ltg": [1, 1, 1], "edge_on": [0, 0, 0]})
    first, _, third = read(labels)
    (labels.parent / "own.fits").write_text("mine")
    own = {"file": "own.fits", "ra": "5", "ltg": "1"}
    save_as_a_spreadsheet(labels, [first | {"ltg": ""}, third | {"ra": "30.0005"}, own])
    for _ in range(2):
        result = cut(columns={"ltg": [0, 0, 0], "edge_on": [1, 1, 1]}, overwrite=True)
        assert [tuple(row) for row in result["file", "ra", "ltg", "edge_on"].as_array().tolist()] == [
            ("images/1.fits", RAS[0], None, 1),
            ("images/3.fits", 30.0005, 0, 1),
            ("own.fits", 5, 1, None),
        ]


def test_labels_in_a_folder_with_no_record_are_kept(cut, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "labels.csv").write_text("file,id,LTG,edge_on,ra,dec\nimages/2.fits,2,1,,20,2\n")
    assert cut(overwrite=True)["ltg"].tolist() == [None, 1, None]


def test_a_table_that_cannot_be_read_is_not_replaced(cut, tmp_path):
    cut()
    (tmp_path / "out" / "labels.csv").write_bytes("file,note\nimages/1.fits,étoile\n".encode("latin-1"))
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"labels\.csv: is not UTF-8"):
        cut(overwrite=True)
    assert contents(tmp_path) == before


def test_stamps_in_the_images_folder_are_not_cut_from(cut, opened):
    cut(output="tiles/out", size=61)
    opened.clear()
    assert len(cut(output="tiles/out", overwrite=True)) == len(opened) == 3


def test_a_stopped_run_goes_on_from_its_finished_tiles(cut, tmp_path, opened, monkeypatch):
    original = extraction._read_bands

    def stop_at_the_third(*arguments):
        if len(opened) == 3:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(extraction, "_read_bands", stop_at_the_third)
    with pytest.raises(KeyboardInterrupt):
        cut()
    with pytest.raises(InputError, match=r"size \(9 -> 11\)"):
        cut(size=11)
    cut()
    assert opened == ["0", "1", "2", "2"]
    cut(output="unbroken")
    assert contents(tmp_path / "out") == contents(tmp_path / "unbroken")


def test_a_stopped_download_goes_on_even_without_the_cache(tmp_path, monkeypatch):
    def stop(outcomes, *_):
        list(outcomes)
        raise KeyboardInterrupt

    with stand_in_service(tmp_path, monkeypatch) as (options, _, requests):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(cutout_service, "_gather", stop)
            faintmorph.cutouts(output=tmp_path / "out", catalog=ROWS, **options)
        shutil.rmtree(cutout_service.cache_folder())
        assert len(faintmorph.cutouts(output=tmp_path / "out", catalog=ROWS, **options)) == len(requests) == 3
