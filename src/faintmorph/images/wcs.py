"""Where an image's pixels lie on the sky."""

import math
from typing import Any

import numpy as np

from faintmorph.images.gnomonic import is_plain_tan, tan_numbers
from faintmorph.images.headers import fits_errors
from faintmorph.images.squaring import Squaring
from faintmorph.images.wcs_header import sky_steps
from faintmorph.runtime.errors import InputError

__all__ = ["Grid", "pixel_scale", "sky_steps"]


def pixel_scale(cards: dict[str, Any]) -> float | None:
    """The side, in arcsec, of a square with the area of a pixel."""
    steps = sky_steps(cards)
    return None if steps is None else math.sqrt(abs(steps[0, 0] * steps[1, 1] - steps[0, 1] * steps[1, 0]))


class Grid:
    """Converts between ICRS degrees and 0-based pixels, whatever the WCS's frame and axis order.

    With `squaring`, the pixels are the square ones that it gives.
    """

    def __init__(self, cards: dict[str, Any], source: object, squaring: Squaring | None = None) -> None:
        from astropy.io import fits
        from astropy.wcs import WCS

        with fits_errors(source):
            if is_plain_tan(cards):
                # Ten times as quick as parsing a header, which counts with a WCS for each tile or band.
                self.wcs, numbers = WCS(naxis=2), np.reshape(tan_numbers(cards), (4, 2))
                self.wcs.wcs.ctype = [cards["CTYPE1"], cards["CTYPE2"]]
                self.wcs.wcs.crval, self.wcs.wcs.crpix, self.wcs.wcs.cd = numbers[0], numbers[1], numbers[2:]
            else:
                self.wcs = WCS(fits.Header(list(cards.items())))
            self.wcs.wcs.set()
        self._squaring, axes = squaring, self.wcs.wcs
        is_icrs = axes.radesys == "ICRS" or (axes.radesys == "FK5" and axes.equinox == 2000)
        self._source = source
        self._plain = axes.lngtyp == "RA" and axes.lng == 0 and is_icrs

    def to_pixels(self, ra: Any, dec: Any) -> tuple[np.ndarray, np.ndarray]:
        """(x, y), which are NaN for the far side of the sky."""
        if self._plain:
            x, y = self.wcs.all_world2pix(ra, dec, 0, quiet=True)
        else:
            from astropy.coordinates import SkyCoord

            x, y = self.wcs.world_to_pixel(SkyCoord(ra, dec, unit="deg"))
        return self._squaring.to_square(x, y) if self._squaring else (x, y)

    def to_sky(self, x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """(RA, Dec)."""
        if self._squaring:
            x, y = self._squaring.from_square(x, y)
        if self._plain:
            ra, dec = self.wcs.all_pix2world(x, y, 0)
            return ra, dec
        position = self.wcs.pixel_to_world(x, y)
        if isinstance(position, list):  # of two bare angles
            axes = self.wcs.wcs
            cause = f"has a WCS in a frame that is not known (CTYPE1 = '{axes.ctype[0]}', RADESYS = '{axes.radesys}')"
            raise InputError(self._source, cause)
        return position.icrs.ra.deg, position.icrs.dec.deg

    def map_to(self, other: "Grid", x: Any, y: Any) -> tuple[Any, Any, np.ndarray]:
        """Positions on `other`, and the matrices (..., 2, 2) that take a step here to a step there."""
        there = other.to_pixels(*self.to_sky(np.ravel([x, x + 1, x]), np.ravel([y, y, y + 1])))
        here, right, up = np.stack(there, axis=-1).reshape(3, *np.shape(x), 2)
        return here.T[0], here.T[1], np.stack([right - here, up - here], axis=-1)
