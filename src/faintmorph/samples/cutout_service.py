"""Cutouts from the Legacy Surveys service: cached, a few at a time, and patient, since the service is shared."""

import hashlib
import math
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import httpx
import numpy as np
from astropy.io import fits

from faintmorph._version import __version__
from faintmorph.images.filters import band_list
from faintmorph.images.headers import fits_errors, read_headers
from faintmorph.images.stamp_files import name_survey
from faintmorph.runtime.atomic import atomic_write
from faintmorph.runtime.cache import cache_folder
from faintmorph.runtime.errors import FaintmorphError, InputError, OutputError
from faintmorph.runtime.remote.urls import without_secrets
from faintmorph.samples.extraction import BAD_RADIUS, StampReport, StampRequest, side_for_radius

SERVICE = "https://www.legacysurvey.org/viewer/cutout.fits"

_MAX_SIDE = 3000  # the service silently caps the size here
_SIDE_WITH_NO_RADIUS = 257  # pixels: about an arcminute
_MAX_REPLY_MEGABYTES = 400
_CHUNK_BYTES = 2**16
_AT_ONCE = 4  # downloads
_ATTEMPTS = 5  # for each cutout
_ATTEMPTS_WITH_NO_IMAGE = 3  # HTTP 500 nearly always means that the position is off the footprint
_PROBE_SIDE = 8  # pixels, in the cutout that shows whether the service is working
_QUOTED_BYTES = 200  # of the service's own words
_UNKNOWN_LAYER = "no such layer"  # the whole reply, with HTTP 200
_TIMEOUT, _FIRST_WAIT, _LONGEST_WAIT = 60, 1.0, 300.0  # seconds; the wait doubles with each attempt
_GIVE_UP_AFTER = 8  # galaxies in a row, by when the service is taken to be down


@dataclass(frozen=True)
class _LayerFamily:
    """What the service's replies do not say of the layers whose names begin alike."""

    survey: str | None = None  #: the profile
    bands: str = "grz"
    pixel_scale_arcsec: float = 0.262  #: the survey's own; the service resamples to any other without keeping the flux
    zero_point: float = 22.5  #: that of nanomaggies, to which even DES is rescaled


_FAMILIES = {
    "des": _LayerFamily("des"),
    "hsc": _LayerFamily("hsc", pixel_scale_arcsec=0.168, zero_point=27.0),
    "sdss": _LayerFamily("sdss", "gri", pixel_scale_arcsec=0.396),
    **dict.fromkeys(("ls-", "decals", "mzls"), _LayerFamily("legacy")),
}


def _family(layer: str) -> _LayerFamily:
    return next((family for prefix, family in _FAMILIES.items() if layer.startswith(prefix)), _LayerFamily())


class DownloadError(FaintmorphError):
    """A cutout could not be had now, but may be later."""


class _NoImageError(DownloadError):
    """The service keeps answering HTTP 500. So it does off a layer's footprint, and so it would if it were broken."""


@dataclass(frozen=True)
class _FailedAttempt:
    cause: str
    status: int = httpx.codes.OK
    retry_after: float = 0.0  #: the seconds that the service asked us to wait

    @property
    def worth_retrying(self) -> bool:
        return self.status == httpx.codes.TOO_MANY_REQUESTS or not httpx.codes.is_client_error(self.status)


def _off_footprint(layer: str) -> str:
    return f"it is off the footprint of {layer}"


def _words(start: bytes) -> str:
    """The beginning of a reply as one line, if it is plain text; "" if it is a web page, an image or empty."""
    text = " ".join(start[:_QUOTED_BYTES].decode(errors="replace").split())
    return text if text.isprintable() and text.isascii() and not text.startswith(("<", "SIMPLE")) else ""


def _save(reply: httpx.Response, file: Path) -> _FailedAttempt | None:
    """Write `file` if the reply is a whole FITS file. Raises `InputError` if it is a damaged one."""
    pieces = reply.iter_bytes(_CHUNK_BYTES)
    start = next(pieces, b"")
    words = _words(start)
    if words or not reply.is_success:
        seconds = reply.headers.get("Retry-After", "")
        cause = f"HTTP {reply.status_code}" + (f", {words!r}" if words else "")
        return _FailedAttempt(cause, reply.status_code, float(seconds) if seconds.isdigit() else 0.0)
    with atomic_write(file) as scratch:
        with scratch.open("wb") as stream:
            for piece in chain([start], pieces):
                stream.write(piece)
                if stream.tell() > _MAX_REPLY_MEGABYTES * 2**20:
                    raise InputError(scratch, f"is over {_MAX_REPLY_MEGABYTES} MB")
        read_headers(scratch)
    return None


def _is_whole(file: Path) -> bool:
    """Whether a reply is in the cache, and has not been damaged there."""
    with suppress(InputError):
        return file.exists() and bool(read_headers(file))
    return False


class Downloader:
    """Fetches cutouts of one layer in one set of bands. Several threads may use it at once."""

    def __init__(self, service: str, layer: str, bands: str) -> None:
        self._service, self._layer, self._bands, self._family = service, layer, bands, _family(layer)
        self.bands_received: set[str] = set()
        self._client = httpx.Client(
            timeout=_TIMEOUT, follow_redirects=True, headers={"User-Agent": f"faintmorph/{__version__}"}
        )
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._quiet_until = 0.0
        self._failures_in_a_row = 0
        self._refusal: str | None = None
        self._covered: tuple[float, float] | None = None  # a position that has given a cutout
        self._folder = cache_folder() / "cutouts"
        self._folder.mkdir(parents=True, exist_ok=True)

    def stop(self) -> None:
        """Cut short every thread's wait, and let none ask again."""
        self._stopped.set()

    def close(self) -> None:
        self._client.close()

    def _attempt(self, url: httpx.URL, file: Path) -> _FailedAttempt | None:
        """Ask once, and write `file` only if the reply is a whole FITS file. Returns None if it was."""
        try:
            with self._client.stream("GET", url) as reply:
                return _save(reply, file)
        except httpx.HTTPError as error:
            return _FailedAttempt(f"no whole reply ({error or type(error).__name__})")
        except OutputError:
            raise
        except InputError as error:
            return _FailedAttempt(f"the reply {error.cause}")

    def _hold_back(self, seconds: float) -> None:
        """Keep every thread, not just this one, from asking for a while."""
        with self._lock:
            self._quiet_until = max(self._quiet_until, time.monotonic() + min(seconds, _LONGEST_WAIT))

    def _url(self, ra: float, dec: float, side: int, binning: int = 1) -> httpx.URL:
        query = {"ra": f"{ra:.7f}", "dec": f"{dec:.7f}", "layer": self._layer, "bands": self._bands}
        query |= {"pixscale": f"{self._family.pixel_scale_arcsec * binning:.3f}", "size": str(side // binning)}
        return httpx.URL(self._service, params=query)

    def _download(self, url: httpx.URL, file: Path) -> None:
        """Ask until `file` is written, or raise."""
        cause = f"not tried, after {_GIVE_UP_AFTER} failures in a row"
        for attempt in range(1, _ATTEMPTS + 1):
            if self._refusal or self._failures_in_a_row >= _GIVE_UP_AFTER:
                break
            if self._stopped.wait(max(0.0, self._quiet_until - time.monotonic())):
                break
            failure = self._attempt(url, file)
            if failure is None:
                self._failures_in_a_row = 0
                return
            cause = failure.cause
            if _UNKNOWN_LAYER in cause.lower():
                self._refusal = f"answers {cause} for the layer {self._layer!r}; check --layer"
            elif failure.status == httpx.codes.INTERNAL_SERVER_ERROR:
                if attempt >= _ATTEMPTS_WITH_NO_IMAGE:
                    raise _NoImageError(f"{cause}, as happens off the footprint of {self._layer} and during an outage")
                time.sleep(_FIRST_WAIT / 2)  # This is no sign of overload, so the other threads go on.
            elif not failure.worth_retrying:
                break
            elif attempt < _ATTEMPTS:
                self._hold_back(max(failure.retry_after, _FIRST_WAIT * 2 ** (attempt - 1)))
        self._failures_in_a_row += 1
        raise DownloadError(cause)

    def require_known_layer(self) -> None:
        """Raise, with the service's own words, if it has said that it lacks the layer."""
        if self._refusal:
            raise InputError(without_secrets(self._service), self._refusal)

    def is_working(self) -> bool:
        """Whether a position that gave a cutout still does. If it does not, nothing more is asked for."""
        if self._covered is None:
            return False
        with tempfile.TemporaryDirectory() as scratch:
            try:
                self._download(self._url(*self._covered, _PROBE_SIDE), Path(scratch, "probe.fits"))
            except DownloadError:
                self._failures_in_a_row = _GIVE_UP_AFTER
                return False
        return True

    def stamp(self, ra: float, dec: float, side: int) -> fits.HDUList | None:
        """A stamp `side` native pixels across, binned if the service would cap it. None if it is off the footprint."""
        binning = math.ceil(side / _MAX_SIDE)
        url = self._url(ra, dec, side, binning)
        file = self._folder / f"{hashlib.sha256(str(url).encode()).hexdigest()[:32]}.fits"
        if not _is_whole(file):
            self._download(url, file)
        with fits_errors(file):
            with fits.open(file, memmap=False) as hdus:
                data, header = hdus[0].data, hdus[0].header
            if data is None or header.get("OVERLAP") is False or not np.any(np.nan_to_num(data)):
                return None
            self._covered = (ra, dec)
            self.bands_received.add("".join(band_list(header.get("BANDS", self._bands))))
            # A binned pixel holds the mean of the native ones, not their sum.
            header.setdefault("MAGZERO", self._family.zero_point - 5 * math.log10(binning))
            name_survey(header, self._family.survey)
            return fits.HDUList([fits.PrimaryHDU(data, header)])

    def write_stamp(self, ra: float, dec: float, side: int | None, file: Path) -> str | FaintmorphError:
        """Returns "" if the stamp was written, or else why there can be none, or the error of a failed download."""
        if file.exists():  # from a run that was stopped
            return ""
        if side is None:
            return BAD_RADIUS
        if np.isnan(ra):
            return "its position is missing or impossible"
        try:
            hdus = self.stamp(ra, dec, side)
        except OutputError:
            raise
        except (DownloadError, InputError) as error:
            return error
        if hdus is None:
            return _off_footprint(self._layer)
        with atomic_write(file) as scratch:
            hdus.writeto(scratch, output_verify="silentfix")
        return ""


def _sides(request: StampRequest, pixel_scale_arcsec: float) -> Sequence[int | None]:
    """Each stamp's side in the service's pixels, or None if its galaxy's radius cannot be used."""
    count = len(request.galaxies)
    radii = request.galaxies.radii_in_pixels(np.arange(count), pixel_scale_arcsec)
    if request.size or radii is None:
        return [request.size or _SIDE_WITH_NO_RADIUS] * count
    return [side_for_radius(radius) for radius in radii]


def _gather(
    outcomes: Iterable[str | FaintmorphError], downloader: Downloader, layer: str, advance: Callable[[float], None]
) -> list[str | FaintmorphError]:
    """Each galaxy's outcome. HTTP 500 means that it is off the footprint only if the service then proves to work."""
    gathered: list[str | FaintmorphError] = []
    in_doubt: list[int] = []

    def settle() -> None:
        if downloader.is_working():
            while in_doubt:
                gathered[in_doubt.pop()] = _off_footprint(layer)

    for outcome in outcomes:
        downloader.require_known_layer()
        gathered.append(outcome)
        if isinstance(outcome, _NoImageError):
            in_doubt.append(len(gathered) - 1)
            if len(in_doubt) % _GIVE_UP_AFTER == 0:
                settle()
        advance(1)
    if in_doubt:
        settle()
    return gathered


def fetch_from_service(
    request: StampRequest, service: str | None, layer: str, bands: Sequence[str], advance: Callable[[float], None]
) -> tuple[StampReport, list[str]]:
    """Download each galaxy's stamp, by default from the public service and in the layer's usual bands.

    Also gives a remark for each set of bands that came in place of those asked for.
    """
    service, galaxies, family = service or SERVICE, request.galaxies, _family(layer)
    asked, sides = "".join(bands) or family.bands, _sides(request, family.pixel_scale_arcsec)
    with closing(Downloader(service, layer, asked)) as downloader:
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            pending = pool.map(downloader.write_stamp, galaxies.ra, galaxies.dec, sides, request.files)
            outcomes = _gather(pending, downloader, layer, advance)
        finally:
            downloader.stop()
            pool.shutdown(cancel_futures=True)
    failures = [
        f"{without_secrets(service)}: {outcome}" for outcome in outcomes if isinstance(outcome, FaintmorphError)
    ]
    others = sorted(downloader.bands_received - {asked})
    remarks = [f"{layer} lacks some of the bands {asked}, so the stamps have {came}" for came in others]
    return StampReport(list(map(str, outcomes)), failures), remarks
