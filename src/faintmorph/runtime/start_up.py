"""Saving time at the start and the end of a process that is ours: the command, or a worker.

These change the whole interpreter, so the Python functions never call them in their caller's process.
"""

import atexit
import gc
import sys

_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


def collect_garbage_seldom() -> None:
    """The libraries make half a million objects that live to the end. Going over them is a third of a short run."""
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def keep_pyarrow_from_pandas() -> None:
    """pyarrow imports pandas, if it is installed, when it makes its first array. That takes a fifth of a second."""
    import pyarrow

    sys.meta_path.insert(0, finder := _NoPandas())  # type: ignore[arg-type]
    try:
        pyarrow.array([])
    finally:
        sys.meta_path.remove(finder)  # type: ignore[arg-type]
