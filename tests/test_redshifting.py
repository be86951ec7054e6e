"""Redshifting, with GalSim as the oracle."""

import galsim
import numpy as np
import pytest
import torch
from astropy.cosmology import Planck18
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from helpers import run, sersic, tan, write
from hypothesis import given
from hypothesis import strategies as st

import faintmorph
from faintmorph import FaintmorphError
from faintmorph.measure.petrosian import half_light_radius, measure_galaxy
from faintmorph.redshifting import Camera, ImagePsf, Moffat, Noise, Track, copy_sample, measure_noise, transform
from faintmorph.redshifting.fourier import noise_field
from faintmorph.samples.loading import load_observation
from faintmorph.samples.standard_copies import standard_copies

DES = Camera(Moffat(0.96, 2), 0.263)
CARDS = {"BANDS": "gri", "MAGZERO": 30.0, **tan((201, 201), angle=25, mirror=True)}


def galaxy(n=1.0, **options):
    return sersic(n, **{"radius": 14, "side": 201, "fwhm": 0.96 / 0.263, "beta": 2, "noise": 0, "flux": 4e5, **options})


@pytest.fixture(scope="module")
def stamp(tmp_path_factory):
    cube = np.stack([galaxy(fwhm=fwhm / 0.263, noise=3, seed=seed) for seed, fwhm in enumerate((1.12, 0.96, 0.88))])
    return write(tmp_path_factory.mktemp("stamp") / "in.fits", cube, **CARDS)


def with_galsim(image, shrink, gain, source, target, shape):
    exact = galsim.GSParams(maxk_threshold=1e-5, kvalue_accuracy=1e-7)
    before, after = (
        galsim.Moffat(each.psf.beta, fwhm=each.psf.fwhm_arcsec, gsparams=exact) for each in (source, target)
    )
    seen = galsim.InterpolatedImage(
        galsim.Image(np.array(image, float), scale=source.pixel_scale_arcsec), calculate_maxk=False
    )
    moved = galsim.Convolve(seen, galsim.Deconvolve(before)).dilate(shrink) * gain
    return (
        galsim.Convolve(moved, after)
        .drawImage(nx=shape[1], ny=shape[0], scale=target.pixel_scale_arcsec, method="no_pixel")
        .array
    )


def agrees_with_galsim(image, shrink, source=DES, target=DES):
    ours = transform(image[None], shrink=shrink, gain=0.1, source=source, target=target)[0]
    theirs = with_galsim(image, shrink, 0.1, source, target, ours.shape).astype(np.float32)
    assert ours.sum() == pytest.approx(theirs.sum(), rel=0.005)
    assert np.abs(ours - theirs).max() < 0.01 * theirs.max()
    centre = [(length - 1) / 2 for length in ours.shape[::-1]]
    assert half_light_radius(ours, *centre, 0)[0] == pytest.approx(half_light_radius(theirs, *centre, 0)[0], rel=0.01)


@pytest.mark.parametrize(("n", "side", "shrink"), [(1, 201, 0.8), (4, 200, 0.45), (4, 121, 0.3), (1, 300, 0.15)])
def test_mock_galaxies_agree_with_galsim(n, side, shrink):
    agrees_with_galsim(galaxy(n, side=side, offset=(1.3, -0.6))[:, 3:], shrink)


@pytest.mark.parametrize(
    "target", [Camera(Moffat(0.8, 3.5), 0.2), Camera(Moffat(0.9, 4), 0.55)], ids=["finer", "undersampled"]
)
def test_another_camera_agrees_with_galsim(target):
    agrees_with_galsim(galaxy(4), 0.3, Camera(Moffat(1.4, 2), 0.396), target)


@pytest.mark.parametrize(
    "name",
    [
        "images/one-spiral-three-surveys/DES_r.fits",
        "images/efigi-linear/PGC0000243_r.fits",
        "labelled/linear/images/des-lens-22.fits",
        "labelled/linear/images/Plate0556_MJD51991_Fiber236_r.fits",
    ],
)
@pytest.mark.parametrize("shrink", [0.7, 0.35])
def test_real_galaxies_agree_with_galsim(real, name, shrink):
    data = fits.getdata(real / name)
    agrees_with_galsim((data[1] if data.ndim == 3 else data).astype(np.float32), shrink)


def test_a_lopsided_image_psf_is_taken_out_and_put_in():
    def star(g1):
        return galsim.Moffat(3, fwhm=3.6).shear(g1=g1, g2=0.05).shift(g1 * 4, 0)

    def draw(profile, side):
        return profile.drawImage(nx=side, ny=side, scale=1, method="no_pixel").array

    disc = galsim.Exponential(half_light_radius=10)
    before, after = (Camera(ImagePsf(draw(star(g1), 61), 1.0), 1.0) for g1 in (0.1, -0.1))
    ours = transform(
        draw(galsim.Convolve(disc, star(0.1)), 160)[None], shrink=0.3, gain=1, source=before, target=after
    )[0]
    expected = draw(galsim.Convolve(disc.dilate(0.3), star(-0.1)), 48)
    assert np.abs(ours - expected).max() < 0.005 * expected.max()


def test_torch_and_a_batch_give_what_numpy_gives_singly():
    images, shrink, fwhm = np.stack([galaxy(1), galaxy(4)]), np.array([0.3, 0.5]), np.array([0.9, 1.2])
    options = {"gain": 0.1, "source": DES, "shape": (64, 64)}
    batch = transform(torch.from_numpy(images), shrink=shrink, target=Camera(Moffat(fwhm, 2), 0.263), **options)
    for at in range(2):
        single = transform(
            images[at : at + 1], shrink=shrink[at], target=Camera(Moffat(fwhm[at], 2), 0.263), **options
        )[0]
        assert np.abs(batch[at].numpy() - single).max() < 1e-3 * single.max()
    noisy = {
        "shrink": shrink,
        "gain": 0.1,
        "source": Camera(DES.psf, 0.263, Noise(3)),
        "target": Camera(DES.psf, 0.263, Noise(3, 0.2)),
    }
    both = [transform(each, rng=np.random.default_rng(0), **noisy) for each in (images, torch.from_numpy(images))]
    np.testing.assert_allclose(both[0], both[1].numpy(), atol=0.02)


K_PLUS_E = {
    0.2: [(0.36, 0.02, -0.03), (0.16, 0.03, 0.04)],
    0.4: [(1.02, 0.14, -0.08), (0.46, 0.07, 0.06)],
    0.6: [(1.37, 0.57, -0.06), (0.46, 0.25, 0.08)],
    0.8: [(1.99, 1.01, 0.08), (0.36, 0.52, 0.11)],
}


@pytest.mark.parametrize("z", K_PLUS_E)
def test_k_plus_e_reference_values(z):
    ours = [[Track(0.08, kind).k_plus_e(z, band) for band in "gri"] for kind in ("etg", "ltg")]
    np.testing.assert_allclose(ours, K_PLUS_E[z], atol=0.05)


@pytest.mark.parametrize("filters", ["sdss", "hsc", "lsst"])
def test_other_filter_sets_are_near_decams(filters):
    assert Track(0.08, "etg", filters).k_plus_e(0.6, "r") == pytest.approx(0.57, abs=0.2)


def test_equations_1_and_2_with_a_users_table_and_cosmology(tmp_path):
    (tmp_path / "ke.csv").write_text("z,F814W_etg\n0,0\n1,2\n")
    track = Track(0.1, "etg", tmp_path / "ke.csv", cosmology=Planck18)
    assert track.shrink(0.5) == pytest.approx(np.divide(*Planck18.angular_diameter_distance([0.1, 0.5]).value))
    assert track.dimming(0.5, "F814W") == pytest.approx((Planck18.distmod(0.5) - Planck18.distmod(0.1)).value + 0.8)


@given(
    z0=st.floats(0.01, 0.2), magnitude=st.floats(13, 18), side=st.floats(40, 900), kind=st.sampled_from(["etg", "ltg"])
)
def test_z_max_reaches_one_limit_and_passes_none(z0, magnitude, side, kind):
    track = Track(z0, kind)
    z = track.z_max(magnitude, side)
    assert max(magnitude + track.dimming(z, "r") - 22.5, 32 - side * track.shrink(z), z - 1) == pytest.approx(
        0, abs=1e-6
    )


@pytest.mark.parametrize("noise", [True, False])
def test_z0_changes_nothing(stamp, noise):
    same = faintmorph.redshift(stamp, z0=0.1, z=0.1, type="ltg", noise=noise)
    np.testing.assert_allclose(same.data, fits.getdata(stamp), atol=0.05)


def test_two_steps_equal_one(stamp, tmp_path):
    options = {"type": "etg", "noise": False}
    faintmorph.redshift(stamp, tmp_path / "half.fits", z0=0.05, z=0.1, **options)
    two = faintmorph.redshift(tmp_path / "half.fits", z0=0.1, z=0.25, size=45, **options).data
    one = faintmorph.redshift(stamp, z0=0.05, z=0.25, size=45, **options).data
    assert np.abs(two - one).max() < 0.003 * one.max()


@pytest.mark.parametrize("shrink", [0.97, 0.8, 0.3])
@pytest.mark.parametrize(
    ("before", "after"), [(Noise(3), Noise(3)), (Noise(3, 0.3), Noise(3, 0.3)), (Noise(2), Noise(5, 0.4))]
)
def test_the_noise_has_the_level_asked_for(shrink, before, after):
    rng = np.random.default_rng(0)
    cameras = {"source": Camera(DES.psf, 0.263, before), "target": Camera(DES.psf, 0.263, after)}
    sky = transform(noise_field(before, (6, 200, 200), rng), shrink=shrink, gain=shrink**2, rng=rng, **cameras)
    assert sky.std() == pytest.approx(after.sigma, rel=0.02)
    assert np.mean(sky[..., 1:] * sky[..., :-1]) / sky.var() == pytest.approx(after.correlation, abs=0.05)


def test_noise_is_measured_beside_a_galaxy():
    found = measure_noise(galaxy() + noise_field(Noise(4, 0.3), (1, 201, 201), np.random.default_rng(0))[0])
    assert (found.sigma, found.correlation) == (pytest.approx(4, rel=0.04), pytest.approx(0.3, abs=0.04))


@pytest.mark.parametrize(
    ("options", "sigma"), [({}, 3), ({"setting": "paper"}, 3), ({"to": "des"}, 3.5), ({"noise": Noise(9)}, 9)]
)
def test_the_copys_noise(stamp, options, sigma):
    copy = faintmorph.redshift(stamp, z0=0.05, z=0.3, type="ltg", size=200, seed=1, **options)
    assert copy.data[1, :60].std() == pytest.approx(sigma, rel=0.06)


def test_the_command_writes_a_stamp_with_the_right_flux_and_wcs(stamp, tmp_path):
    done = run(
        "redshift",
        stamp,
        "--z0",
        0.05,
        "--mag",
        20,
        "--type",
        "etg",
        "--no-noise",
        "--to",
        "rubin",
        "-o",
        tmp_path / "o.fits",
        "--plot",
        tmp_path / "o.png",
    )
    assert done.returncode == 0, done.stderr
    data, header = fits.getdata(tmp_path / "o.fits", header=True)
    assert (header["BANDS"], header["MAGZERO"], len(data)) == ("gri", 31.4, 3)
    assert 31.4 - 2.5 * np.log10(data[1].sum()) == pytest.approx(20, abs=0.05)
    # A point 30 source pixels along x lands, shrunk, in the same direction on the sky.
    old, new = WCS(fits.getheader(stamp), naxis=2), WCS(header, naxis=2)
    middle = (data.shape[1] - 1) / 2
    np.testing.assert_allclose(
        new.world_to_pixel(old.pixel_to_world(130, 100)), (middle + 30 * 0.263 / 0.2, middle), atol=0.01
    )
    assert (tmp_path / "o.png").stat().st_size > 20_000


def test_by_magnitude_and_size_with_no_calibration():
    image = galaxy(q=1, radius=25, side=301) + 500
    kept = image.copy()
    copy = faintmorph.redshift(image, mag=19, radius_arcsec=2.0, noise=False, target_psf=Moffat(0.6, 4))
    assert 30 - 2.5 * np.log10(copy.data.sum()) == pytest.approx(19, abs=0.03)
    assert measure_galaxy(copy.data).radius * 0.263 == pytest.approx(2.0, rel=0.05)
    np.testing.assert_array_equal(image, kept)


def test_real_sky_goes_behind_the_copy(stamp, tmp_path):
    sky = np.stack([sersic(None, side=60, flux=5e4, offset=(18, 0), seed=seed) for seed in range(3)])
    write(tmp_path / "sky.fits", sky[::-1], BANDS="irg", MAGZERO=27.5, PIXSCALE=0.263)
    options = {"z0": 0.05, "z": 0.3, "type": "ltg", "size": 60}
    behind = (
        faintmorph.redshift(stamp, sky=tmp_path / "sky.fits", **options).data
        - faintmorph.redshift(stamp, noise=False, **options).data
    )
    np.testing.assert_allclose(behind, 10 * sky, atol=0.01)


def test_a_noiseless_image_that_is_mostly_zeros(tmp_path):
    y, x = np.indices((200, 200)) - 99.5
    blob = np.exp(-(x * x + y * y) / 30).astype(np.float32)
    path = write(tmp_path / "a.fits", blob, BANDS="gri", MAGZERO=30.0, PIXSCALE=0.263)
    copy = faintmorph.redshift(path, z0=0.1, z=0.1, type="etg")
    assert (copy.bands, copy.cards["ASSUMED"][0]) == (("r",), "band r")
    np.testing.assert_allclose(copy.data, blob, atol=1e-4)


def test_nan_pixels_are_filled():
    holed = galaxy()
    holed[90:95, 104:112] = np.nan
    options = {
        "z0": 0.05,
        "z": 0.2,
        "type": "ltg",
        "noise": False,
        "bands": "r",
        "zero_point": 30,
        "pixel_scale_arcsec": 0.263,
    }
    np.testing.assert_allclose(
        faintmorph.redshift(holed, **options).data, faintmorph.redshift(galaxy(), **options).data, atol=0.01
    )
    assert np.isnan(holed).sum() == 40


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"z0": 0}, "z0 must be above 0"),
        ({"z": 0.01}, "below z0"),
        ({"z": 4}, "covers z = 0 to 1.5"),
        ({"bands": "Ha"}, "unknown filter 'Ha'"),
        ({"zero_point": None}, "no zero point"),
        ({"pixel_scale_arcsec": None}, "no pixel scale"),
        ({"z": 0.06, "target_psf": Moffat(0.5)}, "sharper than the source"),
        ({"z": None, "mag": 12}, "out of reach"),
        ({"type": "spiral"}, "unknown type"),
    ],
)
def test_bad_settings_name_their_cause(options, message):
    good = {"z0": 0.05, "z": 0.2, "type": "ltg", "bands": "r", "zero_point": 30, "pixel_scale_arcsec": 0.263}
    with pytest.raises(FaintmorphError, match=message):
        faintmorph.redshift(galaxy(), **good | options)


def test_rnd_and_max_copies_of_a_sample(stamp, tmp_path):
    Table({"file": [str(stamp)] * 2, "id": ["a", "b"], "ltg": [1, 1], "edge_on": [0, 0], "z": [0.05, np.nan]}).write(
        tmp_path / "labels.csv"
    )
    copies = copy_sample(tmp_path / "labels.csv", tmp_path / "copies")
    assert list(zip(copies["id"], copies["copy"], strict=True)) == [
        ("a", "rnd"),
        ("a", "max"),
        ("b", "rnd"),
        ("b", "max"),
    ]
    assert 0.05 < copies["z"][0] < copies["z"][1] < 1
    assert copies["mag_r"][2] < copies["mag_r"][3] < 22.5
    farthest = fits.getheader(tmp_path / "copies" / copies["file"][1])
    assert farthest["SHRINK"] * 11.4 * measure_galaxy(fits.getdata(stamp)[1].astype("f4")).radius == pytest.approx(
        32, rel=0.01
    )


@pytest.mark.parametrize(("n", "q"), [(1, 0.2), (1, 0.9), (4, 0.7)])
def test_the_standard_copy_has_its_size_colours_and_noise(n, q):
    source = load_observation(galaxy(n, q=q, radius=9, fwhm=2, beta=3.5))
    pairs = [standard_copies(source, np.random.default_rng(seed)) for seed in range(12)]
    plain, crowded = (np.array([pair[at].pixels for pair in pairs]) for at in (0, 1))
    mean = plain.mean(axis=0)
    np.testing.assert_allclose(mean.sum(axis=(1, 2)), np.array([0.5, 1, 1.5]) * 10**3.6, rtol=0.1)
    assert measure_galaxy(mean.sum(axis=0)).radius == pytest.approx(4, rel=0.04)
    np.testing.assert_allclose(plain.std(axis=0, ddof=1).mean(axis=(1, 2)), [2.9, 3.6, 6.0], rtol=0.04)
    correlations = [np.median([measure_noise(cube[1]).correlation for cube in each]) for each in (plain, crowded)]
    np.testing.assert_allclose(correlations, [0, 0.3], atol=0.07)
    assert crowded[:, 1].mean() > 1.1 * plain[:, 1].mean()
