"""The estimate of an image's noise."""

import numpy as np
import pytest
from redshifting_helpers import galaxy
from skimage.restoration import estimate_sigma

from faintmorph.redshifting import Noise, measure_noise
from faintmorph.redshifting.fourier import noise_field
from faintmorph.redshifting.noise import wavelet_noise


def test_noise_is_measured_beside_a_galaxy():
    found = measure_noise(galaxy() + noise_field(Noise(4, 0.3), (1, 201, 201), np.random.default_rng(0))[0])
    assert (found.sigma, found.correlation) == (pytest.approx(4, rel=0.04), pytest.approx(0.3, abs=0.04))


@pytest.mark.parametrize("shape", [(201, 201), (64, 37), (2, 6)])
@pytest.mark.parametrize("blank_rows", [0, 1 / 2])
def test_wavelet_noise_equals_scikit_images(shape, blank_rows):
    image = np.random.default_rng(0).normal(3, 4, shape) + galaxy()[: shape[0], : shape[1]]
    image[: int(blank_rows * len(image))] = 0
    assert wavelet_noise(image).sigma == pytest.approx(estimate_sigma(image), rel=1e-10)


def test_a_flat_image_has_no_wavelet_noise():
    assert wavelet_noise(np.full((20, 20), 3.0)).sigma == 0
