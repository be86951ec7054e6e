"""The progress bar and messages, which are off unless a caller asks for them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SECONDS_BETWEEN_LINES = 60


@contextmanager
def progress_bar(description: str, total: float, *, show: bool, done: float = 0) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar on standard error by the amount given. A log gets a line a minute."""
    if not show:
        yield lambda _amount: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    live, logged = console.is_terminal or console.is_jupyter, time.monotonic()
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, refresh_per_second=2, disable=not live) as bar:
        task = bar.add_task(description, total=total, completed=int(done))

        def advance(amount: float) -> None:
            nonlocal logged
            bar.advance(task, amount)
            if not live and time.monotonic() - logged >= _SECONDS_BETWEEN_LINES:
                logged = time.monotonic()
                console.out(f"{description}: {bar.tasks[0].completed:,.0f} of {total:,.0f}")

        yield advance


def say(show: bool, *lines: str) -> None:
    """Print lines, if the caller asked for them."""
    if show and lines:
        print(*lines, sep="\n", flush=True)
