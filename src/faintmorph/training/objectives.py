"""How the default recipe teaches each kind of output: its targets, its class balance and its loss.

Targets are laid out as a network's heads are, (galaxy, head). Weights and losses are (galaxy, objective).
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from faintmorph.inference.outputs import EDGE_ON, IMPOSTOR, Category, Number, Output, YesNo, head_slices
from faintmorph.runtime.errors import SettingError
from faintmorph.samples.labels import Labels

#: The weight of an output's loss is 1, except for these two, which give way to the type.
_LOSS_WEIGHTS = {EDGE_ON.name: 0.6, IMPOSTOR.name: 0.5}
_TTYPE_LOSS_WEIGHT = 0.3
_TEACHER_WEIGHT = 0.5  # of a teacher's answer, beside 1 for a label

_TTYPE_RANGE = (-5, 10)  # from elliptical to irregular
_TTYPE_SCALE = 4  # which brings T-types to about the size of a logit
_LOG_WIDTH_LIMIT = 12.0  # beyond any real width, and far inside float32's range


@dataclass(frozen=True)
class Objective(ABC):
    """One term of the loss."""

    heads: slice  #: which of a network's raw outputs it teaches
    weight: float

    @abstractmethod
    def targets(self, labels: Labels) -> np.ndarray:
        """Each galaxy's targets (n, head), which are not finite where it has no label."""

    @abstractmethod
    def loss(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Each galaxy's loss (n,), from this objective's own heads."""

    @abstractmethod
    def teacher_targets(self, logits: torch.Tensor) -> torch.Tensor:
        """The targets for which these raw outputs have the least loss."""

    def balance(self, targets: np.ndarray, chance: np.ndarray) -> np.ndarray:
        """Weights that give every class the same total, among labelled galaxies that are drawn by `chance`."""
        return np.ones(len(targets))


class _BinaryCrossEntropy(Objective):
    """The target is the probability of yes."""

    def loss(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none").squeeze(1)

    def teacher_targets(self, logits: torch.Tensor) -> torch.Tensor:
        return logits.sigmoid()


@dataclass(frozen=True)
class YesNoObjective(_BinaryCrossEntropy):
    """A yes/no output that is labelled in a table."""

    output: YesNo

    def targets(self, labels: Labels) -> np.ndarray:
        return labels.targets[self.output.name][:, None]

    def balance(self, targets: np.ndarray, chance: np.ndarray) -> np.ndarray:
        truth = targets.ravel()
        fraction = np.average(truth, weights=chance)
        if not 0 < fraction < 1:
            return np.ones(len(truth))
        return np.where(truth == 1, 0.5 / fraction, 0.5 / (1 - fraction))


@dataclass(frozen=True)
class ImpostorObjective(_BinaryCrossEntropy):
    """No labelled galaxy is an impostor. The target is 1 where augmentation has swapped the galaxy for one."""

    def targets(self, labels: Labels) -> np.ndarray:
        return np.zeros((len(labels), 1))


@dataclass(frozen=True)
class CategoryObjective(Objective):
    """Softmax cross-entropy. The targets are the probability of each value."""

    output: Category

    def targets(self, labels: Labels) -> np.ndarray:
        index = labels.targets[self.output.name][:, None]
        return np.where(np.isnan(index), np.nan, index == np.arange(self.output.heads))

    def loss(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return functional.cross_entropy(logits, targets, reduction="none")

    def teacher_targets(self, logits: torch.Tensor) -> torch.Tensor:
        return logits.softmax(1)

    def balance(self, targets: np.ndarray, chance: np.ndarray) -> np.ndarray:
        fractions = np.average(targets, axis=0, weights=chance)
        return 1 / (np.count_nonzero(fractions) * (targets @ fractions))


@dataclass(frozen=True)
class NumberObjective(Objective):
    """The negative log-likelihood of a Laplace distribution, in steps of the output's `scale` from its `offset`.

    The heads are its centre, mu, and ln b, where b is its width. For a value x, and without the constant ln 2,

        loss = ln b + |x - mu| / b

    The targets are a centre, m, and a width, w, which is 0 for a label. A teacher gives its own width: to take its
    centre as exact would shrink the interval to nothing. The mean of |x - mu| over the teacher's distribution is

        |m - mu| + w exp(-|m - mu| / w)
    """

    output: Number

    def targets(self, labels: Labels) -> np.ndarray:
        centre = (labels.targets[self.output.name] - self.output.offset) / self.output.scale
        return np.column_stack([centre, np.zeros(len(labels))])

    def loss(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        (centre, log_width), (target_centre, target_width) = logits.unbind(1), targets.unbind(1)
        log_width = log_width.clamp(-_LOG_WIDTH_LIMIT, _LOG_WIDTH_LIMIT)
        distance = (target_centre - centre).abs()
        deviation = distance + target_width * torch.exp(-distance / target_width.clamp(min=1e-12))
        return log_width + deviation * torch.exp(-log_width)

    def teacher_targets(self, logits: torch.Tensor) -> torch.Tensor:
        centre, log_width = logits.unbind(1)
        return torch.stack([centre, log_width.clamp(-_LOG_WIDTH_LIMIT, _LOG_WIDTH_LIMIT).exp()], 1)


@dataclass(frozen=True)
class TTypeAid(Objective):
    """The Huber loss of the T-type, which says more than the class does. Its head is not exported."""

    def targets(self, labels: Labels) -> np.ndarray:
        return np.clip(labels.ttype, *_TTYPE_RANGE)[:, None] / _TTYPE_SCALE

    def loss(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return functional.smooth_l1_loss(logits, targets, reduction="none").squeeze(1)

    def teacher_targets(self, logits: torch.Tensor) -> torch.Tensor:
        return logits


def _objective(output: Output, heads: slice) -> Objective:
    weight = _LOSS_WEIGHTS.get(output.name, 1.0)
    if isinstance(output, YesNo) and output.sets_status is None:
        return YesNoObjective(heads, weight, output)
    if isinstance(output, YesNo) and output.sets_status == IMPOSTOR.sets_status:
        return ImpostorObjective(heads, weight)
    if isinstance(output, Category):
        return CategoryObjective(heads, weight, output)
    if isinstance(output, Number):
        return NumberObjective(heads, weight, output)
    raise SettingError(f"the default recipe has no way to teach the output {output.name}")


class Objectives:
    """The whole loss: an objective for each of a model's outputs, in their order, and then the T-type aid."""

    def __init__(self, outputs: Sequence[Output]) -> None:
        self.outputs = list(outputs)
        self.declared_heads = sum(output.heads for output in outputs)
        self.heads = self.declared_heads + 1
        slices = head_slices(outputs)
        self._terms = [_objective(output, slices[output.name]) for output in outputs]
        self._terms.append(TTypeAid(slice(self.declared_heads, self.heads), _TTYPE_LOSS_WEIGHT))

    def __iter__(self) -> Iterator[Objective]:
        return iter(self._terms)

    def __len__(self) -> int:
        return len(self._terms)

    def index(self, name: str) -> int:
        """The place of the objective that teaches the output of this name."""
        return [output.name for output in self.outputs].index(name)

    def loss(self, logits: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        """The weighted sum over objectives, averaged over the batch."""
        losses = [term.loss(logits[:, term.heads], targets[:, term.heads]) for term in self]
        return (torch.stack(losses, 1) * weights).sum(1).mean()

    def filled_by_teacher(
        self, targets: torch.Tensor, weights: torch.Tensor, teacher_logits: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The targets and weights, with a teacher's answers wherever there is no label."""
        labelled = weights > 0
        filled = [
            torch.where(has_label[:, None], targets[:, term.heads], term.teacher_targets(teacher_logits[:, term.heads]))
            for term, has_label in zip(self, labelled.T, strict=True)
        ]
        return torch.cat(filled, 1), torch.where(labelled, weights, _TEACHER_WEIGHT)
