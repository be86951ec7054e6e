"""Where an image's pixels lie on the sky."""

import math
from typing import Any, Protocol

import numpy as np

from faintmorph.images.gnomonic import is_plain_tan, tan_numbers, tan_to_pixels, tan_to_sky
from faintmorph.images.headers import fits_errors
from faintmorph.images.squaring import Squaring
from faintmorph.images.wcs_header import sky_steps
from faintmorph.runtime.errors import InputError

__all__ = ["Grid", "pixel_scale", "sky_steps"]


def pixel_scale(cards: dict[str, Any]) -> float | None:
    """The side, in arcsec, of a square with the area of a pixel."""
    steps = sky_steps(cards)
    return None if steps is None else math.sqrt(abs(steps[0, 0] * steps[1, 1] - steps[0, 1] * steps[1, 0]))


class _Projection(Protocol):
    def to_pixels(self, ra: Any, dec: Any) -> tuple[np.ndarray, np.ndarray]: ...

    def to_sky(self, x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]: ...


class _PlainTan:
    def __init__(self, cards: dict[str, Any]) -> None:
        self._numbers = np.array(tan_numbers(cards), float)

    def to_pixels(self, ra: Any, dec: Any) -> tuple[np.ndarray, np.ndarray]:
        return tan_to_pixels(self._numbers, np.asarray(ra, float), np.asarray(dec, float))

    def to_sky(self, x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        return tan_to_sky(self._numbers, np.asarray(x, float), np.asarray(y, float))


class _AnyWcs:
    def __init__(self, cards: dict[str, Any], source: object) -> None:
        from astropy.io import fits
        from astropy.wcs import WCS

        with fits_errors(source):
            self._wcs = WCS(fits.Header(list(cards.items())))
            self._wcs.wcs.set()
        self._source, axes = source, self._wcs.wcs
        is_icrs = axes.radesys == "ICRS" or (axes.radesys == "FK5" and axes.equinox == 2000)
        self._in_icrs = axes.lngtyp == "RA" and axes.lng == 0 and is_icrs

    def to_pixels(self, ra: Any, dec: Any) -> tuple[np.ndarray, np.ndarray]:
        if self._in_icrs:
            x, y = self._wcs.all_world2pix(ra, dec, 0, quiet=True)
        else:
            from astropy.coordinates import SkyCoord

            x, y = self._wcs.world_to_pixel(SkyCoord(ra, dec, unit="deg"))
        return x, y

    def to_sky(self, x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        if self._in_icrs:
            ra, dec = self._wcs.all_pix2world(x, y, 0)
            return ra, dec
        position = self._wcs.pixel_to_world(x, y)
        if isinstance(position, list):  # of two bare angles
            axes = self._wcs.wcs
            cause = f"has a WCS in a frame that is not known (CTYPE1 = '{axes.ctype[0]}', RADESYS = '{axes.radesys}')"
            raise InputError(self._source, cause)
        return position.icrs.ra.deg, position.icrs.dec.deg


class Grid:
    """Converts between ICRS degrees and 0-based pixels, whatever the WCS's frame and axis order.

    With `squaring`, the pixels are the square ones that it gives.
    """

    def __init__(self, cards: dict[str, Any], source: object, squaring: Squaring | None = None) -> None:
        self._projection: _Projection = _PlainTan(cards) if is_plain_tan(cards) else _AnyWcs(cards, source)
        self._squaring = squaring

    def to_pixels(self, ra: Any, dec: Any) -> tuple[np.ndarray, np.ndarray]:
        """(x, y), which are NaN for the far side of the sky."""
        x, y = self._projection.to_pixels(ra, dec)
        return self._squaring.to_square(x, y) if self._squaring else (x, y)

    def to_sky(self, x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """(RA, Dec)."""
        return self._projection.to_sky(*(self._squaring.from_square(x, y) if self._squaring else (x, y)))

    def map_to(self, other: Grid, x: Any, y: Any) -> tuple[Any, Any, np.ndarray]:
        """Positions on `other`, and the matrices (..., 2, 2) that take a step here to a step there."""
        there = other.to_pixels(*self.to_sky(np.ravel([x, x + 1, x]), np.ravel([y, y, y + 1])))
        here, right, up = np.stack(there, axis=-1).reshape(3, *np.shape(x), 2)
        return here.T[0], here.T[1], np.stack([right - here, up - here], axis=-1)
