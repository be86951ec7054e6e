"""HEALPix sky masks."""

from pathlib import Path

import numpy as np

from faintmorph.catalogs.arrow import to_numpy
from faintmorph.catalogs.columns import find_column
from faintmorph.catalogs.formats import open_table
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.paths import PathLike


class SkyMask:
    """A HEALPix map in a FITS table, of the whole sky or of listed pixels. A pixel is set if it is above 0."""

    def __init__(self, path: PathLike) -> None:
        self.name = Path(path).name
        source = open_table(path)
        meta = source.meta
        ordering = str(meta.get("ORDERING", "")).upper()
        if not ordering.startswith(("RING", "NEST")):
            raise InputError(path, "is not a HEALPix map: it has no ORDERING card that says RING or NESTED")
        frame = str(meta.get("COORDSYS", "C")).upper()
        if not frame.startswith(("C", "Q", "EQ", "ICRS", "G")):
            raise InputError(path, f"is in {frame} coordinates; only equatorial and Galactic maps are read")
        self._order, self._galactic = "ring" if ordering.startswith("RING") else "nested", frame.startswith("G")
        index = find_column(source, ["PIXEL", "HPIX", "IPIX"])
        value = next((name for name in source.fields if name != index), None)
        pixels, marks = [], []
        for batch in source.batches(list(filter(None, (index, value)))):
            if index:
                pixels.append(np.asarray(to_numpy(batch[index]), np.int64).ravel())
            marks.append(
                np.ma.filled(to_numpy(batch[value]) > 0, False).ravel() if value else np.ones(len(pixels[-1]), bool)
            )
        self._set = np.concatenate(marks)
        self._listed = np.append(np.sort(np.concatenate(pixels)[self._set]), np.iinfo(np.int64).max) if index else None
        self._nside = int(meta.get("NSIDE") or (0 if index else round((len(self._set) / 12) ** 0.5)))
        if self._nside < 1 or self._nside & (self._nside - 1) or (not index and len(self._set) != 12 * self._nside**2):
            raise InputError(
                path, f"is not a HEALPix map: NSIDE is {self._nside or 'absent'}, for {len(self._set):,} pixels"
            )

    def covers(self, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        """Whether each position, in ICRS degrees, lies in a set pixel. A NaN position does not."""
        from astropy import units
        from astropy_healpix import lonlat_to_healpix

        known = np.isfinite(ra)
        lon, lat = ra[known] * units.deg, dec[known] * units.deg
        if self._galactic:
            from astropy.coordinates import SkyCoord

            place = SkyCoord(lon, lat).galactic
            lon, lat = place.l, place.b
        pixel = lonlat_to_healpix(lon, lat, self._nside, order=self._order)
        result = np.zeros(len(ra), bool)
        result[known] = (
            self._set[pixel] if self._listed is None else self._listed[np.searchsorted(self._listed, pixel)] == pixel
        )
        return result
