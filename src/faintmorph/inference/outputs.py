"""The outputs that the shipped model has, and what holds for any model's list of them.

A model lists its outputs in model.json. Its label columns, its losses, its result files and its catalogue columns all
follow from that list.
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from faintmorph.inference.output_kinds import MAX_MEMBERS, Angle, Calibration, Category, Number, Output, Size, YesNo
from faintmorph.runtime.errors import SettingError, require_choice

_OTHER_COLUMNS = (
    "ID",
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


def check_outputs(outputs: Sequence[Output]) -> None:
    """Raise `SettingError` unless these outputs can make one catalogue."""
    names = [output.name for output in outputs]
    if len(set(names)) < len(names):
        raise SettingError(f"two outputs have the same name, among {', '.join(names)}")
    taken = set(_OTHER_COLUMNS)
    for output in reported(outputs):
        for column in output.columns(np.zeros((0, *output.shape), np.float32), np.zeros(0, bool), MAX_MEMBERS):
            if column.name.upper() in taken:  # FITS ignores letter case
                raise SettingError(f"the column {column.name} of the output {output.name} has the same name as another")
            taken.add(column.name.upper())
    declared = {(output.name, output.stem, output.flag) for output in outputs if isinstance(output, YesNo)}
    for scheme in SCHEMES:
        if (scheme.name, scheme.stem, scheme.flag) not in declared:
            raise SettingError(f"a model needs the yes/no output {scheme.name}, with the column FLAG_{scheme.stem}")


def output_to_json(output: Output) -> dict[str, Any]:
    """An output as model.json holds it."""
    return {"kind": output.kind, **asdict(output)}


def output_from_json(entry: dict[str, Any]) -> Output:
    """The inverse of `output_to_json`. Fields that have defaults may be left out."""
    fields = {key: tuple(value) if isinstance(value, list) else value for key, value in entry.items() if key != "kind"}
    require_choice("kind of output", entry["kind"], _KINDS)
    if "calibration" in fields:
        fields["calibration"] = Calibration(**entry["calibration"])
    return _KINDS[entry["kind"]](**fields)
