"""The catalogue's own tables, against answers worked out by hand."""

import numpy as np
from report_inputs import (
    ROBUST_NO,
    ROBUST_YES,
    SECURE_NO,
    SECURE_YES,
    UNSURE_NO,
    catalogue,
)

from faintmorph.analysis import overview
from faintmorph.analysis.results import read_results


def test_table_5():
    ltg = [ROBUST_NO, ROBUST_NO, SECURE_NO, ROBUST_YES, UNSURE_NO, ROBUST_NO]
    edge_on = [ROBUST_YES, ROBUST_NO, SECURE_YES, UNSURE_NO, ROBUST_NO, ROBUST_NO]
    results = read_results(catalogue(ltg, edge_on, np.array([0, 256, 256 + 512, 0, 0, 1])))
    assert list(overview.table5_row("x", results).values()) == ["x", 5, 80, 75, 50, 25, 25, 80, 50, 25, 50]
    assert overview.status_counts(results)["Rows"].tolist() == [3, 1, 2, 1]


def test_a_bad_tile_stands_out():
    ltg = [ROBUST_NO] * 80 + ([ROBUST_NO] + [ROBUST_YES] * 9) * 200
    tiles = ["bad"] * 80 + [f"t{at // 100}" for at in range(2000)]
    assert overview.odd_tiles(read_results(catalogue(ltg, TILE=tiles)))["Tile"].tolist() == ["bad"]
