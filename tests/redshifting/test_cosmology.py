"""Size and magnitude against redshift, and the k+e tables."""

import numpy as np
import pytest
from astropy.cosmology import Planck18
from hypothesis import given
from hypothesis import strategies as st

from faintmorph.redshifting import Track

K_PLUS_E = {
    0.2: [(0.36, 0.02, -0.03), (0.16, 0.03, 0.04)],
    0.4: [(1.02, 0.14, -0.08), (0.46, 0.07, 0.06)],
    0.6: [(1.37, 0.57, -0.06), (0.46, 0.25, 0.08)],
    0.8: [(1.99, 1.01, 0.08), (0.36, 0.52, 0.11)],
}


@pytest.mark.parametrize("z", K_PLUS_E)
def test_k_plus_e_reference_values(z):
    ours = [[Track(0.08, kind).k_plus_e(z, band) for band in "gri"] for kind in ("etg", "ltg")]
    np.testing.assert_allclose(ours, K_PLUS_E[z], atol=0.05)


@pytest.mark.parametrize("filters", ["sdss", "hsc", "lsst"])
def test_other_filter_sets_are_near_decams(filters):
    assert Track(0.08, "etg", filters).k_plus_e(0.6, "r") == pytest.approx(0.57, abs=0.2)


def test_equations_1_and_2_with_a_users_table_and_cosmology(tmp_path):
    (tmp_path / "ke.csv").write_text("z,F814W_etg\n0,0\n1,2\n")
    track = Track(0.1, "etg", tmp_path / "ke.csv", cosmology=Planck18)
    assert track.shrink(0.5) == pytest.approx(np.divide(*Planck18.angular_diameter_distance([0.1, 0.5]).value))
    assert track.dimming(0.5, "F814W") == pytest.approx((Planck18.distmod(0.5) - Planck18.distmod(0.1)).value + 0.8)


@given(
    z0=st.floats(0.01, 0.2), magnitude=st.floats(13, 18), side=st.floats(40, 900), kind=st.sampled_from(["etg", "ltg"])
)
def test_z_max_reaches_one_limit_and_passes_none(z0, magnitude, side, kind):
    track = Track(z0, kind)
    z = track.z_max(magnitude, side)
    assert max(magnitude + track.dimming(z, "r") - 22.5, 32 - side * track.shrink(z), z - 1) == pytest.approx(
        0, abs=1e-6
    )
