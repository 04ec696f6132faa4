"""Sending features and folds to a Dask cluster. Dask is imported only when one is asked for."""

import contextlib
from collections.abc import Iterator
from typing import Any

from joblib import parallel_config
from joblib.parallel import get_active_backend

from brainlib.errors import DataError

WAIT_FOR_WORKERS_SECONDS = 600  # they may be in a batch queue


@contextlib.contextmanager
def on_cluster(scheduler: Any) -> Iterator[None]:
    """Inside this block, features and the folds of `evaluate` are computed by a cluster's workers.

    `scheduler` is an address, the path of a scheduler file ending in .json, or a Dask `Client`.
    None changes nothing.
    """
    if scheduler is None:
        yield
        return
    try:
        from brainlib.dask_backend import ClusterBackend, connected
    except ModuleNotFoundError as error:
        raise DataError("A scheduler needs Dask: pip install 'dask[distributed]'.") from error
    with connected(scheduler) as client:
        backend = ClusterBackend(client=client, wait_for_workers_timeout=WAIT_FOR_WORKERS_SECONDS)
        with parallel_config(backend):
            yield


def cluster_is_active() -> bool:
    return getattr(get_active_backend()[0], "is_cluster", False)
