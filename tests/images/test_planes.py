"""Masked pixels, by slices and by regions."""

import numpy as np
import pytest
from astropy.io import fits
from compressed_files import flat_regions, random_bounds
from helpers import tile_of

from faintmorph.images.planes import open_planes
from faintmorph.images.regions import read_regions


def test_the_fraction_read_counts_each_row_once_for_every_layer(tmp_path):
    noise = np.random.default_rng(0).normal(50, 1, (100, 60)).astype("f4")
    layers = [fits.CompImageHDU(noise, name="SCI"), fits.CompImageHDU(noise, name="WGT")]
    fits.HDUList([fits.PrimaryHDU(), *layers]).writeto(tmp_path / "a.fits.fz")
    (plane,) = tile_of(tmp_path / "a.fits.fz").planes
    with open_planes([plane]) as (pixels,):
        assert pixels.fraction_read() == {plane.science: 0, plane.weight: 0}
        for box in np.s_[10:30, :5], np.s_[20:35, 40:], np.s_[50:90, 7:7]:
            pixels[box]
        assert pixels.fraction_read() == {plane.science: 0.25, plane.weight: 0.25}


LAYOUTS = {
    "plain": None,
    "rows": {"quantize_method": 2},
    "squares": {"quantize_method": 1, "tile_shape": (20, 30)},
    "gzip": {"compression_type": "GZIP_2", "quantize_level": 0},
}


def write_layers(path, layout, **layers):
    hdus = []
    for name, data in layers.items():
        options = {"compression_type": "PLIO_1"} if name == "MSK" else LAYOUTS[layout]
        plain = LAYOUTS[layout] is None
        hdus.append(fits.ImageHDU(data, name=name) if plain else fits.CompImageHDU(data, name=name, **options))
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(path)
    return path


@pytest.mark.parametrize("layout", LAYOUTS)
def test_regions_are_unknown_where_they_are_masked_or_weightless(tmp_path, layout):
    random = np.random.default_rng(0)
    image, weight = (random.normal(50, 1, (300, 260)).astype("f4") for _ in range(2))
    mask = (random.random(image.shape) < 0.02).astype("i4")
    weight[[5, 150, 151], [7, 100, 259]], weight[200:204] = 0, 0
    path = write_layers(tmp_path / "a.fits", layout, SCI=image, MSK=mask, WGT=weight)
    expected = np.where((mask > 0) | (weight == 0), np.nan, fits.getdata(path, "SCI"))
    bounds = np.vstack([random_bounds(random, image.shape, 40), [60, 70, 0, 260], [9, 9, 0, 9], [300, 300, 260, 260]])
    with open_planes(tile_of(path).planes) as (pixels,):
        np.testing.assert_array_equal(read_regions(pixels, bounds), flat_regions(expected, bounds), strict=True)
        assert read_regions(pixels, bounds[:0]).shape == (0,)


@pytest.mark.parametrize("layout", ["plain", "rows"])
def test_zeros_and_fill_values_are_judged_in_each_region(tmp_path, layout):
    image = np.random.default_rng(0).normal(0, 1, (60, 60)).astype("f4")
    image[5:10, 5:10], image[30, 30], image[40:50, 40:42] = 0, 0, -9999
    bounds = np.array([[20, 35, 20, 35], [0, 20, 0, 20], [50, 60, 0, 9], [35, 60, 30, 55], [7, 8, 7, 7]])
    path = write_layers(tmp_path / "a.fits", layout, SCI=image)
    unknown = (image == 0) | (image == -9999)
    unknown[30, 30] = False
    with open_planes(tile_of(path).planes) as (pixels,):
        np.testing.assert_array_equal(np.isnan(pixels.regions(bounds)), flat_regions(unknown, bounds))
