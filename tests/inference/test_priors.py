"""Moving probabilities to another mix of classes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faintmorph.inference.priors import reweight


@given(p=st.floats(0.001, 0.999), prior=st.floats(0.01, 0.99))
def test_reweighting_is_bayes_rule(p, prior):
    moved = reweight(np.array([p]), prior)[0]
    assert moved / (1 - moved) == pytest.approx(p / (1 - p) * prior / (1 - prior))
