"""Showing an image whose pixels are not square on the sky as one whose pixels are."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from faintmorph.images.regions import Pixels

_SQUARE_ENOUGH = 1.02  # the ratio of a pixel's longest side to its shortest
_KERNEL_MARGIN = 3  # pixels that the cubic kernel needs around a box


@dataclass(frozen=True, eq=False)
class Squaring:
    """The map, which keeps areas, from an image's own pixels to square ones: `matrix @ (x, y) + offset`."""

    matrix: np.ndarray
    offset: np.ndarray
    shape: tuple[int, int]  #: of the square-pixel image that holds it all

    @classmethod
    def of(cls, sky_steps: np.ndarray, shape: tuple[int, ...]) -> Squaring | None:
        """For an image whose CD matrix is `sky_steps`. None if its pixels are square already."""
        metric = sky_steps.T @ sky_steps
        area = math.sqrt(metric[0, 0] * metric[1, 1] - metric[0, 1] ** 2)
        if not metric[0, 0] + metric[1, 1] > area * (_SQUARE_ENOUGH + 1 / _SQUARE_ENOUGH):
            return None
        matrix = (metric + area * np.eye(2)) / math.sqrt(area * (np.trace(metric) + 2 * area))  # its square root
        corners = _corners(-0.5, shape[1] - 0.5, -0.5, shape[0] - 0.5) @ matrix.T
        width, height = np.round(np.ptp(corners, axis=0)).astype(int).tolist()
        return cls(matrix, -0.5 - corners.min(axis=0), (height, width))

    def to_square(self, x: Any, y: Any) -> tuple[Any, Any]:
        u, v = (np.stack([x, y], axis=-1) @ self.matrix.T + self.offset).T
        return u, v

    def from_square(self, x: Any, y: Any) -> tuple[Any, Any]:
        u, v = ((np.stack([x, y], axis=-1) - self.offset) @ np.linalg.inv(self.matrix).T).T
        return u, v


def _corners(left: float, right: float, bottom: float, top: float) -> np.ndarray:
    return np.array([[left, bottom], [left, top], [right, bottom], [right, top]])


class SquarePixels:
    """Slices like the resampled image, but resamples only the box that is asked for."""

    def __init__(self, image: Pixels, squaring: Squaring) -> None:
        self._image, self._squaring, self.shape = image, squaring, squaring.shape

    def __getitem__(self, box: tuple[slice, slice]) -> np.ndarray:
        (bottom, top, _), (left, right, _) = (part.indices(n) for part, n in zip(box, self.shape, strict=True))
        result = np.full((max(top - bottom, 0), max(right - left, 0)), np.nan, np.float32)
        x, y = self._squaring.from_square(*_corners(left, right, bottom, top).T)
        first_x, first_y = (max(int(values.min()) - _KERNEL_MARGIN, 0) for values in (x, y))
        last_x, last_y = (max(int(values.max()) + _KERNEL_MARGIN, 0) for values in (x, y))
        own = np.ascontiguousarray(self._image[first_y:last_y, first_x:last_x], np.float32)
        if not (result.size and own.size):
            return result
        back = np.column_stack([np.linalg.inv(self._squaring.matrix), (x[0] - first_x, y[0] - first_y)])
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC
        return cv2.warpAffine(own, back, result.shape[::-1], flags=flags, borderValue=math.nan)
