"""From answers per slice to one answer per person."""

import pandas as pd


def by_person(predictions: pd.DataFrame) -> pd.DataFrame:
    """One row per `group`, with the mean of its slices' probabilities and the most probable class.

    `id` is the group, `label` its most common one, and `slices` their number. A method that gives
    no probabilities is judged by the majority of its slices.
    """
    groups = predictions["group"]
    probabilities = predictions.filter(regex="^p_")
    if probabilities.isna().all(axis=None):
        probabilities = pd.get_dummies(predictions["predicted"], prefix="p", dtype=float)
    means = probabilities.groupby(groups, sort=False).mean()
    people = pd.DataFrame({"id": means.index, "group": means.index}, index=means.index)
    for column in predictions.columns.intersection(["label", "fold"]):
        people[column] = predictions[column].groupby(groups).agg(_most_common)
    classes = {f"p_{name}": name for name in predictions.get("predicted", ())}  # keeps their type
    people["predicted"] = [classes.get(best, best[2:]) for best in means.idxmax(axis=1)]
    order = [name for name in ("id", "label", "group", "fold", "predicted") if name in people]
    return people[order].join(means).assign(slices=groups.value_counts()).reset_index(drop=True)


def _most_common(values: pd.Series) -> object:
    return next(iter(values.mode()), None)
