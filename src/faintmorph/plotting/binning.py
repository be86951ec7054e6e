"""Histograms on equal bins, which stay quick and small on a catalogue of 27 million rows."""

from typing import Any

import numpy as np

from faintmorph.runtime.executors import split_into_tasks

_ROWS_AT_ONCE = 2_000_000
_ROWS_FOR_QUANTILES = 200_000
_TRIMMED_FRACTION = 0.001  # of the values at each end, so that a few wild ones do not set the range
_FEWEST_TO_TRIM = 1000
_GALAXIES_PER_BIN = 8
_FEWEST_BINS, _MOST_BINS = 4, 60


def equal_bins(values: np.ndarray, count: int) -> np.ndarray:
    """The edges of `count` equal bins over all but the extremes of the finite values, or over 0 to 1 with none."""
    sample = values[:: max(1, len(values) // _ROWS_FOR_QUANTILES)]
    sample = sample[np.isfinite(sample)].astype(float)
    trimmed = _TRIMMED_FRACTION if len(sample) > _FEWEST_TO_TRIM else 0
    low, high = np.quantile(sample, [trimmed, 1 - trimmed]) if len(sample) else (0, 1)
    margin = (high - low) * 1e-4 or 0.5  # the highest value must lie inside the last bin, and no bin have zero width
    return np.linspace(low - margin, high + margin, count + 1)


def histogram(coordinates: list[np.ndarray], edges: list[np.ndarray], selected: np.ndarray) -> np.ndarray:
    """The counts of the `selected` rows, in any number of dimensions. The bins must be equal. NaN is not counted."""
    shape = [len(each) - 1 for each in edges]
    counts = np.zeros(np.prod(shape), np.int64)
    for rows in split_into_tasks(len(selected), _ROWS_AT_ONCE):
        inside = selected[rows].copy()
        flat_index: Any = 0.0
        for values, bins, length in zip(coordinates, edges, shape, strict=True):
            # In half precision, whole numbers end at 2,048, and a map has more cells.
            precise = values[rows].astype(np.promote_types(values.dtype, np.float32), copy=False)
            index = np.floor((precise - float(bins[0])) / float(bins[1] - bins[0]))
            inside &= (index >= 0) & (index < length)
            flat_index = flat_index * length + np.where(inside, index, 0)
        counts += np.bincount(flat_index[inside].astype(np.intp), minlength=len(counts))
    return counts.reshape(shape)


def bins_per_side(galaxies: int) -> int:
    """The number of bins along each side of a map, so that a typical one holds a few galaxies."""
    return int(np.clip(np.sqrt(galaxies / _GALAXIES_PER_BIN), _FEWEST_BINS, _MOST_BINS))
