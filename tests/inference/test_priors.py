"""Moving probabilities to another mix of classes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faintmorph.inference.priors import Priors, reweight


@given(p=st.floats(0.001, 0.999), prior=st.floats(0.01, 0.99))
def test_reweighting_is_bayes_rule(p, prior):
    moved = reweight(np.array([p]), prior)[0]
    assert moved / (1 - moved) == pytest.approx(p / (1 - p) * prior / (1 - prior))


def test_each_galaxy_has_its_own_prior():
    np.testing.assert_allclose(reweight(np.full((2, 3), 0.5), np.array([0.1, 0.7])), [[0.1] * 3, [0.7] * 3])


def test_early_types_grow_rarer_with_magnitude_and_a_mark_for_none_is_no_magnitude():
    fractions = Priors().etg_fractions(np.array([10, 16, 21.5, 28, np.nan, 99, -99, 37.5]))
    np.testing.assert_allclose(fractions, [0.35, 0.35, 0.18, 0.16, 0.25, 0.25, 0.25, 0.25])


def test_the_papers_recipe_has_no_prior_unless_it_is_given_one():
    assert Priors(0.12).for_recipe("paper") == Priors(0.12, 0.5)
    assert Priors(0.12).for_recipe("default") == Priors(0.12, None)
