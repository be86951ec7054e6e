"""The shipped model on real galaxies. These tests skip where the files are absent."""

import numpy as np
import pytest
from astropy.table import Table
from helpers import SPIRAL_RUNS, balanced_accuracy

import faintmorph
from faintmorph.inference import flags


@pytest.mark.parametrize(("survey", "mode"), SPIRAL_RUNS)
def test_the_spiral_is_one_late_type_in_every_survey(real, survey, mode):
    result = faintmorph.classify(sorted((real / "images" / "one-spiral-three-surveys").glob(f"{survey}_*")), **mode)
    spiral = result[np.nanargmax(result["FLUX_RADIUS_R"])]
    # The arms end within 2.5 half-light radii. A faint background galaxy lies at 3.1.
    on_disc = np.hypot(result["X"] - spiral["X"], result["Y"] - spiral["Y"]) < 3 * spiral["FLUX_RADIUS_R"]
    assert spiral["FLAG_LTG"] == flags.ROBUST_LTG
    assert np.sum(result["FLAG_LTG"][on_disc] >= 0) == 1
    assert np.sum(result["FLAG_LTG"] >= 0) <= 2


def test_a_dust_lane_shows_a_bulgy_galaxy_to_be_edge_on(real):
    (ngc_7814,) = faintmorph.classify(sorted((real / "images" / "efigi-linear").glob("*0000218*")), stamps=True)
    assert ngc_7814["FLAG_EdgeOn"] >= flags.EDGE_ON
    assert ngc_7814["FLAG_LTG"] not in (flags.ROBUST_ETG, flags.UNCLASSIFIED)


def test_real_flux(real):
    labels = Table.read(real / "labelled" / "linear" / "labels.csv")
    result = faintmorph.classify([real / "labelled" / "linear" / file for file in labels["file"]], stamps=True)
    for rows in (labels["survey"] != "", labels["survey"] == "SDSS"):
        assert balanced_accuracy(result["FLAG_LTG"][rows], labels["ltg"][rows]) >= 0.85


@pytest.mark.parametrize("folder", ["des-stale-headers", "efigi-linear", "legacy-cubes", "hsc-field", "cfhtls-field"])
def test_the_first_stamp_of_each_folder_gets_a_class(real, folder):
    assert faintmorph.classify(real / "images" / folder, stamps=True)["FLAG_LTG"][0] >= 0


@pytest.mark.parametrize(
    ("folder", "fewest", "most", "most_of_all"),
    [
        ("hsc-field", 1, 1, 18),
        ("cfhtls-field", 11, 17, 36),
        ("des-cutout-service", 3, 4, 12),
        ("legacy-brick", 0, 2, 2),
    ],
)
def test_detection_in_real_fields(real, folder, fewest, most, most_of_all):
    """The counts are of galaxies above S/N 40. `most_of_all` includes the fainter ones."""
    result = faintmorph.classify(real / "images" / folder, detect=True)
    snr = result["SNR"][result["FLAG_LTG"] >= 0]
    assert fewest <= np.sum(snr > 40) <= most
    assert len(snr) <= most_of_all


def test_nothing_in_the_globular_cluster_gets_a_class(real):
    result = faintmorph.classify(real / "images" / "sdss-frame", detect=True)
    galaxies = result[result["FLAG_LTG"] >= 0]
    assert 25 < np.sum(galaxies["SNR"] > 20) < 50
    assert len(galaxies) < 65
    assert np.hypot(galaxies["RA"] - 323.3626, galaxies["DEC"] + 0.8233).min() > 5 / 60
    assert galaxies["MAG_AUTO_R"].min() > 15
