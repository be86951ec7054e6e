"""The shipped model on plain Sersic profiles, whose class is beyond doubt."""

import numpy as np
import pytest
from helpers import (
    BANDS,
    CARDS,
    ROW,
    awkward_tile,
    galactic_cards,
    giant,
    sersic,
    write,
    write_bands,
    write_on_two_grids,
)
from hypothesis import given
from hypothesis import strategies as st

import faintmorph
from faintmorph import Status
from faintmorph.inference import flags
from faintmorph.redshifting.des_galaxies import counts


@pytest.mark.parametrize("magnitude", [16, 21])
@pytest.mark.parametrize(("n", "late"), [(4, 0), (1, 1)])
def test_plain_sersic_profiles(n, late, magnitude):
    radius = 4 if magnitude == 21 else 12
    stamps = [
        sersic(n, radius, 0.55 + seed / 45, side=16 * radius, flux=counts(magnitude), noise=2.3, seed=seed)
        for seed in range(20)
    ]
    called = faintmorph.classify(stamps)["FLAG_LTG"]
    assert np.mean((called >= 0) & (called % 2 == late)) >= 0.9


def test_a_giant_elliptical():
    assert faintmorph.classify(giant())["FLAG_LTG"][0] == flags.ROBUST_ETG


def test_an_elliptical_and_a_disc_in_three_bands():
    stamps = np.stack([[sersic(n, seed=seed) for seed in range(3)] for n in (4, 1)])
    stamps[0, 0, 3, 3] = np.nan
    assert faintmorph.classify(stamps)["FLAG_LTG"].tolist() == [flags.ROBUST_ETG, flags.ROBUST_LTG]


@pytest.mark.parametrize("mode", [{"stamps": True}, {"catalog": ROW}], ids=["stamps", "catalog"])
def test_a_disc_in_files(tmp_path, mode):
    assert faintmorph.classify(write_bands(tmp_path), **mode)["FLAG_LTG"][0] == flags.ROBUST_LTG


def test_a_disc_in_fewer_bands(tmp_path):
    no_g = np.stack([np.full((101, 101), np.nan), BANDS["r"], BANDS["i"]])
    results = [
        faintmorph.classify(write(tmp_path / "a.fits", no_g, BANDS="gri"), stamps=True),
        faintmorph.classify(write(tmp_path / "b.fits", sersic(), **CARDS), stamps=True),
        faintmorph.classify(write(tmp_path / "c.fits", BANDS["r"], **galactic_cards()), catalog=ROW),
    ]
    assert [result["FLAG_LTG"][0] for result in results] == [flags.ROBUST_LTG] * 3


@given(angle=st.floats(0, 360), mirror=st.booleans(), scale=st.floats(0.2, 0.35))
def test_an_edge_on_disc_on_two_grids(tmp_path_factory, angle, mirror, scale):
    folder = write_on_two_grids(tmp_path_factory.mktemp("grids"), angle, mirror, scale)
    assert faintmorph.classify(folder, catalog=ROW, bands="ri")["FLAG_EdgeOn"][0] == flags.ROBUST_EDGE_ON


def test_a_disc_and_a_star_on_a_tile(tmp_path):
    at = awkward_tile(tmp_path)
    catalog = {"ra": [at[0], at[3]], "dec": [2.0, 2.0], "FLUX_RADIUS": [6.5, 2.9], "mag": [20.0, 20.0]}
    disc, star = faintmorph.classify(tmp_path, catalog=catalog)
    assert disc["FLAG_LTG"] == flags.ROBUST_LTG
    assert star["STATUS"] & Status.NOT_A_GALAXY
    assert star["FLAG_LTG"] == star["FLAG_EdgeOn"] == flags.UNCLASSIFIED
