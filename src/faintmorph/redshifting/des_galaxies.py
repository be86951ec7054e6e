"""Magnitudes and sizes like those of DES galaxies, for sources that have no redshift or calibration.

Nothing here knows a galaxy's class, so neither size nor brightness can give it away.
"""

import numpy as np

DES_PIXEL_SCALE = 0.263
DES_ZERO_POINT = 30.0
#: Each band's magnitude less r's. The fluxes in g, r and i are as 0.5 : 1 : 1.5.
TYPICAL_COLOURS = {"u": 2.0, "g": 0.7526, "r": 0.0, "i": -0.4402, "z": -0.65, "y": -0.75}

# The relation between size and magnitude: 0.8 arcsec at r = 21.5, and twice that 2.5 magnitudes brighter.
_PIVOT_RADIUS_ARCSEC, _PIVOT_MAGNITUDE = 0.8, 21.5
_DEX_PER_MAGNITUDE = 0.12
_SCATTER_DEX = 0.17


def counts(magnitude: np.ndarray | float, zero_point: float = DES_ZERO_POINT) -> np.ndarray:
    """The total counts of a source of this magnitude."""
    return 10 ** (-0.4 * (np.asarray(magnitude) - zero_point))


def draw_radii(magnitudes: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
    """Half-light radii in arcseconds, before seeing, at these r magnitudes. With no `rng` they have no scatter."""
    scatter = rng.normal(0, _SCATTER_DEX, np.shape(magnitudes)) if rng else 0
    return _PIVOT_RADIUS_ARCSEC * 10 ** (_DEX_PER_MAGNITUDE * (_PIVOT_MAGNITUDE - magnitudes) + scatter)


def draw_magnitudes(
    count: int, bright: float, faint: float, rng: np.random.Generator, slope: float = 0.35
) -> np.ndarray:
    """Magnitudes from `bright` to `faint`, whose number counts rise by `slope` dex a magnitude."""
    return np.log10(rng.uniform(10 ** (slope * bright), 10 ** (slope * faint), count)) / slope
