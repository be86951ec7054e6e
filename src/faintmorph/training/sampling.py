"""Which galaxies the default recipe draws at each step, and how much each of their labels counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from faintmorph.evaluation.metrics import balanced_weights
from faintmorph.images.places import Places
from faintmorph.images.resampling import Stamp, cut_stamps
from faintmorph.inference.batch import StampBatch
from faintmorph.inference.output_kinds import Angle, Measurements, Size
from faintmorph.inference.outputs import EDGE_ON, LATE_TYPE, STRUCTURE_NAMES, T_TYPE
from faintmorph.inference.preprocessing import InputSettings, preprocess
from faintmorph.runtime.errors import InputError
from faintmorph.samples.folds import FOLDS
from faintmorph.samples.labels import Labels
from faintmorph.samples.population import population
from faintmorph.training.augmentation import as_observed, faint_copies
from faintmorph.training.configuration import TrainingOptions
from faintmorph.training.damage import Cutting, with_measuring_errors
from faintmorph.training.mock_subjects import draw_impostor, draw_mock, neighbour_pool
from faintmorph.training.objectives import ASK_TEACHER, Objective, Objectives, equal_classes
from faintmorph.training.scenes import Scene, measure_waiting, observe

BATCH = 160


class Mix(NamedTuple):
    """How many images of each kind a batch has, in this order."""

    observed: int  #: labelled galaxies as they are
    copies: int  #: faint copies of labelled galaxies
    mocks: int
    impostors: int


_MIX = Mix(observed=58, copies=26, mocks=70, impostors=6)
_ADAPTING_MIX = Mix(observed=48, copies=72, mocks=32, impostors=8)
_BRIGHT_MIX = Mix(observed=152, copies=0, mocks=0, impostors=8)

# A galaxy's chance of being drawn. The powers go part of the way to equal classes and to equal tables.
_CLASS_BALANCE_POWER = 0.7
_TABLE_SIZE_POWER = 0.7
_UNTYPED_CHANCE = 0.6  # beside about 1 for a galaxy that is labelled early or late
_EDGE_ON_BOOST = 1.5  # edge-on galaxies are rare
_TTYPE_BOOST = 1.8  # a T-type says more than a class
_MOCK_TABLE_CHANCE = 0.5

# Further weights.
_MOCK_TTYPE = 0.15  # a mock's T-type is only roughly related to its knots and its bulge
_OBSERVED_TYPE = 1.5  # arms and dust take longer to learn than a profile does
_COPY_TTYPE = 0.4  # a faint copy shows little of its T-type
_LABELLED_STRUCTURE = 0.4  # a real galaxy's structure is known less exactly than a mock's
#: A well-resolved galaxy's type is for real arms and dust to teach. These are a mock's weights, by radius over FWHM.
_MOCK_TYPE_BY_SIZE = ([1.8, 4.0], [1.3, 0.35])


@dataclass(frozen=True)
class TrainingSample:
    """The training galaxies, with what each teaches."""

    labels: Labels
    objectives: Objectives
    templates: np.ndarray  #: a `TEMPLATE` for each galaxy
    chance: np.ndarray  #: of being drawn; 0 for a file that shows no galaxy
    values: np.ndarray  #: (galaxy, objective): the labels, with NaN for none
    balance: np.ndarray  #: (galaxy, objective): the weights that make the classes equal

    def __getstate__(self) -> dict[str, Any]:
        """A worker maps the templates' file for itself, since they may not fit in memory."""
        return vars(self) | {"templates": getattr(self.templates, "filename", self.templates)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if not isinstance(self.templates, np.ndarray):
            vars(self)["templates"] = np.load(self.templates, mmap_mode="r")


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
    elif np.isfinite(table.ttype).any():
        total *= _TTYPE_BOOST
    return chance * (total / chance.sum())


def _table_values(labels: Labels, objective: Objective) -> np.ndarray:
    """A size or an angle from a table does not hold for a galaxy that has been shrunk and turned; its scene has it."""
    if objective.name == T_TYPE.name:
        return labels.ttype
    if isinstance(getattr(objective, "output", None), Size | Angle) or objective.name not in labels.targets:
        return np.full(len(labels), np.nan)
    return labels.targets[objective.name]


def weigh_sample(labels: Labels, stored: np.ndarray, objectives: Objectives) -> TrainingSample:
    """Give each galaxy, whose template is in `stored`, its chance and its weights.

    Classes are balanced within each table, so that the look of a table's images says nothing of the class.
    """
    usable = np.isfinite(stored["fwhm"])
    if not usable.any():
        raise InputError(labels.file[0], "shows no galaxy at its centre, nor does any other training file")
    tables = [(labels.sample == name) & usable for name in set(labels.sample[usable])]
    chance = np.zeros(len(labels))
    for rows in tables:
        chance[rows] = _chances_within(labels[rows])

    values = np.column_stack([_table_values(labels, objective) for objective in objectives])
    balance = np.ones(values.shape)
    for column, objective in enumerate(objectives):
        for table in tables:
            if (rows := table & np.isfinite(values[:, column])).any():
                balance[rows, column] = objective.balance(values[rows, column], chance[rows])
    return TrainingSample(labels, objectives, stored, chance / chance.sum(), values, balance)


class Images(NamedTuple):
    """Fresh images, in the order of a `Mix`, with what is true of each."""

    network_input: np.ndarray
    measured: Measurements
    values: np.ndarray  #: (image, objective), with NaN where there is nothing to teach
    scenes: list[Scene]


class StepBatch(NamedTuple):
    """What one step learns from. It is made as arrays, which are then turned into tensors."""

    network_input: Any
    targets: Any
    weights: Any
    folds: Any


class StepBatches:
    """A step's batch depends only on the seed and the step, so a resumed run sees what an unbroken one would."""

    def __init__(
        self, sample: TrainingSample, options: TrainingOptions, settings: InputSettings, device: torch.device
    ) -> None:
        self.sample, self.seed, self.settings, self.device = sample, options.seed, settings, device
        self.faint, self.adapting = options.faint, options.parent is not None
        self.mix = (_ADAPTING_MIX if self.adapting else _MIX) if self.faint else _BRIGHT_MIX

    def draw(self, rows: np.ndarray, mix: Mix, rng: np.random.Generator, *, damage: bool = True) -> Images:
        """Images of the galaxies in these rows of the sample, and then of mocks and impostors.

        Without `damage`, as in validation, no errors are added to what is measured, and no profile is replaced in a
        galaxy that is shown as observed.
        """
        sample, stored, labels = self.sample, self.sample.templates[rows], self.sample.labels[rows]
        true_profiles = damage and self.faint
        scenes = [as_observed(stored[at], labels, at, rng, true_profiles=true_profiles) for at in range(mix.observed)]
        subjects = faint_copies(stored[mix.observed :], labels[mix.observed :], rng, self.device)
        subjects += [draw_mock(rng) for _ in range(mix.mocks)] + [draw_impostor(rng) for _ in range(mix.impostors)]
        scenes = measure_waiting(scenes + observe(subjects, neighbour_pool(), rng))

        batch = self._cut(scenes, rng if damage else None)
        merged, network_input, axes = preprocess(batch, self.settings, rng if damage else None)
        values = np.full((len(scenes), len(sample.objectives)), np.nan)
        values[: len(rows)] = sample.values[rows]
        for own, scene in zip(values, scenes, strict=True):
            own[:] = [scene.truth.get(term.name, value) for term, value in zip(sample.objectives, own, strict=True)]
        values[[scene.spoilt for scene in scenes]] = np.nan
        return Images(network_input, Measurements(merged.snr, batch.radii, axes), values, scenes)

    def _cut(self, scenes: Sequence[Scene], errors: np.random.Generator | None) -> StampBatch:
        cuttings = [Cutting(scene.image, scene.x, scene.y, scene.radius) for scene in scenes]
        if errors:
            cuttings = [with_measuring_errors(*cutting, errors) for cutting in cuttings]
        x, y, radii = np.transpose([cutting[1:] for cutting in cuttings]).astype(float, order="C")
        places = Places([cutting.image for cutting in cuttings], np.arange(len(cuttings)), x, y)
        stamps = cut_stamps(places, self.settings.field * radii, self.settings.size)
        return StampBatch.of(
            [[Stamp(*stamp)] for stamp in zip(*stamps, strict=True)],
            radii,
            psfs=[[scene.psf.psf] for scene in scenes],
            psf_doubt=[scene.psf.doubt for scene in scenes],
            from_picture=[scene.from_picture for scene in scenes],
        )

    def __getitem__(self, step: int) -> StepBatch:
        rng, sample, mix = np.random.default_rng([self.seed, step]), self.sample, self.mix
        rows = rng.choice(len(sample.chance), mix.observed + mix.copies, p=sample.chance)
        images = self.draw(rows, mix, rng)
        labelled, mocks = slice(len(rows)), slice(len(rows), len(rows) + mix.mocks)
        targets = np.zeros((len(images.values), sample.objectives.heads), np.float32)
        weights = np.ones(images.values.shape, np.float32)
        weights[labelled] = sample.balance[rows]

        for term, values, weight in zip(sample.objectives, images.values.T, weights.T, strict=True):
            values[mocks], weight[mocks] = _weigh_mocks(term.name, values[mocks], images.scenes[mocks])
            if term.name in STRUCTURE_NAMES:
                weight[labelled] *= _LABELLED_STRUCTURE
            if term.name == LATE_TYPE.name:
                weight[: mix.observed] *= _OBSERVED_TYPE
            if term.name == T_TYPE.name:
                weight[mix.observed : len(rows)] *= _COPY_TTYPE
            own = term.targets(values, images.measured)
            known = np.isfinite(own).all(axis=1) & [not scene.spoilt for scene in images.scenes]
            targets[known, term.heads] = own[known]
            weight *= known * term.weight
        if self.adapting:
            self._leave_to_teacher(weights, mocks)
        folds = np.concatenate([sample.labels.fold[rows], rng.integers(FOLDS, size=mix.mocks + mix.impostors)])
        return StepBatch(images.network_input, targets, weights, folds)

    def _leave_to_teacher(self, weights: np.ndarray, mocks: slice) -> None:
        """In adapting, the parent answers where there is no label. Mocks keep only what the new labels do not teach."""
        weights[weights == 0] = ASK_TEACHER
        weights[mocks] = np.where(np.isfinite(self.sample.values).any(axis=0), 0, ASK_TEACHER)


def _weigh_mocks(name: str, values: np.ndarray, scenes: Sequence[Scene]) -> tuple[np.ndarray, np.ndarray | float]:
    """The values and weights with which mocks teach one output. They come in a survey's mix of classes."""
    if name == EDGE_ON.name:
        targets, weights = equal_classes(values, population().edge_on_fraction)
        return targets, np.nan_to_num(weights)
    if name == LATE_TYPE.name:
        sizes = [scene.radius / scene.psf.psf.fwhm for scene in scenes]
        targets, weights = equal_classes(values, population().late_fraction)
        return targets, np.nan_to_num(weights) * np.interp(sizes, *_MOCK_TYPE_BY_SIZE)
    return values, _MOCK_TTYPE if name == T_TYPE.name else 1.0
