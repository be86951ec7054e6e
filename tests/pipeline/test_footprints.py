"""The index of a folder of tiles."""

import os

import numpy as np
from helpers import tan, write

from faintmorph.pipeline import footprints


def test_a_large_folders_index_is_cached_until_a_file_changes(tmp_path, monkeypatch):
    files = [write(tmp_path / f"t{at}_r.fits", np.ones((8, 8), "f4"), **tan((8, 8), ra=at)) for at in range(110)]
    first = footprints.build_index([tmp_path], None, None, 1)
    described, original = [], footprints.take_inventory
    monkeypatch.setattr(
        footprints, "take_inventory", lambda group, how: described.append(group.name) or original(group, how)
    )
    os.utime(files[7], (0, 0))
    assert footprints.build_index([tmp_path], None, None, 1) == first
    assert described == ["t7"]
