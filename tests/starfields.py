"""Small fields of stars and galaxies whose PSF is known. Lengths are in pixels."""

import galsim
import numpy as np

SCALE = 0.263  #: arcsec; that of `helpers.tan`
NOISE = 3.0
_CELL = 64


def psf_profile(fwhm=3.6, kind="moffat"):
    """A round PSF of unit flux, which includes the pixel's response."""
    if kind == "moffat":
        return galsim.Moffat(3, fwhm=fwhm)
    if kind == "gaussian":
        return galsim.Gaussian(fwhm=fwhm)
    if kind == "kolmogorov":
        return galsim.Kolmogorov(fwhm=fwhm)
    assert kind == "two gaussians"
    return (galsim.Gaussian(sigma=1) + galsim.Gaussian(sigma=2, flux=0.4)).withFlux(1).dilate(fwhm / 2.4748)


def draw(profile, side=_CELL, offset=(0, 0)):
    return profile.drawImage(nx=side, ny=side, scale=1, method="no_pixel", offset=offset).array


def star_image(fwhm=3.6, side=41):
    return draw(psf_profile(fwhm), side)


def field(sources, *, columns=6, seed=0):
    """These profiles on a grid, with noise, and their 0-based x and y. One may be a function of its position."""
    rng = np.random.default_rng(seed)
    image = rng.normal(0, NOISE, (-(-len(sources) // columns) * _CELL, columns * _CELL)).astype(np.float32)
    positions = []
    for number, source in enumerate(sources):
        bottom, left = (_CELL * at for at in divmod(number, columns))
        offset = rng.uniform(-2, 2, 2)
        x, y = np.array([left, bottom]) + (_CELL - 1) / 2 + offset
        profile = source(x, y) if callable(source) else source
        image[bottom : bottom + _CELL, left : left + _CELL] += draw(profile, offset=offset)
        positions.append((x, y))
    return image, *np.transpose(positions)


def stars(psf, count=8):
    return [psf.withFlux(flux) for flux in np.geomspace(2e5, 8e3, count)]


def discs(psf, count=4):
    shapes = (
        galsim.Exponential(half_light_radius=4 + n % 3).shear(q=0.6, beta=n * galsim.radians) for n in range(count)
    )
    return [galsim.Convolve(shape, psf).withFlux(4e4) for shape in shapes]


def starry_field(fwhm=3.6, *, count=8, seed=0):
    """Four discs and `count` stars, and the x and y of the discs."""
    psf = psf_profile(fwhm)
    image, x, y = field([*discs(psf), *stars(psf, count)], columns=4, seed=seed)
    return image, x[:4], y[:4]
