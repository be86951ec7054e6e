"""Mock tiles, measured from their files as a user would."""

import galsim
import numpy as np
import pytest
from astropy.io import fits
from astropy.stats import mad_std
from astropy.table import Table
from astropy.wcs import WCS
from helpers import run
from scipy.ndimage import map_coordinates
from scipy.spatial import KDTree

import faintmorph
from faintmorph.mocksky.saturation import SATURATION_IN_SIGMAS

PIXEL = 0.263


class Tile:
    def __init__(self, folder, **options):
        faintmorph.mock(folder, **{"size": 400, "galaxies": 1, "workers": 1} | options)
        self.folder = folder
        self.galaxies, self.stars = (Table.read(folder / f"{n}.fits", mask_invalid=False) for n in ("catalog", "stars"))

    def file(self, band="r"):
        return next(self.folder.rglob(f"*_{band}.fits.fz"))

    def pixels(self, band="r", name="SCI"):
        return fits.getdata(self.file(band), name)

    def clean_stars(self, band="r"):
        """The unsaturated stars that have no near neighbour and no bad pixel, brightest first."""
        places = np.column_stack([np.r_[self.stars[name], self.galaxies[name]] for name in ("TRUE_X", "TRUE_Y")])
        alone = KDTree(places).query(places, 2)[0][: len(self.stars), 1] > 30
        stars = self.stars[alone & ~self.stars["SATURATED"] & (self.stars[f"IMAFLAGS_ISO_{band.upper()}"] == 0)]
        return stars[np.argsort(stars["MAG_AUTO_R"])]


def measured_fwhm(image, star):
    """The diameter in arcsec of a circle with the area that is above half of the star's peak."""
    step = 0.04
    dy, dx = np.mgrid[-200:201, -200:201] * step
    fine = map_coordinates(image.astype(float), [star["TRUE_Y"] + dy, star["TRUE_X"] + dx], order=5)
    return 2 * np.sqrt(np.sum(fine > fine[200, 200] / 2) / np.pi) * step * PIXEL


def around(image, star, half_width):
    x, y = round(star["TRUE_X"]), round(star["TRUE_Y"])
    return image[max(y - half_width, 0) : y + half_width + 1, max(x - half_width, 0) : x + half_width + 1]


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    return Tile(tmp_path_factory.mktemp("crowded"), size=700, galaxies=12, stars=9, crowding=2, seed=1)


@pytest.mark.parametrize("profile", ["moffat", "kolmogorov", "gaussians"])
def test_stars_have_their_true_fwhm(tmp_path, profile):
    tile = Tile(tmp_path, stars=40, psf_profile=profile, seeing_arcsec=1.2, seeing_variation=0.3)
    for band in "gri":
        stars, image = tile.clean_stars(band)[:4], tile.pixels(band)
        measured = [measured_fwhm(image, star) for star in stars]
        assert len(measured) == 4
        np.testing.assert_allclose(measured, stars[f"TRUE_FWHM_{band.upper()}"], rtol=0.012)


@pytest.mark.parametrize(("asked", "expected"), [(0.3, 0.3), (0, 0), (None, 0.003)])
def test_the_seeing_has_the_centre_and_range_asked_for(tmp_path, asked, expected):
    stars = Tile(tmp_path, size=300, stars=600, seeing_arcsec=0.7, seeing_variation=asked).stars
    fwhm = stars["TRUE_FWHM_R"]
    assert 0.8 * expected <= np.ptp(fwhm) / 0.7 <= expected  # no star is quite in a corner
    assert fwhm[np.argmin(np.hypot(stars["TRUE_X"] - 149.5, stars["TRUE_Y"] - 149.5))] == pytest.approx(0.7, rel=0.015)
    np.testing.assert_allclose(stars["TRUE_FWHM_G"] / fwhm, 1.12 / 0.96)
    np.testing.assert_allclose(stars["TRUE_FWHM_I"] / fwhm, 0.88 / 0.96)


def test_each_tile_has_its_own_seeing_and_no_card_tells_it(survey, truth):
    seeing = [rows["TRUE_FWHM_R"].mean() for rows in truth.group_by("TILENAME").groups]
    assert 0.79 < min(seeing) < max(seeing) - 0.03 < max(seeing) < 1.21
    header = fits.getheader(next(survey.rglob("*_r.fits.fz")), "SCI")
    assert not [key for key in header if any(word in key for word in ("FWHM", "SEEING", "PSF"))]


def test_stars_are_flattened_by_a_few_per_cent(tmp_path):
    tile = Tile(tmp_path, stars=30)
    stamp = around(tile.pixels(), tile.clean_stars()[0], 12)
    assert 0.007 < galsim.Image(stamp.astype(float), scale=1).FindAdaptiveMom().observed_shape.g < 0.03


def test_saturated_stars_are_flat_topped_and_only_some_are_masked(tmp_path):
    tile = Tile(tmp_path, size=1200, stars=700, seeing_arcsec=0.96, depth=25.04, seed=1)
    image, mask, stars = tile.pixels(), tile.pixels(name="MSK"), tile.stars
    level = SATURATION_IN_SIGMAS * 3.5
    saturated = stars["SATURATED_R"]
    assert stars["MAG_AUTO_R"].min() < 12.5
    assert stars["MAG_AUTO_R"][saturated].max() < 15.35
    assert stars["MAG_AUTO_R"][~saturated].min() > 15.0
    assert stars["SATURATED"][saturated].all()
    assert image.max() == pytest.approx(level, rel=0.03)

    bright = stars[stars["MAG_AUTO_R"] < 14]
    bright = bright[[around(image, star, 1).all() for star in bright]]  # not in a hole
    assert set(bright["CORE"]) == {"clipped", "bled", "interpolated"}
    for star in bright:
        top = around(image, star, 1)
        if star["CORE"] == "interpolated":
            assert top.max() < 0.9 * level
        else:
            assert np.ptp(top) < 1  # as flat as the compression allows
    assert 0.1 < np.mean([around(mask, star, 1).all() for star in bright]) < 0.9


def test_a_starless_tile_has_groups_but_no_clusters(tmp_path):
    tile = Tile(tmp_path, galaxies=3, stars=0, crowding=1)
    assert len(tile.stars) == 0
    assert {"SATURATED", "TRUE_FWHM_R"} <= set(tile.stars.colnames)
    assert tile.galaxies["PATCH"].tolist() == ["group"] * 3


@pytest.mark.parametrize(("depth", "seeing"), [(22.0, 2.0), (26.0, 0.7)])
def test_the_noise_follows_the_depth(tmp_path, depth, seeing):
    tile = Tile(tmp_path, stars=0, depth=depth, seeing_arcsec=seeing)
    for band, deeper, wider in (("g", 0.2, 1.12 / 0.96), ("r", 0, 1), ("i", -0.51, 0.88 / 0.96)):
        noise_area = 4 * np.pi * (wider * seeing / PIXEL / 2.355) ** 2  # of a Gaussian star
        sigma = 10 ** (-0.4 * (depth + deeper - 30)) / 5 / np.sqrt(noise_area)
        assert mad_std(tile.pixels(band)) == pytest.approx(sigma, rel=0.06)
        assert np.median(tile.pixels(band, "WGT")) ** -0.5 == pytest.approx(sigma, rel=0.02)


def test_crowded_patches(crowded):
    galaxies, stars = crowded.galaxies, crowded.stars
    assert (len(galaxies), np.sum(stars["PATCH"] != "cluster")) == (12, 9)
    assert 400 <= np.sum(stars["PATCH"] == "cluster") <= 1000
    large = (galaxies["PATCH"] == "group") & (galaxies["MAG_AUTO_R"] < 17)
    assert large.sum() == 2
    assert np.all((galaxies["FLUX_RADIUS_R"][large] > 20) & (galaxies["FLUX_RADIUS_R"][large] < 60))
    members = [*galaxies[(galaxies["PATCH"] == "group") & ~large], *stars[stars["PATCH"] == "group"]]
    places = [(row["TRUE_X"], row["TRUE_Y"]) for row in members]
    assert len(places) >= 6
    assert KDTree(places).query(places, 2)[0][:, 1].max() * PIXEL <= 5


def test_true_pixels_agree_with_the_wcs_and_ids_are_unique(crowded):
    wcs = WCS(fits.getheader(crowded.file(), "SCI"))
    for table in (crowded.galaxies, crowded.stars):
        pixels = wcs.world_to_pixel_values(table["RA"], table["DEC"])
        np.testing.assert_allclose(pixels, [table["TRUE_X"], table["TRUE_Y"]], atol=1e-4)
    ids = [*crowded.galaxies["COADD_OBJECT_ID"], *crowded.stars["COADD_OBJECT_ID"]]
    assert len(set(ids)) == len(ids)


def test_one_seed_gives_the_same_sources_in_other_conditions(tmp_path):
    one = Tile(tmp_path / "one", galaxies=8)
    other = Tile(tmp_path / "other", galaxies=8, seeing_arcsec=0.5, depth=23, psf_profile="gaussians")
    for name in ("TRUE_X", "MAG_AUTO_R", "TRUE_LTG"):
        np.testing.assert_array_equal(one.galaxies[name], other.galaxies[name])
        np.testing.assert_array_equal(one.stars[name], other.stars[name])


def test_the_command_with_workers_writes_what_python_does_without(tmp_path):
    options = {"tiles": 2, "size": 200, "galaxies": 3, "stars": 20, "depth": 24, "seed": 5}
    faintmorph.mock(tmp_path / "one", seeing_arcsec=1.5, psf_profile="kolmogorov", workers=1, **options)
    words = [f"--{name}={value}" for name, value in options.items()]
    done = run("mock", "-o", tmp_path / "two", "--seeing=1.5", "--psf-profile=kolmogorov", "--workers=2", *words)
    assert done.returncode == 0, done.stderr
    files = list((tmp_path / "one").rglob("*.fits*"))
    assert len(files) == 8
    for file in files:
        assert file.read_bytes() == (tmp_path / "two" / file.relative_to(tmp_path / "one")).read_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seeing_arcsec": 0.4}, "--seeing must be from 0.5 to 2.5"),
        ({"seeing_variation": -0.1}, "--seeing-variation must"),
        ({"psf_profile": "airy"}, "kolmogorov"),
        ({"depth": float("nan")}, "--depth must"),
        ({"stars": -1}, "--stars must"),
        ({"crowding": -1}, "--crowding must"),
        ({"crowding": 2, "galaxies": 5}, "--galaxies of 6 or more"),
    ],
)
def test_bad_settings_are_refused(tmp_path, options, message):
    with pytest.raises(faintmorph.SettingError, match=message):
        faintmorph.mock(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
