"""Files whose names are only alike: another field, another band, or a map."""

import numpy as np
import pytest
from helpers import BANDS, CARDS, ROW, tan, write
from layouts import GALAXY, MODEL, OTHERS, SHAPE, SIGMA, gaps, marked, science_files, tiles_in
from starfields import star_image

import faintmorph
from faintmorph.images.files import find_groups
from faintmorph.images.filters import default_bands
from faintmorph.images.tiles import describe


def stamps_in(folder, files, **cards):
    for name, pixels in files.items():
        write(folder / f"{name}.fits", pixels, **cards)
    return [tile for group in find_groups([folder]) for tile in describe(group)]


@pytest.mark.parametrize(
    "layout",
    [
        "gal1 sigma1 mask1 psf1",
        "gal_1 sigma_1 mask_1 psf_1",
        "image1 weight1 flags1 psf1",
        "gal gal_inverse_variance gal_bad_pixel_mask gal_psf_v2",
        "gal gal_weightimage gal_mask_new gal_prf",
        "stamps/7 weight_maps/7 mask_images/7 psf_models/7",
    ],
)
def test_maps_find_their_image(tmp_path, layout):
    maps = GALAXY, SIGMA * marked(1, 0, 3), marked(0, 1, 5, np.int16), star_image(3.0)
    (tile,) = stamps_in(tmp_path, dict(zip(layout.split(), maps, strict=True)))
    assert gaps(tile) == [[3, 5]]
    assert tile.reference.psf


@pytest.mark.parametrize("pixels", [SIGMA, MODEL, np.full(SHAPE, 900.0)], ids=["positive", "smooth", "flat"])
def test_a_map_with_an_unknown_word_is_told_by_its_pixels(tmp_path, pixels):
    assert [tile.name for tile in stamps_in(tmp_path, {"gal": GALAXY, "gal_xyz": pixels}, **CARDS)] == ["gal"]
    (tmp_path / "gal_xyz.fits").rename(tmp_path / "a.fits")
    assert [science_files(tile) for tile in tiles_in(tmp_path)] == [["gal.fits"]]


def test_galaxies_with_alike_names_keep_their_rows_and_their_own_maps(tmp_path):
    files = dict(zip(("a1", "a1_north", "a1_psf_matched"), OTHERS, strict=True))
    files |= {"a1_mask": marked(0, 1, 3, np.int16), "a1_north_mask": marked(0, 1, 5, np.int16), "sky_1": GALAXY}
    found = {tile.name: gaps(tile) for tile in stamps_in(tmp_path, files)}
    assert found == {"a1": [[3]], "a1_north": [[5]], "a1_psf_matched": [[]], "sky_1": [[]]}


@pytest.mark.parametrize(
    ("layout", "bands"),
    [
        ("HSC-G/1 HSC-R/1", "g r"),
        ("cutouts_g/1 cutouts_r/1", "g r"),
        ("a_gp a_rp", "g r"),
        ("a_gSDSS a_rSDSS", "g r"),
        ("a_g a_i2", "g i"),
        ("a_J0660 a_r", "r J0660"),
        ("a_ACS_F814W a_WFC3_F160W", "F814W F160W"),
        ("NGC1_SDSS_r NGC1_WISE_3.4", "r 3.4um"),
        ("UVISTA_Y_rc_v5 UVISTA_Ks_rc_v5", "y Ks"),
        ("fpC-002583-g2-0136 fpC-002583-r2-0136", "g r"),
    ],
)
def test_names_that_differ_only_in_the_band(tmp_path, layout, bands):
    assert [tile.bands for tile in stamps_in(tmp_path, dict.fromkeys(layout.split(), GALAXY))] == [bands.split()]


@pytest.mark.parametrize("layout", ["a_x a_y a_z", "run_r1 run_r2 run_r3", "sdss_1_r hst_1_f814w a1_r a1_comp_g"])
def test_names_that_only_seem_to(tmp_path, layout):
    assert len(stamps_in(tmp_path, dict.fromkeys(layout.split(), GALAXY))) == len(layout.split())


@pytest.mark.parametrize("damaged", ["gal", "gal_north"])
def test_damage_to_one_spares_the_other(tmp_path, damaged):
    stamps_in(tmp_path, {"gal": GALAXY, "gal_north": OTHERS[0]}, **CARDS)
    (tmp_path / f"{damaged}.fits").write_bytes(b"")
    result = faintmorph.classify(tmp_path, stamps=True)
    assert len(result) == 2
    assert result["TILE"][result["STATUS"] == faintmorph.Status.UNREADABLE].tolist() == [damaged]
    assert len(tiles_in(tmp_path)) == 1


def test_a_model_is_no_second_field_in_a_galaxys_folder(tmp_path):
    (tile,) = stamps_in(tmp_path, {"gal": GALAXY, "gal_fit": MODEL, "sigma": SIGMA * marked(1, 0, 3)})
    assert gaps(tile) == [[3]]


def test_narrow_bands_are_used_only_alone():
    assert default_bands(["V", "Ha", "F658N", "J0660"]) == ["V"]
    assert default_bands(["Ha", "H"]) == ["Ha"]


def test_des_coadds_beside_their_lesser_versions(tmp_path):
    stamps_in(tmp_path, {f"DES0215-0458_r2577p01_{end}": GALAXY for end in ("r", "r_nobkg", "det")}, **CARDS)
    assert [science_files(tile) for tile in tiles_in(tmp_path)] == [["DES0215-0458_r2577p01_r.fits"]]
    assert len(faintmorph.classify(tmp_path, catalog=ROW)) == 1


@pytest.mark.parametrize("galaxies", [2, 23])
def test_stamps_numbered_band_by_band_are_joined_by_their_wcs(tmp_path, galaxies):
    for line, (galaxy, band) in enumerate((galaxy, band) for galaxy in range(galaxies) for band in BANDS):
        pixels = BANDS[band][30:71, 30:71]
        write(tmp_path / "in" / f"{line}-cutout.fits", pixels, FILTER=band, **tan(pixels.shape, 150 + galaxy))
    faintmorph.classify(tmp_path / "in", stamps=True, inventory=tmp_path / "saved.csv")
    for images in ("in", "saved.csv"):
        result = faintmorph.classify(tmp_path / images, stamps=True, workers=1)
        assert np.sort(result["RA"]).tolist() == pytest.approx(150 + np.arange(galaxies), abs=1e-3)


def test_but_not_if_one_header_was_copied_into_them_all(tmp_path):
    for name, band in zip("123", "grr", strict=True):
        write(tmp_path / f"{name}.fits", GALAXY, FILTER=band, **CARDS)
    assert len(faintmorph.classify(tmp_path, stamps=True)) == 3
