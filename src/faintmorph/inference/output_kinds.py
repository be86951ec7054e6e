"""The kinds of thing that a model can answer: yes/no questions, categories, numbers, sizes and angles."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np

from faintmorph.inference import flags
from faintmorph.inference.status import Status
from faintmorph.runtime.errors import SettingError, require_choice

MAX_MEMBERS = 5  #: the catalogue has columns P1 to P5

ONE_SIGMA = 0.6827  #: the probability that an interval is to hold
#: A Laplace distribution holds that much within this many scale lengths of its centre.
LAPLACE_68 = -math.log(1 - ONE_SIGMA)
_BEYOND_LIMITS = 0.15  # of their range: a label may lie this far outside, as the T-types -6 and 11 do
_LARGEST_CALIBRATION = 100.0  # of a slope or an intercept; training keeps both within 5
_LARGEST_LOGARITHM = 80.0  # whose exponential is still a number in single precision
_LABEL_WORDS = {"": "nan", "True": "1", "False": "0"}


class Column(NamedTuple):
    """A column of the catalogue."""

    name: str
    values: Any  #: a NumPy or an Arrow array
    unit: str | None = None
    description: str = ""


class Measurements(NamedTuple):
    """What was measured of n galaxies before the networks saw them, and is needed to read their raw outputs."""

    snr: np.ndarray
    radii: np.ndarray  #: the half-light radius that each stamp was cut by, in pixels
    axes: np.ndarray  #: (n, 2, 2); see `Preprocessed`


def label_numbers(text: Sequence[str]) -> np.ndarray:
    """A label table's column as numbers, with NaN for a blank. Raises `ValueError` on any other text."""
    try:
        return np.array([float(_LABEL_WORDS.get(each, each)) for each in text])
    except ValueError as error:
        raise ValueError(f"must hold numbers: {error}") from error


@dataclass(frozen=True)
class Calibration:
    """A raw output is multiplied by `slope` and added to `intercept`, both interpolated in log S/N."""

    snr: list[float] = field(default_factory=lambda: [1.0])
    slope: list[float] = field(default_factory=lambda: [1.0])
    intercept: list[float] = field(default_factory=lambda: [0.0])

    def __post_init__(self) -> None:
        if not 0 < len(self.snr) == len(self.slope) == len(self.intercept):
            raise SettingError("snr, slope and intercept must be lists of the same length, and not empty")
        if not all(low < high for low, high in pairwise([0, *self.snr])):
            raise SettingError("snr must be above 0, and rise from each entry to the next")
        if any(abs(value) > _LARGEST_CALIBRATION for value in (*self.slope, *self.intercept)):
            raise SettingError(f"slope and intercept must lie within {_LARGEST_CALIBRATION:g} of 0")

    def scaled(self, raw: np.ndarray, snr: np.ndarray) -> np.ndarray:
        """Raw outputs (n, member), calibrated."""
        at, knots = np.log(np.maximum(snr, 1e-3), dtype=float), np.log(self.snr)
        return raw * np.interp(at, knots, self.slope)[:, None] + np.interp(at, knots, self.intercept)[:, None]

    def __call__(self, logits: np.ndarray, snr: np.ndarray) -> np.ndarray:
        """Probabilities, from logits (n, member)."""
        return (0.5 + 0.5 * np.tanh(self.scaled(logits, snr) / 2)).astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class Output(ABC):
    """One thing that a model says of each galaxy."""

    kind: ClassVar[str]

    name: str  #: its column in a label table
    column: str = ""  #: what its catalogue columns are named after, if that is not `name`
    description: str = ""
    needs_linear_flux: bool = False  #: a JPEG or PNG image gets no answer

    @property
    def stem(self) -> str:
        """The name that its catalogue columns are made from."""
        return self.column or self.name

    @property
    @abstractmethod
    def heads(self) -> int:
        """How many of a network's raw outputs it takes."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape of one galaxy's answer, as result files hold it."""

    @abstractmethod
    def parse_labels(self, text: Sequence[str]) -> np.ndarray:
        """Its column of a label table as numbers, with NaN for a blank. Raises `ValueError`, which gives the cause."""

    @abstractmethod
    def decode(self, logits: np.ndarray, measured: Measurements) -> np.ndarray:
        """Answers (n, *shape) from the members' raw outputs (n, member, head)."""

    @abstractmethod
    def columns(self, answers: np.ndarray, trusted: np.ndarray, members: int) -> list[Column]:
        """Its catalogue columns. `trusted` marks the rows that no status bit rules out."""


@dataclass(frozen=True, kw_only=True)
class YesNo(Output):
    """A probability from each member. The answer is yes if their median is above `threshold`."""

    kind: ClassVar[str] = "yes/no"

    classes: tuple[str, str] = ("no", "yes")
    threshold: float = 0.5
    calibration: Calibration = field(default_factory=Calibration)
    flag: str | None = None  #: how its FLAG column is coded, if it has one: a key of `flags.CODINGS`
    sets_status: str | None = None  #: a status bit that a yes sets. Such an output has no labels and no columns

    def __post_init__(self) -> None:
        if not 0 <= self.threshold <= 1:
            raise SettingError(f"the threshold of {self.name} is a probability, from 0 to 1, not {self.threshold:g}")
        if self.flag is not None:
            require_choice("coding of flags", self.flag, flags.CODINGS)
        if self.sets_status is not None:
            require_choice("status bit", self.sets_status, Status.__members__)

    @property
    def heads(self) -> int:
        return 1

    @property
    def shape(self) -> tuple[int, ...]:
        return (MAX_MEMBERS,)

    def parse_labels(self, text: Sequence[str]) -> np.ndarray:
        values = label_numbers(text)
        if wrong := set(values[np.isfinite(values)]) - {0, 1}:
            raise ValueError(f"must be 0, 1 or blank, but holds {min(wrong):g}")
        return values

    def decode(self, logits: np.ndarray, measured: Measurements) -> np.ndarray:
        probabilities = np.full((len(logits), MAX_MEMBERS), np.nan, np.float32)
        probabilities[:, : logits.shape[1]] = self.calibration(logits[..., 0], measured.snr)
        return probabilities

    def columns(self, answers: np.ndarray, trusted: np.ndarray, members: int) -> list[Column]:
        about = f"probability of being {self.description or self.name}"
        median, positive, level = flags.grade(answers[:, :members], self.threshold)
        columns = [
            Column(f"P{number}_{self.stem}", values, None, f"Member {number}'s {about}")
            for number, values in enumerate(answers.T, 1)
        ]
        columns.append(Column(f"MP_{self.stem}", median, None, f"Median {about}"))
        if self.flag is not None:
            coding = flags.CODINGS[self.flag]
            legend = coding.legend.format(no=self.classes[0], yes=self.classes[1])
            columns.append(Column(f"FLAG_{self.stem}", coding.encode(positive, level, trusted), None, legend))
        return columns


@dataclass(frozen=True, kw_only=True)
class Category(Output):
    """One of several `values`. Each has a probability: the members' median, scaled so that they add up to 1."""

    kind: ClassVar[str] = "category"

    values: tuple[str, ...]

    def __post_init__(self) -> None:
        # The catalogue has a column for each value, and FITS does not tell letter cases apart.
        if len(self.values) < 2 or len({value.upper() for value in self.values if value}) < len(self.values):
            raise SettingError(f"the category {self.name} needs two or more different values, none of them blank")

    @property
    def heads(self) -> int:
        return len(self.values)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.values),)

    def parse_labels(self, text: Sequence[str]) -> np.ndarray:
        if wrong := set(text) - {*self.values, ""}:
            raise ValueError(f"must be one of {', '.join(self.values)} or blank, but holds {min(wrong)}")
        return np.array([self.values.index(each) if each else math.nan for each in text])

    def decode(self, logits: np.ndarray, measured: Measurements) -> np.ndarray:
        odds = np.exp(logits - logits.max(axis=-1, keepdims=True), dtype=float)
        median = np.median(odds / odds.sum(axis=-1, keepdims=True), axis=1)
        return median / median.sum(axis=-1, keepdims=True)

    def columns(self, answers: np.ndarray, trusted: np.ndarray, members: int) -> list[Column]:
        about = self.description or self.name
        likeliest = np.where(trusted, np.take(self.values, answers.argmax(axis=1)), "")
        return [
            Column(self.stem, likeliest, None, f"The likeliest {about}; empty if not classified"),
            *(
                Column(f"MP_{self.stem}_{value}", probability, None, f"Median probability that {about} is {value}")
                for value, probability in zip(self.values, answers.T, strict=True)
            ),
        ]


@dataclass(frozen=True, kw_only=True)
class Number(Output):
    """A value with a 68% interval.

    Each member gives the centre and the log of the scale length of a Laplace distribution, in steps of `scale` from
    `offset`. The answer is from their medians. If it is `logarithmic`, that distribution is of the value's logarithm.
    """

    kind: ClassVar[str] = "number"

    unit: str | None = None
    offset: float = 0.0
    scale: float = 1.0
    logarithmic: bool = False
    limits: tuple[float, float] | None = None  #: the value and its interval are clipped to these
    calibration: Calibration = field(default_factory=Calibration)  #: of the log of the scale length

    def __post_init__(self) -> None:
        if not (0 < self.scale < math.inf and math.isfinite(self.offset)):
            raise SettingError(f"the number {self.name} needs a finite offset, and a finite scale above 0")
        if self.logarithmic and max(abs(self.offset), self.scale) > _LARGEST_LOGARITHM:
            raise SettingError(
                f"{self.name} is logarithmic, so its offset and scale are at most {_LARGEST_LOGARITHM:g}"
            )
        if self.limits and not self.limits[0] < self.limits[1]:
            raise SettingError(f"the limits of {self.name} must be the lowest value and then the highest")

    @property
    def heads(self) -> int:
        return 2

    @property
    def shape(self) -> tuple[int, ...]:
        return (3,)  # the value, and the two ends of its interval

    def parse_labels(self, text: Sequence[str]) -> np.ndarray:
        """A value that cannot be, such as an index of 0 or a T-type of 99, is a catalogue's mark for none."""
        values = label_numbers(text)
        if self.logarithmic:
            return np.where(values > 0, values, np.nan)
        if self.limits:
            low, high = self.limits
            return np.where(np.abs(values - values.clip(low, high)) < _BEYOND_LIMITS * (high - low), values, np.nan)
        return values

    def decode(self, logits: np.ndarray, measured: Measurements) -> np.ndarray:
        centre, log_width = flags.median(logits).T
        half_width = LAPLACE_68 * np.exp(self.calibration.scaled(log_width[:, None], measured.snr))
        values = self.offset + self.scale * (centre[:, None] + half_width * [0, -1, 1])
        if self.logarithmic:
            values = np.exp(values)
        return (values.clip(*self.limits) if self.limits else values) * self._units(measured)[:, None]

    def encode(self, values: np.ndarray, measured: Measurements) -> np.ndarray:
        """The centre that `decode` would turn into each value; NaN where there is none."""
        values = values / self._units(measured)
        if self.limits:
            values = values.clip(*self.limits)
        if self.logarithmic:
            values = np.log(values)
        return (values - self.offset) / self.scale

    def _units(self, measured: Measurements) -> np.ndarray:
        return np.ones(len(measured.snr))

    def columns(self, answers: np.ndarray, trusted: np.ndarray, members: int) -> list[Column]:
        value, low, high = np.where(trusted, answers.T, np.float32("nan"))
        return [
            Column(self.stem, value, self.unit, self.description or self.name),
            Column(f"{self.stem}_LO", low, self.unit, f"Lower end of the 68% interval of {self.stem}"),
            Column(f"{self.stem}_HI", high, self.unit, f"Upper end of the 68% interval of {self.stem}"),
        ]


@dataclass(frozen=True, kw_only=True)
class Size(Number):
    """A length on the sky. The networks give it in measured half-light radii, to which its `limits` refer.

    Result files hold it in pixels. Catalogues and label tables have it in arcsec.
    """

    kind: ClassVar[str] = "size"

    def _units(self, measured: Measurements) -> np.ndarray:
        return measured.radii


@dataclass(frozen=True, kw_only=True)
class Angle(Output):
    """The direction of an axis, from 0 to 180 degrees: east of north, or with no WCS from +y towards -x.

    Each member gives (cos 2t, sin 2t), where t is the angle from the x axis of the aligned stamp that it sees.
    """

    kind: ClassVar[str] = "angle"

    @property
    def heads(self) -> int:
        return 2

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    def parse_labels(self, text: Sequence[str]) -> np.ndarray:
        return label_numbers(text)

    def decode(self, logits: np.ndarray, measured: Measurements) -> np.ndarray:
        """Angles on the image. `Classifier` turns them to the sky's."""
        cos, sin = logits.mean(axis=1, dtype=float).T
        turn = np.arctan2(sin, cos) / 2
        return axis_angle(*np.einsum("nij,jn->in", measured.axes, [np.cos(turn), np.sin(turn)]))

    def encode(self, angles: np.ndarray, measured: Measurements) -> np.ndarray:
        """The raw outputs (n, 2) that `decode` would turn into these angles."""
        along, across = np.einsum("nij,in->jn", measured.axes, axis_vector(angles))
        return np.column_stack([along**2 - across**2, 2 * along * across])

    def columns(self, answers: np.ndarray, trusted: np.ndarray, members: int) -> list[Column]:
        return [Column(self.stem, np.where(trusted, answers, np.float32("nan")), "deg", self.description or self.name)]


def axis_angle(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The angle of the axis along (x, y), in degrees from +y towards -x: from 0 to 180."""
    return np.degrees(np.arctan2(-x, y)) % 180


def axis_vector(angles: np.ndarray) -> np.ndarray:
    """The inverse of `axis_angle`, as unit vectors (2, n)."""
    return np.array([-np.sin(np.radians(angles)), np.cos(np.radians(angles))])
