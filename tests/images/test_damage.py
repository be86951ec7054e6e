"""Telling damaged pixels from edited ones, when both fail their checksums."""

from contextlib import nullcontext
from itertools import product

import numpy as np
import pytest
from astropy.io import fits
from helpers import sersic, tile_of
from small_tiles import change, write_tile, zero_from

from faintmorph import InputError
from faintmorph.images import damage, structure
from faintmorph.images.checksums import MODULUS, fewest_flips, word_sum
from faintmorph.images.headers import read_headers
from faintmorph.images.opening import load_file, load_tile, open_tile

IMAGE = sersic(side=200)
Y, X = np.indices(IMAGE.shape)


def sealed(path, image=IMAGE, checksum=True):
    fits.HDUList([fits.PrimaryHDU(image, fits.Header({"MAGZERO": 30.0}))]).writeto(path, checksum=checksum)
    return path


def test_sums_are_astropys(tmp_path):
    path = sealed(tmp_path / "a.fits", IMAGE[:7, :9].astype("i2"))
    assert word_sum(path.read_bytes()[2880 : 2880 + 126]) == int(fits.getval(path, "DATASUM"))
    assert read_headers(path)[0].seal == (int(fits.getval(path, "DATASUM")), 0)


@pytest.mark.parametrize(
    ("difference", "flips"), [(1, 1), (-(2**31), 1), (255, 2), (2**31 + 1, 2), (2**20 - 2**9 + 4, 3)]
)
def test_the_fewest_flips_behind_a_difference(difference, flips):
    assert fewest_flips(difference % MODULUS) == flips


EDITS = {
    "sky subtracted": lambda data: data - 1.7,
    "scaled": lambda data: data * 2,
    "one pixel mended": lambda data: np.where((Y == 9) & (X == 7), 0, data),
    "a box blanked": lambda data: np.where((Y // 20 == 3) & (X > 11) & (X < 170), 0, data),
    "rows blanked": lambda data: np.where(Y > 170, 0, data),
    "a corner blanked": lambda data: np.where(Y + 0.1 * X > 170, 0, data),
    "the other corner": lambda data: np.where(Y - 0.1 * X > 170, 0, data),
    "all but a disc blanked": lambda data: np.where(np.hypot(X - 99, Y - 99) > 80, 0, data),
    "NaN made 0": np.nan_to_num,
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_image_that_was_edited_under_its_old_header_is_read(tmp_path, edit):
    with fits.open(sealed(tmp_path / "a.fits", np.where((Y == 3) & (X < 4), np.float32("nan"), IMAGE))) as hdus:
        hdus[0].data[:] = edited = EDITS[edit](hdus[0].data)
        hdus.writeto(tmp_path / "b.fits")
    assert fits.getval(tmp_path / "b.fits", "CHECKSUM") == fits.getval(tmp_path / "a.fits", "CHECKSUM")
    np.testing.assert_array_equal(load_file(tmp_path / "b.fits", verbatim=True).bands[0], edited)


@pytest.mark.parametrize("factor", [2, 0.25, -1, -1024])
@pytest.mark.parametrize(("side", "dtype"), [(60, "f4"), (128, "f4"), (64, "f8")])
def test_floats_that_were_doubled_or_negated_under_their_old_header_are_read(tmp_path, side, dtype, factor):
    """Their sum moves by a multiple of the number of pixels, which may look like a few bits."""
    with fits.open(sealed(tmp_path / "a.fits", image := (sersic(side=side) / 1e5).astype(dtype))) as hdus:
        hdus[0].data *= factor
        hdus.writeto(tmp_path / "b.fits")
    np.testing.assert_array_equal(load_file(tmp_path / "b.fits", verbatim=True).bands[0], factor * image)


@pytest.mark.parametrize("box", [np.s_[20:28, 20:28], np.s_[9, 5:7]])
@pytest.mark.parametrize(("name", "good", "bad"), [("MSK", np.int32(0), 1), ("WGT", np.float32(1), 0)])
def test_a_map_in_which_pixels_were_marked_under_its_old_header_is_used(tmp_path, name, good, bad, box):
    hdus = [fits.PrimaryHDU(IMAGE), fits.ImageHDU(np.full(IMAGE.shape, good), name=name)]
    fits.HDUList(hdus).writeto(tmp_path / "a.fits", checksum=True)
    with fits.open(tmp_path / "a.fits") as hdus:
        hdus[1].data[box] = bad
        hdus.writeto(tmp_path / "b.fits")
    assert np.isnan(load_file(tmp_path / "b.fits").bands[0]).sum() == IMAGE[box].size


@pytest.mark.parametrize(
    ("compression", "checksum"), [("RICE_1", "stale"), *product(["RICE_1", None], [True, "datasum"])]
)
def test_a_flipped_bit_in_any_layer_of_a_tile_is_named(tmp_path, compression, checksum):
    path, random = write_tile(tmp_path, compression=compression, checksum=checksum)[0], np.random.default_rng(0)
    if checksum == "stale":  # the headers were edited, and their DATASUM still holds
        path.write_bytes(path.read_bytes().replace(b"TILENAME", b"TILE_WAS"))
    tile, sound = tile_of(path), path.read_bytes()
    for hdu in read_headers(path)[-3:] * 4:
        change(path, hdu.offset + int(random.integers(hdu.data_bytes)), 1 << int(random.integers(8)))
        with pytest.raises(InputError, match="is damaged"):
            load_tile(tile)
        damage._damage_in.cache_clear()  # a file system's clock may not tell these changes apart
        path.write_bytes(sound)


@pytest.mark.parametrize("checksum", [True, False])
def test_a_sound_stamp_is_loaded_without_reading_its_headers_again(tmp_path, monkeypatch, checksum):
    hdus = [fits.PrimaryHDU(IMAGE), fits.ImageHDU(np.int32((X < 5) & (Y < 5)), name="MSK")]
    fits.HDUList(hdus).writeto(tmp_path / "a.fits", checksum=checksum)
    tile = tile_of(tmp_path / "a.fits")
    monkeypatch.setattr(structure, "read_header", lambda *_: pytest.fail("a header was read"))
    assert np.isnan(load_tile(tile).bands[0]).sum() == 25


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
@pytest.mark.parametrize("box", [np.s_[:, :], np.s_[20:90, 30:100]])
def test_a_cutout_or_a_packed_copy_with_its_parents_checksums_is_read(tmp_path, kind, box):
    header = fits.getheader(sealed(tmp_path / "a.fits"))
    header["OBJECT"] = "mine"
    kind(IMAGE[box], header).writeto(tmp_path / "b.fits")
    np.testing.assert_allclose(load_file(tmp_path / "b.fits").bands[0], IMAGE[box], atol=2)


ACCIDENTS = {
    "one bit": [(9001, 1)],
    "three bits": [(9001, 1), (12_002, 32), (70_003, 8)],
    "one byte": [(9002, 0b10101101)],
    "a sector of zeros": [(51_200, bytes(512))],
    "a page of zeros": [(40_960, bytes(4096))],
    "no data": [(2880, bytes(10**6))],
    "random bytes": [(30_000, np.random.default_rng(0).bytes(256))],
}


@pytest.mark.parametrize("accident", ACCIDENTS)
def test_an_accident_to_plain_pixels_is_refused(tmp_path, accident):
    path = sealed(tmp_path / "a.fits")
    for at, new in ACCIDENTS[accident]:
        change(path, at, new)
    with pytest.raises(InputError, match=r"a\.fits: is damaged: the data of HDU 0 fail their checksum"):
        load_file(path)


def test_datasum_alone_shows_a_flipped_bit(tmp_path):
    path = sealed(tmp_path / "a.fits", checksum="datasum")
    load_file(path)
    change(path, 9001, 4)
    with pytest.raises(InputError, match="fail their checksum"):
        load_file(path)


def test_a_flipped_bit_in_a_psf_extension_is_refused(tmp_path):
    hdus = [fits.PrimaryHDU(IMAGE), fits.ImageHDU(sersic(None, side=21, flux=1, noise=0), name="PSF")]
    fits.HDUList(hdus).writeto(tmp_path / "a.fits", checksum=True)
    change(tmp_path / "a.fits", read_headers(tmp_path / "a.fits")[1].offset + 881, 64)
    with pytest.raises(InputError, match="HDU 1 fail"):
        load_file(tmp_path / "a.fits")


@pytest.mark.parametrize("rows", [20, 40])
def test_a_large_hdu_is_summed_only_if_most_of_it_was_read(tmp_path, monkeypatch, rows):
    monkeypatch.setattr(damage, "_SMALL_BYTES", 1000)
    path = write_tile(tmp_path, compression=None)[0]
    change(path, read_headers(path)[0].offset + 44_003, 1)
    outcome = pytest.raises(InputError, match="fail their checksum") if rows == 40 else nullcontext()
    with outcome, open_tile(tile_of(path)) as image:
        assert np.isfinite(image.bands[0][:rows, 50:]).all()


@pytest.mark.parametrize("edit", ["rows blanked", "a corner blanked", "the other corner", "all but a disc blanked"])
def test_with_no_checksum_the_edge_of_a_survey_is_no_broken_download(tmp_path, edit):
    path = sealed(tmp_path / "a.fits", EDITS[edit](IMAGE), checksum=False)
    assert np.isfinite(load_file(path).bands[0][99, 99])
    zero_from(path, 2880 + 800 * 100 + 400)
    if edit != "all but a disc blanked":  # which has zeros at its sides in every row
        with pytest.raises(InputError, match="turns to zeros in the middle of a row"):
            load_file(path)


@pytest.mark.parametrize(
    "name",
    [
        "images/des-stale-headers/DES_000000_44.440647_-28.792948.fits",
        "images/one-spiral-three-surveys/DES_g.fits",
        "labelled/linear/images/M77_R.fits",
    ],
)
def test_real_files_with_stale_checksums_are_read(real, name):
    assert read_headers(real / name)[0].seal.data_sum is not None
    assert np.isfinite(load_tile(tile_of(real / name)).bands[0]).mean() > 0.9


def test_a_tile_can_be_checked_before_any_of_it_is_used(tmp_path):
    path = write_tile(tmp_path, compression=None)[0]
    change(path, read_headers(path)[0].offset + 44_003, 1)
    with pytest.raises(InputError, match="fail their checksum"), open_tile(tile_of(path), check_first=True):
        pytest.fail("the tile was opened")
