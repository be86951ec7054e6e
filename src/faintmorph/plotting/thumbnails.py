"""Small colour images of galaxies."""

import numpy as np

from faintmorph.images.multiband import MultibandImage
from faintmorph.measure.sources import Source, measure_source
from faintmorph.plotting.colour import to_rgb

_SIDE = 84  # pixels
_FIELD = 10.0  # half-light radii


def thumbnail_image(galaxy: MultibandImage, measured: Source | None = None) -> np.ndarray:
    """A colour image of the galaxy and its surroundings. Bands that have zero points are brought to the same one."""
    measured = measured or measure_source(galaxy)
    width = _FIELD * measured.radius if measured.found else float(max(galaxy.bands[0].shape))
    bands = np.stack([stamp.pixels for stamp in galaxy.cut(measured.x, measured.y, width, _SIDE)])
    zero_points = np.array([plane.zero_point for plane in galaxy.tile.planes] if galaxy.tile else [], float)
    if zero_points.size and np.isfinite(zero_points).all():
        bands *= (10 ** (-0.4 * (zero_points - zero_points[0])))[:, None, None]
    return to_rgb(bands, in_flux=not galaxy.from_picture)
