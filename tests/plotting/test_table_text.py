"""Tables as LaTeX."""

import numpy as np

from faintmorph.plotting.table_text import latex_table, rows_table


def test_latex_has_the_cells_of_the_page_and_shows_markup_as_text():
    rows = [
        {"Name, %": r"[a] & \input{b}", "Galaxies": 12345, "Share": 0.25, "Kept": True},
        {"Name, %": "$x_1$", "Galaxies": 0, "Share": np.nan, "Kept": False},
    ]
    assert latex_table(rows_table(rows, ".1f")).splitlines() == [
        r"\begin{tabular}{lrrr}",
        r"\hline",
        r"Name, \% & Galaxies & Share & Kept \\",
        r"\hline",
        r"{[}a{]} \& \textbackslash{}input\{b\} & 12,345 & 0.2 & yes \\",
        r"\$x\_1\$ & 0 & -- & no \\",
        r"\hline",
        r"\end{tabular}",
    ]


def test_an_empty_table_is_written():
    assert latex_table(rows_table([])).splitlines()[-1] == r"\end{tabular}"
