"""With no stars to go by, round early types must not become the PSF, nor be refused as stars."""

import numpy as np
from astropy.table import Table

import faintmorph
from faintmorph.inference.status import Status


def test_detection_keeps_the_early_types_of_a_starless_tile(tmp_path):
    truth = Table.read(faintmorph.mock(tmp_path / "mock", size=1500, galaxies=100, stars=0, etg_share=0.9, seed=2))
    found = faintmorph.classify(tmp_path / "mock" / "tiles", detect=True)
    classified = found[found["FLAG_LTG"] >= 0]
    assert np.all(classified["STATUS"] & Status.PSF_ASSUMED)
    early = truth[truth["TRUE_LTG"] == 0]
    distances = np.hypot(*(np.subtract.outer(early[f"TRUE_{axis}"], classified[axis]) for axis in "XY"))
    assert np.mean(distances.min(axis=1) < 4) >= 0.95
