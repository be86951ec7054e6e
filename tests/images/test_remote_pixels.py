"""Rows of a remote image are those of the local one, and little else of it is fetched."""

import numpy as np
import pytest
from astropy.io import fits
from helpers import tan, tile_of

from faintmorph import InputError
from faintmorph.images.planes import open_planes, read_planes
from faintmorph.runtime.cache import cache_folder

NOISE = np.random.default_rng(0).normal(0, 30, (2, 3000, 400)).astype(np.float32)
HEADER = fits.Header(list(tan(NOISE.shape).items()))
CUBE = fits.Header([*HEADER.items(), ("BANDS", "gr")])
FORMS = {
    "plain": lambda: fits.ImageHDU(NOISE[0], HEADER),
    "unsigned": lambda: fits.ImageHDU((NOISE[0] + 1000).astype(np.uint16), HEADER),
    "cube": lambda: fits.ImageHDU(NOISE, CUBE),
    "rice rows": lambda: fits.CompImageHDU(np.tile(NOISE[0], (6, 1)), HEADER),
    "rice squares": lambda: fits.CompImageHDU(np.tile(NOISE[0], (6, 1)), HEADER, tile_shape=(70, 70)),
    "rice cube": lambda: fits.CompImageHDU(np.tile(NOISE, (3, 1)), CUBE, tile_shape=(1, 20, 400)),
    "gzip": lambda: fits.CompImageHDU(NOISE[0].astype(np.int16), HEADER, compression_type="GZIP_1"),
}


@pytest.mark.parametrize("form", FORMS)
def test_boxes_are_fetched_by_range(serve, tmp_path, form):
    fits.HDUList([fits.PrimaryHDU(), FORMS[form]()]).writeto(tmp_path / "a.fits")
    server = serve(tmp_path)
    remote, local = (tile_of(path).planes[-1] for path in (f"{server.url}/a.fits", tmp_path / "a.fits"))
    with open_planes([remote, local]) as (far, near):
        for box in (np.s_[1390:1410, 5:90], np.s_[1400:1430, 300:], np.s_[:3, :], np.s_[2990:3000, :9], np.s_[7:7, :]):
            np.testing.assert_array_equal(far[box], near[box])
    assert server.sent.total() < 0.4 * (tmp_path / "a.fits").stat().st_size
    assert not list((cache_folder() / "downloads").iterdir())


def test_damage_names_the_url_and_not_the_copy(serve, tmp_path):
    fits.HDUList([fits.PrimaryHDU(), fits.CompImageHDU(NOISE[0], HEADER)]).writeto(file := tmp_path / "a.fits")
    with file.open("r+b") as stream:
        stream.seek(file.stat().st_size // 2)
        stream.write(b"\xff" * 5000)
    server = serve(tmp_path)
    server.ranges, url = False, f"{server.url}/a.fits"
    with pytest.raises(InputError, match=f"^{url}: is damaged"):
        read_planes(tile_of(url).planes)
