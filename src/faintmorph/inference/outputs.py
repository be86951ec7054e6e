"""The outputs that the shipped model has, and what holds for any model's list of them.

A model lists its outputs in model.json. Its label columns, its losses, its result files and its catalogue columns all
follow from that list.
"""

import reprlib
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from faintmorph.catalogs.fits_text import LONGEST_NAME, name_length
from faintmorph.inference.output_kinds import MAX_MEMBERS, Angle, Category, Number, Output, Size, YesNo
from faintmorph.inference.typed_json import dataclass_from, typed
from faintmorph.runtime.errors import SettingError, require_choice

_MOST_OUTPUTS = 100  # NumPy refuses to read a result file whose list of fields is much longer
_MOST_COLUMNS = 900  # a FITS table has 999 at most, and the user's own need some

_OTHER_COLUMNS = (
    "ID",
    "COADD_OBJECT_ID",
    "FILE",
    "RA",
    "DEC",
    "MAG_AUTO_R",
    "FLUX_RADIUS_R",
    "SNR",
    "TILE",
    "STATUS",
    "X",
    "Y",
    "PSF_FWHM",
    "CLASS",
    "ETG_PRIOR",
    "EDGE_ON_PRIOR",
)

LATE_TYPE = YesNo(name="ltg", column="LTG", description="late type", classes=("ETG", "LTG"), flag="both classes")
EDGE_ON = YesNo(
    name="edge_on", column="EdgeOn", description="edge-on", classes=("not edge-on", "edge-on"), flag="yes only"
)
IMPOSTOR = YesNo(name="impostor", description="a star, blank sky or an artefact", sets_status="NOT_A_GALAXY")

T_TYPE = Number(name="ttype", column="T_TYPE", description="T-type", offset=2.0, scale=4.0, limits=(-5.0, 10.0))
SERSIC_INDEX = Number(
    name="sersic_n",
    column="SERSIC_N",
    description="Sersic index, corrected for seeing",
    needs_linear_flux=True,
    offset=0.5,
    scale=0.7,
    logarithmic=True,
    limits=(0.3, 6.5),
)
SERSIC_RADIUS = Size(
    name="re_arcsec",
    column="SERSIC_RE",
    description="Half-light radius along the major axis, corrected for seeing",
    needs_linear_flux=True,
    scale=0.4,
    logarithmic=True,
    limits=(0.02, 10.0),
)
AXIS_RATIO = Number(
    name="axis_ratio",
    column="AXIS_RATIO",
    description="Axis ratio, corrected for seeing",
    offset=0.6,
    scale=0.2,
    limits=(0.05, 1.0),
)
POSITION_ANGLE = Angle(
    name="position_angle",
    column="POSITION_ANGLE",
    description="Of the major axis: east of north, or with no WCS from +y towards -x",
)

#: What the best single Sérsic profile would give.
STRUCTURE = (SERSIC_INDEX, SERSIC_RADIUS, AXIS_RATIO, POSITION_ANGLE)
STRUCTURE_NAMES = tuple(output.name for output in STRUCTURE)

#: The two classifications of Vega-Ferrero et al. (2021), which every model has.
SCHEMES = (LATE_TYPE, EDGE_ON)

_KINDS: dict[str, Any] = {each.kind: each for each in (YesNo, Category, Number, Size, Angle)}


def reported(outputs: Sequence[Output]) -> list[Output]:
    """The outputs that have labels and catalogue columns: all but those that set a status bit."""
    return [output for output in outputs if not (isinstance(output, YesNo) and output.sets_status)]


def head_slices(outputs: Sequence[Output]) -> dict[str, slice]:
    """Where each output lies among a network's raw outputs, by name. They follow one another in the order given."""
    ends = np.cumsum([output.heads for output in outputs]).tolist()
    return {output.name: slice(end - output.heads, end) for output, end in zip(outputs, ends, strict=True)}


def _check_name(what: str, name: str) -> None:
    if not (name and name.isascii() and name.isprintable() and name == name.strip()):
        raise SettingError(f"{what} {reprlib.repr(name)} must be printable ASCII, not empty, with no space at its ends")
    if name_length(name) > LONGEST_NAME:
        raise SettingError(f"{what} {reprlib.repr(name)} is longer than the {LONGEST_NAME} characters that FITS allows")


def check_outputs(outputs: Sequence[Output]) -> None:
    """Raise `SettingError` unless these outputs can make one catalogue."""
    if len(outputs) > _MOST_OUTPUTS:
        raise SettingError(f"a model has at most {_MOST_OUTPUTS} outputs, not {len(outputs):,}")
    names = [output.name for output in outputs]
    for name in names:
        _check_name("the output's name", name)
    if len(set(names)) < len(names):
        raise SettingError(f"two outputs have the same name, among {', '.join(names)}")
    taken = set(_OTHER_COLUMNS)
    for output in reported(outputs):
        for column in output.columns(np.zeros((0, *output.shape), np.float32), np.zeros(0, bool), MAX_MEMBERS):
            _check_name(f"the output {output.name}'s column", column.name)
            if column.name.upper() in taken:  # FITS ignores letter case
                raise SettingError(f"the column {column.name} of the output {output.name} has the same name as another")
            taken.add(column.name.upper())
    if len(taken) > _MOST_COLUMNS:
        raise SettingError(f"the outputs make {len(taken):,} columns, and a catalogue has at most {_MOST_COLUMNS}")
    declared = {(output.name, output.stem, output.flag) for output in reported(outputs) if isinstance(output, YesNo)}
    for scheme in SCHEMES:
        if (scheme.name, scheme.stem, scheme.flag) not in declared:
            raise SettingError(f"a model needs the yes/no output {scheme.name}, with the column FLAG_{scheme.stem}")


def output_to_json(output: Output) -> dict[str, Any]:
    """An output as model.json holds it."""
    return {"kind": output.kind, **asdict(output)}


def output_from_json(entry: dict[str, Any], place: str = "output") -> Output:
    """The inverse of `output_to_json`. Fields that have defaults may be left out. Errors name the entry's `place`."""
    kind = typed(str, entry.get("kind"), f"{place}.kind")
    require_choice("kind of output", kind, _KINDS)
    return dataclass_from(_KINDS[kind], {key: value for key, value in entry.items() if key != "kind"}, place)
