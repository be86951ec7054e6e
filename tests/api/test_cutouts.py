"""Cutouts from local images."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from helpers import sersic, tan, tile_of, write
from hypothesis import given
from hypothesis import strategies as st

import faintmorph
from faintmorph.samples.labels import read_labels


@given(
    x=st.integers(0, 49), y=st.integers(0, 39), size=st.integers(5, 12), mirror=st.booleans(), angle=st.floats(0, 360)
)
def test_the_wcs_points_at_the_same_pixel(tmp_path_factory, x, y, size, mirror, angle):
    folder = tmp_path_factory.mktemp("cut")
    image, cards = np.ones((40, 50), np.float32), tan((40, 50), 0.0, -60.0, angle=angle, mirror=mirror)
    image[y, x] = 9
    place = WCS(cards).pixel_to_world(x, y)
    row = {"ra": [place.ra.deg], "dec": [place.dec.deg]}
    labels = faintmorph.cutouts(write(folder / "a.fits", image, **cards), folder / "out", catalog=row, size=size)
    data, header = fits.getdata(folder / "out" / labels["file"][0], header=True)
    found = np.argwhere(data == 9)[0][::-1]
    np.testing.assert_allclose(WCS(header).world_to_pixel(place), found, atol=1e-6)
    assert data.shape == (size, size)
    assert np.abs(found - (size - 1) / 2).max() <= 0.5


def test_cutouts_make_a_label_table(survey, truth, tmp_path):
    truth = truth[:70]
    truth["RA"][0] = 100
    faintmorph.cutouts(survey / "tiles", tmp_path, catalog=truth)
    labels = read_labels([tmp_path])
    kept = truth[np.isin(truth["COADD_OBJECT_ID"].astype(str), labels.id.astype(str))]
    assert labels.targets["ltg"].tolist() == kept["TRUE_LTG"].tolist()
    assert Table.read(tmp_path / "skipped.csv")["cause"][0] == "it lies on none of the images"


def test_ids_cannot_choose_where_files_go(tmp_path):
    rows = {"name": ["../../x", "a_g", "a_r", "a_r"], "ra": [150.0] * 4, "dec": [2.0] * 4}
    labels = faintmorph.cutouts(write(tmp_path / "a.fits", sersic(), **tan((101, 101))), tmp_path / "out", catalog=rows)
    assert labels["id"].tolist() == rows["name"]
    assert len(faintmorph.classify(tmp_path / "out" / "images", stamps=True)) == 4


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"z": [16.2]}, None),
        ({"z": [0.3]}, 0.3),
        ({"z": [16.2], "Z": [0.3]}, 0.3),
        ({"Redshift": [4], "Redshift (z)": [0.3]}, 0.3),  # In NED's tables the first counts the measurements.
    ],
)
def test_only_a_redshift_is_copied_as_one(tmp_path, columns, expected):
    image = write(tmp_path / "a.fits", sersic(), **tan((101, 101)))
    rows = {"ra": [150.0], "dec": [2.0], "Edge On": [1], **columns}
    (row,) = faintmorph.cutouts(image, tmp_path / "out", catalog=rows, size=9)
    assert (row.get("z"), row["edge_on"]) == (expected, 1)


def test_a_stamp_is_redshifted_as_its_own_surveys(tmp_path):
    cards = {"ORIGIN": "SDSS", "FILTER": "r", "MAGZERO": 30.0, **tan((101, 101), scale=0.396)}
    image = write(tmp_path / "frame.fits", sersic(), **cards)
    labels = faintmorph.cutouts(image, tmp_path / "out", catalog={"ra": [150.0], "dec": [2.0]}, size=101)
    move = {"z0": 0.05, "z": 0.2, "type": "ltg", "noise": False}
    copy = faintmorph.redshift(tmp_path / "out" / labels["file"][0], tmp_path / "far.fits", **move)
    np.testing.assert_allclose(copy.data, faintmorph.redshift(image, **move).data, atol=1e-3)
    assert faintmorph.redshift(tmp_path / "far.fits", **move | {"z0": 0.2}).survey.name == "sdss"


@pytest.mark.parametrize("zero_points", [(30, 30), (30, 29)], ids=["cube", "extensions"])
def test_a_stamp_keeps_each_bands_seeing(tmp_path, zero_points):
    for band, seeing, zero_point in zip("gr", ((1.1, ""), (3.0, "[pix]")), zero_points, strict=True):
        path = write(tmp_path / "in" / f"a_{band}.fits", sersic(), **tan((101, 101)), MAGZERO=zero_point)
        fits.setval(path, "SEEING", value=seeing[0], comment=seeing[1])
    faintmorph.cutouts(tmp_path / "in", tmp_path / "out", catalog={"id": [1], "ra": [150.0], "dec": [2.0]}, size=81)
    planes = tile_of(next((tmp_path / "out").rglob("1.fits"))).planes
    assert [plane.stated_fwhm for plane in planes] == [(1.1, "arcsec"), (pytest.approx(3 * 0.263), "arcsec")]
