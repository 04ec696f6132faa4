"""The template's render command: MyST's JSON in, a folder of HTML out."""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader
from pygments.formatters import HtmlFormatter

from brainlib.book.theme.nodes import Renderer, plain_text, select
from brainlib.book.theme.sections import sections

THEME = Path(__file__).parent


def _read(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text(encoding="utf-8"))


def _copy_assets(modules: Path, assets: Path) -> None:
    (assets / "fonts").mkdir(parents=True)
    for font in modules.glob("katex/dist/fonts/*.woff2"):
        shutil.copyfile(font, assets / "fonts" / font.name)
    files = {
        "katex.min.css": modules / "katex/dist/katex.min.css",
        "katex.LICENSE.txt": modules / "katex/LICENSE",
        "minisearch.js": modules / "minisearch/dist/umd/index.js",
        "minisearch.LICENSE.txt": modules / "minisearch/LICENSE.txt",
        **{name: THEME / name for name in ("book.css", "page.js", "search.js")},
    }
    for name, file in files.items():
        shutil.copyfile(file, assets / name)
    colors = HtmlFormatter(style="xcode").get_token_style_defs("pre.code")
    (assets / "code.css").write_text("\n".join(colors), encoding="utf-8")


def render_site(site: Path, html: Path, modules: Path) -> None:
    config = _read(site / "config.json")
    project = config["projects"][0]
    cover = _read(site / "content" / f"{project['index']}.json")
    cover_entry = {
        "slug": project["index"],
        "title": cover["frontmatter"].get("short_title", "Introduction"),
        "level": 1,
        "file": "index.html",
    }
    contents = [cover_entry] + [
        {**entry, "file": f"{entry['slug']}.html"} if "slug" in entry else entry
        for entry in project["pages"]
    ]
    entries = [entry for entry in contents if "slug" in entry]
    environment = Environment(loader=FileSystemLoader(THEME), autoescape=True, trim_blocks=True)
    environment.globals.update(project=project, contents=contents)
    if banner := config.get("parts", {}).get("banner"):
        renderer = Renderer(site / "public", html / "assets")
        environment.globals["banner"] = renderer.render(banner["mdast"])
    _copy_assets(modules, html / "assets")
    searchable: list[dict[str, str]] = []

    for before, entry, after in zip([None, *entries], entries, [*entries[1:], None], strict=False):
        page = _read(site / "content" / f"{entry['slug']}.json")
        tree = page["mdast"]
        renderer = Renderer(site / "public", html / "assets")
        title, body = page["frontmatter"].get("title", entry["title"]), renderer.render(tree)
        searchable += sections(body, entry["file"], title)
        text = environment.get_template("page.html").render(
            entry=entry,
            before=before,
            after=after,
            title=title,
            body=body,
            has_code=any(code.get("executable") for code in select(tree, "code")),
            headings=[
                (heading["depth"], heading["html_id"], plain_text(heading))
                for heading in select(tree, "heading")
                if heading["depth"] <= 3 and "html_id" in heading
            ],
            footnotes=[
                (note, renderer.children(note)) for note in select(tree, "footnoteDefinition")
            ],
            references=sorted(page["references"]["cite"]["data"].values(), key=lambda c: c["html"]),
        )
        (html / entry["file"]).write_text(text, encoding="utf-8")
        for fault in sorted(renderer.faults):
            # In the form of MyST's own errors, so that it fails the build as they do.
            print(f"⛔ {page['location'][1:]} {fault}", file=sys.stderr)

    search = environment.get_template("search.html").render(title="Search")
    (html / "search.html").write_text(search, encoding="utf-8")
    # A script and not JSON, because a page opened from a file may not fetch.
    index = f"const SECTIONS = {json.dumps(searchable)};"
    (html / "assets" / "sections.js").write_text(index, encoding="utf-8")


if __name__ == "__main__":
    destination = Path(os.environ["BUILD_DIRECTORY"])
    render_site(destination.parent / "site", destination, Path(os.environ["THEME_MODULES"]))
