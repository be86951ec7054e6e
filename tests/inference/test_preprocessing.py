"""From stamps to network input."""

import numpy as np
import pytest
from helpers import sersic
from hypothesis import given
from hypothesis import strategies as st

from faintmorph.images.resampling import cut_stamp
from faintmorph.inference.batch import StampBatch
from faintmorph.inference.preprocessing import InputSettings, merge_bands, preprocess


def _input(bands):
    stamps = [cut_stamp(band, 50, 50, 11.4 * 7, 64) for band in bands]
    return preprocess(StampBatch.of([stamps], [7.0]), InputSettings())[1]


@given(
    turns=st.integers(0, 3),
    mirror=st.booleans(),
    factors=st.tuples(*[st.floats(1e-3, 1e3)] * 3),
    sky=st.floats(-50, 50),
)
def test_input_is_the_same_when_turned_mirrored_and_recoloured(turns, mirror, factors, sky):
    bands = [sersic(seed=seed) + sersic(None, flux=8e3, noise=0, offset=(6, 1)) for seed in range(3)]
    changed = [
        factor * (np.rot90(band.T if mirror else band, turns) + sky)
        for factor, band in zip(factors, bands, strict=True)
    ]
    assert np.abs(_input(changed[::-1]) - _input(bands)).mean() < 2e-3


def test_snr_is_that_of_the_flux_within_the_half_light_radius():
    stamps = np.array(
        [
            [cut_stamp(sersic(radius=10, q=1, side=161, flux=2e4, seed=seed), 80, 80, 11.4 * 10.5, 64).pixels]
            for seed in range(12)
        ]
    )
    assert merge_bands(stamps, 11.4).snr.mean() == pytest.approx(1e4 / (3 * 10.5 * np.pi**0.5), rel=0.12)


def test_the_papers_input_is_each_band_over_its_maximum():
    bands = np.array([factor * sersic(side=64, noise=0.01) for factor in (1, 5, 20)])
    batch = StampBatch.of([[cut_stamp(band, 31.5, 31.5, 64, 64) for band in bands]], [5.6])
    _, network_input = preprocess(batch, InputSettings("paper"))
    np.testing.assert_allclose(network_input[0], bands / bands.max(axis=(1, 2), keepdims=True), atol=2e-3)
