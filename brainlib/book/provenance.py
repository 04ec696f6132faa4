"""The record of what produced a chapter's numbers."""

import hashlib
import platform
import subprocess
import sys
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from IPython.display import display

from brainlib.book.prose import literal

if TYPE_CHECKING:
    from nbformat import NotebookNode  # takes a second to import, in every chapter

RECORD_TYPE = "application/vnd.brainlib.run+json"

# The packages that can move a number.
PACKAGES = (
    "brainlib",
    "numpy",
    "scipy",
    "pandas",
    "pillow",
    "scikit-learn",
    "scikit-image",
    "opencv-python-headless",
    "pywavelets",
    "mahotas",
    "xgboost" if sys.platform == "darwin" else "xgboost-cpu",
    "tensorflow",
    "keras",
    "keras-hub",
)


@dataclass(frozen=True)
class RunRecord:
    """Travels in the notebook itself, as JSON beside the table that `show` displays."""

    edition: str
    seed: int
    commit: str | None  # None outside a Git checkout
    uncommitted: list[str]  # modules that the run used and that differ from the commit
    datasets: dict[str, dict[str, str | int]]  # name: images, fingerprint, copy
    versions: dict[str, str]
    seconds: float
    files: dict[str, str]  # path below data/: SHA-256
    # With worker processes, but without a cluster's. None in a record from before they were kept.
    cpu_seconds: float | None = None
    peak_bytes: int | None = None
    reused_folds: int | None = None  # taken from the cache, so not trained in this run

    @classmethod
    def of(cls, notebook: "NotebookNode") -> "RunRecord | None":
        """The record in an executed notebook, or None if it never reached `finish`."""
        for cell in reversed(notebook.cells):
            for output in cell.get("outputs", []):
                if RECORD_TYPE in output.get("data", {}):
                    return cls(**output.data[RECORD_TYPE])
        return None

    def show(self) -> None:
        commit = f"`{self.commit[:12]}`" if self.commit else "not a Git checkout"
        if self.uncommitted:
            commit += f", with uncommitted changes to {literal(', '.join(self.uncommitted))}"
        rows = {
            "Edition": f"{self.edition}, seed {self.seed}",
            "Commit": commit,
            **{
                f"Data: {literal(name)}": f"{facts['images']:,} images, fingerprint "
                f"`{str(facts['fingerprint'])[:16]}`. Copy: {literal(facts['copy'])}"
                for name, facts in self.datasets.items()
            },
            "Versions": ", ".join(f"{name} {number}" for name, number in self.versions.items()),
            "Run time": f"{duration(self.seconds)}, reusing whatever was already cached",
        }
        if self.cpu_seconds is not None and self.peak_bytes is not None:
            rows["Resources"] = (
                f"{duration(self.cpu_seconds)} of CPU time, {self.peak_bytes / 1e9:.1f} GB of "
                f"memory at the peak, {self.reused_folds} folds from the cache"
            )
        table = "\n".join(
            ["| This run | |", "| --- | --- |", *(f"| {k} | {v} |" for k, v in rows.items())]
        )
        display({"text/markdown": table, RECORD_TYPE: asdict(self)}, raw=True)


def duration(seconds: float) -> str:
    """A length of time in the unit that a person would use."""
    if seconds >= 2 * 3600:
        return f"{round(seconds / 3600, 1):g} hours"
    amount, unit = (round(seconds / 60), "minute") if seconds >= 60 else (round(seconds), "second")
    return f"{amount} {unit}{'' if amount == 1 else 's'}"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def versions() -> dict[str, str]:
    return {"Python": platform.python_version(), **{name: version(name) for name in PACKAGES}}


def git_state(root: Path) -> tuple[str | None, list[str]]:
    """The current commit, and the files below `root` that differ from it."""

    def git(*arguments: str) -> list[str]:
        command = ["git", "--no-optional-locks", *arguments]
        return subprocess.check_output(
            command, cwd=root, text=True, stderr=subprocess.DEVNULL
        ).splitlines()

    try:
        changed = git("diff", "--name-only", "--relative", "HEAD")
        changed += git("ls-files", "--others", "--exclude-standard")
        return git("rev-parse", "HEAD")[0], changed
    except (OSError, subprocess.CalledProcessError):
        return None, []


def imported(root: Path, files: list[str]) -> list[str]:
    """Those of `files` that this process has imported."""
    loaded = {getattr(module, "__file__", None) for module in list(sys.modules.values())}
    return sorted(file for file in files if str(root / file) in loaded)
