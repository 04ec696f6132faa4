"""HTML for the syntax tree that MyST has parsed, numbered, resolved and typeset."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import TextLexer, get_lexer_by_name
from pygments.util import ClassNotFound

from brainlib.book.terminal import ANSI_ESCAPE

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

    def _asset(self, url: str) -> str:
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
        return element(f"h{node['depth']}", self.children(node), id=node.get("html_id"))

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
            url = self._asset(url)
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
        source = self._asset(url) if url.startswith("/") else url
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
