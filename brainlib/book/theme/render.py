"""The site template's render command: MyST's JSON in, a folder of HTML out, with no network."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from jinja2 import Environment, FileSystemLoader
from lxml import etree, html
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import TextLexer, get_lexer_by_name
from pygments.util import ClassNotFound

from brainlib.book.layout import ANSI_ESCAPE

Node = dict[str, Any]

# Nodes that are one HTML element around their children.
ELEMENTS = {
    "aside": "aside",
    "blockquote": "blockquote",
    "caption": "figcaption",
    "definitionDescription": "dd",
    "definitionList": "dl",
    "definitionTerm": "dt",
    "delete": "del",
    "details": "details",
    "div": "div",
    "emphasis": "em",
    "keyboard": "kbd",
    "legend": "div",
    "listItem": "li",
    "paragraph": "p",
    "span": "span",
    "strong": "strong",
    "subscript": "sub",
    "summary": "summary",
    "superscript": "sup",
    "tableRow": "tr",
    "underline": "u",
}
TRANSPARENT = {"root", "embed", "include", "glossary", "outputs"}
# Footnotes are gathered at the foot of the page.
INVISIBLE = {"comment", "mystTarget", "footnoteDefinition", "bibliography"}


def element(tag: str, content: object = "", **attributes: object) -> Markup:
    """All but `Markup` is escaped. An attribute that is None or False is left out."""
    listed = Markup().join(
        Markup(' {}="{}"').format(name.rstrip("_"), "" if value is True else value)
        for name, value in attributes.items()
        if value is not None and value is not False
    )
    template = "<{0}{1}>" if tag in ("br", "hr", "img") else "<{0}{1}>{2}</{0}>"
    return Markup(template).format(tag, listed, content)


def select(node: Node, kind: str) -> Iterator[Node]:
    """Every node of a type in a tree, in reading order."""
    if node["type"] == kind:
        yield node
    for child in node.get("children", []):
        yield from select(child, kind)


def plain_text(node: Node) -> str:
    if node["type"] == "captionNumber":
        return ""
    return node.get("value") or "".join(map(plain_text, node.get("children", [])))


class Renderer:
    """Renders one page, and copies the files that it needs from `public` to `assets`."""

    def __init__(self, public: Path, assets: Path) -> None:
        self.faults: set[str] = set()
        self._public = public
        self._assets = assets
        self._caption: str | None = None

    def render(self, node: Node) -> Markup:
        kind = node["type"]
        if kind in INVISIBLE or node.get("visibility") == "remove":
            return Markup()
        if kind in ELEMENTS:
            attributes = {name: node.get(name) for name in ("class", "open")}
            return element(
                ELEMENTS[kind], self.children(node), id=node.get("html_id"), **attributes
            )
        if kind in TRANSPARENT:
            html = self.children(node)
        elif method := getattr(self, f"_render_{kind.lower()}", None):
            html = method(node)
        else:
            self.faults.add(f"The theme cannot show a {kind}.")
            return Markup()
        if kind in ("block", "outputs") and node.get("visibility") == "hide":
            return element("details", element("summary", "Show") + html)
        return html

    def children(self, node: Node) -> Markup:
        return Markup().join(map(self.render, node.get("children", [])))

    def asset(self, url: str) -> str:
        name = url.removeprefix("/")
        shutil.copy(self._public / name, self._assets / name)
        return f"{self._assets.name}/{name}"

    # Prose

    def _render_text(self, node: Node) -> Markup:
        return escape(node["value"])

    def _render_break(self, node: Node) -> Markup:
        return element("br")

    def _render_thematicbreak(self, node: Node) -> Markup:
        return element("hr")

    def _render_block(self, node: Node) -> Markup:
        # A captioned cell hands its label on to its figure.
        return element("div", self.children(node), id=node.get("label") and node["html_id"])

    def _render_heading(self, node: Node) -> Markup:
        content, name = self.children(node), node.get("html_id")
        link = {"href": f"#{name}", "class_": "anchor", "aria-label": "Link to this section"}
        return element(
            f"h{node['depth']}", content + (element("a", **link) if name else ""), id=name
        )

    def _render_list(self, node: Node) -> Markup:
        return element(
            "ol" if node["ordered"] else "ul", self.children(node), start=node.get("start")
        )

    def _render_abbreviation(self, node: Node) -> Markup:
        return element("abbr", self.children(node), title=node.get("title"))

    def _render_admonition(self, node: Node) -> Markup:
        folded = "dropdown" in node.get("class", "").split()
        title = "summary" if folded else "header"
        content = Markup().join(
            element(title, self.children(child))
            if child["type"] == "admonitionTitle"
            else self.render(child)
            for child in node["children"]
        )
        classes = f"admonition {node.get('kind', '')} {node.get('class', '')}".strip()
        return element(
            "details" if folded else "aside", content, id=node.get("html_id"), class_=classes
        )

    def _render_table(self, node: Node) -> Markup:
        return element("div", element("table", self.children(node)), class_="scroll")

    def _render_tablecell(self, node: Node) -> Markup:
        return element(
            "th" if node.get("header") else "td",
            self.children(node),
            class_=node.get("align"),
            colspan=node.get("colspan"),
            rowspan=node.get("rowspan"),
        )

    def _render_inlinemath(self, node: Node) -> Markup:
        return Markup(node.get("html", ""))  # absent only when MyST has reported an error

    def _render_math(self, node: Node) -> Markup:
        content = element("div", self._render_inlinemath(node), class_="scroll")
        if "enumerator" in node:
            content += element("span", f"({node['enumerator']})")
        return element("div", content, id=node.get("html_id"), class_="equation")

    # References

    def _render_link(self, node: Node) -> Markup:
        url = node["url"]
        if node.get("internal"):
            url = self._page(node)
        elif node.get("static"):
            url = self.asset(url)
        elif not urlsplit(url).scheme:
            self.faults.add(f"The link to {url} leads nowhere.")  # MyST lets these through
        return element("a", self.children(node), href=url)

    def _render_crossreference(self, node: Node) -> Markup:
        page = self._page(node) if node.get("remote") else ""
        return element("a", self.children(node), href=f"{page}#{node.get('html_id', '')}")

    def _page(self, node: Node) -> str:
        return f"{node['url'].strip('/') or 'index'}.html"

    def _render_cite(self, node: Node, grouped: bool = False) -> Markup:
        link = element("a", self.children(node), href=f"#cite-{node['label']}")
        return (
            Markup("({})").format(link)
            if node.get("kind") == "parenthetical" and not grouped
            else link
        )

    def _render_citegroup(self, node: Node) -> Markup:
        cites = Markup("; ").join(
            self._render_cite(child, grouped=True)
            if child["type"] == "cite"
            else self.render(child)
            for child in node["children"]
        )
        return Markup("({})").format(cites) if node["kind"] == "parenthetical" else cites

    def _render_footnotereference(self, node: Node) -> Markup:
        link = element("a", node.get("enumerator", "?"), href=f"#note-{node['identifier']}")
        return element("sup", link)

    # Figures, code and its outputs

    def _render_container(self, node: Node) -> Markup:
        # The code that draws a figure goes above it, not between a caption and its table.
        code = [child for child in node["children"] if child.get("executable")]
        rest = [child for child in node["children"] if not child.get("executable")]
        outer, self._caption = self._caption, " ".join(map(plain_text, select(node, "caption")))
        figure = element(
            "figure", self.children({"children": rest}), id=node.get("html_id"), class_=node["kind"]
        )
        self._caption = outer
        return self.children({"children": code}) + figure

    def _render_captionnumber(self, node: Node) -> Markup:
        return element("strong", self.children(node)) + " "

    def _render_image(self, node: Node) -> Markup:
        return self._image(node["url"], node.get("alt"), node.get("width"))

    def _image(self, url: str, alt: str | None, width: object) -> Markup:
        source = self.asset(url) if url.startswith("/") else url
        image = element("img", src=source, alt=alt or self._caption or "Figure", width=width)
        return element("a", image, href=source, class_="image")  # full size, for a small screen

    def _render_inlinecode(self, node: Node) -> Markup:
        return element("code", node["value"])

    def _render_code(self, node: Node) -> Markup:
        try:
            lexer = get_lexer_by_name(node.get("lang", ""))
        except ClassNotFound:
            lexer = TextLexer()
        code = Markup(highlight(node["value"], lexer, HtmlFormatter(nowrap=True)))
        listing = element("pre", code, class_="code")
        if not node.get("executable"):
            return listing
        shown = node.get("visibility") != "hide"
        return element("details", element("summary", "Code") + listing, class_="input", open=shown)

    def _render_output(self, node: Node) -> Markup:
        output = node["jupyter_data"]
        data = output.get("data", {})
        if image := next((kind for kind in data if kind.startswith("image/")), None):
            width = output.get("metadata", {}).get(image, {}).get("width")
            return self._image(data[image]["path"], None, width)
        if "text/html" in data:
            return element("div", Markup(self._content(data["text/html"])), class_="scroll output")
        text = self._content(data.get("text/plain", output))
        return element("pre", ANSI_ESCAPE.sub("", text), class_="output")

    def _content(self, output: Node) -> str:
        """MyST moves a long output into a file of its own."""
        if "path" in output:
            return (self._public / output["path"].removeprefix("/")).read_text(encoding="utf-8")
        return output.get("content") or output.get("text") or output.get("traceback", "")


STARTS = {"h2", "h3", "h4", "dt"}
BLOCKS = STARTS | {"p", "li", "dd", "td", "th", "pre", "div", "br", "header", "summary"}
# A cell's code and its tables of numbers would bury the prose. Math holds its formula twice.
UNSEARCHED = '//*[@class="input" or @class="scroll output" or @class="katex-mathml"]'


def sections(body: str, file: str, title: str) -> Iterator[dict[str, Any]]:
    root = html.fragment_fromstring(str(body), create_parent="div")
    for element in root.xpath(UNSEARCHED):
        element.drop_tree()
    found: list[tuple[str, str, list[str], list[str]]] = [(file, title, [], [])]
    for event, element in etree.iterwalk(root, events=("start", "end")):
        if event == "start" and element.tag in STARTS and element.get("id"):
            found.append((f"{file}#{element.get('id')}", element.text_content(), [], []))
        if event == "start" and element.tag == "em":  # as a term is set where it is explained
            found[-1][3].append(element.text_content())
        text = element.text if event == "start" else element.tail
        found[-1][2].append((" " if element.tag in BLOCKS else "") + (text or ""))
    for url, heading, pieces, terms in found:
        text = " ".join("".join(pieces).split()).removeprefix(heading).strip()
        yield {"url": url, "page": title, "heading": heading, "text": text, "explains": terms}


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
        **{name: THEME / name for name in ("book.css", "theme.js", "page.js", "search.js")},
    }
    for name, file in files.items():
        shutil.copyfile(file, assets / name)
    colors = [
        rule
        for theme, style in {"light": "xcode", "dark": "github-dark"}.items()
        for rule in HtmlFormatter(style=style).get_token_style_defs(f".{theme} pre.code")
    ]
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
    searchable: list[dict[str, Any]] = []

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
            downloads=[
                file | {"url": renderer.asset(file["url"])}
                for file in page["frontmatter"].get("downloads", [])
                if file.get("static")
            ],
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
