// A page is complete without this script.
for (const cell of document.querySelectorAll("td, tbody th")) {
  const text = cell.textContent.trim();
  if (/^[-+\d][^(]{0,15} \(.{1,24}\)$/.test(text) && !cell.children.length)
    cell.textContent = text.replace(/ (?!\()/g, "\u00a0"); // may wrap only before its interval
  else cell.classList.add(text.length <= 28 ? "short" : "long");
}

const sidebar = document.querySelector(".sidebar");
const current = sidebar.querySelector("[aria-current]");
if (current.offsetTop > sidebar.clientHeight * 0.8) sidebar.scrollTop = current.offsetTop;

document.getElementById("fold-code")?.addEventListener("click", ({ target }) => {
  const hidden = document.body.classList.toggle("without-code");
  target.textContent = hidden ? "Show the code" : "Hide the code";
});
