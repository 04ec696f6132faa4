import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from brainlib.evaluation import (
    Interval,
    Result,
    claims_table,
    comparisons_table,
    difference_over_seeds,
    interval_over_runs,
    mean_interval,
    paired_difference,
    verdict,
)
from brainlib.evaluation.claims import direction
from brainlib.evaluation.metrics import resample_groups, resampled_metrics


def random_result(classes, seed, rows=200):
    rng = np.random.default_rng(seed)
    truth = rng.integers(len(classes), size=rows)
    votes = rng.integers(1, 4, size=(rows, len(classes))) + np.eye(len(classes))[truth]  # with ties
    table = pd.DataFrame(votes / votes.sum(axis=1, keepdims=True), columns=classes)
    known = {"id": range(rows), "label": np.array(classes)[truth], "group": np.arange(rows) // 5}
    known |= {"fold": 0, "predicted": table.idxmax(axis=1)}
    return Result(pd.DataFrame(known).join(table.add_prefix("p_")), "leak_free")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("classes", [["a", "b", "c"], ["notumor", "tumor"]])
def test_metrics_match_scikit_learn_on_the_data_and_on_a_resample(classes, seed):
    table = random_result(classes, seed).predictions
    ours = resampled_metrics(table)
    codes, draws = resample_groups(table["group"])
    for resample in (0, 7):
        rows = table.loc[table.index.repeat(draws[resample][codes].astype(int))]
        true, predicted = rows["label"], rows["predicted"]
        scored = ["tumor"] if "tumor" in classes else classes
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(
            true, predicted, labels=scored, average="macro"
        )
        expected = {
            "accuracy": metrics.accuracy_score(true, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(true, predicted),
            "precision": precision,
            "sensitivity": recall,
            "specificity": np.mean(
                [metrics.recall_score(true != c, predicted != c) for c in scored]
            ),
            "f1": f1,
            "mcc": metrics.matthews_corrcoef(true, predicted),
            "auroc": np.mean([metrics.roc_auc_score(true == c, rows[f"p_{c}"]) for c in scored]),
        }
        assert {name: ours[name][resample] for name in expected} == pytest.approx(expected)


def test_an_interval_is_as_wide_as_its_people_warrant():
    correct = np.arange(100) < 80
    people = mean_interval(correct, np.arange(100))
    assert people.high - people.low == pytest.approx(2 * 1.96 * np.sqrt(0.8 * 0.2 / 100), abs=0.02)
    assert mean_interval(correct.repeat(20), np.arange(100).repeat(20)) == pytest.approx(people)


def test_a_difference_is_paired_by_id():
    a, b = random_result(["a", "b"], 0), random_result(["a", "b"], 1)
    assert paired_difference(a, b).value == pytest.approx(a.accuracy - b.accuracy)
    assert paired_difference([a, b], b).value == pytest.approx((a.accuracy - b.accuracy) / 2)
    assert paired_difference(a, Result(a.predictions[::-2], "leak_free")) == (0, 0, 0)


@pytest.mark.parametrize(
    ("measured", "cut", "expected"),
    [
        ((0.93, 0.92, 0.94), False, "close"),
        ((0.90, 0.84, 0.96), False, "reproduced"),
        ((0.98, 0.97, 0.99), True, "exceeded"),
        ((0.92, 0.91, 0.93), False, "not reproduced"),
        ((0.92, 0.91, 0.93), True, "left open"),
    ],
)
def test_verdicts(measured, cut, expected):
    assert verdict(0.95, Interval(*measured), cut) == expected


def test_claims_in_words():
    intervals = [Interval(2, 1, 3), Interval(1, 0, 2), Interval(-2, -3, -1)]
    assert list(map(direction, intervals)) == ["supported", "undecided", "contradicted"]


def test_a_missing_figure_gets_no_verdict():
    claims = pd.DataFrame({"metric": "accuracy", "percent": np.nan, "source": "Table 6"}, ["x"])
    row = claims_table(claims, {"x": (random_result(["a", "b"], 0), None)}).loc["x"]
    assert (row["paper says"], row["verdict"]) == ("unavailable (Table 6)", "no figure to check")


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    random_result(["=1+1", "b"], 0).to_csv(tmp_path / "result.csv")
    saved = pd.read_csv(tmp_path / "result.csv")
    assert list(saved) == ["id", "label", "group", "fold", "predicted", "p_=1+1", "p_b"]
    assert set(saved["label"]) == {"'=1+1", "b"}


def scoring(correct):
    rows = {"id": range(len(correct)), "label": "a", "group": range(len(correct)), "fold": 0}
    return Result(pd.DataFrame(rows).assign(predicted=np.where(correct, "a", "b")), "any")


def right(count):
    return scoring(np.arange(5000) < count)


def test_a_shortfall_is_put_down_to_scale_only_beside_a_rising_curve():
    short = Interval(0.9, 0.89, 0.91)
    assert verdict(0.99, short, True, [right(4000), right(4500)]).startswith("not tested at")
    assert verdict(0.99, short, True, [right(4500), right(4500)]) == "left open"


def test_a_small_difference_between_networks_takes_three_seeds_that_agree():
    def judged(gains, **options):
        gain = difference_over_seeds([right(4000 + n) for n in gains], [right(4000)] * len(gains))
        return comparisons_table({"claim": gain}, networks=True, **options)["verdict"].item()

    assert judged([50]) == judged([50, 50]) == judged([40, 35, -10]) == "undecided"
    assert judged([50, 52, 48]) == judged([200]) == "supported"
    assert (judged([-200]), judged([-200], cut=True)) == ("contradicted", "left open")


def test_the_seeds_share_of_an_interval_is_student_s():
    # Every group scores alike within a seed, so the bootstrap has no width.
    runs = [scoring(np.tile(np.arange(100) < count, 5)) for count in (90, 80, 85, 50)]
    for run in runs:
        run.predictions["group"] = np.arange(5).repeat(100)
    expected = stats.ttest_1samp([0.4, 0.3, 0.35], 0).confidence_interval()
    assert difference_over_seeds(runs[:3], runs[3:] * 3)[1:] == pytest.approx(tuple(expected))
    assert interval_over_runs(runs[:3]) == pytest.approx((0.85, 0.8, 0.9))


def test_scores_of_one_class_and_weighted_ones_are_scikit_learn_s():
    result = random_result(["a", "b", "c"], 0)
    true, predicted = result.predictions["label"], result.predictions["predicted"]
    assert result.interval("f1 of b").value == pytest.approx(
        metrics.f1_score(true, predicted, average=None)[1]
    )
    assert result.interval("weighted f1").value == pytest.approx(
        metrics.f1_score(true, predicted, average="weighted")
    )


def test_forty_thousand_groups_take_little_memory():
    rows = pd.DataFrame({"id": range(40_000), "label": "a", "predicted": "a"})
    result = Result(rows.assign(group=rows["id"], label=np.resize(["a", "b"], len(rows))), "any")
    tracemalloc.start()
    _, low, high = result.interval()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 120e6
    assert high - low == pytest.approx(2 * 1.96 * 0.5 / 200, rel=0.1)
