"""A cheap look at an image's pixels, to check what its header and its name say of it."""

from collections.abc import Sequence
from enum import Enum
from functools import cached_property

import cv2
import numpy as np

from faintmorph.images.gaps import mark_smears
from faintmorph.images.regions import Pixels

_WHOLE_UP_TO = 300  # rows; of a taller image only strips are read
_STRIPS, _STRIP_ROWS, _STRIP_COLUMNS = 5, 8, 2048
_FEW_VALUES = 8
_MOSTLY_EQUAL = 0.7  # of neighbouring pixels; in noise of over one count, under 0.3 are
_ROUNDING = 1e-5  # of a pixel's value: a smaller wiggle may be single precision's own
_RIPPLE = 1e-7  # of the peak: what a convolution by FFT leaves
_NOISE_TURNS = 0.1  # the curvature of noise changes sign at about half of all pixels, and a model's hardly ever
_NEGATIVE_SHARE = 0.1  # a sky that was subtracted leaves up to half of the pixels below 0

_COMPARED_SIDE, _SMOOTHING = 256, 1.5  # pixels
_SKY_LEVEL = 0.5  # after the asinh stretch; about one sigma
_REPEATABLE = 0.5  # the correlation between the two halves of an image's pixels, above which it shows more than noise
# The correlations of real HSC, DES and SDSS stamps: nine in ten sets of bands are above the first, and nine in ten sets
# of three galaxies below the second.
_SAME_SKY, _OTHER_SKY = 0.6, 0.2
_APERTURES = (2.5, 7.0)  # the sigmas, in pixels, of two Gaussian weights whose fluxes tell a source's size
_OTHER_SIZE = 0.5  # the range of the logarithm of their ratio; among the bands of 97% of HSC stamps it is less
_NO_COLOUR = 0.03  # the range of the logarithm of the flux, which is far more among a real galaxy's bands


class Sample:
    """Some rows of an image, as they are stored."""

    def __init__(self, pixels: Pixels) -> None:
        height, width = pixels.shape
        columns = slice(max(width - _STRIP_COLUMNS, 0) // 2, (width + _STRIP_COLUMNS) // 2)
        if height <= _WHOLE_UP_TO:
            self.rows = np.array(pixels[:, columns], np.float32)
        else:
            tops = [height * (2 * strip + 1) // (2 * _STRIPS) for strip in range(_STRIPS)]
            self.rows = np.concatenate([np.array(pixels[top : top + _STRIP_ROWS, columns], np.float32) for top in tops])

    @cached_property
    def values(self) -> np.ndarray:
        """Those that are finite."""
        return self.rows[np.isfinite(self.rows)]

    @property
    def is_flat(self) -> bool:
        return not self.values.size or bool(self.values.min() == self.values.max())

    @cached_property
    def is_labels(self) -> bool:
        """Whether it holds whole numbers that are few or lie in patches, as a mask or a segmentation map does."""
        middle = self.rows[len(self.rows) // 2]
        if (np.floor(middle) < middle).any():
            return False  # which settles it at once for nearly every science image
        if self.is_flat or np.any(self.values != np.rint(self.values)):
            return False
        distinct, counts = np.unique(self.values, return_counts=True)
        left, right = self.rows[:, :-1], self.rows[:, 1:]
        counted = np.isfinite(left) & (left != distinct[counts.argmax()])
        return len(distinct) <= _FEW_VALUES or bool(np.sum(counted & (left == right)) > _MOSTLY_EQUAL * counted.sum())

    @cached_property
    def is_noisy(self) -> bool:
        if self.is_flat or self.is_labels:
            return False
        rows = np.where(np.isfinite(self.rows), self.rows, 0).astype(float)
        curvature = np.diff(rows, 2)
        curvature[np.abs(curvature) < _ROUNDING * np.abs(rows[:, 1:-1]) + _RIPPLE * self.values.max()] = 0
        turns = np.count_nonzero(curvature[:, 1:] * curvature[:, :-1] < 0)
        return bool(turns > _NOISE_TURNS * np.count_nonzero(rows))

    @cached_property
    def is_sky(self) -> bool:
        """Whether it has noise on both sides of 0, which no weight, variance or mask can have."""
        below = self.values[self.values < 0]
        enough = below.size > _NEGATIVE_SHARE * np.count_nonzero(self.values)
        return bool(enough) and len(np.unique(below)) > 2 and self.is_noisy

    def unlike_science(self, others: Sequence[Sample]) -> str:
        """What shows this to be a model or a map beside images of the same sky; "" if nothing does."""
        if not self.values.any():
            return ""  # these rows may only be uncovered
        if not self.is_noisy and any(other.is_noisy for other in others):
            return f"the pixels show {self.description}"
        if self.values.min() >= 0 and any(other.is_sky for other in others):
            return "the pixels are all positive, as a weight's are"
        return ""

    def share(self, selected: np.ndarray) -> float:
        """The fraction of the pixels that a comparison of `rows` selects."""
        return np.count_nonzero(selected) / max(self.rows.size, 1)

    @property
    def description(self) -> str:
        if self.is_flat:
            return "one value throughout"
        if self.is_labels:
            return "whole numbers in patches"
        if not self.is_noisy:
            return "no noise"
        return "sky noise" if self.is_sky else "noise, nearly all above 0"


class Likeness(Enum):
    """What a set of planes shows."""

    SAME = "show the same sky"
    DIFFERENT = "show different skies"
    UNSURE = "could be the bands of one galaxy or several galaxies"


def _structure(image: np.ndarray, noise: float, ring: np.ndarray) -> np.ndarray:
    """What an image shows beyond a round galaxy at its centre, which any two postage stamps share, as a unit vector."""
    light = np.maximum(np.arcsinh(cv2.GaussianBlur(image, (0, 0), _SMOOTHING) / noise) - _SKY_LEVEL, 0).ravel()
    light = light - (np.bincount(ring, light) / np.maximum(np.bincount(ring), 1))[ring]
    return light / (np.linalg.norm(light) or 1)


def _middle(plane: Pixels) -> np.ndarray:
    """The middle of an image, less its median, with 0 where nothing is known."""
    rows, columns = (slice(max(n - _COMPARED_SIDE, 0) // 2, (n + _COMPARED_SIDE) // 2) for n in plane.shape)
    image = np.array(plane[rows, columns], np.float32)
    mark_smears(image)
    known = np.isfinite(image)
    return np.where(known, image - np.median(image[known]), np.float32(0)) if known.any() else np.zeros_like(image)


def _distances(shape: tuple[int, ...]) -> np.ndarray:
    y, x = np.indices(shape)
    return np.hypot(x - (shape[1] - 1) / 2, y - (shape[0] - 1) / 2)


def unlike_bands(planes: Sequence[Pixels]) -> bool:
    """Whether the central sources are all as bright as each other, or differ in size by more than seeing makes them."""
    weights = np.exp(-0.5 * (_distances(_middle(planes[0]).shape) / np.reshape(_APERTURES, (2, 1, 1))) ** 2)
    inner, outer = np.transpose([np.sum(weights * _middle(plane), axis=(1, 2)) for plane in planes])
    if min(inner.min(), outer.min()) <= 0:
        return False
    return bool(np.ptp(np.log(outer)) < _NO_COLOUR or np.ptp(np.log(outer / inner)) > _OTHER_SIZE)


def likeness(planes: Sequence[Pixels]) -> Likeness:
    """Whether planes of one shape show one sky: the same neighbours, and a galaxy that is drawn out the same way."""
    structures = []
    for image in filter(np.any, map(_middle, planes)):
        image /= np.abs(image).max()
        y, x = np.indices(image.shape)
        ring = _distances(image.shape).astype(int).ravel()
        noise = 3 * float(np.median(np.abs(cv2.GaussianBlur(image, (0, 0), _SMOOTHING)))) + _ROUNDING
        black, white = (_structure(2 * image * ((x + y) % 2 == colour), noise, ring) for colour in (0, 1))
        if black @ white > _REPEATABLE:
            structures.append(_structure(image, noise, ring))
    if len(structures) < 2:
        return Likeness.UNSURE
    pairs = np.corrcoef(structures)[np.triu_indices(len(structures), 1)]
    if np.median(pairs) < _OTHER_SKY:
        return Likeness.DIFFERENT
    return Likeness.SAME if np.median(pairs) > _SAME_SKY and pairs.min() > _OTHER_SKY else Likeness.UNSURE
