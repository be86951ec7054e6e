"""From stamps to network input: the one way, shared by training, evaluation and classification.

Distances are in half-light radii unless they are said to be in pixels. A stored model depends on every number here that
shapes its input, so changing one needs a new `kind` in `InputSettings`.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from faintmorph.images.gaps import fill_gaps
from faintmorph.images.resampling import warp
from faintmorph.inference.batch import StampBatch
from faintmorph.measure.background import BLOCK, measure_background
from faintmorph.runtime.errors import require_choice

_SKY_FRACTION = 0.4  # of the stamp, farthest from the centre, gives the sky level
_NOISE_BEYOND = 2.8

# A band is usable if less than these fractions of its centre, and of the half-light radius, have to be filled in.
_CENTRE_RADIUS = 0.5
_MAX_GAPS_IN_CENTRE, _MAX_GAPS_IN_HALF_LIGHT = 0.3, 0.4
_MIN_RELATIVE_NOISE = 1e-5  # of the galaxy's brightness, so that a noiseless band has a finite weight
_TINY = 1e-6  # the least divisor, so that an empty stamp gives zeros and not NaN
_TINY_FLUX = np.float32(1e-30)  # the same for a band in its own units, which may be of any size

# What the status bits are decided from. `MergedStamps` says what each measures.
_SURROUND_ANNULUS = (1.5, 2.5)
_NEIGHBOUR_ANNULUS = (1.4, 3.5)  # nearer in, a galaxy's own lopsidedness would pass for a neighbour
_NEIGHBOUR_BRIGHTNESS = 0.7  # of the galaxy's mean within its half-light radius
_NEIGHBOUR_SIGNIFICANCE = 18  # that brightness times the galaxy's S/N, so that a peak of noise is no neighbour

# The centre and the axes are from moments in Gaussian windows, of these sigmas.
_CENTROID_WINDOW, _AXES_WINDOW = 0.5, 1.1
_CENTROID_CORRECTION = 2.5  # so narrow a window pulls the centroid about two thirds of the way to the stamp's centre
_MAX_RECENTRING = 0.5  # along x and y, so that a neighbour cannot draw the centre away
_AXES_CLIP = 3  # times the mean within the half-light radius, so that a nucleus or a star does not set the angle

# Each plane of the network's input is scaled to values of order 1.
_ASINH_SCALE = 0.5
_INNER_SOFTENING = 3  # times that of the whole stamp, whose plane is to show the faint outskirts
_ASYMMETRY_SCALE, _FINE_STRUCTURE_SCALE = 4, 10
_UNSHARP_KERNEL, _UNSHARP_SIGMA = (5, 5), 1.2  # pixels of the stamp
_RESOLUTION_SCALE, _RESOLUTION_OFFSET = 7.4, 1.5
_UNRESOLVED_RADIUS, _RESOLVED_RADIUS = 1.5, 8.0  # pixels; the network is told of no radius outside this range


@dataclass(frozen=True)
class InputSettings:
    """How a model wants its input. Stored in the model folder.

    A stamp is `field` half-light radii across and `size` pixels on a side. With `kind` "aligned" the bands are merged
    and turned so that the major axis lies along x, and the network sees five planes of half the stamp's size: the
    inner half, its departure from point symmetry, its fine structure, the whole stamp binned, and a constant that tells
    how few pixels the galaxy spans. With "paper" it sees three bands, each divided by its maximum.
    """

    kind: str = "aligned"
    size: int = 64
    field: float = 11.4
    softening: float = 0.1

    def __post_init__(self) -> None:
        require_choice("kind of network input", self.kind, ("aligned", "paper"))

    @property
    def colour(self) -> bool:
        """Whether the network sees the bands apart."""
        return self.kind == "paper"

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of one galaxy's input."""
        return (3, self.size, self.size) if self.colour else (5, self.size // 2, self.size // 2)


@dataclass(frozen=True)
class MergedStamps:
    """Stamps with the sky removed, gaps filled and the bands merged, and what was seen on the way."""

    image: np.ndarray  #: (n, y, x), scaled so that the mean within the half-light radius is 1
    bands: np.ndarray  #: (n, band, y, x), each in its own units
    usable: np.ndarray  #: (n, band): the band has data at the galaxy's centre
    snr: np.ndarray  #: of the flux within the half-light radius, all bands together
    surround: np.ndarray  #: the median of `image` at about two half-light radii
    band_weights: np.ndarray  #: (n, band): each band's part in `image`. They add up to 1, or are NaN with no source
    neighbour: np.ndarray  #: a comparable source lies within 3.5 half-light radii


@cache
def _radii(size: int, field: float) -> np.ndarray:
    """Each pixel's distance from the centre, in half-light radii."""
    axis = (np.arange(size) - (size - 1) / 2) * field / size
    return np.hypot(axis[:, None], axis).astype(np.float32)


def _binned(images: np.ndarray, factor: int) -> np.ndarray:
    side = images.shape[-1] // factor
    flat = images.reshape(-1, images.shape[-1])
    small = cv2.resize(flat, (side, len(flat) // factor), interpolation=cv2.INTER_AREA)
    return small.reshape(*images.shape[:-2], side, side)


def _median(values: np.ndarray) -> np.ndarray:
    """The median of the last axis, ignoring NaN. It is many times faster than `np.nanmedian` on short rows."""
    ordered = np.sort(values, axis=-1)
    count = np.isfinite(ordered).sum(axis=-1, keepdims=True)
    low, high = (np.take_along_axis(ordered, np.maximum(at, 0), -1) for at in ((count - 1) // 2, count // 2))
    return (low + high)[..., 0] / 2


def _mean_within(images: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Each image's mean over a boolean `region`, summed in double precision."""
    return images[..., region].mean(axis=-1, dtype=np.float64).astype(np.float32)


def _sky_and_noise(stamps: np.ndarray, field: float) -> tuple[np.ndarray, np.ndarray]:
    """Each band's sky level, and its noise in one pixel; see `Background`."""
    beyond = _NOISE_BEYOND * stamps.shape[-1] / field
    bands = stamps.reshape(-1, *stamps.shape[-2:])
    backgrounds = [measure_background(band, sky_fraction=_SKY_FRACTION, source_radius=beyond) for band in bands]
    sky, noise, _ = np.array(backgrounds, np.float32).T.reshape(3, *stamps.shape[:2])
    return sky, noise


def _annulus(images: np.ndarray, field: float, bounds: tuple[float, float]) -> np.ndarray:
    """The pixels of images (n, y, x) that lie between two distances from the centre, shaped (n, pixel)."""
    radii = _radii(images.shape[-1], field)
    return images[:, (radii > bounds[0]) & (radii < bounds[1])]


def _rotated_180(images: np.ndarray) -> np.ndarray:
    return images[:, ::-1, ::-1]


def _band_weights(bands: np.ndarray, noise: np.ndarray, half_light: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weight of each band (n, band), and the S/N of each galaxy's weighted sum.

    If a band's mean within the half-light radius is f, with an error s, then S/N² = sum (f / s)², and the band's weight
    is (f / s)² / (f S/N²). The sum then has a mean of 1 there.
    """
    brightness = _mean_within(bands, half_light).astype(np.float64)
    error = np.maximum(noise / np.sqrt(half_light.sum()), _MIN_RELATIVE_NOISE * np.abs(brightness))
    error[error == 0] = np.inf  # an empty band gets no weight
    band_snr = np.maximum(brightness, 0) / error
    snr = np.sqrt((band_snr**2).sum(axis=1))
    weights = band_snr / error / np.maximum(snr, _TINY)[:, None] ** 2
    return weights.astype(np.float32), snr


def _has_neighbour(blocks: np.ndarray, snr: np.ndarray, field: float) -> np.ndarray:
    """Whether a bright source lies nearby. Subtracting the stamp turned by 180 degrees removes the galaxy itself."""
    excess = _annulus(blocks - _rotated_180(blocks), field, _NEIGHBOUR_ANNULUS).max(axis=1)
    return (excess > _NEIGHBOUR_BRIGHTNESS) & (excess * snr > _NEIGHBOUR_SIGNIFICANCE)


def merge_bands(stamps: np.ndarray, field: float) -> MergedStamps:
    """Remove the sky and the colour from stamps shaped (n, band, y, x), which are left unchanged.

    Each band is divided by the galaxy's own flux in it and weighted by its squared signal-to-noise ratio. That is the
    least noisy sum, and it does not change when a band is multiplied by a constant.
    """
    stamps = np.ascontiguousarray(stamps, np.float32)
    radii = _radii(stamps.shape[-1], field)
    half_light = radii < 1
    gaps = np.isnan(stamps)
    usable = _mean_within(gaps, radii < _CENTRE_RADIUS) < _MAX_GAPS_IN_CENTRE
    usable &= _mean_within(gaps, half_light) < _MAX_GAPS_IN_HALF_LIGHT

    sky, noise = _sky_and_noise(stamps, field)
    bands = stamps - sky[..., None, None]
    bands[~usable] = 0
    for galaxy, band in np.argwhere(gaps.any(axis=(-2, -1)) & usable):
        fill_gaps(bands[galaxy, band])

    weights, snr = _band_weights(bands, noise, half_light)
    image = np.einsum("nb,nbyx->nyx", weights, bands)
    blocks = _binned(image, BLOCK)
    return MergedStamps(
        image=image,
        bands=bands,
        usable=usable,
        snr=snr.astype(np.float32),
        surround=_median(_annulus(blocks, field, _SURROUND_ANNULUS)),
        band_weights=np.where(snr[:, None] > 0, weights * _mean_within(bands, half_light), np.nan),
        neighbour=_has_neighbour(blocks, snr, field),
    )


class _Moments(NamedTuple):
    """Moments of the light of n stamps, about their centres and in pixels."""

    sums: np.ndarray  #: [:, j, i] is the sum of window * light * x^i * y^j

    @classmethod
    def measure(cls, images: np.ndarray, sigma: float, order: int) -> "_Moments":
        """Moments up to `order` in x and in y, within a Gaussian window of `sigma` pixels."""
        side = images.shape[-1]
        offsets = np.arange(side) - (side - 1) / 2
        window = np.exp(-0.5 * (offsets / sigma) ** 2)
        # The window is separable, so every moment comes from two matrix products.
        weights = np.stack([window * offsets**power for power in range(order + 1)]).astype(np.float32)
        return cls((weights @ images @ weights.T).astype(float))

    @property
    def flux(self) -> np.ndarray:
        """The light within the window, kept above zero."""
        return np.maximum(self.sums[:, 0, 0], _TINY)

    def mean(self, x: int = 0, y: int = 0) -> np.ndarray:
        """The light-weighted mean of the product of these powers of x and y."""
        return self.sums[:, y, x] / self.flux


def _centroids(images: np.ndarray, radius: float) -> np.ndarray:
    """Each galaxy's offset (x, y) from its stamp's centre. That and `radius`, the half-light radius, are in pixels."""
    moments = _Moments.measure(images, _CENTROID_WINDOW * radius, order=1)
    first_moments = np.stack([moments.sums[:, 0, 1], moments.sums[:, 1, 0]], axis=-1)
    offsets = _CENTROID_CORRECTION * first_moments / moments.flux[:, None]
    return np.clip(offsets, -_MAX_RECENTRING * radius, _MAX_RECENTRING * radius)


def _principal_axes(images: np.ndarray, radius: float) -> np.ndarray:
    """The matrices (n, 2, 2) whose columns are each galaxy's major and minor axes, as unit vectors (x, y).

    The major axis is at an angle t from x, where tan 2t = 2 cov(x, y) / (var x - var y). Both axes point to the
    brighter side, which is that of the third moment <r² (x, y)>, so a turned or mirrored stamp gives the same frame.
    """
    moments = _Moments.measure(np.clip(images, -_AXES_CLIP, _AXES_CLIP), _AXES_WINDOW * radius, order=3)
    x, y = moments.mean(x=1), moments.mean(y=1)
    covariance = moments.mean(x=1, y=1) - x * y
    variance_difference = moments.mean(x=2) - x * x - moments.mean(y=2) + y * y
    angle = 0.5 * np.arctan2(2 * covariance, variance_difference)
    major = np.stack([np.cos(angle), np.sin(angle)], axis=-1)
    minor = np.stack([-np.sin(angle), np.cos(angle)], axis=-1)

    brighter_x = moments.mean(x=3) + moments.mean(x=1, y=2)
    brighter_y = moments.mean(y=3) + moments.mean(x=2, y=1)
    for axis in (major, minor):
        axis[axis[:, 0] * brighter_x + axis[:, 1] * brighter_y < 0] *= -1
    return np.stack([major, minor], axis=-1)


def _aligned(images: np.ndarray, field: float) -> tuple[np.ndarray, np.ndarray]:
    """The inner half of each stamp, and the whole of it binned by 2: both centred, with the major axis along x."""
    size = images.shape[-1]
    side, radius = size // 2, size / field
    middle = slice(size // 4, size - size // 4)
    centroids = _centroids(images[:, middle, middle], radius)
    axes = _principal_axes(images[:, middle, middle], radius)
    binned = _binned(images, 2)
    inner, whole = np.empty((2, len(images), side, side), np.float32)
    for galaxy in range(len(images)):
        inner[galaxy] = warp(images[galaxy], axes[galaxy], side, shift=centroids[galaxy])
        whole[galaxy] = warp(binned[galaxy], axes[galaxy], side, shift=centroids[galaxy] / 2, cubic=False)
    return inner, whole


def preprocess(batch: StampBatch, settings: InputSettings) -> tuple[MergedStamps, np.ndarray]:
    """The batch with its bands merged, and the networks' float32 input, shaped (n, *settings.shape)."""
    merged = merge_bands(batch.pixels, settings.field)
    if settings.colour:
        return merged, _three_bands(merged)
    return merged, _five_planes(merged, batch.radii, settings)


def _five_planes(merged: MergedStamps, radii: np.ndarray, settings: InputSettings) -> np.ndarray:
    """The input of the default recipe, for stamps that were cut by `radii` pixels. See `InputSettings`."""
    inner, whole = _aligned(merged.image, settings.field)
    inner = _ASINH_SCALE * np.arcsinh(inner / (_INNER_SOFTENING * settings.softening))
    smoothed = np.array([cv2.GaussianBlur(image, _UNSHARP_KERNEL, _UNSHARP_SIGMA) for image in inner])
    # Surveys sample their seeing with 3 or 4 pixels, so the radius says how much of the profile's shape is the PSF's.
    radii = np.clip(np.nan_to_num(radii), _UNRESOLVED_RADIUS, _RESOLVED_RADIUS)

    planes = np.empty((len(inner), *settings.shape), np.float32)
    planes[:, 0] = inner
    planes[:, 1] = np.tanh(_ASYMMETRY_SCALE * (inner - _rotated_180(inner)))
    planes[:, 2] = np.tanh(_FINE_STRUCTURE_SCALE * (inner - smoothed))
    planes[:, 3] = _ASINH_SCALE * np.arcsinh(whole / settings.softening)
    planes[:, 4] = (_RESOLUTION_SCALE / radii - _RESOLUTION_OFFSET)[:, None, None]
    return planes


def _three_bands(merged: MergedStamps) -> np.ndarray:
    """The input of Vega-Ferrero et al. (2021): three bands, each divided by its maximum.

    Fewer than three usable bands are repeated; of more, the first, middle and last are taken.
    """
    planes = np.zeros((len(merged.bands), 3, *merged.bands.shape[-2:]), np.float32)
    for three, bands, usable in zip(planes, merged.bands, merged.usable, strict=True):
        if usable.any():
            present = bands[usable]
            three[:] = present[[0, len(present) // 2, -1]]
    return planes / np.maximum(planes.max(axis=(2, 3), keepdims=True), _TINY_FLUX)
