"""Small images and commands for the tests."""

import subprocess
import sys

import galsim
import numpy as np
from astropy.io import fits

COMMAND = [sys.executable, "-m", "faintmorph"]
ANSWERS = ["MP_LTG", "MP_EdgeOn", "P3_LTG", "FLAG_LTG", "FLAG_EdgeOn", "SNR", "STATUS"]


def run(*arguments):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=200)


def sersic(
    n=1.0, radius=6.0, q=0.7, *, side=101, flux=2e5, fwhm=3.6, beta=3.0, noise=3.0, angle=30, seed=0, offset=(0, 0)
):
    """A galaxy in DES-like counts, or with `n=None` a star."""
    profile = galsim.Moffat(beta, fwhm=fwhm)
    if n is not None:
        galaxy = galsim.Sersic(n, half_light_radius=radius).shear(q=q, beta=angle * galsim.degrees)
        profile = galsim.Convolve(galaxy, profile)
    image = profile.withFlux(flux).drawImage(nx=side, ny=side, scale=1, method="no_pixel", offset=offset).array
    return (image + np.random.default_rng(seed).normal(0, noise, image.shape)).astype(np.float32)


def tan(shape, ra=150.0, dec=2.0, scale=0.263, angle=0.0, mirror=False):
    """WCS cards with (ra, dec) at the centre of an image."""
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    cd = np.array([[-cos, sin], [sin, cos]]) @ np.diag([-1 if mirror else 1, 1]) * scale / 3600
    cards = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": ra, "CRVAL2": dec}
    cards |= {"CRPIX1": (shape[-1] + 1) / 2, "CRPIX2": (shape[-2] + 1) / 2}
    return cards | {f"CD{i + 1}_{j + 1}": cd[i, j] for i, j in np.ndindex(2, 2)}


def write(path, data, **cards):
    path.parent.mkdir(parents=True, exist_ok=True)
    fits.writeto(path, data, fits.Header(list(cards.items())))
    return path


def same_answers(one, other, atol=0.0):
    assert len(one) == len(other)
    for name in ANSWERS:
        left, right = (np.ma.filled(np.ma.asarray(table[name], float), np.nan) for table in (one, other))
        np.testing.assert_allclose(left, right, rtol=10 * atol, atol=atol, err_msg=name)


def balanced_accuracy(flags, truth, scheme="ltg"):
    """An unclassified galaxy counts as wrong."""
    flags, truth = np.asarray(flags), np.asarray(truth)
    called = np.where(flags < 0, -1, flags % 2 if scheme == "ltg" else flags > 0)
    return np.mean([np.mean(called[truth == kind] == kind) for kind in (0, 1)])
