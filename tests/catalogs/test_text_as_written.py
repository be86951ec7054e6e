"""Text tables keep their rows, their units and every digit of their ids."""

import numpy as np
import pyarrow as pa
import pytest
from astropy.table import Table

import faintmorph
from faintmorph import InputError
from faintmorph.catalogs import delimited
from faintmorph.catalogs.formats import open_table, read_table
from faintmorph.catalogs.writing import write_table
from faintmorph.images.surveys import built_in
from faintmorph.pipeline.targets import ColumnChoices, read_targets


def read(table):
    return read_targets(table, ColumnChoices(), built_in()["generic"])


@pytest.mark.parametrize("ending", [".csv", ".tsv", ".csv.gz"])
def test_our_own_text_table_reads_back_as_it_was_written(tmp_path, ending):
    columns = {
        "id": ["#2", "Total", "12", "Total"],
        "field": ["1", "2", "NA", "4e1"],
        "ra": [0.5] * 4,
        "dec": [0.1] * 4,
    }
    table = Table(columns | {"FLUX_RADIUS": [1.5] * 4}, units={"ra": "rad", "dec": "rad", "FLUX_RADIUS": "arcsec"})
    faintmorph.select(table, tmp_path / f"t{ending}", paper_cuts=False)
    galaxies = read(tmp_path / f"t{ending}")
    assert (galaxies.ra[0], galaxies.radius_unit) == (pytest.approx(np.degrees(0.5)), "arcsec")
    assert open_table(tmp_path / f"t{ending}").read(list(columns)).to_pydict() == columns


def test_a_sidecar_goes_with_the_table_that_it_described(tmp_path):
    faintmorph.select(Table({"ra": [1.0], "dec": [1.0]}, units={"ra": "rad"}), tmp_path / "t.csv", paper_cuts=False)
    write_table(lambda: [pa.table({"ra": [1.0], "dec": [1.0]})], tmp_path / "t.csv")
    assert read(tmp_path / "t.csv").ra.tolist() == [1]
    (tmp_path / "t.csv.meta.json").write_text("[]")
    with pytest.raises(InputError, match=r"t\.csv\.meta\.json: is damaged"):
        read(tmp_path / "t.csv")


@pytest.mark.parametrize("delimiter", [",", "\t", " "])
def test_comments_and_totals_in_the_middle_of_a_file(tmp_path, monkeypatch, delimiter):
    monkeypatch.setattr(delimited, "BATCH_ROWS", 2)
    rows = ["id,ra,dec", "a,1,1", "#2,2,2", "Total,3,3", '"#4",4,4', "#N/A,5,5", " # f,6,6", "g#,7,7", "Total,28,28"]
    (tmp_path / "t.txt").write_text("\n".join(rows).replace(",", delimiter))
    assert read(tmp_path / "t.txt").ra.tolist() == [1, 3, 4, 5, 7]


def test_a_line_within_a_quoted_field_is_no_comment(tmp_path):
    (tmp_path / "t.csv").write_text('ra,dec,note\n1,1,5" wide\n#2,2,b\n3,3,"one\n#two"\n4,4,d\n')
    assert read_table(tmp_path / "t.csv")["note"].tolist() == ['5" wide', "one\n#two", "d"]


@pytest.mark.parametrize("number", [2**53 + 1, 1237648720693755918, 2**64 - 3])
def test_long_ids_saved_with_a_decimal_point_keep_their_digits(tmp_path, number):
    (tmp_path / "t.csv").write_text(f"objid,ra,dec,mass\n{number}.0,1,1,1000000000000000.0\n7.0,2,2,1e20\n")
    assert read(tmp_path / "t.csv").copied["objid"].to_pylist() == [number, 7]
    selected = faintmorph.select(tmp_path / "t.csv", paper_cuts=False)
    assert (selected["objid"].tolist(), selected["mass"].tolist()) == ([f"{number}.0", "7.0"], [1e15, 1e20])
    assert faintmorph.match(tmp_path / "t.csv", tmp_path / "t.csv")["objid_2"][0] == f"{number}.0"


@pytest.mark.parametrize("rounded", ["1237648720693755904", "1237648720693756000", "1237648720693750000", str(2**53)])
def test_long_ids_that_a_float_has_rounded_are_refused(tmp_path, rounded):
    (tmp_path / "t.csv").write_text(f"objid,ra,dec\n{rounded}.0,1,1\n")
    with pytest.raises(InputError, match="lost digits"):
        read(tmp_path / "t.csv")


@pytest.mark.parametrize("mark", [",", ".", " ", "\N{NO-BREAK SPACE}"])
def test_ids_with_marks_between_thousands(tmp_path, mark):
    (tmp_path / "t.csv").write_text(f"id;ra;dec\n1{mark}237{mark}648;1;1\n7;2;2\n", "utf-8")
    assert read(tmp_path / "t.csv").copied["id"].to_pylist() == [1237648, 7]


@pytest.mark.parametrize(("beside", "expected"), [("2.5", [1234, 80]), ("2,5", [1.234, 80])])
def test_a_comma_is_between_thousands_where_the_table_has_decimal_points(tmp_path, beside, expected):
    (tmp_path / "t.csv").write_text(f'x,y,name\n"1,234","{beside}",a\n80,3,b\n')
    assert read_table(tmp_path / "t.csv")["x"].tolist() == expected


def test_a_spreadsheets_error_is_a_missing_number(tmp_path):
    (tmp_path / "t.csv").write_text("id,ratio\n1,0.5\n2,#DIV/0!\n3,2\n")
    assert faintmorph.select(tmp_path / "t.csv", paper_cuts=False, where="ratio < 1")["id"].tolist() == [1]
