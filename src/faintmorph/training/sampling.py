"""Which galaxies the default recipe draws at each step, and how much each of their labels counts."""

from dataclasses import dataclass

import numpy as np
import torch

from faintmorph.evaluation.metrics import balanced_weights
from faintmorph.inference.outputs import SCHEME_NAMES
from faintmorph.inference.preprocessing import InputSettings
from faintmorph.runtime.errors import InputError
from faintmorph.samples import templates
from faintmorph.samples.labels import Labels
from faintmorph.training.augmentation import Batch, draw_batch
from faintmorph.training.networks import HEADS
from faintmorph.training.workspace import Run

BATCH = 160

_FAINT_SHARE = 0.68
_HEAD_WEIGHTS = np.array([1.0, 0.6, 0.5, 0.3], np.float32)


@dataclass(frozen=True)
class Sample:
    """The training galaxies. `chance` is that of being drawn; `targets` and `weights` are (galaxy, head)."""

    labels: Labels
    images: np.ndarray
    chance: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    trust: np.ndarray  #: (galaxy, 2): a further weight on the type, as observed and in a faint copy


def weigh(labels: Labels, images: np.ndarray) -> Sample:
    """Small tables are drawn more than their share, and mocks less.

    Each has its classes balanced, so that its look tells nothing.
    """
    centre = templates.SIDE // 2
    usable = np.isfinite(images[:, centre, centre])
    targets = np.stack(
        [labels.targets["ltg"], labels.targets["edge_on"], np.zeros(len(labels)), np.clip(labels.ttype, -5, 10) / 4],
        axis=1,
    )
    known = np.isfinite(targets)
    chance, weights = np.zeros(len(labels)), known * _HEAD_WEIGHTS
    for name in set(labels.sample[usable]):
        rows = (labels.sample == name) & usable
        typed = rows & known[:, 0]
        chance[rows] = 0.6
        chance[typed] = balanced_weights(labels.targets["ltg"][typed] == 1) ** 0.7
        chance[rows & (labels.targets["edge_on"] == 1)] *= 1.5
        chance[rows] *= rows.sum() ** 0.7 * (0.5 if labels.mock[rows].all() else 1) / chance[rows].sum()
        for head in range(len(SCHEME_NAMES)):
            told = rows & known[:, head]
            share = np.average(targets[told, head], weights=chance[told]) if told.any() else 0
            if 0 < share < 1:
                weights[told, head] *= np.where(targets[told, head] == 1, 0.5 / share, 0.5 / (1 - share))
    if not usable.any():
        raise InputError(labels.file[0], "shows no galaxy at its centre, nor does any other training file")
    trust: np.ndarray = np.ones((len(labels), 2))
    trust[np.isnan(labels.ttype) & ~labels.mock, 0] = 1.5  # for the T-type that it cannot teach
    # A faint galaxy's class rests on its profile. Mock profiles are exact, while pictures flatten or burn out cores.
    trust[labels.mock, 1] = 2.5
    trust[labels.stretch == "legacy", 1] = 0.2
    targets, weights, trust = (np.nan_to_num(each).astype(np.float32) for each in (targets, weights, trust))
    return Sample(labels, images, chance / chance.sum(), targets, weights, trust)


class Steps(torch.utils.data.Dataset):
    """A step's batch depends only on the seed and the step, so a resumed run sees what an unbroken one would."""

    def __init__(self, sample: Sample, run: Run, settings: InputSettings, device: torch.device) -> None:
        self.sample, self.seed, self.settings, self.device = sample, run.seed, settings, device
        self.faint_share = _FAINT_SHARE if run.faint else 0.0

    def draw(self, rows: np.ndarray, rng: np.random.Generator, faint_share: float, *, plain: bool = False) -> Batch:
        stretches = self.sample.labels.stretch[rows]
        options = {"faint_share": faint_share, "settings": self.settings, "rng": rng, "device": self.device}
        return draw_batch(self.sample.images[rows], stretches, plain=plain, **options)  # type: ignore[arg-type]

    def __getitem__(self, step: int) -> tuple[np.ndarray, ...]:
        rng = np.random.default_rng([self.seed, step])
        sample = self.sample
        rows = rng.choice(len(sample.chance), BATCH, p=sample.chance)
        batch = self.draw(rows, rng, self.faint_share)
        targets, weights = sample.targets[rows], sample.weights[rows]
        targets[:, 2] = batch.impostor
        weights[:, 0] *= sample.trust[rows, batch.faint.astype(int)]
        weights[batch.impostor] *= np.arange(len(HEADS)) == 2
        return batch.views, targets, weights, sample.labels.fold[rows]
