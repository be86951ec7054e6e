"""What `evaluate` writes."""

from astropy.table import Table

import faintmorph


def test_evaluate_writes_the_papers_tables_and_figures(labelled, tmp_path):
    page = faintmorph.evaluate(labelled, tmp_path)
    names = {file.name for file in tmp_path.iterdir()}
    assert {f"table{n}.{ending}" for n in range(1, 5) for ending in ("ecsv", "tex")} <= names
    assert {f"figure{n}.pdf" for n in range(3, 11)} | {"report.html"} <= names
    headline = Table.read(tmp_path / "ltg_headline.ecsv")
    assert headline["View"].tolist() == ["as observed", "at r = 21", "at r = 21, crowded"]
    assert headline["Galaxies"].tolist() == [60] * 3
    assert any("mock" in notice for notice in page.notices)
