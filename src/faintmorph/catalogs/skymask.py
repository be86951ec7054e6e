"""HEALPix sky masks."""

import math
from pathlib import Path

import numpy as np
from astropy import units as u

from faintmorph.catalogs.arrow import to_numpy
from faintmorph.catalogs.columns import find_column
from faintmorph.catalogs.formats import open_table
from faintmorph.catalogs.reader import TableReader
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.paths import PathLike

_BASE_PIXELS = 12  # A HEALPix map has 12 NSIDE**2 pixels.
_EQUATORIAL_FRAMES = ("C", "Q", "EQ", "ICRS")  # How COORDSYS may begin.


def _read_map(reader: TableReader) -> tuple[np.ndarray, np.ndarray | None]:
    """Whether each of the table's pixels is set, and their HEALPix numbers if the table lists them."""
    number_column = find_column(reader, ["PIXEL", "HPIX", "IPIX"])
    value_column = next((name for name in reader.fields if name != number_column), None)
    is_set, numbers = [], []
    for batch in reader.batches([name for name in (number_column, value_column) if name]):
        if number_column:
            numbers.append(np.asarray(to_numpy(batch[number_column]), np.int64).ravel())
        if value_column:
            is_set.append(np.ma.filled(to_numpy(batch[value_column]) > 0, False).ravel())
        else:
            is_set.append(np.ones(len(numbers[-1]), bool))
    return np.concatenate(is_set), np.concatenate(numbers) if number_column else None


class SkyMask:
    """A HEALPix map in a FITS table, of the whole sky or of listed pixels. A pixel is set if it is above 0."""

    def __init__(self, path: PathLike) -> None:
        self.name = Path(path).name
        reader = open_table(path)
        ordering = str(reader.meta.get("ORDERING", "")).upper()
        if not ordering.startswith(("RING", "NEST")):
            raise InputError(path, "is not a HEALPix map: it has no ORDERING card that says RING or NESTED")
        self._order = "ring" if ordering.startswith("RING") else "nested"
        frame = str(reader.meta.get("COORDSYS", "C")).upper()
        self._galactic = frame.startswith("G")
        if not self._galactic and not frame.startswith(_EQUATORIAL_FRAMES):
            raise InputError(path, f"is in {frame} coordinates; only equatorial and Galactic maps are read")

        self._is_set, numbers = _read_map(reader)
        size, nside = len(self._is_set), int(reader.meta.get("NSIDE") or 0)
        if numbers is None:
            nside = nside or round(math.sqrt(size / _BASE_PIXELS))
            self._set_pixels = None
        else:
            # The last entry is beyond every pixel, so that a search never runs off the end.
            self._set_pixels = np.append(np.sort(numbers[self._is_set]), np.iinfo(np.int64).max)
        is_power_of_two = nside > 0 and nside.bit_count() == 1
        if not is_power_of_two or (numbers is None and size != _BASE_PIXELS * nside**2):
            raise InputError(path, f"is not a HEALPix map: NSIDE is {nside or 'absent'}, for {size:,} pixels")
        self._nside = nside

    def covers(self, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        """Whether each position, in ICRS degrees, lies in a set pixel. A NaN position does not."""
        from astropy.coordinates import SkyCoord
        from astropy_healpix import lonlat_to_healpix

        known = np.isfinite(ra)
        lon, lat = ra[known] * u.deg, dec[known] * u.deg
        if self._galactic:
            galactic = SkyCoord(lon, lat).galactic
            lon, lat = galactic.l, galactic.b
        pixels = lonlat_to_healpix(lon, lat, self._nside, order=self._order)
        covered = np.zeros(len(ra), bool)
        if self._set_pixels is None:
            covered[known] = self._is_set[pixels]
        else:
            covered[known] = self._set_pixels[np.searchsorted(self._set_pixels, pixels)] == pixels
        return covered
