"""Concentration and ellipticity, against mock truth and statmorph."""

import pytest
from helpers import sersic

from faintmorph.measure.shape import measure_structure
from faintmorph.measure.sources import measure_band


@pytest.mark.parametrize(("n", "q"), [(1, 1.0), (1, 0.3), (2, 0.8), (4, 0.6)])
def test_structure_agrees_with_mock_truth_and_statmorph(n, q):
    import statmorph

    image = sersic(n, 14, q, side=401, flux=2e6, fwhm=2, beta=4, noise=1)
    concentration, ellipticity = measure_structure(measure_band(image))
    assert ellipticity == pytest.approx(1 - q, abs=0.06)
    assert (n, q) != (1, 1.0) or concentration == pytest.approx(2.8, abs=0.1)
    theirs = statmorph.SourceMorphology(image, (image > 15).astype(int), 1, gain=1e4, petro_extent_cas=2.0)
    assert concentration == pytest.approx(theirs.concentration, abs=0.15)
    assert ellipticity == pytest.approx(theirs.ellipticity_centroid, abs=0.06)
