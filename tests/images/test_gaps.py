"""Pixels that hold no flux, however their file marks them, are unknown."""

import numpy as np
import pytest
from astropy.io import fits
from field_helpers import has_class, sky
from helpers import CARDS, ROW, same_answers, sersic, tile_of, write

import faintmorph
from faintmorph import Status
from faintmorph.images.gaps import mark_smears
from faintmorph.images.planes import open_planes, read_planes

MARKERS = [-9999, -99, -32768]


def with_bad_columns(value):
    image = sersic(4, q=0.9)
    image[:, 56:58] = value
    return image


@pytest.mark.parametrize("value", [*MARKERS, -1e30, 3e38])
@pytest.mark.parametrize("mode", [{"stamps": True}, {"catalog": ROW}, {"detect": True}], ids=lambda mode: min(mode))
def test_a_fill_value_acts_as_nan_does(tmp_path, value, mode):
    marked, expected = (
        faintmorph.classify(write(tmp_path / name / "a_r.fits", with_bad_columns(fill), **CARDS), **mode)
        for name, fill in (("marked", value), ("nan", np.nan))
    )
    same_answers(marked, expected)
    assert has_class(marked).tolist() == [True]
    assert marked["STATUS"][0] & Status.MASKED_PIXELS


@pytest.mark.parametrize("value", MARKERS)
def test_a_fill_value_in_an_array_acts_as_nan_does(value):
    same_answers(faintmorph.classify(with_bad_columns(value)), faintmorph.classify(with_bad_columns(np.nan)))


@pytest.mark.parametrize("value", MARKERS)
def test_a_fill_value_in_an_integer_image_is_unknown(tmp_path, value):
    image = np.round(with_bad_columns(value)).astype(np.int16)
    (read,) = read_planes(tile_of(write(tmp_path / "a_r.fits", image)).planes)
    np.testing.assert_array_equal(np.isnan(read), image == value)


@pytest.mark.parametrize("value", MARKERS)
@pytest.mark.parametrize("left", [0, 40, 90, 110])
def test_a_fill_value_that_lossy_compression_changed_is_unknown_in_any_box(tmp_path, value, left):
    """The boxes hold a little of the blank part, half, most, and nothing else."""
    image = sky(60, 220)
    image[:, 100:] = value
    image[:, 10] = value
    fits.CompImageHDU(image, quantize_method=2, quantize_level=-0.2, dither_seed=1).writeto(tmp_path / "a_r.fits.fz")
    box = np.s_[:, left : left + 96]
    with open_planes(tile_of(tmp_path / "a_r.fits.fz").planes) as (pixels,):
        np.testing.assert_array_equal(np.isnan(pixels[box]), image[box] == value)


@pytest.mark.parametrize(("level", "noise"), [(0, 300), (-500, 3), (-100, 3), (-10_000, 300)])
@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_low_values_that_are_only_noise_or_sky_are_kept(tmp_path, level, noise, dtype):
    image = np.random.default_rng(0).normal(level, noise, (200, 200)).astype(dtype)
    (read,) = read_planes(tile_of(write(tmp_path / "a_r.fits", image)).planes)
    np.testing.assert_array_equal(read, image)


def des_tile(path, image, weight, **compression):
    header = fits.Header(list((CARDS | {"TILENAME": "DES1000+0200"}).items()))
    layers = [("SCI", image), ("WGT", weight)]
    hdus = [fits.CompImageHDU(data, header, name, dither_seed=1, **compression) for name, data in layers]
    path.parent.mkdir(exist_ok=True)
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(path)
    return path


@pytest.mark.parametrize("scatter", [0, 0.002], ids=["constant", "varying"])
@pytest.mark.parametrize(
    "compression",
    [{"quantize_method": 2}, {"quantize_method": 1}, {"compression_type": "GZIP_2", "quantize_level": 0}],
    ids=["zeros kept", "zeros dithered", "lossless"],
)
def test_every_pixel_of_zero_weight_is_unknown_on_whichever_row_it_lies(tmp_path, scatter, compression):
    weight = np.random.default_rng(0).normal(0.1, scatter, (101, 101)).astype(np.float32)
    weight[[0, 7, 49, 52, 100], [3, 60, 44, 100, 0]] = 0
    weight[70:73, 20:45] = 0
    path = des_tile(tmp_path / "t_r.fits.fz", sersic(), weight, **compression)
    with open_planes(tile_of(path).planes) as (pixels,):
        for box in (np.s_[:, :], np.s_[40:65, 30:70], np.s_[10:40, :], np.s_[72:90, 10:50], np.s_[7:8, 55:65]):
            np.testing.assert_array_equal(np.isnan(pixels[box]), weight[box] == 0)


def test_flux_in_pixels_of_zero_weight_changes_no_answer(tmp_path):
    weight = np.random.default_rng(0).normal(0.1, 0.002, (101, 101)).astype(np.float32)
    weight[56:59, 30:70] = 0
    clean, trailed = (
        faintmorph.classify(
            des_tile(
                tmp_path / f"{trail}" / "t_r.fits.fz", sersic() + trail * (weight == 0), weight, quantize_method=2
            ),
            catalog=ROW,
        )
        for trail in (np.float32(0), np.float32(2000))
    )
    same_answers(trailed, clean, atol=1e-3)
    assert trailed["STATUS"][0] & Status.MASKED_PIXELS


def smeared(image, start, ramp=False):
    """The image with its columns from `start` on interpolated along the rows."""
    image, edge = image.copy(), image[:, start - 1, None]
    image[:, start:] = edge + ramp * (image[:, -1:] - edge) * np.linspace(0, 1, image.shape[1] - start + 1)[1:]
    return image


@pytest.mark.parametrize("ramp", [False, True])
@pytest.mark.parametrize("turned", [False, True])
def test_a_patch_interpolated_along_its_lines_is_unknown(ramp, turned):
    image = smeared(sersic(), 70, ramp)
    image = image.T.copy() if turned else image
    mark_smears(image)
    unknown = np.isnan(image.T if turned else image)
    assert unknown[:, 70:].all()
    assert not unknown[:, :66].any()


@pytest.mark.parametrize("in_file", [False, True])
def test_the_other_bands_stand_in_for_a_smeared_one(tmp_path, in_file):
    def classified(name, r):
        cube = np.array([sersic(seed=1), r, sersic(seed=2)])
        return faintmorph.classify(write(tmp_path / name, cube) if in_file else cube, bands="gri", stamps=True)

    masked = sersic()
    masked[:, 37:] = np.nan
    same_answers(classified("a.fits", smeared(sersic(), 40)), classified("b.fits", masked))


def with_bleed_trail():
    image = np.minimum(sersic(None, flux=1e9), 6e4 + 0.5)
    image[49:52] = image.max()
    return image


@pytest.mark.parametrize(
    "image",
    [
        sersic(1, 200, 0.05, angle=0, noise=0),
        sersic(1, 3, noise=0) + np.float32(1000),
        np.rint(smeared(sersic(), 70)),
        np.float32(0.3) * np.random.default_rng(0).poisson(0.05, (101, 101)).astype("f4"),
        np.kron(sersic(side=11), np.ones((10, 10), "f4")),
        with_bleed_trail(),
    ],
    ids=["no noise", "no noise on a pedestal", "whole numbers", "few photons", "enlarged", "saturated"],
)
def test_other_flat_rows_are_data(image):
    mark_smears(image)
    assert np.isfinite(image).all()
