"""`--psf` and `--psf-column`."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from helpers import run, tan, write
from starfields import SCALE, star_image, starry_field

import faintmorph
from faintmorph.api.psf_option import read_psf
from faintmorph.inference.status import Status
from faintmorph.runtime.errors import FaintmorphError

IMAGE, X, Y = starry_field(3.6, count=0)
ROWS = {"x": X, "y": Y}


@pytest.fixture(scope="module")
def tile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tile")
    for band in "gri":
        write(folder / f"a_{band}.fits", IMAGE, **tan(IMAGE.shape))
    return folder


def fwhm_of(images, **options):
    return np.array(faintmorph.classify(images, **{"catalog": ROWS} | options)["PSF_FWHM"])


@pytest.mark.parametrize(
    "psf", [0.9, "0.9", np.float32(0.9), "0.9,2.5", (0.9, 4), "g=.9, r=.9,i=0.9", 7 * star_image(0.9 / SCALE)]
)
def test_every_form_gives_its_fwhm(tile, psf):
    np.testing.assert_allclose(fwhm_of(tile, psf=psf), 0.9, rtol=0.01)


def test_beta_sets_the_wings():
    wide, narrow = (read_psf(text).for_band(0, [""], None) for text in ("4,2", "4,10"))
    assert wide.half_light_radius > 1.4 * narrow.half_light_radius


@pytest.mark.parametrize("psf", ["i=0.8,G=1.1,r=1", {"r": 1, "i": 0.8, "g": 1.1}])
def test_each_band_takes_its_own_fwhm(tile, psf):
    for band, fwhm in {"g": 1.1, "r": 1, "i": 0.8}.items():
        np.testing.assert_allclose(fwhm_of(tile, psf=psf, bands=band), fwhm, rtol=1e-4)
    unnamed = [read_psf(psf).for_band(band, [""] * 3, 0.1).fwhm for band in range(3)]
    assert unnamed == pytest.approx([11, 10, 8])


def test_a_file_may_hold_each_bands_psf_at_its_own_scale(tile, tmp_path):
    cube = np.stack([star_image(fwhm, 81) for fwhm in (8, 9, 10)])
    path = write(tmp_path / "star.fits", cube, BANDS="irg", PIXSCALE=0.1)
    for band, fwhm in {"g": 1.0, "i": 0.8}.items():
        np.testing.assert_allclose(fwhm_of(tile, psf=path, bands=band), fwhm, rtol=0.01)


def test_the_psf_extension_of_an_image_is_taken_from_its_file(tile, tmp_path):
    path = write(tmp_path / "other.fits", IMAGE)
    fits.append(path, star_image(4), fits.Header({"EXTNAME": "PSF"}))
    np.testing.assert_allclose(fwhm_of(tile, psf=path), 4 * SCALE, rtol=0.01)


def test_it_holds_in_every_mode(tile):
    for table in (
        faintmorph.classify(tile, detect=True, psf=0.9),
        faintmorph.classify(IMAGE[:, :64], psf=0.9, pixel_scale_arcsec=SCALE),
    ):
        np.testing.assert_allclose(table["PSF_FWHM"], 0.9, rtol=1e-4)
        assert len(table)
        assert not np.any(table["STATUS"] & Status.PSF_ASSUMED)


def test_with_no_scale_the_fwhm_is_in_pixels_unless_it_looks_like_arcsec(tmp_path):
    path = write(tmp_path / "a.fits", IMAGE)
    np.testing.assert_allclose(fwhm_of(path, psf=4), 4, rtol=1e-4)
    np.testing.assert_allclose(fwhm_of(path, psf=0.9, pixel_scale_arcsec=SCALE), 0.9, rtol=1e-4)
    with pytest.raises(FaintmorphError, match=r"^--psf 0\.9: .* pass --pixel-scale$"):
        fwhm_of(path, psf=0.9)
    with pytest.raises(FaintmorphError, match=r"^--psf 0\.9: .* pass --pixel-scale$"):
        faintmorph.classify(IMAGE, psf=0.9)


@pytest.mark.parametrize(
    ("psf", "message"),
    [
        *((value, "a FWHM above 0") for value in (-1, 0, np.nan, "inf", "g=1,r=-1,i=1")),
        *((value, "beta, which must be from") for value in ("1,0.9", (1, np.nan))),
        *((value, "--psf takes a FWHM") for value in ("", "1.1,1,0.9", [1, 1, 1], '1.1"', True, {})),
        *((value, "a FWHM must be from 0.5 to 100") for value in (0.01, 300)),
        ("g=1,r=good", "a number for each band"),
        ("g=1,r=1", "has no band i, only g, r"),
        ("absent.fits", "absent.fits: No such file"),
        (np.zeros((25, 25)), "does not show one point source"),
        (np.random.default_rng(0).normal(size=(41, 41)), "does not show one point source"),
        (starry_field()[0], "does not show one point source"),
        (np.zeros((0, 0)), "5 to 2048 pixels a side"),
        (np.zeros((9, 3000)), "5 to 2048 pixels a side"),
        (np.full((9, 9), "a"), "must be numbers"),
        (np.stack([star_image()] * 2), "has 2 PSFs, and the image has 3"),
    ],
)
def test_a_bad_value_is_refused_before_any_work(tile, psf, message):
    with pytest.raises(FaintmorphError, match=message):
        faintmorph.classify(tile, catalog=ROWS, psf=psf, dry_run=True)


def test_a_file_that_is_no_psf_is_refused(tile, tmp_path):
    (tmp_path / "text.fits").write_text("0.9")
    Table(ROWS).write(tmp_path / "table.fits")
    write(tmp_path / "huge.fits", np.zeros((9, 3000), np.uint8))
    write(tmp_path / "field.fits", IMAGE)
    causes = {
        "text": "is not a FITS",
        "table": "holds no image",
        "huge": "is 3000 pixels",
        "field": "does not show one",
    }
    for name, cause in causes.items():
        with pytest.raises(FaintmorphError, match=f"{name}.fits: {cause}"):
            fwhm_of(tile, psf=tmp_path / f"{name}.fits")


@pytest.mark.parametrize(
    ("name", "unit", "factor"),
    [("fwhm", None, 1), ("FWHM_IMAGE", None, 1 / SCALE), ("FWHM_WORLD", None, 1 / 3600), ("fwhm", "pix", 1 / SCALE)],
)
def test_a_column_gives_each_row_its_fwhm(tile, name, unit, factor):
    fwhm = np.array([0.7, 0.8, 0.9, 1.1])
    table = Table(ROWS | {name: fwhm * factor}, units={name: unit})
    np.testing.assert_allclose(fwhm_of(tile, catalog=table, psf_column=name), fwhm, rtol=1e-4)


def test_a_row_with_no_possible_fwhm_falls_back(tile, capsys):
    rows = ROWS | {"s": [0.8, np.nan, -99, 1e9]}
    table = faintmorph.classify(tile, catalog=rows, psf_column="s", progress=True)
    assert list(table["STATUS"] & Status.PSF_ASSUMED > 0) == [False, True, True, True]
    assert "given by --psf-column for 1 row; only assumed for 3 rows" in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS, "has no column s"),
        (ROWS | {"s": [-1, 0, np.nan, np.inf]}, "has no FWHM above 0"),
        (ROWS | {"s": ["good"] * 4}, "should hold numbers"),
        (Table(ROWS | {"s": [1] * 4}, units={"s": "mag"}), "not an angle or pixels"),
        (None, "name columns of --catalog"),
    ],
)
def test_a_bad_column_is_refused(tile, rows, message):
    with pytest.raises(FaintmorphError, match=message):
        faintmorph.classify(tile, catalog=rows, detect=rows is None, psf_column="s")


def test_the_command_says_in_one_line_what_is_wrong(tile, tmp_path):
    result = run("classify", tile, "--detect", "--psf", "-1", "-o", tmp_path / "out.fits")
    assert result.returncode != 0
    assert len(result.stderr.splitlines()) == 1
    assert "a FWHM above 0" in result.stderr
    assert not list(tmp_path.iterdir())
