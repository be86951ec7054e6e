"""Images with no WCS, and tables of x and y."""

import numpy as np
import pytest
from astropy.table import Table
from helpers import run, same_answers, tan, write
from starfields import SCALE, star_image, starry_field

import faintmorph
from faintmorph.analysis.image_sample import ImageSample
from faintmorph.analysis.results import read_results
from faintmorph.catalogs.arrow import to_floats
from faintmorph.catalogs.formats import open_table
from faintmorph.inference.status import Status
from faintmorph.runtime.errors import FaintmorphError, IncompleteRunError

IMAGE, X, Y = starry_field(3.6)
BLURRED = starry_field(4.6)[0]
ROWS = {"x": X, "y": Y}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return write(tmp_path_factory.mktemp("plain") / "a.fits", IMAGE)


@pytest.fixture(scope="module")
def reference(plain):
    return faintmorph.classify(plain, catalog=ROWS)


@pytest.fixture
def pair(tmp_path):
    return [write(tmp_path / "a.fits", IMAGE), write(tmp_path / "b.fits", BLURRED)]


def test_a_table_of_x_and_y_needs_no_wcs(reference):
    np.testing.assert_allclose([reference["X"], reference["Y"]], [X, Y], atol=1e-4)
    assert np.isnan([reference[name] for name in ("RA", "DEC", "MAG_AUTO_R")]).all()
    assert np.all(reference["SNR"] > 100)
    assert reference["PSF_FWHM"].unit == "pix"
    np.testing.assert_allclose(reference["PSF_FWHM"], 3.6, rtol=0.02)


def test_detection_needs_no_wcs(plain, reference):
    found = faintmorph.classify(plain, detect=True)
    assert len(found) == 12
    discs = found[found["Y"] < 64]
    discs.sort("X")
    np.testing.assert_allclose([discs["X"], discs["Y"]], [X, Y], atol=0.1)
    np.testing.assert_allclose(discs["FLUX_RADIUS_R"], reference["FLUX_RADIUS_R"], rtol=0.02)


def test_x_and_y_agree_with_ra_and_dec(tmp_path):
    path = write(tmp_path / "a.fits", IMAGE, **tan(IMAGE.shape, angle=20))
    by_pixel = faintmorph.classify(path, catalog=ROWS)
    by_sky = faintmorph.classify(path, catalog={"ra": by_pixel["RA"], "dec": by_pixel["DEC"], "x": X * 0, "y": Y * 0})
    np.testing.assert_allclose([by_sky["X"], by_sky["Y"]], [X, Y], atol=1e-3)
    same_answers(by_pixel, by_sky, atol=1e-3)


@pytest.mark.parametrize(
    ("x", "y", "first"),
    [("X", "Y", 0), ("xcentroid", "ycentroid", 0), ("X_IMAGE", "Y_IMAGE", 1), ("XWIN_IMAGE", "YWIN_IMAGE", 1)],
)
def test_sextractor_counts_from_one_and_the_rest_from_zero(plain, x, y, first):
    for options in ({}, {"x_column": x, "y_column": y}):
        table = faintmorph.classify(plain, catalog={x: X + first, y: Y + first}, **options)
        np.testing.assert_allclose([table["X"], table["Y"]], [X, Y], atol=1e-4)


def test_named_columns_come_before_the_usual_ones(plain, reference):
    rows = {"x": X * 0, "y": Y * 0, "col": X, "row": Y}
    same_answers(faintmorph.classify(plain, catalog=rows, x_column="col", y_column="row"), reference)


def test_the_tables_ra_and_dec_are_kept_where_the_image_has_none(plain):
    table = faintmorph.classify(plain, catalog=ROWS | {"ra": [1, 2, 3, 4], "dec": [5] * 4})
    assert list(table["RA"]) == [1, 2, 3, 4]
    assert np.all(table["SNR"] > 100)


def test_a_position_that_is_missing_or_off_the_image_gets_a_status(plain):
    table = faintmorph.classify(plain, catalog={"x": [np.nan, -5, 256, 1e300], "y": Y})
    assert list(table["STATUS"]) == [Status.BAD_POSITION, *[Status.OFF_IMAGE] * 3]
    assert list(table["X"][1:3]) == [-5, 256]
    assert not len(faintmorph.classify(plain, catalog={"x": X[:0], "y": Y[:0]}))


@pytest.mark.parametrize("cards", [{}, {"MAGZERO": 20, "PIXSCALE": 1}])
def test_the_zero_point_and_the_scale_replace_the_headers(tmp_path, cards):
    path = write(tmp_path / "a.fits", IMAGE, **cards)
    for mode in ({"catalog": ROWS}, {"detect": True}):
        table = faintmorph.classify(path, zero_point=30, pixel_scale_arcsec=SCALE, **mode)
        np.testing.assert_allclose(table["MAG_AUTO_R"][table["Y"] < 64], 30 - 2.5 * np.log10(4e4), atol=0.05)
        np.testing.assert_allclose(table["PSF_FWHM"], 3.6 * SCALE, rtol=0.02)
        assert table["PSF_FWHM"].unit == "arcsec"


def test_an_array_is_a_field_like_its_file(plain, reference):
    before = IMAGE.copy()
    same_answers(faintmorph.classify(IMAGE, catalog=ROWS), reference)
    same_answers(faintmorph.classify(IMAGE, detect=True), faintmorph.classify(plain, detect=True))
    np.testing.assert_array_equal(IMAGE, before)


@pytest.mark.parametrize("bands", [None, "gri"])
def test_an_array_may_have_bands_and_a_mask(bands):
    cube = np.ma.array([IMAGE / 10, IMAGE, IMAGE], mask=False)
    cube[:, :64, :64] = np.ma.masked
    table = faintmorph.classify(cube, catalog=ROWS, bands=bands, zero_point=30)
    assert table["STATUS"][0] & Status.CENTRE_MASKED
    np.testing.assert_allclose(table["MAG_AUTO_R"][1:], 18.5, atol=0.05)


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        ([IMAGE, IMAGE], {"detect": True}, "not a list"),
        (IMAGE[0], {"detect": True}, "must be numbers shaped"),
        (IMAGE, {"detect": True, "bands": "gr"}, "has 1 band"),
        (IMAGE, {"catalog": {"ra": [1], "dec": [1]}}, "has no celestial WCS"),
    ],
)
def test_an_array_that_cannot_be_a_field_is_refused(array, options, message):
    with pytest.raises(FaintmorphError, match=f"^the array: .*{message}"):
        faintmorph.classify(array, **options)


@pytest.mark.parametrize("ending", ["fits", "parquet", "csv", "tsv", "ecsv", "vot"])
def test_every_format_holds_the_positions_and_can_be_classified_again(plain, reference, tmp_path, ending):
    output = tmp_path / f"out.{ending}"
    faintmorph.classify(plain, output, catalog=ROWS)
    written = next(iter(open_table(output).batches(["X", "Y", "PSF_FWHM", "RA"])))
    for name in written.column_names:
        np.testing.assert_allclose(to_floats(written[name]), np.array(reference[name]), rtol=1e-5)
    same_answers(faintmorph.classify(plain, catalog=output), reference, atol=1e-3)


def test_each_row_names_its_image(pair):
    table = faintmorph.classify(pair, catalog=ROWS | {"FILE": ["a.fits", "b", "D:\\data\\b.fits", str(pair[0])]})
    assert list(table["TILE"]) == ["a", "b", "b", "a"]
    np.testing.assert_allclose(table["PSF_FWHM"], [3.6, 4.6, 4.6, 3.6], rtol=0.02)


def test_images_of_one_name_are_told_apart_by_their_folders(tmp_path):
    write(tmp_path / "one" / "a.fits", IMAGE)
    write(tmp_path / "two" / "a.fits", BLURRED)
    table = faintmorph.classify(tmp_path, catalog=ROWS | {"FILE": ["one/a.fits", "two/a.fits"] * 2})
    np.testing.assert_allclose(table["PSF_FWHM"], [3.6, 4.6] * 2, rtol=0.02)
    with pytest.raises(FaintmorphError, match="could be any of 2"):
        faintmorph.classify(tmp_path, catalog=ROWS | {"FILE": ["a.fits"] * 4})


@pytest.mark.parametrize("broken", [False, True])
def test_the_rows_of_a_missing_image_are_not_measured_on_another(pair, broken):
    pair[1].write_text("not FITS")
    images, rows = pair if broken else pair[:1], ROWS | {"FILE": ["a.fits", "b.fits"] * 2}
    with pytest.raises(IncompleteRunError, match=r"^1 tile.*b\.fits"):
        faintmorph.classify(images, catalog=rows)
    table = faintmorph.classify(images, catalog=rows, partial=True)
    assert list(table["STATUS"] == Status.NOT_RUN) == [False, True] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"catalog": {"a": X, "b": Y}}, "has no x and y columns"),
        ({"catalog": {"ra": X, "dec": Y}}, "has no celestial WCS; use a table of x and y"),
        ({"catalog": Table(ROWS, units={"x": "deg"})}, "must be in pixels"),
        ({"catalog": ROWS | {"r50_arcsec": [1] * 4}}, "pass --pixel-scale"),
        ({"catalog": {"a": X, "b": Y}, "x_column": "a"}, "go together"),
        ({"x_column": "a", "y_column": "b"}, "has no column a"),
        ({"x_column": "x", "y_column": "x"}, "cannot be both"),
        ({"x_column": "x", "ra_column": "y"}, "not both"),
        ({"zero_point": np.nan}, "finite magnitude"),
        *(({"pixel_scale_arcsec": value}, "must be above 0") for value in (-1, 0, np.nan)),
    ],
)
def test_a_mistake_is_named(plain, options, message):
    with pytest.raises(FaintmorphError, match=message):
        faintmorph.classify(plain, **{"catalog": ROWS} | options)


@pytest.mark.parametrize(("names", "message"), [({}, "in a column FILE"), ({"FILE": ["c"] * 4}, "names none of them")])
def test_of_several_images_the_table_must_name_one(pair, names, message):
    with pytest.raises(FaintmorphError, match=message):
        faintmorph.classify(pair, catalog=ROWS | names)


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"psf": star_image(4)},
        {"psf": star_image(3.6) + star_image(12) / 100},
        {"zero_point": 25},
        {"pixel_scale_arcsec": 0.2},
        {"psf_column": "s_pix"},
        {"x_column": "other", "y_column": "y"},
    ],
)
def test_a_run_goes_on_only_with_the_same_options(pair, tmp_path, capsys, change):
    rows = ROWS | {"FILE": ["a", "b"] * 2, "s_pix": [4] * 4, "other": X + 1}
    options = {"output": tmp_path / "out.csv", "catalog": rows, "psf": star_image(3.6), "progress": True}
    with pytest.raises(IncompleteRunError):
        faintmorph.classify(pair[:1], **options)
    if change:
        with pytest.raises(FaintmorphError, match="--overwrite"):
            faintmorph.classify(pair, **options | change)
    else:
        assert np.all(faintmorph.classify(pair, **options)["SNR"] > 100)
        assert "1 of 2 tiles were finished" in "".join(capsys.readouterr())


def test_the_verbs_that_need_the_sky_say_so(plain, reference, tmp_path):
    assert len(faintmorph.select(reference, paper_cuts=False, where="X > 100")) == 2
    with pytest.raises(FaintmorphError, match="has no row with an RA and a Dec"):
        faintmorph.match(reference, reference)
    with pytest.raises(FaintmorphError, match="only by RA and Dec"):
        faintmorph.cutouts([plain], tmp_path / "stamps", catalog=reference)


@pytest.mark.parametrize("sky", [{}, {"ra": [1, 2, 3, 4], "dec": [5] * 4}])
def test_the_report_finds_the_galaxies_by_x_and_y(plain, sky):
    table = faintmorph.classify(plain, catalog=ROWS | sky)
    table["FLAG_LTG"], table["FLAG_EdgeOn"] = 1, 0
    sample = ImageSample(read_results(table), [plain], None, np.random.default_rng(0))
    found = {stamp.row: stamp.measurement.x for stamp in sample.stamps(sample.rows)}
    assert [found[row] for row in range(4)] == pytest.approx(X, abs=0.1)


def test_the_command(plain, tmp_path):
    Table({"col": X, "row": Y}).write(tmp_path / "rows.csv")
    options = ["--x-column", "col", "--y-column", "row", "--zero-point", 30, "--pixel-scale", SCALE]
    result = run("classify", plain, "--catalog", tmp_path / "rows.csv", *options, "-o", tmp_path / "out.fits")
    assert result.returncode == 0, result.stderr
    assert "The PSF was measured from the images' stars" in result.stdout + result.stderr
    np.testing.assert_allclose(Table.read(tmp_path / "out.fits")["MAG_AUTO_R"], 18.5, atol=0.05)
