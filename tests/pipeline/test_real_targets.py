"""Real tables as the catalogue of a run. These tests skip where the files are absent."""

import pytest

import faintmorph
from faintmorph import InputError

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


def test_a_sextractor_table_of_pixel_positions(real):
    """SExtractor counts pixels from 1, and the catalogue from 0."""
    result = faintmorph.classify(real / "images" / "des-cutout-service", catalog=real / "tables" / "out_sex_small.cat")
    assert (len(result), result["X"][0], result["Y"][0]) == pytest.approx((32, 192.2154, 15.5663), abs=2e-4)
    assert (result["RA"][0], result["DEC"][0]) == pytest.approx((59.08039, -52.81819), abs=2e-5)
