"""What each field of a survey profile may hold."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from faintmorph.catalogs.units import ARCSEC_IN, PIXELS, unit_name
from faintmorph.images.roles import Role

_COLUMNS = ("id", "magnitude", "radius", "radius_unit")
_ROLES = [role.value for role in Role if role is not Role.UNDECIDED]
_FARTHEST_MAGNITUDE = 90  # single precision holds no flux beyond it
_SMALLEST_ANGLE, _LARGEST_ANGLE = 1e-4, 3600  # arcsec


class Rule(NamedTuple):
    """A test of a value, and the words for those that pass."""

    allows: Callable[[Any], bool]
    words: str


def _is_pattern(value: Any) -> bool:
    try:
        return isinstance(value, str) and bool(re.compile(value))
    except re.error, OverflowError, RecursionError:
        return False


def _number(least: float, most: float) -> Rule:
    return Rule(
        lambda value: type(value) in (int, float) and least <= value <= most, f"a number from {least} to {most}"
    )


def _one_of(*choices: str) -> Rule:
    return Rule(lambda value: value in choices, f"one of {', '.join(map(repr, choices))}")


def _list_of(item: Rule) -> Rule:
    return Rule(lambda value: isinstance(value, list) and all(map(item.allows, value)), f"a list, each {item.words}")


def _table_of(key: Rule, item: Rule) -> Rule:
    def allows(value: Any) -> bool:
        return isinstance(value, dict) and all(map(key.allows, value)) and all(map(item.allows, value.values()))

    return Rule(allows, f"a table that gives for {key.words} {item.words}")


def _are_columns(value: Any) -> bool:
    named = _table_of(_one_of(*_COLUMNS), _NAME).allows(value)
    return named and unit_name(value.get("radius_unit", PIXELS)) in (PIXELS, *ARCSEC_IN)


_NAME = Rule(lambda value: isinstance(value, str) and bool(value.strip()), "a name in quotes")
_PATTERN = Rule(_is_pattern, "a regular expression")
_SWITCH = Rule(lambda value: isinstance(value, bool), "true or false")
_BITS = Rule(lambda value: type(value) is int and -(2**63) <= value < 2**63, "a whole number of at most 63 bits")
_ANGLE, _MAGNITUDE = _number(_SMALLEST_ANGLE, _LARGEST_ANGLE), _number(-_FARTHEST_MAGNITUDE, _FARTHEST_MAGNITUDE)
_HDU_LISTS = [f"{role}_hdus" for role in ("science", "weight", "variance", "rms", "mask", "psf", "other", "tile")]

RULES: dict[str, Rule] = {
    **dict.fromkeys(("name", "filters"), _NAME),
    **dict.fromkeys(("band_cards", "zero_point_cards", "bad_mask_planes", *_HDU_LISTS), _list_of(_NAME)),
    **dict.fromkeys(("zero_point_per_second", "zeros_mark_gaps"), _SWITCH),
    **dict.fromkeys(("bad_mask_bits", "usual_mask_bits"), _BITS),
    **dict.fromkeys(("seeing_arcsec", "pixel_scale_arcsec"), _ANGLE),
    "seeing_cards": _table_of(_NAME, _one_of("arcsec", PIXELS, "")),
    "recognise": _list_of(_table_of(_NAME, _PATTERN)),
    "file_names": _PATTERN,
    "side_files": _table_of(_PATTERN, _one_of(*_ROLES)),
    "lesser_products": _list_of(_PATTERN),
    "zero_point": _MAGNITUDE,
    "columns": Rule(_are_columns, f"a table of {', '.join(_COLUMNS)}, each in quotes, the last being pix or an angle"),
    "band_seeing_arcsec": _table_of(_NAME, _ANGLE),
    "band_depth": _table_of(_NAME, _MAGNITUDE),
    "moffat_beta": _number(1.11, 1e6),  # this range and the next are what `redshift` can draw
    "noise_correlation": _number(0, 0.8),
}
