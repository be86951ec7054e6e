"""Stamp geometry, measuring, and network input."""

import numpy as np
import pytest
from helpers import sersic
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from faintmorph.images.resampling import cut_stamp
from faintmorph.images.stretches import read_picture
from faintmorph.inference.preprocessing import InputSettings, merge_bands, network_input
from faintmorph.measure.petrosian import measure_galaxy, measure_in_image

SIZES = st.sampled_from([31, 32, 63, 64])


@given(x=st.floats(60, 90), y=st.floats(60, 80), width=st.floats(20, 100), size=SIZES)
def test_a_stamp_of_a_ramp_holds_its_own_coordinates(x, y, width, size):
    rows, columns = np.indices((141, 152), np.float32)
    offsets = (np.arange(size) - (size - 1) / 2) * width / size
    np.testing.assert_allclose(cut_stamp(columns, x, y, width, size).pixels, np.tile(x + offsets, (size, 1)), atol=0.03)
    np.testing.assert_allclose(cut_stamp(rows, x, y, width, size).pixels.T, np.tile(y + offsets, (size, 1)), atol=0.03)


@given(x=st.floats(-0.5, 49.5), y=st.floats(-0.5, 40.5), width=st.floats(10, 120), size=SIZES)
def test_all_four_edges_are_alike(x, y, width, size):
    image = np.random.default_rng(1).normal(size=(41, 50)).astype(np.float32)
    stamp = cut_stamp(image, x, y, width, size)
    turned = cut_stamp(image[::-1, ::-1], 49 - x, 40 - y, width, size)
    both = np.isfinite(stamp.pixels) & np.isfinite(turned.pixels[::-1, ::-1])
    np.testing.assert_allclose(stamp.pixels[both], turned.pixels[::-1, ::-1][both], atol=5e-3)
    offsets = (np.arange(size) - (size - 1) / 2) * width / size
    depth = np.minimum.outer(
        np.minimum(y + offsets + 0.5, 40.5 - y - offsets), np.minimum(x + offsets + 0.5, 49.5 - x - offsets)
    )
    margin = max(1, width / size)
    assert np.isfinite(stamp.pixels[depth > margin]).all()
    assert np.isnan(stamp.pixels[depth < -margin]).all()
    assert stamp.clipped == turned.clipped


@pytest.mark.parametrize("size", [31, 32])
def test_a_stamp_at_native_scale_is_a_copy_of_the_pixels(size):
    image = np.random.default_rng(0).normal(size=(size, size)).astype(">f4")
    stamp = cut_stamp(image, (size - 1) / 2, (size - 1) / 2, size, size)
    np.testing.assert_allclose(stamp.pixels, image, atol=1e-6)
    assert not stamp.clipped
    assert not np.shares_memory(stamp.pixels, image)


def test_shrinking_does_not_alias():
    stripes = np.tile(np.cos(np.arange(900) * 2 * np.pi / 7.3), (900, 1))
    assert np.abs(cut_stamp(stripes, 450, 450, 700, 64).pixels).max() < 0.01


@pytest.mark.parametrize(("radius", "side"), [(4, 64), (4, 900), (30, 401), (150, 1500)])
def test_measuring_an_exponential_disc_on_a_pedestal(radius, side):
    y, x = np.indices((side, side)) - (side - 1) / 2
    disc = np.exp(-1.678 * np.hypot(x - 2.3, y + 1.4) / radius)
    image = 1000 + 200 * disc + np.random.default_rng(0).normal(0, 1, disc.shape)
    found = measure_galaxy(image.astype(np.float32))
    assert found.radius == pytest.approx(radius, rel=0.05)
    assert found.flux == pytest.approx(200 * disc.sum(), rel=0.06)
    assert found.sky == pytest.approx(1000, abs=0.3)
    assert np.hypot(found.x - (side - 1) / 2 - 2.3, found.y - (side - 1) / 2 + 1.4) < 0.05 * radius + 0.1


@pytest.mark.parametrize("seed", range(3))
def test_skewed_sky_noise_does_not_swell_a_faint_disc(seed):
    """A picture's sky is like this once its stretch is undone: its mean is well above its median."""
    disc = sersic(1, 14, 0.2, side=255, flux=2500, noise=0)
    sky = np.random.default_rng(seed).exponential(0.5, disc.shape).astype(np.float32)
    found = measure_galaxy(disc + sky)
    assert found.sky == pytest.approx(0.5, abs=0.02)
    assert found.radius == pytest.approx(measure_galaxy(disc).radius, rel=0.15)


def test_a_bright_neighbour_does_not_change_the_radius():
    alone = sersic(flux=1e4, radius=4)
    crowded = alone + sersic(None, flux=2e5, noise=0, offset=(22, 9))
    assert measure_galaxy(crowded).radius == pytest.approx(measure_galaxy(alone).radius, rel=0.12)


def test_the_box_grows_to_hold_a_giant():
    image = sersic(radius=70, q=1, side=1001, flux=3e7)
    assert measure_in_image(image, 500, 500).radius == pytest.approx(70, rel=0.07)


def test_nothing_is_measured_on_nothing():
    assert np.isnan(measure_galaxy(np.zeros((40, 40), np.float32)).radius)
    assert np.isnan(measure_galaxy(np.full((40, 40), np.nan, np.float32)).radius)


def _input(bands):
    stamps = np.array([[cut_stamp(band, 50, 50, 11.4 * 7, 64).pixels for band in bands]])
    return network_input(merge_bands(stamps, 11.4), np.array([7.0]), InputSettings())


@given(
    turns=st.integers(0, 3), mirror=st.booleans(), gains=st.tuples(*[st.floats(1e-3, 1e3)] * 3), sky=st.floats(-50, 50)
)
def test_input_is_the_same_when_turned_mirrored_and_recoloured(turns, mirror, gains, sky):
    bands = [sersic(seed=seed) + sersic(None, flux=8e3, noise=0, offset=(6, 1)) for seed in range(3)]
    changed = [
        gain * (np.rot90(band.T if mirror else band, turns) + sky) for gain, band in zip(gains, bands, strict=True)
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
    stamps = np.array([[gain * sersic(side=64, noise=0.01) for gain in (1, 5, 20)]])
    views = network_input(merge_bands(stamps, 11.4), np.array([5.6]), InputSettings("paper"))
    np.testing.assert_allclose(views[0], stamps[0] / stamps[0].max(axis=(1, 2), keepdims=True), atol=2e-3)


@pytest.mark.parametrize(
    ("stretch", "forward"),
    [
        ("legacy", lambda f: np.arcsinh(20 * f) / 20**0.5),
        ("efigi", np.cbrt),
        ("sdss", lambda f: np.arcsinh(1500 * f) / 8.1),
    ],
)
def test_undoing_a_stretch_gives_flux_the_right_way_up(tmp_path, stretch, forward):
    flux = np.tile(np.linspace(0.05, 1, 40)[:, None], (1, 30))
    Image.fromarray(np.round(255 * forward(flux)[::-1]).astype(np.uint8)).save(tmp_path / "ramp.png")
    read = read_picture(tmp_path / "ramp.png", stretch)[0]
    np.testing.assert_allclose(read / read.max(), flux, rtol=0.04)
