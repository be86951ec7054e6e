"""Turning angles on an image into position angles on the sky."""

from typing import NamedTuple

import numpy as np

from faintmorph.images.multiband import MultibandImage
from faintmorph.images.places import Places
from faintmorph.inference.output_kinds import axis_angle, axis_vector


class OnSky(NamedTuple):
    """Where n places lie, and which way north and east are there. All is NaN for an image with no WCS."""

    ra: np.ndarray
    dec: np.ndarray
    axes: np.ndarray  #: (n, 2, 2): takes a step on the image to one west and north

    @classmethod
    def at(cls, places: Places[MultibandImage]) -> "OnSky":
        """An image's WCS is asked once, for all of its places."""
        x, y = places.x + np.array([[0], [1], [0]]), places.y + np.array([[0], [0], [1]])
        degrees = np.empty((2, *x.shape))
        for image, rows in places.by_image():
            degrees[:, :, rows] = np.reshape(image.sky_position(x[:, rows].ravel(), y[:, rows].ravel()), (2, 3, -1))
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
