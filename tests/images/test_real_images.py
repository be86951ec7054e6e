"""Real survey images. These tests skip where the files are absent."""

import numpy as np
import pytest
from helpers import SPIRAL_RUNS, tile_of

import faintmorph
from faintmorph import InputError, Status
from faintmorph.inference.status import FATAL

#: The bits that leave a galaxy with no class, whatever the model says of it.
UNUSABLE = FATAL & ~Status.NOT_A_GALAXY


@pytest.mark.parametrize(("survey", "mode"), SPIRAL_RUNS)
def test_the_spiral_is_found_in_every_survey(real, survey, mode):
    result = faintmorph.classify(sorted((real / "images" / "one-spiral-three-surveys").glob(f"{survey}_*")), **mode)
    spiral = result[np.nanargmax(result["FLUX_RADIUS_R"])]
    assert not spiral["STATUS"] & UNUSABLE
    assert spiral["SNR"] > 100
    assert spiral["MAG_AUTO_R"] == pytest.approx(14.0, abs=0.2)


@pytest.mark.parametrize(
    ("folder", "rows"),
    [("des-stale-headers", 2), ("efigi-linear", 3), ("legacy-cubes", 3), ("hsc-field", 1), ("cfhtls-field", 1)],
)
def test_folders_of_stamps(real, folder, rows):
    result = faintmorph.classify(real / "images" / folder, stamps=True)
    assert (len(result), result["STATUS"][0] & UNUSABLE) == (rows, 0)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("des-headers", "no FITS"),
        ("legacy-cubes/example_incomplete.fits", "cut short"),
    ],
)
def test_real_defects_of_images_are_named(real, path, message):
    with pytest.raises(InputError, match=message):
        faintmorph.classify(real / "images" / path, detect=True)


def test_a_stale_wcs_is_never_used(real):
    folder = real / "images" / "des-stale-headers"
    with pytest.raises(InputError, match="WCS of the tile"):
        faintmorph.classify(folder, catalog={"ra": [44.440647], "dec": [-28.792948]})
    result = faintmorph.classify(folder, detect=True)
    assert len(set(result["TILE"])) == 2
    assert np.isnan([result["RA"], result["DEC"]]).all()
    assert np.isfinite([result["X"], result["Y"]]).all()


def test_the_files_of_other_tools(real):
    folder = real / "images" / "other-tools"
    result = faintmorph.classify(folder, stamps=True)
    assert sorted(result["FILE"]) == sorted(map(str, [*folder.glob("*.*"), *folder.glob("*/*fitim.fits")]))
    assert tile_of(folder / "HG121102_galfit.fits").reference.science.hdu == 1
    assert tile_of(next(folder.glob("*astrocut.fits"))).bands == ["F606W", "F814W", "F850LP"]
    profit = tile_of(folder / "profit-KiDS").reference
    assert [layer.path[-10:-5] for layer in profit.layers] == ["fitim", "sigma", "mskim", "psfim"]
