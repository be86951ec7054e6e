"""The cores of saturated stars, as real surveys leave them."""

import math

import numpy as np
from scipy.ndimage import binary_dilation

#: The saturation level, in units of one pixel's noise. In a DES coadd of median seeing, a star of r = 15.2 reaches it.
SATURATION_IN_SIGMAS = 11_800
TREATMENTS = ("clipped", "bled", "interpolated")


def _fill(pixels: np.ndarray, charge: float, level: float) -> None:
    """Pour `charge` into a run of pixels, in place: each fills to `level` before the next gets any."""
    room = level - pixels
    arriving = np.clip(charge - (np.cumsum(room) - room), 0, None)
    pixels[:] = np.minimum(pixels + arriving, level)


def _bleed(stamp: np.ndarray, level: float) -> np.ndarray:
    """Half of each column's excess charge runs up it and half down. The stamp grows taller to hold the trail."""
    excess = np.clip(stamp - level, 0, None).sum(axis=0)
    extra_rows = math.ceil(excess.max() / 2 / level)
    bled = np.pad(np.minimum(stamp, level), ((extra_rows, extra_rows), (0, 0)))
    for x in np.flatnonzero(excess):
        peak = extra_rows + stamp[:, x].argmax()
        _fill(bled[peak:, x], excess[x] / 2, level)
        _fill(bled[peak::-1, x], excess[x] / 2, level)
    return bled


def _interpolate_rows(stamp: np.ndarray, bad: np.ndarray) -> np.ndarray:
    mended, columns = stamp.copy(), np.arange(stamp.shape[1])
    for y in np.flatnonzero(bad.any(axis=1)):
        mended[y, bad[y]] = np.interp(columns[bad[y]], columns[~bad[y]], stamp[y, ~bad[y]])
    return mended


def saturate(stamp: np.ndarray, level: float, treatment: str) -> tuple[np.ndarray, np.ndarray]:
    """A star's noiseless stamp as one of `TREATMENTS` leaves it, and which of its pixels a pipeline would flag.

    The new stamp has the same centre, and no pixel above `level`.
    """
    stamp = stamp.astype(float)
    if treatment == "interpolated":
        bad = binary_dilation(stamp >= level)  # pipelines distrust the neighbouring pixels too
        return _interpolate_rows(stamp, bad), bad
    stamp = _bleed(stamp, level) if treatment == "bled" else np.minimum(stamp, level)
    return stamp, stamp >= level
