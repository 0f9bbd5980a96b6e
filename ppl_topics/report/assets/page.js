// Starts the page.
function setDark(dark) {
  document.documentElement.classList.toggle("dark", dark);
  redraw();
}

addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== searchBox) {
    event.preventDefault();
    searchBox.focus();
  } else if (event.key === "Escape") go({ q: "" });
});

panel.onpointerover = panel.onpointerleave = (event) => {
  const item = event.target.closest("[data-document]");
  mark(item && +item.dataset.document);
};

// Paper has another width than the screen, so it gets drawings and tables of its own.
const preparePrint = () => forPrint.forEach((prepare) => prepare());
addEventListener("beforeprint", preparePrint);
matchMedia("print").onchange = ({ matches }) => (matches ? preparePrint() : redraw());

const prefersDark = matchMedia("screen and (prefers-color-scheme: dark)"),
  onScreen = matchMedia("screen");
let wasDark = prefersDark.matches;
prefersDark.onchange = () => {
  if (onScreen.matches && prefersDark.matches !== wasDark) setDark((wasDark = prefersDark.matches));
};
byId("theme").onclick = () => setDark(!document.documentElement.classList.contains("dark"));
setDark(wasDark);
startMap();
startNames();
startAddresses();
showSections();
byId(location.hash.slice(1))?.scrollIntoView();
