"""Tables laid out as NED, SIMBAD and the Legacy Surveys serve them."""

import numpy as np
import pytest
from astropy.table import Table

import faintmorph
from faintmorph.images.surveys import built_in
from faintmorph.pipeline.targets import ColumnChoices, read_targets

NAMES, RA, DEC = ["NGC  1", "2MASX J1230-00"], [15.0, 187.5], [27.75, -0.5]

SIMBAD = """C.D.S.  -  SIMBAD4 rel 1.8  -  2024.01.01CET00:00:00

coord 01 00 00 +27 45 00 (ICRS, J2000, 2000.0), radius: 10 arcmin
-----------------------------------------------------------------

Number of objects : 2

# |dist(asec)|  identifier  |typ| coord1 (ICRS,J2000/2000) |Mag B |Mag R |#bib
--|----------|--------------|---|--------------------------|------|------|----
1 |      0.46|NGC  1        |G  |01 00 00.000 +27 45 00.00 |13.4  |     ~| 120
2 |     91.90|2MASX J1230-00|G  |12 30 00.0 -00 30 00      |     ~|     ~|   0
================================================================================

"""
VOTABLE = """<?xml version="1.0"?>
<VOTABLE version="1.2"><RESOURCE><TABLE>
<FIELD name="{0}" datatype="char" arraysize="*"/>
<FIELD name="{1}" datatype="double" unit="degrees"/><FIELD name="{2}" datatype="double" unit="degrees"/>
<DATA><TABLEDATA>
<TR><TD>NGC  1</TD><TD>15</TD><TD>27.75</TD></TR><TR><TD>2MASX J1230-00</TD><TD>187.5</TD><TD>-0.5</TD></TR>
</TABLEDATA></DATA></TABLE></RESOURCE></VOTABLE>
"""
NED = """Results from query to NASA/IPAC Extragalactic Database (NED),
which is operated by the California Institute of Technology,
under contract with the National Aeronautics and Space Administration.

queryDateTime:2024-01-01T00:00:00PST

Main Information Table for Searching NED within 1.000 arcmin of 15.0, 27.75

No.|Object Name|RA|DEC|Type|Velocity|Redshift|Redshift Flag|Magnitude and Filter|Separation
1|NGC  1| 15.00000 |  27.75000 |G|  4550| 0.015177 |    |13.4g|  0.000
2|2MASX J1230-00|187.50000 |  -0.50000 |G||||     |  0.051
"""
SERVED = {
    "NED, bars": NED,
    "NED, tabs": NED.replace("|", "\t").replace("RA\tDEC", "RA(deg)\tDEC(deg)"),
    "NED, VOTable": VOTABLE.format("Object Name", "RA(deg)", "DEC(deg)"),
    "SIMBAD, bars": SIMBAD,
    "SIMBAD, tabs": SIMBAD.replace("|", "\t"),
    "SIMBAD, semicolons": SIMBAD.replace("|", ";"),
    "SIMBAD, decimal": SIMBAD.replace("01 00 00.000 +27 45 00.00", "015.0 +27.75").replace(
        "12 30 00.0 -00 30 00", "187.5 -00.5"
    ),
    "SIMBAD, VOTable": VOTABLE.format("MAIN_ID", "RA_d", "DEC_d"),
    "SIMBAD, script": "::console::::\n\nsimbatch done\n\n::data::::\n\n" + VOTABLE.format("MAIN_ID", "RA", "DEC"),
    "SIMBAD, TAP": 'main_id,ra,dec\n"NGC  1",15.0,27.75\n"2MASX J1230-00",187.5,-0.5\n',
}


def read(table):
    return read_targets(table, ColumnChoices(), built_in()["legacy"])


@pytest.mark.parametrize("form", SERVED)
def test_ned_and_simbad(tmp_path, form):
    (tmp_path / "result.txt").write_text(SERVED[form])
    galaxies = read(tmp_path / "result.txt")
    assert galaxies.copied[galaxies.id].to_pylist() == NAMES
    np.testing.assert_allclose([galaxies.ra, galaxies.dec], [RA, DEC])


def test_a_simbad_object_with_no_position_is_one_bad_row(tmp_path):
    (tmp_path / "result.txt").write_text(SIMBAD.replace("12 30 00.0 -00 30 00", "No Coord."))
    np.testing.assert_allclose(read(tmp_path / "result.txt").ra, [15, np.nan])


def test_the_objects_of_two_bricks_have_ids_of_their_own(tmp_path):
    for brick in (7, 8):
        columns = {"release": [9010] * 2, "brickid": [brick] * 2, "objid": [0, 1], "ra": RA, "dec": DEC}
        Table(columns).write(tmp_path / f"tractor-{brick}.fits")
    assert read(tmp_path / "tractor-7.fits").id == "objid"
    galaxies = read(faintmorph.select(tmp_path, paper_cuts=False))
    assert galaxies.copied[galaxies.id].to_pylist() == ["9010_7_0", "9010_7_1", "9010_8_0", "9010_8_1"]
    assert galaxies.copied["objid"].to_pylist() == [0, 1, 0, 1]
    assert read({"objid": [0, 0], "ls_id_dr11": [5, 6], "ra": RA, "dec": DEC}).id == "ls_id_dr11"
