"""The sky level across a whole image, and its noise, from a sample of its rows."""

import warnings
from dataclasses import dataclass

import numpy as np

from faintmorph.images.regions import Pixels
from faintmorph.measure.background import NOISE_FLOOR, measure_background

_CELL = 256  # pixels
_FEWEST_CELLS = 4  # along each side. A smaller image gets one level, since a mesh would follow any galaxy that fills it
_SAMPLED_ROWS = 32  # of each cell; they give its sky to a sixtieth of the noise
_MOSTLY_KNOWN = 0.5
_LARGEST_SAMPLE = 2**23  # pixels, for one level


def _weights(length: int, cells: int) -> np.ndarray:
    """(length, cells): linear interpolation between the middles of the cells along one axis."""
    at = np.clip((np.arange(length) + 0.5) * cells / length - 0.5, 0, cells - 1)
    return np.maximum(1 - np.abs(at[:, None] - np.arange(cells)), 0).astype(np.float32)


def _cells_of(sample: np.ndarray, count: int) -> list[tuple[float, float]]:
    """The sky and the noise of each cell along some rows; NaN where too little is known."""
    return [
        measure_background(cell, sky_fraction=1.0)[:2] if np.isfinite(cell).mean() > _MOSTLY_KNOWN else (np.nan, np.nan)
        for cell in np.array_split(sample, count, axis=1)
    ]


def _median_filtered(levels: np.ndarray) -> np.ndarray:
    """Each level as the median of the 3 x 3 around it, so that a bright source leaves no bump; or else of them all."""
    around = np.lib.stride_tricks.sliding_window_view(np.pad(levels, 1, "edge"), (3, 3))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # that none of them is known
        return np.nan_to_num(np.nanmedian(around, axis=(2, 3)), nan=np.nanmedian(levels))


@dataclass(frozen=True)
class SkyMap:
    """`noise` is as `Background`'s, for the whole image, and `blank` is the fraction of it that is unknown."""

    down: np.ndarray  #: (row, cell): the weight of each row of cells
    levels: np.ndarray  #: (cell, column): the sky along each row of cells
    noise: float
    blank: float

    def of_rows(self, rows: slice) -> np.ndarray:
        """The sky (y, x) in these rows."""
        used = np.flatnonzero(self.down[rows].any(axis=0))
        return self.down[rows, used] @ self.levels[used]

    @classmethod
    def measure(cls, image: Pixels) -> SkyMap:
        height, width = image.shape
        down, across = height // _CELL, width // _CELL
        if min(down, across) >= _FEWEST_CELLS:
            cells, blank = [], []
            for top in ((np.arange(down) + 0.5) * height / down - _SAMPLED_ROWS / 2).astype(int).tolist():
                sample = np.asarray(image[top : top + _SAMPLED_ROWS, :], np.float32)
                cells.append(_cells_of(sample, across))
                blank.append(1 - np.isfinite(sample).mean())
            levels, noises = np.moveaxis(np.array(cells), -1, 0)
            if (noises > 0).any():
                levels = (_median_filtered(levels) @ _weights(width, across).T).astype(np.float32)
                return cls(_weights(height, down), levels, float(np.median(noises[noises > 0])), float(np.mean(blank)))
        return cls._level(image)

    @classmethod
    def _level(cls, image: Pixels) -> SkyMap:
        """One level, for an image that is small, has no noise, or is known only in scraps that the sample missed."""
        height, width = image.shape
        parts, known, peak = list[np.ndarray](), 0, 0.0
        for top in range(0, height, _CELL):
            strip = np.asarray(image[top : top + _CELL, :], np.float32)
            finite = np.isfinite(strip)
            known, peak = known + int(finite.sum()), max(peak, float(strip.max(where=finite, initial=-np.inf)))
            if sum(part.size for part in parts) < _LARGEST_SAMPLE:
                parts.append(strip[finite.any(axis=1)])
        sample = np.concatenate(parts)
        sky, noise, _ = measure_background(sample[:, np.isfinite(sample).any(axis=0)], sky_fraction=1.0)
        noise = noise or NOISE_FLOOR * max(peak - sky, 0)
        levels = np.full((1, width), sky, np.float32)
        return cls(np.ones((height, 1), np.float32), levels, noise, 1 - known / (height * width))
