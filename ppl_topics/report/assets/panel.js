// The panel beside the map: the topics, a document, an author, a pair or a search.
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

function whereTheyFall(documents, most) {
  const tally = new Map();
  for (const topic of documents.map(mainTopic))
    if (topic !== NO_TOPIC) tally.set(topic, (tally.get(topic) ?? 0) + 1);
  const rows = [...tally].sort((one, other) => other[1] - one[1]).slice(0, most);
  return [
    part("Their commonest leading topics"),
    topicList(rows, (count) => counted(count, "document")),
  ];
}

function showAll() {
  const further = (topic) =>
    topic.words.map(([word]) => word).filter((word) => !topic.name.includes(word));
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

function showDocument(at) {
  const { cites, citedBy, others } = neighboursOf(at),
    doi = doiOf(at);
  for (const list of [cites, citedBy, others]) list.sort(byStanding);
  const mixture = Array.from({ length: depth }, (_, i) => [
    topics[leading[depth * at + i]],
    thousandths[depth * at + i] / 1000,
  ]);
  const web = `https://doi.org/${doi.split("/").map(encodeURIComponent).join("/")}`;
  const directed = (title, file, list, all) =>
    documentsPart(`${title} (${ofAll(list.length, all)})`, "", file, list) ||
    part(`${title} (${ofAll(0, all)})`);
  fill(
    nameOf(at),
    backLink(),
    html("h3", { dir: "auto" }, nameOf(at)),
    data.authors &&
      html(
        "p",
        { class: "byline" },
        authorsOf(at).map((author, i) => [
          i > 0 && "; ",
          html(
            "a",
            { class: "action", href: address({ author }) },
            html("bdi", {}, asSigned(author)),
          ),
        ]),
      ),
    note(
      facts(
        describing(at),
        standing(at),
        untitled[at] && titles[at] && "shown by a few of its words, as it has no title",
      ),
    ),
    note(
      doi &&
        html(
          "a",
          { class: "action", href: web, target: "_blank", rel: "noopener" },
          `doi.org/${doi}`,
        ),
      doi && " ",
      doi !== ids[at] && ["id ", html("bdi", {}, ids[at])],
    ),
    mainTopic(at) === NO_TOPIC
      ? part("No topic", "It has no words to go by.")
      : [
          part("Its largest topics"),
          topicList(
            mixture.filter(([, share], i) => share >= 0.005 || !i),
            percent,
            { longest: 1 },
          ),
        ],
    citedHere && [
      part(
        "",
        `The lists below hold only documents of this collection` +
          `${data.pairs.whole ? "" : ", and of those only a sample"}.`,
      ),
      directed(SAY.cites, "cites", cites, 0),
      directed(SAY.citedBy, "cited_by", citedBy, citedHere[at]),
    ],
    documentsPart(
      citedHere
        ? `Linked in other ways (${number(others.length)})`
        : `Linked with (${ofAll(others.length, degrees[at])})`,
      "",
      "linked",
      others,
    ),
  );
  light([at, ...cites, ...citedBy, ...others], at);
}

function showAuthor(author) {
  const own = documentsWhere((at) => authors.of(at).includes(author)).sort(byStanding);
  fill(
    authors.names[author],
    backLink(),
    html("h3", { dir: "auto" }, authors.names[author]),
    whereTheyFall(own, 5),
    documentsPart(counted(own.length, "document") + inSample, "", "author_documents", own, 25),
  );
  light(own);
}

function showPair(one, other) {
  const found = bridges(one, other),
    pair = data.topic_pairs.find(
      (each) => each.topic === one.number && each.other_topic === other.number,
    );
  const documents = [...found.keys()].sort(
    (a, b) => found.get(b) - found.get(a) || byStanding(a, b),
  );
  const across = (at) =>
    `${counted(found.get(at), "link")} with topic ${(mainTopic(at) === one ? other : one).number}`;
  const directions =
    pair?.cites_other !== undefined &&
    ` The first ${SAY.cites.toLowerCase()} the second ${counted(pair.cites_other, "time")}, ` +
      `and the second the first ${counted(pair.cited_by_other, "time")}.`;
  fill(
    `Topics ${one.number} and ${other.number}`,
    backLink(),
    html("h3", {}, topicLink(one)),
    html("h3", {}, topicLink(other)),
    note(
      pair
        ? `They are joined by ${counted(pair.links, "link")}, ` +
            `where chance would give ${pair.expected < 1 ? "under one" : number(pair.expected)}.`
        : !documents.length && "No link joins them.",
      directions,
    ),
    documentsPart(
      `Documents that bridge them (${number(documents.length)})`,
      `Those with the most links to the other topic come first` +
        `${data.pairs.whole ? "" : ", as counted in a sample"}.`,
      `bridges_${one.number}_${other.number}`,
      documents,
      25,
      across,
    ),
  );
  light(documents);
}

function showSearch(query) {
  const found = search(query),
    { length } = found.documents;
  const summary =
    found.isNear && length
      ? `No document has all of those words; ${number(length)} with most of them`
      : `${counted(length, "document")} found${inSample}`;
  const people = html("ul"),
    person = (author) =>
      html(
        "li",
        {},
        html(
          "a",
          { class: "item", href: address({ author: authors.names[author] }), dir: "auto" },
          authors.names[author],
        ),
      );
  fill(
    summary,
    found.topics.length > 0 && [
      part(`In the name or words of ${counted(found.topics.length, "topic")}`),
      html(
        "ul",
        {},
        found.topics.map((topic) => html("li", { class: "item" }, topicLink(topic))),
      ),
    ],
    found.authors.length > 0 && [
      part(counted(found.authors.length, "author")),
      people,
      growing(people, found.authors, person, 4),
    ],
    documentsPart(summary, "", "search_results", found.documents, 25) ||
      part(
        summary,
        "The page does not hold abstracts or texts, so only titles and the like are searched.",
      ),
    length > 5 && whereTheyFall(found.documents, 3),
  );
  light(found.documents);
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
