"""`evaluate`: the one way that any method is scored."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from brainlib import cluster
from brainlib.cache import Entry, Stage
from brainlib.data.groups.find import grouped
from brainlib.data.scans import Scans
from brainlib.data.splits import GroupedFolds, fit_grouped, nested_estimators
from brainlib.evaluation.protocols import Protocol, protocol_named
from brainlib.evaluation.result import Result
from brainlib.monitoring import progress


class Fold(NamedTuple):
    train: Scans
    test: Scans  # without labels and masks


def evaluate(
    estimator: Any, scans: Scans, protocol: Protocol | str = "leak_free", scheduler: Any = None
) -> Result:
    """Fit a fresh copy of `estimator` on each training side, and predict each test side.

    The estimator is one of brainlib's methods, or any scikit-learn classifier that takes
    `Scans`, such as a `Pipeline` that starts with a descriptor. It meets test rows without their
    labels and masks. Finished folds are cached, so an interrupted run resumes.

    With `scheduler`, such as "tcp://host:8786", a Dask cluster computes features and folds.

    >>> scans = bl.load_dataset("phantoms")
    >>> result = bl.evaluate(bl.LHWNet(size=32), scans)
    >>> result.protocol, len(result.predictions) == len(scans)
    ('leak_free', True)
    """
    if not isinstance(scans, Scans):
        raise TypeError(f"evaluate takes Scans, not {type(scans).__name__}.")
    if isinstance(protocol, str):
        protocol = protocol_named(protocol, scans)
    sides = protocol.folds(grouped(scans))
    folds = [Fold(train, test.blind()) for train, test in sides]

    entries = [Entry("run_fold", run_fold, estimator, *fold) for fold in folds]
    outcomes = [entry.load() for entry in entries]
    missing = [number for number, outcome in enumerate(outcomes) if outcome is None]
    with cluster.on_cluster(scheduler):
        computed = _outcomes(estimator, [folds[number] for number in missing])
        for number in progress(missing, f"{type(estimator).__name__} on {scans.name}"):
            outcomes[number] = next(computed)
            entries[number].store(outcomes[number])
    return _gathered(outcomes, [test for _, test in sides], protocol)


@Stage("fold", 1, GroupedFolds)
def run_fold(estimator: Any, train: Scans, test: Scans) -> dict[str, Any]:
    """All that is kept of one fit. Plain values, so that no renaming makes them unreadable."""
    started = time.perf_counter()
    model = fit_grouped(estimator, train, train.labels, train.groups)
    fitted = time.perf_counter()
    if hasattr(model, "predict_proba"):
        probabilities = np.asarray(model.predict_proba(test))
    else:
        probabilities = np.full((len(test), len(model.classes_)), np.nan)
    seconds = {"fit": fitted - started, "predict": time.perf_counter() - fitted}
    # Our own methods predict the most probable class. Others may have a rule of their own.
    has_own_rule = not getattr(model, "predicts_most_probable", False)
    return {
        "classes": np.asarray(model.classes_).tolist(),
        "probabilities": probabilities,
        "predicted": np.asarray(model.predict(test)) if has_own_rule else None,
        "variants": model.predict_variants(test) if hasattr(model, "predict_variants") else {},
        "details": model.predict_details(test) if hasattr(model, "predict_details") else {},
        "report": getattr(model, "report_", {}),
        "seconds": seconds,
    }


def _outcomes(estimator: Any, folds: list[Fold]) -> Iterator[dict[str, Any]]:
    if not cluster.is_active():
        yield from (run_fold(estimator, *fold) for fold in folds)
        return
    # Folds that start together would each describe the same images, and on one worker only.
    for part in nested_estimators(estimator):
        if getattr(part, "keeps_rows", False):
            part.transform(Scans.concat(folds[0]))
    yield from cluster.in_order(run_fold, [(estimator, *fold) for fold in folds])


def _gathered(outcomes: list[dict[str, Any]], tests: list[Scans], protocol: Protocol) -> Result:
    def joined(parts: Any) -> pd.DataFrame:
        return pd.concat(parts, ignore_index=True)

    rows = joined(t.table[["id", "label", "group"]].assign(fold=n) for n, t in enumerate(tests))
    people = np.concatenate([test.people for test in tests])
    is_finer = (people != rows["group"].to_numpy()).any()

    def result(probabilities: list[np.ndarray], predicted: np.ndarray | None = None) -> Result:
        scores = joined(
            pd.DataFrame(fold.astype(float), columns=outcome["classes"])
            for fold, outcome in zip(probabilities, outcomes, strict=True)
        )
        answers = scores.idxmax(axis=1) if predicted is None else predicted
        return Result(
            rows.assign(predicted=answers)
            .join(scores.add_prefix("p_"))
            .assign(**{"person": people} if is_finer else {}),
            protocol=protocol.name,
            description=protocol.describe(),
            groups_estimated=any(test.groups_estimated for test in tests),
        )

    each = {name: [outcome[name] for outcome in outcomes] for name in outcomes[0]}
    own_rule = None if each["predicted"][0] is None else np.concatenate(each["predicted"])
    main = result(each["probabilities"], own_rule)
    main.variants = {
        name: result([fold[name] for fold in each["variants"]]) for name in each["variants"][0]
    }
    main.details = rows[["id"]].join(joined(map(pd.DataFrame, each["details"]))).set_index("id")
    main.reports, main.seconds = each["report"], pd.DataFrame(each["seconds"])
    return main
