"""Image files as people have them."""

import bz2
import gzip

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from helpers import same_answers, sersic, tan, write
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import faintmorph
from faintmorph import InputError, Status
from faintmorph.images.compressed import RiceRows
from faintmorph.images.files import find_groups
from faintmorph.images.headers import band_name
from faintmorph.images.planes import open_planes, read_planes
from faintmorph.images.tiles import describe

ROW = {"id": [1], "ra": [150.0], "dec": [2.0], "r50_arcsec": [1.75], "mag": [17.0]}


def tile_of(path):
    return describe(find_groups([path])[0])[0]


@pytest.fixture(scope="module", params=[("RICE_1", 2), ("RICE_1", 1), ("RICE_1", -1), ("GZIP_2", 2)])
def compressed(request, tmp_path_factory):
    """Wide enough for the dither sequence to wrap twice in a row, and taller than the ring of decoded rows."""
    data = np.random.default_rng(0).normal(5, 3, (700, 20_500)).astype(np.float32)
    data[5, 100], data[6, 10_200], data[20] = np.nan, 0, 7
    path = tmp_path_factory.mktemp("fz") / "wide.fits.fz"
    kind, method = request.param
    data = data if (kind, method) == ("RICE_1", 2) else data[:60]
    fits.CompImageHDU(data, compression_type=kind, quantize_method=method, dither_seed=9990, quantize_level=4).writeto(
        path
    )
    with open_planes(tile_of(path).planes) as (pixels,):
        assert isinstance(pixels._science, RiceRows) == (kind == "RICE_1" and method > 0)
        yield pixels, fits.getdata(path)


@given(top=st.integers(0, 699), height=st.integers(1, 700), left=st.integers(0, 20_499), width=st.integers(1, 400))
def test_compressed_boxes_equal_astropys_bit_for_bit(compressed, top, height, left, width):
    pixels, expected = compressed
    box = np.s_[top % len(expected) : top % len(expected) + height, left : left + width]
    np.testing.assert_array_equal(pixels[box], expected[box])


def test_compressed_nan_zero_and_constant_rows_survive(compressed):
    pixels, expected = compressed
    np.testing.assert_array_equal(pixels[0:25, :], expected[:25])
    assert np.isnan(expected[5, 100])


def test_a_run_length_coded_mask_equals_astropys(tmp_path):
    mask = (np.random.default_rng(0).random((30, 50)) < 0.1).astype(np.int32).repeat(2, axis=0) * 70_000
    layers = [
        fits.ImageHDU(np.ones(mask.shape), name="SCI"),
        fits.CompImageHDU(mask, name="MSK", compression_type="PLIO_1"),
    ]
    fits.HDUList([fits.PrimaryHDU(), *layers]).writeto(tmp_path / "a.fits.fz")
    with open_planes(tile_of(tmp_path / "a.fits.fz").planes) as (pixels,):
        np.testing.assert_array_equal(pixels._mask[:, :], mask)
        np.testing.assert_array_equal(np.isnan(pixels[:, :]), mask > 0)


@pytest.mark.parametrize(
    ("text", "band"),
    [
        ("r DECam SDSS c0002", "r"),
        ("HSC-I2", "i"),
        ("g.MP9401", "g"),
        ("R", "r"),
        ("z.00000", "z"),
        ("sdss_u", "u"),
        ("F814W", "F814W"),
        ("Ks", "Ks"),
    ],
)
def test_band_names(text, band):
    assert band_name(text) == band


@pytest.mark.parametrize(
    ("cards", "survey", "zero_point"),
    [
        ({"TILENAME": "DES0215-0458"}, "des", 30),
        ({"SURVEY": "DECaLS"}, "legacy", 22.5),
        ({"FILTER": "HSC-R", "FLUXMAG0": 63095734448.0194}, "hsc", 27),
        ({"ORIGIN": "SDSS", "BUNIT": "nanomaggy"}, "sdss", 22.5),
        ({"PSCAMERA": "GPC1", "EXPTIME": 100.0}, "panstarrs", 30),
        ({"BUNIT": "nJy"}, "rubin", 31.4),
        ({}, "generic", None),
    ],
)
def test_surveys_are_recognised(tmp_path, cards, survey, zero_point):
    plane = tile_of(write(tmp_path / "a.fits", np.ones((9, 9)), **cards)).reference
    assert (plane.survey, plane.zero_point) == (survey, zero_point and pytest.approx(zero_point))


def test_named_mask_planes_and_variance(tmp_path):
    mask, variance = np.full((9, 9), 32, np.int32), np.ones((9, 9), np.float32)
    mask[1, 1], variance[2, 2] = 32 | 256, np.inf
    bits = fits.Header({"MP_DETEC": 5, "MP_BAD": 0, "HIERARCH MP_NO_DATA": 8})
    layers = [
        fits.ImageHDU(np.ones((9, 9)), name="IMAGE"),
        fits.ImageHDU(mask, bits, "MASK"),
        fits.ImageHDU(variance, name="VARIANCE"),
    ]
    fits.HDUList([fits.PrimaryHDU(), *layers]).writeto(tmp_path / "calexp.fits")
    assert np.argwhere(np.isnan(read_planes(tile_of(tmp_path / "calexp.fits").planes)[0])).tolist() == [[1, 1], [2, 2]]


def test_panstarrs_asinh_scaling_is_undone(tmp_path):
    flux = sersic()
    packed = np.arcsinh((flux - 2) / (2 * 30)) / (0.4 * np.log(10))
    path = write(tmp_path / "skycell.fits", packed, PSCAMERA="GPC1", BSOFTEN=30.0, BOFFSET=2.0)
    np.testing.assert_allclose(read_planes(tile_of(path).planes)[0], flux, rtol=1e-4, atol=1e-3)


def test_a_users_profile(tmp_path):
    (tmp_path / "mine.toml").write_text('band_cards = ["WHEEL"]\nzero_point = 25\ncolumns = { id = "TAG" }')
    path = write(tmp_path / "a.fits", sersic(flux=1e5), WHEEL="r", **tan((101, 101)))
    result = faintmorph.classify(
        path, catalog={"TAG": ["x"], "ra": [150.0], "dec": [2.0]}, survey=tmp_path / "mine.toml", bands="r"
    )
    assert (result["TAG"][0], result["MAG_AUTO_R"][0]) == ("x", pytest.approx(12.5, abs=0.1))
    (tmp_path / "bad.toml").write_text("zero_pint = 25")
    with pytest.raises(InputError, match=r"bad\.toml.*zero_pint"):
        faintmorph.classify(path, stamps=True, survey=tmp_path / "bad.toml")


BANDS = {band: sersic(seed=seed, flux=flux) for seed, (band, flux) in enumerate({"g": 1e5, "r": 2e5, "i": 3e5}.items())}
CARDS = {"MAGZERO": 30.0, **tan((101, 101))}


def _per_band(folder, name="gal_{}.fits", **cards):
    for band, image in BANDS.items():
        write(folder / name.format(band), image, **CARDS, **cards)


def _packed(folder, module, ending):
    _per_band(folder)
    for file in list(folder.iterdir()):
        file.with_name(file.name + ending).write_bytes(module.compress(file.read_bytes()))
        file.unlink()


def _extensions(folder):
    hdus = [fits.ImageHDU(BANDS[band], fits.Header(list(CARDS.items())), band.upper()) for band in "irg"]
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(folder / "gal.fits")


def _with_clutter(folder):
    _per_band(folder)
    write(folder / "gal_r.weight.fits", np.ones((101, 101)))
    write(folder / "gal_J.fits", np.ones((101, 101)), FILTER="J", **CARDS).rename(folder / "gal_z.fits")
    Image.new("RGB", (9, 9)).save(folder / "gal.png")
    Table(ROW).write(folder / "sources.fits")
    (folder / "._gal_r.fits").write_bytes(b"junk")


def _invalid_cards(folder):
    _per_band(folder, OBSERVER="x" * 8, SEEING=1.0)
    for file in folder.iterdir():
        file.write_bytes(file.read_bytes().replace(b"'xxxxxxxx'", b"un'quoted ").replace(b"SEEING  =", b"MAGZERO ="))


FORMS = {
    "cube": lambda folder: write(folder / "gal.fits", np.stack([BANDS[band] for band in "igr"]), BANDS="igr", **CARDS),
    "gzip": lambda folder: _packed(folder, gzip, ".gz"),
    "bzip2": lambda folder: _packed(folder, bz2, ".bz2"),
    "extensions": _extensions,
    "folder a band": lambda folder: _per_band(folder, "{}/gal.fits"),
    "stale band card": lambda folder: _per_band(folder, BAND="i"),
    "BANDS card on planes": lambda folder: _per_band(folder, BANDS="gri"),
    "clutter": _with_clutter,
    "invalid cards": _invalid_cards,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("mode", [{"stamps": True}, {"catalog": ROW}], ids=["stamps", "catalog"])
def test_every_form_gives_the_clean_answer(tmp_path, form, mode):
    _per_band(tmp_path / "clean")
    (tmp_path / "other").mkdir()
    FORMS[form](tmp_path / "other")
    clean = faintmorph.classify(tmp_path / "clean", **mode)
    assert (len(clean), clean["FLAG_LTG"][0], clean["STATUS"][0]) == (1, 5, 0)
    same_answers(faintmorph.classify(tmp_path / "other", **mode), clean)


def test_bands_with_unrelated_names_are_joined_by_their_wcs(tmp_path):
    _per_band(tmp_path / "clean")
    for number, band in enumerate("igr"):
        write(tmp_path / "other" / f"exp{number}.fits", BANDS[band], FILTER=band, **CARDS)
    same_answers(
        faintmorph.classify(tmp_path / "other", catalog=ROW), faintmorph.classify(tmp_path / "clean", catalog=ROW)
    )


def test_integer_counts_on_a_pedestal(tmp_path):
    counts = np.round(BANDS["r"])
    write(tmp_path / "float.fits", counts + 0.5, **CARDS)
    write(tmp_path / "int.fits", (counts + 1100).astype(np.uint16), **CARDS)
    same_answers(*(faintmorph.classify(tmp_path / name, catalog=ROW) for name in ("int.fits", "float.fits")), atol=2e-3)


@given(angle=st.floats(0, 360), mirror=st.booleans(), scale=st.floats(0.2, 0.35))
def test_a_band_on_another_grid_is_aligned(tmp_path_factory, angle, mirror, scale):
    folder = tmp_path_factory.mktemp("grids")
    write(folder / "a_r.fits", sersic(q=0.15, angle=0, radius=5), **tan((101, 101)))
    zoom = 0.263 / scale
    turned = sersic(q=0.15, angle=angle if mirror else -angle, radius=5 * zoom, fwhm=3.6 * zoom, side=120, flux=6e5)
    write(folder / "a_i.fits", turned, **tan((120, 120), scale=scale, angle=angle, mirror=mirror))
    both, alone = (faintmorph.classify(folder, catalog=ROW, bands=bands) for bands in ("ri", "r"))
    assert both["FLAG_EdgeOn"][0] == 3
    assert both["SNR"][0] > alone["SNR"][0]
    from faintmorph.pipeline.tasks import open_tile

    with open_tile(tile_of(folder), np.array([150.0]), np.array([2.0])) as opened:
        one, other = (np.nan_to_num(cut.pixels).ravel() for cut in opened.cut(0, 60, 64))
    assert np.corrcoef(one, other)[0, 1] > 0.99


def test_galactic_coordinates(tmp_path):
    from astropy.coordinates import SkyCoord

    centre = SkyCoord(150, 2, unit="deg").galactic
    cards = tan((101, 101), centre.l.deg, centre.b.deg) | {"CTYPE1": "GLON-TAN", "CTYPE2": "GLAT-TAN"}
    assert faintmorph.classify(write(tmp_path / "a.fits", BANDS["r"], **cards), catalog=ROW)["FLAG_LTG"][0] == 5


def test_a_missing_band_only_sets_a_bit(tmp_path):
    cube = np.stack([np.full((101, 101), np.nan), BANDS["r"], BANDS["i"]])
    result = faintmorph.classify(write(tmp_path / "a.fits", cube, BANDS="gri"), stamps=True)
    assert (result["STATUS"][0], result["FLAG_LTG"][0]) == (Status.MISSING_BAND, 5)


def test_a_picture_is_never_taken_for_flux(tmp_path):
    Image.new("RGB", (64, 64)).save(tmp_path / "a.jpg")
    with pytest.raises(InputError, match=r"a\.jpg.*--stretch"):
        faintmorph.classify(tmp_path, stamps=True)


@pytest.mark.parametrize(
    ("name", "side", "message"), [("a.fits", 200_000, "limit is 100000"), ("a.fits.gz", 90_000, "unpacks to over 8 GB")]
)
def test_limits_are_refused_from_the_header_alone(tmp_path, name, side, message):
    header = (
        fits.Header({"SIMPLE": True, "BITPIX": -32, "NAXIS": 2, "NAXIS1": side, "NAXIS2": side}).tostring().encode()
    )
    (tmp_path / name).write_bytes(gzip.compress(header) if name.endswith(".gz") else header)
    with pytest.raises(InputError, match=message):
        faintmorph.classify(tmp_path / name, stamps=True)


def test_a_stamp_past_the_limit_is_refused(tmp_path):
    with pytest.raises(InputError, match="limit for a stamp"):
        faintmorph.classify(write(tmp_path / "a.fits", np.ones((8, 12_001), np.uint8)), stamps=True)
