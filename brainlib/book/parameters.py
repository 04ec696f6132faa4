"""Check `-p NAME VALUE` against the chapters. papermill itself only warns."""

import ast
from collections.abc import Mapping, Sequence
from pathlib import Path

from brainlib.book.layout import BookError
from brainlib.book.notebooks import code_cells, has_tag, read_source


def assign_parameters(
    sources: Sequence[Path], overrides: Mapping[str, str]
) -> dict[Path, dict[str, object]]:
    """Give each chapter the overrides that it declares, and refuse one that none declares."""
    if "edition" in overrides:
        raise BookError("Choose the edition with --edition, not with -p.")
    declared = {source: declared_in(source) for source in sources}
    known = {name for defaults in declared.values() for name in defaults} - {"edition"}
    if unknown := [name for name in overrides if name not in known]:
        raise BookError(
            f"Unknown parameter: {', '.join(unknown)}. The parameters of "
            f"{', '.join(source.stem for source in sources)} are: {', '.join(sorted(known))}."
        )
    return {
        source: {
            name: _value(name, text, defaults[name])
            for name, text in overrides.items()
            if name in defaults
        }
        for source, defaults in declared.items()
    }


def declared_in(source: Path) -> dict[str, object]:
    """The names and defaults in a chapter's parameters cell."""
    cells = [cell for cell in code_cells(read_source(source)) if has_tag(cell, "parameters")]
    defaults: dict[str, object] = {}
    try:
        for statement in ast.parse(cells[0].source if cells else "").body:
            match statement:
                case (
                    ast.Assign(targets=[ast.Name(id=name)], value=value)
                    | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
                ):
                    defaults[name] = ast.literal_eval(value)
    except (SyntaxError, ValueError) as error:
        raise BookError(
            f"The parameters cell of {source.stem} must assign plain values: {error}"
        ) from error
    if "edition" not in defaults:
        raise BookError(f'Chapter {source.stem} has no cell tagged "parameters" that sets edition.')
    return defaults


def _value(name: str, text: str, default: object) -> object:
    """Read a value as the type of its default, so that a folder named 2024 stays text."""
    if isinstance(default, str):
        return text
    try:
        value = ast.literal_eval(text)
    except (SyntaxError, ValueError):
        value = text
    expected = (int, float) if isinstance(default, float) else type(default)
    if default is not None and not isinstance(value, expected):
        raise BookError(f"Parameter {name} takes a value like {default!r}, not {text!r}.")
    return value
