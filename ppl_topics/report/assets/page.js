// Starts the page.
function setDark(dark) {
  document.documentElement.classList.toggle("dark", dark);
  redraw();
}

addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== searchBox && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    searchBox.focus();
  } else if (event.key === "Escape") go({ q: "" });
});

panel.onpointerover = panel.onpointerleave = (event) => {
  const item = event.target.closest("[data-document]");
  mark(item && +item.dataset.document);
};

// Paper has another width than the screen, so it gets drawings and tables of its own.
function preparePrint() {
  finishRenaming?.();
  forPrint.forEach((prepare) => prepare());
}

addEventListener("beforeprint", preparePrint);
matchMedia("print").onchange = ({ matches }) => (matches ? preparePrint() : redraw());

// The reader's choice of theme is kept only while it differs from the system's.
const THEME = "ppl-topics dark",
  prefersDark = matchMedia("screen and (prefers-color-scheme: dark)"),
  onScreen = matchMedia("screen");
let isSystemDark = prefersDark.matches;
prefersDark.onchange = () => {
  if (!onScreen.matches || prefersDark.matches === isSystemDark) return;
  isSystemDark = prefersDark.matches;
  setDark(recalled(THEME) ?? isSystemDark);
};
byId("theme").onclick = () => {
  const dark = !document.documentElement.classList.contains("dark");
  remember(THEME, dark === isSystemDark ? null : dark);
  setDark(dark);
};
setDark(recalled(THEME) ?? isSystemDark);
startMap();
startNames();
showSections();
startAddresses();
byId(location.hash.slice(1))?.scrollIntoView();
