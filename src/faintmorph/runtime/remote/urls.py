"""The URL of a file or a folder, in a form that shows no password or token wherever it is printed or stored."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlencode, urljoin, urlsplit

from faintmorph.runtime.errors import InputError
from faintmorph.runtime.remote.download_folder import DownloadFolder, current_folder

_SCHEMES = ("https", "http", "s3")
_START = re.compile(r"(?i)([a-z][a-z0-9+]+):/+")  # a `Path` leaves one of the two slashes
_RESERVED = "%/:=&?~+!$,;'@()*[]"
_ESCAPES = {ord(character): quote(character, safe="") for character in "%/?#"}
_FILE_PARAMETERS = {"file", "filename", "file_name", "f", "path", "red"}
#: Those by which download and cutout services are told what to send. Any other may be a token, and is never shown.
_PUBLIC_PARAMETERS = _FILE_PARAMETERS | {
    *("ra", "dec", "pos", "circle", "x", "y", "size", "width", "height", "pixscale", "fov"),
    *("layer", "survey", "hips", "tile", "band", "bands", "filter", "filters", "format"),
}


class RemoteState(NamedTuple):
    """What a server says of a file. It changes when the file does."""

    size: int | None
    etag: str
    modified: str
    first_bytes: str  #: their digest, for servers that say nothing else
    ranged: bool  #: parts of it can be asked for
    is_page: bool  #: it is HTML, as the index of a folder is


class Failure(NamedTuple):
    """Why a request failed."""

    cause: str
    status: int = 0  #: HTTP's, if the server answered
    passing: bool = False  #: the server or the network may well recover


class Url(str):
    """A URL without its secrets. Only `address` has them, and only requests may use that.

    `str()` and pickling keep the attributes, so a `Url` travels wherever a file's name does, to any worker. It has
    those of `Path`'s attributes that speak of the name. It must never be made a `Path`, which would lose the others.
    """

    address: str
    downloads: DownloadFolder | None
    choice: str = ""  #: what the user put in brackets after it
    state: RemoteState | None = None  #: as it was first seen in this run
    failure: Failure | None = None  #: once every attempt has failed, no more are made in this run

    @classmethod
    def parse(cls, text: str) -> Url:
        """The `Url` of text for which `is_url` holds."""
        start = _START.match(text)
        assert start is not None
        scheme, rest = start[1].lower(), text[start.end() :].strip()
        safe_to_show = without_secrets(text)
        if scheme not in _SCHEMES:
            raise InputError(safe_to_show, f"only paths, and URLs that start {'://, '.join(_SCHEMES)}://, are read")
        try:
            parts = urlsplit(f"{scheme}://{rest}", allow_fragments=scheme != "s3")
            is_valid = bool(parts.hostname) and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise InputError(safe_to_show, "is not a valid URL; in a password, write / ? and # as %2F, %3F and %23")
        if scheme == "s3":
            path, address = parts.path, parts._replace(query="").geturl()
        else:
            path = "/".join(
                unquote(step, errors="surrogateescape").translate(_ESCAPES) for step in parts.path.split("/")
            )
            sent = (quote(each, _RESERVED, errors="surrogateescape") for each in (parts.path, parts.query))
            address = parts._replace(path=next(sent), query=next(sent), fragment="").geturl()
        public = [(key, value) for key, value in parse_qsl(parts.query) if key.lower() in _PUBLIC_PARAMETERS]
        query = urlencode([(key, value.partition("?")[0]) for key, value in public], safe="/,:")
        number = f"#{parts.fragment}" if parts.fragment.isdigit() else ""
        url = cls(f"{scheme}://{parts.netloc.rpartition('@')[2]}{path}{'?' * bool(query)}{query}{number}")
        url.address, url.downloads = address, current_folder()
        return url

    def __str__(self) -> str:
        return self

    @property
    def is_s3(self) -> bool:
        return self.startswith("s3:")

    @property
    def host(self) -> str:
        return self.split("/", 3)[2]

    def _split(self) -> tuple[str, str, str]:
        """Its folder, its last step, and what follows that."""
        end = None if self.is_s3 else re.search("[?#]", self)
        bare, tail = (self[: end.start()], self[end.start() :]) if end else (self[:], "")
        folder, _, last = bare.rpartition("/") if bare.count("/") > 2 else (bare, "", "")
        return folder, last, tail

    @property
    def name(self) -> str:
        """The file's name: the last step of the path, unless the query names a file."""
        _, last, tail = self._split()
        named = [value for key, value in parse_qsl(urlsplit(tail).query) if key.lower() in _FILE_PARAMETERS]
        return next((value.rpartition("/")[2] for value in named if "." in value), last)

    @property
    def folder(self) -> str:
        """What it shares with the files that lie beside it. A service's answers to two queries do not."""
        folder, last, tail = self._split()
        return folder + (f"/{last}{tail.replace(quote(self.name), '')}" if tail else "")

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    def with_name(self, name: str) -> str:
        return f"{self.folder}/{name}"

    @property
    def query(self) -> str:
        """All of it, secrets and all."""
        return urlsplit(self.address).query

    def joined(self, reference: str) -> Url:
        """Where a link from here leads. On the same server it keeps the password, and the query unless it has one."""
        if is_url(reference):
            return Url.parse(reference)
        target = urlsplit(urljoin(re.sub("^s3", "http", self.address), reference, allow_fragments=not self.is_s3))
        own = urlsplit(self.address)
        query = target.query or (self.query if target.netloc == own.netloc else "")
        return Url.parse(target._replace(scheme=own.scheme, query=query).geturl())


class DistinctUrls:
    """Gives one `Url` for each file. Those that differ only in what is not shown are told apart as #2, #3 and so on."""

    def __init__(self) -> None:
        self._met: dict[str, dict[str, Url]] = defaultdict(dict)

    def __call__(self, url: Url) -> Url:
        met = self._met[url]
        if url.query not in met:
            met[url.query] = Url(f"{url}#{len(met) + 1}") if met else url
            vars(met[url.query]).update(vars(url))
        return met[url.query]


def is_url(given: object) -> bool:
    """Whether this text or path is meant as a URL."""
    start = _START.match(str(given)) if isinstance(given, str | os.PathLike) else None
    return start is not None and not Path(f"{start[1]}:").is_dir()


def without_secrets(text: str) -> str:
    """What may be shown of any text for which `is_url` holds, even if it is no valid URL."""
    scheme, _, rest = text.partition(":")
    bare, *tail = re.split("[?#]", rest.lstrip("/"), maxsplit=1)
    # An @ after a ? may end a password or lie in a token, so that nothing is known to be safe.
    return f"{scheme.lower()}://{'...' if '@' in ''.join(tail) else bare.rpartition('@')[2]}"


def urls_among(paths: Iterable[Any]) -> list[Url]:
    """Each `Url` once, in order."""
    return list(dict.fromkeys(path for path in paths if isinstance(path, Url)))
