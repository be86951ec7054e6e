"""Hours, degrees and equinoxes: one reading for a whole table."""

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Column, Table

from faintmorph import InputError
from faintmorph.catalogs import reader
from faintmorph.catalogs.formats import open_table
from faintmorph.catalogs.matching import read_positions


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(reader, "BATCH_ROWS", 2)


def right_ascensions(values, unit=None):
    return read_positions(open_table(Table({"ra": Column(values, unit=unit), "dec": [0.0] * len(values)})))[0]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["01:00:00", "02:00:00", "25:00:00", "03:00:00"], [15, 30, np.nan, 45]),
        (["01:00:00", "24:30:00", "24:00:00"], [15, np.nan, 0]),
        (["01:00:00", "02:00:00", "100:00:00", "200:00:00", "300:30:00"], [1, 2, 100, 200, 300.5]),
        (["01:00:00", "02:00:00", "3d30m", "4h"], [15, 30, 3.5, np.nan]),
        (["01:00:00", "02:00:00", "12.5", "?", "03:00:00"], [15, 30, np.nan, np.nan, 45]),
        (["1.5", "2.5", "03:00:00", "~", "4.5"], [1.5, 2.5, np.nan, np.nan, 4.5]),
    ],
)
def test_no_row_changes_how_the_others_are_read(values, expected):
    np.testing.assert_allclose(right_ascensions(values), expected)


def test_a_column_that_may_be_hours_or_degrees_needs_its_unit(tmp_path):
    values = [f"{whole}:00:00" for whole in range(18, 28)]
    with pytest.raises(InputError, match=r"3 of its 10 angles pass 24.*'ra \(h:m:s\)'"):
        right_ascensions(values)
    for unit, first in (("h:m:s", 270), ("d:m:s", 18)):
        (tmp_path / "t.csv").write_text(f"ra ({unit}),dec\n" + "".join(f"{value},0\n" for value in values))
        assert read_positions(open_table(tmp_path / "t.csv"))[0][0] == first


def test_a_column_in_two_notations_is_refused():
    with pytest.raises(InputError, match="2 decimal and 3 sexagesimal"):
        right_ascensions(["01:00:00", "02:00:00", "03:00:00", "4.5", "5.5"])


@pytest.mark.parametrize(
    ("names", "description", "is_old"),
    [
        (("RAJ2000", "DEJ2000"), "Right ascension, converted from B1950", False),
        (("RAJ2000", "DEJ2000"), "B1950 position, precessed by CDS", False),
        (("RA", "DEC"), "Right ascension, precessed from equinox B1950", False),
        (("RA", "DEC"), "Right ascension (ICRS) at Epoch=B1950", False),
        (("RA", "DEC"), "Right ascension (J2000); the original is B1950", False),
        (("RA", "DEC"), "Right ascension (1950)", True),
        (("RA", "DEC"), "Converted from J2000 to B1950", True),
        (("RAB1950", "DEB1950"), "See RAJ2000", True),
        (("RA (1950)", "Dec (1950)"), "", True),
    ],
)
def test_only_positions_that_are_of_an_old_equinox_are_precessed(names, description, is_old):
    table = Table([[150.0], [2.0]], names=names, descriptions=[description, ""])
    expected = SkyCoord(150, 2, unit="deg", frame="fk4" if is_old else "icrs").icrs
    np.testing.assert_allclose(read_positions(open_table(table)), [[expected.ra.deg], [expected.dec.deg]])
