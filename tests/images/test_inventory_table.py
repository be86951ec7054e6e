"""The inventory as a dry run prints and saves it, and as it is given back."""

import numpy as np
import pytest
from helpers import BANDS, CARDS, ROW, run, same_answers, write, write_bands
from layouts import GALAXY, OTHERS, SEGMENTS, gaps, hdu, marked, tiles_in, write_hdus
from PIL import Image

import faintmorph
from faintmorph import InputError
from faintmorph.catalogs.formats import read_table


@pytest.mark.parametrize("ending", ["csv", "ecsv", "parquet"])
@pytest.mark.parametrize("mode", [{"stamps": True}, {"catalog": ROW}], ids=["stamps", "catalog"])
def test_an_unedited_inventory_gives_the_same_catalogue(tmp_path, ending, mode):
    folder = write_bands(tmp_path / "in", "007_{}.fits")
    write(folder / "007_r_weight.fits", marked(1, 0, 45))
    write(folder / "007_seg.fits", SEGMENTS)
    Image.new("RGB", (9, 9)).save(folder / "007.png")
    np.save(folder / "stack.npy", np.stack(OTHERS, -1))
    saved = tmp_path / f"inventory.{ending}"
    faintmorph.classify(folder, inventory=saved, **mode)
    assert {row["FILE"] for row in read_table(saved)} == set(map(str, folder.iterdir()))
    direct = faintmorph.classify(folder, **mode)
    if "catalog" in mode:
        assert "NumPy array among FITS tiles" in str(read_table(saved)["EVIDENCE"].tolist())
    again = faintmorph.classify(saved, **mode)
    same_answers(again, direct)
    assert again["TILE"].tolist() == direct["TILE"].tolist()
    assert len(again) == (4 if "stamps" in mode else 1)


def test_the_command_saves_the_inventory_of_a_run_that_stops_and_obeys_the_edit(tmp_path):
    write(tmp_path / "in" / "one.fits", GALAXY, **CARDS)
    write(tmp_path / "in" / "two.fits", GALAXY * marked(1, 0, 3), **CARDS)
    done = run("classify", tmp_path / "in", "--detect", "--dry-run", "--inventory", tmp_path / "list.csv")
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert [line.split()[:4] for line in done.stdout.splitlines()[2:4]] == [
        [f"{name}.fits", "0", "science", name] for name in ("one", "two")
    ]
    table = read_table(tmp_path / "list.csv")
    table["ROLE"][1], table["FIELD"][1] = "weight", "one"
    table.write(tmp_path / "edited.csv")
    (tile,) = tiles_in(tmp_path / "edited.csv")
    assert (tile.name, tile.reference.weight.path[-8:], 3 in gaps(tile)[0]) == ("one", "two.fits", True)


def test_a_hand_written_inventory_outranks_headers_and_names(tmp_path):
    write_hdus(tmp_path / "x_mask.fits", hdu(np.stack(OTHERS), "WHT", BANDS="JHK"), hdu(marked(0, 1, 5)))
    rows = ["file,hdu,plane,role,field,band", "x_mask.fits,1,2,science,a,r", 'x_mask.fits,1,"[0,:,:]",Science,a,G']
    (tmp_path / "mine.csv").write_text("\n".join([*rows, "x_mask.fits,2,,mask,a,r", "gone.fits,,,other,,"]))
    (tile,) = tiles_in(tmp_path / "mine.csv")
    assert (tile.bands, [plane.science.plane for plane in tile.planes], gaps(tile)) == (["g", "r"], [0, 2], [[], [5]])


def test_a_table_of_files_alone_is_a_list(tmp_path):
    write_bands(tmp_path)
    (tmp_path / "list.csv").write_text("FILE\ngal_g.fits\ngal_r.fits\n")
    assert [tile.bands for tile in tiles_in(tmp_path / "list.csv")] == [["g", "r"]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (
            "a.fits,0,,undecided,a,g",
            r"list\.csv: row 2, for a\.fits, has the ROLE 'undecided'; set it to one of science",
        ),
        ("b.fits,0,,science,b,g", r"list\.csv: row 2.*names no file"),
        ("a.fits,SCI,,science,b,g", "must be a number"),
        ("a.fits,0,,science,a,r", "two science images in band r"),
        ("a.fits,3,,science,a,g", r"a\.fits: holds no image in HDU 3"),
        ("a.fits,0,7,science,a,g", r"a\.fits: is shaped \(101, 101\), so its PLANE cannot be '7'"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, message):
    write(tmp_path / "a.fits", GALAXY)
    (tmp_path / "list.csv").write_text(f"FILE,HDU,PLANE,ROLE,FIELD,BAND\na.fits,0,,science,a,r\n{row}\n")
    with pytest.raises(InputError, match=message):
        faintmorph.classify(tmp_path / "list.csv", stamps=True)


def test_a_run_says_what_it_used_and_passed_over(tmp_path, capsys):
    for at in range(65):  # enough for the tasks to do the counting
        write(tmp_path / f"{at}_r.fits", GALAXY[40:61, 40:61] - 100)
        write(tmp_path / f"{at}_W1.fits", GALAXY[40:61, 40:61])
    write(tmp_path / "0_r_wht.fits", np.ones((21, 21)))
    faintmorph.classify(tmp_path, stamps=True, progress=True)
    assert capsys.readouterr().out.splitlines()[:2] == [
        "Using 65 fields in r, with 1 weight map.",
        "Passed over 65 files (65 in band W1, such as 0_W1.fits). --dry-run gives the reasons.",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "a_g.fits\na_r.fits[0]\n",
        "FILE\tFIELD\tBAND\na_g.fits\ta\tg\na_r.fits[0]\ta\tr\n",
        "FILE,ROLE,FIELD,BAND\na_g.fits,SCI,a,g\na_r.fits,image,a,r\n,,checked,\n",
    ],
    ids=["ls", "no roles", "other words"],
)
def test_lists_as_people_type_them(tmp_path, text):
    images = [write(tmp_path / f"a_{band}.fits", BANDS[band]) for band in "gr"]
    (tmp_path / "list.txt").write_text(text)
    same_answers(faintmorph.classify(tmp_path / "list.txt", stamps=True), faintmorph.classify(images, stamps=True))


def test_fields_that_a_spreadsheet_rounded_are_not_merged(tmp_path):
    (tmp_path / "list.csv").write_text("FILE,ROLE,FIELD\na.fits,science,1.23765E+18\nb.fits,science,1.23765E+18\n")
    with pytest.raises(InputError, match="spreadsheet has rounded"):
        faintmorph.classify(tmp_path / "list.csv", stamps=True)
