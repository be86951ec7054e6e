"""Writing a postage stamp as FITS, in the one form that every verb reads back."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from astropy.io import fits


def stamp_header(
    pixels: np.ndarray,
    bands: Sequence[str],
    *,
    wcs: Mapping[str, Any] | None = None,
    zero_point: float | None = None,
    pixel_scale_arcsec: float | None = None,
) -> fits.Header:
    """The header of an image (y, x) or a cube (band, y, x). Whatever is not known, as a band named "", has no card."""
    header = fits.Header(list((wcs or {}).items()))
    if all(bands):
        header["BANDS"] = "".join(bands) if all(len(band) == 1 for band in bands) else ",".join(bands)
        if pixels.ndim == 2:
            header["BAND"] = bands[0]
        else:
            header.update({f"BAND{index}": band for index, band in enumerate(bands)})
    if zero_point is not None:
        header["MAGZERO"] = zero_point
    if pixel_scale_arcsec is not None:
        header["PIXSCALE"] = pixel_scale_arcsec
    return header
