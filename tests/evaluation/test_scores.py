"""The tables of scores, against answers worked out by hand."""

import numpy as np
import pytest
from report_inputs import ROBUST_NO, ROBUST_YES, SECURE_YES, catalogue

from faintmorph.evaluation import scores
from faintmorph.evaluation.answers import LabelledAnswers
from faintmorph.inference.output_kinds import YesNo
from faintmorph.inference.outputs import LATE_TYPE


def test_scores_count_the_unclassified_as_wrong():
    members = [ROBUST_NO, ROBUST_NO, SECURE_YES, ROBUST_NO, ROBUST_YES, ROBUST_NO]
    columns = {"sample": ["s"] * 6, "survey": [""] * 6, "view": ["as observed"] * 6}
    predictions = catalogue(members, status=np.array([0, 0, 0, 64, 0, 0]), **columns)
    answers = LabelledAnswers.of(predictions, np.array([0.0, 0, 0, 0, 1, 1]), LATE_TYPE, 5)
    assert list(scores.headline_table(answers)[0]["Galaxies", "Unclassified", "Balanced accuracy"]) == [6, 1, 0.5]
    assert list(scores.member_table(answers)[-1]["Precision", "Recall", "Accuracy"]) == [0.5, 0.5, 0.5]
    assert scores.class_table(answers)["Purity"].tolist() == pytest.approx([2 / 3, 0.5])
    assert scores.binned_table(answers, {"all": np.ones(6, bool)})["Balanced precision"][0] == pytest.approx(2 / 3)
    assert scores.security_table(answers)["Images"].tolist() == [5, 3, 1, 1, 0, 1]
    assert scores.robust_early_types(answers, 0.4) == pytest.approx(
        {"Robust ETGs": 3, "Purity": 0.4, "Completeness": 0.5}
    )


def test_the_threshold_and_the_class_names_are_the_outputs_own():
    columns = {"sample": ["s"] * 3, "survey": [""] * 3, "view": ["as observed"] * 3}
    predictions = catalogue([SECURE_YES, ROBUST_YES, ROBUST_NO], **columns)
    output = YesNo(name="bar", column="LTG", classes=("unbarred", "barred"), threshold=0.65)
    table = scores.class_table(LabelledAnswers.of(predictions, np.array([0, 1, np.nan]), output, 5))
    assert table["Class", "Galaxies", "Completeness"].as_array().tolist() == [("unbarred", 1, 1), ("barred", 1, 1)]
