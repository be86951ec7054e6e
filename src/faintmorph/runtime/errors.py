"""The errors that faintmorph raises on purpose. Each reads as one line, and survives pickling."""

import importlib.util
from collections.abc import Iterable
from numbers import Real
from typing import cast

_LARGEST_SEED = 2**63


def printable(text: object) -> str:
    r"""Text that can be printed and stored. A byte of a file's name that is not UTF-8 becomes an escape, as \xe9."""
    return str(text).encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


class FaintmorphError(Exception):
    """Base class. The command prints these without a traceback."""


class SettingError(FaintmorphError, ValueError):
    """An option has a value that cannot be used."""


class InputError(FaintmorphError, ValueError):
    """A file, table or array cannot be used. `source` names it and `cause` says why."""

    def __init__(self, source: object, cause: object) -> None:
        self.source = str(source)
        self.cause = " ".join(str(cause).split())
        super().__init__(self.source, self.cause)

    def __str__(self) -> str:
        return printable(f"{self.source}: {self.cause}")


class OutputError(InputError):
    """An output cannot, or must not, be written. It is no fault of the tile or the galaxy that was being worked on."""


class IncompleteRunError(FaintmorphError):
    """Some tiles failed. The finished ones are kept, and the same call redoes only the rest."""


def cause_of(error: BaseException) -> str:
    """An error in one line for the user. Only one that nothing foresaw is shown as Python would."""
    if isinstance(error, MemoryError):
        return "there is not enough memory" + (f" ({error})" if str(error) else "")
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) if isinstance(error, FaintmorphError | OSError) else repr(error)


def require_choice(what: str, value: object, allowed: Iterable[str]) -> None:
    """Raise `SettingError` unless `value` is one of `allowed`."""
    choices = list(allowed)
    if value not in choices:
        raise SettingError(f"unknown {what} {value!r}; choose from {', '.join(choices)}")


def require_within(option: str, value: object, low: float, high: float) -> None:
    """Raise `SettingError` for a number outside these limits, as NaN is. Any other value, such as None, passes."""
    if isinstance(value, Real) and not low <= cast(float, value) <= high:
        raise SettingError(f"{option} must be from {low} to {high}, not {value}")


def require_seed(seed: object) -> None:
    """Raise `SettingError` for a number that NumPy or torch cannot take as a seed."""
    require_within("--seed", seed, 0, _LARGEST_SEED)


def require_extra(extra: str, *modules: str) -> None:
    """Raise, with the install command, if an optional dependency is absent."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise FaintmorphError(
                f"this needs {module}, from the '{extra}' extra: in faintmorph's folder, pip install '.[{extra}]'"
            )
