"""Turning angles on an image into position angles on the sky."""

import numpy as np

from faintmorph.images.multiband import MultibandImage
from faintmorph.inference.output_kinds import axis_angle, axis_vector


class Orientations:
    """Which way north and east lie at each galaxy. An image's WCS is asked once, for all of its galaxies."""

    def __init__(self) -> None:
        self._image: MultibandImage | None = None
        self._waiting: list[tuple[int, float, float]] = []
        self._rows: list[int] = []
        self._to_sky: list[np.ndarray] = []

    def add(self, row: int, image: MultibandImage, x: float, y: float) -> None:
        """Note that the galaxy of this row lies at (x, y) on this image."""
        if image is not self._image:
            self._settle()
            self._image = image
        if image.has_wcs:
            self._waiting.append((row, x, y))

    def _settle(self) -> None:
        """Find the matrices that take a step on the image to one west and north."""
        if not (self._image and self._waiting):
            return
        rows, x, y = np.array(self._waiting).T
        ra, dec = np.radians(self._image.sky_position(np.ravel([x, x + 1, x]), np.ravel([y, y, y + 1]))).reshape(
            2, 3, -1
        )
        # The components of each step's end in the plane that touches the sky at its start.
        turn = ra[1:] - ra[0]
        west = -np.cos(dec[1:]) * np.sin(turn)
        north = np.sin(dec[1:]) * np.cos(dec[0]) - np.cos(dec[1:]) * np.sin(dec[0]) * np.cos(turn)
        to_sky = np.array([west, north]).transpose(2, 0, 1)
        known = np.isfinite(to_sky).all(axis=(1, 2))
        self._rows += rows[known].astype(int).tolist()
        self._to_sky += list(to_sky[known])
        self._waiting = []

    def turn_to_sky(self, angles: np.ndarray) -> None:
        """Change each row's angle on its image, in place, to one east of north. Rows with no WCS keep theirs."""
        self._settle()
        if self._rows:
            angles[self._rows] = axis_angle(*np.einsum("nij,jn->in", self._to_sky, axis_vector(angles[self._rows])))
