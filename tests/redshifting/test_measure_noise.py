"""The estimate of an image's noise."""

import numpy as np
import pytest
from redshifting_helpers import galaxy

from faintmorph.redshifting import Noise, measure_noise
from faintmorph.redshifting.fourier import noise_field


def test_noise_is_measured_beside_a_galaxy():
    found = measure_noise(galaxy() + noise_field(Noise(4, 0.3), (1, 201, 201), np.random.default_rng(0))[0])
    assert (found.sigma, found.correlation) == (pytest.approx(4, rel=0.04), pytest.approx(0.3, abs=0.04))
