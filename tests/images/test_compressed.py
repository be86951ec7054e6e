"""Tile-compressed FITS, with astropy as the oracle."""

import numpy as np
import pytest
from astropy.io import fits
from helpers import tile_of
from hypothesis import given
from hypothesis import strategies as st

from faintmorph.images.compressed import RiceRows, RowCache
from faintmorph.images.planes import open_planes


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


@pytest.mark.parametrize("block", [1, 16])
def test_boxes_taller_than_the_ring_decode_each_row_once(block):
    class Counted(RowCache):
        def _decode(self, top, out):
            decoded.extend(range(top, top + len(out)))
            out[:] = np.arange(top, top + len(out))[:, None]

    decoded, rows = [], Counted((4000, 10_000), np.int16, block)
    for top, height in [(0, 100), (50, 900), (300, 50), (200, 900), (900, 1000), (1500, 100)]:
        np.testing.assert_array_equal(rows[top : top + height, 5:6].ravel(), np.arange(top, top + height))
    assert len(decoded) == len(set(decoded))
