"""The true fraction of early types, against an answer worked out by hand."""

from dataclasses import replace

import numpy as np
import pytest
from report_inputs import ROBUST_NO, ROBUST_YES, catalogue

from faintmorph.analysis import population
from faintmorph.analysis.intervals import Fraction
from faintmorph.analysis.results import read_results
from faintmorph.inference.model import CONFUSION_SHAPE


def test_the_corrected_share_and_purity_under_a_known_confusion():
    """With 95% right in each class and 12% early types, 15.8% are called early, and 72% of those are."""
    reference = np.zeros(CONFUSION_SHAPE, int)
    reference[:, 0, [0, -1]], reference[:, 1, [0, -1]] = (95_000, 5000), (5000, 95_000)
    results = read_results(catalogue([ROBUST_NO] * 1580 + [ROBUST_YES] * 8420))
    fits = population.fit_references(
        population.observed_counts(results, results.classified), {"known": reference.tolist()}, np.random.default_rng(0)
    )
    share = population.combined_fraction(fits)
    assert share.value == pytest.approx(0.12, abs=0.002)
    assert share.high - share.low == pytest.approx(2 * 1.96 * np.sqrt(0.158 * 0.842 / 10_000) / 0.9, rel=0.35)
    assert population.flag_purity(results, fits)["Purity"].tolist() == pytest.approx([0.7215, 0.9929], abs=0.003)
    worse = replace(fits[0], misfit=1.0, etg_fraction=Fraction(0.5, 0.4, 0.6))
    assert population.combined_fraction([*fits, worse]) == share
