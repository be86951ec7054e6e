"""Survey profiles: what a survey's files mean, as TOML data."""

import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from faintmorph.runtime.errors import InputError, require_choice
from faintmorph.runtime.paths import PathLike

_FOLDER = Path(__file__).parents[1] / "data" / "surveys"


@dataclass(frozen=True)
class Survey:
    """A profile. docs/images.md describes each field."""

    name: str
    band_cards: list[str]
    science_hdus: list[str]
    weight_hdus: list[str]
    variance_hdus: list[str]
    mask_hdus: list[str]
    psf_hdus: list[str]
    zero_point_cards: list[str]
    seeing_cards: dict[str, str]
    seeing_arcsec: float
    recognise: list[dict[str, str]] = field(default_factory=list)
    zero_point: float | None = None
    zero_point_per_second: bool = False
    zeros_mark_gaps: bool = False
    bad_mask_bits: int | None = None
    bad_mask_planes: list[str] = field(default_factory=lambda: ["BAD", "SAT", "NO_DATA"])
    pixel_scale_arcsec: float | None = None
    filters: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    band_seeing_arcsec: dict[str, float] = field(default_factory=dict)
    band_depth: dict[str, float] = field(default_factory=dict)
    moffat_beta: float = 2.0
    noise_correlation: float = 0.0


def _read(path: Path) -> Survey:
    try:
        generic, own = (tomllib.loads(file.read_text("utf-8-sig")) for file in (_FOLDER / "generic.toml", path))
        survey = Survey(**{**generic, "name": path.stem, **own})
    except (OSError, ValueError, TypeError) as error:
        raise InputError(path, f"is not a survey profile ({str(error).removeprefix('Survey.__init__() ')})") from error
    for name, value in own.items():
        text, several = name in ("name", "filters"), name.endswith(("_cards", "_hdus", "_planes", "recognise"))
        table = name in ("columns", "seeing_cards", "band_seeing_arcsec", "band_depth")
        kind: Any = str if text else dict if table else list if several else int | float
        if not isinstance(value, kind):
            raise InputError(path, f"has a value of the wrong type for {name}: {value!r}")
    return survey


@cache
def built_in() -> dict[str, Survey]:
    """The shipped profiles, by name."""
    return {path.stem: _read(path) for path in sorted(_FOLDER.glob("*.toml"))}


def load_survey(survey: PathLike | Survey) -> Survey:
    """A profile, from its name or from a user's own TOML file."""
    if isinstance(survey, Survey):
        return survey
    if str(survey).endswith(".toml") or Path(survey).is_file():
        return _read(Path(survey))
    require_choice("survey", str(survey).lower(), built_in())
    return built_in()[str(survey).lower()]


def recognise(card: Callable[[str], Any]) -> Survey:
    """The profile whose patterns match a header, or else the generic one. `card` looks up a keyword."""
    for survey in built_in().values():
        for patterns in survey.recognise:
            if all(card(key) is not None and re.fullmatch(want, str(card(key))) for key, want in patterns.items()):
                return survey
    return built_in()["generic"]
