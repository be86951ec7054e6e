"""Reading and resampling many places at once gives what each gives alone, however it is cut into strips."""

import numpy as np
import pytest

from faintmorph.images import places as places_module
from faintmorph.images import pyramid
from faintmorph.images.binning import read_boxes
from faintmorph.images.places import Places
from faintmorph.images.resampling import cut_stamp, cut_stamps


def _scattered(rng, count=40):
    """Places on three images and around them."""
    images = [rng.normal(size=rng.integers(20, 70, 2)).astype(kind) for kind in ("f4", ">f4", "f8")]
    images[0][rng.random(images[0].shape) < 0.05] = np.nan
    return Places(images, rng.integers(3, size=count), *rng.uniform(-10, 60, (2, count)))


@pytest.mark.parametrize("strip_pixels", [50, 2**19])
def test_boxes_hold_the_images_pixels_and_nan_beyond(monkeypatch, strip_pixels):
    monkeypatch.setattr(places_module, "_STRIP_PIXELS", strip_pixels)
    places = _scattered(np.random.default_rng(0))
    for number, box, left, bottom in zip(places.image_of, *read_boxes(places, 15), strict=True):
        padded = np.pad(places.images[number].astype(np.float32), 150, constant_values=np.nan)
        np.testing.assert_array_equal(box, padded[150 + bottom :, 150 + left :][:15, :15])


def test_stamps_do_not_depend_on_their_batch_or_on_strips(monkeypatch):
    rng = np.random.default_rng(1)
    places, widths = _scattered(rng), rng.uniform(4, 120, 40)
    alone = [
        cut_stamp(places.images[number], x, y, width, 16)
        for number, x, y, width in zip(places.image_of, places.x, places.y, widths, strict=True)
    ]
    monkeypatch.setattr(places_module, "_STRIP_PIXELS", 200)
    for together, each in zip(cut_stamps(places, widths, 16), zip(*alone, strict=True), strict=True):
        np.testing.assert_allclose(together, each, atol=1e-5)
    assert 0.1 < np.isfinite([stamp.pixels for stamp in alone]).mean() < 0.9


@pytest.mark.parametrize("most_squares", [3, 2**16])
def test_a_pyramids_coarse_band_is_the_binned_image_however_little_of_it_is_kept(monkeypatch, most_squares):
    monkeypatch.setattr(pyramid, "_MOST_SQUARES", most_squares)
    rng = np.random.default_rng(2)
    image = rng.normal(size=(203, 331)).astype(np.float32)
    expected, coarse = image[:200, :328].reshape(50, 4, 82, 4).mean(axis=(1, 3)), pyramid.Pyramid(image).coarse
    for _ in range(40):
        box = tuple(slice(*sorted(rng.integers(length + 1, size=2))) for length in expected.shape)
        np.testing.assert_allclose(coarse[box], expected[box], atol=1e-6)
