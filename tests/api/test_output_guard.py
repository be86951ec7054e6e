"""What no verb may do to a user's files, and outputs that cannot be written."""

import errno
import fcntl
import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from astropy.table import Table
from helpers import sersic, tan, write
from output_helpers import contents, files_limited_to, names

import faintmorph
from faintmorph import InputError, SettingError
from faintmorph.catalogs.formats import read_table
from faintmorph.cli import app
from faintmorph.runtime import folders
from faintmorph.runtime.atomic import locked_output
from faintmorph.runtime.guard import claim_folder, guarded

STORED = Path(__file__).parents[1] / "stored"
ROWS = {"id": [1, 2], "ra": [150.0, 160.0], "dec": [2.0, 2.0]}
LATIN_1 = os.fsdecode(b"caf\xe9")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder, galaxy = tmp_path_factory.mktemp("user"), sersic()
    for name, ra in zip("ab", ROWS["ra"], strict=True):
        write(folder / "tiles" / f"{name}.fits", galaxy, MAGZERO=30.0, **tan((101, 101), ra))
    write(folder / "star.fits", sersic(None, side=25), **tan((25, 25)))
    for name in ("rows.fits", "rows.csv"):
        Table(ROWS).write(folder / name)
    (folder / "labels").mkdir()
    (folder / "labels" / "labels.csv").write_text("file,ltg\n../tiles/a.fits,1\n../tiles/b.fits,0\n")
    (folder / "list.csv").write_text("FILE\ntiles/a.fits\n")
    (folder / "own.toml").write_text('name = "own"\n')
    shutil.copy(STORED / "catalogue-2.fits", folder / "classes.fits")
    shutil.copytree(STORED / "model-2", folder / "model")
    return folder


@pytest.fixture
def home(original, tmp_path, monkeypatch):
    shutil.copytree(original, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    Path("soft.fits").symlink_to("rows.fits")
    Path("soft").symlink_to("tiles")
    Path("hard.fits").hardlink_to("tiles/a.fits")
    return tmp_path


def command(line):
    app(line.split(), standalone_mode=False)


@pytest.mark.parametrize(
    "line",
    [
        "classify tiles --catalog rows.fits -o rows.fits",
        "classify tiles --catalog rows.fits[1] -o soft.fits",
        "classify tiles --catalog soft.fits -o tiles/../rows.fits",
        "classify tiles --catalog rows.fits -o hard.fits",
        "classify tiles --stamps -o soft/b.fits",
        "classify tiles/a.fits[0] --detect -o tiles/a.fits",
        "classify list.csv --stamps -o tiles/a.fits",
        "classify list.csv --stamps --inventory list.csv",
        "classify tiles --catalog rows.csv --inventory rows.csv",
        "classify tiles --stamps --psf star.fits -o star.fits",
        "reweight classes.fits -o classes.fits",
        "select . --no-paper-cuts -o rows.csv",
        "select rows.csv --mask rows.fits -o rows.fits",
        "match rows.csv rows.fits -o rows.fits",
        "cutouts tiles --catalog rows.csv -o soft",
        "cutouts tiles --catalog labels/labels.csv -o labels",
        "redshift tiles/a.fits --mag 21 -o hard.fits",
        "redshift tiles/a.fits --mag 21 --target-psf star.fits -o star.fits",
        "redshift tiles/a.fits --mag 21 --to own.toml -o own.toml",
        "redshift labels --copies -o labels",
        "report classes.fits -o classes.fits",
        "report classes.fits --images tiles -o tiles/b.fits",
        "report classes.fits --model model -o model/model.json",
        "report classes.fits --survey own.toml -o own.toml",
        "report classes.fits -o new.html --model model --export model",
        "evaluate labels/labels.csv --images labels -o labels",
        "evaluate labels --model model -o model",
        "train labels -o labels",
        "evaluate labels --images tiles -o soft",
        "train labels --from model -o model",
    ],
)
def test_an_input_is_never_an_output(home, line):
    before = contents(home)
    with pytest.raises(InputError, match="an input of this run"):
        command(f"{line} --overwrite")
    assert contents(home) == before


@pytest.mark.parametrize(
    "line",
    [
        "classify tiles --catalog rows.csv -o tiles/out.fits",
        "classify tiles --stamps -o tiles/out.fits",
        "select labels --no-paper-cuts -o labels/out.fits",
    ],
)
def test_an_earlier_output_in_an_input_folder_is_no_input(home, line):
    command(line)
    command(f"{line} --overwrite")
    assert len(Table.read(line.split()[-1])) == 2


def test_an_output_folder_may_hold_inputs_that_are_not_replaced_and_a_work_folder_may_not(home):
    before = contents(home)
    command("cutouts tiles --catalog rows.csv --size 9 -o . --overwrite")
    assert contents(home).items() > before.items()
    assert names(home / "images") == ["1.fits", "2.fits"]
    Path("tiles").rename("out.fits.work")
    with pytest.raises(InputError, match=r"out\.fits\.work: holds an input"):
        command("classify out.fits.work/a.fits --stamps -o out.fits")


@pytest.mark.parametrize(
    "line",
    [
        *(f"classify tiles --detect -o o.fits --{option} URL" for option in ("psf", "model", "survey", "inventory")),
        "classify tiles --catalog URL -o o.fits",
        "classify tiles --detect -o URL",
        "select rows.csv --mask URL -o o.fits",
        "match rows.csv URL -o o.fits",
        "report classes.fits --compare URL -o o.html",
        "redshift tiles/a.fits --mag 21 --psf URL -o o.fits",
        "evaluate URL -o out",
    ],
)
@pytest.mark.parametrize("scheme", ["https", "ftp"])
def test_only_images_may_be_urls_and_no_token_is_shown(line, scheme):
    with pytest.raises(InputError, match=rf"^{scheme}://a\.example/a\.fits: is a URL, which only the images"):
        command(line.replace("URL", f"{scheme}://me:s3cr3t@a.example/a.fits?sig=s3cr3t"))


@pytest.mark.parametrize(
    "line",
    [
        "classify tiles --stamps -o out.fits",
        "classify tiles --stamps --inventory out.csv",
        "reweight classes.fits -o out.fits",
        "select rows.csv -o out.fits",
        "match rows.csv rows.fits -o out.fits",
        "cutouts tiles --catalog rows.csv -o out",
        "redshift tiles/a.fits --mag 21 -o out.fits",
        "redshift labels --copies -o out",
        "report classes.fits -o new.html --export out",
        "evaluate labels -o out",
        "train labels -o out",
        "mock -o out",
        "demo -o .",
    ],
)
def test_a_second_run_is_refused(home, line):
    output = Path("catalog.fits" if line.startswith("demo") else line.split()[-1])
    with locked_output(output, []), pytest.raises(InputError, match="being written by another run"):
        command(f"{line} --overwrite")


def test_the_target_of_a_link_is_written_with_its_sidecar(home):
    Path("link.csv").symlink_to("far/real.csv")
    Path("folder").symlink_to("far/stamps")
    faintmorph.match("rows.csv", "rows.fits", "link.csv")
    faintmorph.cutouts("tiles", "folder", catalog=ROWS, size=9)
    assert names(home / "far") == ["real.csv", "real.csv.meta.json", "stamps"]
    assert Path("link.csv").is_symlink() and Path("folder").is_symlink()
    assert read_table("link.csv").meta["NROWS"] == 2


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("pipe.csv", "is a device or a pipe"),
        ("loop.csv", "leads back to itself"),
        ("rows.csv/a.csv", "it is not a folder"),
        ("x" * 300 + ".csv", "too long"),
        ("s3://bucket/a.csv", "is a URL"),
    ],
)
def test_an_output_that_cannot_be_a_file(home, output, cause):
    os.mkfifo("pipe.csv")
    Path("loop.csv").symlink_to("loop.csv")
    with pytest.raises(InputError, match=cause):
        faintmorph.match(ROWS, ROWS, output, overwrite=True)


@guarded
def write_files(folder, files, kind="test", overwrite=True):
    with folders.write_folder(claim_folder(folder, kind, overwrite=overwrite), kind) as scratch:
        scratch.mkdir()
        for name, text in files.items():
            (scratch / name).write_text(text)


def test_in_a_folder_only_our_own_unedited_files_of_that_kind_go(tmp_path):
    out = tmp_path / "out"
    write_files(out, {"a": "1", "stale": "1"})
    write_files(out, {"other": "1"}, "other")
    (out / "mine").write_text("1")
    write_files(out, {"a": "2"})
    assert (names(out), (out / "a").read_text()) == ([".faintmorph.json", "a", "mine", "other"], "2")
    (out / "a").write_text("3")
    before = contents(tmp_path)
    for kind in ("test", "other"):
        with pytest.raises(InputError, match="out/a: has been changed"):
            write_files(out, {"a": "4", "b": "4"}, kind)
    assert contents(tmp_path) == before


def test_a_record_cannot_name_files_outside_its_folder(tmp_path):
    write_files(tmp_path / "out", {"a": "1"})
    (tmp_path / "a").write_text("1")
    record = tmp_path / "out" / ".faintmorph.json"
    record.write_text(record.read_text().replace('"a"', '"../a"'))
    write_files(tmp_path / "out", {"b": "1"})
    assert (tmp_path / "a").exists()


def test_a_folder_that_was_stopped_half_replaced_is_finished(tmp_path, monkeypatch):
    write_files(tmp_path, {"a": "1", "b": "1"})

    def move_one(file, destination):
        file.replace(destination)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(folders, "_move", move_one)
        write_files(tmp_path, {"a": "2", "b": "2"})
    write_files(tmp_path, {"a": "3", "b": "3"}, overwrite=False)
    assert (tmp_path / "b").read_text() == "3"


@pytest.mark.parametrize("number", [524, errno.ENOSYS, errno.ENOLCK])
def test_shards_need_no_flock_and_leave_signals_alone(home, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, "not supported")

    for name in ("flock", "lockf"):
        monkeypatch.setattr(fcntl, name, refuse)
    handlers = list(map(signal.getsignal, signal.valid_signals()))
    for shard in ("0/2", "1/2"):
        faintmorph.classify("tiles", "out/a.fits", catalog=ROWS, shard=shard)
    assert names(home / "out") == ["a.fits"]
    assert list(map(signal.getsignal, signal.valid_signals())) == handlers


@pytest.mark.parametrize("text", [b"", b"[]", b'{"version', b"\xff\0"])
def test_a_damaged_manifest_is_named(home, text):
    faintmorph.classify("tiles", "out.fits", catalog=ROWS, shard="0/2")
    Path("out.fits.work/run.json").write_bytes(text)
    with pytest.raises(InputError, match=r"run.json: is damaged.*--overwrite"):
        faintmorph.classify("tiles", "out.fits", catalog=ROWS)
    assert len(faintmorph.classify("tiles", "out.fits", catalog=ROWS, overwrite=True)) == 2


@pytest.mark.parametrize("name", ["x" * 69, "é" * 18, "'" * 35])
def test_a_column_that_fits_cannot_name_is_refused_before_the_work(home, name):
    rows, before = ROWS | {name: [1, 2]}, contents(home)
    with pytest.raises(InputError, match=f"out.fits: cannot hold the column {name}"):
        faintmorph.classify("tiles", "out.fits", catalog=rows, keep=name)
    assert contents(home) == before
    assert name in faintmorph.select(rows, "out.parquet", paper_cuts=False).colnames


def test_the_names_that_fits_can_hold_are_written(home):
    rows = ROWS | {"x" * 68: [1, 2], "café": [3, 4]}
    faintmorph.classify("tiles", "out.fits", catalog=rows, keep="all")
    assert Table.read("out.fits").colnames[-2:] == ["x" * 68, r"caf\xe9"]


@pytest.mark.parametrize("ending", ["fits", "parquet", "csv", "ecsv", "vot"])
def test_tables_with_latin_1_names(home, capsys, ending):
    rows, out = f"{LATIN_1}/rows{LATIN_1}.{ending}", f"{LATIN_1}/out.{ending}"
    try:
        Path(LATIN_1).mkdir()
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    faintmorph.select(ROWS, rows, paper_cuts=False)
    faintmorph.classify("tiles", out, catalog=rows, progress=True)
    assert r"Wrote caf\xe9/out" in capsys.readouterr().out
    assert json.loads(faintmorph.reweight(out).meta["OPTIONS"])["catalog"] == Path(rows).name
    with pytest.raises(InputError, match=r"caf\\xe9/out.*already exists"):
        faintmorph.reweight("classes.fits", out)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("report classes.fits -o out.html --export out", "out"),
        ("cutouts tiles --catalog rows.csv -o out", "out"),
        ("redshift tiles/a.fits --mag 21 -o out.fits", "out.fits"),
    ],
)
def test_a_full_disk_is_blamed_on_the_output(home, line, named):
    with pytest.raises(InputError, match=f"^{named}: cannot be written"), files_limited_to(4000):
        command(line)
    assert not Path(named).exists()
    assert not list(home.glob(".*"))


@pytest.mark.parametrize(
    "line",
    [
        *(f"redshift tiles/a.fits --mag 21 {option}" for option in ("--psf inf", "--target-psf 1,inf", "--seed -1")),
        *(f"redshift tiles/a.fits --mag 21 --{name} inf" for name in ("pixel-scale", "target-pixel-scale", "depth")),
        "classify tiles --stamps --shard 1/1000000000000",
        *(f"classify tiles --stamps --{name} 1e30" for name in ("zero-point", "pixel-scale")),
        "report classes.fits --seed -1",
        "evaluate labels --seed -1",
        "train labels --recipe paper --minutes nan",
        "match rows.csv rows.csv --z-tolerance nan",
        "select rows.csv --max-magnitude nan",
    ],
)
def test_absurd_numbers_are_refused(home, line):
    with pytest.raises(SettingError):
        command(f"{line} -o out.fits")
