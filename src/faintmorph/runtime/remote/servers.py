"""One request to an HTTP server or to S3, through fsspec. This is slow to import, so only a URL brings it in.

The libraries' own messages quote whole URLs, tokens and all, so none of them is passed on.
"""

import asyncio
import os
import re
import ssl
from collections.abc import Callable, Coroutine, Iterator, Mapping
from concurrent import futures
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import aiohttp
from fsspec.implementations.http import HTTPFileSystem

from faintmorph._version import __version__
from faintmorph.runtime.errors import require_extra
from faintmorph.runtime.remote.connections import pause
from faintmorph.runtime.remote.urls import Failure, Url

_CONNECT_SECONDS, _SILENT_SECONDS = 20, 60
_SECONDS_BETWEEN_LOOKS = 0.1  # at whether the run has stopped
_CHUNK = 2**20  # bytes
_PASSING_STATUSES = {408, 425, 429, 500, 502, 503, 504}
_NO_SUCH_RANGE = 416
_CONTENT_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+|\*)")
_signed_buckets: set[str] = set()  # those that have answered only with credentials


class RequestError(Exception):
    """A request failed. `wait` is the seconds that the server asked to be left alone for."""

    def __init__(self, failure: Failure, wait: float = 0) -> None:
        super().__init__(failure.cause)
        self.failure, self.wait = failure, wait


class Reply(NamedTuple):
    """A server's answer, whose body is yet to be read."""

    start: int  #: where in the file the body starts
    size: int | None  #: of the whole file
    ranged: bool
    etag: str
    modified: str
    is_page: bool
    final_path: str  #: after any redirects
    read: Callable[[], bytes]  #: the next part of the body, and nothing at its end


def _refused(status: int, headers: Mapping[str, str]) -> RequestError:
    phrase = next((each.phrase for each in HTTPStatus if each == status), "")
    advice = "; the password or token may be wrong, or may have expired" if status in (401, 403) else ""
    wait = headers.get("retry-after", "")
    failure = Failure(f"the server answered {status} {phrase}".strip() + advice, status, status in _PASSING_STATUSES)
    return RequestError(failure, int(wait) if wait.isdigit() else 0)


def _broken(error: BaseException) -> RequestError:
    """What a library's error says of the connection."""
    if isinstance(error, ssl.CertificateError):
        return RequestError(Failure("the server's certificate is not trusted; SSL_CERT_FILE names those that are"))
    if isinstance(error, aiohttp.TooManyRedirects | aiohttp.InvalidURL | aiohttp.RedirectClientError):
        return RequestError(Failure("it, or its redirects, lead nowhere"))
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        cause = "the server's name was not found"
    elif isinstance(error, aiohttp.ClientConnectorError) or type(error).__name__ == "EndpointConnectionError":
        cause = "the server cannot be reached"
    elif isinstance(error, TimeoutError):
        cause = "the server fell silent"
    else:
        cause = f"the connection broke ({type(error).__name__})"
    return RequestError(Failure(cause, passing=True))


def _reply(status: int, headers: Mapping[str, str], final_path: str, read: Callable[[], bytes], size: Any) -> Reply:
    start, part = 0, _CONTENT_RANGE.fullmatch(headers.get("content-range", ""))
    if status == HTTPStatus.PARTIAL_CONTENT and not part:
        raise RequestError(Failure("the server sent part of it, and did not say which"))
    if part:
        start, size = int(part[1]), None if part[3] == "*" else int(part[3])
    etag, modified = headers.get("etag", "").removeprefix("W/"), headers.get("last-modified", "")
    is_page = "html" in headers.get("content-type", "")
    return Reply(start, size, bool(part) and size is not None, etag, modified, is_page, final_path, read)


def _empty() -> Reply:
    """An empty file has no range to give."""
    return Reply(0, 0, False, "", "", False, "", bytes)


def _finish(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, Any]) -> Any:
    """The result of work that is done on fsspec's loop. Its own `sync` cannot be cut short when the run stops."""
    future = asyncio.run_coroutine_threadsafe(work, loop)
    try:
        while True:
            pause()
            if futures.wait([future], _SECONDS_BETWEEN_LOOKS).done:
                return future.result()
    finally:
        future.cancel()


def _read(loop: Any, body: Any) -> bytes:
    try:
        return bytes(_finish(loop, body.read(_CHUNK)))
    except Exception as error:
        raise _broken(error) from None


class _Http(HTTPFileSystem):
    """Adds a request that shows the status and the headers, which tell a refusal from an outage and part from whole."""

    async def _respond(self, address: str, headers: dict[str, str], unpack: bool) -> aiohttp.ClientResponse:
        session = await self.set_session()
        return await session.get(self.encode_url(address), headers=headers, auto_decompress=unpack)


@cache
def _http(_process: int) -> _Http:
    settings = {
        "timeout": aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=_SILENT_SECONDS),
        "headers": {"User-Agent": f"faintmorph/{__version__}", "Accept-Encoding": "identity"},
        "trust_env": True,  # for proxies and ~/.netrc
        "requote_redirect_url": False,  # which, like `encoded`, keeps signatures valid
        "read_bufsize": _CHUNK,
    }
    return _Http(client_kwargs=settings, encoded=True, skip_instance_cache=True)


@contextmanager
def _get_http(url: Url, span: str) -> Iterator[Reply]:
    # Servers often call a .gz file's own compression an encoding, and then it must be kept.
    http, unpack = _http(os.getpid()), url.suffix.lower() != ".gz"
    try:
        response = _finish(http.loop, http._respond(url.address, {"Range": span} if span else {}, unpack))
    except Exception as error:
        raise _broken(error) from None
    try:
        if response.status == _NO_SUCH_RANGE:
            yield _empty()
        elif response.status not in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
            raise _refused(response.status, response.headers)
        else:
            unpacked = unpack and response.headers.get("content-encoding", "identity") != "identity"
            size, read = None if unpacked else response.content_length, partial(_read, http.loop, response.content)
            yield _reply(response.status, response.headers, response.url.raw_path, read, size)
    finally:
        http.loop.call_soon_threadsafe(response.release)


@cache
def _s3(_process: int, anonymous: bool, key: str | None, secret: str | None) -> Any:
    require_extra("s3", "s3fs")
    import s3fs

    settings = {"retries": {"total_max_attempts": 1}, "read_timeout": _SILENT_SECONDS}
    keys = {"key": unquote(key), "secret": unquote(secret)} if key and secret else {}
    system = s3fs.S3FileSystem(anon=anonymous, config_kwargs=settings, skip_instance_cache=True, **keys)
    system.retries = 1  # ours are the only retries
    return system


def _s3_error(error: BaseException) -> RequestError:
    answer = getattr(error.__cause__, "response", None) or getattr(error, "response", None) or {}
    if status := answer.get("ResponseMetadata", {}).get("HTTPStatusCode"):
        return _refused(status, answer["ResponseMetadata"].get("HTTPHeaders", {}))
    if re.search("Credential|Profile|Token|Config|ParamValidation", name := type(error).__name__):
        cause = "is not a valid S3 address" if "Param" in name else "is not public, and no AWS credentials serve"
        return RequestError(Failure(f"{cause} ({name})", HTTPStatus.FORBIDDEN))
    return _broken(error)


def _call_s3(url: Url, method: str, **arguments: Any) -> tuple[Any, dict[str, Any]]:
    """A bucket is first tried as a public one, so that no credentials are looked for unless they are needed."""
    parts = urlsplit(url.address)

    def call(*, anonymous: bool) -> tuple[Any, dict[str, Any]]:
        system = _s3(os.getpid(), anonymous, parts.username, parts.password)
        try:
            return system, _finish(system.loop, system._call_s3(method, Bucket=url.host, **arguments))
        except Exception as error:
            raise _s3_error(error) from None

    if url.host not in _signed_buckets and not parts.password:
        try:
            return call(anonymous=True)
        except RequestError as error:
            if error.failure.status not in (401, 403):
                raise
    answer = call(anonymous=False)
    _signed_buckets.add(url.host)
    return answer


def _key(url: Url) -> str:
    return url.removeprefix(f"s3://{url.host}").removeprefix("/")


@contextmanager
def _get_s3(url: Url, span: str) -> Iterator[Reply]:
    try:
        system, answer = _call_s3(url, "get_object", Key=_key(url), **({"Range": span} if span else {}))
    except RequestError as error:
        if error.failure.status != _NO_SUCH_RANGE:
            raise
        yield _empty()
        return
    try:
        status, headers = (answer["ResponseMetadata"][name] for name in ("HTTPStatusCode", "HTTPHeaders"))
        yield _reply(status, headers, "", partial(_read, system.loop, answer["Body"]), answer.get("ContentLength"))
    finally:
        system.loop.call_soon_threadsafe(answer["Body"].close)


def get(url: Url, start: int = 0, stop: int | None = None) -> AbstractContextManager[Reply]:
    """A context that yields the `Reply` to a request for these bytes. A server may send the whole file instead."""
    span = f"bytes={start}-{'' if stop is None else stop - 1}" if start or stop else ""
    return (_get_s3 if url.is_s3 else _get_http)(url, span)


def list_s3(folder: Url) -> list[str]:
    """The names in an S3 folder. Those of folders end in a slash."""
    names, prefix, more = list[str](), _key(folder), dict[str, str]()
    while True:
        page = _call_s3(folder, "list_objects_v2", Prefix=prefix, Delimiter="/", **more)[1]
        keys = [each["Key"] for each in page.get("Contents", [])]
        names += [key[len(prefix) :] for key in keys + [each["Prefix"] for each in page.get("CommonPrefixes", [])]]
        if not page.get("IsTruncated"):
            return names
        more = {"ContinuationToken": page["NextContinuationToken"]}
