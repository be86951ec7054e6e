"""Ending the command cleanly on a signal: the verb unwinds, so its scratch files and locks go."""

import _thread
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from faintmorph.runtime.progress import show_line

_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")
_STATUS_OF_SIGNAL_0 = 128  # shells report an end by signal N as 128 + N
_SECONDS_BETWEEN_REMINDERS = 0.2


class _Stop(BaseException):
    """Like `KeyboardInterrupt`, no task takes it for a failure of its own."""


class _Stopper:
    """Libraries may swallow an exception that is raised in a callback, so it is raised again until the verb ends."""

    def __init__(self) -> None:
        self.received: int | None = None
        self.ended = False

    def handle(self, number: int, _frame: object) -> None:
        insisting = self.received is not None and number == signal.SIGINT
        if self.received is None:
            self.received = number
            _thread.start_new_thread(self._remind, ())  # `threading` takes locks, which the stopped code may hold
        is_cleaning_up = sys.exception() is not None
        if not self.ended and (insisting or not is_cleaning_up):
            raise _Stop

    def _remind(self) -> None:
        while not self.ended:
            time.sleep(_SECONDS_BETWEEN_REMINDERS)
            _thread.interrupt_main(signal.SIGTERM)

    def report_unraisable(self, unraisable: Any) -> None:
        if self.received is None:
            sys.__unraisablehook__(unraisable)


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Exit with 128 plus the signal's number. This is for the command alone, since the handlers stay in place."""
    stopper = _Stopper()
    sys.unraisablehook = stopper.report_unraisable
    try:
        for number in (getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)):
            if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:  # as nohup leaves SIGHUP
                signal.signal(number, stopper.handle)
        yield
    finally:
        stopper.ended = True
        if stopper.received:  # whatever a library has made of the exception
            show_line(f"faintmorph: stopped by {signal.Signals(stopper.received).name}", sys.stderr)
            sys.exit(_STATUS_OF_SIGNAL_0 + stopper.received)
