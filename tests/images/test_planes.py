"""Masked pixels, by slices and by regions."""

import numpy as np
from astropy.io import fits
from helpers import tile_of

from faintmorph.images.planes import open_planes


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
