// The address says what the panel shows, so Back works and a view can be passed on.
const leftAt = new Map(); // by entry of the history: how far the panel was opened and scrolled
let entry = null;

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
  } else if ("pair" in parts) {
    const pair = parts.pair.split("-").map(numbered),
      isPair = pair.length === 2 && pair.every(Boolean) && pair[0] !== pair[1];
    either(
      isPair,
      () => showPair(...pair.sort((one, other) => one.number - other.number)),
      "pair of topics",
      parts.pair,
    );
  } else if (keys.length) showUnknown("part called", keys[0]);
  else if (query) showSearch(query);
  else (showAll(), panel.classList.add("overview"));
}

function leave() {
  const focus = [...panel.querySelectorAll("a")].indexOf(document.activeElement);
  leftAt.set(entry, {
    sizes: growable().map((list) => list.children.length),
    top: panel.scrollTop,
    focus,
  });
}

function arrive() {
  if (!history.state?.entry) history.replaceState({ entry: `${Date.now()} ${leftAt.size}` }, "");
  entry = history.state.entry;
  show(partsOf(location.hash));
  const place = leftAt.get(entry);
  if (!place) return;
  growable().forEach((list, i) => list.growTo(place.sizes[i] ?? 0));
  panel.scrollTop = place.top;
  panel.querySelectorAll("a")[place.focus]?.focus({ preventScroll: true });
}

// Show another view. The search stays in the address unless `parts` has its own.
function go(parts, replace = false) {
  const target = address({ ...parts, q: parts.q ?? searchBox.value.trim() });
  leave();
  const state = {
    entry: `${Date.now()} ${leftAt.size}`,
    hasEarlier: !replace || history.state?.hasEarlier,
  };
  if (target === location.hash) return;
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
  const hash = link.getAttribute("href"),
    section = byId(hash.slice(1));
  if (section) {
    // The address keeps its view, and Back returns to this place.
    history.pushState(
      history.state,
      "",
      panel.classList.contains("overview") ? hash : location.hash,
    );
    section.scrollIntoView();
    filled(section, { tabindex: -1 }, []).focus({ preventScroll: true });
    return;
  }
  go("start" in link.dataset ? { q: "" } : partsOf(hash));
  const { top } = panel.getBoundingClientRect();
  if (top < 0 || top > innerHeight - 200) panel.parentElement.scrollIntoView();
  panel.focus({ preventScroll: true });
}

function startAddresses() {
  addEventListener("popstate", () => (leave(), arrive()));
  addEventListener("click", follow);
  searchBox.oninput = () =>
    go({ q: searchBox.value.trim() }, Object.keys(partsOf(location.hash)).join() === "q");
  arrive();
}
