"""`evaluate` scores the galaxy that a label's position names, wherever on its image that lies."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from field_helpers import paint, sky
from helpers import tan, write

import faintmorph
from faintmorph import Status
from faintmorph.samples.labelled_images import load_labelled
from faintmorph.samples.labels import read_labels

SHAPE = (201, 241)
#: x, y and half-light radius. The first is at the image's centre.
GALAXIES = np.array([(120, 100, 4), (55, 140, 8), (185, 50, 5.5)])


def field(path, seed=0, **cards):
    image = sky(*SHAPE, seed)
    for x, y, radius in GALAXIES:
        paint(image, int(x), int(y), radius=radius, flux=1e4 * radius)
    write(path, image, MAGZERO=30, **cards)
    return path.name


def positions(frame, rows):
    x, y = GALAXIES[rows, :2].T
    return (
        {"x": x, "y": y}
        if frame == "pixels"
        else dict(zip(("ra", "dec"), WCS(tan(SHAPE)).all_pix2world(x, y, 0), strict=True))
    )


def write_labels(folder, files, at):
    Table({"file": files, "ltg": np.arange(len(files)) % 2, **at}).write(folder / "labels.csv")
    return folder


def scored(folder):
    faintmorph.evaluate(folder, folder / "scores", faint=False)
    return Table.read(folder / "scores" / "predictions.fits")


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """What `classify` makes of the three galaxies."""
    folder = tmp_path_factory.mktemp("expected")
    return faintmorph.classify(
        folder / field(folder / "a_r.fits", **tan(SHAPE)), catalog=positions("pixels", [0, 1, 2])
    )


@pytest.mark.parametrize("frame", ["pixels", "sky"])
def test_the_named_galaxy_is_scored(tmp_path, expected, frame):
    """Three rows share a field, and two have a file each, whose central galaxy is not theirs."""
    files = [field(tmp_path / f"{name}_r.fits", seed, **tan(SHAPE)) for seed, name in enumerate("abc")]
    rows = [0, 1, 2, 1, 2]
    result = scored(write_labels(tmp_path, [files[0]] * 2 + files, positions(frame, rows)))
    assert np.all(result["FLAG_LTG"] >= 0)
    np.testing.assert_allclose(result["radius"], expected["FLUX_RADIUS_R"][rows], rtol=0.03)
    np.testing.assert_allclose(result["MP_LTG"][:3], faintmorph.reweight(expected, etg_share=0.5)["MP_LTG"], atol=5e-3)


@pytest.mark.parametrize("frame", ["pixels", "sky"])
def test_faint_copies_are_made_of_the_named_galaxy(tmp_path, frame):
    files = [field(tmp_path / "a_r.fits", **tan(SHAPE))] * 3
    labels = read_labels([write_labels(tmp_path, files, positions(frame, [0, 1, 2]))])
    whole = tmp_path / files[0]
    for row, (x, y, _) in enumerate(GALAXIES.astype(int)):
        (stamp,) = load_labelled(labels, row).pixels
        assert stamp[stamp.shape[0] // 2, stamp.shape[1] // 2] == fits.getdata(whole)[y, x]


def test_a_position_on_the_parent_tile_leaves_a_stamp_centred_but_one_off_a_field_is_unclassified(tmp_path, expected):
    stamp, shared = field(tmp_path / "a_r.fits"), field(tmp_path / "b_r.fits", 1)
    result = scored(write_labels(tmp_path, [stamp, shared, shared], {"x": [5000, 55, 5000], "y": [7000, 140, 7000]}))
    np.testing.assert_allclose(result["radius"][:2], expected["FLUX_RADIUS_R"][:2], rtol=0.03)
    assert result["FLAG_LTG"][2] == -1
    assert result["STATUS"][2] & (Status.UNREADABLE | Status.OFF_IMAGE)
