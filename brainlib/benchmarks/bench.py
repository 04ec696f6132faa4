"""Taking a measurement with nothing cached, and remembering it."""

import functools
import inspect
import os
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from brainlib.benchmarks import interfaces, job, machine
from brainlib.benchmarks.machine import Run
from brainlib.book.layout import SCHEDULER_VARIABLE
from brainlib.cache import Entry, cache_root
from brainlib.identity import key_of, library_code
from brainlib.usage import Usage

SHARED = "converted_network"  # made once per machine, like the download of the weights


@dataclass(frozen=True)
class Measurement:
    """`whole` includes starting Python and setting up. `work` is None if it was stopped."""

    whole: Run
    work: Usage | None
    value: Any


class Bench:
    """Measures workloads (see `job`), each in a new process unless `in_process`.

    A measurement is remembered by the code under test, its input and the hardware.
    """

    def __init__(self, in_process: bool = False) -> None:
        self.in_process = in_process
        self.timings: list[Measurement] = []

    def time(
        self,
        workload: Callable[..., Any],
        *arguments: Any,
        interface: str = interfaces.CALL,
        limit: float | None = None,
    ) -> Measurement:
        """For wall-clock times. One taken beside other work is taken again on an idle machine."""
        # Readers and the cache shape no result, so keys leave them out. But they do take time.
        files = [Path(inspect.getfile(workload)), *interfaces.CODE[interface]]
        code = sorted({code for file in files for code in library_code(file).values()})
        entry = self._entry(workload, arguments, interface, limit, code)
        kept = entry.load()
        if kept is None or (kept.whole.was_busy and self._is_idle):
            kept = self.measure(workload, arguments, interface, limit)
            entry.store(kept)
        self.timings.append(kept)
        return kept

    def cost(self, workload: Callable[..., Any], *arguments: Any) -> Measurement:
        """For CPU time and memory, which other work on the machine disturbs far less."""
        return self._entry(workload, arguments).load_or(lambda: self.measure(workload, arguments))

    def measure(
        self,
        workload: Callable[..., Any],
        arguments: tuple,
        interface: str = interfaces.CALL,
        limit: float | None = None,
    ) -> Measurement:
        """Now, whatever is remembered."""
        with TemporaryDirectory() as name:
            folder, shared = Path(name), cache_root().absolute() / SHARED
            shared.mkdir(parents=True, exist_ok=True)
            (folder / ".cache").mkdir()
            (folder / ".cache" / SHARED).symlink_to(shared)
            (folder / job.REQUEST).write_bytes(pickle.dumps((workload, arguments)))
            variables = {"BRAINLIB_CACHE": str(folder / ".cache"), SCHEDULER_VARIABLE: ""}
            if self.in_process and interface == interfaces.CALL:
                with patch.dict(os.environ, variables):
                    whole, _ = machine.timed(lambda: job.run_job(name))
            else:
                command = interfaces.command_for(interface, folder)
                whole, said = machine.timed(
                    lambda: machine.run_command(command, folder, variables, limit)
                )
                if said is None:
                    return Measurement(whole, None, None)
            return Measurement(whole, *pickle.loads((folder / job.ANSWER).read_bytes()))

    def _entry(self, *ingredients: Any) -> Entry:
        return Entry("measurements", key_of((ingredients, self.in_process, machine.hardware())))

    @functools.cached_property
    def _is_idle(self) -> bool:
        return machine.is_idle()
