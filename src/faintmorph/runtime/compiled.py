"""Compiling hot loops with numba."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_LONGEST_WAIT = 60  # seconds; no kernel takes this long to compile, so whoever holds the lock is stuck


class _NotCachedError(Exception):
    """A kernel's machine code is not on disk."""


class _RefuseToCompile(event.Listener):
    """Stops the thread that made it from compiling. numba tells listeners only after it has looked in its cache."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def on_start(self, _: event.Event) -> None:
        if threading.get_ident() == self._thread:
            raise _NotCachedError

    def on_end(self, _: event.Event) -> None:
        pass


@cache
def _lock_of(folder: str) -> Any:
    """There is one object for each folder, so that a kernel can take the lock while the one that calls it holds it."""
    from filelock import FileLock

    return FileLock(Path(folder) / "compiling.lock", timeout=_LONGEST_WAIT)


@contextmanager
def _turn_to_compile(folder: str) -> Iterator[None]:
    """Wait for other processes that are compiling into this folder. The lock only saves time, so it may fail."""
    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):
            stack.enter_context(_lock_of(folder))
        yield


def _compile_once(load_or_compile: Callable[[Any], Any], folder: str, signature: Any) -> Any:
    """Of many processes that start at once, one compiles and the others load its work. Loading takes no lock."""
    with suppress(_NotCachedError), event.install_listener("numba:compile", _RefuseToCompile()):
        return load_or_compile(signature)
    with _turn_to_compile(folder):
        return load_or_compile(signature)


def kernel(function: Function) -> Function:
    """Compile a function on its first call, and keep the machine code on disk for later runs.

    Division by zero gives infinity or NaN, as in NumPy. numba notices changes only in a kernel's own file, so a kernel
    must not call one of another module, or use its constants.
    """
    try:
        compiled: Any = numba.njit(function, cache=True, error_model="numpy")
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return cast(Function, numba.njit(function, error_model="numpy"))
    if compiled is not function:  # which it is under NUMBA_DISABLE_JIT
        compiled.compile = partial(_compile_once, compiled.compile, compiled.stats.cache_path)
    return cast(Function, compiled)
