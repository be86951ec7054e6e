"""Which galaxies the default recipe draws at each step, and how much each of their labels counts."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from faintmorph.evaluation.metrics import balanced_weights
from faintmorph.inference.outputs import EDGE_ON, LATE_TYPE
from faintmorph.inference.preprocessing import InputSettings
from faintmorph.runtime.errors import InputError
from faintmorph.samples import templates
from faintmorph.samples.labels import Labels
from faintmorph.training.augmentation import AugmentedBatch, draw_batch
from faintmorph.training.configuration import TrainingOptions
from faintmorph.training.objectives import ImpostorObjective, Objectives

BATCH = 160

_FAINT_FRACTION = 0.68

# A galaxy's chance of being drawn. The powers go part of the way to equal classes and to equal tables.
_CLASS_BALANCE_POWER = 0.7
_TABLE_SIZE_POWER = 0.7
_UNTYPED_CHANCE = 0.6  # beside about 1 for a galaxy that is labelled early or late
_EDGE_ON_BOOST = 1.5  # edge-on galaxies are rare
_MOCK_TABLE_CHANCE = 0.5

# Further weights on the label `ltg`. A faint galaxy's class rests on its profile.
_OBSERVED_WITHOUT_TTYPE = 1.5  # makes up for the T-type that a real galaxy cannot teach
_FAINT_MOCK = 2.5  # mock profiles are exact
_FAINT_LEGACY_STRETCH = 0.2  # that stretch flattens or burns out cores


@dataclass(frozen=True)
class TrainingSample:
    """The training galaxies, with what each teaches."""

    labels: Labels
    objectives: Objectives
    templates: np.ndarray  #: (galaxy, y, x)
    chance: np.ndarray  #: of being drawn; 0 for a file that shows no galaxy
    targets: np.ndarray  #: (galaxy, head)
    weights: np.ndarray  #: (galaxy, objective); 0 where there is no label
    observed_type_weight: np.ndarray  #: a further weight on `ltg`, where the galaxy is shown as observed
    faint_type_weight: np.ndarray  #: the same, for a faint copy


def _chances_within(table: Labels) -> np.ndarray:
    """The relative chances of one table's galaxies. Small tables are drawn more than their size would give."""
    late = table.targets[LATE_TYPE.name]
    typed = np.isfinite(late)
    chance = np.full(len(table), _UNTYPED_CHANCE)
    chance[typed] = balanced_weights(late[typed] == 1) ** _CLASS_BALANCE_POWER
    chance[table.targets[EDGE_ON.name] == 1] *= _EDGE_ON_BOOST
    total = len(table) ** _TABLE_SIZE_POWER
    if table.mock.all():
        total *= _MOCK_TABLE_CHANCE
    return chance * (total / chance.sum())


def weigh_sample(labels: Labels, images: np.ndarray, objectives: Objectives) -> TrainingSample:
    """Give each galaxy, whose template is in `images`, its chance, targets and weights.

    Classes are balanced within each table, so that the look of a table's images says nothing of the class.
    """
    centre = templates.SIDE // 2
    usable = np.isfinite(images[:, centre, centre])
    if not usable.any():
        raise InputError(labels.file[0], "shows no galaxy at its centre, nor does any other training file")
    tables = [(labels.sample == name) & usable for name in set(labels.sample[usable])]
    chance = np.zeros(len(labels))
    for rows in tables:
        chance[rows] = _chances_within(labels[rows])

    targets = np.zeros((len(labels), objectives.heads), np.float32)
    weights = np.zeros((len(labels), len(objectives)), np.float32)
    for column, objective in enumerate(objectives):
        values = objective.targets(labels)
        labelled = np.isfinite(values).all(axis=1)
        targets[labelled, objective.heads] = values[labelled]
        weights[labelled, column] = objective.weight
        for table in tables:
            if (rows := table & labelled).any():
                weights[rows, column] *= objective.balance(values[rows], chance[rows])

    observed_weight, faint_weight = np.ones((2, len(labels)), np.float32)
    observed_weight[np.isnan(labels.ttype) & ~labels.mock] = _OBSERVED_WITHOUT_TTYPE
    faint_weight[labels.mock] = _FAINT_MOCK
    faint_weight[labels.stretch == "legacy"] = _FAINT_LEGACY_STRETCH
    return TrainingSample(
        labels, objectives, images, chance / chance.sum(), targets, weights, observed_weight, faint_weight
    )


class StepBatch(NamedTuple):
    """What one step learns from. A `DataLoader` turns the arrays into tensors."""

    network_input: Any
    targets: Any
    weights: Any
    folds: Any


class StepBatches(torch.utils.data.Dataset):
    """A step's batch depends only on the seed and the step, so a resumed run sees what an unbroken one would."""

    def __init__(
        self, sample: TrainingSample, options: TrainingOptions, settings: InputSettings, device: torch.device
    ) -> None:
        self.sample, self.seed, self.settings, self.device = sample, options.seed, settings, device
        self.faint_fraction = _FAINT_FRACTION if options.faint else 0.0

    def draw(
        self, rows: np.ndarray, rng: np.random.Generator, faint_fraction: float, *, damage: bool = True
    ) -> AugmentedBatch:
        """Fresh images of these galaxies."""
        return draw_batch(
            self.sample.templates[rows],
            self.sample.labels.stretch[rows],
            faint_fraction=faint_fraction,
            settings=self.settings,
            rng=rng,
            device=self.device,
            damage=damage,
        )

    def __getitem__(self, step: int) -> StepBatch:
        rng, sample = np.random.default_rng([self.seed, step]), self.sample
        rows = rng.choice(len(sample.chance), BATCH, p=sample.chance)
        batch = self.draw(rows, rng, self.faint_fraction)
        targets, weights = sample.targets[rows], sample.weights[rows]
        type_weight = np.where(batch.faint, sample.faint_type_weight[rows], sample.observed_type_weight[rows])
        weights[:, sample.objectives.index(LATE_TYPE.name)] *= type_weight
        for column, objective in enumerate(sample.objectives):
            if isinstance(objective, ImpostorObjective):
                targets[batch.impostor, objective.heads] = 1
            else:
                weights[batch.impostor, column] = 0  # the label is that of the galaxy that was swapped out
        return StepBatch(batch.network_input, targets, weights, sample.labels.fold[rows])
