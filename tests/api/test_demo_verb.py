"""The demo, from the command line."""

from astropy.table import Table
from helpers import run


def test_the_demo(tmp_path):
    done = run("demo", "-o", tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "mock" in done.stdout
    assert len(Table.read(tmp_path / "catalog.fits")) > 100
    assert "These are mock galaxies" in (tmp_path / "report.html").read_text("utf-8")
    assert "already exists" in run("demo", "-o", tmp_path).stderr
