"""From stamps to network input."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import sersic
from hypothesis import given
from hypothesis import strategies as st

from faintmorph.images.resampling import cut_stamp, warp
from faintmorph.inference.alignment import _warp
from faintmorph.inference.batch import StampBatch
from faintmorph.inference.merging import merge_bands
from faintmorph.inference.preprocessing import PLANES, InputSettings, input_of_rows, merge_stamps, preprocess
from faintmorph.measure.moments import Ellipse
from faintmorph.measure.psf import Psf, moffat_profile
from faintmorph.redshifting.sersic import render


def _input(bands):
    stamps = [cut_stamp(band, 50, 50, 11.4 * 7, 64) for band in bands]
    return preprocess(StampBatch.of([stamps], [7.0], psfs=[[Psf.moffat(3.6)] * 3]), InputSettings()).network_input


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
    network_input = preprocess(batch, InputSettings("paper")).network_input
    np.testing.assert_allclose(network_input[0], bands / bands.max(axis=(1, 2), keepdims=True), atol=2e-3)


def _planes(bands, radius, psfs):
    stamps = [cut_stamp(band, 50, 50, 11.4 * radius, 64) for band in bands]
    network_input = preprocess(StampBatch.of([stamps], [radius], psfs=[psfs]), InputSettings()).network_input
    return network_input[0, : PLANES * 32 * 32].reshape(PLANES, 32, 32)


def test_a_star_looks_like_its_psf_with_the_bands_weighted_by_their_signal():
    bands = [sersic(None, fwhm=fwhm, flux=flux, noise=1) for fwhm, flux in ((5, 3e5), (8, 3e5), (12, 3e3))]
    planes = _planes(bands, 4.0, [Psf.moffat(fwhm) for fwhm in (5, 8, 12)])
    np.testing.assert_allclose(planes[-1], planes[0], atol=0.02)
    assert np.abs(_planes(bands, 4.0, [Psf.moffat(8)] * 3)[-1] - planes[0]).max() > 0.1


@pytest.mark.parametrize("angle", [0.3, 1.2, 2.5])
def test_a_flattened_psf_is_turned_with_its_stamp(angle):
    psf = Psf(Ellipse(2.5, 0.3 * np.cos(2 * angle), 0.3 * np.sin(2 * angle)), moffat_profile())
    star = render([], psf, 101, (50, 50)) + np.random.default_rng(0).normal(0, 1e-6, (101, 101))
    planes = _planes([star], 4.0, [psf])
    np.testing.assert_allclose(planes[-1], planes[0], atol=0.02)
    assert planes[-1, 16, 22] > planes[-1, 22, 16] + 0.1


@pytest.mark.parametrize("cubic", [True, False])
def test_stamps_are_turned_as_opencv_turns_them(cubic):
    """Some versions of OpenCV round positions to 1/32 pixel, so these fall on such steps. Some lie off the stamp."""
    images = np.random.default_rng(0).normal(size=(2, 32, 32)).astype(np.float32)
    axes = np.array([[[25, -20], [20, 25]], [[-9, 30], [30, 9]]]) / 16
    shifts, rows = np.array([[0.25, -1.5], [-7.0, 3.125]]), np.array([1, 0])
    turned = np.empty((2, 24, 24), np.float32)
    _warp(images, rows, axes, shifts, cubic, turned)
    for own, row, matrix, shift in zip(turned, rows, axes, shifts, strict=True):
        np.testing.assert_allclose(own, warp(images[row], matrix, 24, shift=shift, cubic=cubic), atol=1e-4)
    _warp(images, rows, axes * np.nan, shifts * 1e30, cubic, turned)
    assert not turned.any()


def _awkward_batch():
    """A clean galaxy, a masked column, a masked corner on both sides, a lost band, no data, and a flat image."""
    stamps = [[cut_stamp(sersic(seed=3 * row + band), 50, 50, 80, 64) for band in range(3)] for row in range(6)]
    psfs = [[Psf.moffat(3 + band + row / 4) for band in range(3)] for row in range(6)]
    batch = StampBatch.of(stamps, np.linspace(3, 8, 6), psfs=psfs)
    batch.pixels[1, 0, :, 29] = batch.pixels[3, 0, 20:40, 20:40] = batch.pixels[4] = np.nan
    batch.pixels[2, :, :20, :20] = batch.pixels[2, :, -20:, -20:] = np.nan
    batch.pixels[5] = 7
    return batch


@pytest.mark.parametrize("kind", ["with PSF", "aligned", "paper"])
def test_a_galaxys_input_does_not_depend_on_the_rest_of_its_batch(kind):
    batch, settings = _awkward_batch(), InputSettings(kind)
    merged, together, _ = preprocess(batch, settings)
    assert np.isfinite(together).all()
    assert merged.usable.sum(axis=1).tolist() == [3, 3, 3, 2, 0, 3]
    assert (merged.snr > 0).tolist() == [True] * 4 + [False] * 2
    rows = np.array([3, 1])
    np.testing.assert_array_equal(input_of_rows(batch, merged, rows, settings)[0], together[rows])
    for row in range(len(batch)):
        own = slice(row, row + 1)
        alone = replace(batch, pixels=batch.pixels[own], radii=batch.radii[own], psfs=batch.psfs[own])
        alone_input = input_of_rows(alone, merge_stamps(alone, settings), np.array([0]), settings)[0]
        np.testing.assert_array_equal(alone_input, together[own])


def test_the_papers_input_repeats_a_band_in_place_of_a_lost_one():
    merged, planes, _ = preprocess(_awkward_batch(), InputSettings("paper"))
    for row, chosen in ((0, [0, 1, 2]), (3, [1, 2, 2])):
        bands = merged.bands[row, chosen]
        np.testing.assert_array_equal(planes[row], bands / bands.max(axis=(1, 2), keepdims=True))
    assert not planes[4].any()
