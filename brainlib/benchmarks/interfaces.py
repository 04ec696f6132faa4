"""The three ways in which a user starts work: a library call, a notebook and the command."""

import sys
from pathlib import Path

import yaml

from brainlib.benchmarks import job
from brainlib.book.layout import CONFIG_NAME
from brainlib.book.notebooks import read_source, write_notebook
from brainlib.book.site import THEME
from brainlib.identity import PACKAGE

CALL, NOTEBOOK, COMMAND = INTERFACES = ("library call", "notebook", "command")
BRAINLIB = [sys.executable, "-c", "from brainlib.book.cli import main; raise SystemExit(main())"]
# The code that each adds to the work itself.
CODE = {
    CALL: [],
    NOTEBOOK: [PACKAGE / "book/chapter.py"],
    COMMAND: [PACKAGE / "book/chapter.py", PACKAGE / "book/cli.py"],
}
CHAPTER = """\
# %% [markdown]
# # One piece of work

# %% tags=["parameters"]
edition = "demo"

# %%
from brainlib.benchmarks.job import run_job
from brainlib.book.chapter import Chapter

chapter = Chapter(edition, 0, minutes={})
run_job(".")
chapter.finish()
"""


def command_for(interface: str, folder: Path) -> list[str]:
    """What to run in `folder` to do the job there. A notebook gets a book of one chapter."""
    if interface == CALL:
        return [sys.executable, "-m", job.__name__, "."]
    source = folder / "notebooks/work.py"
    source.parent.mkdir()
    source.write_text(CHAPTER)
    project = {"title": "Benchmark", "toc": [{"file": "notebooks/work.ipynb"}]}
    config = {"version": 1, "project": project, "site": {"template": str(THEME)}}
    (folder / CONFIG_NAME).write_text(yaml.safe_dump(config))
    if interface == COMMAND:
        return [*BRAINLIB, "build"]
    write_notebook(read_source(source), folder / "work.ipynb")
    return [sys.executable, "-m", "papermill", "work.ipynb", "done.ipynb"]
