"""Cutouts from the Legacy Surveys service: cached, a few at a time, and patient, since the service is shared."""

import hashlib
import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
from astropy.io import fits

from faintmorph._version import __version__
from faintmorph.images.headers import fits_errors, read_headers
from faintmorph.runtime.atomic import atomic_write
from faintmorph.runtime.errors import FaintmorphError, InputError
from faintmorph.runtime.paths import cache_folder
from faintmorph.samples.extraction import BAD_RADIUS, StampReport, StampRequest, side_for_radius

SERVICE = "https://www.legacysurvey.org/viewer/cutout.fits"

_PIXEL_SCALE = 0.262  # arcsec: the service's native pixel
_ZERO_POINT = 22.5  # every layer is served in nanomaggies, DES included
_MAX_SIDE = 3000  # the service silently caps the size here
_SIDE_WITH_NO_RADIUS = 257  # pixels: about an arcminute
_MAX_REPLY_MEGABYTES = 400
_AT_ONCE = 4  # downloads
_ATTEMPTS = 5  # for each cutout
_TIMEOUT, _FIRST_WAIT, _LONGEST_WAIT = 60, 1.0, 300.0  # seconds; the wait doubles with each attempt
_GIVE_UP_AFTER = 8  # galaxies in a row, by when the service is taken to be down


class DownloadError(FaintmorphError):
    """A cutout could not be had now, but may be later."""


@dataclass(frozen=True)
class _FailedAttempt:
    cause: str
    worth_retrying: bool = True
    retry_after: float = 0.0  #: the seconds that the service asked us to wait

    @classmethod
    def from_reply(cls, reply: httpx.Response) -> "_FailedAttempt":
        busy_or_down = reply.status_code == httpx.codes.TOO_MANY_REQUESTS or reply.is_server_error
        seconds = reply.headers.get("Retry-After", "")
        return cls(f"HTTP {reply.status_code}", busy_or_down, float(seconds) if seconds.isdigit() else 0.0)


class Downloader:
    """Fetches cutouts of one layer in one set of bands. Several threads may use it at once."""

    def __init__(self, service: str, layer: str, bands: str) -> None:
        self._service, self._layer, self._bands = service, layer, bands
        self._client = httpx.Client(
            timeout=_TIMEOUT, follow_redirects=True, headers={"User-Agent": f"faintmorph/{__version__}"}
        )
        self._lock = threading.Lock()
        self._quiet_until = 0.0
        self._failures_in_a_row = 0
        self._folder = cache_folder() / "cutouts"
        self._folder.mkdir(parents=True, exist_ok=True)

    def close(self) -> None:
        self._client.close()

    def _attempt(self, url: httpx.URL, file: Path) -> _FailedAttempt | None:
        """Ask once, and write `file` only if the reply is a whole FITS file. Returns None if it was."""
        try:
            with self._client.stream("GET", url) as reply, atomic_write(file) as scratch:
                reply.raise_for_status()
                with scratch.open("wb") as stream:
                    for piece in reply.iter_bytes():
                        stream.write(piece)
                        if stream.tell() > _MAX_REPLY_MEGABYTES * 2**20:
                            raise InputError(scratch, f"is over {_MAX_REPLY_MEGABYTES} MB")
                read_headers(scratch)
        except httpx.HTTPStatusError as error:
            return _FailedAttempt.from_reply(error.response)
        except httpx.HTTPError as error:
            return _FailedAttempt(f"no whole reply ({error or type(error).__name__})")
        except InputError as error:
            return _FailedAttempt(f"the reply {error.cause}")
        return None

    def _hold_back(self, seconds: float) -> None:
        """Keep every thread, not just this one, from asking for a while."""
        with self._lock:
            self._quiet_until = max(self._quiet_until, time.monotonic() + min(seconds, _LONGEST_WAIT))

    def _fetch(self, url: httpx.URL) -> Path:
        """The cached reply to this request, downloaded first if need be."""
        file = self._folder / f"{hashlib.sha256(str(url).encode()).hexdigest()[:32]}.fits"
        cause = f"not tried, after {_GIVE_UP_AFTER} failures in a row"
        for attempt in range(_ATTEMPTS):
            if file.exists() or self._failures_in_a_row >= _GIVE_UP_AFTER:
                break
            time.sleep(max(0.0, self._quiet_until - time.monotonic()))
            failure = self._attempt(url, file)
            if failure is None:
                self._failures_in_a_row = 0
                break
            cause = failure.cause
            if not failure.worth_retrying:
                break
            if attempt + 1 < _ATTEMPTS:
                self._hold_back(max(failure.retry_after, _FIRST_WAIT * 2**attempt))
        if not file.exists():
            self._failures_in_a_row += 1
            raise DownloadError(cause)
        return file

    def stamp(self, ra: float, dec: float, side: int) -> fits.HDUList | None:
        """A stamp `side` native pixels across, binned if the service would cap it. None if it is off the footprint."""
        binning = math.ceil(side / _MAX_SIDE)
        query = {"ra": f"{ra:.7f}", "dec": f"{dec:.7f}", "layer": self._layer, "bands": self._bands}
        query |= {"pixscale": f"{_PIXEL_SCALE * binning:.3f}", "size": str(side // binning)}
        file = self._fetch(httpx.URL(self._service, params=query))
        with fits_errors(file):
            with fits.open(file, memmap=False) as hdus:
                data, header = hdus[0].data, hdus[0].header
            if data is None or header.get("OVERLAP") is False or not np.any(np.nan_to_num(data)):
                return None
            header["MAGZERO"] = _ZERO_POINT
            return fits.HDUList([fits.PrimaryHDU(data, header)])

    def write_stamp(self, ra: float, dec: float, side: int | None, file: Path) -> str | FaintmorphError:
        """Returns "" if the stamp was written, or else why there can be none, or the error of a failed download."""
        if side is None:
            return BAD_RADIUS
        if np.isnan(ra):
            return "its position is missing or impossible"
        try:
            hdus = self.stamp(ra, dec, side)
        except (DownloadError, InputError) as error:
            return error
        if hdus is None:
            return f"it is off the footprint of {self._layer}"
        hdus.writeto(file, output_verify="silentfix")
        return ""


def _sides(request: StampRequest) -> Sequence[int | None]:
    """Each stamp's side in the service's pixels, or None if its galaxy's radius cannot be used."""
    count = len(request.galaxies)
    radii = request.galaxies.radii_in_pixels(np.arange(count), _PIXEL_SCALE)
    if request.size or radii is None:
        return [request.size or _SIDE_WITH_NO_RADIUS] * count
    return [side_for_radius(radius) for radius in radii]


def fetch_from_service(
    request: StampRequest, service: str | None, layer: str, bands: Sequence[str], advance: Callable[[float], None]
) -> StampReport:
    """Download each galaxy's stamp, by default from the public service and in the layer's usual bands."""
    service = service or SERVICE
    usual_bands = "gri" if layer.startswith("des") else "grz"
    galaxies, report = request.galaxies, StampReport(causes=[], failures=[])
    with (
        closing(Downloader(service, layer, "".join(bands) or usual_bands)) as downloader,
        ThreadPoolExecutor(_AT_ONCE) as pool,
    ):
        for outcome in pool.map(downloader.write_stamp, galaxies.ra, galaxies.dec, _sides(request), request.files):
            if isinstance(outcome, FaintmorphError):
                report.failures.append(f"{service}: {outcome}")
            report.causes.append(str(outcome))
            advance(1)
    return report
