// Runs before the page is drawn, so that it never flashes in the other theme.
function setTheme(dark) {
  document.documentElement.className = dark ? "dark" : "light";
}

function storage(use) {
  try {
    return use(localStorage);
  } catch {
    return null; // a browser may forbid it
  }
}

const system = matchMedia("(prefers-color-scheme: dark)");
const followChoice = () => {
  const chosen = storage((kept) => kept.getItem("theme"));
  setTheme(chosen ? chosen === "dark" : system.matches);
};
followChoice();
system.addEventListener("change", followChoice);

addEventListener("click", ({ target }) => {
  if (target.id !== "theme") return;
  setTheme(document.documentElement.className === "light");
  storage((kept) => kept.setItem("theme", document.documentElement.className));
});
