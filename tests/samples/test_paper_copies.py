"""The `rnd` and `max` copies of a labelled sample."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from redshifting_helpers import write_gri_stamp

from faintmorph.measure.sources import measure_band
from faintmorph.redshifting import copy_sample


def test_rnd_and_max_copies_of_a_sample(tmp_path):
    stamp = write_gri_stamp(tmp_path / "in.fits")
    Table({"file": [str(stamp)] * 2, "id": ["a", "b"], "ltg": [1, 1], "edge_on": [0, 0], "z": [0.05, np.nan]}).write(
        tmp_path / "labels.csv"
    )
    copies = copy_sample(tmp_path / "labels.csv", tmp_path / "copies")
    assert list(zip(copies["id"], copies["copy"], strict=True)) == [
        ("a", "rnd"),
        ("a", "max"),
        ("b", "rnd"),
        ("b", "max"),
    ]
    assert copies.colnames == ["file", "id", "ltg", "edge_on", "ttype", "p_edge_on", "z", "copy", "mag_r"]
    assert 0.05 < copies["z"][0] < copies["z"][1] < 1
    assert copies["mag_r"][2] < copies["mag_r"][3] < 22.5
    farthest = fits.getheader(tmp_path / "copies" / copies["file"][1])
    assert farthest["SHRINK"] * 11.4 * measure_band(fits.getdata(stamp)[1].astype("f4")).radius == pytest.approx(
        32, rel=0.01
    )
