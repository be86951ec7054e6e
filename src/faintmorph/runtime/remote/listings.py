"""The files under a remote folder, or that a pattern matches: from a web server's index pages, or by S3's prefixes."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from html.parser import HTMLParser
from urllib.parse import quote, unquote, urljoin, urlsplit

from faintmorph.runtime.errors import InputError
from faintmorph.runtime.remote.connections import in_threads
from faintmorph.runtime.remote.transfers import fetch_page, state_of, with_retries
from faintmorph.runtime.remote.urls import Url

_LARGEST_PAGE = 64 * 2**20  # bytes, which list some 300,000 files
_DEEPEST = 16  # folders; only a link that leads round in a circle goes deeper
_ANY_DEPTH = "**"
_PAGE_ENDINGS = (".html", ".htm")

Pattern = tuple[str, ...]  #: what each step of a path must match. Whatever lies below a match is taken too


class _Links(HTMLParser):
    def __init__(self, page: bytes) -> None:
        super().__init__()
        self.found: list[str] = []
        self.feed(page.decode(errors="surrogateescape"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.found += [link for name, link in attrs if (tag, name) == ("a", "href") and link]


def _list_page(folder: Url) -> dict[str, Url]:
    """Of an index page's links, those that lead further down: not to its parent, another site or another sorting."""
    page, base = fetch_page(folder, _LARGEST_PAGE)
    if len(page) == _LARGEST_PAGE:
        raise InputError(folder, f"is a page of over {_LARGEST_PAGE >> 20} MB, the limit; give a list of its URLs")
    top, found = unquote(base.rpartition("/")[0]) + "/", dict[str, Url]()
    for link in _Links(page).found:
        try:
            target = urlsplit(urljoin(f"http://{folder.host}{base}", link))
        except ValueError:
            continue
        path = unquote(target.path, errors="surrogateescape")
        if target.netloc == folder.host and path.startswith(top) and (name := path.removeprefix(top)):
            query = f"?{target.query}" if target.query and not name.endswith("/") else ""
            found.setdefault(name, folder.joined(f"./{quote(name, errors='surrogateescape')}{query}"))
    return found


def _list(folder: Url) -> dict[str, Url]:
    """What a folder holds, by name. The names of folders end in a slash."""
    if not folder.is_s3:
        return _list_page(folder)
    from faintmorph.runtime.remote.servers import list_s3

    return {name: Url.parse(folder.address + name) for name in with_retries(folder, lambda: list_s3(folder)) if name}


def _list_or_stand_for(folder: Url) -> dict[str, Url]:
    """A folder that cannot be listed stands for its files, so that it is named as they would be, and stops no other."""
    try:
        return _list(folder)
    except InputError:
        if folder.failure is None:
            raise
        return {"": folder}


def _after(patterns: set[Pattern], step: str) -> set[Pattern]:
    """What is left to match of these patterns, one step further down."""
    left = set()
    for pattern in patterns:
        if not pattern or pattern[0] == _ANY_DEPTH:
            left |= {pattern} | (_after({pattern[1:]}, step) if pattern else set())
        elif fnmatchcase(step, pattern[0]):
            left.add(pattern[1:])
    return left


def _split_pattern(url: Url) -> tuple[Url, Pattern]:
    """The folder in which a URL's first * or [ lies, and the steps from there on."""
    parts = urlsplit(url.address, allow_fragments=False)
    steps = parts.path.rstrip("/").split("/")
    first = next((at for at, step in enumerate(steps) if "*" in step or "[" in step), len(steps))
    folder = Url.parse(parts._replace(path="/".join(steps[:first]) + "/").geturl())
    return folder, tuple(step if url.is_s3 else unquote(step) for step in steps[first:])


def _walk(top: Url, pattern: Pattern, is_wanted: Callable[[str], bool]) -> list[Url]:
    files, level, seen = {}, {top: {pattern}}, {top}
    for depth in range(_DEEPEST):
        below = {}
        listings = in_threads(_list_or_stand_for if depth else _list, list(level))
        for patterns, listing in zip(level.values(), listings, strict=True):
            for name, url in listing.items():
                left, url.downloads = patterns, top.downloads  # a thread does not know which run it serves
                for step in name.rstrip("/").split("/"):
                    left = set() if step.startswith(".") else _after(left, step)
                if left and name.endswith("/") and url not in seen:
                    below[url] = left
                elif url.failure or (() in left and is_wanted(name)):
                    files[url] = url
        seen.update(level := below)
    if level:
        raise InputError(min(level), f"lies over {_DEEPEST} folders deep, the limit; do its links lead in a circle?")
    return sorted(files, key=lambda url: (url.folder.split("/"), url.name))


def files_under(url: Url, is_wanted: Callable[[str], bool]) -> list[Url] | None:
    """The files with wanted names under a folder or a pattern, at any depth and in order. None if this is one file."""
    folder, pattern = _split_pattern(url)
    if pattern or not url.name:
        return _walk(folder, pattern, is_wanted)
    if is_wanted(url.name):
        return None
    if url.suffix.lower() in _PAGE_ENDINGS and not url.is_s3:
        return _walk(url, (), is_wanted)
    is_folder = bool(_list(folder)) if url.is_s3 else state_of(url).is_page
    return _walk(folder, (), is_wanted) if is_folder else None
