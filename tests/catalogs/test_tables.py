"""Tables as people save them, and as we write them."""

import bz2
import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import MaskedColumn, Table
from hypothesis import given
from hypothesis import strategies as st

from faintmorph import InputError
from faintmorph.catalogs.arrow import from_astropy
from faintmorph.catalogs.formats import read_table
from faintmorph.catalogs.writing import write_table
from faintmorph.images.surveys import built_in
from faintmorph.pipeline.targets import ColumnChoices, read_targets

IDS = [2**53 + 1, 1237648720693755918, 7]
RA, DEC, RADII = [359.5, 0.25, 187.5], [-0.5, 12.25, -45.75], [3.5, 4.25, 10.0]
CLEAN = "objid,ra,dec,FLUX_RADIUS\n" + "".join(
    f"{i},{r},{d},{s}\n" for i, r, d, s in zip(IDS, RA, DEC, RADII, strict=True)
)
HEAD, BODY = CLEAN.split("\n", 1)
ENDINGS = [".fits", ".fits.gz", ".parquet", ".csv", ".tsv", ".ecsv", ".vot"]


def read(table, **choices):
    return read_targets(table, ColumnChoices(**choices), built_in()["generic"])


def check(galaxies):
    assert galaxies.copied[galaxies.id].to_pylist() == IDS
    np.testing.assert_allclose([galaxies.ra, galaxies.dec], [RA, DEC], atol=1e-9)
    assert (galaxies.radii.tolist(), galaxies.radius_unit) == (RADII, "pix")


def _sexagesimal(*pairs):
    return f"{HEAD}\n" + "".join(f"{i},{p},{s}\n" for i, p, s in zip(IDS, pairs, RADII, strict=True))


TEXTS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "commented header": "# made by hand\n# " + CLEAN.replace(",", " "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "title": "My galaxies, 2024\n\n" + CLEAN,
    "padded title": "My galaxies,,,\n,,,\n" + CLEAN,
    "title with an open quote": '"My galaxies\n' + CLEAN,
    "mixed line endings": f"{HEAD}\r\n{BODY}",
    "doubled carriage returns": (CLEAN + "Total,1,2,3\n").replace("\n", "\r\r\n"),
    "comments and stray separators": CLEAN + "# the end\n,\n,,,,,,\n\x1a",
    "blank lines": CLEAN.replace("\n", "\n\n") + ",,,\n",
    "index column": f",{HEAD}\n" + "".join(f"{at},{line}\n" for at, line in enumerate(BODY.split())),
    "padding": CLEAN.replace(",", " , "),
    "quotes": "".join(",".join(f'"{each}"' for each in line.split(",")) + "\n" for line in CLEAN.split()),
    "aliases": "OBJID,alpha_j2000,DELTA_J2000,flux_radius\n" + BODY,
    "units in names": "objID,RA (deg),Dec [deg],R50 (pix)\n" + BODY,
    "units row": "objID,RAJ2000,DEJ2000,R50\n,deg,deg,pix\n" + BODY,
    "total row": CLEAN + "Total,547.25,-34,17.75\n",
    "negative ra": CLEAN.replace("359.5", "-0.5"),
    "colons": _sexagesimal("23:58:00,-00:30:00", "00:01:00.0,+12:15:00", "12:30:00,-45:45:00"),
    "letters": _sexagesimal("23h58m00s,\N{MINUS SIGN}0d30m00s", "0h01m00s,12d15m00s", "12h30m,-45d45m"),
    "vizier": "#\n#Table\tx:\n#Name: x\n\nobjID\t_RAJ2000\t_DEJ2000\tR50\n \tdeg\tdeg\tpix\n---\t--\t--\t--\n"
    + BODY.replace(",", "\t"),
    "sextractor": "#   1 NUMBER  Id\n#   2 ALPHA_J2000  RA  [deg]\n#   3 DELTA_J2000  Dec  [deg]\n"
    "#   4 FLUX_RADIUS  R  [pixel]\n" + BODY.replace(",", " "),
}


@pytest.mark.parametrize("form", TEXTS)
def test_text_dialects(tmp_path, form):
    (tmp_path / "t.txt").write_bytes(TEXTS[form].encode())
    check(read(tmp_path / "t.txt"))


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("t.fits", "fits"),
        ("t.fits.gz", "fits"),
        ("t.parquet", "parquet"),
        ("t.xml", "votable"),
        ("t.ecsv", "ascii.ecsv"),
        ("t.mrt", "ascii.mrt"),
        ("t.tbl", "ascii.ipac"),
    ],
)
def test_formats_with_units(tmp_path, name, kind):
    units = {"ra": "rad", "dec": "deg", "r50": "pix"}
    Table({"objid": IDS, "ra": np.radians(RA), "dec": DEC, "r50": RADII}, units=units).write(
        tmp_path / name, format=kind
    )
    check(read(tmp_path / name))


def test_tables_in_memory_and_gzip(tmp_path):
    columns = {"objid": IDS, "ra": RA, "dec": DEC, "FLUX_RADIUS": RADII}
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    coordinates = Table({"objid": IDS, "where": SkyCoord(RA, DEC, unit="deg").galactic, "FLUX_RADIUS": RADII})
    for table in (
        columns,
        pd.DataFrame(columns).set_index("objid"),
        pa.table(columns),
        coordinates,
        tmp_path / "t.csv.gz",
    ):
        check(read(table))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,ra,dec\n5.87722983908442E+017,1,2\n", "lost digits"),
        ("id,ra,dec\n6,1,2\n5.87723E+11,1,2\n", "lost digits"),
        ("id,ra,dec\n" + "".join(f"58772298390844{n}000,1,2\n" for n in "123"), "lost digits"),
        ("id,ra,dec,radius\n1,1,2,3\n", "radius has no unit"),
        ("id,x,y\n1,1,2\n", "no RA and DEC"),
        ("id,ra,dec\n1,north,2\n", "should hold numbers"),
        ("id,ra,dec\n1,1,2\n2,1,2\n3,1,2\n4,1,5,2,5\n", "5 fields, not 3"),
        ("id,ra,dec\n1,1,2\n2,1,2\n3,1,2\n4,1\n", "2 fields, not 3, in the row '4,1'"),
        ("ra,dec,ra\n1,2,3\n", "two columns named ra"),
        ("1,2\n3,4\n", "no header"),
        ("", "is empty"),
    ],
)
def test_what_is_ambiguous_or_ruined_is_named(tmp_path, text, message):
    (tmp_path / "bad.csv").write_text(text)
    with pytest.raises(InputError, match=rf"bad\.csv: .*{message}"):
        read(tmp_path / "bad.csv")


@pytest.mark.parametrize("name", ["t[1].csv", "t?.csv", "*.csv", "it's.csv", "~", "ra=5/t.csv"])
def test_a_file_name_means_only_that_file(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ra=5").mkdir()
    (tmp_path / "t1.csv").write_text(f"{HEAD}\n1,2,3,4\n")
    (tmp_path / name).write_text(CLEAN)
    check(read(name))


@pytest.mark.parametrize(("ending", "pack"), [("", bytes), (".gz", gzip.compress), (".bz2", bz2.compress)])
def test_a_quoted_field_may_span_lines(tmp_path, ending, pack):
    (tmp_path / f"t.csv{ending}").write_bytes(pack(b'ra,dec,note\n1,2,"a,\nb"\n3,4,c\n'))
    assert read_table(tmp_path / f"t.csv{ending}")["note"].tolist() == ["a,\nb", "c"]


def test_damage_far_into_a_text_file_is_named(tmp_path):
    text = (CLEAN + BODY * 100_000).encode()
    (tmp_path / "t.csv").write_bytes(text + b"\xff,1,2,3\n")
    with pytest.raises(InputError, match="UTF-8"):
        read(tmp_path / "t.csv")
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(text)[:-8] + bytes(8))
    with pytest.raises(InputError, match="CRC"):
        read(tmp_path / "t.csv.gz")


def test_other_bad_tables(tmp_path):
    (tmp_path / "wide.csv").write_text(CLEAN, "utf-16")
    with pytest.raises(InputError, match="UTF-8"):
        read(tmp_path / "wide.csv")
    with pytest.raises(InputError, match="lost digits"):
        read({"id": np.array(IDS, float), "ra": RA, "dec": DEC})
    Table({"ra": np.zeros(2000), "dec": np.zeros(2000)}).write(tmp_path / "cut.fits")
    (tmp_path / "cut.fits").write_bytes((tmp_path / "cut.fits").read_bytes()[:9000])
    with pytest.raises(InputError, match="cut short"):
        read(tmp_path / "cut.fits")


def test_one_bad_position_is_one_galaxys_trouble(tmp_path):
    (tmp_path / "t.csv").write_text("name,ra,dec\n007,1,2\n008,oops,2\n009,1,95\n010,,2\n011,3,4\n")
    galaxies = read(tmp_path / "t.csv")
    assert np.isnan(galaxies.ra).tolist() == [False, True, True, True, False]
    assert galaxies.copied["name"].to_pylist() == ["007", "008", "009", "010", "011"]


@pytest.mark.parametrize("radius", ["1,234.5", "1.234,5", "1 234,5", "1234,5"])
def test_marks_between_thousands(tmp_path, radius):
    (tmp_path / "t.csv").write_text(f"ra;dec;FLUX_RADIUS\n1;2;{radius}\n")
    assert read(tmp_path / "t.csv").radii.tolist() == [1234.5]


def test_text_that_only_looks_like_numbers_stays_text(tmp_path):
    (tmp_path / "t.csv").write_text("a,b,c\n007,1237648720693755918,0\n12,1.5,0.5\n")
    assert [column.dtype.kind for column in read_table(tmp_path / "t.csv").itercols()] == ["U", "U", "f"]


def test_naming_columns():
    galaxies = read(
        {"a": [1.0], "b": [2.0], "c": [0.5], "d": ["x"]}, ra="A", dec="b", radius="c", radius_unit="arcmin", id="d"
    )
    assert (galaxies.id, galaxies.radii_in_pixels(np.array([0]), 0.25).tolist()) == ("d", [120.0])


WORDS = st.text("abcXYZ019 _-+=@,;\"'<&(é", max_size=10).map(lambda word: f"{word.strip()}x")


@pytest.mark.parametrize("ending", ENDINGS)
@given(
    ids=st.one_of(
        *(
            st.lists(each, min_size=1, max_size=2)
            for each in (st.integers(-(2**63) + 1, 2**63 - 1), st.integers(2**63, 2**64 - 2), WORDS)
        )
    )
)
def test_ids_keep_every_bit_through_every_format(tmp_path_factory, ending, ids):
    path = tmp_path_factory.mktemp("ids") / f"t{ending}"
    unsigned = isinstance(ids[0], int) and ids[0] >= 2**63
    table = pa.table(
        {"id": pa.array(ids, pa.uint64() if unsigned else None), "ra": [1.5] * len(ids), "dec": [2.5] * len(ids)}
    )
    write_table(lambda: [table], path)
    assert read(path).copied["id"].to_pylist() == (list(map(str, ids)) if unsigned and ending == ".vot" else ids)


@pytest.mark.parametrize("ending", ENDINGS)
def test_batches_nulls_and_headers_survive_writing(tmp_path, ending):
    table = Table(
        {
            "n": MaskedColumn([1, 2, 3], mask=[0, 1, 0]),
            "x": [0.1, np.nan, 1e-30],
            "s": ["a", "bb", "cccc"],
            "b": [True, False, True],
        }
    )
    table["x"].unit, table["x"].description = "deg", "An angle"
    arrow, meta = from_astropy(table), {"MODEL": "abc", "THR": 0.5, "COMPLETE": False, "LONG": "word " * 40 + "end"}
    write_table(lambda: [arrow[:1], arrow[1:]], tmp_path / f"t{ending}", meta)
    readers = [read_table] if ending in (".csv", ".tsv") else [read_table, Table.read]
    for back in (reader(tmp_path / f"t{ending}") for reader in readers):
        assert (back["s"].tolist(), back["b"].tolist(), back["x"][2]) == (
            ["a", "bb", "cccc"],
            [True, False, True],
            1e-30,
        )
        assert len(readers) == 1 or (back["x"].unit, back["x"].description) == ("deg", "An angle")
    ours = read_table(tmp_path / f"t{ending}")
    assert ours["n"].tolist() == [1, None, 3]
    assert {key: ours.meta[key] for key in meta} == meta


def test_a_formula_stays_text_in_a_spreadsheet(tmp_path):
    write_table(lambda: [pa.table({"id": ["=1+1", "-2+cmd|x", "J12-3"]})], tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().split() == ['"id"', '"\'=1+1"', '"\'-2+cmd|x"', '"J12-3"']


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def batches():
        yield pa.table({"a": [1]})
        raise OSError(28, "No space left on device")

    (tmp_path / "t.csv").write_text("old")
    with pytest.raises(InputError, match=r"t\.csv: cannot be written: No space"):
        write_table(batches, tmp_path / "t.csv")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("t.csv", "old")]
