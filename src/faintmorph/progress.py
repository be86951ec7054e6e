"""The progress bar and messages, which are off unless a caller asks for them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(description: str, total: float, *, show: bool, done: float = 0) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar on standard error by the amount given."""
    if not show:
        yield lambda _amount: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, refresh_per_second=2, disable=not (
        console.is_terminal or console.is_jupyter
    )) as bar:  # fmt: skip
        task = bar.add_task(description, total=total, completed=int(done))
        yield lambda amount: bar.advance(task, amount)


def say(show: bool, *lines: str) -> None:
    """Print lines, if the caller asked for them."""
    if show and lines:
        print(*lines, sep="\n", flush=True)
