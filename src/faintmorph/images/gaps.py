"""Telling the pixels of which nothing is known: patches of zeros, fill values and smears."""

import cv2
import numpy as np

from faintmorph.runtime.compiled import kernel

_MARKERS = np.array([-99, -99.9, -99.99, -999, -999.9, -9999, -9999.9, -99999, -999999, -32767, -32768], np.float32)
_HIGHEST_MARKER, _HUGE = -90.0, 1e30
_AT_MARKER, _BESIDE_MARKER = 0.5, 4.5  # lossy compression moves a marker by up to the first
_PILE_RATIO, _SMALLEST_PILE = 2.0, 10  # pixels at a marker, against those that the values beside it would put there
_FAR_BELOW = 20.0  # sigma
_SAMPLE_ROWS = 16
_PATCH = np.ones((3, 3), np.uint8)
_SMEAR_SIDE = 8  # pixels: the smallest patch that is sought
_SMEAR_RATIO = 1e-3  # how much a smear bends along its rows, against how much its rows differ; noise gives about 1
_SMEAR_TURNS = 3  # across the rows of a patch noise goes up and down about 4 times, and a galaxy at most once
_SMEAR_EDGE = 3  # pixels over which the noise fades into a smear
_RIPPLE = 1e-5  # of the peak: the most that rounding and FFTs leave in a mock with no noise


def blank_patches(values: np.ndarray) -> np.ndarray:
    """Where exact zeros form patches, which is how most surveys mark a lack of data. A lone zero is a measurement."""
    return cv2.morphologyEx((values == 0).view(np.uint8), cv2.MORPH_OPEN, _PATCH).view(bool)


def _mark_usual_numbers(values: np.ndarray) -> None:
    """Set to NaN the pixels at a usual marker, unless they are only noise that passes through its value."""
    low = np.sort(values[values <= _HIGHEST_MARKER])
    exact, at, around = (
        np.searchsorted(low, _MARKERS + reach, "right") - np.searchsorted(low, _MARKERS - reach)
        for reach in (0, _AT_MARKER, _BESIDE_MARKER)
    )
    by_chance = (around - at) * _AT_MARKER / (_BESIDE_MARKER - _AT_MARKER)
    for marker in _MARKERS[at > _PILE_RATIO * by_chance + _SMALLEST_PILE]:
        values[np.abs(values - marker) <= _AT_MARKER] = np.nan
    whole_numbers = np.array_equal(low, np.round(low))  # only their noise ever hits a marker exactly
    for marker in _MARKERS[(exact > 0) & ~(whole_numbers & (by_chance > 0))]:
        values[values == marker] = np.nan


@kernel
def _has_extremes(values: np.ndarray, zeros_too: bool) -> bool:
    found, zero = False, np.float32(0 if zeros_too else np.nan)
    for index in range(len(values)):
        value = values[index]
        found |= (value <= np.float32(_HIGHEST_MARKER)) | (value >= np.float32(_HUGE)) | (value == zero)
    return found


@kernel
def regions_with_extremes(values: np.ndarray, starts: np.ndarray, zeros_too: bool) -> np.ndarray:
    """The numbers of the regions that may hold fill values, or zeros. Few do. See `read_regions` for the layout."""
    found, count = np.empty(len(starts) - 1, np.int64), 0
    for region in range(len(found)):
        found[count] = region
        count += _has_extremes(values[starts[region] : starts[region + 1]], zeros_too)
    return found[:count]


def mark_fill_values(values: np.ndarray) -> None:
    """Set to NaN, in place, the pixels that hold a marker for bad data, such as -9999, in place of a flux.

    A marker is one of the usual numbers, or any value that is low enough and far below the rest: lossy compression
    and rescaling change the numbers.
    """
    if not _has_extremes(values.ravel(order="K"), False):
        return
    values[np.abs(values) >= _HUGE] = np.nan
    _mark_usual_numbers(values)
    sample = np.unique(values[:: max(1, values.shape[0] // _SAMPLE_ROWS)])  # so a marker counts once, however common
    sample = sample[np.isfinite(sample)]
    if len(sample) > _SAMPLE_ROWS:
        middle = len(sample) // 2
        scatter = (sample[middle + len(sample) // 3] - sample[middle]) or np.inf
        values[values < min(_HIGHEST_MARKER, sample[middle] - _FAR_BELOW * scatter)] = np.nan


@kernel
def _smeared_noise(values: np.ndarray, width: int, along: int, across: int) -> float:
    """The largest mean step between the lines of any smeared patch of a flattened image; 0 if it has none.

    `along` and `across` are the steps in the index that lead along a line and to the next one.
    """
    largest = 0.0
    for row in range(0, len(values) // width - _SMEAR_SIDE, _SMEAR_SIDE):
        for column in range(0, width - _SMEAR_SIDE, _SMEAR_SIDE):
            total, previous, turns, fractions, smeared = 0.0, 0.0, 0, False, True
            for line in range(_SMEAR_SIDE):
                start = row * width + column + line * across
                step = values[start + across] - values[start]
                for at in range(start + along, start + _SMEAR_SIDE * along, along):
                    if not abs(values[at - along] - 2 * values[at] + values[at + along]) < _SMEAR_RATIO * abs(step):
                        smeared = False
                        break
                if not smeared:
                    break
                total, previous, turns = total + abs(step), step, turns + (step * previous < 0)
                fractions |= values[start] != np.floor(values[start])
            if smeared and fractions and turns >= _SMEAR_TURNS:
                largest = max(largest, total / _SMEAR_SIDE)
    return largest


def _mark_smeared_rows(image: np.ndarray, noise: float) -> None:
    steps = np.abs(np.gradient(image, axis=0))  # 0 in a saturated core
    bends = np.abs(np.diff(image, 2, axis=1))
    straight = (np.pad(bends, ((0, 0), (1, 1)), "edge") < _SMEAR_RATIO * np.fmax(steps, noise)) & (steps != 0)
    lines = np.ones((_SMEAR_SIDE // 2 + 1,) * 2, np.uint8)
    patches = cv2.morphologyEx(np.ascontiguousarray(straight, np.uint8), cv2.MORPH_OPEN, lines)
    image[cv2.dilate(patches, np.ones((1, 2 * _SMEAR_EDGE + 1), np.uint8)).view(bool)] = np.nan


def mark_smears(image: np.ndarray) -> None:
    """Set to NaN, in place, the patches that a pipeline made by interpolating across a gap between its detectors.

    They have noise from one row to the next, and none along the rows; or the same of columns, if the image was turned.
    """
    values, width = image.ravel(), image.shape[1]
    for lines, along, across in ((image, 1, width), (image.T, width, 1)):
        noise = _smeared_noise(values, width, along, across)
        if noise and noise > _RIPPLE * np.nanmax(values):
            _mark_smeared_rows(lines, noise)
