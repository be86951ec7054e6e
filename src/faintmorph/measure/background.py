"""The sky level and the noise of an image."""

import math

import cv2
import numpy as np

WORKING_SIDE = 128
_SKY_BLOCKS = 16  # across an image
_MAD_TO_SIGMA = 1.4826


def clipped_statistics(values: np.ndarray) -> tuple[float, float]:
    """The median and scatter of the finite values, after clipping at three sigma. NaN if there are none."""
    values = np.sort(values[np.isfinite(values)])
    if not values.size:
        return math.nan, math.nan
    for _ in range(3):
        middle = (float(values[(values.size - 1) // 2]) + float(values[values.size // 2])) / 2
        sigma = _MAD_TO_SIGMA * (float(values[values.size * 3 // 4]) - float(values[values.size // 4])) / 2
        low, high = np.searchsorted(values, middle - 3 * sigma), np.searchsorted(values, middle + 3 * sigma, "right")
        values = values[low:high] if high > low else values
    return middle, sigma


def _border(image: np.ndarray) -> np.ndarray:
    """The quarter of the known pixels that lies farthest from the centre."""
    distance = pixel_distances(image.shape, (image.shape[1] - 1) / 2, (image.shape[0] - 1) / 2)
    rings = np.cumsum(np.bincount(distance[np.isfinite(image)].astype(np.intp), minlength=1))
    return image[distance >= np.searchsorted(rings, rings[-1] * 3 / 4)]


def border_sky(image: np.ndarray) -> tuple[float, float]:
    """The sky level and pixel scatter at the border. Both are NaN if no pixel is known.

    The level is the median of means of blocks. The pixels' own median is too low where the noise is skewed, as it is
    in a picture once its stretch is undone, and the sky left over can outweigh a faint galaxy.
    """
    stride = max(1, max(image.shape) // (2 * WORKING_SIDE))
    sample = np.asarray(image[::stride, ::stride], np.float32)
    level, scatter = clipped_statistics(_border(sample))
    block = max(1, min(sample.shape) // _SKY_BLOCKS)
    rows, columns = (length // block for length in sample.shape)
    means = cv2.resize(sample[: rows * block, : columns * block], (columns, rows), interpolation=cv2.INTER_AREA)
    smooth, _ = clipped_statistics(_border(means))
    return level if math.isnan(smooth) else smooth, scatter


def pixel_distances(shape: tuple[int, ...], x: float, y: float) -> np.ndarray:
    dy, dx = np.arange(shape[0], dtype=np.float32) - float(y), np.arange(shape[1], dtype=np.float32) - float(x)
    return np.sqrt(dy[:, None] ** 2 + dx**2)
