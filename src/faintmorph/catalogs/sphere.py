"""Positions on the sky as points in space."""

import numpy as np
from astropy import units as u


def unit_vectors(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """Positions in degrees as points (n, 3) on the unit sphere, where neither RA = 0 nor a pole is a special case."""
    from astropy.coordinates import UnitSphericalRepresentation

    return UnitSphericalRepresentation(ra << u.deg, dec << u.deg).to_cartesian().get_xyz(xyz_axis=-1).value
