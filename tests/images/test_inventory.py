"""Which files and HDUs are science images, which are their maps, and which fields they make."""

import gzip

import numpy as np
import pytest
from astropy.io import fits
from helpers import BANDS, CARDS, ROW, same_answers, tan, tile_of, write, write_bands
from layouts import GALAXY, MODEL, OTHERS, SEGMENTS, SHAPE, SIGMA, SKY, gaps, hdu, marked, tiles_in, write_hdus
from PIL import Image
from starfields import star_image

import faintmorph
from faintmorph import InputError
from faintmorph.images.opening import load_file
from faintmorph.images.planes import read_planes


@pytest.fixture(scope="module")
def plain():
    return faintmorph.classify(GALAXY)


def names(images, **options):
    return faintmorph.classify(images, stamps=True, **options)["TILE"].tolist()


@pytest.mark.parametrize(
    "layout",
    [
        "G1fitim G1sigma G1mskim G1psfim G1segim G1model",
        "gal gal_sigma gal_mask gal_psf gal_seg gal_model",
        "gal galsigma galmask galpsf galsegmap galmodel",
        "gal sigma mask psf segmap model",
        "sci_7 rms_7 mask_7 psf_7 seg_7 model_7",
        "images/7 rms/7 masks/7 psfs/7 segmaps/7 models/7",
        "gal_r_cutout gal_r.err gal_r_flags gal_r_psf_model gal_segm gal_r_bkg",
    ],
)
def test_side_files_are_used_for_what_they_are(tmp_path, layout):
    maps = GALAXY, SIGMA * marked(1, 0, 3), marked(0, 1, 5, np.int16), star_image(3.0), SEGMENTS, MODEL
    for name, pixels in zip(layout.split(), maps, strict=True):
        write(tmp_path / f"{name}.fits", pixels)
    result = faintmorph.classify(tmp_path, stamps=True)
    assert result["PSF_FWHM"].tolist() == pytest.approx([3.0], rel=0.02)
    assert gaps(tile_of(tmp_path)) == [[3, 5]]


def test_a_folders_one_psf_serves_all_its_stamps(tmp_path):
    for name, pixels in {"a1": GALAXY, "a2": GALAXY, "psf": star_image(3.0)}.items():
        write(tmp_path / f"{name}.fits", pixels)
    assert faintmorph.classify(tmp_path, stamps=True)["PSF_FWHM"].tolist() == pytest.approx([3, 3], rel=0.02)


def test_a_copied_header_does_not_make_a_map_science(tmp_path):
    write(tmp_path / "a.fits", GALAXY, EXTNAME="SCI")
    write(tmp_path / "a_sigma.fits", SIGMA, EXTNAME="SCI")
    write(tmp_path / "b.fits", SIGMA, IMTYPE="invvar")
    write(tmp_path / "c.fits", SEGMENTS)
    assert names(tmp_path) == ["a"]


@pytest.mark.parametrize(("name", "pixels"), [("a_mask", marked(1, 0, 3)), ("a_err", np.zeros(SHAPE))])
def test_a_map_that_would_blank_the_image_is_passed_over_aloud(tmp_path, capsys, plain, name, pixels):
    write(tmp_path / "a.fits", GALAXY)
    write(tmp_path / f"{name}.fits", pixels)
    same_answers(faintmorph.classify(tmp_path, stamps=True, progress=True), plain)
    assert f"Passed over 1 file (1 not science: {name}.fits)" in capsys.readouterr().out


@pytest.mark.parametrize("mode", [{"catalog": ROW}, {"detect": True}], ids=["catalog", "detect"])
def test_two_candidates_on_one_grid_and_band_stop_the_run(tmp_path, mode):
    write(tmp_path / "b_r.fits", GALAXY, **CARDS)
    write(tmp_path / "a_smooth.fits", SKY, FILTER="r", **CARDS)
    assert set(faintmorph.classify(tmp_path, **mode)["TILE"]) == {"b"}
    write(tmp_path / "a_v2_r.fits", GALAXY + 5, **CARDS)
    with pytest.raises(InputError, match=r"a_v2_r\.fits: has the same grid and band as .*b_r\.fits.*--inventory"):
        faintmorph.classify(tmp_path, **mode)


def test_a_file_and_its_packed_copy_are_one_image(tmp_path):
    for file in list(write_bands(tmp_path).iterdir()):
        file.with_suffix(".fits.gz").write_bytes(gzip.compress(file.read_bytes(), 1))
    assert names(tmp_path) == faintmorph.classify(tmp_path, catalog=ROW)["TILE"].tolist() == ["gal"]


BLOCKS = {
    "galfit": lambda: [
        hdu(0 * GALAXY),
        hdu(GALAXY),
        hdu(MODEL, OBJECT="model"),
        hdu(GALAXY - MODEL, OBJECT="residual map"),
    ],
    "maps": lambda: [hdu(GALAXY), hdu(SEGMENTS), hdu(marked(0, 1, 50, np.uint8))],
    "sigma": lambda: [hdu(GALAXY), hdu(SIGMA)],
    "unknown extra": lambda: [hdu(GALAXY[::-1], "SMOOTHED"), hdu(GALAXY, "SCI")],
}


@pytest.mark.parametrize("block", BLOCKS)
def test_of_unnamed_extensions_the_data_alone_is_used(tmp_path, plain, block):
    same_answers(faintmorph.classify(write_hdus(tmp_path / "a.fits", *BLOCKS[block]()), stamps=True), plain)


def test_data_and_an_unmarked_residual_stop_the_run_until_one_is_chosen(tmp_path, plain):
    path = write_hdus(tmp_path / "a.fits", hdu(GALAXY), hdu(MODEL), hdu(GALAXY - MODEL, "EXTRA"))
    with pytest.raises(InputError, match=r"a\.fits: 2 HDUs on one grid .*FILE\[N\]"):
        faintmorph.classify(path, stamps=True)
    same_answers(faintmorph.classify(f"{path}[1]", stamps=True), plain)
    assert names([f"{path}[extra]"]) == ["a"]
    with pytest.raises(InputError, match=r"no image in HDU \[0\]; the HDUs with images are: 1, 2, 3 EXTRA"):
        faintmorph.classify(f"{path}[0]", stamps=True)


def test_every_extension_is_read(tmp_path):
    objects = [hdu(pixels, f"OBJ{at}", **tan(SHAPE, 10 + at)) for at, pixels in enumerate(OTHERS)]
    path = write_hdus(tmp_path / "a.fits", *objects)
    assert names(path) == ["a[OBJ0]", "a[OBJ1]", "a[OBJ2]"]
    assert faintmorph.classify(path, catalog={"ra": [12.0, 10.0], "dec": [2.0] * 2})["TILE"].tolist() == [
        "a[OBJ2]",
        "a[OBJ0]",
    ]
    with pytest.raises(InputError, match="holds 3 images"):
        load_file(path)
    cutouts = write_hdus(tmp_path / "b.fits", *(hdu(BANDS[band], "CUTOUT", FILTER=band) for band in "irg"))
    assert tile_of(cutouts).bands == ["g", "r", "i"]


@pytest.mark.parametrize("tie", ["wcs", "name", "order"])
def test_each_ccd_has_its_own_weight(tmp_path, tie):
    def chip(pixels, at, wcs):
        return hdu(pixels, f"CCD{at}" if tie == "name" else None, **(tan(SHAPE, 10 + at) if wcs else {}))

    write_hdus(tmp_path / "a.fits", *(chip(OTHERS[at], at, True) for at in range(3)), FILTER="r")
    order = range(3) if tie == "order" else (2, 0, 1)
    write_hdus(tmp_path / "a.weight.fits", *(chip(marked(1, 0, at), at, tie == "wcs") for at in order))
    assert [gaps(tile) for tile in tiles_in(tmp_path)] == [[[0]], [[1]], [[2]]]


def test_each_band_has_its_own_weight(tmp_path):
    maps = hdu(marked(1, 0, 2), "R_WHT"), hdu(marked(1, 0, 1), "G_WHT")
    assert gaps(tile_of(write_hdus(tmp_path / "a.fits", hdu(BANDS["g"], "G_SCI"), hdu(GALAXY, "R_SCI"), *maps))) == [
        [1],
        [2],
    ]


def test_a_role_word_in_a_galaxys_name_costs_it_no_row(tmp_path):
    stems = ["gal1_exp", "gal2_sigma_200", "gal3", "gal3_psf_matched", "gal4_sky_sub", "var_5"]
    for stem in stems:
        write(tmp_path / f"{stem}.fits", GALAXY + 100 * ("200" in stem))
    assert names(tmp_path) == stems


@pytest.mark.parametrize("letters", ["abcdefghijklmnopqrstuvwxyz", "ab"])
@pytest.mark.parametrize("cards", [{"BAND": "r"}, {}], ids=["card", "no card"])
def test_the_letters_of_a_series_are_not_bands(tmp_path, letters, cards):
    for letter in letters:
        write(tmp_path / f"HCG16_{letter}.fits", GALAXY[30:71, 30:71], **cards)
    assert names(tmp_path) == [f"HCG16_{letter}" for letter in letters]


def test_a_header_outranks_a_name_on_another_sky(tmp_path):
    for at, letter in enumerate("gi"):
        write(tmp_path / f"HCG16_{letter}.fits", GALAXY, BAND="r", **tan(SHAPE, 10 + at))
    assert names(tmp_path) == ["HCG16_g", "HCG16_i"]


@pytest.mark.parametrize(
    "stems",
    ["m1_B m1_V m1_R", "m1_f435w m1_f606w m1_f814w", "m1_SDSSg m1_SDSSr m1_SDSSi", "m1g m1r m1i", "b_m1 v_m1 r_m1"],
)
def test_one_galaxy_in_a_file_for_each_band(tmp_path, stems):
    for stem, pixels in zip(stems.split(), BANDS.values(), strict=True):
        write(tmp_path / f"{stem}.fits", pixels)
    result = faintmorph.classify(tmp_path, stamps=True)
    assert result["TILE"].tolist() == ["m1"]
    same_answers(result, faintmorph.classify([np.stack(list(BANDS.values()))]), atol=2e-3)


def test_a_stretched_fits_image_is_never_taken_for_flux(tmp_path):
    for at in range(70):  # enough for the tasks, and not the planning, to read the headers
        write(tmp_path / "in" / f"{at}.fits", np.arcsinh(GALAXY[45:56, 45:56]), STRETCH="asinh", **CARDS)
    for path, mode in (("in", {"stamps": True}), ("in/0.fits", {"catalog": ROW})):
        with pytest.raises(
            InputError, match=r"^\S*0\.fits: was stretched for display \(STRETCH = 'asinh'\).*--stretch"
        ):
            faintmorph.classify(tmp_path / path, tmp_path / "out.fits", **mode)
    assert len(faintmorph.classify(tmp_path / "in", tmp_path / "out.fits", stamps=True, stretch="linear")) == 70


def test_an_8_bit_colour_cube_is_read_as_a_picture_is(tmp_path):
    shown = (255 * np.stack([np.clip(BANDS[band] / 3000 + 0.01, 0, 1) ** (1 / 3) for band in "irg"])).astype(np.uint8)
    Image.fromarray(np.moveaxis(shown, 0, -1)[::-1]).save(tmp_path / "a.png")
    picture = faintmorph.classify(tmp_path / "a.png", stamps=True, stretch="efigi")
    for images in (write(tmp_path / "b.fits", shown), np.moveaxis(shown, 0, -1)):
        with pytest.raises(InputError, match="three channels of 8 bits"):
            faintmorph.classify(images, stamps=True)
        same_answers(faintmorph.classify(images, stamps=True, stretch="efigi"), picture, atol=1e-4)


def test_panstarrs_cards_on_a_linear_image_are_not_applied(tmp_path):
    path = write(tmp_path / "a.fits", GALAXY, PSCAMERA="GPC1", BSOFTEN=30.0, BOFFSET=2.0)
    np.testing.assert_array_equal(read_planes(tile_of(path).planes)[0], fits.getdata(path))


@pytest.mark.parametrize(("name", "pixels"), [("G1sigma", SIGMA), ("G1segim", SEGMENTS), ("G1psfim", star_image(3.0))])
def test_a_map_that_is_given_alone_gets_a_way_on(tmp_path, name, pixels):
    path = write(tmp_path / f"{name}.fits", pixels)
    with pytest.raises(InputError, match=rf"holds no science image.*{name}\.fits\[0\]"):
        faintmorph.classify(path, stamps=True)
    assert len(faintmorph.classify(f"{path}[0]", stamps=True)) == len(load_file(path).bands) == 1


def test_a_psf_that_finds_no_image_gets_no_row(tmp_path):
    write(tmp_path / "2-cutout-HSC-R-9813.fits", GALAXY)
    write(tmp_path / "2-psf-calexp-HSC-R-9813-4,4.fits", star_image(3.0))
    assert names(tmp_path) == ["2-cutout-HSC-9813"]
