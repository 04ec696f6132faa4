"""Assemble one edition of the book as a plain MyST project that any theme can build."""

import json
import re
from itertools import groupby
from pathlib import Path

import yaml
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell

from brainlib.book.freshness import LastRun
from brainlib.book.layout import CONFIG_NAME, Book, BookError
from brainlib.book.notebooks import (
    code_cells,
    has_tag,
    read_notebook,
    read_source,
    with_outputs,
    write_notebook,
)
from brainlib.book.publish import check_publishable

PUBLISHED = "published"  # the committed notebooks, as opposed to an edition's runs
DEMO_BANNER = "**Demo edition.** Built from synthetic phantoms: its numbers are not results."
NOT_RUN = ":::{warning} Not run yet\nThis chapter is shown without its outputs.\n:::"
OUT_OF_DATE = (
    ":::{warning} Out of date\nSomething that this chapter uses has changed since these outputs "
    "were made. Build it again.\n:::"
)
# A caption and its indented continuation lines, unless its author quoted it already.
PLAIN_CAPTION = re.compile(r"^# ?\| caption: (?![\"'>|])(.*(?:\n# ?\|  +.*)*)", re.MULTILINE)


def stage(book: Book, edition: str, folder: Path, required: list[Path]) -> None:
    """Write the project to `folder`. A page not in `required` is left out if it is missing."""
    config = book.config()
    for file in book.pages():
        source = book.root / (file.with_suffix(".py") if file.suffix == ".ipynb" else file)
        if not source.is_file():
            if file in required:
                raise BookError(f"{CONFIG_NAME} lists {file}, but {source} does not exist.")
        elif file.suffix == ".ipynb":
            write_notebook(_for_myst(_chapter(book, source, edition)), folder / file)

    site = config["site"]
    if (book.root / site["template"]).is_dir():
        site["template"] = str(book.root / site["template"])
    if edition == "demo":
        site.setdefault("parts", {})["banner"] = DEMO_BANNER
    (folder / CONFIG_NAME).write_text(yaml.safe_dump(config), encoding="utf-8")
    _link_the_rest(book.root, folder)


def _link_the_rest(original: Path, staged: Path) -> None:
    """Make the Markdown pages, the bibliography and whatever they link to reachable."""
    for entry in original.iterdir():
        twin = staged / entry.name
        if twin.is_dir():
            _link_the_rest(entry, twin)
        elif not twin.exists() and not entry.name.startswith((".", "_build")):
            twin.symlink_to(entry, target_is_directory=entry.is_dir())


def _chapter(book: Book, source: Path, edition: str) -> NotebookNode:
    """The chapter's current prose with its outputs, or with a notice where it has none."""
    published = edition == PUBLISHED
    path = source.with_suffix(".ipynb") if published else book.executed(source, edition)
    executed = read_notebook(path) if path.is_file() else None
    if executed and any(cell.outputs for cell in code_cells(executed)):
        notebook = with_outputs(source, executed)
        if published:
            if notebook is None:
                raise BookError(f"The code of {source.name} has changed since it was published.")
            check_publishable(source.stem, notebook)
        if notebook:
            if not published and LastRun(book, source, edition).why_stale():
                notebook.cells.insert(1, new_markdown_cell(OUT_OF_DATE))
            return notebook
    notebook = read_source(source)
    notebook.cells.insert(1, new_markdown_cell(NOT_RUN))
    return notebook


def _for_myst(notebook: NotebookNode) -> NotebookNode:
    cells = []
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.source = _caption_for_myst(cell.source)
            cells += _lift_prose(cell)
        else:
            cells.append(cell)
    notebook.cells = cells
    return notebook


def _caption_for_myst(code: str) -> str:
    """MyST reads a caption as YAML, which a colon breaks, and numbers only `tbl-cap` as a table."""
    code = PLAIN_CAPTION.sub(
        lambda match: "# | caption: " + json.dumps(re.sub(r"\n# ?\| +", " ", match[1])), code
    )
    if re.search(r"^# ?\| label: tbl-", code, re.MULTILINE):
        code = re.sub(r"^# ?\| caption:", "# | tbl-cap:", code, flags=re.MULTILINE)
    return code


def _lift_prose(cell: NotebookNode) -> list[NotebookNode]:
    """Turn Markdown outputs into Markdown cells, where MyST resolves references and citations."""

    def is_prose(output: NotebookNode) -> bool:
        return "text/markdown" in output.get("data", {})

    if any(
        has_tag(cell, f"{verb}-{what}")
        for verb in ("hide", "remove")
        for what in ("cell", "output")
    ):
        return [cell]
    outputs, cell.outputs = cell.outputs, []
    if re.search(r"^# ?\| label:", cell.source, re.MULTILINE):
        outputs = sorted(outputs, key=is_prose)  # keep the figure in one piece

    cells = [cell]
    for prose, run in groupby(outputs, is_prose):
        if prose:
            cells += [new_markdown_cell(output.data["text/markdown"]) for output in run]
        elif len(cells) == 1:
            cell.outputs = list(run)
        else:
            cells.append(
                new_code_cell("...", outputs=list(run), metadata={"tags": ["remove-input"]})
            )
    return cells
