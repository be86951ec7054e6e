"""The paper's recipe (section 3), as written, except that folds are split by galaxy and thresholds come from them."""

import copy
import math
import time
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import torch
from torch.nn import functional

from faintmorph.evaluation.metrics import balanced_weights, best_threshold
from faintmorph.images.multiband import MultibandImage
from faintmorph.inference.batch import StampBatch
from faintmorph.inference.model import ModelSettings
from faintmorph.inference.outputs import SCHEME_NAMES, SCHEMES
from faintmorph.inference.preprocessing import InputSettings, preprocess
from faintmorph.measure.sources import measure_source
from faintmorph.redshifting.simulation import Conditions
from faintmorph.runtime.errors import InputError, SettingError
from faintmorph.runtime.progress import progress_bar
from faintmorph.samples.labels import Labels, paper_edge_on, paper_ltg
from faintmorph.samples.paper_copies import load_labelled, paper_pair
from faintmorph.training.networks import Ensemble, PaperNetwork
from faintmorph.training.workspace import Run

SETTINGS = InputSettings("paper")
EPOCHS, PATIENCE, BATCH, LEARNING_RATE = 50, 10, 30, 0.001

_COPIES = 3  # original, rnd, max
_MAX_VALIDATION_UNDER_A_LIMIT = 1200
_STEPS_BETWEEN_CHECKS, _MAX_RESTARTS, _SLOWING = 50, 3, 4


def paper_labels(labels: Labels) -> dict[str, np.ndarray]:
    """The labels, less those that the paper's cuts leave out, where a table has the columns for the cuts."""
    cuts = {"ltg": (labels.ttype, paper_ltg), "edge_on": (labels.p_edge_on, paper_edge_on)}
    return {
        scheme: np.where(np.isfinite(measure) & np.isnan(cut(measure)), np.nan, labels.targets[scheme])
        for scheme, (measure, cut) in cuts.items()
    }


def _view(galaxy: MultibandImage) -> np.ndarray:
    found = measure_source(galaxy)
    if not found.radius > 0:
        return np.full(SETTINGS.shape, np.nan)
    cuts = galaxy.cut(found.x, found.y, SETTINGS.field * found.radius, SETTINGS.size)
    return preprocess(StampBatch.of([cuts], [found.radius]), SETTINGS)[1][0]


def _views(labels: Labels, ltg: np.ndarray, seeds: list[list[int]]) -> np.ndarray:
    """Each galaxy's three images. Those that cannot be made are NaN."""
    views = np.full((len(labels), _COPIES, *SETTINGS.shape), np.nan, np.float32)
    for row, seed in enumerate(seeds):
        source = load_labelled(labels, row)
        views[row, 0] = _view(source.centred())
        if np.isfinite(views[row, 0]).all():
            try:
                pair = paper_pair(source, labels.z[row], ltg[row], Conditions(paper=True), np.random.default_rng(seed))
            except InputError:
                continue
            views[row, 1:] = [_view(each.centred()) for each, _ in pair.values()]
    return views.clip(-100, 100)


def augment(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Zoom by 0.75 to 1.3, flip both ways, and shift by up to 5%."""
    side = images.shape[-1]
    result = np.empty(images.shape, np.float32)
    for image, out in zip(images.astype(np.float32), result, strict=True):
        scale = rng.uniform(0.75, 1.3) * rng.choice([-1, 1], 2)
        origin = (side - 1) / 2 * (1 - scale) + rng.uniform(-0.05, 0.05, 2) * side
        matrix = np.column_stack([np.diag(scale), origin])
        out[:] = [cv2.warpAffine(band, matrix, (side, side), borderMode=cv2.BORDER_REPLICATE) for band in image]
    return result


def _tensor(images: np.ndarray, device: torch.device) -> torch.Tensor:
    return torch.tensor(images, dtype=torch.float32, device=device).contiguous(memory_format=torch.channels_last)


def _predict(network: torch.nn.Module, images: np.ndarray, rows: np.ndarray, device: torch.device) -> torch.Tensor:
    network.eval()
    with torch.no_grad():
        parts = [network(_tensor(images[rows[at : at + BATCH]], device))[:, 0] for at in range(0, len(rows), BATCH)]
    return torch.cat(parts).cpu()


def learn(
    network: torch.nn.Module,
    optimiser: torch.optim.Optimizer,
    images: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
) -> None:
    """One step on one batch."""
    device = next(network.parameters()).device
    network.train()
    optimiser.zero_grad()
    targets, trust = (torch.tensor(each, dtype=torch.float32, device=device) for each in (truth, weights))
    functional.binary_cross_entropy_with_logits(network(_tensor(images, device))[:, 0], targets, trust).backward()
    optimiser.step()


def _fresh_network(key: list[int], device: torch.device) -> torch.nn.Module:
    torch.manual_seed(int(np.random.default_rng(key).integers(2**31)))
    return PaperNetwork().to(device, memory_format=torch.channels_last)


def _fit(
    images: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
    training: np.ndarray,
    validation: np.ndarray,
    run: Run,
    key: list[int],
) -> tuple[torch.nn.Module, dict[str, float]]:
    """One network, with the weights of its best validation epoch. `run.minutes` or `run.steps` may end it early.

    A network that dies is started again, at a lower learning rate.
    """
    network = _fresh_network(key, run.device)
    best = copy.deepcopy(network)
    optimiser = torch.optim.Adam(network.parameters(), LEARNING_RATE)
    name = "checkpoint-" + "-".join(map(str, key[1:]))
    state = {"step": 0, "seconds": 0, "best_loss": math.inf, "best_epoch": 0, "done": 0, "restarts": 0}
    state |= run.restore(name, [network, best], [optimiser])
    per_epoch = math.ceil(len(training) / BATCH)
    last = min(EPOCHS * per_epoch, run.steps or math.inf)
    began = time.monotonic() - state["seconds"]
    saved = time.monotonic()
    with progress_bar(
        f"{SCHEME_NAMES[key[1]]}, fold {key[2] + 1}", last, show=run.progress, done=state["step"]
    ) as advance:
        while not state["done"]:
            epoch, place = divmod(int(state["step"]), per_epoch)
            rows = np.random.default_rng([*key, epoch]).permutation(training)[place * BATCH : (place + 1) * BATCH]
            rng = np.random.default_rng([*key, epoch, place + 1])
            torch.manual_seed(int(rng.integers(2**31)))
            optimiser.param_groups[0]["lr"] = LEARNING_RATE / _SLOWING ** state["restarts"]
            learn(network, optimiser, augment(images[rows], rng), truth[rows], weights[rows])
            state["step"] += 1
            # Adam can switch off every unit of a layer, for good. The answer is then the same for every image.
            if state["step"] % _STEPS_BETWEEN_CHECKS == 0 and _predict(network, images, rows, run.device).std() < 1e-6:
                state |= {"step": 0, "best_loss": math.inf, "restarts": state["restarts"] + 1}
                if state["restarts"] > _MAX_RESTARTS:
                    raise SettingError(
                        f"the paper's {SCHEME_NAMES[key[1]]} network dies from every start on these galaxies"
                    )
                network.load_state_dict(_fresh_network([*key, int(state["restarts"])], run.device).state_dict())
                optimiser.state.clear()
                began = time.monotonic()
                continue
            state["seconds"] = time.monotonic() - began
            state["done"] = state["step"] >= last or state["seconds"] > 60 * (run.minutes or math.inf)
            if place + 1 == per_epoch or state["done"]:
                targets, trust = (torch.tensor(each[validation], dtype=torch.float32) for each in (truth, weights))
                logits = _predict(network, images, validation, run.device)
                loss = float(functional.binary_cross_entropy_with_logits(logits, targets, trust))
                if loss < state["best_loss"]:
                    state["best_loss"], state["best_epoch"] = loss, epoch + 1
                    best.load_state_dict(network.state_dict())
                state["done"] = state["done"] or epoch + 1 - state["best_epoch"] >= PATIENCE
            if state["done"] or time.monotonic() - saved > 60:
                saved = time.monotonic()
                run.save(name, [network, best], [optimiser], **state)
            advance(1)
    return best, {
        "epochs": round(state["step"] / per_epoch, 2),
        "best_epoch": state["best_epoch"],
        "restarts": state["restarts"],
        "seconds": round(state["seconds"]),
    }


def train_paper(labels: Labels, run: Run) -> tuple[Ensemble, ModelSettings]:
    """Train on galaxies that are all outside the test fifth."""
    classes = paper_labels(labels)
    views = run.cached(
        "views",
        (_COPIES, *SETTINGS.shape),
        len(labels),
        lambda span: partial(
            _views, labels[span], classes["ltg"][span], [[run.seed, row] for row in range(len(labels))[span]]
        ),
    )
    torch.set_num_threads(run.cores)
    images = views.reshape(-1, *SETTINGS.shape)
    made = np.isfinite(images[:, 0, 0, 0]) & (run.faint | (np.arange(len(images)) % _COPIES == 0))
    folds = np.repeat(labels.fold, _COPIES)
    members: list[list[torch.nn.Module]] = [[] for _ in range(run.folds)]
    thresholds, history = {}, {}
    for number, scheme in enumerate(SCHEME_NAMES):
        truth = np.repeat(classes[scheme], _COPIES)
        known = made & np.isfinite(truth)
        weights = np.ones(len(truth))
        if scheme == "edge_on":
            weights[known] = balanced_weights(truth[known] == 1)
        held_out, scores = [], []
        for fold in range(run.folds):
            training, validation = np.flatnonzero(known & (folds != fold)), np.flatnonzero(known & (folds == fold))
            if not (training.size and validation.size):
                raise InputError(", ".join(sorted(set(labels.sample))), f"has too few {scheme} labels for five folds")
            if run.minutes or run.steps:  # a short run should not spend its time validating
                validation = np.random.default_rng(run.seed).permutation(validation)[:_MAX_VALIDATION_UNDER_A_LIMIT]
            network, history[f"{scheme} {fold + 1}"] = _fit(
                images, truth, weights, training, validation, run, [run.seed, number, fold]
            )
            members[fold].append(network)
            held_out.append(validation)
            scores.append(_predict(network, images, validation, run.device).sigmoid().numpy())
        thresholds[scheme] = round(best_threshold(truth[np.concatenate(held_out)], np.concatenate(scores)), 4)
    settings = ModelSettings(
        recipe="paper",
        input=SETTINGS,
        members=run.folds,
        outputs=[replace(scheme, threshold=thresholds[scheme.name]) for scheme in SCHEMES],
        bands="gri",
        provenance={"faint_copies": run.faint, "networks": history},
    )
    return Ensemble(members, len(SCHEME_NAMES)), settings
