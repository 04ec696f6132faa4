import os
import shutil
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import sync_playwright

from brainlib.book import Book
from brainlib.book.cli import main

ROOT = Path(__file__).parents[2]

OPENING = """\
# %% [markdown]
# # Chapter {name}

# %% tags=["parameters"]
edition = "demo"
seed = 0
folder = ""

# %%
"""

FULL_CHAPTER = r"""import sys

import matplotlib.pyplot as plt
import pandas as pd
from tqdm import tqdm

from brainlib.book import Chapter
from brainlib.book import literal
from brainlib.book import say

chapter = Chapter(edition, seed, minutes={"demo": 1, "standard": 20})
for _ in tqdm(range(3), desc="Counting"):
    print("start-up noise", file=sys.stderr)
print("1/1 ━━━━━━━━━━━━━━━━━━━━ 0s 20ms/step")
print("worth keeping")

# %% [markdown]
# ## Method
#
# Following [@source], $x^2$ grows. See @fig-line.

# %%
# | label: fig-line
# | caption: A line: it rises.
plt.plot([1, 2, 4]);

# %% tags=["real-scans"]
# | label: fig-scans
# | caption: Scans.
plt.imshow([[0, 1], [1, 0]]);

# %%
# | label: tbl-sizes
# | caption: Sizes.
pd.DataFrame({"size": [8100]})

# %% tags=["hide-input"]
say(f"We measured **{1 / 8:.1%}** in @tbl-sizes.")
say(literal("<script>@nobody *$a$* | {ref}`x`"))

# %%
chapter.output("results/toy/model.csv").write_text("id\n1\n")
chapter.finish()
"""


class ScratchBook(Book):
    """A small book with the real one's settings, driven through the command line."""

    def set_up(self, **chapters):
        (self.root / "notebooks").mkdir(exist_ok=True)
        config = Book(ROOT).config()
        config["project"]["toc"] = [
            {"file": "notebooks/index.md"},
            *({"file": f"notebooks/{name}.ipynb"} for name in chapters),
        ]
        (self.root / "myst.yml").write_text(yaml.safe_dump(config))
        (self.root / "notebooks/index.md").write_text("# Cover\n\nWelcome.\n")
        (self.root / "notebooks/references.bib").write_text(
            "@misc{source, author={{Test Group}}, title={A test entry}, year={2020}}"
        )
        for name, code in chapters.items():
            if code is not None:
                self.source(name).write_text(OPENING.format(name=name) + code, encoding="utf-8")
        return self

    def source(self, name):
        return self.root / "notebooks" / f"{name}.py"

    def edit(self, name, old, new):
        text = self.source(name).read_text(encoding="utf-8")
        assert old in text
        self.source(name).write_text(text.replace(old, new), encoding="utf-8")

    def command(self, *arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.root)
            return main(arguments)

    def page(self, edition, name):
        return (self.build_folder(edition) / "html" / f"{name}.html").read_text(encoding="utf-8")


@pytest.fixture
def book(tmp_path):
    return ScratchBook(tmp_path)


@pytest.fixture(scope="session")
def _published_once(tmp_path_factory):
    book = ScratchBook(tmp_path_factory.mktemp("book")).set_up(full=FULL_CHAPTER, unwritten=None)
    assert book.command("build", "full", "--edition", "standard", "--publish") == 0
    book.set_up(full=FULL_CHAPTER)
    return book


@pytest.fixture
def published(_published_once, tmp_path):
    """A book whose chapter "full" was published while another chapter did not exist yet."""
    shutil.copytree(
        _published_once.root, tmp_path / "book", ignore=shutil.ignore_patterns("project", "theme")
    )
    return ScratchBook(tmp_path / "book")


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    name = os.environ.get("BRAINLIB_BROWSER") or next(filter(shutil.which, names), None)
    if name is None:
        pytest.skip("needs Chromium or Chrome")
    with sync_playwright() as playwright:
        path = shutil.which(name) or name
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
