"""Fetching a remote file's state, part of it or all of it. Short replies are noticed, and outages waited out."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from faintmorph.runtime.errors import InputError
from faintmorph.runtime.progress import progress_bar
from faintmorph.runtime.remote.connections import in_threads, pause
from faintmorph.runtime.remote.download_folder import VARIABLE
from faintmorph.runtime.remote.urls import Failure, RemoteState, Url

if TYPE_CHECKING:
    from faintmorph.runtime.remote.servers import Reply

WAITS = (0.5, 1.0, 2.0, 4.0, 8.0)  #: the seconds before each further attempt
_LONGEST_WAIT = 120  # seconds, whatever a server asks for
# How much of a file is asked for with its state; and how much stands for the whole where it has no ETag and no date.
_FIRST_BYTES, _TELLING_BYTES = 2880, 2**15
#: For each host, whether it has ever answered. One that never has, in all the attempts at one file, is not waited for.
_has_answered: dict[str, bool] = {}


def error_of(url: Url) -> InputError:
    """The error for a URL that has a `failure`."""
    assert url.failure is not None
    return InputError(url, f"cannot be fetched: {url.failure.cause}")


def with_retries[Result](url: Url, attempt: Callable[[], Result], progress: Callable[[], int] = int) -> Result:
    """Make attempts, with longer and longer waits, until one succeeds. One that adds to `progress` is not counted."""
    from faintmorph.runtime.remote.servers import RequestError

    waits, done = iter(WAITS), progress()
    while url.failure is None:
        try:
            result = attempt()
        except RequestError as error:
            failure, asked = error.failure, min(error.wait, _LONGEST_WAIT)
        else:
            _has_answered[url.host] = True
            return result
        if progress() > done:
            waits, done = iter(WAITS), progress()
        if failure.status:
            _has_answered[url.host] = True
        wait = next(waits, None) if failure.passing and _has_answered.get(url.host, True) else None
        if wait is not None:
            pause(max(wait, asked))
        else:
            url.failure = failure
            if failure.passing:
                _has_answered.setdefault(url.host, False)
    raise error_of(url)


def _fail(cause: str, *, passing: bool = True) -> NoReturn:
    from faintmorph.runtime.remote.servers import RequestError

    raise RequestError(Failure(cause, passing=passing))


def _body(reply: Reply, stop: int | None = None) -> Iterator[bytes]:
    """The body, up to this byte of the file or else to its end. It is an error if less comes than was announced."""
    at, ends = reply.start, [end for end in (stop, reply.size) if end is not None]
    while at != stop and (chunk := reply.read()):
        chunk = chunk if stop is None else chunk[: stop - at]
        at += len(chunk)
        yield chunk
    if reply.size is not None and at != min(ends):
        _fail(f"the download ended at byte {at:,} of {reply.size:,}")


def state_of(url: Url) -> RemoteState:
    """Ask once in a run. It is a GET of the first bytes, as many servers, and all presigned URLs, refuse a HEAD."""
    from faintmorph.runtime.remote import servers

    def ask(length: int = _FIRST_BYTES) -> RemoteState:
        with servers.get(url, 0, length) as reply:
            wanted = _FIRST_BYTES if reply.etag or reply.modified else _TELLING_BYTES
            if reply.ranged and length < wanted:
                return ask(wanted)
            first = hashlib.sha256(b"".join(_body(reply, wanted))).hexdigest()[:16]
        return RemoteState(reply.size, reply.etag, reply.modified, first, reply.ranged, reply.is_page)

    if url.state is None:
        url.state = with_retries(url, ask)
    if url.failure:
        raise error_of(url)
    return url.state


def learn_states(urls: Iterable[Url], *, progress: bool = False) -> None:
    """Give each URL its `state`, or else its `failure`."""

    def learn(url: Url) -> None:
        with suppress(InputError):
            state_of(url)

    if unknown := [url for url in urls if url.state is None and url.failure is None]:
        with progress_bar("Asking for the files' sizes", len(unknown), show=progress) as advance:
            in_threads(learn, unknown, advance)


def _require_same_file(state: RemoteState, reply: Reply) -> None:
    """Parts of two versions must never be joined. A file that a service makes on demand has a new date each time."""
    pairs = [(state.etag, reply.etag), (state.size, reply.size)]
    pairs += [(state.modified, reply.modified)] if state.ranged and not state.etag else []
    if any(before and now not in ("", None, before) for before, now in pairs):
        _fail("it changed on the server during the run", passing=False)


def fetch_range(url: Url, start: int, stop: int) -> bytes:
    """These bytes of a file whose state is `ranged`, or as many as it has."""
    from faintmorph.runtime.remote import servers

    def ask() -> bytes:
        with servers.get(url, start, stop) as reply:
            _require_same_file(state, reply)
            if reply.start > start:
                _fail("the server sent another part than was asked for")
            return b"".join(_body(reply, stop))[start - reply.start :]

    state = state_of(url)
    stop = min(stop, state.size or 0)
    return with_retries(url, ask) if start < stop else b""


def fetch_page(url: Url, limit: int) -> tuple[bytes, str]:
    """The start of a page, and the path that it came from after any redirects."""
    from faintmorph.runtime.remote import servers

    def ask() -> tuple[bytes, str]:
        with servers.get(url) as reply:
            return b"".join(_body(reply, limit)), reply.final_path

    return with_retries(url, ask)


def no_room(folder: Path, error: OSError) -> InputError:
    """The error for a download folder that cannot be written."""
    return InputError(
        folder, f"cannot take the downloads: {error.strerror or error}; {VARIABLE} chooses another folder"
    )


def download(url: Url, path: Path) -> None:
    """Fetch a whole file, going on from what an earlier attempt or run left of it. `path` appears once it is whole."""
    from faintmorph.runtime.remote import servers

    state, partial = state_of(url), path.with_name(f"{path.name}.part")
    resumable = state.ranged and bool(state.etag or state.modified)

    def kept() -> int:
        return partial.stat().st_size if resumable and partial.exists() else 0

    def ask() -> None:
        start = kept() if kept() < (state.size or 0) else 0
        with servers.get(url, start) as reply, partial.open("ab") as file:
            _require_same_file(state, reply)
            if reply.start > start:
                _fail("the server sent another part than was asked for")
            file.truncate(reply.start)
            for chunk in _body(reply._replace(size=state.size if reply.size is None else reply.size)):
                file.write(chunk)

    try:
        with_retries(url, ask, kept)
        partial.replace(path)
    except OSError as error:
        raise no_room(path.parent, error) from error
    finally:
        partial.unlink(missing_ok=True)
