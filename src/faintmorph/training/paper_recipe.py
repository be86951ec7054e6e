"""The recipe of Vega-Ferrero et al. (2021), section 3.

It is as they wrote it, except that the folds are split by galaxy, and that the thresholds come from those folds.
"""

import copy
import math
import time
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from torch.nn import functional

from faintmorph.evaluation.metrics import balanced_weights, best_threshold
from faintmorph.images.multiband import MultibandImage
from faintmorph.inference.batch import StampBatch
from faintmorph.inference.model import ModelSettings
from faintmorph.inference.output_kinds import Output, YesNo
from faintmorph.inference.outputs import EDGE_ON, LATE_TYPE, SCHEMES
from faintmorph.inference.preprocessing import InputSettings, preprocess
from faintmorph.measure.sources import measure_source
from faintmorph.redshifting.simulation import Conditions
from faintmorph.runtime.errors import InputError, SettingError
from faintmorph.runtime.executors import split_into_tasks
from faintmorph.runtime.progress import progress_bar
from faintmorph.samples.labelled_images import load_labelled
from faintmorph.samples.labels import Labels, paper_edge_on, paper_ltg
from faintmorph.samples.paper_copies import paper_pair
from faintmorph.training.networks import Ensemble, PaperNetwork
from faintmorph.training.workspace import TrainingRun

SETTINGS = InputSettings("paper")

# These values are all those of Vega-Ferrero et al. (2021).
EPOCHS, PATIENCE, BATCH, LEARNING_RATE = 50, 10, 30, 0.001
_ZOOM_RANGE = (0.75, 1.3)
_LARGEST_SHIFT = 0.05  # of the stamp's side
_COPIES = 3  # the original, `rnd` and `max`

_LARGEST_PIXEL = 100  # in units of the band's maximum; a band with no light can give values too large for float16
_MOST_VALIDATION_IN_A_SHORT_RUN = 1200  # so that it does not spend its time validating
_CHECKPOINT_SECONDS = 60

# Adam can switch off every unit of a layer, for good. The network is then dead: it gives every image the same logit.
_STEPS_BETWEEN_CHECKS = 50
_DEAD_BELOW_SCATTER = 1e-6
_MAX_RESTARTS = 3
_SLOWING_PER_RESTART = 4


def paper_labels(labels: Labels) -> dict[str, np.ndarray]:
    """The labels, less those that the cuts of Vega-Ferrero et al. (2021) leave out, where a table has their columns."""
    cuts = {LATE_TYPE.name: (labels.ttype, paper_ltg), EDGE_ON.name: (labels.p_edge_on, paper_edge_on)}
    return {
        name: np.where(np.isfinite(measure) & np.isnan(cut(measure)), np.nan, labels.targets[name])
        for name, (measure, cut) in cuts.items()
    }


def _network_input(galaxy: MultibandImage) -> np.ndarray:
    """The galaxy's three bands as the network takes them, or NaN if the image shows no galaxy."""
    source = measure_source(galaxy)
    if not source.found:
        return np.full(SETTINGS.shape, np.nan)
    stamps = galaxy.cut(source.x, source.y, SETTINGS.field * source.radius, SETTINGS.size)
    return preprocess(StampBatch.of([stamps], [source.radius]), SETTINGS).network_input[0]


def _prepare_copies(labels: Labels, first_row: int, *, seed: int) -> np.ndarray:
    """Each galaxy's original and its two faint copies. Those that cannot be made are NaN."""
    images = np.full((len(labels), _COPIES, *SETTINGS.shape), np.nan, np.float32)
    late = paper_labels(labels)[LATE_TYPE.name]
    for row in range(len(labels)):
        original = load_labelled(labels, row)
        images[row, 0] = _network_input(original.centred())
        if not np.isfinite(images[row, 0]).all():
            continue
        rng = np.random.default_rng([seed, first_row + row])
        try:
            pair = paper_pair(original, labels.z[row], late[row], Conditions(paper=True), rng)
        except InputError:
            continue
        images[row, 1:] = [_network_input(faint.centred()) for faint, _ in pair.values()]
    return images.clip(-_LARGEST_PIXEL, _LARGEST_PIXEL)


def augment(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Images (n, band, y, x), each zoomed, flipped and shifted at random."""
    side = images.shape[-1]
    result = np.empty(images.shape, np.float32)
    for image, out in zip(images.astype(np.float32), result, strict=True):
        scale = rng.uniform(*_ZOOM_RANGE) * rng.choice([-1, 1], 2)
        origin = (side - 1) / 2 * (1 - scale) + rng.uniform(-_LARGEST_SHIFT, _LARGEST_SHIFT, 2) * side
        matrix = np.column_stack([np.diag(scale), origin])
        out[:] = [cv2.warpAffine(band, matrix, (side, side), borderMode=cv2.BORDER_REPLICATE) for band in image]
    return result


def _logits(network: torch.nn.Module, images: np.ndarray) -> torch.Tensor:
    tensor = torch.tensor(images, dtype=torch.float32, device=next(network.parameters()).device)
    return network(tensor.contiguous(memory_format=torch.channels_last)).squeeze(1)


def _loss(logits: torch.Tensor, truth: np.ndarray, weights: np.ndarray) -> torch.Tensor:
    return functional.binary_cross_entropy_with_logits(logits, logits.new_tensor(truth), logits.new_tensor(weights))


def _predict(network: torch.nn.Module, images: np.ndarray, rows: np.ndarray) -> torch.Tensor:
    """The logits of these rows, without dropout."""
    network.eval()
    with torch.no_grad():
        return torch.cat([_logits(network, images[rows[span]]) for span in split_into_tasks(len(rows), BATCH)]).cpu()


def learn(
    network: torch.nn.Module,
    optimiser: torch.optim.Optimizer,
    images: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Take one step on one batch."""
    network.train()
    optimiser.zero_grad()
    _loss(_logits(network, images), truth, weights).backward()
    optimiser.step()


def _seed_torch(rng: np.random.Generator) -> None:
    torch.manual_seed(int(rng.integers(2**31)))


@dataclass(frozen=True)
class FoldData:
    """What one network learns from. `training` and `validation` are rows of the other arrays."""

    images: np.ndarray
    truth: np.ndarray
    weights: np.ndarray
    training: np.ndarray
    validation: np.ndarray


@dataclass
class _Progress:
    """How far one network's training has got. A checkpoint holds it."""

    step: int = 0
    seconds: float = 0.0
    best_loss: float = math.inf
    best_epoch: int = 0
    restarts: int = 0
    done: bool = False


class NetworkFit:
    """The training of one scheme's network for one fold. `best` has the weights of its best validation epoch."""

    def __init__(self, scheme: YesNo, fold: int, data: FoldData, run: TrainingRun) -> None:
        self.scheme, self.fold, self.data, self.run = scheme, fold, data, run
        self._seed = [run.options.seed, SCHEMES.index(scheme), fold]
        self._network = self._fresh_network(self._seed)
        self.best = copy.deepcopy(self._network)
        self._optimiser = torch.optim.Adam(self._network.parameters(), LEARNING_RATE)
        self._checkpoint = f"checkpoint-{scheme.name}-{fold}"
        counters: dict[str, Any] = run.restore(self._checkpoint, [self._network, self.best], [self._optimiser])
        self._progress = _Progress(**counters)
        self._steps_per_epoch = math.ceil(len(data.training) / BATCH)

    def _fresh_network(self, seed: list[int]) -> torch.nn.Module:
        _seed_torch(np.random.default_rng(seed))
        return PaperNetwork().to(self.run.device, memory_format=torch.channels_last)

    def _take_step(self) -> np.ndarray:
        """Learn from the next batch, which depends only on the seed and the step, and return its rows."""
        data, progress = self.data, self._progress
        epoch, batch = divmod(progress.step, self._steps_per_epoch)
        shuffled = np.random.default_rng([*self._seed, epoch]).permutation(data.training)
        rows = shuffled[batch * BATCH : (batch + 1) * BATCH]
        rng = np.random.default_rng([*self._seed, epoch, batch + 1])
        _seed_torch(rng)
        self._optimiser.param_groups[0]["lr"] = LEARNING_RATE / _SLOWING_PER_RESTART**progress.restarts
        learn(self._network, self._optimiser, augment(data.images[rows], rng), data.truth[rows], data.weights[rows])
        progress.step += 1
        return rows

    def _is_dead(self, rows: np.ndarray) -> bool:
        return bool(_predict(self._network, self.data.images, rows).std() < _DEAD_BELOW_SCATTER)

    def _restart(self) -> None:
        """Start again from new weights, at a lower learning rate."""
        progress = self._progress
        progress.step, progress.best_loss = 0, math.inf
        progress.restarts += 1
        if progress.restarts > _MAX_RESTARTS:
            raise SettingError(f"the paper's {self.scheme.name} network dies from every start on these galaxies")
        self._network.load_state_dict(self._fresh_network([*self._seed, progress.restarts]).state_dict())
        self._optimiser.state.clear()

    def _validate(self) -> None:
        """Keep the weights if they are the best so far, and stop if `PATIENCE` epochs have brought none better."""
        data, progress = self.data, self._progress
        epoch = math.ceil(progress.step / self._steps_per_epoch)
        logits = _predict(self._network, data.images, data.validation)
        loss = float(_loss(logits, data.truth[data.validation], data.weights[data.validation]))
        if loss < progress.best_loss:
            progress.best_loss, progress.best_epoch = loss, epoch
            self.best.load_state_dict(self._network.state_dict())
        if epoch - progress.best_epoch >= PATIENCE:
            progress.done = True

    def train(self) -> dict[str, float]:
        """Train to the end, or to the run's limit of steps or minutes, and return the history for model.json."""
        options, progress = self.run.options, self._progress
        last_step = min(EPOCHS * self._steps_per_epoch, options.steps or math.inf)
        seconds_allowed = 60 * (options.minutes or math.inf)
        last_saved = time.monotonic()
        began = last_saved - progress.seconds
        title = f"{self.scheme.name}, fold {self.fold + 1}"
        with progress_bar(title, last_step, show=options.progress, done=progress.step) as advance:
            while not progress.done:
                rows = self._take_step()
                if progress.step % _STEPS_BETWEEN_CHECKS == 0 and self._is_dead(rows):
                    self._restart()
                    began = time.monotonic()
                    continue
                progress.seconds = time.monotonic() - began
                progress.done = progress.step >= last_step or progress.seconds > seconds_allowed
                if progress.done or progress.step % self._steps_per_epoch == 0:
                    self._validate()
                if progress.done or time.monotonic() - last_saved > _CHECKPOINT_SECONDS:
                    last_saved = time.monotonic()
                    self.run.save(self._checkpoint, [self._network, self.best], [self._optimiser], **asdict(progress))
                advance(1)
        return {
            "epochs": round(progress.step / self._steps_per_epoch, 2),
            "best_epoch": progress.best_epoch,
            "restarts": progress.restarts,
            "seconds": round(progress.seconds),
        }


def _fold_data(scheme: YesNo, fold: int, labels: Labels, images: np.ndarray, run: TrainingRun) -> FoldData:
    """Split `images`, which holds each galaxy's copies in turn, so that a galaxy's copies all stay in its own fold."""
    options = run.options
    truth, folds = np.repeat(paper_labels(labels)[scheme.name], _COPIES), np.repeat(labels.fold, _COPIES)
    usable = np.isfinite(images[:, 0, 0, 0]) & np.isfinite(truth)
    if not options.faint:
        usable &= np.arange(len(images)) % _COPIES == 0
    weights = np.ones(len(truth))
    if scheme == EDGE_ON:
        weights[usable] = balanced_weights(truth[usable] == 1)
    training, validation = np.flatnonzero(usable & (folds != fold)), np.flatnonzero(usable & (folds == fold))
    if not (training.size and validation.size):
        raise InputError(labels.table_names(), f"has too few {scheme.name} labels for five folds")
    if options.minutes or options.steps:
        validation = np.random.default_rng(options.seed).permutation(validation)[:_MOST_VALIDATION_IN_A_SHORT_RUN]
    return FoldData(images, truth, weights, training, validation)


def train_paper(labels: Labels, run: TrainingRun) -> tuple[Ensemble, ModelSettings]:
    """Train a network for each scheme and fold, on galaxies that are all outside the test fifth."""
    options = run.options
    prepare = partial(_prepare_copies, seed=options.seed)
    copies = np.dtype((np.float16, (_COPIES, *SETTINGS.shape)))
    images = run.cached_images("copies", labels, copies, prepare).reshape(-1, *SETTINGS.shape)
    torch.set_num_threads(run.cores)
    members: list[list[torch.nn.Module]] = [[] for _ in range(options.folds)]
    outputs: list[Output] = []
    history = {}
    for scheme in SCHEMES:
        truth, probabilities = [], []
        for fold, member in enumerate(members):
            data = _fold_data(scheme, fold, labels, images, run)
            fit = NetworkFit(scheme, fold, data, run)
            history[f"{scheme.name} {fold + 1}"] = fit.train()
            member.append(fit.best)
            truth.append(data.truth[data.validation])
            probabilities.append(_predict(fit.best, images, data.validation).sigmoid().numpy())
        threshold = best_threshold(np.concatenate(truth), np.concatenate(probabilities))
        outputs.append(replace(scheme, threshold=round(threshold, 4)))
    settings = ModelSettings(
        recipe="paper",
        input=SETTINGS,
        members=options.folds,
        outputs=outputs,
        bands="gri",
        provenance={"faint_copies": options.faint, "networks": history},
    )
    return Ensemble(members, len(outputs)), settings
