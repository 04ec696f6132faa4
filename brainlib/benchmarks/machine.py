"""The machine that a measurement is taken on, and what else it is doing."""

import os
import platform
import re
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

import joblib
import psutil
from threadpoolctl import threadpool_info

from brainlib.usage import Meter

T = TypeVar("T")
BUSY_CORES = 0.3  # other work above this spoils a wall-clock time


@dataclass(frozen=True)
class Run:
    """From the start of a process to its end. `other_cores` is how many were busy elsewhere."""

    seconds: float
    cpu_seconds: float
    other_cores: float
    blas: str
    date: str

    @property
    def was_busy(self) -> bool:
        return self.other_cores > BUSY_CORES


def hardware() -> str:
    cpu = Path("/proc/cpuinfo")
    facts = cpu.read_text() if cpu.exists() else ""
    name = re.search(r"model name\s*: (.*)", facts)
    return (
        f"{joblib.cpu_count()} cores of {name[1] if name else platform.machine()} "
        f"{'with' if re.search('(avx512|amx)_bf16', facts) else 'without'} bfloat16, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB of memory"
    )


def is_idle() -> bool:
    return sum(psutil.cpu_percent(interval=1, percpu=True)) / 100 < BUSY_CORES


def timed(work: Callable[[], T]) -> tuple[Run, T]:
    meter, busy_before = Meter(), _busy_seconds()
    value = work()
    usage = meter.read()
    others = max(0, _busy_seconds() - busy_before - usage.cpu_seconds) / usage.seconds
    numpys = [pool for pool in threadpool_info() if "numpy" in pool["filepath"]]
    kernels = {pool.get("architecture", "") for pool in numpys}
    today = datetime.now(UTC).date().isoformat()
    return Run(usage.seconds, usage.cpu_seconds, others, ", ".join(sorted(kernels)), today), value


def run_command(
    command: Sequence[str], folder: Path, variables: Mapping[str, str], limit: float | None = None
) -> str | None:
    """What a command printed, or None if it was stopped after `limit` seconds."""
    with subprocess.Popen(
        command,
        cwd=folder,
        env={**os.environ, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,  # so that its workers can be stopped with it
    ) as process:
        try:
            output = process.communicate(timeout=limit)[0]
        except subprocess.TimeoutExpired:
            return None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise RuntimeError(f"{' '.join(command)} exited with {process.returncode}:\n{output}")
    return output


def _busy_seconds() -> float:
    times = psutil.cpu_times()._asdict()
    kinds = ("user", "nice", "system", "irq", "softirq", "steal")
    return sum(times.get(kind, 0) for kind in kinds)
