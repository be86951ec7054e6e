"""Measuring the source at a position of a multi-band image."""

import math
from dataclasses import replace

from faintmorph.images.multiband import MultibandImage
from faintmorph.measure.petrosian import Measurement, measure_galaxy, measure_in_image

Position = tuple[float, float]  #: (x, y), in 0-based pixels of the reference band


def measure_source(image: MultibandImage, position: Position | None = None) -> Measurement:
    """The source at `position`, or with none the source at the centre of a postage stamp.

    Where the reference band shows nothing, the radius comes from the first band that does, and the flux is NaN.
    """
    if position is None:
        return measure_galaxy(image.bands[image.reference][:, :])
    found = measure_in_image(image.bands[image.reference], *position)
    for band, pixels in enumerate(image.bands):
        if not found.radius > 0 and band != image.reference and band not in image.other_grids:
            found = replace(measure_in_image(pixels, *position), flux=math.nan)
    return found
