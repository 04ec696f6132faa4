import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss

from brainlib.evaluation.calibration import (
    accuracy_by_coverage,
    brier_score,
    calibration_error,
    most_confident,
)
from brainlib.evaluation.people import by_person
from brainlib.evaluation.result import Result


def result_of(labels, p_a, groups=None):
    p_a = np.asarray(p_a, float)
    rows = {
        "id": np.arange(len(p_a)),
        "label": list(labels),
        "group": list(groups or range(len(p_a))),
        "fold": 0,
        "predicted": np.where(p_a > 0.5, "a", "b"),
        "p_a": p_a,
        "p_b": 1 - p_a,
    }
    return Result(pd.DataFrame(rows), "leak_free")


def test_one_sure_slice_outweighs_two_doubtful_ones():
    people = result_of("aaab", [0.45, 0.45, 0.99, 0.2], "xxxy").by_person().predictions
    assert people["predicted"].tolist() == ["a", "b"]
    assert people["p_a"].tolist() == pytest.approx([0.63, 0.2])
    assert people["slices"].tolist() == [3, 1]


def test_people_need_neither_labels_nor_probabilities():
    rows = result_of("aaab", [0.45, 0.45, 0.99, 0.2], "xxxy").predictions
    people = by_person(rows.assign(label=None, p_a=np.nan, p_b=np.nan))
    assert people["predicted"].tolist() == ["b", "b"]
    assert people["label"].isna().all()


def test_calibration_error_of_a_worked_case():
    # Two rows at 0.95, both right, and two at 0.65, one right: gaps of 0.05 and 0.15.
    assert calibration_error(result_of("abab", [0.95, 0.05, 0.65, 0.65])) == pytest.approx(0.1)


def test_labels_drawn_from_the_probabilities_are_calibrated():
    rng = np.random.default_rng(0)
    p_a = rng.random(20_000)
    result = result_of(np.where(rng.random(len(p_a)) < p_a, "a", "b"), p_a)
    assert calibration_error(result) < 0.015
    expected = brier_score_loss(result.predictions["label"] == "a", p_a, scale_by_half=False)
    assert brier_score(result) == pytest.approx(expected)


def test_coverage_takes_the_surest_rows_first_and_ties_together():
    result = result_of("aabb", [0.9, 0.75, 0.75, 0.6])
    assert accuracy_by_coverage(result).to_dict() == {0.25: 1, 0.75: pytest.approx(2 / 3), 1: 0.5}
    assert most_confident(result, 0.25).accuracy == 1


def test_a_result_file_reads_back_to_the_same_numbers(tmp_path):
    result = result_of("aabb", [1 - 1e-9, 1 - 2e-9, 1 - 3e-9, 0.3], ["007", "NA", "7", "7"])
    result.to_csv(tmp_path / "method.leak_free.csv")
    read = Result.from_csv(tmp_path / "method.leak_free.csv")
    assert read.protocol == "leak_free"
    assert read.predictions["group"].tolist() == ["007", "NA", "7", "7"]
    pd.testing.assert_frame_equal(read.metrics(), result.metrics())
