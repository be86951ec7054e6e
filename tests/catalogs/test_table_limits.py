"""Tables and matches whose cost could grow without bound."""

import gzip
import os
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
from astropy.table import Table

import faintmorph
from faintmorph import InputError
from faintmorph.catalogs.formats import read_table

ECSV = "# %ECSV 1.0\n# ---\n# datatype:\n# - {name: ra, datatype: float64}\nra\n1\n"


@contextmanager
def memory_under(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("rows", "spread"), [(10_000, 0.1), (200_000, 0)], ids=["close", "identical"])
def test_matching_crowded_rows_within_a_degree(rows, spread):
    ra, dec = 10 + np.random.default_rng(0).uniform(0, spread, (2, rows))
    table = {"ra": [*ra, 50], "dec": [*dec, 0]}
    with memory_under(400):
        pairs = faintmorph.match(table, table, radius_arcsec=3600)
    assert (pairs["ra"].tolist(), pairs.meta["NMULTI"]) == ([50], rows)


@pytest.mark.parametrize(
    ("name", "start", "size"),
    [
        ("a.csv", "", 3 * 2**30),
        ("a.csv", "ra,dec\n1,2\n", 3 * 2**30),
        ("a.csv", "ra,dec\n" + "1,2\n" * 5000, 3 * 2**30),
        ("a.txt", "ra dec\n" + "1 2\n" * 5000, 3 * 2**30),
        ("a.ecsv", ECSV, 2**30),
        ("a.vot", "<VOTABLE>", 3 * 2**30),
    ],
    ids=["zeros", "a row", "many rows", "spaces", "ecsv", "votable"],
)
def test_a_table_that_ends_in_gigabytes_of_zeros(tmp_path, name, start, size):
    (tmp_path / name).write_text(start)
    os.truncate(tmp_path / name, size)
    with memory_under(100), pytest.raises(InputError, match=name):
        read_table(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("x" * 13 * 2**20, "has a line of over 12 MB"), (",".join(f"c{at}" for at in range(10_001)), "10,001 columns")],
    ids=["line", "columns"],
)
def test_an_endless_header(tmp_path, text, cause):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(text.encode(), 1))
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / "a.csv.gz")


def test_a_small_parsed_table_takes_little_memory(tmp_path):
    (tmp_path / "a.ecsv").write_text(ECSV)
    with memory_under(100):
        assert read_table(tmp_path / "a.ecsv")["ra"].tolist() == [1]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"PCOUNT  =                    0", b"PCOUNT  =                -2888", "HDU 1 has PCOUNT = -2888"),
        (b"NAXIS2  =                    1", b"NAXIS2  =                 -360", "HDU 1 has NAXIS2 = -360"),
        (b"END" + b" " * 77, b" " * 80, "HDU 0 has no END card"),
        (b"", b"", None),
    ],
)
def test_a_fits_table_that_astropy_would_read_for_ever(tmp_path, old, new, cause):
    Table({"ra": [1.0]}).write(path := tmp_path / "a.fits")
    path.write_bytes(path.read_bytes().replace(old, new))
    os.truncate(path, 3 * 2**30)
    with memory_under(100):
        if cause:
            with pytest.raises(InputError, match=f"a.fits: is damaged: the header of {cause}"):
                read_table(path)
        else:
            assert read_table(path)["ra"].tolist() == [1]
