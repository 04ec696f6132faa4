"""What every chapter begins and ends with."""

import logging
import os
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import pandas as pd

from brainlib import cache
from brainlib.book import provenance
from brainlib.book.layout import EDITIONS, SCHEDULER_VARIABLE, Book
from brainlib.book.prose import literal, say
from brainlib.cluster import on_cluster
from brainlib.data.datasets import load_dataset
from brainlib.data.phantoms import stand_in
from brainlib.data.scans import Scans
from brainlib.plots.style import use_style
from brainlib.usage import Meter

if TYPE_CHECKING:
    from brainlib.evaluation.result import Result

__all__ = ["Chapter", "literal", "say"]

T = TypeVar("T")

# Libraries that import `tqdm.auto` ask for widgets, which no static page could show.
warnings.filterwarnings("ignore", "IProgress not found")

BANNERS = {
    "demo": "**Demo edition.** This run uses synthetic phantoms, so its numbers are not results.",
    "standard": "**Standard edition.** This run uses every real image.",
    "paper": "**Paper edition.** This run uses every real image and the papers' own settings.",
}


class Chapter:
    """One run of a chapter: its edition, its data, the files it writes and its record.

    `minutes` is the expected run time of each edition on two CPU cores, with nothing cached.
    With `scheduler`, or else $BRAINLIB_SCHEDULER, a Dask cluster computes features and folds.
    `banner` replaces the edition's, for a chapter whose data the edition does not choose.
    """

    def __init__(
        self,
        edition: str,
        seed: int,
        minutes: Mapping[str, float],
        scheduler: str | None = None,
        banner: str | None = None,
    ) -> None:
        for name in (edition, *minutes):
            if name not in EDITIONS:
                raise ValueError(f"Unknown edition {name!r}. Choose from {', '.join(EDITIONS)}.")
        self.edition = edition
        self.seed = seed
        self._book = Book.find()
        self._meter = Meter()
        self._reused_before = cache.reused["run_fold"]
        self._commit, self._changed = provenance.git_state(self.root)
        self._datasets: dict[str, dict[str, str | int]] = {}
        self._outputs: set[str] = set()
        self._cluster = ExitStack()
        self._cluster.enter_context(
            on_cluster(scheduler or os.environ.get(SCHEDULER_VARIABLE) or None)
        )

        use_style()
        pd.set_option("display.max_colwidth", None)  # or a long cell ends in "..."
        # Every fold builds a new network, which TensorFlow mistakes for needless retracing.
        logging.getLogger("tensorflow").addFilter(lambda note: "retracing" not in note.getMessage())
        expected = (
            f"about {provenance.duration(60 * minutes[edition])} on two CPU cores, less once cached"
            if edition in minutes
            else "not estimated for this edition"
        )
        say("> " + (banner or f"{BANNERS[edition]} Expected run time: {expected}."))

    @property
    def is_demo(self) -> bool:
        return self.edition == "demo"

    @property
    def root(self) -> Path:
        """The book's folder. The working directory depends on how the notebook was started."""
        return self._book.root

    def pick(self, *, demo: T, standard: T, paper: T) -> T:
        """This edition's value of a setting."""
        return {"demo": demo, "standard": standard, "paper": paper}[self.edition]

    def load(self, name: str) -> Scans:
        """A data set, or its phantom stand-in in the demo edition."""
        return self.record(stand_in(name) if self.is_demo else load_dataset(name))

    def record(self, scans: Scans) -> Scans:
        """List scans that came from elsewhere than `load` among the data that `finish` shows."""
        self._datasets[scans.name] = {
            "images": len(scans),
            "fingerprint": scans.fingerprint,
            "copy": scans.copy_note,
        }
        return scans

    def output(self, relative_path: str | Path) -> Path:
        """Where to write a file that publishing copies to data/<relative_path>."""
        relative = Path(relative_path)
        if relative.anchor or ".." in relative.parts or not relative.name:
            raise ValueError(f"An output is a file below data/, which {relative} is not.")
        path = self._book.data_folder(self.edition) / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        self._outputs.add(relative.as_posix())
        return path

    def save(self, result: "Result", dataset: str, pipeline: str) -> None:
        """Write predictions to results/<dataset>/<pipeline>.<protocol>.csv."""
        result.to_csv(self.output(f"results/{dataset}/{pipeline}.{result.protocol}.csv"))

    def finish(self) -> None:
        """Show and record the commit, the data, the versions, the seed, the time and the memory."""
        usage = self._meter.read()
        self._cluster.close()
        folder = self._book.data_folder(self.edition)
        provenance.RunRecord(
            edition=self.edition,
            seed=self.seed,
            commit=self._commit,
            uncommitted=provenance.imported(self.root, self._changed),
            datasets=self._datasets,
            versions=provenance.versions(),
            seconds=round(usage.seconds, 1),
            cpu_seconds=round(usage.cpu_seconds, 1),
            peak_bytes=usage.peak_bytes,
            reused_folds=cache.reused["run_fold"] - self._reused_before,
            files={
                name: provenance.digest((folder / name).read_bytes())
                for name in sorted(self._outputs)
            },
        ).show()
