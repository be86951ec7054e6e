"""The standard copies at r = 21."""

import numpy as np
import pytest
from redshifting_helpers import galaxy

from faintmorph.measure.sources import measure_band
from faintmorph.redshifting import measure_noise
from faintmorph.samples.loading import load_observation
from faintmorph.samples.standard_copies import standard_copies


@pytest.mark.parametrize(("n", "q"), [(1, 0.2), (1, 0.9), (4, 0.7)])
def test_the_standard_copy_has_its_size_colours_and_noise(n, q):
    source = load_observation(galaxy(n, q=q, radius=9, fwhm=2, beta=3.5))
    pairs = [standard_copies(source, np.random.default_rng(seed)) for seed in range(12)]
    plain, crowded = (np.array([pair[at].pixels for pair in pairs]) for at in (0, 1))
    mean = plain.mean(axis=0)
    np.testing.assert_allclose(mean.sum(axis=(1, 2)), np.array([0.5, 1, 1.5]) * 10**3.6, rtol=0.1)
    assert measure_band(mean.sum(axis=0)).radius == pytest.approx(4, rel=0.04)
    np.testing.assert_allclose(plain.std(axis=0, ddof=1).mean(axis=(1, 2)), [2.9, 3.6, 6.0], rtol=0.04)
    correlations = [np.median([measure_noise(cube[1]).correlation for cube in each]) for each in (plain, crowded)]
    np.testing.assert_allclose(correlations, [0, 0.3], atol=0.07)
    assert crowded[:, 1].mean() > 1.1 * plain[:, 1].mean()
