// The panel beside the map: its common parts, the list of topics and the search's results.
const panel = byId("panel"),
  searchBox = byId("search");

const part = (title, meaning, buttons) => [
  html("div", { class: "part" }, html("h4", {}, title), buttons),
  meaning && note(meaning),
];
const inSample = isSample ? " in the sample" : "";
const ofAll = (shown, all) => (shown < all ? `${number(shown)} of ${number(all)}` : number(shown));

function fill(announcement, ...parts) {
  const hadFocus = panel.contains(document.activeElement);
  refill(panel, parts).scrollTop = 0;
  if (hadFocus) panel.focus({ preventScroll: true });
  byId("status").textContent = announcement;
}

function documentsPart(title, meaning, file, documents, first = 10, remark = null) {
  return (
    documents.length > 0 &&
    html(
      "div",
      { "data-list": file },
      part(title, meaning, saveButtons(file, { table: () => documents.map(documentRow) })),
      documentList(documents, first, remark),
    )
  );
}

function whereTheyFall(documents, most, { title = "Their commonest leading topics", remark } = {}) {
  const rows = [...tallyOf(documents)].filter(([topic]) => topic !== NO_TOPIC).slice(0, most),
    rest = documents.length - sum(rows.map(([, count]) => count));
  return html(
    "div",
    { "data-list": "tally" },
    part(title),
    topicList(rows, (count) => counted(count, "document"), { remark }),
    rest > 0 && html("p", { class: "item pair" }, "The rest", amount(counted(rest, "document"))),
  );
}

function showAll() {
  const further = (topic) =>
    topic.words.map(([word]) => word).filter((word) => !topic.name.split(/,? /).includes(word));
  const remark = (topic) => [further(topic).slice(0, 5).join(", "), " ", weakness(topic)];
  fill(
    "All topics",
    part("Topics", "A topic's share is how much of the average document it takes."),
    topicList(
      byShare.map((topic) => [topic, topic.share]),
      (share) => percent(share, 1),
      { remark },
    ),
  );
  light(null);
}

function showSearch(query) {
  const found = search(query),
    { length } = found.documents;
  const summary =
    found.isNear && length
      ? `No document has all of “${query}”; ${number(length)} with most of it`
      : `${counted(length, "document")} found${inSample}`;
  const named = (title, kind, items, row) => {
    const list = html("ul");
    return (
      items.length > 0 &&
      html("div", { "data-list": kind }, part(title), list, growing(list, items, row, 4))
    );
  };
  const sourceRow = (source) =>
    countedRow(
      sources.names[source],
      documentsIn(source).length,
      address({ source: sources.names[source] }),
    );
  fill(
    summary,
    html("h3", { class: "paper", dir: "auto" }, `Search for “${query}”`),
    found.topics.length > 0 && [
      part(`In the name or words of ${counted(found.topics.length, "topic")}`),
      html(
        "ul",
        {},
        found.topics.map((topic) => html("li", { class: "item" }, topicLink(topic))),
      ),
    ],
    named(counted(found.authors.length, "author"), "authors", found.authors, authorRow),
    named(SAY.sources, "sources", found.sources, sourceRow),
    documentsPart(summary, "", "search_results", found.documents, 25) ||
      part(
        summary,
        "The page does not hold the documents' texts, so only titles and the like are searched.",
      ),
    length > 5 && whereTheyFall(found.documents, 3),
  );
  light(found.documents, `the documents found by a search for “${query}”`);
}

function showUnknown(kind, name) {
  const sentence =
    `This report has no ${kind} “${name}”` +
    `${isSample ? ", but it holds only a sample of the documents" : ""}.`;
  fill(
    sentence,
    backLink(),
    html("p", { class: "caution" }, sentence),
    note("The address may be mistyped, or belong to another report."),
  );
  light(null);
}
