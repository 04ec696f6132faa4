"""The two pages that are made when the site is built: every claim, and the API reference."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from textwrap import shorten
from typing import cast

import griffe
import pandas as pd

from brainlib.book.chapter import literal
from brainlib.files import PACKAGE_PARENT, restored

HEADINGS = ("Verdict", "Paper says", "We measure", "Leak-free")
FACES = ("data", "features", "pipelines", "evaluation", "plots", "own", "book", "benchmarks")
# An item below a docstring's `Args:` or `Attributes:`.
ITEM = re.compile(r"^ {4}([\w*]+(?:, \w+)*): ", re.MULTILINE)
LINE_LENGTH = 88


def claims_overview(
    chapters: Iterable[Path], parts: Mapping[str, list[str]], data: Path, written: Path
) -> str:
    """Markdown for a tally and a table, from the `verdicts/` that chapters have `written`.

    A paper's figure in `data`'s `claims/` that has no verdict there is listed as not judged.
    """
    tally: list[str] = []
    rows = [["Claim", *HEADINGS], ["---"] * (1 + len(HEADINGS))]
    for file in chapters:
        if any(file.stem in pages for pages in parts.values()):
            continue  # listed with the page that opens its part
        pages = [file.stem, *parts.get(file.stem, ())]
        claims = [claim for page in pages for claim in _table(written / f"verdicts/{page}.csv")]
        judged = {claim["claim"] for claim in claims}
        for said in _table(data / "claims" / f"{file.stem}.csv"):
            if said["claim"] not in judged:
                figure = f"{float(said['percent']):g}%" if said["percent"] else "unavailable"
                claims += [
                    said | {"verdict": "not judged", "paper": f"{figure} ({said['source']})"}
                ]
        if not claims:
            continue
        chapter = f"[](/{file.as_posix()})"  # MyST fills in the title
        counts = pd.Series(claim["verdict"] for claim in claims).value_counts().items()
        tally.append(f"- {chapter}: " + ", ".join(f"{n} {literal(name)}" for name, n in counts))
        # The table is many screens long, so each later chapter repeats the headings.
        rows.append([f"**{chapter}**", *(HEADINGS if len(tally) > 1 else [""] * len(HEADINGS))])
        for claim in sorted(claims, key=lambda claim: not claim["paper"]):  # figures first
            name = literal(claim["claim"])
            cells = (claim.get(cell, "") for cell in ("verdict", "paper", "measured", "leak_free"))
            link = f"[{name}](#{claim['table']})" if "table" in claim else name
            rows.append([link, *(literal(c.removesuffix(", estimated groups")) for c in cells)])
    table = [":::{div}\n:class: claims\n", *(f"| {' | '.join(row)} |" for row in rows), ":::"]
    return "\n".join(["## By chapter", *tally, "\n## Claim by claim", *table])


def _table(file: Path) -> list[dict[str, str]]:
    if not file.is_file():
        return []
    return pd.read_csv(file, dtype=str, keep_default_na=False).map(restored).to_dict("records")


def api_reference() -> str:
    """Markdown on every name of every face. The code is only read, so Keras stays unloaded."""
    package = griffe.load("brainlib", search_paths=[PACKAGE_PARENT], allow_inspection=False)
    text, seen = [], set()
    for face in (package, *(package[name] for name in FACES)):
        prefix = "bl." if face is package else ""
        text += [f"## `{face.path}`", _docstring(cast(griffe.Object, face))]
        for name in sorted(face.imports.keys() - {"lazy_loader"}, key=str.casefold):
            member = face[name].final_target
            about = [f"The same as `bl.{name}`."] if member.path in seen else _describe(member)
            text += [f"### `{prefix}{name}`", *about]
            seen.add(member.path)
    return "\n\n".join(text)


def _describe(member: griffe.Object) -> Iterator[str]:
    yield f"```python\n{_signature(member)}\n```"
    yield _docstring(member)
    if isinstance(member, griffe.Class):
        for name, method in member.members.items():
            # What has no docstring is inherited, or is plumbing.
            if isinstance(method, griffe.Object) and method.docstring and name[0] != "_":
                summary = " ".join(_docstring(method).split())
                yield f"- `{_signature(method, wrap=False)}`\\\n  {summary}"
        if member.bases:
            yield "Based on " + ", ".join(f"`{base}`" for base in member.bases) + "."


def _signature(member: griffe.Object, wrap: bool = True) -> str:
    if isinstance(member, griffe.Attribute):
        shown = f": {member.annotation}" if member.annotation else ""
        value = shorten(str(member.value), 2 * LINE_LENGTH, placeholder=" ...")
        return member.name + shown + (f" = {value}" if member.value else "")
    assert isinstance(member, griffe.Class | griffe.Function)
    listed = list(_parameters(member))
    returns = member.returns if isinstance(member, griffe.Function) else None
    ending = f" -> {returns}" if returns else ""
    line = f"{member.name}({', '.join(listed)}){ending}"
    if not wrap or len(line) <= LINE_LENGTH:
        return line
    return "\n".join([f"{member.name}(", *(f"    {text}," for text in listed), f"){ending}"])


def _parameters(member: griffe.Class | griffe.Function) -> Iterator[str]:
    stars = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}
    starred = False
    for parameter in member.parameters:
        if parameter.name in ("self", "cls"):
            continue
        star = stars.get(parameter.kind, "") if parameter.kind else ""
        if parameter.kind is griffe.ParameterKind.keyword_only and not starred:
            yield "*"
        starred = starred or bool(star) or parameter.kind is griffe.ParameterKind.keyword_only
        annotation = f": {parameter.annotation}" if parameter.annotation else ""
        default = f" = {parameter.default}" if parameter.default and not star else ""
        yield f"{star}{parameter.name}{annotation}{default}"


def _docstring(member: griffe.Object) -> str:
    text, prompt, example = (member.docstring.value if member.docstring else "").partition(">>>")
    text = ITEM.sub(r"- `\1`: ", text) + (f"```pycon\n{prompt}{example}\n```" if example else "")
    # Outside code, these would start HTML, a citation or math, or make `a.name` a web address.
    return re.sub(r"(`+).*?\1|https://\S+|([<@$]|\.(?=\w))", _escape, text, flags=re.DOTALL)


def _escape(match: re.Match[str]) -> str:
    return f"\\{match[2]}" if match[2] else match[0]
