"""Each kind of output's targets, balance and loss, against known answers."""

import numpy as np
import pytest
import torch
from scipy import stats

from faintmorph import SettingError
from faintmorph.inference.output_kinds import Category, Number, YesNo
from faintmorph.training.objectives import ASK_TEACHER, Objectives, equal_classes

OUTPUTS = [YesNo(name="bar"), Category(name="arms", values=("0", "2", "many")), Number(name="size")]
OBJECTIVES = Objectives(OUTPUTS)
BAR, ARMS, SIZE, TTYPE = OBJECTIVES


def test_the_losses_are_negative_log_likelihoods():
    logits = torch.tensor([[np.log(3), 0, np.log(2), np.log(5), 1.0, np.log(0.5), 0]])
    targets = torch.tensor([[1, 0, 1, 0, 2.5, 0, 3]], dtype=torch.float64)
    expected = [-np.log(3 / 4), -np.log(2 / 8), (-stats.laplace(1, 0.5).logpdf(2.5) - np.log(2)) * 0.5**0.25, 2.5]
    losses = [float(OBJECTIVES.loss(logits, targets, weights[None])) for weights in torch.eye(4)]
    np.testing.assert_allclose(losses, expected)


def test_a_teacher_holds_every_kind_of_output_where_it_is():
    logits = torch.randn(20, OBJECTIVES.heads, generator=torch.Generator().manual_seed(0), requires_grad=True)
    unlabelled = torch.zeros(20, OBJECTIVES.heads), torch.full((20, len(OBJECTIVES)), ASK_TEACHER)
    taught = OBJECTIVES.filled_by_teacher(*unlabelled, logits.detach())
    OBJECTIVES.loss(logits, *taught).backward()
    np.testing.assert_allclose(logits.grad, 0, atol=1e-7)
    for nudge in (*torch.eye(OBJECTIVES.heads), *-torch.eye(OBJECTIVES.heads)):
        (gradient,) = torch.autograd.grad(OBJECTIVES.loss(logits + 0.1 * nudge, *taught), logits)
        assert (gradient @ nudge > 0).all()


def test_a_label_outranks_the_teacher():
    targets, weights = torch.tensor([[1.0, 0, 0, 0, 7, 0, 0]]), torch.tensor([[2.0, ASK_TEACHER, 1, 0]])
    targets, weights = OBJECTIVES.filled_by_teacher(targets, weights, torch.zeros(1, 7))
    np.testing.assert_allclose(targets[0], [1, 1 / 3, 1 / 3, 1 / 3, 7, 0, 0])
    np.testing.assert_allclose(weights[0], [2, 0.5, 1, 0])


def test_classes_are_balanced_by_their_chance_of_being_drawn():
    chance = np.array([1.0, 2, 1])
    np.testing.assert_allclose(BAR.balance(np.array([1.0, 1, 0]), chance), [2 / 3, 2 / 3, 2])
    np.testing.assert_allclose(ARMS.balance(np.array([2.0, 2, 0]), chance), [2 / 3, 2 / 3, 2])
    np.testing.assert_allclose(ARMS.balance(np.arange(3.0), chance), [4 / 3, 2 / 3, 4 / 3])
    np.testing.assert_allclose(SIZE.balance(np.ones(3), chance), 1)


def test_a_label_that_is_a_probability_is_moved_to_equal_classes():
    np.testing.assert_allclose(equal_classes(np.array([0.1, 1, 0]), 0.1), [[0.5, 1, 0], [1, 5, 5 / 9]])


def test_a_status_bit_that_nothing_teaches_is_refused():
    with pytest.raises(SettingError, match="no way to teach the output crowded"):
        Objectives([YesNo(name="crowded", sets_status="CROWDED")])
