"""The mock galaxies of known class that come with the package, seen through any camera."""

from functools import cache
from pathlib import Path

import numpy as np

from faintmorph.redshifting.fourier import Camera, transform
from faintmorph.redshifting.psf import SEEING_BETA, Moffat, widest_source_fwhm


@cache
def mock_templates() -> dict[str, np.ndarray]:
    """`images` of unit flux, their labels `ltg` and `edge_on`, and their common `radius` and `fwhm` in pixels."""
    with np.load(Path(__file__).parents[1] / "data" / "known_galaxies.npz") as stored:
        return dict(stored)


def draw_mock_templates(
    which: np.ndarray, radii_arcsec: np.ndarray, psf: Moffat, pixel_scale_arcsec: float, side: int
) -> np.ndarray:
    """The templates with the indices `which`, of unit flux and without noise, at these radii before seeing."""
    templates = mock_templates()
    shrink = radii_arcsec / templates["radius"]
    own_fwhm = np.minimum(templates["fwhm"], widest_source_fwhm(psf.fwhm_arcsec, shrink))
    return transform(
        templates["images"][which].astype(np.float32),
        shrink=shrink,
        gain=1.0,
        source=Camera(Moffat(own_fwhm, SEEING_BETA), pixel_scale_arcsec=1.0),
        target=Camera(psf, pixel_scale_arcsec),
        shape=(side, side),
    )
