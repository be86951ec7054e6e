"""A file that was cut at the end of an HDU, and one that was saved so."""

import shutil
from pathlib import Path

import pytest
from astropy.io import fits
from helpers import sersic, tile_of
from small_tiles import cut, header_starts, write_tile

from faintmorph import InputError
from faintmorph.images.headers import read_headers


def keep(path, hdus):
    cut(path, header_starts(read_headers(path))[hdus])


@pytest.mark.parametrize(("hdus", "lost"), [(2, "MSK and WGT"), (3, "WGT")])
def test_a_lone_des_file_needs_its_maps_unless_its_image_is_chosen(tmp_path, hdus, lost):
    path = write_tile(tmp_path)[1]
    keep(path, hdus)
    with pytest.raises(InputError, match=rf"it lacks {lost}, .* as '.*_r.fits.fz\[1\]'"):
        tile_of(path)
    assert tile_of(f"{path}[1]").bands == ["r"]


@pytest.mark.parametrize(("compression", "hdus"), [("RICE_1", 2), (None, 1)])
def test_bands_that_were_all_saved_with_their_images_alone_are_read(tmp_path, compression, hdus):
    for path in write_tile(tmp_path, compression=compression):
        keep(path, hdus)
    assert tile_of(tmp_path).bands == ["g", "r", "i"]


def test_a_des_image_or_cutout_that_was_saved_again_needs_no_maps(tmp_path):
    path = write_tile(tmp_path)[1]
    data, header = fits.getdata(path, header=True)
    fits.writeto(path.with_suffix(""), data, header)
    fits.CompImageHDU(data[:, :61], header).writeto(path, overwrite=True)
    assert [tile_of(each).reference.shape for each in (path.with_suffix(""), path)] == [(61, 183), (61, 61)]


@pytest.mark.parametrize("card", ["NEXTEND", "QUALDATA"])
def test_cards_that_speak_of_lost_extensions_count_only_in_a_compressed_file(tmp_path, card):
    first, second = ({"NEXTEND": 2}, {}) if card == "NEXTEND" else ({}, {"QUALDATA": "DQ"})
    for name, kind in ("a.fits", fits.ImageHDU), ("b.fits", fits.CompImageHDU):
        hdus = [fits.PrimaryHDU(header=fits.Header(first)), kind(sersic(), fits.Header(second))]
        fits.HDUList(hdus).writeto(tmp_path / name)
    assert tile_of(tmp_path / "a.fits").reference.shape == (101, 101)
    with pytest.raises(InputError, match=f"is cut short: it lacks .*{card}"):
        tile_of(tmp_path / "b.fits")


def test_any_surveys_band_that_ends_after_an_empty_header_is_refused(tmp_path):
    for band in "gr":
        fits.ImageHDU(sersic()).writeto(tmp_path / f"field_{band}.fits")
    keep(tmp_path / "field_g.fits", 1)
    with pytest.raises(InputError, match=r"field_g\.fits: is cut short"):
        tile_of(tmp_path)


@pytest.mark.parametrize("hdus", [2, 3])
def test_a_small_mock_tile_needs_its_maps_too(survey, tmp_path, hdus):
    path = Path(shutil.copy(min(survey.rglob("*_r.fits.fz")), tmp_path))
    keep(path, hdus)
    with pytest.raises(InputError, match=r"_r\.fits\.fz: is cut short: it lacks .*WGT"):
        tile_of(path)


def test_a_compressed_band_of_any_survey_needs_what_its_other_bands_have(tmp_path):
    for band in "gri":
        images = [fits.CompImageHDU(abs(sersic()), name=name) for name in ("IMAGE", "VARIANCE")]
        fits.HDUList([fits.PrimaryHDU(), *images]).writeto(tmp_path / f"field_{band}.fits")
    keep(tmp_path / "field_g.fits", 2)
    with pytest.raises(InputError, match=r"field_g\.fits: is cut short: it lacks VARIANCE, which its other bands"):
        tile_of(tmp_path)
