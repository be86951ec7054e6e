"""FITS columns with nulls, several axes or a variable length, read and written again."""

import numpy as np
import pyarrow as pa
import pytest
from astropy.io import fits
from astropy.table import Table

import faintmorph
from faintmorph.catalogs import binary
from faintmorph.catalogs.formats import open_table
from faintmorph.catalogs.writing import write_table

MATRICES = np.arange(18, dtype=np.float32).reshape(3, 2, 3)
EXPECTED = {
    "scaled": [1.5, None, 2.5],
    "unsigned": [1, None, 40000],
    "logical": [True, None, False],
    "vector": [[1, None], [3, 4], [5, 6]],
    "matrix": MATRICES.tolist(),
    "words": [["a", "bb"], ["ccc", "d"], ["e", "f"]],
    "varying": [[], [1.5, 2.5], [3.5]],
    "counts": [[1], [], [2, 3, 4]],
    "note": ["one", "", "three"],
}


def ragged(name, dtype):
    return np.array([np.array(row, dtype) for row in EXPECTED[name]], object)


@pytest.fixture
def awkward(tmp_path, monkeypatch):
    monkeypatch.setattr(binary, "BATCH_ROWS", 1)
    hdu = fits.BinTableHDU.from_columns(
        [
            fits.Column("scaled", "I", null=-32768, array=[150, -32768, 250]),
            fits.Column("unsigned", "I", null=32767, array=[-32767, 32767, 7232]),
            fits.Column("logical", "B", array=[ord("T"), 0, ord("F")]),
            fits.Column("vector", "2J", null=-1, array=[[1, -1], [3, 4], [5, 6]]),
            fits.Column("matrix", "6E", dim="(3,2)", array=MATRICES),
            fits.Column("words", "6A", dim="(3,2)", array=EXPECTED["words"]),
            fits.Column("varying", "PD()", unit="deg", array=ragged("varying", float)),
            fits.Column("counts", "QI()", array=ragged("counts", np.int16)),
            fits.Column("note", "PA()", array=EXPECTED["note"]),
        ]
    )
    path = tmp_path / "in.fits"
    hdu.writeto(path)
    # Astropy writes no null in a scaled or a logical column, so the header is changed afterwards.
    header, content = fits.getheader(path, 1), path.read_bytes()
    old = header.tostring().encode()
    header.update(TSCAL1=0.01, TZERO2=32768, TFORM3="L")
    path.write_bytes(content.replace(old, header.tostring().encode()))
    return path


def test_nulls_and_shapes_are_read(awkward):
    assert open_table(awkward).read().to_pydict() == EXPECTED


@pytest.mark.parametrize("ending", [".fits", ".fits.gz", ".parquet"])
def test_nulls_and_shapes_are_written_again(awkward, tmp_path, ending):
    loaded = faintmorph.select(awkward, tmp_path / f"out{ending}", paper_cuts=False)
    back = open_table(tmp_path / f"out{ending}").read().to_pydict()
    np.testing.assert_equal(np.array(back.pop("scaled"), float), [1.5, np.nan, 2.5])
    assert back == {name: values for name, values in EXPECTED.items() if name != "scaled"}
    assert (loaded["matrix"].shape, loaded["varying"][1].tolist()) == ((3, 2, 3), [1.5, 2.5])


@pytest.mark.filterwarnings("ignore:Column 'logical' contains NULL")
@pytest.mark.parametrize("ending", [".fits", ".ecsv", ".vot"])
def test_astropy_reads_the_shapes_that_are_written(awkward, tmp_path, ending):
    faintmorph.select(awkward, tmp_path / f"out{ending}", paper_cuts=False)
    table = Table.read(tmp_path / f"out{ending}")
    assert table["matrix"].tolist() == MATRICES.tolist()
    assert [list(row) for row in table["varying"]] == EXPECTED["varying"]
    assert open_table(tmp_path / f"out{ending}").read()["counts"].to_pylist() == EXPECTED["counts"]


def test_lists_of_other_types_are_written_to_fits(tmp_path):
    columns = {"b": [[True, False], [], [True]], "i": [[1, None], [-3], []], "u": [[60000], [], [1]]}
    types = {"b": pa.bool_(), "i": pa.int8(), "u": pa.uint16()}
    table = pa.table({name: pa.array(rows, pa.list_(types[name])) for name, rows in columns.items()})
    write_table(lambda: [table], tmp_path / "t.fits")
    assert open_table(tmp_path / "t.fits").read().to_pydict() == columns


def test_nulls_in_an_ascii_table(tmp_path):
    path = tmp_path / "t.fits"
    columns = [
        fits.Column("n", "I4", null="-99", array=[1, -99, 777, 0]),
        fits.Column("x", "F6.1", null="*", array=[1.5, 888.5, 999.5, 0]),
        fits.Column("s", "A4", null="none", array=["a", "none", "b", "c"]),
    ]
    fits.TableHDU.from_columns(columns).writeto(path)
    path.write_bytes(path.read_bytes().replace(b"777", b"   ").replace(b"888.5", b"*    ").replace(b"999.5", b"     "))
    expected = {"n": [1, None, None, 0], "x": [1.5, None, None, 0], "s": ["a", None, "b", "c"]}
    assert open_table(path).read().to_pydict() == expected
