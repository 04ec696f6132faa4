"""Metrics, with bootstrap intervals over whole groups, since one person's slices err together.

With more than two classes, a per-class metric is averaged evenly over the classes that occur as
labels. With a healthy class and one other class, it is that other class's.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from brainlib.data.naming import is_healthy

RESAMPLES = 2000
LEVEL = 0.95


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1%} ({100 * self.low:.1f} to {100 * self.high:.1f})"

    def points(self) -> str:
        """For a difference between two shares."""
        value, low, high = (100 * number for number in self)
        return f"{value:+.1f} points ({low:+.1f} to {high:+.1f})"


def resample_groups(groups: np.ndarray | pd.Series, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group number, and how often each resample draws each group.

    The first resample is the data itself, so one formula gives the value and its interval.
    """
    codes = pd.factorize(np.asarray(groups))[0]
    count, rng = codes.max() + 1, np.random.default_rng(seed)
    draws = np.ones((1 + RESAMPLES, count), np.uint8)  # a byte each, as groups may be very many
    for resample in draws[1:]:
        resample[:] = np.bincount(rng.integers(count, size=count), minlength=count)
    return codes, draws


def resampled_sums(draws: np.ndarray, by_group: np.ndarray) -> np.ndarray:
    """Each resample's total. In parts, since the product turns the draws into floats."""
    return np.concatenate([np.tensordot(part, by_group, 1) for part in np.array_split(draws, 40)])


def interval_of(resampled: np.ndarray) -> Interval:
    """From a statistic of every resample, the data's own first."""
    if np.isnan(resampled[0]):
        return Interval(np.nan, np.nan, np.nan)
    low, high = np.nanquantile(resampled[1:], [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return Interval(float(resampled[0]), float(low), float(high))


def mean_interval(values: np.ndarray | pd.Series, groups: np.ndarray | pd.Series) -> Interval:
    """The mean over rows."""
    codes, draws = resample_groups(groups)
    totals = np.bincount(codes, np.asarray(values, float))
    sums, sizes = resampled_sums(draws, np.c_[totals, np.bincount(codes)]).T
    return interval_of(sums / sizes)


PER_CLASS = ("precision", "sensitivity", "specificity", "f1")
METRICS = ("accuracy", "balanced_accuracy", *PER_CLASS, "mcc", "auroc")


def classes_in(predictions: pd.DataFrame) -> list:
    return sorted({*predictions["label"], *predictions["predicted"]})


def per_class(confusion: np.ndarray) -> dict[str, np.ndarray]:
    """From (..., true, predicted) to (..., class). A class that is never predicted scores 0."""
    hits = np.diagonal(confusion, axis1=-2, axis2=-1)
    actual, called = confusion.sum(axis=-1), confusion.sum(axis=-2)
    others = actual.sum(axis=-1, keepdims=True) - actual
    with np.errstate(invalid="ignore"):
        return {
            "precision": np.nan_to_num(hits / called),
            "sensitivity": hits / actual,
            "specificity": 1 - (called - hits) / others,
            "f1": 2 * hits / (actual + called),
        }


def resampled_metrics(predictions: pd.DataFrame, with_auroc: bool = True) -> dict[str, np.ndarray]:
    """Every metric on the data, then on each bootstrap resample of its groups."""
    classes = classes_in(predictions)
    true, predicted = (
        pd.Index(classes).get_indexer(predictions[c]) for c in ("label", "predicted")
    )
    codes, draws = resample_groups(predictions["group"])
    by_group = np.zeros((draws.shape[1], len(classes), len(classes)))
    np.add.at(by_group, (codes, true, predicted), 1)
    confusion = resampled_sums(draws, by_group)

    present = np.unique(true).tolist()
    tumors = [k for k in present if not is_healthy(classes[k])]
    averaged = tumors if len(classes) == 2 and len(tumors) == 1 else present
    scores = per_class(confusion)
    actual, called = confusion.sum(axis=2), confusion.sum(axis=1)
    total, hits = actual.sum(axis=1), np.trace(confusion, axis1=1, axis2=2)
    spread = np.sqrt((total**2 - (called**2).sum(axis=1)) * (total**2 - (actual**2).sum(axis=1)))
    metrics = {
        "accuracy": hits / total,
        "balanced_accuracy": scores["sensitivity"][:, present].mean(axis=1),
        **{name: scores[name][:, averaged].mean(axis=1) for name in PER_CLASS},
        **{f"{n} of {c}": scores[n][:, k] for n in PER_CLASS for k, c in enumerate(classes)},
        **{f"weighted {n}": np.nansum(scores[n] * actual, axis=1) / total for n in PER_CLASS},
        "mcc": (hits * total - (actual * called).sum(axis=1)) / np.where(spread, spread, np.inf),
    }
    if with_auroc:
        unscored = pd.Series(np.nan, predictions.index)
        areas = [
            _auroc(true == k, predictions.get(f"p_{classes[k]}", unscored).to_numpy(), codes, draws)
            for k in averaged
        ]
        metrics["auroc"] = np.mean(areas, axis=0)
    return metrics


def _auroc(
    positive: np.ndarray, score: np.ndarray, codes: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """The chance that a positive outranks a negative, with ties counted as half."""
    areas = np.full(len(draws), np.nan)
    if np.isnan(score).any():
        return areas
    rank = np.unique(score, return_inverse=True)[1]
    for resample, draw in enumerate(draws):
        weight = draw[codes]
        hits, others = np.bincount(rank, weight * positive), np.bincount(rank, weight * ~positive)
        if pairs := hits.sum() * others.sum():
            areas[resample] = (hits * (others.cumsum() - others / 2)).sum() / pairs
    return areas
