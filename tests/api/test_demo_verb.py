"""The demo, from the command line."""

import pytest
from astropy.table import Table
from helpers import run

import faintmorph


def test_the_demo(tmp_path):
    done = run("demo", "-o", tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "mock" in done.stdout
    assert len(Table.read(tmp_path / "catalog.fits")) > 100
    assert "These are mock galaxies" in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(faintmorph.InputError, match="already exists"):
        faintmorph.demo(tmp_path)
    (tmp_path / "catalog.fits").write_text("edited")
    with pytest.raises(faintmorph.InputError, match=r"catalog\.fits: has been changed"):
        faintmorph.demo(tmp_path, overwrite=True)
