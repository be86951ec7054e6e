"""Labelled galaxies brought to one size and brightness, from which faint copies are quick to make."""

import math

import numpy as np

from faintmorph.inference.merging import merge_bands
from faintmorph.measure.seeing import Origin, Seeing
from faintmorph.measure.sources import measure_source
from faintmorph.samples.labelled_images import load_labelled_image
from faintmorph.samples.labels import Labels

SIDE = 112  #: pixels
RADIUS = 7.5  #: the half-light radius of every template, in its own pixels
FLUX = 2 * math.pi * RADIUS**2  #: the mean within that radius is 1

#: A template is centred, merged and without sky. Its pixels are NaN off its image. Every field is NaN if the file shows
#: no galaxy.
TEMPLATE = np.dtype(
    [
        ("pixels", np.float16, (SIDE, SIDE)),
        ("pixel_scale_arcsec", np.float32),  # of these pixels; NaN if the image has none
        ("fwhm", np.float32),  # of the PSF that `classify` would use, in these pixels
        ("psf_known", np.float32),  # 0 if that PSF is only assumed
        ("from_picture", np.float32),  # 1 if its flux was recovered from a display stretch
    ]
)

_MIN_SNR = 5  # below this a file is taken to show no galaxy
_MAX_PIXEL = 1e4  # a bright neighbour is clipped here, well within the range of float16


def load_template(labels: Labels, row: int) -> np.ndarray:
    """One labelled galaxy, as a `TEMPLATE`."""
    image, position = load_labelled_image(labels, row)
    template = np.full((), np.nan, TEMPLATE)
    galaxy = measure_source(image, position)
    if not galaxy.found:
        return template
    zoom = RADIUS / galaxy.radius
    bands = np.stack([stamp.pixels for stamp in image.cut(galaxy.x, galaxy.y, SIDE / zoom, SIDE)])
    merged = merge_bands(bands[None], SIDE / RADIUS)
    if merged.snr[0] > _MIN_SNR:
        covered = ~np.isnan(bands).all(axis=0)
        template["pixels"][covered] = merged.image[0][covered].clip(-_MAX_PIXEL, _MAX_PIXEL)
        template["pixel_scale_arcsec"] = (image.pixel_scale_arcsec or math.nan) / zoom
        template["from_picture"] = image.from_picture
        local = Seeing(image).at(galaxy.x, galaxy.y)[galaxy.band]
        template["fwhm"], template["psf_known"] = local.psf.fwhm * zoom, local.origin != Origin.ASSUMED
    return template
