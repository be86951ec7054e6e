"""The checks against outside tables, against answers worked out by hand."""

import numpy as np
import pytest
from report_inputs import ROBUST_NO, ROBUST_YES, catalogue

from faintmorph.analysis import comparisons
from faintmorph.analysis.comparison_section import comparison_section
from faintmorph.analysis.outside_tables import join
from faintmorph.analysis.results import read_results


def test_the_comparisons_shares():
    results = read_results(catalogue([ROBUST_NO] * 4 + [ROBUST_YES] * 4, [ROBUST_NO] * 6 + [ROBUST_YES] * 2))
    index, flatness = np.array([4, 3, 5, 1, 1, 1, 3, np.nan]), np.array([0.1, 0.1, 0.1, 0.6, 0.6, 0.6, 0.7, 0.8])
    assert comparisons.structure_table(results, index, flatness, "n", 2)["%"].tolist() == pytest.approx(
        [75, 200 / 3, 50, 100]
    )
    assert comparisons.spectral_table(results, np.array([1, 2, 3, 4, 3, 8, 11, 12]))["%"].tolist() == pytest.approx(
        [75, 200 / 3, 500 / 7]
    )
    agreement = comparisons.agreement_table(results, {"flag_ltg": np.array([4, 0, 5, -1, 4, 5, 5, 1])})
    assert agreement["Same here"].tolist() == pytest.approx([2 / 3, 0.5, 0.75, 2 / 3])


def test_joins_and_the_papers_quality_cuts():
    results = read_results(catalogue([ROBUST_NO] * 4))
    by_id = join(
        results,
        {"coadd_object_id": 2**60 + np.array([3, 1, 1, 0]), "N_SERSIC_R": [4.0, 1, 1, 2], "SN_R": [50, 50, 50, 5]},
    )
    assert (by_id.rows.tolist(), by_id.quantities["sersic_index"].tolist()) == ([0, 3], [2, 4])
    for cuts, count in ((True, 1), (False, 2)):
        assert comparison_section(results, by_id, "c", quality_cuts=cuts).items[0].content["Galaxies"][1] == count
    by_position = join(results, {"ra": [0.0201, 0.5], "dec": [0.0, 0.0], "ttype": [3.0, 1.0]})
    assert (by_position.rows.tolist(), by_position.quantities["ttype"].tolist()) == ([2], [3])
