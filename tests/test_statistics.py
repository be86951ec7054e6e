"""Each statistic, against an answer worked out by hand."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from helpers import sersic

from faintmorph.analysis import comparisons, overview, population
from faintmorph.analysis.intervals import Fraction, mean_fraction, wilson
from faintmorph.analysis.pixels import recovery_table
from faintmorph.analysis.results import read_results
from faintmorph.catalogs.arrow import to_astropy
from faintmorph.evaluation import metrics, scores
from faintmorph.inference.model import CONFUSION_SHAPE, load_model
from faintmorph.inference.prediction import no_verdicts
from faintmorph.measure.petrosian import measure_galaxy
from faintmorph.measure.shape import measure_structure
from faintmorph.pipeline.catalogue import as_table, class_columns
from faintmorph.plotting import plots

ROBUST_NO, SECURE_NO, UNSURE_NO = [0.1] * 5, [0.4] * 5, [0.1, 0.2, 0.3, 0.6, 0.9]
ROBUST_YES, SECURE_YES = [0.9] * 5, [0.6] * 5


def catalogue(ltg, edge_on=None, /, status=0, **columns):
    verdicts = no_verdicts(len(ltg), status)
    verdicts["p"] = np.stack([ltg, edge_on or [ROBUST_NO] * len(ltg)], axis=1)
    table = to_astropy(as_table(class_columns(verdicts, load_model().settings, 0.5)))
    rows = np.arange(len(ltg))
    table.update(
        {
            "COADD_OBJECT_ID": 2**60 + rows,
            "RA": rows / 100,
            "DEC": 0.0 * rows,
            "SNR": 100.0 + 0 * rows,
            "STATUS": verdicts["status"],
            **columns,
        }
    )
    return table


def test_roc_area_and_threshold():
    truth, score = np.array([0, 0, 0, 1, 1, 1]), np.array([0.1, 0.2, 0.6, 0.4, 0.6, 0.9])
    assert metrics.roc_area(truth, score) == pytest.approx(7.5 / 9)
    assert metrics.best_threshold(truth, score) == pytest.approx(0.3)


def test_intervals():
    share = wilson(8, 10)
    assert (share.value, share.low, share.high) == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)
    assert mean_fraction(Fraction(0.8, 0.5, 0.8), Fraction(0.6, 0.2, 0.8)).low == pytest.approx(0.45)


def test_calibration_error_is_for_equal_classes():
    assert metrics.calibration_error(np.array([0] * 9 + [1]), np.full(10, 0.5)) == pytest.approx(0)
    assert metrics.calibration_error(np.array([0, 1]), np.array([0.25, 0.95])) == pytest.approx(0.15)


def test_tally_is_a_histogram():
    x, y = np.random.default_rng(0).normal(size=(2, 5000))
    x[0], edges = np.nan, [np.linspace(-1, 2, 8), np.linspace(0, 1, 4)]
    np.testing.assert_array_equal(plots.tally([x, y], edges, y > x), np.histogram2d(x[y > x], y[y > x], edges)[0])


def test_scores_count_the_unclassified_as_wrong():
    members = [ROBUST_NO, ROBUST_NO, SECURE_YES, ROBUST_NO, ROBUST_YES, ROBUST_NO]
    known = {"ltg": [0.0, 0, 0, 0, 1, 1], "sample": ["s"] * 6, "survey": [""] * 6, "view": ["as observed"] * 6}
    scored = scores.Scored.of(
        catalogue(members, status=np.array([0, 0, 0, 64, 0, 0]), **known), "ltg", load_model().settings
    )
    assert list(scores.headline_table(scored)[0]["Galaxies", "Unclassified", "Balanced accuracy"]) == [6, 1, 0.5]
    assert list(scores.member_table(scored)[-1]["Precision", "Recall", "Accuracy"]) == [0.5, 0.5, 0.5]
    assert scores.class_table(scored)["Purity"].tolist() == pytest.approx([2 / 3, 0.5])
    assert scores.binned_table(scored, {"all": np.ones(6, bool)})["Balanced precision"][0] == pytest.approx(2 / 3)
    assert scores.security_table(scored)["Images"].tolist() == [5, 3, 1, 1, 0, 1]
    assert scores.robust_early_types(scored, 0.4) == pytest.approx(
        {"Robust ETGs": 3, "Purity": 0.4, "Completeness": 0.5}
    )


def test_table_5():
    ltg = [ROBUST_NO, ROBUST_NO, SECURE_NO, ROBUST_YES, UNSURE_NO, ROBUST_NO]
    edge_on = [ROBUST_YES, ROBUST_NO, SECURE_YES, UNSURE_NO, ROBUST_NO, ROBUST_NO]
    results = read_results(catalogue(ltg, edge_on, np.array([0, 256, 256 + 512, 0, 0, 1])))
    assert list(overview.table5_row("x", results).values()) == ["x", 5, 80, 75, 50, 25, 25, 80, 50, 25, 50]
    assert overview.status_counts(results)["Rows"].tolist() == [3, 1, 2, 1]


def test_a_bad_tile_stands_out():
    ltg = [ROBUST_NO] * 80 + ([ROBUST_NO] + [ROBUST_YES] * 9) * 200
    tiles = ["bad"] * 80 + [f"t{at // 100}" for at in range(2000)]
    assert overview.odd_tiles(read_results(catalogue(ltg, TILE=tiles)))["Tile"].tolist() == ["bad"]


def test_the_comparisons_shares():
    results = read_results(catalogue([ROBUST_NO] * 4 + [ROBUST_YES] * 4, [ROBUST_NO] * 6 + [ROBUST_YES] * 2))
    index, flatness = np.array([4, 3, 5, 1, 1, 1, 3, np.nan]), np.array([0.1, 0.1, 0.1, 0.6, 0.6, 0.6, 0.7, 0.8])
    assert comparisons.structure_table(results, index, flatness, "n", 2)["%"].tolist() == pytest.approx(
        [75, 200 / 3, 50, 100]
    )
    assert comparisons.spectral_table(results, np.array([1, 2, 3, 4, 3, 8, 11, 12]))["%"].tolist() == pytest.approx(
        [75, 200 / 3, 500 / 7]
    )
    agreement = comparisons.agreement_table(results, {"flag_ltg": np.array([4, 0, 5, -1, 4, 5, 5, 1])})
    assert agreement["Same here"].tolist() == pytest.approx([2 / 3, 0.5, 0.75, 2 / 3])


def test_joins_and_the_papers_quality_cuts():
    results = read_results(catalogue([ROBUST_NO] * 4))
    by_id = comparisons.join(
        results,
        {"coadd_object_id": 2**60 + np.array([3, 1, 1, 0]), "N_SERSIC_R": [4.0, 1, 1, 2], "SN_R": [50, 50, 50, 5]},
    )
    assert (by_id.rows.tolist(), by_id.values["sersic"].tolist()) == ([0, 3], [2, 4])
    for cuts, count in ((True, 1), (False, 2)):
        assert (
            comparisons.comparison_section(results, by_id, "c", quality_cuts=cuts).items[0].content["Galaxies"][1]
            == count
        )
    by_position = comparisons.join(results, {"ra": [0.0201, 0.5], "dec": [0.0, 0.0], "ttype": [3.0, 1.0]})
    assert (by_position.rows.tolist(), by_position.values["ttype"].tolist()) == ([2], [3])


def test_the_corrected_share_and_purity_under_a_known_confusion():
    """With 95% right in each class and 12% early types, 15.8% are called early, and 72% of those are."""
    reference = np.zeros(CONFUSION_SHAPE, int)
    reference[:, 0, [0, -1]], reference[:, 1, [0, -1]] = (95_000, 5000), (5000, 95_000)
    results = read_results(catalogue([ROBUST_NO] * 1580 + [ROBUST_YES] * 8420))
    fits = population.fit_all(
        population.observed_counts(results, results.classified), {"known": reference.tolist()}, np.random.default_rng(0)
    )
    share = population.combined(fits)
    assert share.value == pytest.approx(0.12, abs=0.002)
    assert share.high - share.low == pytest.approx(2 * 1.96 * np.sqrt(0.158 * 0.842 / 10_000) / 0.9, rel=0.35)
    assert population.flag_purity(results, fits)["Purity"].tolist() == pytest.approx([0.7215, 0.9929], abs=0.003)
    worse = replace(fits[0], misfit=1.0, share=Fraction(0.5, 0.4, 0.6))
    assert population.combined([*fits, worse]) == share


def test_recovery_counts_the_unclassified_as_lost():
    injected = Table(
        {
            "magnitude": [18.5] * 4,
            "ltg": [0, 0, 0, 1],
            "edge_on": [0.0] * 4,
            "FLAG_LTG": [4, 1, -1, -1],
            "FLAG_EdgeOn": [0, 0, -1, -1],
        }
    )
    table = recovery_table(injected)
    assert table["Recovered"][table["Injected"] > 0].tolist() == pytest.approx([1 / 3, 0, 0.5])


@pytest.mark.parametrize(("n", "q"), [(1, 1.0), (1, 0.3), (2, 0.8), (4, 0.6)])
def test_structure_agrees_with_mock_truth_and_statmorph(n, q):
    import statmorph

    image = sersic(n, 14, q, side=401, flux=2e6, fwhm=2, beta=4, noise=1)
    concentration, ellipticity = measure_structure(image, measure_galaxy(image))
    assert ellipticity == pytest.approx(1 - q, abs=0.06)
    assert (n, q) != (1, 1.0) or concentration == pytest.approx(2.8, abs=0.1)
    theirs = statmorph.SourceMorphology(image, (image > 15).astype(int), 1, gain=1e4, petro_extent_cas=2.0)
    assert concentration == pytest.approx(theirs.concentration, abs=0.15)
    assert ellipticity == pytest.approx(theirs.ellipticity_centroid, abs=0.06)
