"""Overlapping tiles, of which the one that a galaxy lies deepest inside is blank at its place."""

import numpy as np
import pytest
from astropy.io import fits
from helpers import ROW, sersic, tan, write
from small_tiles import change

import faintmorph
from faintmorph import IncompleteRunError, Status


@pytest.fixture
def tiles(tmp_path):
    """The galaxy is deepest inside "a", then "b", and only "c", which has larger pixels, shows it."""
    for name, side in {"a": 201, "b": 161}.items():
        image = sersic(flux=0, side=side)
        image[side // 2 - 30 : side // 2 + 30] = np.nan
        write(tmp_path / f"{name}_r.fits", image, **tan(image.shape))
    write(tmp_path / "c_r.fits", sersic(radius=3, fwhm=1.8, side=61), **tan((61, 61), scale=0.526))
    return tmp_path


def test_a_catalogues_galaxy_comes_from_the_tile_that_shows_it(tiles):
    (row,) = faintmorph.classify(tiles, catalog=ROW)
    assert (row["TILE"], row["X"], row["STATUS"] & (Status.CENTRE_MASKED | Status.BAD_RADIUS)) == ("c", 30, 0)
    (tiles / "c_r.fits").unlink()
    (row,) = faintmorph.classify(tiles, catalog=ROW)
    assert (row["TILE"], row["STATUS"]) == ("a", Status.CENTRE_MASKED)


def test_a_detected_galaxy_is_kept_once(tiles):
    write(tiles / "d_r.fits", sersic(), **tan((101, 101)))
    result = faintmorph.classify(tiles, detect=True)
    assert result["TILE"][result["SNR"] > 100].tolist() == ["c"]


def test_a_damaged_neighbour_costs_only_the_rows_that_need_it(tiles, tmp_path_factory):
    output, sound = (
        tmp_path_factory.mktemp("out") / "classes.fits",
        fits.HDUList.fromstring((tiles / "c_r.fits").read_bytes()),
    )
    rows = {"ra": [150.0, 150.0, 150.0], "dec": [2.0, 2.006, 10.0]}
    write(tiles / "far_r.fits", sersic(), **tan((101, 101), dec=10.0))
    sound.writeto(tiles / "c_r.fits", checksum=True, overwrite=True)
    clean = faintmorph.classify(tiles, catalog=rows)
    change(tiles / "c_r.fits", 9002, 4)
    with pytest.raises(IncompleteRunError, match=r"^1 tile\(s\) failed: \S*c_r.fits: is damaged"):
        faintmorph.classify(tiles, output, catalog=rows)
    result = faintmorph.classify(tiles, catalog=rows, partial=True)
    assert result["STATUS"].tolist() == [Status.NOT_RUN, *clean["STATUS"][1:]]
    change(tiles / "c_r.fits", 9002, 4)
    assert faintmorph.classify(tiles, output, catalog=rows)["TILE"].tolist() == ["c", "a", "far"]
