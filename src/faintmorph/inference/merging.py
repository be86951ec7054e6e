"""Removing the sky from stamps, filling their gaps and merging their bands.

Distances are in half-light radii unless they are said to be in pixels. Stored models depend on the merged image.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from faintmorph.images.smoothing import fill_gaps
from faintmorph.inference.flags import median
from faintmorph.measure.background import background_of
from faintmorph.runtime.compiled import kernel, vector_kernel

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
    binned: np.ndarray  #: `image`, binned by 2
    bands: np.ndarray | None  #: (n, band, y, x), each in its own units, if they were asked for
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


@cache
def pixels_within(size: int, field: float, radius: float) -> np.ndarray:
    """The row and the column of each pixel that is nearer to the centre than `radius`, shaped (pixel, 2)."""
    return np.ascontiguousarray(np.argwhere(pixel_radii(size, field) < radius))


@kernel
def _halve(image: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the means of an image's blocks of 2 x 2 pixels."""
    for row in range(out.shape[0]):
        lower, upper = image[2 * row], image[2 * row + 1]
        for column in range(out.shape[1]):
            left, right = np.uintp(2 * column), np.uintp(2 * column + 1)
            out[row, column] = (lower[left] + lower[right] + (upper[left] + upper[right])) * np.float32(0.25)


def halved(images: np.ndarray) -> np.ndarray:
    """Square images (n, y, x) of an even side, binned by 2."""
    count, side, _ = images.shape
    out = np.empty((count, side // 2, side // 2), np.float32)
    _halve(images.reshape(-1, side), out.reshape(-1, side // 2))
    return out


@kernel
def mean_within(image: np.ndarray, region: np.ndarray) -> float:
    """An image's mean over a region from `pixels_within`."""
    total = 0.0
    for pixel in range(len(region)):
        total += image[region[pixel, 0], region[pixel, 1]]
    return total / len(region)


@kernel
def _gap_fraction(image: np.ndarray, region: np.ndarray) -> float:
    gaps = 0
    for pixel in range(len(region)):
        gaps += math.isnan(image[region[pixel, 0], region[pixel, 1]])
    return gaps / len(region)


@vector_kernel
def _clean_band(stamp: np.ndarray, sky: float, centre: np.ndarray, half_light: np.ndarray, out: np.ndarray) -> bool:
    """Fill `out` with the stamp less its sky and with its gaps filled, or with 0. Returns whether it is usable."""
    level, has_gaps = np.float32(sky), False
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            out[row, column] = stamp[row, column] - level
            has_gaps |= stamp[row, column] != stamp[row, column]
    if not has_gaps:
        return True
    if _gap_fraction(out, centre) < _MAX_GAPS_IN_CENTRE and _gap_fraction(out, half_light) < _MAX_GAPS_IN_HALF_LIGHT:
        fill_gaps(out)
        return True
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            out[row, column] = 0
    return False


@kernel
def _merge(
    stamps: np.ndarray,
    noise_beyond: float,
    centre: np.ndarray,
    half_light: np.ndarray,
    images: np.ndarray,
    cleaned: np.ndarray,
    usable: np.ndarray,
    band_snr: np.ndarray,
) -> None:
    """Fill the last four arrays. `cleaned` has a place for each galaxy's bands, or one that all use in turn.

    If a band's mean within the half-light radius is f, with an error s, then S/N² = sum (f / s)², and the band's weight
    is (f / s)² / (f S/N²). The sum then has a mean of 1 there.
    """
    count, band_count, size, _ = stamps.shape
    middle, weights = (size - 1) / 2, np.empty(band_count)
    for galaxy in range(count):
        bands, image, snr_squared = cleaned[galaxy % len(cleaned)], images[galaxy], 0.0
        for band in range(band_count):
            sky, noise, _ = background_of(stamps[galaxy, band], middle, middle, _SKY_FRACTION, noise_beyond)
            usable[galaxy, band] = _clean_band(stamps[galaxy, band], sky, centre, half_light, bands[band])
            brightness = mean_within(bands[band], half_light)
            band_snr[galaxy, band] = weights[band] = 0.0
            if brightness > 0:
                error = max(noise / math.sqrt(len(half_light)), _MIN_RELATIVE_NOISE * brightness)
                band_snr[galaxy, band], weights[band] = brightness / error, brightness / error / error
                snr_squared += band_snr[galaxy, band] * band_snr[galaxy, band]
        for band in range(band_count):
            weight = weights[band] / max(snr_squared, TINY * TINY)  # in tiny units of flux, too large for float32
            for row in range(size):
                for column in range(size):
                    earlier = image[row, column] if band else np.float32(0)
                    image[row, column] = earlier + np.float32(weight * bands[band, row, column])


def _annulus(images: np.ndarray, field: float, bounds: tuple[float, float]) -> np.ndarray:
    """The pixels of images (n, y, x) that lie between two distances from the centre, shaped (n, pixel)."""
    radii = pixel_radii(images.shape[-1], field)
    return images[:, (radii > bounds[0]) & (radii < bounds[1])]


def _has_neighbour(blocks: np.ndarray, snr: np.ndarray, field: float) -> np.ndarray:
    """Whether a bright source lies nearby. Subtracting the stamp turned by 180 degrees removes the galaxy itself."""
    ring = _annulus(blocks, field, _NEIGHBOUR_ANNULUS)
    excess = (ring - ring[:, ::-1]).max(axis=1)
    return (excess > _NEIGHBOUR_BRIGHTNESS) & (excess * snr > _NEIGHBOUR_SIGNIFICANCE)


def merge_bands(stamps: np.ndarray, field: float, *, keep_bands: bool = False) -> MergedStamps:
    """Remove the sky and the colour from stamps shaped (n, band, y, x), which are left unchanged.

    Each band is divided by the galaxy's own flux in it and weighted by its squared signal-to-noise ratio. That is the
    least noisy sum, and it does not change when a band is multiplied by a constant. The side is a multiple of 4.
    """
    stamps = np.require(stamps, np.float32, ["C", "W"])
    count, band_count, size, _ = stamps.shape
    image = np.empty((count, size, size), np.float32)
    bands = np.empty((count if keep_bands else 1, band_count, size, size), np.float32)
    usable, band_snr = np.empty((count, band_count), bool), np.empty((count, band_count))
    centre, half_light = (pixels_within(size, field, radius) for radius in (_CENTRE_RADIUS, 1.0))
    _merge(stamps, _NOISE_BEYOND * size / field, centre, half_light, image, bands, usable, band_snr)

    snr = np.sqrt((band_snr**2).sum(axis=1))
    binned = halved(image)
    blocks = halved(binned)
    return MergedStamps(
        image=image,
        binned=binned,
        bands=bands if keep_bands else None,
        usable=usable,
        snr=snr.astype(np.float32),
        surround=median(_annulus(blocks, field, _SURROUND_ANNULUS)),
        band_weights=((band_snr / np.where(snr > 0, snr, np.nan)[:, None]) ** 2).astype(np.float32),
        neighbour=_has_neighbour(blocks, snr, field),
    )
