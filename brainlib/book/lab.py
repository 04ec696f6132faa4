"""Chapters in JupyterLab: saving cannot touch published outputs, and MyST's markup is readable.

A chapter is its `.py` file. The `.ipynb` beside it holds the published outputs, and what the reader
runs is kept in `_build/lab/`, which Git ignores.
"""

import ast
import functools
import re
from pathlib import Path
from typing import Any

import jupytext
import nbformat
from IPython import get_ipython
from IPython.display import Markdown, display
from jupyter_core.utils import ensure_async
from jupytext.combine import combine_inputs_with_outputs
from nbformat import NotebookNode
from nbformat.v4 import new_output

from brainlib.book.layout import (
    Book,
    has_tag,
    read_notebook,
    read_source,
    with_outputs,
    write_notebook,
)
from brainlib.errors import BookError
from brainlib.files import CONFIG_NAME, ORIGINAL_BOOK, write_atomically
from brainlib.monitoring import in_jupyter

# Code and links come first, so that what is inside them is passed over.
REFERENCE = re.compile(r"(?s:(`+).*?\1)|\]\(.*?\)|(\[@[\w; @]+\]|(?<![\w\\])@\w+(?:-\w+)*)")
# The link's title is the markup that it stands for, so saving can put that back.
LINK = re.compile(r'\[[^][]*\]\([^\s"]+ "(\[?@[^"]+)"\)')
CAPTION = re.compile(r"^# ?\| label: (\S+)\n# ?\| caption: (.*)", re.MULTILINE)


def with_links(text: str, folder: Path) -> str:
    """Citations and cross-references as plain links. `folder` holds the chapters."""
    targets = _targets(folder, max(file.stat().st_mtime for file in folder.iterdir()))

    def link(match: re.Match[str]) -> str:
        keys = re.findall(r"@([\w-]+)", markup := match[2] or "")
        if not keys or not set(keys) <= targets.keys():
            return match[0]
        shown = "; ".join(targets[key][0] for key in keys)
        return f'[{f"({shown})" if markup[0] == "[" else shown}]({targets[keys[0]][1]} "{markup}")'

    return REFERENCE.sub(link, text)


@functools.lru_cache(maxsize=2)
def _targets(folder: Path, last_changed: float) -> dict[str, tuple[str, str]]:
    """The words and the address for each key of the bibliography, and each cell's label."""
    targets = {}
    for source in folder.glob("*.py"):
        for label, _ in CAPTION.findall(source.read_text(encoding="utf-8")):
            targets[label] = _named(label), f"{source.stem}.ipynb"
    entries = "\n".join(file.read_text(encoding="utf-8") for file in folder.glob("*.bib"))
    for key, body in re.findall(r"(?ms)^@\w+\{(\w+),(.*?)(?=^@|\Z)", entries):
        fields = dict(re.findall(r"(\w+) *= *\{((?:[^{}]|\{[^{}]*\})*)\}", body))
        first, *others = (fields.get("author") or fields.get("journal", key)).split(" and ")
        name = re.sub(r"\\.|[{}]|,.*", "", first) + " et al." * bool(others)
        address = f"https://doi.org/{fields['doi']}" if "doi" in fields else fields.get("url")
        address = (address or "references.bib").replace("(", "%28").replace(")", "%29")
        targets[key] = f"{name}, {fields.get('year', 'n.d.')}", address
    return targets


def _named(label: str) -> str:
    kind, _, name = label.partition("-")
    return f"{'Table' if kind == 'tbl' else 'Figure'} “{name.replace('-', ' ')}”"


def _caption(code: str) -> str | None:
    found = CAPTION.search(code)
    return found and f"**{_named(found[1])}.** {found[2]}"


def readable(text: str) -> str:
    """Computed Markdown as this kernel should show it. A build leaves the markup to MyST."""
    if not in_jupyter():
        return text
    return with_links(text, Path() if any(Path().glob("*.bib")) else ORIGINAL_BOOK / "notebooks")


def show_captions() -> None:
    """From now on, in a kernel that Jupyter's server started, below each cell that has one."""
    if in_jupyter() and (shell := get_ipython()):
        shell.events.register("post_run_cell", _show_caption)  # twice counts as once


def _show_caption(result: Any) -> None:
    if result.success and (caption := _caption(result.info.raw_cell)):
        display(Markdown(readable(caption)))


def open_chapter(source: Path) -> NotebookNode:
    """With the reader's last run if that is newer than the published one."""
    notebook, own = read_source(source), _own_run(source)
    runs = [path for path in (source.with_suffix(".ipynb"), own) if path.is_file()]
    newest = max(runs, key=lambda path: path.stat().st_mtime, default=None)
    if newest:
        ran = read_notebook(newest)
        if newest == own and own.stat().st_mtime >= source.stat().st_mtime:
            return ran
        notebook = combine_inputs_with_outputs(notebook, ran, "py:percent")
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = with_links(cell.source, source.parent)
        if newest != own and cell.get("outputs") and (caption := _caption(cell.source)):
            cell.outputs.append(new_output("display_data", {"text/markdown": caption}))
        for shown in (output.get("data", {}) for output in cell.get("outputs", [])):
            if "text/markdown" in shown:
                shown["text/markdown"] = with_links(shown["text/markdown"], source.parent)
    return notebook


def save_chapter(source: Path, notebook: NotebookNode) -> None:
    """Edits go to the `.py` file. Outputs and the parameters' values stay the reader's own."""
    before, edited = read_source(source), nbformat.from_dict(notebook)
    defaults = "\n".join(cell.source for cell in before.cells if has_tag(cell, "parameters"))
    spacing = {  # or jupytext would move the blank lines of cells that were not touched
        cell.source: {key: value for key, value in cell.metadata.items() if key != "tags"}
        for cell in jupytext.read(source, fmt="py:percent").cells
    }
    edited.metadata = {"jupytext": {"notebook_metadata_filter": "-all"}}
    for cell in edited.cells:
        if cell.cell_type == "markdown":
            cell.source = LINK.sub(r"\1", cell.source)
        elif has_tag(cell, "parameters"):
            cell.source = _with_defaults(cell.source, defaults)
        tags = {"tags": cell.metadata["tags"]} if cell.metadata.get("tags") else {}
        cell.metadata = spacing.get(cell.source, {}) | tags
    edited.cells = [cell for cell in edited.cells if cell.source.strip()]
    if _inputs(edited) != _inputs(before):
        write_atomically(source, jupytext.writes(nbformat.from_dict(edited), "py:percent").encode())
        published = source.with_suffix(".ipynb")
        if published.is_file() and (reworded := with_outputs(source, read_notebook(published))):
            write_notebook(reworded, published)
    own = _own_run(source)
    write_atomically(own.parent / ".gitignore", b"*\n")
    write_atomically(own, nbformat.writes(nbformat.from_dict(notebook)).encode(), private=True)


def _inputs(notebook: NotebookNode) -> list[tuple]:
    return [(c.cell_type, c.source, c.metadata.get("tags", [])) for c in notebook.cells]


def _with_defaults(typed: str, declared: str) -> str:
    """A path that was typed as `data` may name a patient. A new parameter is an edit, and stays."""

    def assignments(code: str) -> list[tuple[str, str]]:
        found = (node for node in ast.parse(code).body if isinstance(node, ast.Assign))
        return [(ast.unparse(n.targets[0]), ast.get_source_segment(code, n) or "") for n in found]

    try:
        defaults = dict(assignments(declared))
        for name, statement in assignments(typed):
            whole = rf"(?m)^{re.escape(statement)}(?=\s*(#|$))"
            typed = re.sub(whole, defaults.get(name, statement).replace("\\", r"\\"), typed)
    except SyntaxError:  # saved while half typed
        return declared
    return typed


def _own_run(source: Path) -> Path:
    return source.parents[1] / "_build" / "lab" / f"{source.stem}.ipynb"


def _chapter_at(file: Path) -> Path | None:
    source, root = file.with_suffix(".py"), file.parents[1]
    try:
        is_ours = (root / CONFIG_NAME).is_file() and "brainlib" in source.read_text("utf-8")
        return source if is_ours and source in Book(root).chapters() else None
    except (OSError, BookError):  # no paired file, or another MyST project
        return None


def _load_jupyter_server_extension(app: Any) -> None:
    """Jupyter calls this as it starts. Files other than the book's chapters are left to it."""
    from jupyterlab_jupytext import load_jupyter_server_extension

    load_jupyter_server_extension(app)  # first, as it replaces the manager
    manager = app.contents_manager
    get_any, save_any = manager.get, manager.save

    def chapter(path: str, kind: str | None) -> Path | None:
        is_notebook = kind == "notebook" or (kind is None and path.endswith(".ipynb"))
        return _chapter_at(Path(manager.root_dir, path.strip("/"))) if is_notebook else None

    async def get(path: str, content: bool = True, type: str | None = None, **more: Any) -> Any:
        if not (source := chapter(path, type)):
            return await ensure_async(get_any(path, content=content, type=type, **more))
        # The script's time and hash, by which JupyterLab notices edits from outside.
        script = f"{path.rpartition('.')[0]}.py"
        model = await ensure_async(get_any(script, content=False, type="file", require_hash=True))
        model |= {"name": Path(path).name, "path": path.strip("/"), "type": "notebook"}
        return model | ({"content": open_chapter(source), "format": "json"} if content else {})

    async def save(model: dict[str, Any], path: str = "") -> Any:
        if not (source := chapter(path, model["type"])):
            return await ensure_async(save_any(model, path))
        save_chapter(source, model["content"])
        return await get(path, content=False, type="notebook")

    manager.get, manager.save = get, save


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]
