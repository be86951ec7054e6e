"""The flags of Table 6, from the members' probabilities."""

import numpy as np
import pytest

from faintmorph.inference import flags


@pytest.mark.parametrize(
    ("members", "threshold", "ltg", "edge_on"),
    [
        ([0.1, 0.2, 0.2, 0.2, 0.29], 0.5, 4, 0),
        ([0.1, 0.2, 0.25, 0.26, 0.29], 0.2, 4, 0),
        ([0.2, 0.3, 0.3, 0.4, 0.45], 0.5, 2, 0),
        ([0.1, 0.3, 0.4, 0.6, 0.9], 0.5, 0, 0),
        ([0.1, 0.3, 0.45, 0.6, 0.9], 0.4, 1, 1),
        ([0.5, 0.6, 0.6, 0.7, 0.75], 0.5, 3, 2),
        ([0.71, 0.72, 0.73, 0.9, 1.0], 0.8, 5, 3),
    ],
)
def test_flags(members, threshold, ltg, edge_on):
    median, positive, level = flags.grade(np.array([members[::-1]] * 2), threshold)
    trusted = np.array([True, False])
    assert median[0] == members[2]
    assert flags.ltg_flags(positive, level, trusted).tolist() == [ltg, -1]
    assert flags.edge_on_flags(positive, level, trusted).tolist() == [edge_on, -1]
