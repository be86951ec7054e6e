"""The recovery of injected galaxies."""

import pytest
from astropy.table import Table

from faintmorph.analysis.pixels import recovery_table


def test_recovery_counts_the_unclassified_as_lost():
    injected = Table(
        {
            "magnitude": [18.5] * 4,
            "ltg": [0, 0, 0, 1],
            "edge_on": [0.0] * 4,
            "FLAG_LTG": [4, 1, -1, -1],
            "FLAG_EdgeOn": [0, 0, -1, -1],
        }
    )
    table = recovery_table(injected)
    assert table["Recovered"][table["Injected"] > 0].tolist() == pytest.approx([1 / 3, 0, 0.5])
