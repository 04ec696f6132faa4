// Text reaches the page only as text nodes, never as HTML.
const SHOWN = 40;
const WORD = /([\p{L}\p{N}]+)/u;

const stem = (word) => word.toLowerCase().replace(/(?<=...)s$/, ""); // "masks" finds "mask"

const index = new MiniSearch({
  fields: ["heading", "text"],
  tokenize: (text) => text.split(WORD).filter((_, place) => place % 2),
  processTerm: stem,
  searchOptions: {
    boost: { heading: 4 },
    combineWith: "AND",
    prefix: (term) => term.length > 2,
    fuzzy: (term) => term.length > 5 && 1,
  },
});
index.addAll(SECTIONS.map((section, id) => ({ id, ...section })));

function element(tag, children, properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// The words around the first match, with every match marked.
function excerpt(text, terms) {
  const pieces = text.split(WORD); // words at the odd places
  const matches = (piece) => terms.includes(stem(piece));
  const start = Math.max(0, pieces.findIndex(matches) - 20);
  const end = start + 76;
  const shown = pieces.slice(start, end).map((p) => (matches(p) ? element("mark", [p]) : p));
  return element("p", [start ? "… " : "", ...shown, end < pieces.length ? " …" : ""]);
}

function hit({ id, terms }) {
  const { url, page, heading, text } = SECTIONS[id];
  const title = heading === page ? page : `${page} › ${heading}`;
  return element("li", [element("a", [title], { href: url }), excerpt(text, terms)]);
}

// "Leak-free" and "leak free" are the same term.
const plain = (text) => text.split(WORD).filter((_, place) => place % 2).map(stem).join(" ");

// Lower comes first: the glossary's entry, a section of that name, then one that explains the term.
function rank({ url, heading, explains }, asked) {
  const names = [heading, ...heading.split(/,| and | or |[()]/), heading.replace(/^bl\./, "")];
  const isNamed = names.map(plain).includes(asked);
  if (url.startsWith("glossary")) return isNamed ? 0 : explains.map(plain).includes(asked) ? 1 : 4;
  if (url.startsWith("api")) return isNamed ? 3 : 5;
  return isNamed ? 1 : explains.map(plain).includes(asked) ? 2 : 4;
}

const query = document.getElementById("query");

function search() {
  const asked = plain(query.value);
  const results = index.search(query.value);
  results.sort((a, b) => rank(SECTIONS[a.id], asked) - rank(SECTIONS[b.id], asked));
  const count = `${results.length || "No"} ${results.length === 1 ? "section" : "sections"} found`;
  const cut = results.length > SHOWN ? `. These are the best ${SHOWN}.` : ".";
  document.getElementById("found").textContent = query.value.trim() && count + cut;
  document.getElementById("hits").replaceChildren(...results.slice(0, SHOWN).map(hit));
}

query.value = new URLSearchParams(location.search).get("q") ?? "";
query.addEventListener("input", () => {
  search();
  // So that Back returns to these results.
  history.replaceState(null, "", `?${new URLSearchParams({ q: query.value })}`);
});
search();
