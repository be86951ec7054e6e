"""Reading many rectangles of an array in one call."""

import numpy as np
import pytest
from compressed_files import flat_regions, random_bounds

from faintmorph.images.regions import read_regions, region_starts


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">f8", "u1", ">i2", "<i8", "f2", bool])
def test_regions_of_any_array_are_its_slices_as_float32(dtype, order):
    random = np.random.default_rng(0)
    image, bounds = random.uniform(0, 99, (30, 41)).astype(dtype, order), random_bounds(random, (30, 41), 50)
    pixels = read_regions(image, bounds)
    np.testing.assert_array_equal(pixels, flat_regions(image, bounds).astype(np.float32), strict=True)
    assert region_starts(bounds)[-1] == len(pixels)
    assert not np.shares_memory(read_regions(image, np.array([[0, 30, 0, 41]])), image)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("region", [(-1, 2, 0, 2), (0, 6, 0, 2), (0, 2, -1, 2), (0, 2, 0, 8), (3, 2, 3, 2)])
def test_a_region_outside_the_image_is_an_error(region, order):
    with pytest.raises(IndexError, match="within the image"):
        read_regions(np.zeros((5, 7), order=order), np.array([region]))
