"""Joining postage stamps of one band each that show one galaxy, though their names do not say so."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from faintmorph.catalogs.sphere import unit_vectors
from faintmorph.images.entries import Field
from faintmorph.images.headers import fits_errors
from faintmorph.images.tiles import Plane
from faintmorph.runtime.errors import InputError

_SAME_CENTRE = math.radians(1 / 3600)  # cutouts about one position differ by the rounding to their pixels


def _lone_bands(fields: Sequence[Field]) -> dict[int, Plane]:
    """By its number, the plane of each field that has just one, with a band and a WCS."""
    planes = ([entry.plane for entry in field.entries if entry.plane] for field in fields)
    lone = {number: each[0] for number, each in enumerate(planes) if len(each) == 1}
    return {number: plane for number, plane in lone.items() if plane.band and plane.wcs and not plane.stale_wcs}


def may_be_bands(fields: Sequence[Field]) -> bool:
    """Whether some of these could be one galaxy's bands, wherever they lie."""
    return len({plane.band for plane in _lone_bands(fields).values()}) > 1


def _centre(plane: Plane) -> tuple[float, float]:
    try:
        with fits_errors(plane.science.path):
            ra, dec = plane.grid().to_sky((plane.shape[1] - 1) / 2, (plane.shape[0] - 1) / 2)
    except InputError:
        return math.nan, math.nan  # a stamp needs no WCS, so a broken one only keeps it apart
    return float(ra), float(dec)


def join_by_centre(fields: Sequence[Field]) -> list[Field | None]:
    """Each field; or, where several are joined, all their bands in the place of the first and None for the others.

    Those at one place stay apart if a band repeats among them, as it does where one header was copied into them all.
    """
    joined: list[Field | None] = list(fields)
    if not may_be_bands(fields):
        return joined
    from scipy.spatial import KDTree  # which is slow to import, and seldom needed

    planes = _lone_bands(fields)
    points = unit_vectors(*np.transpose([_centre(plane) for plane in planes.values()]))
    placed = np.isfinite(points).all(axis=1)
    numbers, points = np.array(list(planes))[placed], points[placed]
    tree, bands = KDTree(points), {plane.band for plane in planes.values()}
    few = tree.query_ball_point(points, _SAME_CENTRE, return_length=True) <= len(bands)
    for near in tree.query_ball_point(points[few], _SAME_CENTRE, return_sorted=True):
        members = numbers[near].tolist()
        distinct = len({planes[number].band for number in members}) == len(members) > 1
        if distinct and all(joined[number] is fields[number] for number in members):
            entries = [entry for number in members for entry in fields[number].entries]
            for number in members:
                joined[number] = None
            noted = (replace(entry, evidence=f"{entry.evidence}; joined by its WCS") for entry in entries)
            joined[members[0]] = Field(fields[members[0]].name, tuple(noted))
    return joined
