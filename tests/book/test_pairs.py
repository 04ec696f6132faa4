"""The committed notebooks and their scripts."""

from pathlib import Path

import pytest

from brainlib.book import Book
from brainlib.book.layout import assign_parameters, read_notebook, read_source

ROOT = Path(__file__).parents[2]


def inputs(notebook):
    return [(c.cell_type, c.source, c.metadata.get("tags", [])) for c in notebook.cells]


def test_every_chapter_is_in_the_contents_and_takes_an_edition():
    chapters = Book(ROOT).chapters()
    assert set(assign_parameters(chapters, {})) == set(ROOT.glob("notebooks/*.py"))


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda p: p.stem)
def test_a_committed_notebook_is_in_sync_with_its_script(path):
    assert inputs(read_notebook(path)) == inputs(read_source(path.with_suffix(".py")))
