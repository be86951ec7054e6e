"""Files whose names are not UTF-8, as those from a Latin-1 system are not."""

import os
import sys

import pytest
from astropy.table import Table
from helpers import ROW, same_answers, write_bands

import faintmorph


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("mode", [{"catalog": ROW}, {"detect": True}, {"stamps": True}], ids=lambda mode: min(mode))
def test_they_are_classified_and_listed_with_escapes(tmp_path, mode, capsys):
    folder = write_bands(tmp_path / os.fsdecode(b"donn\xe9es"), os.fsdecode(b"m\xf8ller_{}.fits"))
    (folder / os.fsdecode(b"m\xf8ller_r.jpg")).touch()
    expected = faintmorph.classify(write_bands(tmp_path / "plain"), **mode)
    same_answers(faintmorph.classify(folder, tmp_path / "out.csv", progress=True, **mode), expected)
    assert Table.read(tmp_path / "out.csv")["TILE"].tolist() == [r"m\xf8ller"]
    faintmorph.classify(folder, inventory=tmp_path / "inventory.csv", progress=True, **mode)
    assert rf"The inventory of {tmp_path}/donn\xe9es:" in capsys.readouterr().out
    same_answers(faintmorph.classify(tmp_path / "inventory.csv", tmp_path / "out.fits", **mode), expected)
