"""Real survey files and tables. These skip where the files are absent."""

import numpy as np
import pytest
from astropy.table import Table
from helpers import balanced_accuracy

import faintmorph
from faintmorph import InputError

SPIRAL = {"COADD_OBJECT_ID": [1], "RA": [27.95207], "DEC": [0.26385], "MAG_AUTO_R": [14.0], "FLUX_RADIUS_R": [39.0]}


@pytest.mark.parametrize(
    ("survey", "mode"),
    [("DES", {"catalog": SPIRAL}), ("PS1", {"catalog": SPIRAL}), ("DES", {"detect": True}), ("SDSS", {"stamps": True})],
)
def test_the_spiral_is_one_late_type_in_every_survey(real, survey, mode):
    result = faintmorph.classify(sorted((real / "images" / "one-spiral-three-surveys").glob(f"{survey}_*")), **mode)
    assert result["FLAG_LTG"][result["FLAG_LTG"] >= 0].tolist() == [5]


def test_real_flux(real):
    labels = Table.read(real / "labelled" / "linear" / "labels.csv")
    flags = faintmorph.classify([real / "labelled" / "linear" / file for file in labels["file"]], stamps=True)[
        "FLAG_LTG"
    ]
    for rows in (labels["survey"] != "", labels["survey"] == "SDSS"):
        assert balanced_accuracy(flags[rows], labels["ltg"][rows]) >= 0.85


@pytest.mark.parametrize(
    ("folder", "rows"),
    [("des-stale-headers", 2), ("efigi-linear", 3), ("legacy-cubes", 3), ("hsc-field", 1), ("cfhtls-field", 1)],
)
def test_folders_of_stamps(real, folder, rows):
    result = faintmorph.classify(real / "images" / folder, stamps=True)
    assert (len(result), result["FLAG_LTG"][0] >= 0) == (rows, True)


@pytest.mark.parametrize(
    ("folder", "fewest", "most"),
    [("hsc-field", 1, 1), ("cfhtls-field", 11, 17), ("des-cutout-service", 3, 4), ("legacy-brick", 0, 2)],
)
def test_detection_in_real_fields(real, folder, fewest, most):
    assert fewest <= np.sum(faintmorph.classify(real / "images" / folder, detect=True)["FLAG_LTG"] >= 0) <= most


def test_nothing_in_the_globular_cluster_gets_a_class(real):
    result = faintmorph.classify(real / "images" / "sdss-frame", detect=True)
    galaxies = result[result["FLAG_LTG"] >= 0]
    assert 25 < len(galaxies) < 50
    assert np.hypot(galaxies["RA"] - 323.3626, galaxies["DEC"] + 0.8233).min() > 5 / 60
    assert galaxies["MAG_AUTO_R"].min() > 15


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("des-stale-headers", "WCS of the tile"),
        ("des-headers", "no FITS"),
        ("legacy-cubes/example_incomplete.fits", "cut short"),
    ],
)
def test_real_defects_of_images_are_named(real, path, message):
    with pytest.raises(InputError, match=message):
        faintmorph.classify(real / "images" / path, detect=True)


TABLES = {
    "DECam_00241238_01_cat.fits": (950, 60.7263),
    "SGA2020-missing-galaxies.ecsv": (264, 15.8297),
    "addendum.csv": (64, 85.2458),
    "asu.fit": (1589, 175.0771),
    "asu.tsv[1]": (338, 141.1583),
    "des_tiles_sample_1000_coords.csv": (1000, 19.9274),
    "kirby2010.vot": (2961, 14.8399),
    "manga-morphology-dl-DR17.fits": (10_293, 210.1763),
    "table2.txt": (338, 0.7350),  # 0h 1.4m in the equinox of 1970
    "ReadMe.txt": "CDS ReadMe",
    "asu.tsv": "holds 2 tables",
    "dr2_tiles.csv": "no RA and DEC",
    "ellipticals1000.csv": "lost digits",
    "out_sex_small.cat": "only pixel positions",
}


@pytest.mark.parametrize("name", TABLES)
def test_real_tables(real, name):
    options = {"images": real / "images" / "des-cutout-service", "catalog": real / "tables" / name}
    if isinstance(TABLES[name], str):
        with pytest.raises(InputError, match=TABLES[name]):
            faintmorph.classify(**options)
    else:
        result = faintmorph.classify(**options)
        assert (len(result), result["RA"][0]) == pytest.approx(TABLES[name], abs=2e-4)
