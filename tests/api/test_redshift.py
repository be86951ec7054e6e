"""The `redshift` verb, as a function and as a command."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from helpers import run, sersic, write
from redshifting_helpers import galaxy, write_gri_stamp

import faintmorph
from faintmorph import FaintmorphError
from faintmorph.measure.sources import measure_band
from faintmorph.redshifting import Moffat, Noise


@pytest.fixture(scope="module")
def stamp(tmp_path_factory):
    return write_gri_stamp(tmp_path_factory.mktemp("stamp") / "in.fits")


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


@pytest.mark.parametrize(
    ("options", "sigma"), [({}, 3), ({"setting": "paper"}, 3), ({"to": "des"}, 3.5), ({"noise": Noise(9)}, 9)]
)
def test_the_copys_noise(stamp, options, sigma):
    copy = faintmorph.redshift(stamp, z0=0.05, z=0.3, type="ltg", size=200, seed=1, **options)
    assert copy.data[1, :60].std() == pytest.approx(sigma, rel=0.06)


def test_the_command_writes_a_stamp_with_the_right_flux_and_wcs(stamp, tmp_path):
    options = ["--z0", 0.05, "--mag", 20, "--type", "etg", "--no-noise", "--to", "rubin"]
    done = run("redshift", stamp, *options, "-o", tmp_path / "o.fits", "--plot", tmp_path / "o.png")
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
    assert measure_band(copy.data).radius * 0.263 == pytest.approx(2.0, rel=0.05)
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


def test_the_command_copies_a_sample_and_lists_what_it_skips(stamp, tmp_path):
    broken = tmp_path / "broken.fits"
    broken.write_text("not FITS")
    Table({"file": [str(stamp), str(broken)], "ltg": [1, 0]}).write(tmp_path / "labels.csv")
    done = run("redshift", tmp_path / "labels.csv", "--copies", "-o", tmp_path / "out")
    skipped, summary = done.stdout.splitlines()
    assert skipped.startswith(f"{broken}: ")
    assert summary == f"Wrote 2 copies and their labels to {tmp_path / 'out'}"


def test_copies_refuses_a_redshift(tmp_path):
    done = run("redshift", tmp_path / "labels.csv", "--copies", "--z", 0.3, "-o", tmp_path / "out")
    assert done.returncode == 1
    assert done.stderr.strip().endswith("does not take z")
