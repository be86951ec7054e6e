"""Sérsic (1968) profiles, drawn through a PSF. Lengths are in pixels.

They are drawn in Fourier space, where a steep core needs no finer pixels. The image is periodic, so light that leaves
one side comes back on the other: leave room for the wings.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import fft, special

from faintmorph.measure.psf import Psf
from faintmorph.measure.radial import TABLE_RADII, draw_radial

INDEX_LIMITS = (0.3, 8.0)

_LOG_INDICES = np.log(np.geomspace(INDEX_LIMITS[0], INDEX_LIMITS[1], 64))
_HANKEL_RADII = np.geomspace(1e-9, 1e9, 4096)  # so wide that the fast transform's wrapping round does no harm
_UNDERSAMPLED_FWHM = 2.3


class Sersic(NamedTuple):
    """I(r) ~ exp(-b (r / radius)^(1 / n)), where b puts half of the light within `radius`."""

    n: float  #: the Sérsic index
    radius: float  #: along the major axis
    axis_ratio: float = 1.0
    angle: float = 0.0  #: of the major axis, in radians from +x towards +y
    flux: float = 1.0

    def transfer(self, ky: np.ndarray, kx: np.ndarray) -> np.ndarray:
        """Its Fourier transform (ky, kx), at float32 frequencies in radians a pixel."""
        row, fraction = _row_of(self.n)
        lower, upper = transform_tables()[row : row + 2]
        table = np.float32(self.flux * (1 - fraction)) * lower + np.float32(self.flux * fraction) * upper
        major, minor = self.radius**2, (self.radius * self.axis_ratio) ** 2
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        form = (major * cos**2 + minor * sin**2, (major - minor) * cos * sin, major * sin**2 + minor * cos**2)
        return draw_radial(table, form, ky, kx)


class Knots(NamedTuple):
    """Round Gaussian blobs, as parallel arrays. Their positions are from the galaxy's centre."""

    x: np.ndarray
    y: np.ndarray
    sigma: np.ndarray
    flux: np.ndarray

    def transfer(self, ky: np.ndarray, kx: np.ndarray) -> np.ndarray:
        """Their Fourier transform (ky, kx). Each is a function of ky times one of kx, so the sum is one product."""
        along_y = _blob_transfer(ky, self.y, self.sigma) * self.flux.astype(np.float32)
        return along_y @ _blob_transfer(kx, self.x, self.sigma).T


def _blob_transfer(k: np.ndarray, position: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    phase, width = np.outer(k, position.astype(np.float32)), np.outer(k, sigma.astype(np.float32))
    return np.exp(-0.5 * np.minimum(width**2, 40)) * (np.cos(phase) - 1j * np.sin(phase))


def sersic_b(index: np.ndarray | float) -> np.ndarray:
    """The b of a Sérsic profile."""
    return special.gammaincinv(2 * index, 0.5)


@cache
def transform_tables() -> np.ndarray:
    """The transforms (index, frequency) of round profiles of unit flux and radius, by fast Hankel transforms."""
    index, radii = np.exp(_LOG_INDICES)[:, None], _HANKEL_RADII
    b, step = sersic_b(index), math.log(radii[1] / radii[0])
    light = radii * np.exp(-b * radii ** (1 / index))
    total = index * special.gamma(2 * index) / b ** (2 * index)  # the integral of that over the radius
    # The frequencies of the result are the inverses of the radii, which are the same numbers.
    transforms = fft.fht(light / total, step, mu=0) / radii
    tables = np.ones((len(index), len(TABLE_RADII)), np.float32)
    for table, transform in zip(tables, transforms, strict=True):
        table[1:] = np.interp(np.log(TABLE_RADII[1:]), np.log(radii), transform)
    return tables


def _row_of(index: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """The row of `transform_tables` below an index, and how far the index lies towards the next."""
    place = np.interp(np.log(index), _LOG_INDICES, np.arange(len(_LOG_INDICES)))
    row = np.minimum(place, len(_LOG_INDICES) - 2).astype(int)
    return row, place - row


def round_transform(index: np.ndarray, frequency: np.ndarray) -> np.ndarray:
    """The transform of round profiles of unit flux and radius, for arrays that broadcast together."""
    tables, (row, up) = transform_tables(), _row_of(index)
    place = np.minimum(np.sqrt(frequency / TABLE_RADII[1]), len(TABLE_RADII) - 1.001)
    column = place.astype(int)
    lower, upper = (
        tables[at, column] + (place - column) * (tables[at, column + 1] - tables[at, column]) for at in (row, row + 1)
    )
    return lower + up * (upper - lower)


@cache
def _frequencies(side: int, oversampling: int) -> tuple[np.ndarray, np.ndarray]:
    count, step = side * oversampling, 1 / (2 * np.pi * oversampling)
    return fft.fftfreq(count, step).astype(np.float32), fft.rfftfreq(count, step).astype(np.float32)


def render(
    parts: Sequence[Sersic | Knots], psf: Psf, side: int, centre: tuple[float, float], *, aliased: bool = True
) -> np.ndarray:
    """A float32 image (side, side) of a galaxy whose centre is at (x, y). With no parts, it is a star of unit flux.

    An undersampled PSF is drawn on a finer grid and then sampled, as a camera would, unless `aliased` is false.
    """
    oversampling = 2 if aliased and psf.fwhm < _UNDERSAMPLED_FWHM else 1
    ky, kx = _frequencies(side, oversampling)
    spectrum = psf.transfer(ky, kx)
    if parts:
        spectrum = spectrum * sum(part.transfer(ky, kx) for part in parts)
    spectrum = spectrum * np.exp(-1j * ky * centre[1])[:, None] * (np.exp(-1j * kx * centre[0]) * oversampling**2)
    return np.ascontiguousarray(fft.irfft2(spectrum, (len(ky), len(ky)))[::oversampling, ::oversampling], np.float32)
