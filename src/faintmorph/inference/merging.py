"""Removing the sky from stamps, filling their gaps and merging their bands.

Distances are in half-light radii unless they are said to be in pixels. Stored models depend on the merged image.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from faintmorph.images.gaps import fill_gaps
from faintmorph.measure.background import BLOCK, measure_background

_SKY_FRACTION = 0.4  # of the stamp, farthest from the centre, gives the sky level
_NOISE_BEYOND = 2.8

# A band is usable if less than these fractions of its centre, and of the half-light radius, have to be filled in.
_CENTRE_RADIUS = 0.5
_MAX_GAPS_IN_CENTRE, _MAX_GAPS_IN_HALF_LIGHT = 0.3, 0.4
_MIN_RELATIVE_NOISE = 1e-5  # of the galaxy's brightness, so that a noiseless band has a finite weight
TINY = 1e-6  # the least divisor, so that an empty stamp gives zeros and not NaN

# What the status bits are decided from. `MergedStamps` says what each measures.
_SURROUND_ANNULUS = (1.5, 2.5)
_NEIGHBOUR_ANNULUS = (1.4, 3.5)  # nearer in, a galaxy's own lopsidedness would pass for a neighbour
_NEIGHBOUR_BRIGHTNESS = 0.7  # of the galaxy's mean within its half-light radius
_NEIGHBOUR_SIGNIFICANCE = 18  # that brightness times the galaxy's S/N, so that a peak of noise is no neighbour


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
def pixel_radii(size: int, field: float) -> np.ndarray:
    """Each pixel's distance from the centre, in half-light radii."""
    axis = (np.arange(size) - (size - 1) / 2) * field / size
    return np.hypot(axis[:, None], axis).astype(np.float32)


def binned(images: np.ndarray, factor: int) -> np.ndarray:
    """Square images, with each block of `factor` pixels a side replaced by its mean."""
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


def mean_within(images: np.ndarray, region: np.ndarray) -> np.ndarray:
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
    radii = pixel_radii(images.shape[-1], field)
    return images[:, (radii > bounds[0]) & (radii < bounds[1])]


def rotated_180(images: np.ndarray) -> np.ndarray:
    return images[:, ::-1, ::-1]


def _band_weights(bands: np.ndarray, noise: np.ndarray, half_light: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weight of each band (n, band), and the S/N of each galaxy's weighted sum.

    If a band's mean within the half-light radius is f, with an error s, then S/N² = sum (f / s)², and the band's weight
    is (f / s)² / (f S/N²). The sum then has a mean of 1 there.
    """
    brightness = mean_within(bands, half_light).astype(np.float64)
    error = np.maximum(noise / np.sqrt(half_light.sum()), _MIN_RELATIVE_NOISE * np.abs(brightness))
    error[error == 0] = np.inf  # an empty band gets no weight
    band_snr = np.maximum(brightness, 0) / error
    snr = np.sqrt((band_snr**2).sum(axis=1))
    weights = band_snr / error / np.maximum(snr, TINY)[:, None] ** 2
    return weights.astype(np.float32), snr


def _has_neighbour(blocks: np.ndarray, snr: np.ndarray, field: float) -> np.ndarray:
    """Whether a bright source lies nearby. Subtracting the stamp turned by 180 degrees removes the galaxy itself."""
    excess = _annulus(blocks - rotated_180(blocks), field, _NEIGHBOUR_ANNULUS).max(axis=1)
    return (excess > _NEIGHBOUR_BRIGHTNESS) & (excess * snr > _NEIGHBOUR_SIGNIFICANCE)


def merge_bands(stamps: np.ndarray, field: float) -> MergedStamps:
    """Remove the sky and the colour from stamps shaped (n, band, y, x), which are left unchanged.

    Each band is divided by the galaxy's own flux in it and weighted by its squared signal-to-noise ratio. That is the
    least noisy sum, and it does not change when a band is multiplied by a constant.
    """
    stamps = np.ascontiguousarray(stamps, np.float32)
    radii = pixel_radii(stamps.shape[-1], field)
    half_light = radii < 1
    gaps = np.isnan(stamps)
    usable = mean_within(gaps, radii < _CENTRE_RADIUS) < _MAX_GAPS_IN_CENTRE
    usable &= mean_within(gaps, half_light) < _MAX_GAPS_IN_HALF_LIGHT

    sky, noise = _sky_and_noise(stamps, field)
    bands = stamps - sky[..., None, None]
    bands[~usable] = 0
    for galaxy, band in np.argwhere(gaps.any(axis=(-2, -1)) & usable):
        fill_gaps(bands[galaxy, band])

    weights, snr = _band_weights(bands, noise, half_light)
    image = np.einsum("nb,nbyx->nyx", weights, bands)
    blocks = binned(image, BLOCK)
    return MergedStamps(
        image=image,
        bands=bands,
        usable=usable,
        snr=snr.astype(np.float32),
        surround=_median(_annulus(blocks, field, _SURROUND_ANNULUS)),
        band_weights=np.where(snr[:, None] > 0, weights * mean_within(bands, half_light), np.nan),
        neighbour=_has_neighbour(blocks, snr, field),
    )
