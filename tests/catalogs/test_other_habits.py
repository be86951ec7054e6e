"""More of the ways in which people keep a list of positions."""

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table

from faintmorph.catalogs.coordinates import Positions
from faintmorph.catalogs.formats import open_table


def positions(table):
    reader = open_table(table)
    return np.column_stack(Positions(reader)(reader.read()))


@pytest.mark.parametrize(
    "text",
    [
        "+-------+------+\n| ra | dec |\n+-------+------+\n| 187.5 | -0.5 |\n+-------+------+\n",
        " ra | dec\n-------+------\n 187.5 | -0.5\n(1 row)\n",
        "RAh,RAm,RAs,DE-,DEd,DEm,DEs\n12,30,0,-,0,30,0\n",
        "ra_rad,dec_rad\n3.272492347,-0.008726646\n",
        "al2000,de2000\n12.5,-0.5\n",
        "s_ra,s_dec\n187.5,-0.5\n",
    ],
    ids=["TOPCAT", "PostgreSQL", "a column of signs", "radians", "HyperLEDA", "ObsCore"],
)
def test_text(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    np.testing.assert_allclose(positions(tmp_path / "a.txt"), [[187.5, -0.5]], rtol=1e-7)


@pytest.mark.parametrize("mark", ";|\t")
def test_a_delimiter_within_every_rows_text(tmp_path, mark):
    (tmp_path / "a.csv").write_text("ra,dec,note\n" + f'187.5,-0.5,"a{mark} b"\n' * 80)
    np.testing.assert_allclose(positions(tmp_path / "a.csv"), [[187.5, -0.5]] * 80)


def test_objects_and_rdb(tmp_path):
    table = Table({"ra": [187.5], "dec": [-0.5]})
    table.write(tmp_path / "a.rdb")
    for each in (tmp_path / "a.rdb", fits.table_to_hdu(table), SkyCoord(187.5, -0.5, unit="deg")):
        np.testing.assert_allclose(positions(each), [[187.5, -0.5]])
