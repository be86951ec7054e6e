"""What runs on a GPU gives what the CPU gives."""

import copy

import numpy as np
import pytest
import torch

from faintmorph.inference.outputs import EDGE_ON
from faintmorph.inference.preprocessing import InputSettings
from faintmorph.redshifting import Camera, ImagePsf, Moffat, Noise, transform
from faintmorph.runtime.checkpoints import Checkpoints
from faintmorph.training import networks, paper_recipe
from faintmorph.training.configuration import DEFAULT_OUTPUTS, TrainingOptions
from faintmorph.training.default_recipe import Learner
from faintmorph.training.networks import Ensemble, Member
from faintmorph.training.objectives import ASK_TEACHER, Objectives
from faintmorph.training.sampling import StepBatch
from faintmorph.training.steps import Stepper
from faintmorph.training.workspace import TrainingRun

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch has no GPU")
DEVICES = torch.device("cpu"), torch.device("cuda", 0)


@pytest.fixture
def single_precision(monkeypatch):
    monkeypatch.setattr(networks, "_learning_precision", lambda *_: torch.autocast("cpu", enabled=False))
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def test_each_batch_is_learnt_from_once_and_python_stops_running():
    total, calls = torch.zeros((), device="cuda"), []

    def learn(values):
        calls.append(len(values))
        total.mul_(2).add_(values.sum())

    stepper, expected = Stepper(learn, DEVICES[1]), 0
    for step, length in enumerate([2, 5, 5, 5, 5, 5, 5, 2, 5, 5]):
        stepper(np.full(length, step, np.float32))
        expected = 2 * expected + step * length
    assert (float(total), calls) == (expected, [2, 5, 5, 5, 5, 2])


@pytest.mark.parametrize("adapting", [False, True])
def test_the_default_recipe_learns_the_same(adapting, single_precision):
    torch.manual_seed(0)
    objectives, rng = Objectives(DEFAULT_OUTPUTS), np.random.default_rng(0)
    first = Ensemble([[Member(objectives.heads)] for _ in range(2)], objectives.heads)
    # Half of each batch is outside each fold, so that filling repeats every row and batch normalisation is unchanged.
    batches = [
        StepBatch(
            rng.normal(size=(16, *InputSettings().shape)).astype(np.float32),
            rng.random((16, objectives.heads), np.float32),
            rng.choice([ASK_TEACHER if adapting else 0, 1], (16, len(objectives))).astype(np.float32),
            rng.permutation(16) % 2,
        )
        for _ in range(8)
    ]
    logits = []
    for device in DEVICES:
        ensemble, teacher = (copy.deepcopy(first).to(device, memory_format=torch.channels_last) for _ in range(2))
        learner = Learner(ensemble, teacher.eval() if adapting else None, objectives)
        for step, batch in enumerate(batches):
            learner.step(batch, 0.02 * (step + 1))
        logits.append(ensemble.cpu().eval()(torch.as_tensor(batches[0].network_input)).detach())
    moved = (logits[0] - first.eval()(torch.as_tensor(batches[0].network_input))).abs().mean()
    assert (logits[1] - logits[0]).abs().mean() < 0.05 * moved


def test_the_papers_recipe_learns_the_same_and_goes_on_from_a_cpu(monkeypatch, single_precision):
    def network():
        return torch.nn.Sequential(torch.nn.Conv2d(3, 1, 4), torch.nn.Flatten())

    def fit(device, checkpoints):
        return paper_recipe.NetworkFit(EDGE_ON, 0, data, TrainingRun(options, checkpoints, device, cores=1))

    monkeypatch.setattr(paper_recipe, "PaperNetwork", network)
    images, rows = np.random.default_rng(0).random((160, 3, 4, 4)).astype(np.float16), np.arange(160)
    data = paper_recipe.FoldData(images, 1.0 * (images.mean((1, 2, 3)) > 0.5), np.ones(160), rows[:130], rows[130:])
    options, checkpoints = TrainingOptions(recipe="paper", steps=20), Checkpoints()
    unbroken = fit(DEVICES[0], Checkpoints())
    unbroken.train()

    def stop_at_the_fifth(*arguments):
        steps.append(1)
        if len(steps) == 5:
            raise KeyboardInterrupt
        learn(*arguments)

    steps, learn = [], paper_recipe.learn
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(paper_recipe, "_CHECKPOINT_SECONDS", -1)
        patch.setattr(paper_recipe, "learn", stop_at_the_fifth)
        fit(DEVICES[0], checkpoints).train()
    resumed = fit(DEVICES[1], checkpoints)
    resumed.train()
    torch.testing.assert_close(resumed.best.cpu().state_dict(), unbroken.best.state_dict(), rtol=0, atol=1e-4)


@pytest.mark.parametrize("psf", [Moffat(0.9), ImagePsf(np.outer(*[np.hanning(9)] * 2), 0.263)])
def test_redshifting_gives_the_same_pixels(psf):
    y, x = np.indices((96, 96)) - 47.5
    images = np.stack([1e3 * np.exp(-np.hypot(x, y / ratio) / 8) for ratio in (1, 0.3)]).astype(np.float32)
    options = {
        "shrink": np.array([0.3, 0.5]),
        "gain": 0.1,
        "source": Camera(Moffat(1.0), 0.263, Noise(3)),
        "target": Camera(psf, 0.263, Noise(3, 0.2)),
    }
    expected = transform(images, rng=np.random.default_rng(0), **options)
    copies = transform(torch.as_tensor(images, device="cuda"), rng=np.random.default_rng(0), **options)
    assert copies.is_cuda
    np.testing.assert_allclose(copies.cpu(), expected, atol=1e-4 * expected.max())
