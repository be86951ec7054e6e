"""The few threads that talk to servers. When the run stops they give up at once, however silent a server is."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

_CONNECTIONS = 4  # at once; archives are shared, and some bar those who open many
_NEVER = threading.Event()
_stop: ContextVar[threading.Event] = ContextVar("stop", default=_NEVER)


class _Abandoned(BaseException):
    """Nobody waits for this thread's work any more. Like `KeyboardInterrupt`, it is taken for no file's fault."""


def pause(seconds: float = 0) -> None:
    """Wait this long, unless this thread's pool is or gets closed, which ends its work."""
    if _stop.get().wait(seconds):
        raise _Abandoned


@contextmanager
def connections() -> Iterator[ThreadPoolExecutor]:
    """A pool of threads, whose unfinished work is given up at the end."""
    stop = threading.Event()
    pool = ThreadPoolExecutor(_CONNECTIONS, initializer=_stop.set, initargs=(stop,))
    try:
        yield pool
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def in_threads[Given, Result](
    function: Callable[[Given], Result], items: Sequence[Given], advance: Callable[[float], None] = lambda _: None
) -> list[Result]:
    """The function's result for each item, from a few connections at once."""
    results = []
    with connections() as pool:
        for result in pool.map(function, items) if items[1:] else map(function, items):
            results.append(result)
            advance(1)
    return results
