// Starts the page. The address says what is shown, so Back works and a view can be passed on.

function route() {
  const [, kind, at] = location.hash.match(/^#(topic|document)=(\d+)$/) ?? [];
  const query = searchBox.value.trim();
  if (kind === "topic" && topics[at]) showTopic(topics[at]);
  else if (kind === "document" && +at < ids.length) showDocument(+at);
  else if (query) showSearch(query);
  else showAll();
}

function showStart() {
  if (location.hash.includes("=")) location.hash = "all";
  else route();
}

function setDark(dark) {
  document.documentElement.classList.toggle("dark", dark);
  redraw();
}

addEventListener("hashchange", () => byId(location.hash.slice(1)) || route());

// A choice made outside the panel brings it into view.
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#topic='], a[href^='#document=']");
  if (!link || byId("explore").contains(link) || event.ctrlKey || event.metaKey) return;
  byId("map").scrollIntoView({ block: "nearest" });
  panel.parentElement.scrollIntoView({ block: "nearest" });
  panel.focus({ preventScroll: true });
});

addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== searchBox) {
    event.preventDefault();
    searchBox.focus();
  } else if (event.key === "Escape") {
    searchBox.value = "";
    showStart();
  }
});

panel.onpointerover = panel.onpointerleave = (event) => {
  const item = event.target.closest("[data-document]");
  mark(item && +item.dataset.document);
};
searchBox.oninput = showStart;

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setDark(prefersDark.matches);
byId("theme").onclick = () => setDark(!document.documentElement.classList.contains("dark"));
setDark(prefersDark.matches);
startMap();
route();
showCharts();
