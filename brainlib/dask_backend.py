"""joblib's Dask backend, made safe for cached and seeded work."""

import contextlib
import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from distributed import Client
from joblib import parallel_config
from joblib._dask import DaskDistributedBackend

from brainlib.data.sources import READER_VERSION
from brainlib.errors import DataError
from brainlib.identity import key_of

# Keras keeps its seed and its precision per process, so two folds in one would mix them up.
_ONE_AT_A_TIME = threading.Lock()


def connected(scheduler: Any) -> contextlib.AbstractContextManager[Client]:
    if isinstance(scheduler, Client):
        return contextlib.nullcontext(scheduler)  # the caller's, so it stays open
    is_file = str(scheduler).endswith(".json")
    if is_file and not Path(scheduler).is_file():  # Dask would wait for it without end
        raise DataError(f"There is no scheduler file {scheduler}.")
    where: dict[str, Any] = {"scheduler_file" if is_file else "address": str(scheduler)}
    try:
        return Client(**where, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DataError(f"No Dask scheduler answers at {scheduler}: {error}") from error


class ClusterBackend(DaskDistributedBackend):
    is_cluster = True

    def effective_n_jobs(self, n_jobs: int) -> int:
        return max(2, super().effective_n_jobs(n_jobs))  # for 1, joblib would do the work here

    def submit(self, func: Any, callback: Callable[[Any], None]) -> Future:
        # Arguments travel inside the task. Sent ahead, they would be lost with a worker that dies.
        tasks = [functools.partial(f, *args, **kwargs) for f, args, kwargs in func.items]
        func.items = [(functools.partial(_run, task, _version(task)), (), {}) for task in tasks]
        future = super().submit(func, callback)

        def report_failure(done: Future) -> None:
            """Otherwise joblib waits forever for a task that Dask has given up on."""
            if error := done.exception():
                callback(error)

        future.add_done_callback(report_failure)
        return future


def _version(task: functools.partial) -> str | None:
    """The key of the code behind a task: its function or descriptor, and its estimator."""
    estimators = [argument for argument in task.args if hasattr(argument, "get_params")]
    return key_of((getattr(task.func, "__self__", task.func), estimators, READER_VERSION))


def _run(task: functools.partial, version: str | None) -> Any:
    with _ONE_AT_A_TIME, parallel_config("sequential"):
        if version is not None and _version(task) != version:
            raise DataError(
                "A worker runs other code or other library versions than this process, so its "
                "results cannot be used. Start the workers again, from the same environment."
            )
        return task()
