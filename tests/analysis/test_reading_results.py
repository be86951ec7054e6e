"""Reading a finished catalogue for a report."""

import numpy as np
import pytest
from astropy.table import Table

import faintmorph
from faintmorph import InputError
from faintmorph.analysis.results import read_results


def test_what_is_not_a_catalogue_is_refused(survey, classified):
    with pytest.raises(InputError, match="no column FLAG_LTG"):
        faintmorph.report(survey / "catalog.fits")
    with pytest.raises(InputError, match="catalogue format 3"):
        faintmorph.report(Table(classified, meta={"FMFORMAT": 3}))


def test_the_columns_from_p1_ltg_on_may_be_in_any_order(classified):
    table = classified.copy()
    table.rename_columns([table.colnames[at] for at in (0, 3, 4)], ["which", "how bright", "how large"])
    expected = read_results(table.copy())
    table["X"], table["CLASS"], table["P1_bar"] = 1.0, "ETG", 0.5
    found = read_results(table[table.colnames[:6] + table.colnames[:5:-1]])
    assert found.column_names == expected.column_names
    assert (found.column_names.identifier, found.column_names.radius) == ("which", "how large")
    for name in ("magnitude", "radius", "snr", "status", "tile", "flag_ltg", "edge_on_certainty", "p_ltg_bins"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), err_msg=name)
