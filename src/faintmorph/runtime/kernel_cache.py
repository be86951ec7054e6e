"""Keeping numba's machine code on disk, so that one process compiles it and the others load it quickly."""

import hashlib
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from faintmorph._version import __version__
from faintmorph.runtime.cache import cache_folder
from faintmorph.runtime.locks import take_turn
from faintmorph.runtime.progress import show_line

_LONGEST_WAIT = 120  # seconds; no kernel takes this long to compile, so whoever holds the lock is stuck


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


def _explain_the_wait() -> None:
    """Tell a person who is watching, once for each release and from one process."""
    if sys.stderr and sys.stderr.isatty():
        with suppress(OSError):
            cache_folder().mkdir(parents=True, exist_ok=True)
            (cache_folder() / f"compiled-{__version__}").touch(exist_ok=False)
            show_line("Compiling for this processor. That is done once, and takes about half a minute.", sys.stderr)


@contextmanager
def _turn_to_compile(folder: str) -> Iterator[None]:
    """Wait for other processes that are compiling into this folder. The lock only saves time, so it may fail."""
    _explain_the_wait()
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(take_turn(Path(folder) / "compiling.turn", _LONGEST_WAIT))
        yield


def _compile_once(load_or_compile: Callable[[Any], Any], folder: str, signature: Any) -> Any:
    """Of many processes that start at once, one compiles and the others load its work. Loading takes no lock."""
    signature = tuple(map(numba.types.unliteral, signature))  # or each constant that is passed gets code of its own
    with suppress(_NotCachedError), event.install_listener("numba:compile", _RefuseToCompile()):
        return load_or_compile(signature)
    with _turn_to_compile(folder):
        return load_or_compile(signature)


@cache
def _digest(function: FunctionType) -> str:
    """Changes with a kernel's own file, and with every kernel and constant that it takes from another."""
    names, package = function.__code__.co_names, function.__module__.partition(".")[0]
    used = [function.__globals__.get(name) for name in names]
    modules = [each for each in used if isinstance(each, ModuleType) and each.__name__.partition(".")[0] == package]
    digest = hashlib.sha256(Path(inspect.getfile(function)).read_bytes())
    for value in [*used, *(vars(module).get(name) for module in modules for name in names)]:
        if (called := getattr(value, "py_func", function)) is not function:
            digest.update(_digest(called).encode())
        elif isinstance(value, int | float | tuple | np.generic | np.dtype):
            digest.update(repr(value).encode())
        elif isinstance(value, np.ndarray):
            digest.update(value.tobytes())
    return digest.hexdigest()


class _KernelCache(FunctionCache):
    """numba's cache of one function's machine code, which by itself notices changes only in that function's file."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _digest(self._py_func)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import all of its compiler, which takes longer than classifying a hundred galaxies."""
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):  # as on a full disk; the next run compiles again
            super().save_overload(signature, result)


def dispatcher(function: Callable[..., Any], fastmath: bool | set[str]) -> Any:
    """numba's form of a function, which loads or compiles its machine code for the types that it is called with."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": fastmath}
    compiled: Any = numba.njit(function, **options)
    if compiled is not function:  # which it is under NUMBA_DISABLE_JIT
        with suppress(RuntimeError):  # neither the package's folder nor the user's cache can be written
            compiled._cache = _KernelCache(function)
            compiled.compile = partial(_compile_once, compiled.compile, compiled._cache.cache_path)
    return compiled
