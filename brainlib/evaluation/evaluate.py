"""`evaluate`: the one way that any method is scored."""

from typing import Any

import numpy as np
import pandas as pd

from brainlib.cluster import on_cluster
from brainlib.data.scans import Scans
from brainlib.evaluation.protocols import Protocol, protocol_named
from brainlib.evaluation.result import Result
from brainlib.evaluation.running import outcomes_of


def evaluate(
    estimator: Any, scans: Scans, protocol: Protocol | str = "leak_free", scheduler: Any = None
) -> Result:
    """Fit a fresh copy of `estimator` on each training side, and predict each test side.

    The estimator is one of brainlib's methods, or any scikit-learn classifier that takes
    `Scans`, such as a `Pipeline` that starts with a descriptor. It meets test rows without their
    labels and masks. Finished folds are cached, so an interrupted run resumes.

    With `scheduler`, such as "tcp://host:8786", a Dask cluster computes features and folds.
    """
    if not isinstance(scans, Scans):
        raise TypeError(f"evaluate takes Scans, not {type(scans).__name__}.")
    if isinstance(protocol, str):
        protocol = protocol_named(protocol, scans)
    folds = protocol.folds(scans.grouped())
    tests = [test for _, test in folds]
    blind = [(train, test.blind()) for train, test in folds]
    with on_cluster(scheduler):
        outcomes = outcomes_of(estimator, blind, f"{type(estimator).__name__} on {scans.name}")
    rows = pd.concat(
        [test.table[["id", "label", "group"]].assign(fold=fold) for fold, test in enumerate(tests)],
        ignore_index=True,
    )

    def result(probabilities: list[np.ndarray], predicted: np.ndarray | None = None) -> Result:
        frames = [
            pd.DataFrame(fold.astype(float), columns=outcome["classes"])
            for fold, outcome in zip(probabilities, outcomes, strict=True)
        ]
        scores = pd.concat(frames, ignore_index=True)
        answers = scores.idxmax(axis=1) if predicted is None else predicted
        return Result(
            pd.concat([rows.assign(predicted=answers), scores.add_prefix("p_")], axis=1),
            protocol=protocol.name,
            description=protocol.describe(),
            groups_estimated=any(test.groups_estimated for test in tests),
        )

    answers = [outcome["predicted"] for outcome in outcomes]
    main = result(
        [outcome["probabilities"] for outcome in outcomes],
        None if answers[0] is None else np.concatenate(answers),
    )
    main.variants = {
        name: result([outcome["variants"][name] for outcome in outcomes])
        for name in outcomes[0]["variants"]
    }
    main.reports = [outcome["report"] for outcome in outcomes]
    main.seconds = pd.DataFrame([outcome["seconds"] for outcome in outcomes])
    return main
