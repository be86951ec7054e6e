"""Pixels of which nothing is known: telling them, and filling them in."""

import cv2
import numpy as np

_PATCH = np.ones((3, 3), np.uint8)


def blank_patches(values: np.ndarray) -> np.ndarray:
    """Where exact zeros form patches, which is how most surveys mark a lack of data. A lone zero is a measurement."""
    return cv2.morphologyEx((values == 0).view(np.uint8), cv2.MORPH_OPEN, _PATCH).view(bool)


def fill_gaps(stamp: np.ndarray) -> None:
    """Fill NaN pixels, in place, from the point opposite, else from the pixels around, else with sky."""
    np.copyto(stamp, stamp[::-1, ::-1].copy(), where=np.isnan(stamp))
    gaps = np.isnan(stamp)
    if gaps.any():
        stamp[gaps] = 0
        weight = cv2.GaussianBlur((~gaps).astype(np.float32), (9, 9), 1.5)
        np.copyto(stamp, cv2.GaussianBlur(stamp, (9, 9), 1.5) / np.maximum(weight, 0.1), where=gaps)
