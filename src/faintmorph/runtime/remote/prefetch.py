"""Fetching the remote files of the next tasks while the present ones run, and deleting each when it is done with."""

from collections import Counter, deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from itertools import islice
from typing import Any

from faintmorph.runtime.atomic import remove
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.executors import Task
from faintmorph.runtime.remote.connections import connections
from faintmorph.runtime.remote.copies import folder_of, shared_copy, whole_copy
from faintmorph.runtime.remote.download_folder import folder_here, short_digest
from faintmorph.runtime.remote.transfers import download, error_of
from faintmorph.runtime.remote.urls import Url

_WORKERS_PER_TASK_AHEAD = 4  # with more workers, several often finish together
_ABSENT = (404, 410)
_OWN_FAULT = (400, 401, 403, 500)  # these may be about one file; a cutout service gives 500 for a place that it lacks


def run_with_copies(urls: Sequence[Url], task: Task) -> Any:
    """Run a task while it has a whole copy of each of its files, downloading those that were not fetched ahead.

    A file that the server will not give is left to the task, as a damaged one is. But an outage, or the refusal of
    every file, fails the task, so that it is done again.
    """
    with ExitStack() as stack:
        for url in urls:
            try:
                stack.enter_context(whole_copy(url))
            except InputError:
                if url.failure is None:
                    raise
        none_came = all(url.failure for url in urls)
        for url in urls:
            if (
                url.failure
                and url.failure.status not in _ABSENT
                and (none_came or url.failure.status not in _OWN_FAULT)
            ):
                raise error_of(url)
        return task()


class Prefetcher[Key: Hashable]:
    """Goes through tasks' keys in order, yielding each once its files are on the disk. `done` deletes them.

    With no `workers` on this machine, nothing is fetched, and each task is left to download its own.
    """

    def __init__(self, urls: Mapping[Key, Sequence[Url]], workers: int) -> None:
        self._urls, self._workers = urls, workers
        self._stack = ExitStack()
        self._fetches: dict[Url, Future[None]] = {}
        self._needed_by = Counter[Url]()  # how many of the tasks that are running or next

    def __enter__(self) -> Prefetcher[Key]:
        """Clear what the listing or a killed run left, unless these tasks can use it."""
        urls = [url for each in self._urls.values() for url in each]
        wanted = set(map(short_digest, urls))
        for folder in {folder_here(url.downloads) for url in urls[:1] if url.downloads}:
            for file in folder.iterdir() if folder.is_dir() else ():
                if file.name.partition("-")[0] not in wanted:
                    remove(file)
        self._pool = self._stack.enter_context(connections())
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _fetch(self, url: Url) -> None:
        try:
            if not shared_copy(url).exists():
                folder_of(url)
                download(url, shared_copy(url))
        except InputError:
            if url.failure is None:  # the disk is at fault, and would be for every task
                raise

    def _begin(self, key: Key) -> Key:
        for url in self._urls[key]:
            self._needed_by[url] += 1
            if self._workers and url not in self._fetches:
                self._fetches[url] = self._pool.submit(self._fetch, url)
        return key

    def __iter__(self) -> Iterator[Key]:
        begun = map(self._begin, self._urls)
        ahead = deque(islice(begun, 1 + self._workers // _WORKERS_PER_TASK_AHEAD))
        while ahead:
            key = ahead.popleft()
            for url in self._urls[key] if self._workers else ():
                self._fetches[url].result()
            ahead.extend(islice(begun, 1))
            yield key

    def done(self, key: Key) -> None:
        """Delete a task's files, except those that a running task or the next one shares."""
        for url in self._urls[key]:
            self._needed_by[url] -= 1
            if not self._needed_by[url]:
                self._fetches.pop(url, None)
                with suppress(InputError):
                    if url.state:
                        remove(shared_copy(url))
