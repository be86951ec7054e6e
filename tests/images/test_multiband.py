"""Bands that lie on other grids, or are missing."""

import numpy as np
from helpers import BANDS, CARDS, ROW, galactic_cards, same_answers, tile_of, write, write_on_two_grids
from hypothesis import given
from hypothesis import strategies as st

import faintmorph
from faintmorph import Status
from faintmorph.images.opening import open_tile


@given(angle=st.floats(0, 360), mirror=st.booleans(), scale=st.floats(0.2, 0.35))
def test_a_band_on_another_grid_is_aligned(tmp_path_factory, angle, mirror, scale):
    folder = write_on_two_grids(tmp_path_factory.mktemp("grids"), angle, mirror, scale)
    both, alone = (faintmorph.classify(folder, catalog=ROW, bands=bands) for bands in ("ri", "r"))
    # A corner of the turned stamp may run off the image.
    assert both["STATUS"][0] in (Status.PSF_ASSUMED, Status.PSF_ASSUMED | Status.CLIPPED)
    assert both["SNR"][0] > alone["SNR"][0]
    with open_tile(tile_of(folder)) as image:
        one, other = (np.nan_to_num(stamp.pixels).ravel() for stamp in image.cut(50, 50, 60, 64))
    assert np.corrcoef(one, other)[0, 1] > 0.99


def test_galactic_coordinates(tmp_path):
    galactic = faintmorph.classify(write(tmp_path / "a.fits", BANDS["r"], **galactic_cards()), catalog=ROW)
    equatorial = faintmorph.classify(write(tmp_path / "b.fits", BANDS["r"], **CARDS), catalog=ROW)
    assert galactic["STATUS"][0] == Status.PSF_ASSUMED
    same_answers(galactic, equatorial, atol=1e-4)


def test_a_missing_band_only_sets_a_bit(tmp_path):
    cube = np.stack([np.full((101, 101), np.nan), BANDS["r"], BANDS["i"]])
    result = faintmorph.classify(write(tmp_path / "a.fits", cube, BANDS="gri"), stamps=True)
    assert result["STATUS"][0] == Status.MISSING_BAND | Status.PSF_ASSUMED
    two_bands = faintmorph.classify(write(tmp_path / "b.fits", cube[1:], BANDS="ri"), stamps=True)
    two_bands["STATUS"] |= Status.MISSING_BAND
    same_answers(result, two_bands, atol=1e-5)
