"""`faintmorph classify` as a command: what it writes and prints, and its exit status."""

import pytest
from astropy.io import fits
from astropy.table import Table
from helpers import COLUMNS, run, same_answers, sersic, tan, write

from faintmorph import Status
from faintmorph.catalogs.formats import read_table


def test_the_command_writes_table_6(survey, truth, classified, tmp_path):
    done = run("classify", survey / "tiles", "--catalog", survey / "catalog.fits", "-o", tmp_path / "out.fits")
    assert done.returncode == 0, done.stderr
    assert "210 rows" in done.stdout
    assert [file.name for file in tmp_path.iterdir()] == ["out.fits"]
    table = Table.read(tmp_path / "out.fits")
    assert table.colnames == COLUMNS.split()
    assert table["COADD_OBJECT_ID"].tolist() == truth["COADD_OBJECT_ID"].tolist()
    assert table["TILE"].tolist() == [name + "_r0001p01" for name in truth["TILENAME"]]
    assert all(column.description for column in table.itercols())
    assert (table["RA"].unit, table["FLUX_RADIUS_R"].unit, table.meta["THR_LTG"], table.meta["COMPLETE"]) == (
        "deg",
        "pix",
        0.5,
        True,
    )
    assert "falls with magnitude" in table.meta["PRIOR"]
    same_answers(table, classified)
    with fits.open(tmp_path / "out.fits") as hdus:
        hdus.verify("exception")
        keys = [key for key in hdus[1].header if key != "COMMENT"]
        assert len(set(keys)) == len(keys)


def test_one_unreadable_stamp_among_many(tmp_path):
    write(tmp_path / "in" / "a.fits", sersic(), MAGZERO=30.0, **tan((101, 101)))
    (tmp_path / "in" / "b.fits").write_bytes((tmp_path / "in" / "a.fits").read_bytes()[:5000])
    done = run("classify", tmp_path / "in", "--stamps", "-o", tmp_path / "out.csv")
    assert (done.returncode, "b.fits: is cut short" in done.stdout) == (0, True)
    good, bad = read_table(tmp_path / "out.csv")
    assert (good["FILE"][-6:], good["STATUS"], good["RA"], good["MAG_AUTO_R"]) == (
        "a.fits",
        Status.PSF_ASSUMED,
        pytest.approx(150, abs=1e-4),
        pytest.approx(16.75, abs=0.06),
    )
    assert (bad["STATUS"], bad["FLAG_LTG"]) == (Status.UNREADABLE, -1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere --catalog {catalog} -o {out}/o.fits", "nowhere: no such file"),
        ("{tiles} --catalog {out}/old.fits -o {out}/o.fits", "old.fits: has no"),
        ("{tiles} --catalog {catalog} -o {out}/old.fits", "old.fits: already exists"),
        ("{tiles} --catalog {catalog} -o {out}/o.xlsx", "o.xlsx: has an ending"),
        ("{tiles} --catalog {catalog} --bands grz -o {out}/o.fits", "has no band z"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(survey, tmp_path, arguments, message):
    (tmp_path / "old.fits").write_text("precious\n")
    done = run(
        "classify", *arguments.format(tiles=survey / "tiles", catalog=survey / "catalog.fits", out=tmp_path).split()
    )
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert message in done.stderr
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("old.fits", "precious\n")]
