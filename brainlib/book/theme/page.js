// A page is complete without this script.
for (const cell of document.querySelectorAll("td, tbody th")) {
  const text = cell.textContent.trim();
  const score = !cell.children.length && text.match(/^([-+\d][^(]{0,15}) (\(.{1,24}\))(, [a-z ]+)?$/);
  if (score) {
    // It may wrap before its interval, but not inside it.
    const interval = document.createElement("span");
    Object.assign(interval, { className: "interval", textContent: score[2] });
    cell.replaceChildren(score[1].replaceAll(" ", "\u00a0"), " ", interval, score[3] ?? "");
  } else cell.classList.add(text.length <= 28 ? "short" : "long");
}

const sidebar = document.querySelector(".sidebar");
const current = sidebar.querySelector("[aria-current]");
if (current.offsetTop > sidebar.clientHeight * 0.8) sidebar.scrollTop = current.offsetTop;

document.getElementById("fold-code")?.addEventListener("click", ({ target }) => {
  const hidden = document.body.classList.toggle("without-code");
  target.textContent = hidden ? "Show the code" : "Hide the code";
});

function make(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// An example is copied without its prompts and its answers.
const runnable = (code) => (code.startsWith(">>>") ? code.match(/(?<=^>>> ).*/gm).join("\n") : code);

for (const listing of document.querySelectorAll("pre.code")) {
  const button = make("button", { type: "button", className: "copy" }, "Copy");
  const frame = make("div", { className: "listing" });
  listing.replaceWith(frame);
  frame.append(listing, button);
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(runnable(listing.textContent.trimEnd()));
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(listing); // over plain http there is no clipboard
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}

// In the table of claims, a row with a bold title starts each paper.
const claims = document.querySelector(".claims");
if (claims) {
  let title;
  const rows = [...claims.querySelectorAll("tr:has(td)")].flatMap((row) => {
    if (!row.querySelector("strong")) {
      return { row, title, Paper: title.cells[0].textContent, Verdict: row.cells[1].textContent };
    }
    title = row;
    return [];
  });
  const menus = ["Paper", "Verdict"].map((name) => {
    const values = [...new Set(rows.map((claim) => claim[name]))];
    return make("select", { name }, new Option("All", ""), ...values.map((v) => new Option(v, v)));
  });
  const count = make("output", {});
  const form = make("form", { className: "filters" });
  form.append(...menus.map((menu) => make("label", {}, menu.name, menu)), count);
  const filter = () => {
    const shown = rows.filter((claim) => menus.every((m) => !m.value || claim[m.name] === m.value));
    for (const claim of rows) claim.row.hidden = claim.title.hidden = true;
    for (const claim of shown) claim.row.hidden = claim.title.hidden = false;
    count.value = `${shown.length} of ${rows.length} claims`;
  };
  form.addEventListener("change", filter);
  claims.before(form);
  filter();
}
