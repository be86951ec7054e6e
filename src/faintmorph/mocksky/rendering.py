"""Drawing GalSim profiles on postage stamps, and adding the stamps to an image. Lengths are in pixels."""

import math

import galsim
import numpy as np

#: Looser than GalSim's defaults, which are set for weak lensing and are several times slower.
GSPARAMS = galsim.GSParams(folding_threshold=0.02, maxk_threshold=3e-3, maximum_fft_size=16384)

_TAPER_FRACTION = 0.4  # of a stamp's half-width


def moffat(fwhm: float, beta: float) -> galsim.GSObject:
    """A PSF that includes the pixel's response."""
    return galsim.Moffat(beta=beta, fwhm=fwhm, gsparams=GSPARAMS)


def render(profile: galsim.GSObject, side: int, offset: tuple[float, float] = (0.0, 0.0)) -> np.ndarray:
    """A profile that is already convolved with the PSF, drawn about the centre of a square plus `offset` (x, y)."""
    return profile.drawImage(nx=side, ny=side, scale=1, method="no_pixel", offset=offset).array


def _distances(side: int, offset: tuple[float, float] = (0.0, 0.0)) -> np.ndarray:
    """Each pixel's distance from the centre of a square of odd side plus `offset` (x, y)."""
    axis = np.arange(side) - side // 2
    return np.hypot(axis[:, None] - offset[1], axis - offset[0])


def half_light_radius(stamp: np.ndarray, offset: tuple[float, float]) -> float:
    """The radius of the circle that holds half of a noiseless stamp's light."""
    outwards = np.argsort(_distances(len(stamp), offset).ravel())
    curve_of_growth = np.maximum.accumulate(np.cumsum(stamp.ravel()[outwards]))
    area = np.interp(curve_of_growth[-1] / 2, curve_of_growth, np.arange(stamp.size)) + 1
    return math.sqrt(area / math.pi)


def hide_edge(stamp: np.ndarray, invisible: float) -> np.ndarray:
    """The stamp, faded smoothly to 0 on its inscribed circle if any pixel of its edge is above `invisible`."""
    if max(stamp[[0, -1]].max(), stamp[:, [0, -1]].max()) <= invisible:
        return stamp
    inwards = (1 - _distances(len(stamp)) / (len(stamp) // 2)) / _TAPER_FRACTION
    return stamp * np.sin(np.pi / 2 * inwards.clip(0, 1)) ** 2


def paste(image: np.ndarray, stamp: np.ndarray, x: int, y: int, ceiling: float = math.inf) -> None:
    """Add a stamp of odd height and width to `image`, centred on one of its pixels. What overhangs is lost.

    The stamp raises no pixel above `ceiling`, but a pixel that is already above it stays as it is.
    """
    bottom, left = y - stamp.shape[0] // 2, x - stamp.shape[1] // 2
    target = image[max(bottom, 0) : bottom + stamp.shape[0], max(left, 0) : left + stamp.shape[1]]
    first_row, first_column = max(-bottom, 0), max(-left, 0)
    light = stamp[first_row : first_row + target.shape[0], first_column : first_column + target.shape[1]]
    target[:] = np.minimum(target + light, np.maximum(target, ceiling))
