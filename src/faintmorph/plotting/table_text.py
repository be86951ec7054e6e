"""A page's tables: making them from rows, and their cells as plain text and as LaTeX."""

import io
import math
from typing import Any

import numpy as np
from astropy.table import Table

#: astropy's LaTeX writer escapes nothing. Brackets are braced, or one that starts a row is read as an option of `\\`.
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\^{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "]": "{]}",
        "\N{EN DASH}": "--",
        "\N{GREEK SMALL LETTER EPSILON}": r"$\epsilon$",
    }
)
#: A bare tabular with three rules, for an author to put in a float of their own.
_LATEX_LAYOUT = {"tabletype": None, "header_start": r"\hline", "header_end": r"\hline", "data_end": r"\hline"}


def rows_table(rows: list[dict[str, Any]], float_format: str | None = None) -> Table:
    """A table from dicts that have the same keys. With no rows, it has no columns."""
    table = Table({key: [row[key] for row in rows] for key in rows[0]}) if rows else Table()
    for column in table.itercols():
        column.format = float_format if column.dtype.kind == "f" else None
    return table


def cell_text(value: Any, float_format: str | None = None) -> str:
    """A table's value as a reader sees it, with a dash for NaN."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if isinstance(value, float | np.floating):
        return "\N{EN DASH}" if math.isnan(value) else format(value, float_format or ".3f")
    return str(value)


def latex_table(table: Table) -> str:
    """The table as a LaTeX tabular. Its cells read as they do in HTML, and no text in them is taken for LaTeX."""
    escaped = Table()
    for column in table.itercols():
        cells = [cell_text(value, column.format).translate(_LATEX_ESCAPES) for value in column]
        escaped[column.name.translate(_LATEX_ESCAPES)] = np.array(cells, str)
    alignment = "".join("l" if column.dtype.kind in "US" else "r" for column in table.itercols())
    text = io.StringIO()
    escaped.write(text, format="ascii.latex", latexdict=_LATEX_LAYOUT, col_align=alignment)
    return text.getvalue()
