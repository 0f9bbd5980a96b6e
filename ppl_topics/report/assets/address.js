// The address says what the panel shows, so Back works and a view can be passed on.
const leftAt = new Map(); // by entry of the history: the panel's lists and scroll, and the focus
let entry = null;
const newEntry = () => `${Date.now()} ${Math.random()}`;

const partsOf = (hash) =>
  Object.fromEntries(
    hash
      .slice(1)
      .split("&")
      .map((each) => {
        const [key, ...value] = each.split("=");
        return [key, decoded(value.join("="))];
      }),
  );
const growable = () => [...panel.querySelectorAll("ul")].filter((list) => list.growTo);
const numbered = (text) => (/^\d+$/.test(text) ? topics[Number(text)] : undefined);

function show(parts) {
  const query = parts.q ?? "",
    keys = Object.keys(parts).filter((key) => key && key !== "all" && key !== "q" && !byId(key));
  const either = (found, view, kind, name) => (found ? view() : showUnknown(kind, name));
  if (searchBox.value.trim() !== query) searchBox.value = query;
  panel.classList.remove("overview");
  if ("document" in parts) {
    const at = documentWithId(parts.document);
    either(at >= 0, () => showDocument(at), "document with the id", parts.document);
  } else if ("topic" in parts) {
    either(numbered(parts.topic), () => showTopic(numbered(parts.topic)), "topic", parts.topic);
  } else if ("author" in parts) {
    const author = authors.names.indexOf(parts.author);
    either(author >= 0, () => showAuthor(author), "author", parts.author);
  } else if ("source" in parts) {
    const source = sources.names.indexOf(parts.source);
    either(source >= 0, () => showSource(source), "source", parts.source);
  } else if ("network" in parts && !networks.some((each) => each.label === parts.network)) {
    showUnknown("kind of link called", parts.network);
  } else if ("pair" in parts) {
    const network = networks.find((each) => each.label === (parts.network ?? null));
    const pair = parts.pair.split("-").map(numbered),
      isPair = network && pair.length === 2 && pair.every(Boolean) && pair[0] !== pair[1];
    either(
      isPair,
      () => showPair(...pair.sort((one, other) => one.number - other.number), network),
      "pair of topics",
      parts.pair,
    );
  } else if (keys.length) showUnknown("part called", keys[0]);
  else if (query) showSearch(query);
  else {
    showAll();
    panel.classList.add("overview");
  }
}

// The panel's links are made anew for each view, so one of those is remembered by its position.
function leave() {
  finishRenaming?.();
  const active = document.activeElement;
  leftAt.set(entry, {
    sizes: growable().map((list) => list.children.length),
    top: panel.scrollTop,
    position: [...panel.querySelectorAll("a")].indexOf(active),
    link: active.closest("a, #marks"),
  });
}

function arrive() {
  const isFromOutside = !history.state?.entry; // the address was opened or typed
  if (isFromOutside) history.replaceState({ entry: newEntry() }, "");
  entry = history.state.entry;
  show(partsOf(location.hash));
  if (isFromOutside && !panel.classList.contains("overview")) revealPanel();
  const place = leftAt.get(entry);
  if (!place) return;
  growable().forEach((list, i) => list.growTo(place.sizes[i] ?? 0));
  panel.scrollTop = place.top;
  (panel.querySelectorAll("a")[place.position] ?? place.link)?.focus({ preventScroll: true });
}

// On a phone the panel lies below the map, and from a later section it lies above.
function revealPanel() {
  const { top } = panel.getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) panel.parentElement.scrollIntoView();
}

// Show another view. The search stays in the address unless `parts` has its own.
function go(parts, replace = false) {
  const target = address({ ...parts, q: parts.q ?? searchBox.value.trim() });
  if (target === (location.hash || "#all")) return;
  leave();
  const state = { entry: newEntry(), hasEarlier: !replace || history.state?.hasEarlier };
  history[replace ? "replaceState" : "pushState"](state, "", target);
  arrive();
}

function backLink() {
  const start = html("a", { class: "action", href: address({}), "data-start": "" }, "All topics");
  const query = searchBox.value.trim(),
    results =
      query && html("a", { class: "action", href: address({ q: query }) }, "← Search results");
  return html(
    "p",
    { class: "back" },
    history.state?.hasEarlier ? button("← Back", () => history.back(), { id: "back" }) : results,
    start,
  );
}

function follow(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  link.focus({ preventScroll: true }); // Safari does not on a click
  const hash = link.getAttribute("href"),
    section = byId(hash.slice(1));
  if (section) {
    // The address keeps its view, and Back returns to this place.
    leave();
    entry = newEntry();
    history.pushState(
      { ...history.state, entry },
      "",
      panel.classList.contains("overview") ? hash : location.hash,
    );
    section.scrollIntoView();
    filled(section, { tabindex: -1 }, []).focus({ preventScroll: true });
    return;
  }
  go("start" in link.dataset ? { q: "" } : partsOf(hash));
  revealPanel();
  panel.focus({ preventScroll: true });
}

function startAddresses() {
  addEventListener("popstate", () => {
    leave();
    arrive();
  });
  addEventListener("click", follow);
  searchBox.oninput = () =>
    go({ q: searchBox.value.trim() }, Object.keys(partsOf(location.hash)).join() === "q");
  arrive();
}
