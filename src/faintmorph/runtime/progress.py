"""The progress bar and messages, which are off unless a caller asks for them."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, TextIO

from faintmorph.runtime.errors import printable

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_BETWEEN_LINES = 60


class _Bar:
    """One bar of a progress display. Where that cannot be drawn, as in a log file, it prints a line now and then."""

    def __init__(self, display: Progress, description: str, total: float, done: float) -> None:
        self._display, self._description, self._total = display, description, total
        self._task = display.add_task(description, total=total, completed=int(done))
        self._last_line = time.monotonic()

    def advance(self, amount: float) -> None:
        self._display.advance(self._task, amount)
        if self._display.disable and time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            done = self._display.tasks[0].completed
            show_line(f"{self._description}: {done:,.0f} of {self._total:,.0f}", sys.stderr)


@contextmanager
def progress_bar(description: str, total: float, *, show: bool, done: float = 0) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar on standard error by the amount given. A log gets a line a minute."""
    if not show:
        yield lambda _amount: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    can_draw = console.is_terminal or console.is_jupyter
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, refresh_per_second=2, disable=not can_draw) as display:
        yield _Bar(display, description, total, done).advance


def show_line(text: str, stream: TextIO | None) -> None:
    """Print what the stream can encode. The work goes on if nobody is reading, as after `| head`."""
    if stream is not None:
        encoding = getattr(stream, "encoding", None) or "utf-8"
        with suppress(OSError):
            print(printable(text).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def say(show: bool, *lines: str) -> None:
    """Print lines, if the caller asked for them."""
    if show and lines:
        show_line("\n".join(map(str, lines)), sys.stdout)
