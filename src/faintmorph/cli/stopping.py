"""Ending the command cleanly on a signal: the verb unwinds, so its scratch files and locks go."""

import _thread
import signal
import socket
import sys
import threading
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
    """Stops the verb, and reminds it until it has ended.

    Libraries may swallow an exception that is raised in a callback. And Python runs no handler for a signal that comes
    just before a wait begins, until that wait is over.
    """

    def __init__(self) -> None:
        self.received: int | None = None
        self.ended = False

    def handle(self, number: int, _frame: object) -> None:
        insisting = self.received is not None and number == signal.SIGINT
        if self.received is None:
            self.received = number
        is_cleaning_up = sys.exception() is not None
        if not self.ended and (insisting or not is_cleaning_up):
            raise _Stop

    def watch(self, numbers: list[int]) -> None:
        """Begin the reminders when one of these signals arrives, whether or not its handler has run."""
        arrivals, self._wake_up = socket.socketpair()
        self._wake_up.setblocking(False)
        signal.set_wakeup_fd(self._wake_up.fileno(), warn_on_full_buffer=False)
        threading.Thread(target=self._remind, args=(arrivals, numbers), daemon=True).start()

    def _remind(self, arrivals: socket.socket, numbers: list[int]) -> None:
        while arrivals.recv(1)[0] not in numbers:
            pass
        time.sleep(_SECONDS_BETWEEN_REMINDERS)
        while not self.ended:
            if sys.platform == "win32":
                _thread.interrupt_main(signal.SIGTERM)
            else:  # only a real signal ends a wait in a system call
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
            time.sleep(_SECONDS_BETWEEN_REMINDERS)

    def report_unraisable(self, unraisable: Any) -> None:
        if self.received is None:
            sys.__unraisablehook__(unraisable)


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Exit with 128 plus the signal's number. This is for the command alone, since the handlers stay in place."""
    stopper = _Stopper()
    sys.unraisablehook = stopper.report_unraisable
    try:
        numbers = [getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)]
        stopper.watch(numbers)
        for number in numbers:
            if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:  # as nohup leaves SIGHUP
                signal.signal(number, stopper.handle)
        yield
    finally:
        stopper.ended = True
        if stopper.received:  # whatever a library has made of the exception
            show_line(f"faintmorph: stopped by {signal.Signals(stopper.received).name}", sys.stderr)
            sys.exit(_STATUS_OF_SIGNAL_0 + stopper.received)
