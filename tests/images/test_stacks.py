"""Containers of many stamps, in files and in memory."""

import numpy as np
import pytest
from astropy.io import fits
from helpers import BANDS, same_answers, sersic, tile_of, write
from layouts import OTHERS, hdu, write_hdus
from starfields import star_image

import faintmorph
from faintmorph import InputError, Status

#: Three galaxies in two bands.
STACK = np.array([[pixels, 2 * pixels + sersic(flux=0, seed=9)] for pixels in OTHERS])
ONE = np.stack(list(BANDS.values()))
ROUND = np.stack([sersic(1, 2, 1, flux=2e3, seed=seed) for seed in range(3)])
COLOURED = ROUND * np.float32([0.7, 1, 1.3])[:, None, None]

SAVERS = {
    "memory": lambda folder, array: array,
    "fits": lambda folder, array: write(folder / "a.fits", array),
    "gz": lambda folder, array: write(folder / "a.fits.gz", array),
    "fz": lambda folder, array: write_hdus(
        folder / "a.fits.fz",
        fits.CompImageHDU(array, compression_type="GZIP_1", quantize_level=0, tile_shape=array.shape),
    ),
    "npy": lambda folder, array: np.save(folder / "a.npy", array) or folder / "a.npy",
}


@pytest.fixture(scope="module")
def in_two_bands():
    return faintmorph.classify(list(STACK))


@pytest.fixture(scope="module")
def in_one_band():
    return faintmorph.classify(OTHERS)


@pytest.mark.parametrize("form", SAVERS)
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1), (1, 0, 2, 3)], ids=["nbyx", "nyxb", "bnyx"])
def test_galaxies_with_bands_in_any_order(tmp_path, in_two_bands, form, order):
    same_answers(faintmorph.classify(SAVERS[form](tmp_path, STACK.transpose(order)), stamps=True), in_two_bands)


@pytest.mark.parametrize("form", ["memory", "fits", "npy"])
@pytest.mark.parametrize("axis", [0, 2])
def test_a_few_different_galaxies_are_not_bands(tmp_path, in_one_band, form, axis):
    same_answers(faintmorph.classify(SAVERS[form](tmp_path, np.stack(OTHERS, axis)), stamps=True), in_one_band)


def test_nor_are_they_in_unnamed_extensions(tmp_path, in_one_band):
    same_answers(faintmorph.classify(write_hdus(tmp_path / "a.fits", *map(hdu, OTHERS)), stamps=True), in_one_band)


def test_a_long_stack_is_shared_among_tasks_with_its_own_weights_and_psfs(tmp_path):
    stack = np.array([OTHERS[0][30:71, 30:71]] * 70)
    weights, psfs = np.ones_like(stack), np.array([star_image(3.0)] * 69 + [star_image(3.4)])
    weights[66] = 0
    path = write_hdus(tmp_path / "a.fits", hdu(stack, "SCI"), hdu(weights, "WHT"), hdu(psfs, "PSF"))
    assert len(faintmorph.classify(path, stamps=True, dry_run=True)) == 2
    result = faintmorph.classify(path, stamps=True)
    assert result["TILE"].tolist() == [f"a[{at}]" for at in range(70)]
    assert np.flatnonzero(result["STATUS"] & Status.CENTRE_MASKED).tolist() == [66]
    assert result["PSF_FWHM"][[0, 69]].tolist() == pytest.approx([3.0, 3.4], rel=0.02)


@pytest.mark.parametrize("axis", [0, 2])
def test_unnamed_planes_of_one_sky_are_bands_and_the_run_says_so(tmp_path, capsys, axis):
    result = faintmorph.classify(write(tmp_path / "a.fits", np.moveaxis(ONE, 0, axis)), stamps=True, progress=True)
    same_answers(result, faintmorph.classify([ONE]))
    assert "3 unnamed planes taken for bands in a.fits" in capsys.readouterr().out


@pytest.mark.parametrize(
    "stamps",
    [
        [OTHERS[0]] * 3,
        [sersic(seed=seed) for seed in range(4)],
        [sersic(1, 2, 1, flux=flux, seed=seed) for seed, flux in enumerate((2e3, 3e3))],
        [sersic(4, 2), sersic(1, 9), sersic(1, 5)],
    ],
    ids=["copies", "one galaxy in other noise", "round", "aligned"],
)
def test_a_few_ordinary_stamps_in_an_array_are_galaxies(stamps):
    same_answers(faintmorph.classify(np.array(stamps)), faintmorph.classify(stamps))


@pytest.mark.parametrize("form", ["memory", "npy"])
def test_stacks_with_unusual_axes(tmp_path, form):
    def rows(name, array):
        (tmp_path / name).mkdir()
        return len(faintmorph.classify(SAVERS[form](tmp_path / name, array), stamps=True))

    assert rows("y x band n", STACK.transpose(2, 3, 1, 0)) == 3
    assert rows("oblong, n last", np.stack(OTHERS * 5, 2)[10:-10]) == 15
    assert rows("many bands", np.tile(STACK, (1, 7, 1, 1))) == 3


@pytest.mark.parametrize(("name", "cards"), [("a_gri.fits", {}), ("a.fits", {"FILTERS": "g,r,i"})])
def test_a_cubes_bands_may_be_listed_anywhere(tmp_path, name, cards):
    assert tile_of(write(tmp_path / name, ROUND, **cards)).bands == ["g", "r", "i"]


def test_extensions_are_matched_by_name_where_a_band_is_missing(tmp_path):
    names = {"N2_G": OTHERS[1], "N1_R": OTHERS[0], "N2_R": OTHERS[1]}
    result = faintmorph.classify(write_hdus(tmp_path / "a.fits", *(hdu(v, k) for k, v in names.items())), stamps=True)
    assert result["TILE"].tolist() == ["a[N2]", "a[N1]"]
    assert (result["STATUS"] & Status.MISSING_BAND).tolist() == [0, Status.MISSING_BAND]


def test_round_galaxies_in_extensions_that_name_them(tmp_path):
    by_card = write_hdus(tmp_path / "a.fits", *(hdu(pixels, OBJECT=f"g{at}") for at, pixels in enumerate(ROUND)))
    by_name = write_hdus(tmp_path / "b.fits", *map(hdu, ROUND, ("NGC1", "UGC22", "IC5"), strict=True))
    assert len(faintmorph.classify([by_card, by_name], stamps=True)) == 6


def test_an_object_that_holds_an_array_is_named():
    with pytest.raises(InputError, match=r"PrimaryHDU.*\.data"):
        faintmorph.classify(fits.PrimaryHDU(OTHERS[0]), stamps=True)


@pytest.mark.parametrize(("form", "cube"), [("memory", ONE), ("memory", COLOURED), ("fits", ROUND), ("npy", ROUND)])
def test_planes_that_could_be_either_stop_the_run_until_bands_are_named(tmp_path, form, cube):
    images = SAVERS[form](tmp_path, cube)
    with pytest.raises(InputError, match=r"\(3, 101, 101\).*bands of one galaxy or several galaxies"):
        faintmorph.classify(images, stamps=True)
    assert len(faintmorph.classify(images, stamps=True, bands="gri")) == 1
    assert len(faintmorph.classify(images, stamps=True, bands="r")) == 3


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.arange(9.0), r"shaped \(9,\)"),
        (np.array([{}]), "not a readable .npy"),
        (np.zeros((2, 2, 2, 9, 9)), "shaped"),
    ],
)
def test_an_array_that_is_no_image_is_named(tmp_path, array, message):
    with pytest.raises(InputError, match=rf"a\.npy.*{message}"):
        faintmorph.classify(SAVERS["npy"](tmp_path, array), stamps=True)


def test_a_spectral_cube_is_not_a_stack(tmp_path):
    with pytest.raises(InputError, match="spectral cube"):
        faintmorph.classify(write(tmp_path / "a.fits", np.array([OTHERS[0]] * 20), CTYPE3="AWAV"), stamps=True)


def test_a_variance_plane_is_not_a_band(tmp_path):
    with pytest.raises(InputError, match="look like weights or masks"):
        faintmorph.classify(write(tmp_path / "a.fits", np.array([OTHERS[0], OTHERS[0] + 99])), stamps=True)
