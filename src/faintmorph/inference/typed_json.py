"""Turning parsed JSON into dataclasses, with every value checked against its field's annotation."""

import re
import reprlib
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from faintmorph.runtime.errors import SettingError

_LARGEST = 1e30  # well within single precision, in which answers are stored
_LONGEST_TEXT = 1000  # characters; it may go into a catalogue's header
_HALF_A_CHARACTER = re.compile(r"[\ud800-\udfff]")  # JSON can spell a lone surrogate, and no file can hold one

_WANTED = {
    bool: "true or false",
    int: "a whole number",
    float: f"a finite number, of at most {_LARGEST:g}",
    str: f"valid text, of at most {_LONGEST_TEXT} characters",
    list: "a list",
    dict: "an object",
}
_annotations = cache(get_type_hints)


def _is(kind: type, value: Any) -> bool:
    if kind is float:
        return type(value) in (int, float) and abs(value) <= _LARGEST
    if kind is str:
        return type(value) is str and len(value) <= _LONGEST_TEXT and not _HALF_A_CHARACTER.search(value)
    return type(value) is kind


def typed(annotation: Any, value: Any, place: str) -> Any:
    """`value` as the annotated type. Raises `SettingError`, which names the `place` of whatever does not fit."""
    if annotation is Any:
        return value
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind is UnionType:
        (other,) = set(parts) - {NoneType}
        return None if value is None else typed(other, value, place)
    written_as = dict if is_dataclass(kind) else list if kind is tuple else kind
    if not _is(written_as, value):
        raise SettingError(f"{place} must be {_WANTED[written_as]}, not {reprlib.repr(value)}")
    if is_dataclass(kind):
        return dataclass_from(kind, value, place)
    if kind is dict:
        return {key: typed(parts[1], each, f"{place}.{key}") for key, each in value.items()}
    if kind is tuple and parts[-1] is not Ellipsis and len(value) != len(parts):
        raise SettingError(f"{place} must have {len(parts)} entries, not {len(value)}")
    if written_as is list:
        return kind(typed(parts[0], each, f"{place}[{index}]") for index, each in enumerate(value))
    return kind(value)


def dataclass_from(cls: Any, content: dict[str, Any], place: str = "", **ready: Any) -> Any:
    """An instance with the fields in `content`, and those that are `ready`. The top of a file has no `place`."""
    known, prefix = {field.name: field for field in fields(cls)}, f"{place}." if place else ""
    if unknown := [name for name in content if name not in known or name in ready]:
        raise SettingError(f"the field {reprlib.repr(unknown[0])} is unknown" + (f" in {place}" if place else ""))
    for name, field in known.items():
        if field.default is field.default_factory is MISSING and name not in content and name not in ready:
            raise SettingError(f"the field {prefix}{name} is missing")
    values = {name: typed(_annotations(cls)[name], value, prefix + name) for name, value in content.items()}
    try:
        return cls(**values, **ready)
    except SettingError as error:
        raise SettingError(f"{place}: {error}" if place else str(error)) from error
