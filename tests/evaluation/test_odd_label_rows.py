"""One galaxy that cannot be redshifted does not stop the others."""

import pytest
from astropy.table import Table
from helpers import sersic, tan, write

import faintmorph
from faintmorph import Status
from faintmorph.redshifting import copy_sample


@pytest.fixture
def labels(tmp_path):
    """A galaxy with no band, one with z = 9.99, and one in a band that no k+e table has."""
    galaxy = sersic(radius=8, flux=4e5)
    for name, band in (("a", {}), ("b", {"BAND": "r"}), ("c", {"BAND": "F814W"})):
        write(tmp_path / "in" / f"{name}1.fits", galaxy, MAGZERO=30.0, **band, **tan((101, 101)))
    (tmp_path / "in" / "labels.csv").write_text("file,ltg,z\na1.fits,1,0.05\nb1.fits,0,9.99\nc1.fits,1,0.05\n")
    return tmp_path / "in"


def test_evaluate_gives_its_copies_a_status(labels, tmp_path):
    faintmorph.evaluate(labels, tmp_path / "out")
    rows = Table.read(tmp_path / "out" / "predictions.fits")
    unmade = rows[(rows["STATUS"] == Status.OUT_OF_RANGE) & rows["SNR"].mask]
    assert [tuple(row) for row in unmade["id", "view"]] == [("b1", "rnd"), ("b1", "max"), ("c1", "rnd"), ("c1", "max")]
    assert "rnd" in rows["view"][rows["id"] == "a1"]


def test_copies_skip_it_with_the_cause(labels, tmp_path):
    copies = copy_sample(labels, tmp_path / "out")
    assert set(copies["id"]) == {"a1"}
    assert "b1.fits: cannot be moved from z = 9.99" in copies.meta["skipped"][0]
