"""Finding an image's stars, and from them its PSF and how that changes across the image.

Stars are told from round galaxies by being alike: one size and one flattening, up to a high S/N, with next to
nothing smaller. Where no such locus stands out, the image is taken to have no stars.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from faintmorph.images.binning import read_boxes
from faintmorph.images.places import Places
from faintmorph.images.regions import Pixels
from faintmorph.measure.background import OUTER_QUARTER, background_of, measure_background
from faintmorph.measure.boxes import Position
from faintmorph.measure.moments import Ellipse, core_of, matched_snr
from faintmorph.measure.psf import Profile, fit_profile
from faintmorph.measure.segmentation import SMOOTHED_NOISE, smooth
from faintmorph.runtime.compiled import kernel

_WHOLE_IMAGE = 6_000_000  # pixels; of a larger image only strips are searched, and always the same ones
_STRIPS, _STRIP_ROWS = 6, 128
_BOX = 48  # pixels about a star
_STAR_RADIUS = 16  # pixels; within it the light of a wide PSF would pass for noise
_CORE_SIGMAS = 5  # the side of the square about a star that must be known
_NOISE_SAMPLE = 512  # pixels a side
_CANDIDATES = 400  # the brightest peaks
_PEAK_REACH = 3  # pixels; nothing this near to a peak is higher
_PEAK_SIGMA = 12.0  # in the smoothed image, which a star of the least S/N always reaches
_MIN_SNR = 25.0  # sizes are then good to 4%

_FEWEST_STARS = 3
#: How far real stars scatter about a smooth fit, in log size and in each component of distortion, beside their noise.
_INTRINSIC_SCATTER = np.array([0.02, 0.03, 0.03])
_NOISE_SCATTER = np.array([1.0, 2.0, 2.0])  # times the inverse of the S/N
_CLIP = 3.2  # sigma, in the three together
_SEED_TOLERANCE = 0.04  # added to that scatter at first, when the PSF's variation is not yet known
_JUST_LARGER = 0.15  # in log size. Galaxies crowd this far above any false locus, but not above the stars
_PURITY = 0.6  # stars must be this fraction of everything up to that size
_SMALLER = 0.15  # at most this many sources for each star may be plainly smaller, as cosmic rays are
#: The reduced chi-squared of a locus's sizes. That of stars is 1 or less, and galaxies fill the clipping range evenly.
_WIDEST_SPREAD = 1.8
_FEWEST_FOR_GRADIENT = 5
#: So many stars must pass this S/N: faint galaxies are alike too, but they grow as they brighten.
_FEWEST_BRIGHT, _BRIGHT_SNR = 2, 150.0
_RELIABLE_SNR = 100.0  # above this no galaxy hides in the errors; fainter stars are fitted only if most are
_SNR_FLOORS, _FEWEST_ABOVE_A_FLOOR = (100.0, 300.0), 6  # a second and third try need more evidence than the first
_WIDEST_WINGS = 0.95  # half-light radius over FWHM: 0.78 for a Moffat profile of beta = 2
_FLATTEST = 0.4  # in distortion, which is an axis ratio of 0.65
_STARS_PER_TERM = 6  # of the polynomial that follows the PSF across the image
_STARS_FOR_A_PLANE = 9  # fewer suffice once they are known to be stars, and no galaxy can be bent into line
_PROFILE_STARS = 40


class Candidate(NamedTuple):
    """A compact source that is bright enough to measure the PSF by."""

    x: float
    y: float
    flux: float
    snr: float
    core: Ellipse
    pixels: np.ndarray  #: a sky-subtracted box about it
    offset: Position  #: its centre in that box


@kernel
def _fit_cores(boxes: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Subtract each box's sky, and fit the core at its start (x, y). Returns rows of (x, y, flux, S/N, *ellipse).

    The S/N is NaN unless the core is near its start and has no unknown pixel.
    """
    found = np.empty((len(boxes), 7))
    for number in range(len(boxes)):
        pixels, middle, start_x, start_y = boxes[number], (_BOX - 1) / 2, starts[number, 0], starts[number, 1]
        sky, noise, _ = background_of(pixels, middle, middle, OUTER_QUARTER, float(_STAR_RADIUS))
        for row in range(_BOX):
            for column in range(_BOX):
                pixels[row, column] -= np.float32(sky)
        x, y, flux, (sigma, e1, e2) = core_of(pixels, start_x, start_y)
        whole = math.hypot(x - start_x, y - start_y) <= max(sigma, 1.5)
        if whole:
            side = math.ceil(_CORE_SIGMAS * sigma)
            left, bottom = math.floor(x - side / 2 + 1), math.floor(y - side / 2 + 1)
            whole = min(left, bottom) >= 0 and max(left, bottom) + side <= _BOX
            for row in range(bottom, bottom + side if whole else bottom):
                for column in range(left, left + side):
                    whole &= math.isfinite(pixels[row, column])
        snr = matched_snr(flux / 2, sigma, max(noise, 1e-9 * flux)) if whole else math.nan
        for index, value in enumerate((x, y, flux, snr, sigma, e1, e2)):
            found[number, index] = value
    return found


def measure_candidates(image: Pixels, x: np.ndarray, y: np.ndarray) -> list[Candidate]:
    """The sources whose peaks are at these positions, but for any that is faint, masked, or has no round core there."""
    boxes, lefts, bottoms = read_boxes(Places.on(image, x, y), _BOX)
    found = _fit_cores(boxes, np.column_stack([x - lefts, y - bottoms]).astype(float))
    return [
        Candidate(left + at_x, bottom + at_y, flux, snr, Ellipse(*core), pixels, (at_x, at_y))
        for (at_x, at_y, flux, snr, *core), pixels, left, bottom in zip(
            found.tolist(), boxes, lefts.tolist(), bottoms.tolist(), strict=True
        )
        if snr >= _MIN_SNR
    ]


def _regions(height: int, width: int) -> list[slice]:
    if height * width <= _WHOLE_IMAGE or height <= 2 * _STRIPS * _STRIP_ROWS:
        return [slice(0, height)]
    starts = [round((number + 0.5) * height / _STRIPS - _STRIP_ROWS / 2) for number in range(_STRIPS)]
    return [slice(start, start + _STRIP_ROWS) for start in starts]


@kernel
def _are_peaks(image: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Whether each of these pixels of the flattened image is as high as any near it."""
    (height, width), found = image.shape, np.empty(len(indices), np.bool_)
    for number in range(len(indices)):
        y, x, highest = indices[number] // width, indices[number] % width, True
        for reach in (1, _PEAK_REACH):  # the nearest pixels settle it for most
            for row in range(max(y - reach, 0), min(y + reach + 1, height) if highest else 0):
                for column in range(max(x - reach, 0), min(x + reach + 1, width)):
                    highest &= image[row, column] <= image[y, x]
        found[number] = highest
    return found


def _bright_peaks(pixels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The x and y of the highest peaks of a region above their surroundings."""
    rows, columns = (max(1, length // _NOISE_SAMPLE) for length in pixels.shape)
    sky, noise, _ = measure_background(pixels[::rows, ::columns], sky_fraction=1.0)
    smoothed = smooth(pixels - np.float32(sky))
    smoothed -= cv2.blur(smoothed, (_BOX // 2 + 1,) * 2)
    high = np.flatnonzero(smoothed > _PEAK_SIGMA * SMOOTHED_NOISE * noise)
    peaks = high[_are_peaks(smoothed, high)]
    y, x = np.divmod(peaks[np.argsort(-smoothed.ravel()[peaks])[:count]], pixels.shape[1])
    return x, y


def _distinct(found: Sequence[Candidate]) -> list[Candidate]:
    """Each source once. The flat top of a saturated star has several peaks, whose copies would agree like a locus."""
    if len(found) < 2:
        return list(found)
    centres = np.array([complex(each.x, each.y) for each in found])
    repeats = np.tril(np.abs(centres[:, None] - centres) < 1, -1).any(axis=1)
    return [each for each, repeat in zip(found, repeats, strict=True) if not repeat]


def find_candidates(image: Pixels) -> list[Candidate]:
    """The bright compact sources of an image, or of a few strips of a large one."""
    regions, candidates = _regions(*image.shape), []
    for rows in regions:
        pixels = np.asarray(image[rows, :], np.float32)
        x, y = _bright_peaks(pixels, _CANDIDATES // len(regions))
        if len(x) * len(regions) >= _FEWEST_STARS:
            candidates += [each._replace(y=each.y + rows.start) for each in _distinct(measure_candidates(pixels, x, y))]
    return candidates


def _terms(x: np.ndarray | float, y: np.ndarray | float) -> list:
    return [x * 0 + 1, x, y, x * x, x * y, y * y]


@dataclass(frozen=True, eq=False)
class Trend:
    """A polynomial, of degree 0 to 2, for the log size and the distortion of stars against position."""

    coefficients: np.ndarray  #: (term, 3)
    low: tuple[float, float]  #: the stars' extent, beyond which the polynomial is not followed
    high: tuple[float, float]

    def _scaled(self, x: np.ndarray | float, y: np.ndarray | float) -> list:
        return [
            (np.minimum(np.maximum(value, low), high) - low) / max(high - low, 1.0) - 0.5
            for value, low, high in zip((x, y), self.low, self.high, strict=True)
        ]

    def __call__(self, x: np.ndarray | float, y: np.ndarray | float) -> np.ndarray:
        """(..., 3) at these positions."""
        if len(self.coefficients) == 1:
            return self.coefficients[0]
        return np.array(_terms(*self._scaled(x, y))[: len(self.coefficients)]).T @ self.coefficients

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, shapes: np.ndarray, errors: np.ndarray, fewest_terms: int = 1) -> Trend:
        """The weighted least-squares fit of the highest degree that there are stars enough for."""
        terms = max(count for count in (1, 3, 6) if count <= fewest_terms or count * _STARS_PER_TERM <= len(x))
        trend = cls(np.zeros((terms, 3)), (x.min(), y.min()), (x.max(), y.max()))
        design = np.array(_terms(*trend._scaled(x, y))[:terms]).T
        weights = 1 / errors[:, :1]
        trend.coefficients[:] = np.linalg.lstsq(design * weights, shapes * weights, rcond=0.02)[0]
        return trend


class _Sample:
    """Candidates as arrays."""

    def __init__(self, candidates: Sequence[Candidate]) -> None:
        self.x, self.y, self.flux, self.snr = np.array([each[:4] for each in candidates]).T
        self.shapes = np.array([(math.log(each.core.sigma), each.core.e1, each.core.e2) for each in candidates])
        self.errors = np.hypot(_INTRINSIC_SCATTER, _NOISE_SCATTER / self.snr[:, None])

    def near(self, shapes: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
        return np.linalg.norm((self.shapes - shapes) / np.hypot(self.errors, tolerance), axis=-1) < _CLIP

    def clipped_fit(self, members: np.ndarray) -> tuple[Trend, np.ndarray]:
        """The trend of these members, refitted to whatever lies near it, ever more strictly; and its last members."""
        for tolerance in _SEED_TOLERANCE * np.array([0.7, 0.4, 0.2, 0, 0, 0]):
            trend = Trend.fit(self.x[members], self.y[members], self.shapes[members], self.errors[members])
            near = self.near(trend(self.x, self.y), tolerance)
            if not near.any():
                break
            members = near
        return trend, members


def _reliable(sample: _Sample, stars: np.ndarray) -> np.ndarray:
    """These members, without the faint ones if there are enough to spare them."""
    if stars.sum() < 2 * _FEWEST_STARS:
        return stars
    return stars & (sample.snr >= min(_RELIABLE_SNR, np.median(sample.snr[stars])))


def _size_spread(sample: _Sample, excess: np.ndarray, stars: np.ndarray) -> float:
    """The reduced chi-squared of these members' sizes, less any gradient that the trend had too few to follow."""
    x, y, errors = sample.x[stars], sample.y[stars], sample.errors[stars, 0]
    design = np.array(_terms(x - x.mean(), y - y.mean())[: 3 if len(x) >= _FEWEST_FOR_GRADIENT else 1]).T
    design, sizes = design / errors[:, None], excess[stars] / errors
    residuals = sizes - design @ np.linalg.lstsq(design, sizes)[0]
    return float(residuals @ residuals) / (len(x) - design.shape[1])


def _is_locus(sample: _Sample, trend: Trend, stars: np.ndarray) -> bool:
    """Whether these members are evidence of stars, and not the compact end of the galaxies."""
    count, excess = stars.sum(), (sample.shapes - trend(sample.x, sample.y))[:, 0]
    if count < max(_FEWEST_STARS, _PURITY * np.sum(excess < _JUST_LARGER)):
        return False
    if np.sum(excess < -_CLIP * sample.errors[:, 0]) > _SMALLER * count:
        return False
    if _size_spread(sample, excess, _reliable(sample, stars)) > _WIDEST_SPREAD:
        return False
    round_enough = math.hypot(*np.median(sample.shapes[stars, 1:], axis=0)) < _FLATTEST
    return round_enough and bool(np.count_nonzero(sample.snr[stars] > _BRIGHT_SNR) >= _FEWEST_BRIGHT)


def _locus_among(candidates: Sequence[Candidate]) -> list[Candidate]:
    if len(candidates) < _FEWEST_STARS or sum(each.snr > _BRIGHT_SNR for each in candidates) < _FEWEST_BRIGHT:
        return []
    sample = _Sample(candidates)
    alike = sample.near(sample.shapes[:, None], _SEED_TOLERANCE / 2)
    smaller = sample.shapes[:, 0] < sample.shapes[:, :1]
    trend, stars = sample.clipped_fit(alike[np.argmax(alike.sum(axis=1) - (smaller & ~alike).sum(axis=1))])
    if not _is_locus(sample, trend, stars):
        return []
    return [each for each, star in zip(candidates, _reliable(sample, stars), strict=True) if star]


def stellar_locus(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The candidates that are stars; none if there is no evidence of a locus.

    In a deep image, faint compact galaxies can swamp the locus, so it is then sought among the brighter sources alone.
    """
    if stars := _locus_among(candidates):
        return stars
    loci = (_locus_among([each for each in candidates if each.snr > floor]) for floor in _SNR_FLOORS)
    return next((stars for stars in loci if len(stars) >= _FEWEST_ABOVE_A_FLOOR), [])


@dataclass(frozen=True)
class StellarPsf:
    """The PSF that a band's stars give."""

    trend: Trend
    profile: Profile

    def cores(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """As `Psfs.cores`, at these positions."""
        cores = np.zeros((len(x), 3)) + self.trend(x, y)
        cores[:, 0] = np.exp(cores[:, 0])
        return cores


def fit_psf(stars: Sequence[Candidate]) -> StellarPsf | None:
    """The PSF of these stars. None if they are too few, or have the wings of elliptical galaxies."""
    if len(stars) < _FEWEST_STARS:
        return None
    sample = _Sample(stars)
    trend, kept = sample.clipped_fit(sample.near(np.median(sample.shapes, axis=0), 2 * _SEED_TOLERANCE))
    if kept.sum() >= _STARS_FOR_A_PLANE:
        trend = Trend.fit(sample.x[kept], sample.y[kept], sample.shapes[kept], sample.errors[kept], fewest_terms=3)
    brightest = sorted((star for star, keep in zip(stars, kept, strict=True) if keep), key=lambda star: -star.snr)
    rows, columns = np.indices((_BOX, _BOX))
    radius, brightness = np.concatenate(
        [
            (
                star.core.radius(columns - star.offset[0], rows - star.offset[1]).ravel(),
                star.pixels.ravel() * star.core.sigma**2 / star.flux,
            )
            for star in brightest[:_PROFILE_STARS]
        ],
        axis=1,
    )
    profile = fit_profile(radius[np.isfinite(brightness)], brightness[np.isfinite(brightness)])
    if profile.half_light_radius > _WIDEST_WINGS * profile.fwhm:
        return None
    return StellarPsf(trend, profile)
