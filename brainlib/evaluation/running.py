"""Getting each fold's outcome: from the cache, from this process or from a cluster."""

from collections.abc import Iterator, Mapping
from typing import Any

from joblib import Parallel, delayed

from brainlib import cache
from brainlib.cluster import cluster_is_active
from brainlib.data.scans import Scans
from brainlib.evaluation.folds import run_fold
from brainlib.progress import progress

Fold = tuple[Scans, Scans]  # the training side, and the blind test side


def outcomes_of(estimator: Any, folds: list[Fold], description: str) -> list[dict[str, Any]]:
    """What `run_fold` gives for each fold. Each is stored as soon as it is finished."""
    entries = [cache.Entry.of_call(run_fold, estimator, *fold) for fold in folds]
    outcomes = [entry.load() for entry in entries]
    missing = {number: folds[number] for number, kept in enumerate(outcomes) if kept is None}
    if missing and cluster_is_active():
        finished = _on_cluster(estimator, missing)
    else:
        finished = ((number, run_fold(estimator, *fold)) for number, fold in missing.items())
    for number, outcome in progress(finished, description, len(missing)):
        entries[number].store(outcome)
        outcomes[number] = outcome
    return outcomes


def _on_cluster(estimator: Any, folds: Mapping[int, Fold]) -> Iterator[tuple[int, Any]]:
    # Folds that start together would each describe the same images, and on one worker only.
    for descriptor in _descriptors_in(estimator):
        descriptor.transform(Scans.concat(next(iter(folds.values()))))
    return Parallel(-1, batch_size=1, return_as="generator_unordered")(
        delayed(_numbered_outcome)(number, estimator, *fold) for number, fold in folds.items()
    )


def _numbered_outcome(number: int, estimator: Any, train: Scans, test: Scans) -> tuple[int, Any]:
    return number, run_fold(estimator, train, test)


def _descriptors_in(value: Any) -> Iterator[Any]:
    """Those among an estimator's settings, at any depth."""
    if hasattr(type(value), "describe_batch"):  # by its shape: evaluation imports no features
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _descriptors_in(item)
    elif hasattr(type(value), "get_params"):
        yield from _descriptors_in(value.get_params(deep=False))
