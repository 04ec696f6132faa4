"""The measured side of a benchmark: `python -m brainlib.benchmarks.job FOLDER`.

A workload is a function of a library module. If it returns a function, it has only set things up,
and that function is the work.
"""

import pickle
import sys
from pathlib import Path

from brainlib.usage import Meter

REQUEST, ANSWER = "request.pickle", "answer.pickle"


def run_job(folder: str) -> None:
    workload, arguments = pickle.loads(Path(folder, REQUEST).read_bytes())
    meter = Meter()
    value = workload(*arguments)
    if callable(value):
        meter = Meter()
        value = value()
    Path(folder, ANSWER).write_bytes(pickle.dumps((meter.read(), value)))


if __name__ == "__main__":
    run_job(sys.argv[1])
