"""Where the PSF comes from, and in what order."""

import numpy as np
import pytest
from astropy.io import fits
from helpers import tan, tile_of, write
from starfields import SCALE, star_image, starry_field

import faintmorph
from faintmorph.images.opening import open_tile
from faintmorph.inference.status import Status
from faintmorph.measure.psf import Psf
from faintmorph.measure.seeing import Origin, Seeing

STARRY, X, Y = starry_field(3.6)
STARLESS = starry_field(3.6, count=0)[0]
#: Each source, from the most trusted, with the FWHM in pixels that it is given here and its words in the summary.
SOURCES = {
    "option": (3.0, "given by --psf."),
    "column": (3.15, "given by --psf-column."),
    "extension": (3.3, "PSF extensions or files"),
    "file": (3.45, "PSF extensions or files"),
    "map": (4.4, "seeing maps"),
    "stars": (3.6, "measured from the images' stars"),
    "card": (4.1, "header card"),
    "profile": (1 / SCALE, "only assumed"),
}


def legacy_psfsize(fwhm):
    """The FWHM, in arcsec, of the Gaussian that has the noise-equivalent area of this Moffat profile."""
    return 2.3548 * SCALE * np.sqrt(1 / np.sum(star_image(fwhm, 101) ** 2) / (4 * np.pi))


def psfs_of(folder, x=100, y=30):
    with open_tile(tile_of(folder)) as image:
        return Seeing(image).at(x, y)


@pytest.mark.parametrize("best", SOURCES)
def test_the_best_source_is_used_and_named(tmp_path, capsys, best):
    names = list(SOURCES)
    fwhm = {name: SOURCES[name][0] for name in names[names.index(best) :]}
    image = STARRY if "stars" in fwhm else STARLESS
    cards = {"SEEING": fwhm["card"] * SCALE} if "card" in fwhm else {}
    path = write(tmp_path / "field-image-r.fits", image, **tan(image.shape), **cards)
    if "extension" in fwhm:
        fits.append(path, star_image(fwhm["extension"]), fits.Header({"EXTNAME": "PSF"}))
    if "file" in fwhm:
        write(tmp_path / "field-psf-r.fits", star_image(fwhm["file"]))
    if "map" in fwhm:
        write(tmp_path / "field-psfsize-r.fits", np.full(image.shape, legacy_psfsize(fwhm["map"]), np.float32))
    table = faintmorph.classify(
        tmp_path,
        catalog={"x": X, "y": Y, "seeing": np.full(4, SOURCES["column"][0] * SCALE)},
        psf=fwhm["option"] * SCALE if "option" in fwhm else None,
        psf_column="seeing" if "column" in fwhm else None,
        progress=True,
    )
    assert table["PSF_FWHM"].unit == "arcsec"
    np.testing.assert_allclose(table["PSF_FWHM"], fwhm[best] * SCALE, rtol=0.01)
    assert list(table["STATUS"] & Status.PSF_ASSUMED > 0) == [best == "profile"] * 4
    assert SOURCES[best][1] in "".join(capsys.readouterr())


def test_each_band_has_its_own_stars_psf(tmp_path):
    for seed, (band, fwhm) in enumerate({"g": 4.4, "r": 3.6, "i": 3.0}.items()):
        noise = np.random.default_rng(seed).normal(0, 1, STARRY.shape)
        write(tmp_path / f"a_{band}.fits", starry_field(fwhm)[0] + noise)
    found = psfs_of(tmp_path)
    assert [each.psf.fwhm for each in found] == pytest.approx([4.4, 3.6, 3.0], rel=0.02)
    assert all(each.origin == Origin.STARS and each.exact for each in found)


def test_a_psf_cube_goes_by_its_band_names(tmp_path):
    path = write(tmp_path / "a.fits", np.stack([STARLESS] * 2), BANDS="gr")
    fits.append(path, np.stack([star_image(3), star_image(4)]), fits.Header({"EXTNAME": "PSF", "BANDS": "rg"}))
    assert [each.psf.fwhm for each in psfs_of(tmp_path)] == pytest.approx([4, 3], rel=0.01)


def test_an_oversampled_psf_extension_is_rescaled(tmp_path):
    path = write(tmp_path / "a.fits", STARLESS, **tan(STARLESS.shape))
    fits.append(path, star_image(8, 81), fits.Header({"EXTNAME": "PSF", "PIXSCALE": SCALE / 2}))
    assert psfs_of(tmp_path)[0].psf.fwhm == pytest.approx(4, rel=0.01)


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_an_empty_psf_extension_leaves_it_to_the_stars(tmp_path, value):
    fits.append(write(tmp_path / "a.fits", STARRY), np.full((25, 25), value), fits.Header({"EXTNAME": "PSF"}))
    assert psfs_of(tmp_path)[0].origin == Origin.STARS


def test_a_seeing_map_is_read_at_each_place_and_its_gaps_are_passed_over(tmp_path):
    write(tmp_path / "a-image-r.fits", STARRY, **tan(STARRY.shape))
    sizes = np.zeros(STARRY.shape, np.float32)
    sizes[:, :80], sizes[:, 80:176] = legacy_psfsize(3), legacy_psfsize(5)
    fits.CompImageHDU(sizes).writeto(tmp_path / "a-psfsize-r.fits.fz")
    found = [psfs_of(tmp_path, x)[0] for x in (30, 130, 230)]
    assert [each.origin for each in found] == [Origin.SEEING_MAP, Origin.SEEING_MAP, Origin.STARS]
    assert [each.psf.fwhm for each in found] == pytest.approx([3, 5, 3.6], rel=0.02)


@pytest.mark.parametrize(
    ("cards", "fwhm"),
    [
        ({"SEEING": 4 * SCALE}, 4),
        ({"SEEING": (4, "[pixels] median FWHM")}, 4),
        ({"FWHM": (4 * SCALE, "arcsec")}, 4),
        ({"SEEING": 4 * SCALE, "PSFBETA": 0.5}, 4),
        ({"SEEING": 4 * SCALE, "PSFBETA": 1e9}, 4),
        ({"FWHM": 4}, None),
        ({"SEEING": -1}, None),
        ({"SEEING": 999}, None),
        ({"SEEING": 0.001}, None),
        ({"SEEING": "good"}, None),
    ],
)
def test_a_header_card_counts_if_its_unit_is_known_and_its_value_possible(tmp_path, cards, fwhm):
    header = fits.Header()
    header.update(tan(STARLESS.shape) | cards)
    fits.writeto(tmp_path / "a.fits", STARLESS, header)
    found = psfs_of(tmp_path)[0]
    assert found.origin == (Origin.HEADER if fwhm else Origin.ASSUMED)
    assert found.psf.fwhm == pytest.approx(fwhm or 1 / SCALE)
    assert not found.exact


@pytest.mark.parametrize(("scale", "fwhm"), [(None, 3.5), (0.03, 6.0), (2.0, 2.0)])
def test_the_assumed_psf_suits_the_pixels_of_an_unknown_survey(tmp_path, scale, fwhm):
    write(tmp_path / "a.fits", STARLESS, **(tan(STARLESS.shape, scale=scale) if scale else {}))
    assert psfs_of(tmp_path)[0].psf.fwhm == pytest.approx(fwhm)


@pytest.mark.parametrize("sky", [0.0, 0.001, 5.0, -0.01])
def test_a_stars_image_may_have_sky_and_need_not_be_centred(sky):
    found, truth = Psf.from_image(star_image(4, 61)[8:, :-5] + sky), Psf.moffat(4)
    assert (found.fwhm, found.half_light_radius) == pytest.approx((4, truth.half_light_radius), rel=0.01)
