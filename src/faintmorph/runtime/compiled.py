"""Compiling hot loops with numba."""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any, cast

import numpy as np

#: For float32 pixels. Python's own would widen them, which halves the number that are handled at a time.
INFINITY, NAN = np.float32("inf"), np.float32("nan")


class _Kernel:
    """A function that goes to numba only when it is called. A process that just plans the work never imports that."""

    def __init__(self, function: Callable[..., Any], fastmath: bool | set[str]) -> None:
        update_wrapper(self, function)
        self.py_func, self._fastmath = function, fastmath

    @cached_property
    def _dispatcher(self) -> Any:
        from faintmorph.runtime.kernel_cache import dispatcher

        return dispatcher(self.py_func, self._fastmath)

    @property
    def _numba_type_(self) -> Any:
        """numba asks for this when another kernel calls this one."""
        return self._dispatcher._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return self._dispatcher(*arguments)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function on its first call, and keep the machine code on disk for later runs.

    Division by zero gives infinity or NaN, as in NumPy. Other threads run meanwhile.
    """
    return cast(Function, _Kernel(function, fastmath=False))


def vector_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A `kernel` whose sums may be taken in any order, and so many terms at a time. NaN keeps its meaning."""
    return cast(Function, _Kernel(function, fastmath={"reassoc", "contract", "nsz", "arcp"}))


@kernel
def zeros(length: int) -> np.ndarray:
    """`np.zeros` of float64, for kernels. numba's own takes several times as long to compile."""
    values = np.empty(length, np.float64)
    for index in range(length):
        values[index] = 0
    return values
