"""Compiling hot loops with numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function on its first call, and keep the machine code on disk for later runs.

    Division by zero gives infinity or NaN, as in NumPy. numba notices changes only in a kernel's own file, so a kernel
    must not call one of another module, or use its constants.
    """
    try:
        return cast(Function, numba.njit(function, cache=True, error_model="numpy"))
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return cast(Function, numba.njit(function, error_model="numpy"))
