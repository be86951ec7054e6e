"""The recipe of Vega-Ferrero et al. (2021)."""

import numpy as np
import pytest
import torch

import faintmorph
from faintmorph.inference.outputs import EDGE_ON
from faintmorph.runtime.checkpoints import Checkpoints
from faintmorph.samples.labels import read_labels
from faintmorph.training import paper_recipe
from faintmorph.training.configuration import TrainingOptions
from faintmorph.training.networks import PaperNetwork
from faintmorph.training.workspace import TrainingRun


def test_the_papers_network_has_its_weights():
    assert sum(weight.numel() for weight in PaperNetwork().parameters()) == 2_332_513


def test_the_papers_recipe_makes_a_model_that_classify_loads(labelled, tmp_path):
    model = faintmorph.train(labelled, tmp_path / "m", recipe="paper", steps=1, folds=1, workers=1, seed=3)
    result = faintmorph.classify(list(read_labels([labelled]).file[:3]), stamps=True, model=model)
    assert (result.meta["RECIPE"], result["MP_LTG"].tolist()) == ("paper", result["P1_LTG"].tolist())
    assert np.isnan(result["P2_LTG"]).all()
    assert ((result["MP_LTG"] > 0) & (result["MP_LTG"] < 1)).all()


@pytest.mark.parametrize("dead", [1, 99])
def test_a_paper_network_that_dies_is_started_again(dead, monkeypatch):
    made = []

    def network():
        made.append(torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48, 1), torch.nn.ReLU()))
        torch.nn.init.constant_(made[-1][1].bias, -50 if len(made) <= dead else 5)
        return made[-1]

    monkeypatch.setattr(paper_recipe, "PaperNetwork", network)
    images, rows = np.random.default_rng(0).random((90, 3, 4, 4), np.float32), np.arange(90)
    run = TrainingRun(TrainingOptions(recipe="paper", steps=55), Checkpoints(), torch.device("cpu"), cores=1)
    monkeypatch.setattr(paper_recipe, "PATIENCE", 50)
    fit = paper_recipe.NetworkFit(
        EDGE_ON, 0, paper_recipe.FoldData(images, rows % 2.0, np.ones(90), rows[:60], rows[60:]), run
    )
    if dead > 3:
        with pytest.raises(faintmorph.SettingError, match="edge_on network dies"):
            fit.train()
    else:
        assert fit.train()["restarts"] == 1
        assert fit.best(torch.from_numpy(images)).std() > 0.01


def test_a_killed_paper_network_goes_on_to_the_same_weights(monkeypatch):
    images, rows = np.random.default_rng(0).random((90, 3, 4, 4), np.float32), np.arange(90)
    data = paper_recipe.FoldData(images, rows % 2.0, np.ones(90), rows[:60], rows[60:])
    steps, learn = [], paper_recipe.learn

    def interrupted(*arguments):
        steps.append(len(steps))
        if len(steps) == 4:
            raise KeyboardInterrupt
        learn(*arguments)

    def trained(checkpoints):
        run = TrainingRun(TrainingOptions(recipe="paper", steps=7), checkpoints, torch.device("cpu"), cores=1)
        fit = paper_recipe.NetworkFit(EDGE_ON, 0, data, run)
        return fit.train(), fit.best.state_dict()

    monkeypatch.setattr(
        paper_recipe, "PaperNetwork", lambda: torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48, 1))
    )
    monkeypatch.setattr(paper_recipe, "_CHECKPOINT_SECONDS", -1)
    history, weights = trained(Checkpoints())
    monkeypatch.setattr(paper_recipe, "learn", interrupted)
    checkpoints = Checkpoints()
    with pytest.raises(KeyboardInterrupt):
        trained(checkpoints)
    resumed_history, resumed_weights = trained(checkpoints)
    assert (len(steps), resumed_history["best_epoch"]) == (8, history["best_epoch"])
    torch.testing.assert_close(resumed_weights, weights, rtol=0, atol=0)
