"""The point-spread function (PSF) as a sum of Gaussians that share one ellipse. Lengths are in pixels.

It is the PSF as seen in the image, with the pixel's own response. Such a sum fits Moffat, Kolmogorov and double
Gaussian profiles alike, and can be drawn on any grid.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from faintmorph.measure.least_squares import non_negative_fit
from faintmorph.measure.moments import Ellipse, covariances, fit_core
from faintmorph.measure.radial import TABLE_RADII, draw_radial
from faintmorph.measure.ranks import median

DEFAULT_BETA = 3.0  #: of the Moffat profile that is assumed where only a FWHM is known
RADIUS_PER_FWHM = 0.6  #: about the half-light radius of a Moffat profile
MIN_BETA = 1.1  #: the flux of a Moffat profile diverges as beta falls to 1

_MOFFAT_GAUSSIANS, _CORE_ITERATIONS = 40, 60
_MIN_LOG_WEIGHT = -25  # keeps products clear of denormal numbers, which are very slow
_FITTED_SIGMAS = 1.4 ** np.arange(-2, 8)  # in units of the core's sigma
#: Edges of the rings in which a profile is measured, in the same units: out to about five FWHM.
_RING_EDGES = np.concatenate([np.arange(0, 3, 0.2), np.geomspace(3, 11, 9)])
#: A ring's error is the lesser of a fraction of the peak and one of its own brightness, down to a floor. The fit then
#: follows the core closely, and the wings without being pulled by diffraction rings.
_CORE_ERROR, _WING_ERROR, _FAINTEST_RING = 0.003, 0.3, 1e-3
_SECOND_SOURCE = 0.2  # of the peak. An image with anything this bright beyond the rings is a field, and not a PSF
_FEWEST_SKY_PIXELS = 20


def moffat_gaussians(beta: Any) -> tuple[np.ndarray, np.ndarray]:
    """The variances and flux fractions, each (n, Gaussian), that make Moffat profiles of unit FWHM with these n betas.

    A Moffat profile is a sum of Gaussians whose inverse variances have a Gamma distribution of order beta - 1. The sum
    is taken over even steps in their logarithm.
    """
    beta = np.reshape(beta, (-1, 1)).astype(float)
    order, core_squared = beta - 1, 1 / (4 * (2 ** (1 / beta) - 1))
    # Beyond these ends the density has fallen to less than exp(-8) of its peak.
    low, high = -8 / order - 4 / np.sqrt(order), np.log1p(6 / np.sqrt(order) + 15 / order)
    log_t = low + (high - low) * np.linspace(0, 1, _MOFFAT_GAUSSIANS)
    weights = np.exp(np.maximum(order * (log_t - np.expm1(log_t)), _MIN_LOG_WEIGHT))
    return core_squared / (2 * order * np.exp(log_t)), weights / weights.sum(axis=1, keepdims=True)


def _gaussian_table(precisions: np.ndarray, heights: np.ndarray) -> np.ndarray:
    exponents = np.maximum(-0.5 * TABLE_RADII[:, None] ** 2 * precisions, _MIN_LOG_WEIGHT)
    return (np.exp(exponents) @ heights).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Profile:
    """A round profile of unit flux, in units of the sigma of the Gaussian that best fits its core."""

    variances: np.ndarray
    fractions: np.ndarray

    @classmethod
    def of_gaussians(cls, variances: np.ndarray, fractions: np.ndarray) -> Profile:
        """The profile of Gaussians with these flux fractions, whose variances are in any unit."""
        core = float(np.exp(fractions @ np.log(variances)))
        for _ in range(_CORE_ITERATIONS):  # the window that matches the core is the one that halves its variance
            windowed = fractions * core / (variances + core)
            core = 2 * np.average(variances * core / (variances + core), weights=windowed)
        return cls(variances / core, fractions)

    def brightness(self, radius: np.ndarray) -> np.ndarray:
        """The flux in unit area at these radii."""
        return np.exp(-0.5 * radius[..., None] ** 2 / self.variances) @ (self.fractions / (2 * np.pi * self.variances))

    @cached_property
    def brightness_table(self) -> np.ndarray:
        """`brightness`, for `draw_radial`."""
        return _gaussian_table(1 / self.variances, self.fractions / (2 * np.pi * self.variances))

    @cached_property
    def transfer_table(self) -> np.ndarray:
        """The Fourier transform, for `draw_radial`."""
        return _gaussian_table(self.variances, self.fractions)

    @cached_property
    def fwhm(self) -> float:
        radii = np.linspace(0, 3, 301)
        brightness = self.brightness(radii)
        return 2 * float(np.interp(-0.5, -brightness / brightness[0], radii))

    @cached_property
    def half_light_radius(self) -> float:
        radii = np.geomspace(0.3, 30, 200)
        return float(np.interp(0.5, 1 - np.exp(-0.5 * radii[:, None] ** 2 / self.variances) @ self.fractions, radii))

    @cached_property
    def noise_equivalent_area(self) -> float:
        """One over the integral of the squared profile."""
        overlaps = 1 / (2 * np.pi * np.add.outer(self.variances, self.variances))
        return float(1 / (self.fractions @ overlaps @ self.fractions))


@lru_cache
def moffat_profile(beta: float = DEFAULT_BETA) -> Profile:
    """The Moffat profile of this beta."""
    variances, fractions = moffat_gaussians(beta)
    return Profile.of_gaussians(variances[0], fractions[0])


def fit_profile(radius: np.ndarray, brightness: np.ndarray) -> Profile:
    """The profile that best fits pixels at these radii. Each ring's median is fitted, so neighbours do not count."""
    order = np.argsort(radius)
    radius, brightness = radius[order].astype(np.float32), brightness[order].astype(np.float32)
    rings = [slice(*ends) for ends in pairwise(np.unique(np.searchsorted(radius, _RING_EDGES)))]
    radii, levels = (np.array([median(values[ring]) for ring in rings]) for values in (radius, brightness))
    envelope = np.maximum(np.maximum.accumulate(levels[::-1])[::-1] / levels.max(), _FAINTEST_RING)
    error = levels.max() * np.minimum(_CORE_ERROR, _WING_ERROR * envelope)
    variances = _FITTED_SIGMAS**2
    design = np.exp(-0.5 * radii[:, None] ** 2 / variances) / variances
    fractions = non_negative_fit(design / error[:, None], levels / error)
    return Profile(variances, fractions / fractions.sum())


class Psf(NamedTuple):
    """A PSF at one place: its profile, stretched to the ellipse of its core."""

    core: Ellipse
    profile: Profile

    @property
    def fwhm(self) -> float:
        """The geometric mean of the full widths at half maximum along the two axes."""
        return self.core.sigma * self.profile.fwhm

    @property
    def half_light_radius(self) -> float:
        return self.core.sigma * self.profile.half_light_radius

    def transformed(self, matrix: np.ndarray) -> Psf:
        """The PSF on a grid to which `matrix` takes a step on this one."""
        return Psf(self.core.transformed(matrix), self.profile)

    def image(self, axis: np.ndarray) -> np.ndarray:
        """Its flux in each pixel of the square grid whose float32 offsets from the centre are `axis`."""
        xx, xy, yy = self.core.covariance
        area = self.core.sigma**2
        inverse = (yy / area**2, -xy / area**2, xx / area**2)
        return draw_radial(self.profile.brightness_table, inverse, axis, axis) / np.float32(area)

    def transfer(self, ky: np.ndarray, kx: np.ndarray) -> np.ndarray:
        """Its Fourier transform (ky, kx), at float32 frequencies in radians a pixel."""
        return draw_radial(self.profile.transfer_table, self.core.covariance, ky, kx)

    @classmethod
    def moffat(cls, fwhm: float, beta: float = DEFAULT_BETA) -> Psf:
        """A round Moffat profile."""
        profile = moffat_profile(beta)
        return cls(Ellipse(fwhm / profile.fwhm, 0.0, 0.0), profile)

    @classmethod
    def from_image(cls, image: np.ndarray) -> Psf | None:
        """The PSF in an image of one star, of any normalisation and centre. None if it shows no star, or several.

        The sky is subtracted if the image is wide enough to show it, and is otherwise taken to be 0.
        """
        image = np.array(image, np.float32)
        known = np.isfinite(image)
        if not known.any():
            return None
        row, column = divmod(int(np.argmax(np.where(known, image, -np.inf))), image.shape[1])
        rows, columns = np.mgrid[: image.shape[0], : image.shape[1]]
        rough = fit_core(image - np.median(image[known]), column, row)
        if rough is None:
            return None
        beyond = known & (rough.core.radius(columns - rough.x, rows - rough.y) > _RING_EDGES[-1])
        if beyond.sum() >= _FEWEST_SKY_PIXELS:
            image -= np.median(image[beyond])
            if image[beyond].max() > _SECOND_SOURCE * image[row, column]:
                return None
        star = fit_core(image, column, row)
        if star is None:
            return None
        radius = star.core.radius(columns - star.x, rows - star.y)
        return cls(star.core, fit_profile(radius[known], image[known]))


@dataclass(frozen=True)
class Psfs:
    """Many PSFs as arrays of any shape, such as (galaxy, band). They share a few profiles."""

    cores: np.ndarray  #: (..., 3): the fields of an `Ellipse`
    profile_of: np.ndarray  #: (...): an index into `profiles`
    profiles: Sequence[Profile]

    @classmethod
    def of(cls, psfs: Sequence[Sequence[Psf]]) -> Psfs:
        """The PSFs of each galaxy's bands."""
        numbers: dict[Profile, int] = {}
        profile_of = [[numbers.setdefault(psf.profile, len(numbers)) for psf in bands] for bands in psfs]
        return cls(np.array([[psf.core for psf in bands] for bands in psfs]), np.array(profile_of), list(numbers))

    def __getitem__(self, index: Any) -> Psfs:
        return Psfs(self.cores[index], self.profile_of[index], self.profiles)

    def one(self, index: Any) -> Psf:
        return Psf(Ellipse(*self.cores[index].tolist()), self.profiles[self.profile_of[index]])

    @property
    def fwhm(self) -> np.ndarray:
        return self.cores[..., 0] * np.array([profile.fwhm for profile in self.profiles])[self.profile_of]

    @property
    def half_light_radius(self) -> np.ndarray:
        return self.cores[..., 0] * np.array([profile.half_light_radius for profile in self.profiles])[self.profile_of]

    @property
    def covariance(self) -> np.ndarray:
        """(..., 3): each core's (xx, xy, yy)."""
        return covariances(self.cores)
