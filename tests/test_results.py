"""The committed predictions are sound, and the README quotes them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "data/results"


def is_current(path):
    """The other results are not yet computed on today's groups, as the README says."""
    name = f"{path.parent.name}/{path.name}"
    return "/lhw_net" in name or name.startswith(
        ("nickparvar/hybrid", "bohaju/", "figshare_normals/")
    )


def everyone(path):
    """The group of each image of a result's data set, as far as the repository knows them."""
    dataset = path.parent.name
    if dataset == "figshare_normals":
        tested = pd.read_csv(path.with_name("cgan_xgboost.leak_free.csv"), usecols=["id"])["id"]
        files = (ROOT / f"data/groups/{name}.csv" for name in ("figshare", "nickparvar"))
        return pd.concat(pd.read_csv(file, index_col="id", dtype=str) for file in files)["group"][
            tested
        ]
    file = ROOT / f"data/groups/{dataset}.csv" if is_current(path) else path
    return pd.read_csv(file, index_col="id", dtype=str)["group"]


def straddling(rows, groups):
    """Groups that are in two folds, or in a tested fold and among the images that no fold tests."""
    folds = rows.set_index("id")["fold"].reindex(groups.index.union(rows["id"]), fill_value=-1)
    counts = folds.groupby(groups.combine_first(rows.set_index("id")["group"])).nunique()
    return set(counts.index[counts > 1])


def test_a_group_that_straddles_a_single_fold_is_noticed():
    groups = pd.Series({"a": "x", "b": "x", "c": "y", "d": "z"})
    rows = pd.DataFrame({"id": ["a", "c"], "group": ["x", "y"], "fold": 0})
    assert straddling(rows, groups) == {"x"}


@pytest.mark.parametrize(
    "path", sorted(RESULTS.glob("*/*.leak_free.csv")), ids=lambda p: f"{p.parent.name}/{p.stem}"
)
def test_leak_free_predictions_keep_each_group_in_one_fold(path):
    rows = pd.read_csv(path, dtype={"group": str})
    assert list(rows)[:5] == ["id", "label", "group", "fold", "predicted"]
    assert rows["id"].is_unique
    assert straddling(rows, everyone(path)) == set()
    np.testing.assert_allclose(rows.filter(regex="^p_").sum(axis=1), 1, atol=1e-3)
    if is_current(path):
        assert everyone(path)[rows["id"]].tolist() == rows["group"].tolist()
    if is_current(path) and path.parent.name != "figshare_normals":  # which has no exported folds
        folds = pd.read_csv(ROOT / f"data/folds/v1/{path.parent.name}.csv", index_col="id")
        assert folds.loc[rows["id"], "fold"].tolist() == rows["fold"].tolist()


def test_the_readme_quotes_the_results_and_the_papers():
    pattern = r"\((data/results/\S+)\.leak_free\.csv\) \|[^|]*\|([^|]*)\|([^|]*)\|([^|]*)\|"
    quoted = re.findall(pattern, (ROOT / "README.md").read_text())
    claims = pd.concat(map(pd.read_csv, ROOT.glob("data/claims/*.csv")))["percent"]
    assert quoted
    for stem, claimed, *figures in quoted:
        assert claimed.strip() in {"", "unavailable", *claims.map("{:g}%".format)}, stem
        for protocol, figure in zip(["as_published", "leak_free"], figures, strict=True):
            if protocol == "leak_free" or "locate" not in stem:  # our own method has no paper
                rows = pd.read_csv(ROOT / f"{stem}.{protocol}.csv")
                assert f"{(rows['label'] == rows['predicted']).mean():.1%}" == figure.strip(), stem


def test_the_first_edition_s_methods_were_tested_on_the_same_folds_of_figshare():
    paths = [path for path in RESULTS.glob("figshare/*.leak_free.csv") if not is_current(path)]
    folds = [pd.read_csv(path, index_col="id")["fold"].to_dict() for path in paths]
    assert len(folds) >= 6
    assert all(each == folds[0] for each in folds)
