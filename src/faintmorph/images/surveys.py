"""Survey profiles: what a survey's files mean, as TOML data."""

import re
import reprlib
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from faintmorph.images.profile_checks import RULES
from faintmorph.images.roles import Role
from faintmorph.runtime.errors import InputError, require_choice
from faintmorph.runtime.paths import PathLike

_FOLDER = Path(__file__).parents[1] / "data" / "surveys"
_LONGEST_PROFILE = 2**20  # bytes
SURVEY_CARD = "FMSURVEY"  #: in the stamps that faintmorph writes, the profile of the survey that they came from


@dataclass(frozen=True)
class Survey:
    """A profile. docs/images.md describes each field."""

    name: str
    band_cards: list[str]
    science_hdus: list[str]
    weight_hdus: list[str]
    variance_hdus: list[str]
    rms_hdus: list[str]
    mask_hdus: list[str]
    psf_hdus: list[str]
    other_hdus: list[str]
    zero_point_cards: list[str]
    seeing_cards: dict[str, str]
    seeing_arcsec: float
    recognise: list[dict[str, str]] = field(default_factory=list)
    file_names: str = ""
    side_files: dict[str, str] = field(default_factory=dict)
    tile_hdus: list[str] = field(default_factory=list)
    lesser_products: list[str] = field(default_factory=list)
    zero_point: float | None = None
    zero_point_per_second: bool = False
    zeros_mark_gaps: bool = False
    bad_mask_bits: int | None = None
    bad_mask_planes: list[str] = field(default_factory=lambda: ["BAD", "SAT", "SATURATED", "NO_DATA"])
    usual_mask_bits: int = -1
    pixel_scale_arcsec: float | None = None
    filters: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    band_seeing_arcsec: dict[str, float] = field(default_factory=dict)
    band_depth: dict[str, float] = field(default_factory=dict)
    moffat_beta: float = 2.0
    noise_correlation: float = 0.0

    @cached_property
    def hdu_names(self) -> list[tuple[Role, list[str]]]:
        """The words in an extension's name that give each role. Of several in one name, the earliest here counts."""
        return [
            (Role.PSF, self.psf_hdus),
            (Role.OTHER, self.other_hdus),
            (Role.WEIGHT, self.weight_hdus),
            (Role.VARIANCE, self.variance_hdus),
            (Role.RMS, self.rms_hdus),
            (Role.MASK, self.mask_hdus),
            (Role.SCIENCE, self.science_hdus),
        ]


def _fields_in(path: Path) -> dict[str, Any]:
    """A profile's own fields, each of the right type and within its range."""
    try:
        if path.stat().st_size > _LONGEST_PROFILE:
            raise InputError(path, f"is not a survey profile: it is over {_LONGEST_PROFILE >> 20} MB long")
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, UnicodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(path, f"is not a survey profile ({getattr(error, 'strerror', error)})") from error
    for name, value in values.items():
        if name not in RULES:
            raise InputError(path, f"has a field {name}, which survey profiles do not; see docs/images.md")
        if not RULES[name].allows(value):
            raise InputError(path, f"has {name} = {reprlib.repr(value)}, which must be {RULES[name].words}")
    return values


@cache
def _generic_fields() -> dict[str, Any]:
    return _fields_in(_FOLDER / "generic.toml")


def _read(path: Path) -> Survey:
    if not (own := _fields_in(path)):
        raise InputError(path, "is not a survey profile: it has no fields")
    return Survey(**{**_generic_fields(), "name": path.stem, **own})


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


@cache
def _archive_names() -> re.Pattern[str]:
    """Every profile's `file_names` in one pattern, since it is tried on every file."""
    patterns = {name: re.sub(r"\(\?P<\w+>", "(?:", survey.file_names) for name, survey in built_in().items()}
    return re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in patterns.items() if pattern))


def archive_of(file_name: str, chosen: Survey | None = None) -> Survey | None:
    """The profile whose archive names files in this way, if any. That which the user chose is tried first."""
    if chosen and chosen.file_names and re.match(chosen.file_names, file_name):
        return chosen
    match = _archive_names().match(file_name)
    return built_in()[str(match.lastgroup)] if match else None


def product_rank(survey: Survey, file_name: str) -> int:
    """0 for an archive's best kind of image, and otherwise the place among its `lesser_products`, from 1."""
    ranks = [rank for rank, pattern in enumerate(survey.lesser_products, 1) if re.search(pattern, file_name)]
    return max(ranks, default=0)


def recognise(card: Callable[[str], Any], by_name: Survey | None = None) -> Survey:
    """The profile whose patterns match a header, else `by_name`, else the generic one. `card` looks up a keyword."""
    if named := built_in().get(str(card(SURVEY_CARD))):
        return named
    for survey in ([by_name] if by_name else []) + list(built_in().values()):
        for patterns in survey.recognise:
            for key, want in patterns.items():
                if (value := card(key)) is None or not re.fullmatch(want, str(value)):
                    break
            else:
                return survey
    return by_name or built_in()["generic"]
