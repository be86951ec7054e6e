"""The mock galaxies of known class that come with the package, seen through any camera."""

from functools import cache
from pathlib import Path

import numpy as np

from faintmorph.redshifting.fourier import Camera, transform
from faintmorph.redshifting.psf import SEEING_BETA, Moffat


@cache
def mock_templates() -> dict[str, np.ndarray]:
    """`images` of unit flux, with their `ltg` and `edge_on`, and the `radius` and `fwhm` in pixels that they share."""
    with np.load(Path(__file__).parents[1] / "data" / "known_galaxies.npz") as stored:
        return dict(stored)


def draw_mock_templates(
    which: np.ndarray, radii_arcsec: np.ndarray, psf: Moffat, pixel_scale_arcsec: float, side: int
) -> np.ndarray:
    """These galaxies, of unit flux and without noise, at these half-light radii before seeing."""
    known = mock_templates()
    shrink = radii_arcsec / known["radius"]
    return transform(
        known["images"][which].astype(np.float32),
        shrink=shrink,
        gain=1.0,
        source=Camera(Moffat(np.minimum(known["fwhm"], 0.6 * psf.fwhm_arcsec / shrink), SEEING_BETA), 1.0),
        target=Camera(psf, pixel_scale_arcsec),
        shape=(side, side),
    )
