"""The errors that faintmorph raises on purpose. Each reads as one line, and survives pickling."""

import importlib.util
from collections.abc import Iterable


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
        return f"{self.source}: {self.cause}"


class IncompleteRunError(FaintmorphError):
    """Some tiles failed. The finished ones are kept, and the same call redoes only the rest."""


def require_choice(what: str, value: object, allowed: Iterable[str]) -> None:
    """Raise `SettingError` unless `value` is one of `allowed`."""
    choices = list(allowed)
    if value not in choices:
        raise SettingError(f"unknown {what} {value!r}; choose from {', '.join(choices)}")


def require_extra(extra: str, *modules: str) -> None:
    """Raise, with the install command, if an optional dependency is absent."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise FaintmorphError(
                f"this needs {module}, from the '{extra}' extra: in faintmorph's folder, pip install '.[{extra}]'"
            )
