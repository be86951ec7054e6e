"""Turning angles on an image into position angles on the sky."""

from typing import NamedTuple

import numpy as np

from faintmorph.images.gnomonic import is_plain_tan, tan_numbers, tan_to_sky
from faintmorph.images.multiband import MultibandImage
from faintmorph.images.places import Places
from faintmorph.inference.output_kinds import axis_angle, axis_vector


def _sky_positions(places: Places[MultibandImage], x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """RA and Dec (2, k, n) of pixels (k, n) on the places' images. Each image's WCS is asked at most once."""
    degrees, numbers = np.empty((2, *x.shape)), {}
    for number, image in enumerate(places.images):
        if image.plane and image.has_wcs and not any(image.squarings) and is_plain_tan(image.plane.wcs):
            numbers[number] = tan_numbers(image.plane.wcs)
    is_plain = np.isin(places.image_of, list(numbers))
    if is_plain.any():
        projections = np.array([numbers[number] for number in places.image_of[is_plain].tolist()], float)
        degrees[:, :, is_plain] = tan_to_sky(projections, x[:, is_plain], y[:, is_plain])
    others = np.flatnonzero(~is_plain)
    for image, some in places[others].by_image():
        rows = others[some]
        degrees[:, :, rows] = np.reshape(image.sky_position(x[:, rows].ravel(), y[:, rows].ravel()), (2, len(x), -1))
    return degrees


class OnSky(NamedTuple):
    """Where n places lie, and which way north and east are there. All is NaN for an image with no WCS."""

    ra: np.ndarray
    dec: np.ndarray
    axes: np.ndarray  #: (n, 2, 2): takes a step on the image to one west and north

    @classmethod
    def at(cls, places: Places[MultibandImage]) -> OnSky:
        x, y = places.x + np.array([[0], [1], [0]]), places.y + np.array([[0], [0], [1]])
        degrees = _sky_positions(places, x, y)
        # The components of each step's end in the plane that touches the sky at its start.
        ra, dec = np.radians(degrees)
        turn = ra[1:] - ra[0]
        west = -np.cos(dec[1:]) * np.sin(turn)
        north = np.sin(dec[1:]) * np.cos(dec[0]) - np.cos(dec[1:]) * np.sin(dec[0]) * np.cos(turn)
        return cls(degrees[0, 0], degrees[1, 0], np.array([west, north]).transpose(2, 0, 1))

    def position_angles(self, angles: np.ndarray) -> np.ndarray:
        """Each place's angle on its image as one east of north. Those with no WCS keep theirs."""
        turned = axis_angle(*np.einsum("nij,jn->in", self.axes, axis_vector(angles)))
        return np.where(np.isfinite(self.axes).all(axis=(1, 2)), turned, angles)
