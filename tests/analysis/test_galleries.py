"""Which galaxies the report's galleries show."""

import numpy as np
from report_inputs import ROBUST_YES, catalogue

from faintmorph.analysis import galleries
from faintmorph.analysis.results import read_results


def test_a_galaxy_on_the_edge_of_two_bins_is_shown_once():
    results = read_results(catalogue([ROBUST_YES] * 4, MAG_AUTO_R=[18.0, 18.0, 18.0, 21.0]))
    layout = galleries.by_class(results, np.arange(4), np.random.default_rng(0))
    shown = [row for row in layout.lines["Robust LTG"] if row is not None]
    assert len(shown) == len(set(shown)) == 2
    assert 3 in shown
