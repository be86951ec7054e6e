"""Small images and commands for the tests."""

import subprocess
import sys

import galsim
import numpy as np
from astropy.coordinates import SkyCoord
from astropy.io import fits
from scipy.ndimage import zoom

import faintmorph
from faintmorph.images.files import find_groups
from faintmorph.images.tiles import describe
from faintmorph.inference.output_kinds import Measurements

COMMAND = [sys.executable, "-m", "faintmorph"]
ANSWERS = ["MP_LTG", "MP_EdgeOn", "P3_LTG", "FLAG_LTG", "FLAG_EdgeOn", "SNR", "STATUS"]
COLUMNS = (
    "COADD_OBJECT_ID RA DEC MAG_AUTO_R FLUX_RADIUS_R P1_LTG P2_LTG P3_LTG P4_LTG P5_LTG MP_LTG P1_EdgeOn P2_EdgeOn "
    "P3_EdgeOn P4_EdgeOn P5_EdgeOn MP_EdgeOn FLAG_LTG FLAG_EdgeOn SNR TILE STATUS X Y PSF_FWHM CLASS ETG_PRIOR "
    "EDGE_ON_PRIOR T_TYPE T_TYPE_LO T_TYPE_HI SERSIC_N SERSIC_N_LO SERSIC_N_HI SERSIC_RE SERSIC_RE_LO SERSIC_RE_HI "
    "AXIS_RATIO AXIS_RATIO_LO AXIS_RATIO_HI POSITION_ANGLE"
)

#: One real spiral, in images/one-spiral-three-surveys: each survey's files, with a mode that suits them.
SPIRAL = {"COADD_OBJECT_ID": [1], "RA": [27.95207], "DEC": [0.26385], "MAG_AUTO_R": [14.0], "FLUX_RADIUS_R": [39.0]}
SPIRAL_RUNS = [
    ("DES", {"catalog": SPIRAL}),
    ("PS1", {"catalog": SPIRAL}),
    ("DES", {"detect": True}),
    ("SDSS", {"stamps": True}),
]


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


#: A clean disc galaxy in three bands, the header cards of its files, and its row in a catalogue.
BANDS = {band: sersic(seed=seed, flux=flux) for seed, (band, flux) in enumerate({"g": 1e5, "r": 2e5, "i": 3e5}.items())}
CARDS = {"MAGZERO": 30.0, **tan((101, 101))}
ROW = {"id": [1], "ra": [150.0], "dec": [2.0], "r50_arcsec": [1.75], "mag": [17.0]}


def write_bands(folder, name="gal_{}.fits", **cards):
    """Write `BANDS`, one file for each."""
    for band, image in BANDS.items():
        write(folder / name.format(band), image, **CARDS, **cards)
    return folder


def write_on_two_grids(folder, angle, mirror, scale):
    """An edge-on disc at `ROW`, whose i band is turned, perhaps mirrored, and has another pixel scale than r."""
    write(folder / "a_r.fits", sersic(q=0.15, angle=0, radius=5), **tan((101, 101)))
    ratio = 0.263 / scale
    turned = sersic(q=0.15, angle=angle if mirror else -angle, radius=5 * ratio, fwhm=3.6 * ratio, side=120, flux=6e5)
    write(folder / "a_i.fits", turned, **tan((120, 120), scale=scale, angle=angle, mirror=mirror))
    return folder


def galactic_cards():
    """A WCS in Galactic coordinates, centred on `ROW`."""
    centre = SkyCoord(150, 2, unit="deg").galactic
    return tan((101, 101), centre.l.deg, centre.b.deg) | {"CTYPE1": "GLON-TAN", "CTYPE2": "GLAT-TAN"}


def giant():
    """An elliptical galaxy on a stamp of 2,415 pixels a side."""
    image = zoom(sersic(4, 14, side=161, flux=5e6), 15, order=1)
    return image + np.random.default_rng(0).normal(0, 3, image.shape)


def awkward_tile(folder):
    """Write a tile with six things in a row, at Dec 2, and return the RA of each.

    They are a disc, blank sky, a masked disc, a star, a very faint disc, and a disc with no weight.
    """
    image = np.hstack(
        [sersic(), sersic(flux=0), sersic(), sersic(None, flux=1e5), sersic(flux=300, radius=2), sersic()]
    )
    mask, weight = np.zeros(image.shape, np.int32), np.ones(image.shape, np.float32)
    mask[42:59, 244:261] = 1
    weight[30:70, 535:575] = 0
    header = fits.Header(list(tan(image.shape).items()))
    header["TILENAME"] = "DES1000+0200"
    layers = [fits.CompImageHDU(data, header, name) for data, name in ((image, "SCI"), (mask, "MSK"), (weight, "WGT"))]
    fits.HDUList([fits.PrimaryHDU(), *layers]).writeto(folder / "t_r.fits.fz")
    return [150 - (50 + 101 * n - 302.5) * 0.263 / 3600 / np.cos(np.radians(2)) for n in range(6)]


def measured(snr):
    """Galaxies of these S/N, whose stamps were neither scaled nor turned."""
    return Measurements(np.array(snr), np.ones(len(snr)), np.tile(np.eye(2), (len(snr), 1, 1)))


def tile_of(path):
    """The first tile in a file or a folder."""
    return describe(find_groups([path])[0])[0]


def same_answers(one, other, atol=0.0):
    assert len(one) == len(other)
    for name in ANSWERS:
        left, right = (np.ma.filled(np.ma.asarray(table[name], float), np.nan) for table in (one, other))
        np.testing.assert_allclose(left, right, rtol=10 * atol, atol=atol, err_msg=name)


def at_equal_shares(catalogue):
    """The catalogue for equal classes, which is what a balanced accuracy is of."""
    return faintmorph.reweight(catalogue, etg_share=0.5, edge_on_share=0.5)


def balanced_accuracy(flags, truth, scheme="ltg"):
    """An unclassified galaxy counts as wrong."""
    flags, truth = np.asarray(flags), np.asarray(truth)
    called = np.where(flags < 0, -1, flags % 2 if scheme == "ltg" else flags > 0)
    return np.mean([np.mean(called[truth == kind] == kind) for kind in (0, 1)])
