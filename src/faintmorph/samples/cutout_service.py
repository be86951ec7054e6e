"""Cutouts from the Legacy Surveys service: cached, a few at a time, and patient, since the service is shared."""

import hashlib
import math
import threading
import time
from pathlib import Path

import httpx
import numpy as np
from astropy.io import fits

from faintmorph._version import __version__
from faintmorph.images.headers import fits_errors, read_headers
from faintmorph.runtime.atomic import atomic_write
from faintmorph.runtime.errors import FaintmorphError, InputError
from faintmorph.runtime.paths import cache_folder

SERVICE = "https://www.legacysurvey.org/viewer/cutout.fits"
PIXEL_SCALE = 0.262
AT_ONCE = 4

_ZERO_POINT = 22.5  # every layer is served in nanomaggies, DES included
_MAX_SIDE = 3000  # the service silently caps the size here
_MAX_REPLY_BYTES = 400 * 2**20
_ATTEMPTS, _FIRST_WAIT, _LONGEST_WAIT = 5, 1.0, 300.0
_GIVE_UP_AFTER = 8  # galaxies in a row


class DownloadError(FaintmorphError):
    """A cutout could not be had now, but may be later."""


class Downloader:
    """Safe to share between threads."""

    def __init__(self, service: str, layer: str, bands: str) -> None:
        self._service, self._layer, self._bands = service, layer, bands
        self._client = httpx.Client(
            timeout=60, follow_redirects=True, headers={"User-Agent": f"faintmorph/{__version__}"}
        )
        self._lock = threading.Lock()
        self._quiet_until, self._failures = 0.0, 0
        self._folder = cache_folder() / "cutouts"
        self._folder.mkdir(parents=True, exist_ok=True)

    def close(self) -> None:
        self._client.close()

    def _save(self, url: httpx.URL, file: Path) -> tuple[str, float | None]:
        """One try. Returns why it failed, or "", and how long to wait before another; None if there should be none."""
        try:
            with self._client.stream("GET", url) as reply, atomic_write(file) as scratch:
                if reply.status_code != 200:
                    reply.raise_for_status()
                with scratch.open("wb") as stream:
                    for piece in reply.iter_bytes():
                        if stream.write(piece) and stream.tell() > _MAX_REPLY_BYTES:
                            raise InputError(scratch, f"is over {_MAX_REPLY_BYTES >> 20} MB")
                read_headers(scratch)
        except httpx.HTTPStatusError as error:
            status, asked = error.response.status_code, error.response.headers.get("Retry-After", "")
            return f"HTTP {status}", float(asked if asked.isdigit() else 0) if status == 429 or status >= 500 else None
        except httpx.HTTPError as error:
            return f"no whole reply ({error or type(error).__name__})", 0.0
        except InputError as error:
            return f"the reply {error.cause}", 0.0
        return "", None

    def _fetch(self, url: httpx.URL) -> Path:
        file = self._folder / f"{hashlib.sha256(str(url).encode()).hexdigest()[:32]}.fits"
        cause = f"not tried, after {_GIVE_UP_AFTER} failures in a row"
        for attempt in range(_ATTEMPTS):
            if file.exists() or self._failures >= _GIVE_UP_AFTER:
                break
            time.sleep(max(0.0, self._quiet_until - time.monotonic()))
            cause, wait = self._save(url, file)
            if not cause:
                self._failures = 0
            if wait is None:
                break
            with self._lock:  # every thread holds back, not just this one
                pause = min(max(wait, _FIRST_WAIT * 2**attempt), _LONGEST_WAIT) * (attempt + 1 < _ATTEMPTS)
                self._quiet_until = max(self._quiet_until, time.monotonic() + pause)
        if not file.exists():
            self._failures += 1
            raise DownloadError(cause)
        return file

    def stamp(self, ra: float, dec: float, side: int) -> fits.HDUList | None:
        """A stamp `side` native pixels across, binned if the service would cap it. None if it is off the footprint."""
        binning = math.ceil(side / _MAX_SIDE)
        query = {"ra": f"{ra:.7f}", "dec": f"{dec:.7f}", "layer": self._layer, "bands": self._bands}
        query |= {"pixscale": f"{PIXEL_SCALE * binning:.3f}", "size": str(side // binning)}
        file = self._fetch(httpx.URL(self._service, params=query))
        with fits_errors(file):
            with fits.open(file, memmap=False) as hdus:
                data, header = hdus[0].data, hdus[0].header
            if data is None or header.get("OVERLAP") is False or not np.any(np.nan_to_num(data)):
                return None
            header["MAGZERO"] = _ZERO_POINT
            return fits.HDUList([fits.PrimaryHDU(data, header)])
