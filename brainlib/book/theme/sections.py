"""What the search looks through: a page's text, cut at each heading and each glossary term."""

from collections.abc import Iterator

from lxml import etree, html

STARTS = {"h2", "h3", "h4", "dt"}
BLOCKS = STARTS | {"p", "li", "dd", "td", "th", "pre", "div", "br", "header", "summary"}
# A cell's code and its tables of numbers would bury the prose. Math holds its formula twice.
UNSEARCHED = '//*[@class="input" or @class="scroll output" or @class="katex-mathml"]'


def sections(body: str, file: str, title: str) -> Iterator[dict[str, str]]:
    root = html.fragment_fromstring(str(body), create_parent="div")
    for element in root.xpath(UNSEARCHED):
        element.drop_tree()
    found: list[tuple[str, str, list[str]]] = [(file, title, [])]
    for event, element in etree.iterwalk(root, events=("start", "end")):
        if event == "start" and element.tag in STARTS and element.get("id"):
            found.append((f"{file}#{element.get('id')}", element.text_content(), []))
        text = element.text if event == "start" else element.tail
        found[-1][2].append((" " if element.tag in BLOCKS else "") + (text or ""))
    for url, heading, pieces in found:
        text = " ".join("".join(pieces).split()).removeprefix(heading).strip()
        yield {"url": url, "page": title, "heading": heading, "text": text}
