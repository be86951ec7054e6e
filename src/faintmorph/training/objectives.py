"""How the default recipe teaches each kind of output: its targets, its class balance and its loss.

Targets are laid out as a network's heads are, (galaxy, head). Weights and losses are (galaxy, objective).
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch.nn import functional

from faintmorph.inference.output_kinds import Angle, Category, Measurements, Number, Output, YesNo
from faintmorph.inference.outputs import (
    AXIS_RATIO,
    EDGE_ON,
    IMPOSTOR,
    POSITION_ANGLE,
    SERSIC_INDEX,
    SERSIC_RADIUS,
    T_TYPE,
    head_slices,
)
from faintmorph.runtime.errors import SettingError
from faintmorph.samples.population import ALL_TTYPES

#: The weight of an output's loss is 1, except for these, which give way to the type.
_LOSS_WEIGHTS = {
    EDGE_ON.name: 0.5,
    IMPOSTOR.name: 0.5,
    T_TYPE.name: 0.6,
    SERSIC_INDEX.name: 0.7,
    SERSIC_RADIUS.name: 0.5,
    AXIS_RATIO.name: 0.5,
    POSITION_ANGLE.name: 0.5,
}
_TTYPE_AID_WEIGHT = 0.3
#: A Laplace centre is a median, and jumps from one side to the other where a galaxy may be either of two distant types.
#: A squared error beside it keeps the answer between them.
_SQUARED_ERROR_WEIGHTS = {T_TYPE.name: 1.5}
ASK_TEACHER = -1.0  #: in place of a weight: the target is to be the answer of the model that is being adapted
_TEACHER_WEIGHT = 0.5  # of a teacher's answer, beside 1 for a label

_TTYPE_SCALE = 4  # which brings T-types to about the size of a logit
_LOG_WIDTH_LIMIT = 12.0  # beyond any real width, and far inside float32's range


@dataclass(frozen=True)
class Objective(ABC):
    """One term of the loss."""

    name: str  #: that of its labels
    heads: slice  #: which of a network's raw outputs it teaches
    weight: float

    @abstractmethod
    def targets(self, values: np.ndarray, measured: Measurements) -> np.ndarray:
        """The targets (n, head) for these true values. They are not finite where the value is NaN."""

    @abstractmethod
    def loss(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Each galaxy's loss (n,), from this objective's own heads."""

    @abstractmethod
    def teacher_targets(self, logits: torch.Tensor) -> torch.Tensor:
        """The targets for which these raw outputs have the least loss."""

    def balance(self, values: np.ndarray, chance: np.ndarray) -> np.ndarray:
        """Weights that give every class the same total, among labelled galaxies that are drawn by `chance`."""
        return np.ones(len(values))


def equal_classes(probability: np.ndarray, fraction: float) -> tuple[np.ndarray, np.ndarray]:
    """Targets and weights for labels that are probabilities of a yes, where this fraction of the galaxies is yes."""
    yes, no = probability * (0.5 / fraction), (1 - probability) * (0.5 / (1 - fraction))
    return yes / (yes + no), yes + no


class _BinaryCrossEntropy(Objective):
    """The target is the probability of yes."""

    def targets(self, values: np.ndarray, measured: Measurements) -> np.ndarray:
        return values[:, None]

    def loss(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none").squeeze(1)

    def teacher_targets(self, logits: torch.Tensor) -> torch.Tensor:
        return logits.sigmoid()


@dataclass(frozen=True)
class YesNoObjective(_BinaryCrossEntropy):
    """A yes/no output that is labelled in a table."""

    def balance(self, values: np.ndarray, chance: np.ndarray) -> np.ndarray:
        fraction = np.average(values, weights=chance)
        return equal_classes(values, fraction)[1] if 0 < fraction < 1 else np.ones(len(values))


@dataclass(frozen=True)
class ImpostorObjective(_BinaryCrossEntropy):
    """No galaxy is an impostor. The target is 1 for the stars, artefacts and blank sky that each batch is given."""

    def targets(self, values: np.ndarray, measured: Measurements) -> np.ndarray:
        return np.nan_to_num(values)[:, None]


@dataclass(frozen=True)
class CategoryObjective(Objective):
    """Softmax cross-entropy. The targets are the probability of each value."""

    output: Category

    def targets(self, values: np.ndarray, measured: Measurements) -> np.ndarray:
        index = values[:, None]
        return np.where(np.isnan(index), np.nan, index == np.arange(self.output.heads))

    def loss(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return functional.cross_entropy(logits, targets, reduction="none")

    def teacher_targets(self, logits: torch.Tensor) -> torch.Tensor:
        return logits.softmax(1)

    def balance(self, values: np.ndarray, chance: np.ndarray) -> np.ndarray:
        fractions = np.bincount(values.astype(int), chance) / chance.sum()
        return 1 / (np.count_nonzero(fractions) * fractions[values.astype(int)])


@dataclass(frozen=True)
class NumberObjective(Objective):
    """The negative log-likelihood of a Laplace distribution, in steps of the output's `scale` from its `offset`.

    The heads are its centre, mu, and ln b, where b is its width. For a value x, and without the constant ln 2,

        loss = ln b + |x - mu| / b

    The targets are a centre, m, and a width, w, which is 0 for a label. A teacher gives its own width: to take its
    centre as exact would shrink the interval to nothing. The mean of |x - mu| over the teacher's distribution is

        |m - mu| + w exp(-|m - mu| / w)

    Each galaxy's loss is scaled by the fourth root of b, held fixed (Seitzer et al. 2022). That moves no minimum, and
    keeps the few galaxies that can be measured very well from drowning out the rest.
    """

    output: Number

    def targets(self, values: np.ndarray, measured: Measurements) -> np.ndarray:
        return np.column_stack([self.output.encode(values, measured), np.zeros(len(values))])

    def loss(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        (centre, log_width), (target_centre, target_width) = logits.unbind(1), targets.unbind(1)
        log_width = log_width.clamp(-_LOG_WIDTH_LIMIT, _LOG_WIDTH_LIMIT)
        distance = (target_centre - centre).abs()
        deviation = distance + target_width * torch.exp(-distance / target_width.clamp(min=1e-12))
        likelihood = (log_width + deviation * torch.exp(-log_width)) * torch.exp(log_width.detach().clamp(max=0) / 4)
        return likelihood + _SQUARED_ERROR_WEIGHTS.get(self.name, 0) * distance**2

    def teacher_targets(self, logits: torch.Tensor) -> torch.Tensor:
        centre, log_width = logits.unbind(1)
        return torch.stack([centre, log_width.clamp(-_LOG_WIDTH_LIMIT, _LOG_WIDTH_LIMIT).exp()], 1)


class _Huber(Objective):
    """The square of a small error, and the size of a large one."""

    def loss(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return functional.smooth_l1_loss(logits, targets, reduction="none", beta=self.small).sum(1)

    def teacher_targets(self, logits: torch.Tensor) -> torch.Tensor:
        return logits

    small: ClassVar[float] = 1.0


@dataclass(frozen=True)
class AngleObjective(_Huber):
    """The targets are the cosine and the sine of twice the angle."""

    output: Angle
    small: ClassVar[float] = 0.1

    def targets(self, values: np.ndarray, measured: Measurements) -> np.ndarray:
        return self.output.encode(values, measured)


@dataclass(frozen=True)
class TTypeAid(_Huber):
    """The T-type says more than the class does, so a model that does not give it still learns it, in a hidden head."""

    def targets(self, values: np.ndarray, measured: Measurements) -> np.ndarray:
        return np.clip(values, *ALL_TTYPES)[:, None] / _TTYPE_SCALE


def _objective(output: Output, heads: slice) -> Objective:
    common = (output.name, heads, _LOSS_WEIGHTS.get(output.name, 1.0))
    if isinstance(output, YesNo) and output.sets_status is None:
        return YesNoObjective(*common)
    if isinstance(output, YesNo) and output.sets_status == IMPOSTOR.sets_status:
        return ImpostorObjective(*common)
    if isinstance(output, Category):
        return CategoryObjective(*common, output)
    if isinstance(output, Number):
        return NumberObjective(*common, output)
    if isinstance(output, Angle):
        return AngleObjective(*common, output)
    raise SettingError(f"the default recipe has no way to teach the output {output.name}")


class Objectives:
    """The whole loss: an objective for each of a model's outputs, in their order, and then any T-type aid."""

    def __init__(self, outputs: Sequence[Output]) -> None:
        self.outputs = list(outputs)
        self.heads = self.declared_heads = sum(output.heads for output in outputs)
        slices = head_slices(outputs)
        self._terms = [_objective(output, slices[output.name]) for output in outputs]
        if T_TYPE.name not in slices:
            self.heads += 1
            self._terms.append(TTypeAid(T_TYPE.name, slice(self.declared_heads, self.heads), _TTYPE_AID_WEIGHT))

    def __iter__(self) -> Iterator[Objective]:
        return iter(self._terms)

    def __len__(self) -> int:
        return len(self._terms)

    def loss(self, logits: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        """The weighted sum over objectives, averaged over the batch."""
        losses = [term.loss(logits[:, term.heads], targets[:, term.heads]) for term in self]
        return (torch.stack(losses, 1) * weights).sum(1).mean()

    def filled_by_teacher(
        self, targets: torch.Tensor, weights: torch.Tensor, teacher_logits: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The targets and weights, with a teacher's answers wherever the weight is `ASK_TEACHER`."""
        asked = weights == ASK_TEACHER
        filled = [
            torch.where(ask[:, None], term.teacher_targets(teacher_logits[:, term.heads]), targets[:, term.heads])
            for term, ask in zip(self, asked.T, strict=True)
        ]
        return torch.cat(filled, 1), torch.where(asked, _TEACHER_WEIGHT, weights)
